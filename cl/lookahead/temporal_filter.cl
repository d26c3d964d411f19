/* The temporal filter: a picture that others will be predicted from becomes a weighted mean of
 * itself and its motion-compensated neighbours. That drops noise, which they would not share.
 *
 * Noise spreads thinly over all Hadamard coefficients of a difference, whereas a fade or a change
 * of shape stands out in a few. Those are left out, coefficient by coefficient. */

#include "base/arena.h"
#include "base/blocks.h"
#include "base/frame.h"
#include "base/intrinsics.h"
#include "base/pixel.h"
#include "base/planes.h"
#include "base/platform.h"
#include "dsp/distortion.h"
#include "dsp/inter_predict.h"
#include "lookahead/macroblocks.h"
#include "shared/kernel_records.h"

#define WEIGHT_SHIFT 8
#define OWN_WEIGHT (1 << WEIGHT_SHIFT)
#define ERROR_SHIFT 16
#define LIMIT_SHIFT 12
#define HADAMARD_GAIN 64 /* there and back */

INLINE int block_weight(const __global FilterJob *job, uint error)
{
    const ulong index = (ulong)error * job->inverse_error >> (ERROR_SHIFT + 2 * EXTRA_BITS);
    return job->weights[min(index, (ulong)(FILTER_WEIGHTS - 1))];
}

/* Weighs coefficients along a parabola, from `weight` at zero to nothing at the job's limit. */
INLINE int8 tapered(const __global FilterJob *job, int8 values, int weight)
{
    const int8 sizes = as_int8(abs(values)) >> EXTRA_BITS;
    const int8 share = min(sizes * job->inverse_limit >> LIMIT_SHIFT, (int8)OWN_WEIGHT);
    return values * ((OWN_WEIGHT * OWN_WEIGHT - share * share) * weight >> 2 * WEIGHT_SHIFT);
}

STATIC_ASSERT(groups_cover_a_superblock, SB_8X8S % TEMPORAL_GROUP == 0);

/* Registers do not hold two blocks of words, so work-items keep theirs here, row by row. */
typedef __local int8 (*Blocks)[TEMPORAL_GROUP];

INLINE pixel8 row_at(const __global pixel *block, int y, int stride)
{
    return *(const __global pixel8 *)(block + y * stride);
}

/* Four at a time, which spares registers. */
INLINE void transform_columns(Blocks blocks)
{
    const int item = own_item();
    UNROLL_IF_ROOM for (int side = 0; side < 2; side++) {
        uint4 rows[8];
        UNROLL for (int y = 0; y < 8; y++)
            rows[y] = ((__local uint4 *)&blocks[y][item])[side];
        hadamard_columns(rows, 8);
        UNROLL for (int y = 0; y < 8; y++)
            ((__local uint4 *)&blocks[y][item])[side] = rows[y];
    }
}

/* The work-groups of dimension 1 share a superblock, and a work-item owns 8x8 samples of one plane.
 * The fields must be refined. Writes whole superblocks of the target, and no border. */
__kernel GROUP_SIZE(TEMPORAL_GROUP) MANY_REGISTERS
void temporal_filter(const __global FilterJob *restrict jobs, Arena arena)
{
    __local int8 differences[8][TEMPORAL_GROUP], changes[8][TEMPORAL_GROUP];
    __local pixel8 others[8][TEMPORAL_GROUP];
    const __global FilterJob *job = OWN_JOB(jobs);
    const __global Geometry *geometry = &job->geometry;
    const int item = get_local_id(0), stride = geometry->stride;
    const Place8x8 place = place_8x8(get_group_id(1) * TEMPORAL_GROUP + item);
    const int sb = get_group_id(0), plane = place.plane, z = place.z;
    const int2 at = unit_corner(geometry, sb, z) >> subsampling(plane);
    const int offset = plane_offset(geometry, plane, at);
    const __global pixel *own = IN_ARENA(pixel, arena, job->picture) + offset;

    for (int y = 0; y < 8; y++)
        changes[y][item] = 0;
    int total = OWN_WEIGHT;
    for (int index = 0; index < job->neighbour_count; index++) {
        const uint mv = IN_ARENA(SuperblockMotion, arena, job->fields[index])[sb]
            .proposal.mv[macroblock_node(z / MACROBLOCK_UNITS)];
        const __global pixel *neighbour = IN_ARENA(pixel, arena, job->neighbours[index]);
        const Pixels8x8 other =
            predict_8x8(geometry, neighbour, plane, at, unpack_mv(mv), FILTER_SHARP);
        UNROLL for (int y = 0; y < 8; y++)
            others[y][item] = other.rows[y];
        int8 squares = 0;
        NO_UNROLL for (int y = 0; y < 8; y++) {
            const int8 row = difference8(others[y][item], row_at(own, y, stride));
            differences[y][item] = hadamard_row(row);
            squares += row * row;
        }
        const uint error = sum4(as_uint4(squares.lo + squares.hi));
        const int weight = block_weight(job, error) * job->nearness[index] >> WEIGHT_SHIFT;
        total += weight;
        transform_columns(differences);
        NO_UNROLL for (int y = 0; y < 8; y++)
            changes[y][item] += tapered(job, differences[y][item], weight);
    }
    transform_columns(changes);

    __global pixel *out = IN_ARENA(pixel, arena, job->target) + offset;
    total *= HADAMARD_GAIN;
    NO_UNROLL for (int y = 0; y < 8; y++) {
        const int8 samples = difference8(row_at(own, y, stride), (pixel8)0);
        const int8 mean = (samples * total + hadamard_row(changes[y][item]) + total / 2) / total;
        *(__global pixel8 *)(out + y * stride) =
            (pixel8)(pack_samples(mean.s0, mean.s1, mean.s2, mean.s3),
                     pack_samples(mean.s4, mean.s5, mean.s6, mean.s7));
    }
}
