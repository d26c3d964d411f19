/* The bins that symbols stand for, and how often each symbol occurs. */
#pragma once

#include "lookups.h"

/* Counts are scanned in whole groups. */
enum { COUNT_GROUP = 64, COUNTED_SYMBOLS = (SYMBOLS / COUNT_GROUP + 1) * COUNT_GROUP };

typedef struct {
    uint32_t of[COUNTED_SYMBOLS];
} SymbolCounts;

typedef struct {
    uint32_t symbol, count;
} Tally;

/* The chances of a symbol's bins under one frame's probabilities. */
typedef struct {
    _Alignas(16) Chance of[MAX_PATH];
} Spelling;

/* Needs the paths of the trees. */
void vp9w_init_symbols(Lookups *lookups);

/* Lists the symbols that occur, in order, and sets their counts to 0. Returns how many they are. */
size_t vp9w_take_tallies(Tally *tallies, SymbolCounts *counts, bool has_avx2);

/* Adds the tallies' bins to the counts. */
void vp9w_count_bins(Counts *counts, const Lookups *lookups, const Tally *tallies, size_t length);

/* Fills in the spellings of the symbols that the tallies list, and leaves the others. */
void vp9w_spell_symbols(Spelling spellings[SYMBOLS], const Lookups *lookups, const Chance *chances,
                        const Tally *tallies, size_t length);

/* Those past the symbol's length are bins too, but mean nothing. */
static inline EightBins bins_of(const Lookups *lookups, unsigned symbol)
{
    if (symbol >= TOKEN_SYMBOLS)
        return lookups->mode_bins[symbol - TOKEN_SYMBOLS];
    const Leaf *leaf = &lookups->leaves[symbol / COEF_SETS];
    return leaf->bins + leaf->strides * (Bin)(symbol % COEF_SETS);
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
