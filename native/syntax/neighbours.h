/* Finding the blocks around a block. */
#pragma once

#include "frame/frame.h"

/* No context or candidate comes from further up or left than MAX_NEIGHBOUR_DISTANCE units. */
enum { MAX_NEIGHBOUR_DISTANCE = 3, WINDOW_STRIDE = 2 * SB_UNITS };

/* The surroundings of one of a slice's superblocks. */
typedef struct {
    const WriterFrame *frame;
    const Slice *slice;
    /* The index among the frame's blocks for each unit of the superblock, of the one to its left
     * and of the last rows of the two above them. NO_BLOCK outside the tile or the grid. */
    uint32_t indices[(MAX_NEIGHBOUR_DISTANCE + SB_UNITS) * WINDOW_STRIDE];
    int margin; /* the units between the superblock and the grid's nearest edge; negative if cut */
    /* The contexts of the blocks along the slice's upper edge, by their first column in the tile.
     * The slice above may not have reached them yet, so each slice works them out for itself. */
    BlockContext above[MAX_TILE_SBS * SB_UNITS];
} NeighbourWindow;

/* A block of the window's superblock, and the two neighbours that most contexts come from. */
typedef struct {
    const NeighbourWindow *window;
    const uint32_t *unit; /* its first, among the indices */
    const CodedBlock *coded, *above, *left;
} CurrentBlock;

/* Moves the window to the superblock that holds this unit of the slice's tile. */
void vp9w_move_window(NeighbourWindow *window, int row, int column);

static inline const CodedBlock *neighbour(const CurrentBlock *current, int down, int right)
{
    return &current->window->frame->blocks[current->unit[down * WINDOW_STRIDE + right]];
}

static inline CurrentBlock current_block(const NeighbourWindow *window, const CodedBlock *coded)
{
    const size_t y = MAX_NEIGHBOUR_DISTANCE + coded->mi_row % SB_UNITS;
    const size_t x = SB_UNITS + coded->mi_col % SB_UNITS;
    CurrentBlock current = {
        .window = window, .unit = &window->indices[y * WINDOW_STRIDE + x], .coded = coded};
    current.above = neighbour(&current, -1, 0);
    current.left = neighbour(&current, 0, -1);
    return current;
}

/* The context of a neighbour, which must touch the current block. */
static inline BlockContext context_of(const CurrentBlock *current, const CodedBlock *other)
{
    const NeighbourWindow *window = current->window;
    return other->mi_row < window->slice->mi_row_start
               ? window->above[other->mi_col - window->slice->mi_col_start]
               : other->context;
}
