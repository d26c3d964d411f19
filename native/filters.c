#include "filters.h"

#include <string.h>

/* The filter last coded in each column of a tile and each row of a superblock, a byte a unit. */
typedef struct {
    uint64_t above[MAX_TILE_SBS], left;
} Filters;

static int filter_in(uint64_t filters, unsigned unit)
{
    return filters >> 8 * (unit % SB_UNITS) & 0xff;
}

static void spread(uint64_t *filters, unsigned unit, int units, int filter)
{
    const uint64_t mask = UINT64_MAX >> 8 * (SB_UNITS - units) << 8 * (unit % SB_UNITS);
    *filters = (*filters & ~mask) | (in_every_byte(filter) & mask);
}

static void pass_block(Filters *filters, const Plan *plan, const Run *run, const CodedBlock *coded)
{
    const Block *block = &coded->block;
    const unsigned column = (unsigned)(coded->column - run->first_column);
    uint64_t *above = &filters->above[column / SB_UNITS];
    const int left = column ? filter_in(filters->left, coded->row) : NO_FILTER;
    const int context = filter_context(filter_in(*above, column), left);
    const int filter = coded->state == INTRA_STATE ? NO_FILTER : coded_filter(plan, block, context);
    spread(above, column, num_8x8_blocks_wide_lookup[block->size], filter);
    spread(&filters->left, coded->row, num_8x8_blocks_high_lookup[block->size], filter);
}

/* A filter can be handed down from any distance, so this goes over the tile from its top. */
void vp9w_find_filters_above(Outcome *above, const Frame *frame, const Run *run)
{
    Filters filters;
    memset(&filters, NO_FILTER, sizeof filters);
    const Run *earlier = run;
    while (frame->plan.switchable_filter && earlier->first_row > 0)
        earlier--;
    for (; earlier < run; earlier++)
        for (size_t i = 0; i < earlier->block_count; i++)
            pass_block(&filters, &frame->plan, run, &earlier->blocks[i]);
    for (int x = 0; x < run->end_column - run->first_column; x++)
        above[x].filter = (uint8_t)filter_in(filters.above[x / SB_UNITS], (unsigned)x);
}
