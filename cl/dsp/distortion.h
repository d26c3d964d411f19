/* How two blocks of 8x8 samples differ. */
#pragma once

#include "base/intrinsics.h"
#include "base/pixel.h"
#include "base/platform.h"
#include "shared/kernel_records.h"

/* The squared errors of the four cells. */
INLINE uint4 cell_errors(const Pixels8x8 *a, const Pixels8x8 *b)
{
    return (uint4)(cell_pair_errors(a, b, 0), cell_pair_errors(a, b, 4));
}

INLINE uint error_8x8(const Pixels8x8 *a, const Pixels8x8 *b) { return sum4(cell_errors(a, b)); }

INLINE uint sum_8x8(const Pixels8x8 *block)
{
    uint2 sums = 0;
#if BIT_DEPTH == 8
    UNROLL for (int y = 0; y < 8; y += 2)
        sums = add_sad16(sums, (pixel16)(block->rows[y], block->rows[y + 1]), (pixel16)0);
    return sums.x + sums.y;
#else
    UNROLL for (int y = 0; y < 8; y++)
        sums += (uint2)(pair_sums(block->rows[y].lo), pair_sums(block->rows[y].hi));
    return sum_halves(sums.x) + sum_halves(sums.y);
#endif
}

/* With hadamard_columns it makes a transform that is its own inverse, but for a gain of 64. */
INLINE int8 hadamard_row(int8 v)
{
    UNROLL for (int stage = 0; stage < 3; stage++)
        v = (int8)(v.even + v.odd, v.even - v.odd);
    return v;
}

INLINE void hadamard_columns(uint4 rows[], int count)
{
    UNROLL for (int span = 1; span < count; span *= 2)
        UNROLL for (int y = 0; y < count; y++)
            if (!(y & span)) {
                const uint4 top = rows[y], bottom = rows[y + span];
                rows[y] = top + bottom;
                rows[y + span] = top - bottom;
            }
}

/* Two signed numbers in a word: the low one, plus the high one times 65536. Sums of such words are
 * those of the numbers. With this bias they come apart by a mask and a shift. */
#define PAIR_BIAS 0x8000
INLINE int4 low_of_pairs(uint4 biased) { return as_int4(biased & 0xffffu) - PAIR_BIAS; }
INLINE int4 high_of_pairs(uint4 biased) { return as_int4(biased) >> 16; }

/* Five stages of a transform fit such a pair at MODEL_DEPTH, so deeper samples lose bits. */
#define MODEL_SHIFT (BIT_DEPTH > MODEL_DEPTH ? BIT_DEPTH - MODEL_DEPTH : 0)
#define MODEL_BITS (EXTRA_BITS - MODEL_SHIFT) /* that coefficients have over the 8-bit scale */

INLINE uint4 paired_differences(pixel8 a, pixel8 b)
{
    const uint kept = ~(((1u << MODEL_SHIFT) - 1) << 16);
    return ((as_pairs(a) & kept) >> MODEL_SHIFT) - ((as_pairs(b) & kept) >> MODEL_SHIFT);
}

INLINE uint4 hadamard_4(uint4 v)
{
    UNROLL for (int stage = 0; stage < 2; stage++)
        v = (uint4)(v.even + v.odd, v.even - v.odd);
    return v;
}

/* The transform of a - b, on the scale of the quantiser steps at MODEL_DEPTH at most. Only the
 * first coefficient has its usual place. */
INLINE void hadamard_8x8(int8 rows[8], const Pixels8x8 *a, const Pixels8x8 *b)
{
    uint4 pairs[8];
    UNROLL for (int y = 0; y < 8; y++) {
        const uint4 bias = (uint4)(y ? 0 : PAIR_BIAS, 0, 0, 0); /* reaches every coefficient */
        pairs[y] = hadamard_4(paired_differences(a->rows[y], b->rows[y]) + bias);
    }
    hadamard_columns(pairs, 8);
    UNROLL for (int y = 0; y < 8; y++) {
        const int4 low = low_of_pairs(pairs[y]), high = high_of_pairs(pairs[y]);
        rows[y] = (int8)(low + high, low - high);
    }
}

/* The sixteen of those coefficients that have the lowest frequencies. */
INLINE void low_hadamard_8x8(uint4 rows[4], const Pixels8x8 *a, const Pixels8x8 *b)
{
    UNROLL for (int y = 0; y < 4; y++) {
        const uint4 pairs = paired_differences(a->rows[2 * y], b->rows[2 * y])
            + paired_differences(a->rows[2 * y + 1], b->rows[2 * y + 1]);
#if BIT_DEPTH == 8
        const uint4 boxes = (pairs.lo + pairs.hi + PAIR_BIAS).xyxy;
        const int4 sums = (int4)(low_of_pairs(boxes).lo, high_of_pairs(boxes).lo);
#else
        const int4 sums = low_of_pairs(pairs + PAIR_BIAS) + high_of_pairs(pairs + PAIR_BIAS);
#endif
        rows[y] = hadamard_4(as_uint4(sums));
    }
    hadamard_columns(rows, 4);
}
