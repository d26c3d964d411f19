/* Finding the blocks around a block. */
#pragma once

#include "frame.h"

/* No context or candidate comes from further up or left than REACH units. */
enum { REACH = 3, WINDOW_STRIDE = 2 * SB_UNITS };

/* The surroundings of one of a run's superblocks. */
typedef struct {
    const Frame *frame;
    const Run *run;
    /* The index among the frame's blocks for each unit of the superblock, of the one to its left
     * and of the last rows of the two above them. NO_BLOCK outside the tile or the grid. */
    uint32_t indices[(REACH + SB_UNITS) * WINDOW_STRIDE];
    int margin; /* the units between the superblock and the grid's nearest edge; negative if cut */
    /* Those of the blocks along the run's upper edge, by their first column in the tile. The run
     * above may not have reached them yet, so each run works them out for itself. */
    Outcome above[MAX_TILE_SBS * SB_UNITS];
} Window;

/* A block of the window's superblock, and the two neighbours that most contexts come from. */
typedef struct {
    const Window *window;
    const uint32_t *unit; /* its first, among the indices */
    const CodedBlock *coded, *above, *left;
} Site;

/* Moves the window to the superblock that holds this unit of the run's tile. */
void vp9w_move_window(Window *window, int row, int column);

static inline const CodedBlock *neighbour(const Site *site, int down, int right)
{
    return &site->window->frame->blocks[site->unit[down * WINDOW_STRIDE + right]];
}

static inline Site site_of(const Window *window, const CodedBlock *coded)
{
    const size_t y = REACH + coded->row % SB_UNITS, x = SB_UNITS + coded->column % SB_UNITS;
    Site site = {.window = window, .unit = &window->indices[y * WINDOW_STRIDE + x], .coded = coded};
    site.above = neighbour(&site, -1, 0);
    site.left = neighbour(&site, 0, -1);
    return site;
}

/* The neighbour must touch the site's block. */
static inline Outcome outcome_of(const Site *site, const CodedBlock *other)
{
    const Window *window = site->window;
    return other->row < window->run->first_row
               ? window->above[other->column - window->run->first_column]
               : other->outcome;
}
