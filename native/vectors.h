/* Motion vectors: their candidates, the inter modes that name them, and their symbols. */
#pragma once

#include "neighbours.h"

typedef struct {
    int mode;
    uint32_t nearest[2]; /* what NEWMV is coded against */
} InterMode;

/* Takes the first of NEARESTMV, NEARMV, ZEROMV and NEWMV that gives the block's vectors. That is
 * their usual order of cost, and keeping to one order makes adaptation widen the gaps. */
InterMode vp9w_name_inter_mode(const Site *site);

int vp9w_inter_mode_context(const Site *site);

/* Returns NULL if the difference is too large to code. */
Symbol *vp9w_put_vector(Symbol *out, uint32_t mv, uint32_t nearest);

/* A nonzero, even component of a difference, as its class with the sign, its bits and its fraction.
 * Axis 0 is the row. */
enum { MAX_COMPONENT_SYMBOLS = MV_CLASSES - MV_LOW_BITS + 2 };
Symbol *vp9w_put_component_in_parts(Symbol *out, int axis, int difference);
