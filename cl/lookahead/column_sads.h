/* SADs for a column of vectors that lie one under the other, and so share the reference's rows. */
#pragma once

#include "base/intrinsics.h"
#include "base/pixel.h"
#include "base/platform.h"
#include "shared/kernel_records.h"

#define COLUMN_VECTORS 8

/* A copy for local memory, where all rows share one address. Throughout a search, compilers would
 * hold the address of each row of a picture, and without `volatile` the rows themselves. The spare
 * row starts neighbouring macroblocks in different banks. */
typedef struct { volatile bytes16 rows[MACROBLOCK_SIZE], spare; } MacroblockRows;

INLINE bytes16 block_row(const __global pixel *block, int y, int stride)
{
    return top_bytes(*(const __global pixel16 *)(block + y * stride));
}

/* Of the two units from row `top` of a macroblock on. The window holds the rows of `moved` that the
 * vectors put under the row before, and slides down with it. */
INLINE void unit_pair_sads(uint2 sads[COLUMN_VECTORS], bytes16 window[COLUMN_VECTORS],
                           const __local MacroblockRows *block, const __global pixel *moved,
                           int stride, int top)
{
    UNROLL for (int down = 0; down < COLUMN_VECTORS; down++)
        sads[down] = 0;
    UNROLL_IF_ROOM for (int y = top; y < top + UNIT_SIZE; y++) {
        const bytes16 own = block->rows[y];
        UNROLL for (int down = 0; down < COLUMN_VECTORS; down++) {
            window[down] = down < COLUMN_VECTORS - 1
                ? window[down + 1] : top_bytes(load16(moved, (y + down) * stride));
            sads[down] = add_sad16(sads[down], own, window[down]);
        }
    }
}

/* Of the four units of a macroblock, against `moved` and against the rows under it. */
INLINE void macroblock_sads(uint4 sads[COLUMN_VECTORS], const __local MacroblockRows *block,
                            const __global pixel *moved, int stride)
{
    bytes16 window[COLUMN_VECTORS];
    UNROLL for (int down = 1; down < COLUMN_VECTORS; down++)
        window[down] = top_bytes(load16(moved, (down - 1) * stride));
    uint2 upper[COLUMN_VECTORS], lower[COLUMN_VECTORS];
    unit_pair_sads(upper, window, block, moved, stride, 0);
    unit_pair_sads(lower, window, block, moved, stride, UNIT_SIZE);
    UNROLL for (int down = 0; down < COLUMN_VECTORS; down++)
        sads[down] = (uint4)(upper[down], lower[down]);
}
