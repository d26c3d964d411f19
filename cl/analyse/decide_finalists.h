/* The finalists: the motions that do best at a node in one pass of the decision are really coded
 * by trial_finalists, and the next pass prices them by that in place of the model.
 *
 * Among many modelled costs the lowest is likely to be an underestimate. So an untried motion must
 * win by a margin, but it needs none to become a finalist. */
#pragma once

#include "analyse/cost.h"
#include "analyse/decide_parts.h"
#include "base/arena.h"
#include "base/blocks.h"
#include "base/frame.h"
#include "base/pixel.h"
#include "base/platform.h"
#include "dsp/mv_refs.h"
#include "shared/kernel_records.h"

#define UNTRIED MAX_FINALISTS

INLINE uint untried_margin(uint cost) { return cost * 5 / 64; }

INLINE int tried_finalists(DecideArgs args) { return args.pass ? args.frame->tools.finalists : 0; }

INLINE __global Finalists *sb_finalists(DecideArgs args, int2 sb)
{
    return IN_ARENA(Finalists, args.arena, args.frame->workspace.finalists)
        + sb_index(args.frame, sb);
}

INLINE __global Finalist *finalist_at(DecideArgs args, Node node, int place)
{
    return &sb_finalists(args, node.unit / SB_UNITS)->of[node.index][place];
}

INLINE Motion finalist_motion(DecideArgs args, Node node, int place)
{
    return kept_motion(&finalist_at(args, node, place)->motion);
}

/* The place of a motion among the finalists, or UNTRIED. */
INLINE int finalist_like(DecideArgs args, Node node, Motion motion)
{
    int found = UNTRIED;
    NO_UNROLL for (int place = 0; place < tried_finalists(args); place++)
        found = predicts_alike(motion, finalist_motion(args, node, place)) ? place : found;
    return found;
}

/* Of coding a candidate's residual on the quadrants that a part covers. */
INLINE uint cost_among_finalists(DecideArgs args, Node node, int part, uint4 covered, int candidate,
                                 uint modelled)
{
    const int place = args.scratch->finalist_of[candidate];
    if (place == UNTRIED)
        return modelled + untried_margin(modelled) + RATE_ONE_BIT;
    const __global Finalist *finalist = finalist_at(args, node, place);
    const int nodes_largest = largest_tx_size(square_size(node.depth));
    const int largest = largest_tx_size(args.scratch->sizes[part]);
    uint least = MAX_PART_COST;
    NO_UNROLL for (int smaller = nodes_largest - largest; smaller < FINALIST_SIZES; smaller++)
        least = min(least, sum4(vload4(0, finalist->coded[smaller]) * covered)
                               + args.frame->rates.tx_size[largest][1][nodes_largest - smaller]);
    return with_flags(args.frame, least);
}

/* For a place of the queue; the lowest become finalists. Those that a part has chosen go first. */
INLINE uint finalist_rank(DecideArgs args, int place)
{
    const __local DecideScratch *scratch = args.scratch;
    const int candidate = scratch->queue[place];
    uint cost = scratch->whole_costs[place];
    if (tried_finalists(args) && scratch->finalist_of[candidate] == UNTRIED)
        cost -= untried_margin(cost);
    bool is_chosen = false;
    NO_UNROLL for (int part = 0; part < PARTS; part++)
        is_chosen |= scratch->sizes[part] != NO_PART
            && (scratch->choices[part] & CANDIDATE_MASK) == candidate;
    return (is_chosen ? cost : cost + MAX_PART_COST + 1) << CANDIDATE_BITS | candidate;
}

/* Replaces a node's finalists. A work-item owns a place of the queue after intra's, or else a
 * place among the finalists that stays empty. Holds a barrier. */
INLINE void choose_finalists(DecideArgs args, Node node)
{
    __local DecideScratch *scratch = args.scratch;
    __local uint *ranks = scratch->whole_costs + 1;
    const int item = own_item(), count = args.frame->tools.finalists ? scratch->queued - 1 : 0;
    if (item < count)
        ranks[item] = finalist_rank(args, 1 + item);
    FULL_BARRIER(); /* All have read the last pass's finalists. */
    int place = item < count ? 0 : item;
    NO_UNROLL for (int other = 0; other < count && item < count; other++)
        place += ranks[other] < ranks[item];
    if (place < args.frame->tools.finalists)
        keep_motion(&finalist_at(args, node, place)->motion,
                    item < count ? scratch->motions[scratch->queue[1 + item]]
                                 : make_motion(REF_NONE, 0, 0, 0));
}

/* Before the first pass, since a node that it does not reach gets none. */
INLINE void clear_finalists(DecideArgs args, int2 sb)
{
    const int count = args.pass ? 0 : LARGE_NODES * args.frame->tools.finalists;
    NO_UNROLL for (int entry = own_item(); entry < count; entry += DECIDE_GROUP)
        keep_motion(&sb_finalists(args, sb)->of[entry % LARGE_NODES][entry / LARGE_NODES].motion,
                    make_motion(REF_NONE, 0, 0, 0));
}
