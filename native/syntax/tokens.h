/* A superblock's transform blocks: their order and their contexts. */
#pragma once

#include "frame/frame.h"
#include "syntax/levels.h"
#include "syntax/modes.h"
#include "syntax/tx_blocks.h"

/* A transform block with levels. */
typedef struct {
    uint16_t cell;
    uint16_t place; /* of its LEAF_END in the draft, which the levels replace */
} Insertion;

/* Symbols are copied so many at a time. */
enum { COPY_BATCH = 32 };

/* The state of a slice's tokens. A superblock takes two passes, so that neither branches on whether
 * a transform block has levels. The first drafts its symbols as if none had, and notes those that
 * do. The second inserts their levels. */
typedef struct {
    const TxBlockTables *tx_blocks;
    const ScanTables *scans;
    ContextMask nonzero[PLANE_TYPES];          /* where the last transform block had levels */
    uint32_t above[MAX_TILE_SBS][PLANE_TYPES]; /* its columns, as each superblock above left them */

    /* Of the current superblock. */
    ContextMask outside[PLANE_TYPES]; /* the columns and rows outside the grid */
    SbPosition sb;
    const uint16_t *eobs;
    Insertion insertions[MAX_SB_CELLS + 1];
    size_t insertion_count;
    Symbol draft[UNITS_PER_SB * MAX_MODE_SYMBOLS + MAX_SB_CELLS + COPY_BATCH];
    Levels levels;
} TokenState;

/* Sets the state as the slices above leave it. */
void vp9w_begin_tokens(TokenState *state, const WriterFrame *frame, const Slice *slice);

/* Moves on to this superblock. Its eobs are read only if it has levels. */
Status vp9w_begin_superblock(TokenState *state, const WriterFrame *frame, const Slice *slice,
                             SbPosition sb, bool has_avx2);

/* Must see every block, in coding order. Returns NULL if one that is not skipped has no levels. */
Symbol *vp9w_draft_tokens(Symbol *out, TokenState *state, const CodedBlock *coded);

/* Writes the draft up to `end` with the levels inserted, and advances `*out`. It may store
 * COPY_BATCH symbols past that. Counts the levels in `*levels_read`. */
Fault vp9w_insert_levels(Symbol **out, size_t *levels_read, TokenState *state,
                         const WriterFrame *frame, const Symbol *end, bool has_avx2);

/* Leaves the contexts for the superblock below. */
void vp9w_end_superblock(TokenState *state, const Slice *slice);
