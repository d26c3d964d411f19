/* Which edges the loop filter visits (specification, section 8.8.1 and on).
 *
 * Each 8x8 of a plane's samples owns its left and top edges and the two inside it. A superblock has
 * 64 of luma and then those that both chroma planes share, each in raster order. */
#pragma once

#include "base/blocks.h"
#include "base/frame.h"
#include "base/pixel.h"
#include "base/platform.h"
#include "shared/kernel_records.h"

enum { VERTICAL, HORIZONTAL };

/* By direction: the width of the outer edge (0, 4, 8 or 16), plus INNER_EDGE. */
#define INNER_EDGE 1
typedef struct { uchar widths[2]; } Edges8x8;

INLINE Edges8x8 edges_8x8(FramePointer frame, Block block, int2 unit, bool is_chroma)
{
    const int2 at = unit >> subsampling(is_chroma);
    const int tx_size = plane_tx_size(is_chroma, block.size, block.tx_size);
    const bool has_tx_edges = !(block.skip && block.reference != REF_INTRA);
    const int2 block_8x8s = max(block_units(block.size) >> subsampling(is_chroma), (int2)1);
    const int2 period = has_tx_edges ? (int2)(1 << max(tx_size - 1, 0)) : block_8x8s;
    const int2 is_cut = is_chroma ? (unit + 1 == grid_units(frame)) & -subsampling(1) : (int2)0;

    int2 width = 4 << min(tx_size, (int)TX_16X16);
    width = select(width, (int2)8, (width == 4 && (at & 3) == 0) || (width == 16 && is_cut));
    width = select((int2)0, width, (at & (period - 1)) == 0 && at > 0);
    const bool has_inner = has_tx_edges && tx_size == TX_4X4 && !is_cut.x;
    const Edges8x8 result = {{width.x + has_inner, width.y + (has_inner && !is_cut.y)}};
    return result;
}
