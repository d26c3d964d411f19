/* Bins, and the way through each of the format's trees to each of its values. */
#pragma once

#include "entropy/probabilities.h"

/* One binary decision: twice the index of its probability, plus its value. */
typedef uint16_t Bin;

/* The way from a tree's root to one symbol, as bins whose indices count from the root's. */
enum { MAX_SYMBOL_BINS = 8 };
typedef struct {
    Bin steps[MAX_SYMBOL_BINS];
    int length;
} TreePath;

typedef struct {
    TreePath intra_mode[INTRA_MODES], partition[PARTITIONS], inter_mode[INTER_MODES];
    TreePath filter[FILTERS];
    TreePath segment[SEGMENTS], mv_joint[4], mv_class[MV_CLASSES], mv_fraction[4], tail[TOKENS];
} Trees;

void vp9w_init_trees(Trees *trees);
