/* The choice of an inter block's transform size, and whether to code its residual at all, from the
 * costs that trial_blocks summed. Every stage that needs the choice works it out the same way. */
#pragma once

#include "base/blocks.h"
#include "base/frame.h"
#include "base/platform.h"
#include "shared/kernel_records.h"

#define DROP_RESIDUAL (-1)

INLINE int smallest_tried_tx(FramePointer frame, int size)
{
    return max(largest_tx_size(size) - (int)frame->tools.tx_depth, 0);
}

/* Neighbours' flags are not known yet, so the rates come from the middle contexts. */
INLINE int choose_tx_size(FramePointer frame, const __global ResidualCosts *costs, int size)
{
    if (frame->lossless)
        return TX_4X4;
    const int largest = largest_tx_size(size);
    const int2 units = block_units(size);
    uint least = costs->dropped + frame->rates.skip[1][1];
    int best = DROP_RESIDUAL;
    if (costs->dropped < frame->static_threshold * units.x * units.y)
        return best;
    for (int tx_size = largest; tx_size >= smallest_tried_tx(frame, size); tx_size--) {
        const uint cost = costs->luma[tx_size] + costs->chroma[chroma_tx_size(size, tx_size)]
            + frame->rates.skip[1][0] + frame->rates.tx_size[largest][1][tx_size]
            + frame->tools.coding_penalty + (tx_size == TX_4X4 ? frame->tools.tx_4x4_penalty : 0);
        if (cost < least) {
            least = cost;
            best = tx_size;
        }
    }
    return best;
}
