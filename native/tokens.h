/* A block's transform blocks: their order, their contexts, and where their levels lie. */
#pragma once

#include "frame.h"
#include "levels.h"

/* The state of a run's tokens. */
typedef struct {
    uint16_t above_of_column[MAX_TILE_SBS][PLANES]; /* the first borders of the next one down */

    /* Of the current superblock. */
    uint16_t borders[BORDERS]; /* a bit is set where a transform block with levels ends */
    bool is_outside[BORDERS];  /* the cells after it lie outside the grid */
    bool is_cut;               /* by the grid's edge; else is_outside is not set */
    uint16_t *above_of_next;
    const uint16_t *eobs;
    uint16_t ends[SB_CELLS]; /* running sums of the eobs */
    size_t level_count, levels_read;
    Levels levels;
} TokenState;

/* Sets the state as the runs above leave it. */
void vp9w_begin_tokens(TokenState *state, const Frame *frame, const Run *run);

/* Moves on to the superblock that starts at this block. Its eobs are read only if it has levels. */
Status vp9w_begin_superblock(TokenState *state, const Frame *frame, const Run *run,
                             const CodedBlock *first, bool has_levels);

/* Writes the tokens of a block that is not skipped, and advances `*out`. */
Status vp9w_put_tokens(Bin **out, TokenState *state, const Frame *frame, const CodedBlock *coded);

/* Checks that the superblock's blocks have accounted for all its eobs. */
Status vp9w_end_superblock(TokenState *state);
