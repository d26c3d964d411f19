/* The interpolation filter that each block is coded with, in a frame that switches between them. */
#pragma once

#include "frame/frame.h"

/* An inter block whose filter changes no pixel takes its context's. */
static inline int coded_filter(const FrameChoices *choices, const Block *block, int context)
{
    const int cheapest = pick(context == NO_FILTER, choices->filter, context);
    return pick(filter_matters(block), block->filter, cheapest);
}

/* Finds the filter in each column of the tile, along the slice's upper edge. */
void vp9w_find_filters_above(BlockContext *above, const WriterFrame *frame, const Slice *slice);
