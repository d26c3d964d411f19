/* The temporal filter: a picture that others will be predicted from becomes a weighted mean of
 * itself and its motion-compensated neighbours. That drops noise, which they would not share.
 *
 * Noise spreads thinly over all Hadamard coefficients of a difference, whereas a fade or a change
 * of shape stands out in a few. Those are left out, coefficient by coefficient.
 *
 * A unit of luma may move with any of the four macroblocks nearest to it. Its neighbour is a blend
 * of what their vectors predict, in which the better matches count for far more. */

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

#define WEIGHT_BITS 8
#define OWN_WEIGHT (1 << WEIGHT_BITS)
#define ERROR_SHIFT 16
#define LIMIT_SHIFT 12
#define ERROR_FLOOR 64 /* of 8x8 samples; less tells no vector from another */
#define EQUAL_MATCH 16
#define BEST_MATCH (8 * EQUAL_MATCH)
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
    return values * ((OWN_WEIGHT * OWN_WEIGHT - share * share) * weight >> 2 * WEIGHT_BITS);
}

STATIC_ASSERT(groups_cover_a_superblock, SB_8X8S % TEMPORAL_GROUP == 0);

/* Registers do not hold two blocks of words, so work-items keep theirs here, row by row. */
typedef __local int8 (*Blocks)[TEMPORAL_GROUP];

INLINE pixel8 row_at(const __global pixel *block, int y, int stride)
{
    return *(const __global pixel8 *)(block + y * stride);
}

INLINE uint sum_of_squares(int8 row) { return sum4(as_uint4(row.lo * row.lo + row.hi * row.hi)); }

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

/* The vector of the unit's own macroblock (0), or of one across its nearest sides or corner. */
INLINE uint nearby_mv(const __global FilterJob *job, const __global SuperblockMotion *field,
                      int2 unit, int which)
{
    const __global Geometry *geometry = &job->geometry;
    const int2 last = (int2)(geometry->units_wide, geometry->units_high) - 1;
    if (which)
        unit = clamp(unit + z_position(which) * ((unit & 1) * 2 - 1), (int2)0, last);
    return field[unit.y / SB_UNITS * geometry->sbs_wide + unit.x / SB_UNITS]
        .proposal.mv[macroblock_node(z_index(unit & (SB_UNITS - 1)) / MACROBLOCK_UNITS)];
}

/* Falls with the cube of the error, as compared with that of the macroblock's own vector. */
INLINE uint match_weight(uint error, uint own_error)
{
    const uint2 errors = ((uint2)(own_error, error) >> 2 * EXTRA_BITS) + ERROR_FLOOR;
    const uint match = min(errors.x * EQUAL_MATCH / errors.y, (uint)BEST_MATCH);
    return match * match * match;
}

/* Leaves in `differences` by how much a neighbour differs from the samples at `own`, with
 * WEIGHT_BITS fraction bits. */
INLINE void match_neighbour(const __global FilterJob *job, Arena arena, int index, int plane,
                            int2 unit, const __global pixel *own, Blocks differences,
                            __local pixel8 (*others)[TEMPORAL_GROUP])
{
    const __global SuperblockMotion *field = IN_ARENA(SuperblockMotion, arena, job->fields[index]);
    const __global pixel *neighbour = IN_ARENA(pixel, arena, job->neighbours[index]);
    const int stride = job->geometry.stride;
    const uint own_mv = nearby_mv(job, field, unit, 0);
    uint own_error = 0, total = 0;
    UNROLL_ON_POCL for (int which = 0; which < (plane ? 1 : 4); which++) {
        const uint mv = nearby_mv(job, field, unit, which);
        if (which && mv == own_mv)
            continue;
        const Pixels8x8 other = predict_8x8(&job->geometry, neighbour, plane,
                                            unit * UNIT_SIZE >> subsampling(plane), unpack_mv(mv),
                                            FILTER_SHARP);
        const int item = own_item();
        UNROLL for (int y = 0; y < 8; y++)
            others[y][item] = other.rows[y];
        uint error = 0;
        NO_UNROLL for (int y = 0; y < 8; y++)
            error += sum_of_squares(difference8(others[y][item], row_at(own, y, stride)));
        own_error = which ? own_error : error;
        const uint weight = match_weight(error, own_error);
        total += weight;
        const int share = (weight << WEIGHT_BITS) / total;
        NO_UNROLL for (int y = 0; y < 8; y++) {
            const int8 before = which ? differences[y][item] : (int8)0;
            differences[y][item] = (before * (OWN_WEIGHT - share) >> WEIGHT_BITS)
                + difference8(others[y][item], row_at(own, y, stride)) * share;
        }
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
    const int stride = geometry->stride;
    const Place8x8 place = place_8x8(get_group_id(1) * TEMPORAL_GROUP + get_local_id(0));
    const int sb = get_group_id(0), plane = place.plane, z = place.z;
    const int2 unit = unit_corner(geometry, sb, z) / UNIT_SIZE;
    const int offset = plane_offset(geometry, plane, unit * UNIT_SIZE >> subsampling(plane));
    const __global pixel *own = IN_ARENA(pixel, arena, job->picture) + offset;

    for (int y = 0; y < 8; y++)
        changes[y][own_item()] = 0;
    int total = OWN_WEIGHT;
    for (int index = 0; index < job->neighbour_count; index++) {
        match_neighbour(job, arena, index, plane, unit, own, differences, others);
        const int item = own_item();
        uint error = 0;
        NO_UNROLL for (int y = 0; y < 8; y++) {
            const int8 row = (differences[y][item] + OWN_WEIGHT / 2) >> WEIGHT_BITS;
            differences[y][item] = hadamard_row(row);
            error += sum_of_squares(row);
        }
        const int weight = block_weight(job, error) * job->nearness[index] >> WEIGHT_BITS;
        total += weight;
        transform_columns(differences);
        NO_UNROLL for (int y = 0; y < 8; y++)
            changes[y][item] += tapered(job, differences[y][item], weight);
    }
    transform_columns(changes);

    __global pixel *out = IN_ARENA(pixel, arena, job->target) + offset;
    const int item = own_item();
    total *= HADAMARD_GAIN;
    NO_UNROLL for (int y = 0; y < 8; y++) {
        const int8 samples = difference8(row_at(own, y, stride), (pixel8)0);
        const int8 mean = (samples * total + hadamard_row(changes[y][item]) + total / 2) / total;
        *(__global pixel8 *)(out + y * stride) =
            (pixel8)(pack_samples(mean.s0, mean.s1, mean.s2, mean.s3),
                     pack_samples(mean.s4, mean.s5, mean.s6, mean.s7));
    }
}
