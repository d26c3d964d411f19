/* A block's transform blocks: their order, their contexts, and where their levels lie. */
#pragma once

#include "frame.h"
#include "levels.h"
#include "modes.h"

/* A transform block with levels, and its place among the superblock's other symbols. */
typedef struct {
    uint16_t cell, set; /* of its first level */
    uint16_t place;
    uint8_t block;      /* among the superblock's */
    uint8_t scan_kinds; /* two bits for each value of the cell's low two */
} Insert;

/* Symbols are copied in whole lots. */
enum { LOT = 32 };

/* The state of a run's tokens. A superblock takes two passes, so that neither branches on whether
 * a transform block has levels. The first drafts all symbols but those of levels, and notes where
 * they belong. The second inserts them. */
typedef struct {
    uint16_t above_of_column[MAX_TILE_SBS][PLANES]; /* the first borders of the next one down */

    /* Of the current superblock. */
    uint16_t borders[BORDERS]; /* a bit is set where a transform block with levels ends */
    bool is_outside[BORDERS];  /* the cells after it lie outside the grid */
    bool is_cut;               /* by the grid's edge; else is_outside is not set */
    uint16_t *above_of_next;
    const CodedBlock *first;
    const uint16_t *eobs;
    uint16_t ends[SB_CELLS]; /* running sums of the eobs */
    const int16_t *values;
    size_t level_count, readable_levels;
    Insert inserts[SB_CELLS + 1];
    size_t insert_count;
    Symbol draft[UNITS_PER_SB * MAX_MODE_SYMBOLS + SB_CELLS + LOT];
    Levels levels;
} TokenState;

/* Sets the state as the runs above leave it. */
void vp9w_begin_tokens(TokenState *state, const Frame *frame, const Run *run);

/* Moves on to the superblock that starts at this block. Its eobs are read only if it has levels. */
Status vp9w_begin_superblock(TokenState *state, const Frame *frame, const Run *run,
                             const CodedBlock *first, bool has_avx2);

/* Drafts the tokens of a block that is not skipped. Returns NULL if it has no levels. */
Symbol *vp9w_draft_tokens(Symbol *out, TokenState *state, const Frame *frame,
                          const CodedBlock *coded);

/* Writes the draft up to `end` with the levels inserted, and advances `*out`. It may store LOT
 * symbols past that. Counts the levels in `*levels_read`. */
Fault vp9w_insert_levels(Symbol **out, size_t *levels_read, TokenState *state,
                         const Lookups *lookups, const Symbol *end, bool has_avx2);

/* Leaves the contexts for the superblock below. */
void vp9w_end_superblock(TokenState *state);
