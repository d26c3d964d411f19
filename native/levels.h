/* The bins of one transform block's levels. */
#pragma once

#include "bins.h"

/* The most bins of one level: three nodes, four of the tail, 14 extra bits and the sign. */
enum { MAX_LEVEL_BINS = 22 };

/* A superblock's levels, and what is known of each before its context is. */
typedef struct {
    const int16_t *values;
    uint16_t entries[SB_SAMPLES]; /* offsets into the lookups' small_levels, in bytes */
    uint16_t energies[SB_SAMPLES];
} Levels;

/* Needs the paths of the tail. */
void vp9w_init_small_levels(Lookups *lookups);

/* Each transform block among the values must end with a nonzero one. */
void vp9w_classify_levels(Levels *levels, const int16_t *values, size_t count);

/* Writes any level. Returns NULL if it is too large. */
Bin *vp9w_put_level(Bin *out, const Lookups *lookups, unsigned set, int level, bool may_end);

static inline Bin *put_end_of_levels(Bin *out, unsigned set)
{
    return put_bit(out, SLOT(context.coef[set][COEF_MORE]), false);
}

/* Writes `eob` levels from the `first` on, and their end. Returns NULL if a level is too large.
 * `first_set` is the first of the transform block's kind, and `set` that of its first level. */
static ALWAYS_INLINE Bin *put_levels(Bin *out, const Lookups *lookups, const Levels *levels,
                                     size_t first, size_t eob, const ScanStep *scan,
                                     unsigned first_set, unsigned set)
{
    const uint16_t *entries = levels->entries + first, *energies = levels->energies + first;
    size_t i = 0;
    do {
        /* Small levels are nearly all there are and follow no pattern, so they take no branch. */
        const SmallLevel *small = (const void *)((const char *)lookups->small_levels + entries[i]);
        const size_t length = small->length;
        const EightBins bins = small->bins + small->strides * (Bin)set;
        memcpy(out, &bins, sizeof bins);
        out += length;
        if (__builtin_expect(!length, 0)) {
            const int16_t *value = levels->values + first + i;
            if (!(out = vp9w_put_level(out, lookups, set, *value, i == 0 || value[-1])))
                return NULL;
        }
        const ScanStep *next = &scan[++i];
        const uint16_t doubled =
            next->doubled_set + energies[next->neighbours[0]] + energies[next->neighbours[1]];
        set = first_set + doubled / 2;
    } while (i < eob);
    return put_end_of_levels(out, set);
}
