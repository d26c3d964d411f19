/* Propagates importance backwards, from each frame to its references.
 *
 * A block of importance w is coded down to 1 / w of the water level. With an innovation of n water
 * levels it keeps 1 / (1 + n w) of its reference's error, and so passes on w / (1 + n w).
 *
 * In each kernel a work-group owns a superblock, and a work-item a macroblock. */

#include "base/arena.h"
#include "base/blocks.h"
#include "base/platform.h"
#include "base/sub_frames.h"
#include "lookahead/macroblocks.h"
#include "shared/kernel_records.h"

#define OWN_IMPORTANCE (1u << IMPORTANCE_SHIFT)
#define MAX_IMPORTANCE (OWN_IMPORTANCE << 12)
#define SHARE_SHIFT 8

INLINE __global Macroblock *own_macroblock(const __global CostJob *job, Arena arena, int sb)
{
    return &IN_ARENA(SuperblockCosts, arena, job->costs)[sb].macroblocks[get_local_id(0)];
}

INLINE uint importance(const __global CostJob *job, const __global Macroblock *macroblock)
{
    const ulong own = (ulong)OWN_IMPORTANCE + macroblock->inherited;
    return min(own * job->gain >> SHARE_SHIFT, (ulong)MAX_IMPORTANCE);
}

__kernel GROUP_SIZE(SB_MACROBLOCKS)
void clear_importance(const __global CostJob *restrict jobs, Arena arena)
{
    own_macroblock(OWN_JOB(jobs), arena, get_group_id(0))->inherited = 0;
}

/* Shares importance among the four macroblocks under a block at `at`, by their overlap. */
INLINE void spread(const __global Geometry *geometry, __global SuperblockCosts *costs, int2 at,
                   uint amount)
{
    const int2 first = at & -MACROBLOCK_SIZE, past = at - first;
    UNROLL for (int corner = 0; corner < 4; corner++) {
        const int2 side = z_position(corner), place = first + side * MACROBLOCK_SIZE;
        const int2 overlap = side * past + (1 - side) * (MACROBLOCK_SIZE - past);
        const uint share = amount * overlap.x * overlap.y / (MACROBLOCK_SIZE * MACROBLOCK_SIZE);
        if (share && is_in_picture(geometry, place)) {
            const int2 sb = place / SB_SIZE;
            const int index = z_index(place / MACROBLOCK_SIZE % SB_MACROBLOCKS_WIDE);
            __global SuperblockCosts *target = &costs[sb.y * geometry->sbs_wide + sb.x];
            atomic_add(&target->macroblocks[index].inherited, share);
        }
    }
}

/* Takes the jobs from `first` on. All frames that refer to theirs must have been propagated. */
__kernel GROUP_SIZE(SB_MACROBLOCKS)
void propagate(const __global CostJob *restrict jobs, Arena arena, int first)
{
    const __global CostJob *job = OWN_JOB(jobs + first);
    const __global Macroblock *own = own_macroblock(job, arena, get_group_id(0));
    const __global Geometry *geometry = &job->geometry;
    const int2 at = unit_corner(geometry, get_group_id(0), get_local_id(0) * MACROBLOCK_UNITS);
    const ulong weight = importance(job, own), one = 1 << INNOVATION_SHIFT;
    const ulong innovation = (ulong)own->innovation * job->innovation_scale >> SHARE_SHIFT;
    uint passed = weight * one / (one + (innovation * weight >> IMPORTANCE_SHIFT));
    if (popcount(own->directions) > 1)
        passed = passed * job->compound_share >> SHARE_SHIFT;
    for (int direction = 0; direction < DIRECTIONS; direction++)
        if (own->directions >> direction & 1)
            spread(geometry, IN_ARENA(SuperblockCosts, arena, job->reference_costs[direction]),
                   at + ((unpack_mv(own->mv[direction]) + 4) >> 3), passed);
}

/* log2 of an importance, bit by bit: each squaring of the mantissa gives one. */
INLINE uint octaves_of(uint value)
{
    enum { MANTISSA_BITS = 15 };
    const uint whole = 31 - clz(value);
    uint mantissa = ((ulong)value << MANTISSA_BITS) >> whole, octaves = whole - IMPORTANCE_SHIFT;
    for (int bit = 0; bit < OCTAVE_SHIFT; bit++) {
        mantissa = mantissa * mantissa >> MANTISSA_BITS;
        const uint carry = mantissa >> (MANTISSA_BITS + 1);
        mantissa >>= carry;
        octaves = 2 * octaves + carry;
    }
    return octaves;
}

/* Writes each job's section of the sub-frames. A superblock's importance is the mean of its
 * macroblocks', weighted by their detail. All propagation must be finished. */
__kernel GROUP_SIZE(SB_MACROBLOCKS)
void pack_summaries(const __global CostJob *restrict jobs, Arena arena,
                    const __global int *sub_frame_starts, __global SuperblockSummary *sub_frame0,
                    __global SuperblockSummary *sub_frame1, __global SuperblockSummary *sub_frame2,
                    __global SuperblockSummary *sub_frame3)
{
    __local uint total, detail;
    const __global CostJob *job = OWN_JOB(jobs);
    const SubFramePlace place = sub_frame_place(sub_frame_starts);
    const __global Macroblock *own = own_macroblock(job, arena, place.sb);
    if (get_local_id(0) == 0)
        total = detail = 0;
    LOCAL_BARRIER();
    atomic_add(&total, importance(job, own) / 2 * own->detail);
    atomic_add(&detail, own->detail);
    LOCAL_BARRIER();
    if (get_local_id(0) == 0) {
        __global SuperblockSummary *out =
            SUB_FRAME_OF(place, sub_frame0, sub_frame1, sub_frame2, sub_frame3)
            + get_group_id(2) * (place.end - place.first) + place.sb - place.first;
        *out = IN_ARENA(SuperblockCosts, arena, job->costs)[place.sb].summary;
        out->octaves = octaves_of(max(total / detail * 2, OWN_IMPORTANCE));
    }
}
