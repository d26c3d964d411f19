/* The exhaustive search, for screens: a letter or an icon that is new in one place often stands
 * somewhere else in the reference, where no motion leads. */

#include "base/arena.h"
#include "base/blocks.h"
#include "base/frame.h"
#include "base/pixel.h"
#include "base/platform.h"
#include "lookahead/column_sads.h"
#include "lookahead/macroblocks.h"
#include "shared/kernel_records.h"

/* A macroblock has five nodes: its units in Z-order, and itself. */
enum { WHOLE_MACROBLOCK = MACROBLOCK_UNITS, MACROBLOCK_NODES };

#define POOR_SAD (4 * MACROBLOCK_SIZE * MACROBLOCK_SIZE)
#define NEW_VECTOR_SAD 256 /* what a vector must gain over the proposed one */

/* The least word wins. It holds a cost above the number of its vector; the proposed one is 0. */
#define VECTOR_BITS 16
#define VECTOR_SPAN (2 * MAX_REACH + 1)
STATIC_ASSERT(vectors_fit, VECTOR_SPAN * VECTOR_SPAN < 1 << VECTOR_BITS);

INLINE int own_node(int macroblock, int index)
{
    return index == WHOLE_MACROBLOCK ? macroblock_node(macroblock)
                                     : 4 * macroblock_node(macroblock) + 1 + index;
}

/* The SAD of one of a macroblock's nodes. */
INLINE uint node_sad(const __global pixel *block, const __global pixel *moved, int stride,
                     int index)
{
    uint2 upper = 0, lower = 0;
    for (int y = 0; y < UNIT_SIZE; y++) {
        const int below = y + UNIT_SIZE;
        upper = add_sad16(upper, block_row(block, y, stride),
                          top_bytes(load16(moved, y * stride)));
        lower = add_sad16(lower, block_row(block, below, stride),
                          top_bytes(load16(moved, below * stride)));
    }
    const int4 is_own = ((int4)(0, 1, 2, 3) == index) | ((int4)WHOLE_MACROBLOCK == index);
    return sum4((uint4)(upper, lower) & as_uint4(is_own));
}

/* Work-items share the columns of vectors from `least` to `most`. */
INLINE void search_all(__local uint best[MACROBLOCK_NODES], const __local MacroblockRows *block,
                       const __global pixel *reference, int stride, int2 least, int2 most)
{
    const int across = most.x - least.x + 1, runs = (most.y - least.y + 1) / COLUMN_VECTORS;
    uint4 units = UINT_MAX;
    uint whole = UINT_MAX;
    for (int index = get_local_id(0); index < across * runs; index += PROPOSE_GROUP) {
        const int2 top = least + raster_position(index, across) * (int2)(1, COLUMN_VECTORS);
        uint4 sads[COLUMN_VECTORS];
        macroblock_sads(sads, block, reference + top.y * stride + top.x, stride);
        UNROLL for (int down = 0; down < COLUMN_VECTORS; down++) {
            const uint number = 1 + (top.y + down + MAX_REACH) * VECTOR_SPAN + top.x + MAX_REACH;
            units = min(units, sads[down] << VECTOR_BITS | number);
            whole = min(whole, sum4(sads[down]) << VECTOR_BITS | number);
        }
    }
    atomic_min(&best[0], units.x);
    atomic_min(&best[1], units.y);
    atomic_min(&best[2], units.z);
    atomic_min(&best[3], units.w);
    atomic_min(&best[WHOLE_MACROBLOCK], whole);
}

/* Tries every whole-sample vector within the job's exhaustive reach, where the proposal is poor. A
 * work-group owns a macroblock of a superblock: dimension 1 counts them from `first` on.
 * propose_fine must be finished. */
__kernel GROUP_SIZE(PROPOSE_GROUP)
void propose_exhaustive(const __global MotionJob *restrict jobs, Arena arena, int first)
{
    __local uint best[MACROBLOCK_NODES];
    __local MacroblockRows wanted;
    const __global MotionJob *job = OWN_JOB(jobs);
    const __global Geometry *geometry = &job->geometry;
    const int item = get_local_id(0), sb = get_group_id(0), macroblock = first + get_group_id(1);
    const int2 at = unit_corner(geometry, sb, macroblock * MACROBLOCK_UNITS);
    const int offset = plane_offset(geometry, 0, at), stride = geometry->stride;
    const __global pixel *block = IN_ARENA(pixel, arena, job->picture) + offset;
    const __global pixel *reference = IN_ARENA(pixel, arena, job->reference) + offset;
    __global uint *mvs = IN_ARENA(SuperblockMotion, arena, job->field)[sb].proposal.mv;
    if (item < MACROBLOCK_SIZE)
        wanted.rows[item] = block_row(block, item, stride);
    if (item < MACROBLOCK_NODES) {
        const int2 mv = unpack_mv(mvs[own_node(macroblock, item)]) / 8;
        const uint sad = node_sad(block, reference + mv.y * stride + mv.x, stride, item);
        best[item] = sub_sat(sad, (uint)NEW_VECTOR_SAD) << VECTOR_BITS;
    }
    LOCAL_BARRIER();
    const bool is_poor =
        best[WHOLE_MACROBLOCK] >> VECTOR_BITS > POOR_SAD && is_in_picture(geometry, at);
    const int2 reach = is_poor ? job->exhaustive_reach : 0;
    const int2 limit = (int2)(geometry->sbs_wide, geometry->sbs_high) * SB_SIZE - MACROBLOCK_SIZE;
    LOCAL_BARRIER();

    search_all(best, &wanted, reference, stride, max(-at, -reach), min(limit - at, reach));
    LOCAL_BARRIER();

    const int number = item < MACROBLOCK_NODES ? best[item] & ((1 << VECTOR_BITS) - 1) : 0;
    if (number)
        mvs[own_node(macroblock, item)] =
            pack_mv(8 * (raster_position(number - 1, VECTOR_SPAN) - MAX_REACH));
}
