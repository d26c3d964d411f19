/* Estimates, from source pictures alone, how each macroblock will be predicted and how much of it
 * is new.
 *
 * A coder leaves a coefficient's error as it is while that lies under a "water level", which
 * follows from lambda. So a reference's error is passed on in the coefficients where the residual
 * is small, and it can be lowered only in those where the picture has detail. */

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

/* As Macroblock.directions has them. */
enum { INTRA, FROM_PAST, FROM_FUTURE, FROM_BOTH, PREDICTIONS };

#define LOG_SHIFT 6                  /* costs are in 1/64 of half a bit */
#define BIT_COST (2 << LOG_SHIFT)
#define INTRA_PENALTY (8 * BIT_COST)
#define COMPOUND_PENALTY BIT_COST
#define WHOLE (1u << INNOVATION_SHIFT)
#define MAX_ENERGY (WHOLE << 10)
#define ITEM_ROWS (UNIT_SIZE / PREDICTIONS)

typedef struct {
    pixel8 predictions[DIRECTIONS][8][UNITS_PER_SB];
    ushort8 sizes[8][UNITS_PER_SB]; /* of the cheapest residual's coefficients, by row */
    uint costs[SB_MACROBLOCKS][PREDICTIONS];
    uchar has_detail[UNITS_PER_SB][8]; /* a bit for each coefficient, by row */
    uint detail[SB_MACROBLOCKS], renewed[SB_MACROBLOCKS];
    uint coefficients[THRESHOLDS];
} CostScratch;

INLINE uint sum8(uint8 values) { return sum4(values.lo + values.hi); }

/* log2, with straight lines between the powers of two. The values must reach 1 << LOG_SHIFT. */
INLINE uint8 rough_log2(uint8 values)
{
    const uint8 shift = (uint8)(31 - LOG_SHIFT) - clz(values);
    return (shift << LOG_SHIFT) + (values >> shift);
}

/* A flat block at the mean of the row above. */
INLINE Pixels8x8 intra_prediction(const __global pixel *samples, int stride)
{
    const pixel8 above = *(const __global pixel8 *)(samples - stride);
    Pixels8x8 flat;
    UNROLL for (int y = 0; y < 8; y++)
        flat.rows[y] = splat8((sum_halves(pair_sums(above.lo) + pair_sums(above.hi)) + 4) >> 3);
    return flat;
}

INLINE uint field_mv(const __global CostJob *job, Arena arena, int direction, int sb,
                     int macroblock)
{
    return IN_ARENA(SuperblockMotion, arena, job->fields[direction])[sb]
        .proposal.mv[macroblock_node(macroblock)];
}

INLINE void keep_inter_prediction(__local CostScratch *scratch, const __global CostJob *job,
                                  Arena arena, int sb, int z, int direction)
{
    const Pixels8x8 predicted =
        estimate_8x8(&job->geometry, IN_ARENA(pixel, arena, job->references[direction]),
                     unit_corner(&job->geometry, sb, z),
                     unpack_mv(field_mv(job, arena, direction, sb, z / MACROBLOCK_UNITS)));
    UNROLL for (int y = 0; y < 8; y++)
        scratch->predictions[direction][y][z] = predicted.rows[y];
}

INLINE Pixels8x8 inter_prediction(const __local CostScratch *scratch, int z, int directions)
{
    const int first = directions == FROM_FUTURE, last = directions != FROM_PAST;
    Pixels8x8 out;
    UNROLL for (int y = 0; y < 8; y++)
        out.rows[y] = average8(scratch->predictions[first][y][z], scratch->predictions[last][y][z]);
    return out;
}

/* Adds the cost of one prediction of a unit to its macroblock's, and returns its `sizes`. */
INLINE void try_prediction(__local CostScratch *scratch, ushort8 sizes[8],
                           const __global pixel *samples, int stride, int z, int prediction,
                           uint water_level)
{
    const Pixels8x8 wanted = load_8x8(samples, stride);
    const Pixels8x8 predicted = prediction == INTRA ? intra_prediction(samples, stride)
                                                    : inter_prediction(scratch, z, prediction);
    const uint8 bits = (uint8)(1, 2, 4, 8, 16, 32, 64, 128);
    int8 rows[8];
    hadamard_8x8(rows, &wanted, &predicted);
    uint8 cost = 0;
    UNROLL for (int y = 0; y < 8; y++) {
        const uint8 size = (abs(rows[y]) + (1 << MODEL_BITS >> 1)) >> MODEL_BITS;
        const uint8 energy = size * size;
        sizes[y] = convert_ushort8(size);
        cost += rough_log2(energy + water_level) - rough_log2((uint8)water_level);
        if (prediction == INTRA)
            scratch->has_detail[z][y] =
                sum8(as_uint8(energy > (uint8)water_level) & bits) | (y == 0);
    }
    atomic_add(&scratch->costs[z / MACROBLOCK_UNITS][prediction], sum8(cost));
}

INLINE int cheapest_prediction(const __local uint *costs, int count)
{
    uint best = UINT_MAX;
    for (int prediction = 0; prediction < count; prediction++) {
        const uint penalty =
            prediction == INTRA ? INTRA_PENALTY : prediction == FROM_BOTH ? COMPOUND_PENALTY : 0;
        best = min(best, (costs[prediction] + penalty) * PREDICTIONS + prediction);
    }
    return best % PREDICTIONS;
}

/* Adds up, over the coefficients with detail in a unit's rows from `top` on, the share of an
 * inherited error that coding the residual removes. */
INLINE void add_renewal(__local CostScratch *scratch, int z, int top, uint water_level)
{
    const uint8 places = (uint8)(0, 1, 2, 3, 4, 5, 6, 7);
    const uint reciprocal = (ulong)WHOLE * (1 << 22) / water_level;
    uint detail = 0, renewed = 0;
    for (int y = top; y < top + ITEM_ROWS; y++) {
        const uint8 sizes = convert_uint8(scratch->sizes[y][z]);
        const uint8 counts = (uint8)scratch->has_detail[z][y] >> places & 1u;
        const ulong8 scaled = convert_ulong8(sizes * sizes) * reciprocal >> 22;
        const uint8 energy = convert_uint8(min(scaled, (ulong8)MAX_ENERGY));
        detail += popcount(scratch->has_detail[z][y]);
        renewed += sum8(counts * (energy * WHOLE / (energy + WHOLE)));
    }
    atomic_add(&scratch->detail[z / MACROBLOCK_UNITS], detail);
    atomic_add(&scratch->renewed[z / MACROBLOCK_UNITS], renewed);
}

INLINE void count_coefficients(__local CostScratch *scratch, int z, int top)
{
    for (int index = 0; index < THRESHOLDS; index++) {
        int8 counts = 0;
        UNROLL for (int y = top; y < top + ITEM_ROWS; y++)
            counts -= convert_uint8(scratch->sizes[y][z]) >= (uint8)(FIRST_THRESHOLD << index);
        const uint count = sum8(as_uint8(counts));
        if (!count)
            break;
        atomic_add(&scratch->coefficients[index], count);
    }
}

/* A work-group owns a superblock, and a work-item one prediction of one unit, and then ITEM_ROWS
 * of the cheapest one's coefficients. The job's fields must be refined, and its water level be at
 * least 1 << LOG_SHIFT. */
__kernel GROUP_SIZE(COSTS_GROUP)
void estimate_costs(const __global CostJob *restrict jobs, Arena arena, int first)
{
    __local CostScratch scratch;
    const __global CostJob *job = OWN_JOB(jobs) + first;
    const __global Geometry *geometry = &job->geometry;
    const int item = get_local_id(0), sb = get_group_id(0);
    const int prediction = item / UNITS_PER_SB, z = item % UNITS_PER_SB;
    const int macroblock = z / MACROBLOCK_UNITS, count = 1 << job->reference_count;
    const int2 at = unit_corner(geometry, sb, z);
    const bool is_tried = prediction < count && is_in_picture(geometry, at);
    const uint water_level = job->water_level;
    if (item < SB_MACROBLOCKS * PREDICTIONS)
        scratch.costs[item / PREDICTIONS][item % PREDICTIONS] = 0;
    if (item < SB_MACROBLOCKS)
        scratch.detail[item] = scratch.renewed[item] = 0;
    if (item < THRESHOLDS)
        scratch.coefficients[item] = 0;
    if (is_tried && (prediction == FROM_PAST || prediction == FROM_FUTURE))
        keep_inter_prediction(&scratch, job, arena, sb, z, prediction - FROM_PAST);
    LOCAL_BARRIER();

    const __global pixel *samples =
        IN_ARENA(pixel, arena, job->picture) + plane_offset(geometry, 0, at);
    ushort8 sizes[8];
    if (is_tried)
        try_prediction(&scratch, sizes, samples, geometry->stride, z, prediction, water_level);
    LOCAL_BARRIER();

    if (is_tried && prediction == cheapest_prediction(scratch.costs[macroblock], count))
        UNROLL for (int y = 0; y < 8; y++)
            scratch.sizes[y][z] = sizes[y];
    LOCAL_BARRIER();

    if (is_in_picture(geometry, at)) {
        count_coefficients(&scratch, z, prediction * ITEM_ROWS);
        add_renewal(&scratch, z, prediction * ITEM_ROWS, water_level);
    }
    LOCAL_BARRIER();

    __global SuperblockCosts *out = &IN_ARENA(SuperblockCosts, arena, job->costs)[sb];
    if (item < SB_MACROBLOCKS) {
        __global Macroblock *own = &out->macroblocks[item];
        const uint detail = scratch.detail[item], renewed = scratch.renewed[item];
        for (int direction = 0; direction < job->reference_count; direction++)
            own->mv[direction] = field_mv(job, arena, direction, sb, item);
        own->directions = detail ? cheapest_prediction(scratch.costs[item], count) : INTRA;
        own->innovation = renewed * WHOLE / max(detail * WHOLE - renewed, 1u);
        own->detail = detail;
    }
    if (item < THRESHOLDS)
        out->summary.coefficients[item] = scratch.coefficients[item];
}
