/* The temporal filter: a picture that others will be predicted from becomes a weighted mean of
 * itself and its motion-compensated neighbours. That drops noise, which they would not share. */

#include "base/arena.h"
#include "base/blocks.h"
#include "base/frame.h"
#include "base/intrinsics.h"
#include "base/pixel.h"
#include "base/platform.h"
#include "dsp/distortion.h"
#include "dsp/inter_predict.h"
#include "lookahead/macroblocks.h"
#include "shared/kernel_records.h"

#define OWN_WEIGHT 256
#define ERROR_SHIFT 16

/* Of each 4x4 cell, by the mean of its own error and the whole block's. */
INLINE int4 cell_weights(const __global FilterJob *job, int plane, uint4 errors)
{
    const uint4 mixed = (4 * errors + (errors.x + errors.y + errors.z + errors.w)) / 8;
    const ulong4 scaled = convert_ulong4(mixed) * job->inverse_error[plane != 0] >> ERROR_SHIFT;
    const int4 at = convert_int4(min(scaled, (ulong4)(FILTER_WEIGHTS - 1)));
    return (int4)(job->weights[at.x], job->weights[at.y], job->weights[at.z], job->weights[at.w]);
}

/* The values of the two cells that a row of the block crosses, for each of its samples. */
INLINE int8 along_row(int4 cells, int y)
{
    return y < 4 ? (int8)(cells.xxxx, cells.yyyy) : (int8)(cells.zzzz, cells.wwww);
}

/* A work-group owns a superblock, and a work-item 8x8 samples: a unit's luma, or a macroblock's U
 * or V. The fields must be refined. Writes whole superblocks of the target, and no border. */
__kernel GROUP_SIZE(TEMPORAL_GROUP)
void temporal_filter(const __global FilterJob *restrict jobs, Arena arena)
{
    const __global FilterJob *job = OWN_JOB(jobs);
    const __global Geometry *geometry = &job->geometry;
    const int item = get_local_id(0), sb = get_group_id(0);
    const int plane = item < UNITS_PER_SB ? 0 : 1 + (item - UNITS_PER_SB) / SB_MACROBLOCKS;
    const int z = plane ? item % SB_MACROBLOCKS * MACROBLOCK_UNITS : item;
    const int2 at = unit_corner(geometry, sb, z) >> subsampling(plane);
    const int offset = plane_offset(geometry, plane, at);
    const Pixels8x8 own = load_8x8(IN_ARENA(pixel, arena, job->picture) + offset, geometry->stride);

    int8 changes[8];
    UNROLL for (int y = 0; y < 8; y++)
        changes[y] = 0;
    int4 totals = OWN_WEIGHT;
    for (int index = 0; index < job->neighbour_count; index++) {
        const uint mv = IN_ARENA(SuperblockMotion, arena, job->fields[index])[sb]
            .proposal.mv[macroblock_node(z / MACROBLOCK_UNITS)];
        const Pixels8x8 other = predict_8x8(geometry, IN_ARENA(pixel, arena, job->neighbours[index]),
                                            plane, at, unpack_mv(mv), FILTER_SHARP);
        const int4 weights = cell_weights(job, plane, cell_errors(&own, &other));
        totals += weights;
        UNROLL for (int y = 0; y < 8; y++)
            changes[y] += difference8(other.rows[y], own.rows[y]) * along_row(weights, y);
    }

    __global pixel *out = IN_ARENA(pixel, arena, job->target) + offset;
    UNROLL for (int y = 0; y < 8; y++) {
        const int8 total = along_row(totals, y);
        const int8 mean = (difference8(own.rows[y], (pixel8)0) * total + changes[y] + total / 2) / total;
        *(__global pixel8 *)(out + y * geometry->stride) =
            (pixel8)(join4(mean.s0, mean.s1, mean.s2, mean.s3),
                     join4(mean.s4, mean.s5, mean.s6, mean.s7));
    }
}
