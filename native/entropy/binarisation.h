/* The bins that each symbol stands for. */
#pragma once

#include "entropy/alphabet.h"
#include "entropy/trees.h"

/* A token's bins are bins + set * strides, where the set counts from its transform size's first. */
typedef Bin EightBins __attribute__((vector_size(MAX_SYMBOL_BINS * sizeof(Bin))));
typedef struct {
    EightBins bins, strides;
} Leaf;

typedef struct {
    Leaf leaves[TX_SIZES * LEAF_ROOM];
    EightBins mode_bins[SYMBOLS - TOKEN_SYMBOLS];
    uint8_t lengths[SYMBOLS]; /* in bins */
} Binarisation;

void vp9w_init_binarisation(Binarisation *table, const Trees *trees);

/* Past the symbol's length they are padding, with a constant probability. */
static inline EightBins bins_of(const Binarisation *table, unsigned symbol)
{
    if (symbol >= TOKEN_SYMBOLS)
        return table->mode_bins[symbol - TOKEN_SYMBOLS];
    const Leaf *leaf = &table->leaves[symbol / COEF_SETS_PER_TX];
    return leaf->bins + leaf->strides * (Bin)(symbol % COEF_SETS_PER_TX);
}
