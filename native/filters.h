/* The interpolation filter that each block is coded with, in a frame that switches between them. */
#pragma once

#include "frame.h"

static inline int filter_context(int above, int left)
{
    static const uint8_t contexts[NO_FILTER + 1][NO_FILTER + 1] = {
        {0, NO_FILTER, NO_FILTER, 0},
        {NO_FILTER, 1, NO_FILTER, 1},
        {NO_FILTER, NO_FILTER, 2, 2},
        {0, 1, 2, NO_FILTER},
    };
    return contexts[above][left];
}

/* An inter block whose filter changes no pixel takes its context's. */
static inline int coded_filter(const Plan *plan, const Block *block, int context)
{
    const int cheapest = pick(context == NO_FILTER, plan->filter, context);
    return pick(filter_matters(block), block->filter, cheapest);
}

/* Finds the filter in each column of the tile, along the run's upper edge. */
void vp9w_find_filters_above(Outcome *above, const Frame *frame, const Run *run);
