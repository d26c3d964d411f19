#include "levels.h"

#include <assert.h>
#include <stdlib.h>

static int token_of(int magnitude)
{
    if (magnitude < extra_bits[0][SMALLEST_MAGNITUDE])
        return magnitude;
    /* The categories start at 3 plus each power of two. */
    return imin(TOKEN_CAT1 + 30 - __builtin_clz((unsigned)magnitude - 3), TOKEN_CAT6);
}

/* Returns NULL if the magnitude is too large. */
static Bin *put_extra_bits(Bin *out, int category, int magnitude)
{
    const int bits = extra_bits[category][EXTRA_BIT_COUNT];
    const int rest = magnitude - extra_bits[category][SMALLEST_MAGNITUDE];
    if (rest >> bits)
        return NULL;
    for (int i = 0; i < bits; i++)
        out = put_bit(out, SLOT(constant[cat_probs[category][i]]), rest >> (bits - 1 - i) & 1);
    return out;
}

Bin *vp9w_put_level(Bin *out, const Lookups *lookups, unsigned set, int level, bool may_end)
{
    const int magnitude = abs(level), token = token_of(magnitude);
    if (may_end)
        out = put_bit(out, SLOT(context.coef[set][COEF_MORE]), true);
    out = put_bit(out, SLOT(context.coef[set][COEF_NONZERO]), token > 0);
    if (token == 0)
        return out;
    out = put_bit(out, SLOT(context.coef[set][COEF_ABOVE_ONE]), token > 1);
    if (token > 1)
        out = put_symbol(out, SLOT(tail[set]), &lookups->tail[token]);
    if (token >= TOKEN_CAT1 && !(out = put_extra_bits(out, token - TOKEN_CAT1, magnitude)))
        return NULL;
    return put_bit(out, SLOT(constant[128]), level < 0);
}

static inline int16_t clamped(int16_t level, int16_t limit)
{
    const int16_t capped = level < limit ? level : limit;
    return capped > -limit ? capped : (int16_t)-limit;
}

/* energy_class in 16-bit arithmetic, without tables, so that the compiler makes vectors of it. */
static inline uint16_t energy_of(int16_t level)
{
    enum { LEAST_OF_ENERGY_4 = 5, LEAST_OF_ENERGY_5 = 11 };
    const int16_t bounded = clamped(level, LEAST_OF_ENERGY_5), negated = (int16_t)-bounded;
    const int16_t magnitude = bounded > negated ? bounded : negated;
    return (uint16_t)((magnitude < 3 ? magnitude : 3) + (magnitude >= LEAST_OF_ENERGY_4) +
                      (magnitude >= LEAST_OF_ENERGY_5));
}

void vp9w_init_small_levels(Lookups *lookups)
{
    for (int level = INT8_MIN; level <= INT8_MAX; level++)
        assert(energy_of((int16_t)level) == energy_class[token_of(abs(level))]);
    for (int level = 1 - LARGE_LEVEL; level < LARGE_LEVEL; level++)
        for (int may_end = 0; may_end < 2; may_end++) {
            SmallLevel *small = &lookups->small_levels[LARGE_LEVEL + level][may_end];
            Bin first[MAX_LEVEL_BINS], second[MAX_LEVEL_BINS];
            small->length = (size_t)(vp9w_put_level(first, lookups, 0, level, may_end) - first);
            vp9w_put_level(second, lookups, 1, level, may_end);
            for (size_t i = 0; i < small->length; i++) {
                small->bins[i] = first[i];
                small->strides[i] = (Bin)(second[i] - first[i]);
            }
        }
}

static inline void classify(Levels *levels, size_t index, int16_t level, bool may_end)
{
    levels->energies[index] = energy_of(level);
    const uint16_t entry = (uint16_t)(2 * (LARGE_LEVEL + clamped(level, LARGE_LEVEL)) + may_end);
    levels->entries[index] = (uint16_t)(entry * (uint16_t)sizeof(SmallLevel));
}

void vp9w_classify_levels(Levels *restrict levels, const int16_t *restrict values, size_t count)
{
    levels->values = values;
    classify(levels, 0, values[0], true);
    for (size_t i = 1; i < count; i++)
        classify(levels, i, values[i], values[i - 1] != 0);
}
