#include "syntax/filters.h"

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

static void pass_block(Filters *filters, const FrameChoices *choices, const Slice *slice,
                       const CodedBlock *coded)
{
    const Block *block = &coded->block;
    const unsigned column = (unsigned)(coded->mi_col - slice->mi_col_start);
    uint64_t *above = &filters->above[column / SB_UNITS];
    const int left = column ? filter_in(filters->left, coded->mi_row) : NO_FILTER;
    const int context = filter_context(filter_in(*above, column), left);
    const int filter =
        coded->state == INTRA_STATE ? NO_FILTER : coded_filter(choices, block, context);
    spread(above, column, num_8x8_blocks_wide_lookup[block->size], filter);
    spread(&filters->left, coded->mi_row, num_8x8_blocks_high_lookup[block->size], filter);
}

/* A block may take its filter from its neighbours, and they from theirs, so this goes over the tile
 * from its top. */
void vp9w_find_filters_above(BlockContext *above, const WriterFrame *frame, const Slice *slice)
{
    Filters filters;
    memset(&filters, NO_FILTER, sizeof filters);
    const Slice *earlier = slice;
    while (frame->choices.switchable_filter && earlier->mi_row_start > 0)
        earlier--;
    for (; earlier < slice; earlier++)
        for (size_t i = 0; i < earlier->block_count; i++)
            pass_block(&filters, &frame->choices, slice, &earlier->blocks[i]);
    for (int x = 0; x < slice->mi_col_end - slice->mi_col_start; x++)
        above[x].filter = (uint8_t)filter_in(filters.above[x / SB_UNITS], (unsigned)x);
}
