/* A superblock's transform blocks: their order and their contexts. */
#pragma once

#include "frame.h"
#include "levels.h"
#include "modes.h"

/* A transform block with levels. */
typedef struct {
    uint16_t cell;
    uint16_t place; /* of its symbol in the draft, which ends it at once */
} Insert;

/* Symbols are copied in whole lots. */
enum { LOT = 32 };

/* The state of a run's tokens. A superblock takes two passes, so that neither branches on whether
 * a transform block has levels. The first drafts its symbols as if none had, and notes those that
 * do. The second inserts their levels. */
typedef struct {
    uint32_t above[MAX_TILE_SBS]; /* the columns of `busy`, as each superblock above left them */
    Lines busy;                   /* those whose last transform block had levels */

    /* Of the current superblock. */
    Lines outside; /* the grid */
    Corner corner;
    const uint16_t *eobs;
    Insert inserts[SB_CELLS + 1];
    size_t insert_count;
    Symbol draft[UNITS_PER_SB * MAX_MODE_SYMBOLS + SB_CELLS + LOT];
    Levels levels;
} TokenState;

/* Sets the state as the runs above leave it. */
void vp9w_begin_tokens(TokenState *state, const Frame *frame, const Run *run);

/* Moves on to this superblock. Its eobs are read only if it has levels. */
Status vp9w_begin_superblock(TokenState *state, const Frame *frame, const Run *run, Corner corner,
                             bool has_avx2);

/* Must see every block, in coding order. Returns NULL if one that is not skipped has no levels. */
Symbol *vp9w_draft_tokens(Symbol *out, TokenState *state, const Frame *frame,
                          const CodedBlock *coded);

/* Writes the draft up to `end` with the levels inserted, and advances `*out`. It may store LOT
 * symbols past that. Counts the levels in `*levels_read`. */
Fault vp9w_insert_levels(Symbol **out, size_t *levels_read, TokenState *state,
                         const Frame *frame, const Symbol *end, bool has_avx2);

/* Leaves the contexts for the superblock below. */
void vp9w_end_superblock(TokenState *state, const Run *run);
