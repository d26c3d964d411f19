/* A block's candidate vectors, and the inter mode that gives its own. */
#pragma once

#include "syntax/neighbours.h"

typedef struct {
    int mode;
    uint32_t nearest[2]; /* what NEWMV is coded against */
} InterMode;

/* Takes the first of NEARESTMV, NEARMV, ZEROMV and NEWMV that gives the block's vectors. That is
 * their usual order of cost, and keeping to one order lets adaptation make the first ones cheaper
 * still. */
InterMode vp9w_find_inter_mode(const CurrentBlock *current);

int vp9w_inter_mode_context(const CurrentBlock *current);
