/* SADs for a column of vectors that lie one under the other, and so share the reference's rows. */
#pragma once

#include "base/intrinsics.h"
#include "base/pixel.h"
#include "base/platform.h"
#include "shared/kernel_records.h"

#define COLUMN_VECTORS 8

INLINE bytes16 block_row(const __global pixel *block, int y, int stride)
{
    return top_bytes(*(const __global pixel16 *)(block + y * stride));
}

/* Of two units side by side, against `moved` and against the rows under it. */
INLINE void unit_pair_sads(uint2 sads[COLUMN_VECTORS], const __global pixel *units,
                           const __global pixel *moved, int stride)
{
    bytes16 own[UNIT_SIZE];
    UNROLL for (int y = 0; y < UNIT_SIZE; y++)
        own[y] = block_row(units, y, stride);
    UNROLL for (int down = 0; down < COLUMN_VECTORS; down++)
        sads[down] = 0;
    UNROLL for (int row = 0; row < COLUMN_VECTORS + UNIT_SIZE - 1; row++) {
        const bytes16 other = top_bytes(load16(moved, row * stride));
        UNROLL for (int down = 0; down < COLUMN_VECTORS; down++)
            if (row - down >= 0 && row - down < UNIT_SIZE)
                sads[down] = add_sad16(sads[down], own[row - down], other);
    }
}

/* Of the four units of a macroblock. */
INLINE void macroblock_sads(uint4 sads[COLUMN_VECTORS], const __global pixel *block,
                            const __global pixel *moved, int stride)
{
    uint2 upper[COLUMN_VECTORS], lower[COLUMN_VECTORS];
    unit_pair_sads(upper, block, moved, stride);
    unit_pair_sads(lower, block + UNIT_SIZE * stride, moved + UNIT_SIZE * stride, stride);
    UNROLL for (int down = 0; down < COLUMN_VECTORS; down++)
        sads[down] = (uint4)(upper[down], lower[down]);
}
