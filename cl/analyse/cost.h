/* Estimates of what a prediction will cost once its residual is coded.
 *
 * A cost is distortion divided by lambda, plus rate, in 1/64 bit. */
#pragma once

#include "base/arena.h"
#include "base/frame.h"
#include "base/intrinsics.h"
#include "base/pixel.h"
#include "base/platform.h"
#include "base/wide.h"
#include "dsp/distortion.h"
#include "shared/kernel_records.h"

#define MAX_UNIT_COST (1u << 16)
#define INFEASIBLE (1u << 28)
#define NOT_TRIED 0xffffffffu
#define WEIGHT_SHIFT 4 /* weights are sixteenths */
/* log2 of the cost past which coding a residual pays, for 8x8 and for 4x4 samples. */
#define UNIT_KNEE 10
#define CELL_KNEE 9
#define OLDER_REFERENCE_PENALTY (2 * RATE_ONE_BIT) /* against LAST, among a node's matches */

/* A choice of intra mode is one word, the least of which wins: its cost above the mode. */
#define INTRA_MODE_BITS 4
#define INTRA_MODE_MASK ((1 << INTRA_MODE_BITS) - 1)

/* `distortion` is in 1/16 squared error. Its product with `inverse_lambda` must fit 64 bits. */
INLINE uint distortion_cost(uwide distortion, uint inverse_lambda, uint limit)
{
    const int shift = LAMBDA_SHIFT + EXTRA_BITS - RATE_SHIFT;
    return (uint)min((ulong)distortion * inverse_lambda >> shift, (ulong)limit);
}

/* Small errors stay uncoded and cost themselves. Past 2^knee, coding them pays, and each doubling
 * adds only 2^knee. */
INLINE uint error_cost(uint squared_error, uint inverse_lambda, uint knee)
{
    const uint raised =
        distortion_cost((uwide)squared_error << 4, inverse_lambda, 1u << 30) + (1u << knee);
    const uint octaves = 31 - clz(raised) - knee;
    return ((octaves - 1) << knee) + (raised >> octaves);
}

INLINE uint4 cell_costs(const Pixels8x8 *a, const Pixels8x8 *b, uint inverse_lambda, uint knee)
{
    const uint4 errors = cell_errors(a, b);
    return (uint4)(error_cost(errors.x, inverse_lambda, knee),
                   error_cost(errors.y, inverse_lambda, knee),
                   error_cost(errors.z, inverse_lambda, knee),
                   error_cost(errors.w, inverse_lambda, knee));
}

/* Each Hadamard coefficient of a residual is dropped or coded, whichever is cheaper. */
INLINE uint4 coefficient_costs(int4 coefficients, const __global Quantizer *quantizer)
{
    const uint4 size = abs(coefficients);
    return min(size * size, size * quantizer->model_slope + quantizer->model_offset);
}

/* Of a sum of those. */
INLINE uint transform_cost(uint sixty_fourths, const __global Quantizer *quantizer)
{
    return distortion_cost((uwide)(sixty_fourths >> 2) << 2 * MODEL_SHIFT,
                           quantizer->inverse_lambda, MAX_UNIT_COST);
}

BULKY uint hadamard_cost(const Pixels8x8 *a, const Pixels8x8 *b,
                         const __global Quantizer *quantizer)
{
    int8 rows[8];
    hadamard_8x8(rows, a, b);
    uint4 sums = 0;
    UNROLL for (int y = 0; y < 8; y++)
        sums += coefficient_costs(rows[y].lo, quantizer) + coefficient_costs(rows[y].hi, quantizer);
    return transform_cost(sum4(sums), quantizer);
}

/* The higher frequencies are priced together, by the energy that the lowest leave. */
BULKY uint low_hadamard_cost(const Pixels8x8 *a, const Pixels8x8 *b,
                             const __global Quantizer *quantizer)
{
    uint4 rows[4], sums = 0, energies = 0;
    low_hadamard_8x8(rows, a, b);
    UNROLL for (int y = 0; y < 4; y++) {
        energies += rows[y] * rows[y];
        sums += coefficient_costs(as_int4(rows[y]), quantizer);
    }
    const uint rest = sub_sat(error_8x8(a, b), sum4(energies) / 64 << 2 * MODEL_SHIFT);
    return transform_cost(sum4(sums), quantizer)
        + error_cost(rest, quantizer->inverse_lambda, UNIT_KNEE);
}

INLINE uint luma_cost(FramePointer frame, const __global Quantizer *quantizer, const Pixels8x8 *a,
                      const Pixels8x8 *b)
{
    return frame->tools.hadamard ? hadamard_cost(a, b, quantizer)
                                 : low_hadamard_cost(a, b, quantizer);
}

/* A residual's cost with what it does to the skip flag, whose context is not known yet. */
INLINE uint with_flags(FramePointer frame, uint cost)
{
    const __global ushort *rates = frame->rates.skip[1];
    return sub_sat(cost + rates[0] + frame->tools.coding_penalty, (uint)rates[1]);
}

/* The picture that intra blocks are tried from, before their true neighbours are coded. */
INLINE const __global pixel *intra_source(FramePointer frame, Arena arena, int iteration)
{
    return IN_ARENA(pixel, arena, iteration ? frame->target : frame->source);
}

INLINE uint mv_rate(FramePointer frame, int2 difference)
{
    const uint2 quarters = min(abs(difference) >> 1, (uint2)(MV_RATE_SPAN - 1));
    return frame->rates.mv_joint[(quarters.x != 0) + 2 * (quarters.y != 0)]
        + frame->rates.mv_component[0][quarters.y] + frame->rates.mv_component[1][quarters.x];
}

/* The reference whose search did best at a node; LAST wins ties. */
INLINE int best_reference(FramePointer frame, const __global Analysis *analysis, int node)
{
    int best = REF_LAST;
    uint least = analysis->matches[0][node].cost;
    for (int reference = REF_GOLDEN; reference <= REF_ALTREF; reference++) {
        const uint cost =
            analysis->matches[reference - REF_LAST][node].cost + OLDER_REFERENCE_PENALTY;
        if (frame->reference_mask >> reference & 1 && cost < least) {
            least = cost;
            best = reference;
        }
    }
    return best;
}
