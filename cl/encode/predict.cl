/* Writes the prediction of every inter block into the frame's picture. */

#include "base/arena.h"
#include "base/blocks.h"
#include "base/frame.h"
#include "base/pixel.h"
#include "base/platform.h"
#include "dsp/inter_predict.h"
#include "shared/kernel_records.h"

/* The smallest block that covers 8x8 chroma samples. Those of later sizes do too. */
#define COVERING_SIZE (SS_X && SS_Y ? BLOCK_16X16 : SS_X || SS_Y ? BLOCK_8X16 : BLOCK_8X8)

/* A work-group owns a superblock, and a work-item one unit of one plane. 8x8 chroma samples span up
 * to four units: if one block covers them all the first predicts them, else each keeps its own. */
__kernel GROUP_SIZE(PREDICT_GROUP)
void predict(FramePointer restrict jobs, Arena arena)
{
    FramePointer frame = OWN_JOB(jobs);
    const __global Block *blocks = IN_ARENA(Block, arena, frame->workspace.blocks);
    __global pixel *picture = IN_ARENA(pixel, arena, frame->target);

    const int plane = get_local_id(0) / UNITS_PER_SB;
    const int2 unit = sb_position(frame, get_group_id(0)) * SB_UNITS
        + raster_position(get_local_id(0) % UNITS_PER_SB, SB_UNITS);
    if (!is_within(unit, grid_units(frame))) /* which also ends a spare group */
        return;
    const __global Block *block = &blocks[unit_index(frame, unit)];
    const bool keeps_all = plane == 0 || block->size >= COVERING_SIZE;
    const bool is_first = !((unit.x & SS_X) | (unit.y & SS_Y));
    if (block->reference == REF_INTRA || (plane && keeps_all && !is_first))
        return;

    const int2 at = unit * plane_extent(plane, UNIT_SIZE);
    const Pixels8x8 predicted = predict_motion(frame, arena, plane, at, block->reference,
                                               (uint2)(block->mv[0], block->mv[1]), block->filter);
    __global pixel *out = picture + sample_offset(frame, plane, at);
    UNROLL for (int y = 0; y < 8; y++) {
        const bool is_own = y < plane_rows(1, UNIT_SIZE);
        if (keeps_all || (is_own && !SS_X))
            *(__global pixel8 *)(out + y * frame->geometry.stride) = predicted.rows[y];
        else if (is_own)
            *(__global pixel4 *)(out + y * frame->geometry.stride) = predicted.rows[y].lo;
    }
}
