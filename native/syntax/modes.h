/* The symbols of everything in a block but its tokens. */
#pragma once

#include "syntax/neighbours.h"

/* A bound on what vp9w_put_modes stores for one block. */
enum { MAX_MODE_SYMBOLS = 64 };

/* Sets the window up for a slice, with the contexts above it. */
void vp9w_begin_modes(NeighbourWindow *window, const WriterFrame *frame, const Slice *slice);

/* Writes the partitions that start at this block of the window's superblock, then its modes, and
 * sets its BlockContext. Returns NULL if a vector cannot be coded. */
Symbol *vp9w_put_modes(Symbol *out, const NeighbourWindow *window, Slice *slice, CodedBlock *coded);
