/* The symbols of everything in a block but its tokens. */
#pragma once

#include "filters.h"
#include "frame.h"

/* A bound on what vp9w_put_modes stores for one block. */
enum { MAX_MODE_SYMBOLS = 64 };

/* Writes the partitions that start at this block, then its modes, and notes in the block the inter
 * mode that it was given. Returns NULL if a vector cannot be coded. */
Symbol *vp9w_put_modes(Symbol *out, const Frame *frame, Run *run, FilterContexts *filters,
                       CodedBlock *coded);

/* A neighbour's state is as in Rates. */
int vp9w_is_inter_context(int above_state, int left_state);
