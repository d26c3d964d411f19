/* Refines the proposal of each macroblock to quarter-pels, still between source pictures. */

#include "base/arena.h"
#include "base/blocks.h"
#include "base/frame.h"
#include "base/intrinsics.h"
#include "base/pixel.h"
#include "base/platform.h"
#include "dsp/distortion.h"
#include "dsp/inter_predict.h"
#include "dsp/search_points.h"
#include "lookahead/macroblocks.h"
#include "shared/kernel_records.h"

enum { STARTING_ROUND, CROSS_ROUND, MINIMUM_ROUND, ROUNDS };

#define HALF_PEL 4

/* The macroblock's own proposal, those of the nodes above it, and that of the macroblock opposite
 * it in its quadrant. All are of whole samples. */
INLINE SearchPoints proposed_points(const __global Proposal *proposal, int macroblock)
{
    const int2 a = unpack_mv(proposal->mv[0]), b = unpack_mv(proposal->mv[1 + macroblock / 4]);
    const int2 c = unpack_mv(proposal->mv[macroblock_node(macroblock)]);
    const int2 d = unpack_mv(proposal->mv[macroblock_node(macroblock ^ 3)]);
    const SearchPoints points = {(int4)(a.x, b.x, c.x, d.x), (int4)(a.y, b.y, c.y, d.y)};
    return points;
}

/* A work-group owns a superblock. A work-item owns one unit and one of the four points of each
 * round, and keeps its own copy of its macroblock's best vector. propose_fine must be finished. */
__kernel GROUP_SIZE(SEARCH_GROUP)
void refine(const __global MotionJob *restrict jobs, Arena arena)
{
    __local uint errors[ROUNDS][SB_MACROBLOCKS][POINTS];
    const __global MotionJob *job = OWN_JOB(jobs);
    const __global Geometry *geometry = &job->geometry;
    const __global pixel *reference = IN_ARENA(pixel, arena, job->reference);
    const int item = get_local_id(0), sb = get_group_id(0);
    const int point = item % POINTS, z = item / POINTS, macroblock = z / MACROBLOCK_UNITS;
    __global Proposal *proposal = &IN_ARENA(SuperblockMotion, arena, job->field)[sb].proposal;
    const int2 at = unit_corner(geometry, sb, z);
    const Pixels8x8 wanted = load_8x8(
        IN_ARENA(pixel, arena, job->picture) + plane_offset(geometry, 0, at), geometry->stride);
    SearchPoints points = proposed_points(proposal, macroblock);
    if (z < ROUNDS * SB_MACROBLOCKS)
        errors[z / SB_MACROBLOCKS][z % SB_MACROBLOCKS][point] = 0;
    FULL_BARRIER();

    int2 best = 0;
    uint least = UINT_MAX;
    int round = 0;
    do {
        __local uint *own = errors[round][macroblock];
        if (is_in_picture(geometry, at)) {
            const int2 mv = point_mv(points, own_item() % POINTS);
            Pixels8x8 predicted;
            if (round == STARTING_ROUND)
                predicted = copy_8x8(geometry, reference, at, mv);
            else
                predicted = estimate_8x8(geometry, reference, at, mv);
            atomic_add(&own[point], error_8x8(&wanted, &predicted) >> 2 * EXTRA_BITS);
        }
        LOCAL_BARRIER();

        const SearchPoints next = round == CROSS_ROUND
            ? minimum_points(best, HALF_PEL, least, own) : points;
        UNROLL for (int i = 0; i < POINTS; i++)
            if (own[i] < least) {
                least = own[i];
                best = point_mv(points, i);
            }
        points = round == STARTING_ROUND ? cross_points(best, HALF_PEL) : next;
    } while (++round < ROUNDS);
    if (item % (POINTS * MACROBLOCK_UNITS) == 0)
        proposal->mv[macroblock_node(macroblock)] = pack_mv(best);
}
