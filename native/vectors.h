/* Motion vectors: their candidates, the inter modes that name them, and their symbols. */
#pragma once

#include "frame.h"

typedef struct {
    int mode, context;
    uint32_t nearest[2]; /* what NEWMV is coded against */
} InterMode;

/* Takes the first of NEARESTMV, NEARMV, ZEROMV and NEWMV that gives the block's vectors. That is
 * their usual order of cost, and keeping to one order makes adaptation widen the gaps. */
InterMode vp9w_name_inter_mode(const Frame *frame, const Run *run, const CodedBlock *coded);

/* Returns NULL if the difference is too large to code. */
Symbol *vp9w_put_vector(Symbol *out, uint32_t mv, uint32_t nearest);

/* One even component of a difference, which has no symbols if it is 0. Axis 0 is the row. */
Symbol *vp9w_put_vector_component(Symbol *out, int axis, int difference);
