/* Reading planes of any depth and layout, and bringing their samples to the stream's depth. */
#pragma once

#include "base/pixel.h"
#include "base/platform.h"
#include "input/layout.h"
#include "shared/kernel_records.h"

#define DITHER_BITS 3 /* log2 of the pattern's side */

INLINE int times(int value, int factor, int fraction_bits)
{
    return (long)value * factor >> fraction_bits;
}

/* The index of a plane's first sample in row `y`, and the step to its next. */
INLINE int2 row_of(const FramePlanes *planes, int plane, int y)
{
    return (int2)(OF_PLANE(planes->start, plane) + y * OF_PLANE(planes->stride, plane),
                  OF_PLANE(planes->step, plane));
}

/* A sample with more bits than the planes' depth is clipped. */
INLINE int sample_at(const __global uchar *frame, const FramePlanes *planes, int2 row, int x)
{
    const int index = row.x + x * row.y;
    if (planes->depth == 8)
        return frame[index];
    return min((int)((const __global ushort *)frame)[index], (1 << planes->depth) - 1);
}

/* Bayer's pattern, from 0 to 63. It stands still, so that prediction carries it along. */
INLINE int dither_rank(int x, int y)
{
    int rank = 0;
    UNROLL for (int bit = 0; bit < DITHER_BITS; bit++)
        rank = rank << 2 | ((x ^ y) >> bit & 1) << 1 | (y >> bit & 1);
    return rank;
}

/* The stream's sample at (x, y) of a plane, not yet clipped, from one of FINE_BITS. Dither leaves
 * alone a value that the stream's depth can hold. */
INLINE int requantise(int fine, const DepthChange *change, int plane, int x, int y)
{
    const int dropped = FINE_BITS - BIT_DEPTH, odd_rank = 2 * dither_rank(x, y) + 1;
    const int threshold =
        change->dithers ? odd_rank << (dropped - 2 * DITHER_BITS - 1) : 1 << (dropped - 1);
    const int scaled = times(fine, change->gain, MATRIX_SHIFT);
    return (scaled + (plane ? change->chroma_offset : 0) + threshold) >> dropped;
}
