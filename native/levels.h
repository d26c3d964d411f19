/* A superblock's levels: where they lie, and their symbols. */
#pragma once

#include "frame.h"

/* The most symbols of one level: the more_coefs bit, the token, 14 extra bits and the sign. */
enum { MAX_LEVEL_SYMBOLS = 17 };

/* A superblock's levels, and what is known of each before its context is. Stretches are read
 * whole, so the arrays have room past the last level. */
typedef struct {
    const int16_t *values;
    size_t count, readable; /* values: the superblock's own, and all up to the band's end */
    uint16_t ends[SB_CELLS]; /* running sums of the eobs */
    uint8_t leaves[SB_SAMPLES + 2 * STRETCH]; /* from LEAF_LARGE on for large levels */
    uint8_t energies[SB_SAMPLES + 3 * STRETCH];
} Levels;

/* A transform block that has levels. */
typedef struct {
    size_t first; /* among the superblock's levels */
    size_t eob, capacity;
    const Stretch *scan;
    unsigned base;    /* the symbol of leaf 0 in the first set of its kind */
    unsigned context; /* of its first level */
} LevelBlock;

/* Checks that the superblock's levels lie in its band, and starts to fetch them. */
Status vp9w_find_levels(Levels *levels, const SuperblockRow *row, const Superblock *superblock,
                        bool has_avx2);

/* Fills in the leaves and energies. There must be values, and each transform block among them must
 * end with a nonzero one. */
void vp9w_classify_levels(Levels *levels, bool has_avx2);

/* Writes the block's levels and their end, and may store STRETCH symbols past that. Returns NULL
 * if a level is too large, or the last is 0. */
Symbol *vp9w_put_levels(Symbol *out, const Levels *levels, const LevelBlock *block, bool has_avx2);

static inline int leaf_of(int magnitude, bool is_negative, bool may_end)
{
    return magnitude << LEAF_MAGNITUDE_SHIFT | is_negative * LEAF_NEGATIVE | may_end * LEAF_MAY_END;
}

/* From the symbol of leaf 0 in some set to that of another leaf. */
static inline Symbol with_leaf(unsigned symbol, unsigned leaf)
{
    return (Symbol)(symbol + leaf * COEF_SETS_PER_TX);
}

static inline int token_of(int magnitude)
{
    if (magnitude < extra_bits[0][SMALLEST_MAGNITUDE])
        return magnitude;
    /* The categories start at 3 plus each power of two. */
    return imin(TOKEN_CAT1 + 30 - __builtin_clz((unsigned)magnitude - 3), TOKEN_CAT6);
}
