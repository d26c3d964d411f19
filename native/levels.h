/* The symbols of one transform block's levels. */
#pragma once

#include "symbols.h"

/* The most symbols of one level: the more_coefs bit, the token, 14 extra bits and the sign. */
enum { MAX_LEVEL_SYMBOLS = 17 };

/* A superblock's levels, and what is known of each before its context is. Stretches are read
 * whole, so the arrays have room past the last level. */
typedef struct {
    const int16_t *values;
    uint8_t leaves[SB_SAMPLES + 2 * STRETCH]; /* from LEAF_LARGE on for large levels */
    uint8_t energies[SB_SAMPLES + 3 * STRETCH];
} Levels;

/* A transform block that has levels. */
typedef struct {
    size_t first, eob; /* among the superblock's levels */
    const Stretch *scan;
    unsigned first_set, context; /* of the transform block's kind, and of its first level */
} LevelBlock;

/* Each transform block among the values must end with a nonzero one. There must be `readable`
 * values, which is at least `count`. */
void vp9w_classify_levels(Levels *levels, const int16_t *values, size_t count, size_t readable);

/* Writes the block's levels and their end, and may store STRETCH symbols past that. Returns NULL
 * if a level is too large. */
Symbol *vp9w_put_levels(Symbol *out, const Levels *levels, const LevelBlock *block, bool has_avx2);

static inline int token_of(int magnitude)
{
    if (magnitude < extra_bits[0][SMALLEST_MAGNITUDE])
        return magnitude;
    /* The categories start at 3 plus each power of two. */
    return imin(TOKEN_CAT1 + 30 - __builtin_clz((unsigned)magnitude - 3), TOKEN_CAT6);
}
