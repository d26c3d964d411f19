/* The bins that symbols stand for, and how often each symbol occurs. */
#pragma once

#include "lookups.h"

typedef struct {
    uint32_t symbol, count;
} Tally;

/* The chances of a symbol's bins under one frame's probabilities. */
typedef struct {
    _Alignas(16) Chance of[MAX_PATH];
} Spelling;

/* Needs the paths of the trees. */
void vp9w_init_symbols(Lookups *lookups);

/* Lists those of one part's symbols that occur, from `counts`, which starts at the first of them.
 * Returns the new end. */
Tally *vp9w_list_tallies(Tally *out, const uint32_t *counts, int part, bool has_avx2);

/* Adds the tallies' bins to the counts. */
void vp9w_count_bins(Counts *counts, const Lookups *lookups, const Tally *first, const Tally *end);

/* Fills in the spellings of the symbols that the tallies list, and leaves the others. */
void vp9w_spell_tallies(Spelling spellings[SYMBOLS], const Lookups *lookups, const Model *model,
                        const Tally *first, const Tally *end);

/* Those past the symbol's length are a constant's. */
static inline EightBins bins_of(const Lookups *lookups, unsigned symbol)
{
    if (symbol >= TOKEN_SYMBOLS)
        return lookups->mode_bins[symbol - TOKEN_SYMBOLS];
    const Leaf *leaf = &lookups->leaves[symbol / COEF_SETS_PER_TX];
    return leaf->bins + leaf->strides * (Bin)(symbol % COEF_SETS_PER_TX);
}

static inline Symbol *put_symbol(Symbol *out, Symbol symbol)
{
    *out = symbol;
    return out + 1;
}

/* Stores the symbol in any case, which needs no branch. */
static inline Symbol *put_symbol_if(bool is_coded, Symbol *out, Symbol symbol)
{
    *out = symbol;
    return out + is_coded;
}
