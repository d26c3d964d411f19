/* The symbols of everything in a block but its tokens. */
#pragma once

#include "neighbours.h"

/* A bound on what vp9w_put_modes stores for one block. */
enum { MAX_MODE_SYMBOLS = 64 };

/* Sets the window up for a run, with the outcomes above it. */
void vp9w_begin_modes(Window *window, const Frame *frame, const Run *run);

/* Writes the partitions that start at this block of the window's superblock, then its modes, and
 * notes its outcome. Returns NULL if a vector cannot be coded. */
Symbol *vp9w_put_modes(Symbol *out, const Window *window, Run *run, CodedBlock *coded);

/* A neighbour's state is as in Rates. */
int vp9w_is_inter_context(int above_state, int left_state);
