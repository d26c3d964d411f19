/* How often each symbol occurs, and what is done once for each symbol that does. */
#pragma once

#include "entropy/binarisation.h"
#include "entropy/boolcoder.h"

typedef struct {
    uint32_t symbol, count;
} Tally;

/* A symbol's bins under one frame's probabilities, ready for the coder. */
typedef struct {
    _Alignas(16) CodedBool of[MAX_SYMBOL_BINS];
} SymbolBools;

/* Lists those of one part's symbols that occur, from `counts`, which starts at the first of them.
 * Returns the new end. */
Tally *vp9w_list_tallies(Tally *out, const uint32_t *counts, int part, bool has_avx2);

/* Adds the tallies' bins to the counts. */
void vp9w_count_bins(Counts *counts, const Binarisation *binarisation, const Tally *first,
                     const Tally *end);

/* Fills in the bools of the symbols that the tallies list, and leaves the others. */
void vp9w_resolve_symbols(SymbolBools symbol_bools[SYMBOLS], const Binarisation *binarisation,
                          const Model *model, const Tally *first, const Tally *end);
