/* How two blocks of 8x8 samples differ. */
#pragma once

#include "base/intrinsics.h"
#include "base/pixel.h"
#include "base/platform.h"

/* The squared errors of the four cells. */
INLINE uint4 cell_errors(const Pixels8x8 *a, const Pixels8x8 *b)
{
    return (uint4)(cell_pair_errors(a, b, 0), cell_pair_errors(a, b, 4));
}

INLINE uint error_8x8(const Pixels8x8 *a, const Pixels8x8 *b)
{
    const uint4 errors = cell_errors(a, b);
    return errors.x + errors.y + errors.z + errors.w;
}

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

INLINE int8 hadamard_row(int8 v)
{
    UNROLL for (int stage = 0; stage < 3; stage++)
        v = (int8)(v.even + v.odd, v.even - v.odd);
    return v;
}

/* It is its own inverse, but for a gain of 64. */
INLINE void hadamard_in_place(int8 rows[8])
{
    UNROLL for (int y = 0; y < 8; y++)
        rows[y] = hadamard_row(rows[y]);
    UNROLL for (int span = 1; span < 8; span *= 2)
        UNROLL for (int y = 0; y < 8; y++)
            if (!(y & span)) {
                const int8 top = rows[y], bottom = rows[y + span];
                rows[y] = top + bottom;
                rows[y + span] = top - bottom;
            }
}

/* The transform of a - b, on the scale of the quantiser steps. */
INLINE void hadamard_8x8(int8 rows[8], const Pixels8x8 *a, const Pixels8x8 *b)
{
    UNROLL for (int y = 0; y < 8; y++)
        rows[y] = difference8(a->rows[y], b->rows[y]);
    hadamard_in_place(rows);
}
