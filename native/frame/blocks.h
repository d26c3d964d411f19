/* The writer's own list of a frame's blocks, and the map from units to them. */
#pragma once

#include "entropy/contexts.h"

/* What later blocks' contexts need to know of a block, and only tokenising it finds out. */
typedef struct {
    uint8_t mode_counter; /* its term in the context of an inter mode */
    uint8_t filter;       /* that it is coded with */
} BlockContext;

/* The writer's own copy of a block, which outlives the sub-frame, since the next frame reads its
 * vectors. */
typedef struct {
    Block block;             /* with the segment that is really coded */
    uint16_t mi_row, mi_col; /* in units */
    uint8_t stored_segment;  /* what the stored map predicts */
    uint8_t state;           /* as a neighbour's in Rates */
    BlockContext context;
} CodedBlock;

/* A frame's first block stands in for every neighbour that is unavailable. Its fields are those
 * that give the right contexts with no special case. */
enum { NO_BLOCK = 0 };
static const CodedBlock no_block = {
    .block = {.size = BLOCK_64X64, .tx_size = TX_32X32, .reference = REF_INTRA},
    .mi_row = UINT16_MAX,
    .stored_segment = SEGMENTS,
    .state = UNAVAILABLE_STATE,
    .context = {.filter = NO_FILTER},
};

/* A superblock's blocks. */
typedef struct {
    uint8_t numbers[UNITS_PER_SB]; /* each unit's block, from 1; 0 outside the grid */
    uint32_t first;                /* the index of block 1 among the frame's */
    uint8_t count;
    bool has_levels;
} SuperblockMap;

/* The index of a unit's block among the frame's, or NO_BLOCK outside the grid. */
static inline uint32_t index_in(const SuperblockMap *map, int unit)
{
    return (map->first - 1 + map->numbers[unit]) & -(uint32_t)(map->numbers[unit] != 0);
}

/* Whether temporal coding of the segment map takes the block's id from the stored map. A skipped
 * block's id changes no pixel, so it always does. */
static inline bool is_predicted(const CodedBlock *coded)
{
    return coded->block.skip | (coded->block.segment == coded->stored_segment);
}
