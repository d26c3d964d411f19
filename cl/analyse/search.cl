/* The motion search: a quarter-pel vector for each node and reference, on the reconstructions. */

#include "analyse/cost.h"
#include "base/arena.h"
#include "base/blocks.h"
#include "base/frame.h"
#include "base/intrinsics.h"
#include "base/pixel.h"
#include "base/platform.h"
#include "base/schedule.h"
#include "dsp/distortion.h"
#include "dsp/inter_predict.h"
#include "dsp/search_points.h"
#include "shared/kernel_records.h"

#define SEARCH_MV_WEIGHT 5 /* the parent's vector is only a guess at what one is coded against */

INLINE int2 proposed_mv(const __global Proposal *proposal, int node, int scale)
{
    return (unpack_mv(proposal->mv[node]) * scale >> PROPOSAL_SCALE_SHIFT) & ~1;
}

/* The first round at a node tries its parent's vector, its proposal, its vector of the previous
 * frame, and its parent's moved by as much as their proposals differ. A live proposal reaches only
 * the previous frame; that frame's own match leads on from there to an older reference. */
INLINE SearchPoints starting_points(const __global Proposal *proposal, int scale,
                                    const __global Analysis *previous, int reference,
                                    uint previous_reference, int node, int2 parent)
{
    const int2 onward = previous_reference == NOT_SEARCHED
        ? (int2)0 : unpack_mv(previous->matches[previous_reference][node].mv);
    const int2 proposed = proposed_mv(proposal, node, scale);
    const int2 a = proposed + onward, b = unpack_mv(previous->matches[reference][node].mv);
    const int2 c = node ? parent + proposed - proposed_mv(proposal, (node - 1) / 4, scale)
                        : proposed_mv(proposal, 1, scale) + onward;
    const SearchPoints points = {(int4)(parent.x, a.x, b.x, c.x), (int4)(parent.y, a.y, b.y, c.y)};
    return points;
}

/* Each point's vector in one word, so that fewer registers are held during a prediction. */
INLINE uint4 packed_points(SearchPoints points)
{
    const int4 x = clamp(points.x, (int4)(-MAX_MV), (int4)MAX_MV);
    const int4 y = clamp(points.y, (int4)(-MAX_MV), (int4)MAX_MV);
    return (uint4)(pack_mv((int2)(x.s0, y.s0)), pack_mv((int2)(x.s1, y.s1)),
                   pack_mv((int2)(x.s2, y.s2)), pack_mv((int2)(x.s3, y.s3)));
}

INLINE uint packed_point(uint4 points, int point)
{
    const uint2 pair = point & 2 ? points.hi : points.lo;
    return point & 1 ? pair.y : pair.x;
}

/* A work-group owns a superblock (dimension 0) and a reference (dimension 1: LAST, ALTREF, GOLDEN),
 * and goes down the quadtree. A work-item owns one unit and one of the four points of each round,
 * and keeps its own copy of its node's best vector. The proposals and the references must be
 * finished. */
__kernel GROUP_SIZE(SEARCH_GROUP)
void search(FramePointer restrict jobs, Arena arena)
{
    __local uint sums[SUM_BUFFERS][SEARCH_GROUP], rates[SUM_BUFFERS][SEARCH_GROUP];
    FramePointer frame = OWN_JOB(jobs);
    if (is_spare_group(frame, 1))
        return;
    const __global pixel *source = IN_ARENA(pixel, arena, frame->source);
    const __global Analysis *previous = IN_ARENA(Analysis, arena, frame->previous.analyses);

    const int item = get_local_id(0), sb = get_group_id(0);
    const int reference = (REFERENCES - get_group_id(1)) % REFERENCES;
    const int point = item % POINTS, is_older = reference != 0;
    const int2 within = raster_position(item / POINTS, SB_UNITS);
    const int2 unit = sb_position(frame, sb) * SB_UNITS + within;
    const int z = z_index(within);
    const __global pixel *picture = reference_picture(frame, arena, REF_LAST + reference);
    const __global SuperblockMotion *field =
        IN_ARENA(SuperblockMotion, arena, frame->proposals[reference]);
    __global Match *matches =
        IN_ARENA(Analysis, arena, frame->workspace.analyses)[sb].matches[reference];
    const uint inverse_lambda = sb_quantizer(frame, sb)->inverse_lambda;
    const __global pixel *samples = source + sample_offset(frame, 0, unit * UNIT_SIZE);
    const bool in_grid = is_within(unit, grid_units(frame));
    sums[0][item] = sums[1][item] = 0;
    LOCAL_BARRIER();

    bool searching = frame->reference_mask >> (REF_LAST + reference) & 1;
    const int last_depth = searching ? frame->tools.search_depth[is_older] : 0;
    uint best = 0, best_error = 0;
    int buffer = 0, depth = 0;
    do {
        const int node = node_at(depth, z), first_sum = (node - first_node(depth)) * POINTS;
        const uint parent = best;
        uint4 points = packed_points(starting_points(
            &field[sb].proposal, frame->proposal_scales[reference], &previous[sb], reference,
            frame->previous_reference[reference], node, unpack_mv(parent)));
        uint steps = frame->tools.search_steps[is_older], best_cost = UINT_MAX, step;
        uint centre = 0;
        int arm = 0, centre_error = 0;
        best_error /= 4;
        do {
            const int2 own = unpack_mv(packed_point(points, point));
            const int2 change = own - unpack_mv(parent);
            if (z % (UNITS_PER_SB >> 2 * depth) == 0)
                rates[buffer][first_sum + point] = any(change != 0)
                    ? mv_rate(frame, change) * SEARCH_MV_WEIGHT >> WEIGHT_SHIFT : 0;
            if (searching && in_grid) {
                const Pixels8x8 predicted =
                    estimate_8x8(&frame->geometry, picture, unit * UNIT_SIZE, own);
                const Pixels8x8 wanted = load_8x8(samples, frame->geometry.stride);
                atomic_add(&sums[buffer][first_sum + point],
                           error_cost(error_8x8(&wanted, &predicted), inverse_lambda, UNIT_KNEE));
            }
            LOCAL_BARRIER();

            const __local uint *errors = &sums[buffer][first_sum];
            const __local uint *point_rates = &rates[buffer][first_sum];
            sums[(buffer + 2) % SUM_BUFFERS][own_item()] = 0;
            buffer = (buffer + 1) % SUM_BUFFERS;
            step = steps & ((1 << STEP_BITS) - 1);
            steps >>= STEP_BITS;
            if (searching) {
                UNROLL for (int i = 0; i < POINTS; i++)
                    if (errors[i] + point_rates[i] < best_cost) {
                        best_cost = errors[i] + point_rates[i];
                        best_error = errors[i];
                        best = packed_point(points, i);
                    }
                SearchPoints next;
                if (step == STEP_TO_MINIMUM) {
                    next = minimum_points(unpack_mv(centre), arm, centre_error, errors);
                } else {
                    centre = best;
                    centre_error = best_error;
                    arm = 2 * step;
                    next = cross_points(unpack_mv(centre), arm);
                }
                points = packed_points(next);
            }
        } while (step);

        /* A node that is not searched further hands its vector down to all below it. */
        const bool is_last = depth == last_depth;
        for (int below = depth; below <= (is_last ? DEPTHS - 1 : depth); below++)
            if (point == 0 && z % (UNITS_PER_SB >> 2 * below) == 0) {
                const Match match = {best, best_error >> 2 * (below - depth)};
                matches[node_at(below, z)] = match;
            }
        searching &= best_error > frame->tools.search_floor;
    } while (depth++ < last_depth);
}
