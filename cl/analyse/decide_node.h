/* Deciding one node: the best of its motions for each part of each partition. All functions that
 * hold a barrier are called by the whole group. */
#pragma once

#include "analyse/cost.h"
#include "analyse/decide_finalists.h"
#include "analyse/decide_motions.h"
#include "analyse/decide_parts.h"
#include "base/blocks.h"
#include "base/frame.h"
#include "base/intrinsics.h"
#include "base/pixel.h"
#include "base/platform.h"
#include "dsp/mv_refs.h"
#include "shared/kernel_records.h"

#define SCALE_SHIFT 8

/* A part's residual is coded or dropped as a whole. */
INLINE uint residual_cost(DecideArgs args, Node node, int part, int candidate)
{
    const __local DecideScratch *scratch = args.scratch;
    const uint4 scales = part == WHOLE ? (uint4)scratch->scales[node.index]
        : convert_uint4(vload4(node.index, scratch->scales + 1));
    const uint4 covered = (uint4)part_quadrants(part) >> (uint4)(0, 1, 2, 3) & 1u;
    uint coded = sum4((scratch->modelled[candidate] * scales >> SCALE_SHIFT) * covered);
    if (tried_finalists(args))
        coded = cost_among_finalists(args, node, part, covered, candidate, coded);
    return min(coded, sum4(scratch->dropped[candidate] * covered));
}

/* Only squares can be intra. */
INLINE uint intra_part_cost(const __local DecideScratch *scratch, Node node, int part)
{
    if (part == WHOLE)
        return scratch->intra_costs[node.index];
    return part >= QUARTER && scratch->sizes[part] == square_size(node.depth + 1)
        ? scratch->intra_costs[4 * node.index + 1 + part - QUARTER] : NOT_TRIED;
}

/* The cheapest mode to name a motion's vectors, as its rate above INTER_MODE_BITS of mode. */
INLINE uint cheapest_inter_mode(FramePointer frame, const __local BlockContexts *contexts,
                                Motion motion)
{
    const __global ushort *rates = frame->rates.inter_mode[contexts->mode_context];
    const int own = first_reference(motion.reference) - REF_LAST, fixed = REF_ALTREF - REF_LAST;
    const bool single = !is_compound(motion.reference);
    uint difference = mv_rate(frame, unpack_mv(motion.mv[0]) - unpack_mv(contexts->nearest[own]));
    if (!single)
        difference += mv_rate(frame, unpack_mv(motion.mv[1]) - unpack_mv(contexts->nearest[fixed]));
    const uint new_rate = (rates[NEWMV] + difference) * frame->tools.new_mv_weight >> WEIGHT_SHIFT;
    uint best = new_rate << INTER_MODE_BITS | NEWMV;
    if (motion.mv[0] == contexts->nearest[own]
        && (single || motion.mv[1] == contexts->nearest[fixed]))
        best = min(best, (uint)rates[NEARESTMV] << INTER_MODE_BITS | NEARESTMV);
    if (motion.mv[0] == contexts->near[own] && (single || motion.mv[1] == contexts->near[fixed]))
        best = min(best, (uint)rates[NEARMV] << INTER_MODE_BITS | NEARMV);
    if (!(motion.mv[0] | motion.mv[1]))
        best = min(best, (uint)rates[ZEROMV] << INTER_MODE_BITS | ZEROMV);
    return best;
}

/* What a part costs with one candidate's motion, packed like DecideScratch.choices. */
BULKY uint price(DecideArgs args, Node node, int part, int candidate)
{
    FramePointer frame = args.frame;
    const __local BlockContexts *contexts = &args.scratch->contexts[part];
    const Motion motion = args.scratch->motions[candidate];
    uint cost =
        frame->rates.reference[contexts->above_state][contexts->left_state][motion.reference]
        + frame->tools.block_overhead;
    uint mode = 0;
    if (candidate == INTRA_CANDIDATE) {
        const uint intra = intra_part_cost(args.scratch, node, part);
        if (intra == NOT_TRIED)
            return UINT_MAX;
        cost += intra;
    } else {
        const uint cheapest = cheapest_inter_mode(frame, contexts, motion);
        mode = cheapest & INTER_MODE_MASK;
        cost += (cheapest >> INTER_MODE_BITS)
            + frame->rates.filter[contexts->filter_context][motion.filter]
            + residual_cost(args, node, part, candidate);
    }
    return min(cost, MAX_PART_COST) << CHOICE_COST_SHIFT | mode << CANDIDATE_BITS | candidate;
}

/* What a quadrant costs with a candidate, without naming its motion. */
INLINE uint quadrant_residual(const __local DecideScratch *scratch, Node node, int quadrant,
                              int candidate)
{
    const int child = 4 * node.index + 1 + quadrant;
    const uint modelled = ((const __local uint *)&scratch->modelled[candidate])[quadrant];
    const uint dropped = ((const __local uint *)&scratch->dropped[candidate])[quadrant];
    return candidate == INTRA_CANDIDATE ? scratch->intra_costs[child]
        : min(modelled * scratch->scales[child] >> SCALE_SHIFT, dropped);
}

/* Work-items share the pairs of a stage's part and a motion queued from `first` to `end`. */
INLINE void choose_parts(DecideArgs args, Node node, int stage, int first, int end)
{
    const int log2_parts = stage == LAST_STAGE ? 0 : 2, item = own_item();
    const int part = stage_part(stage, item & ((1 << log2_parts) - 1));
    if (part == PARTS)
        return;
    const int at_once = DECIDE_GROUP >> log2_parts;
    for (int place = first + (item >> log2_parts); place < end; place += at_once) {
        const int candidate = args.scratch->queue[place];
        if (stage == 0 && args.frame->tools.least_part_rate)
            atomic_min((__local uint *)&args.scratch->least_residuals + (item & 3),
                       quadrant_residual(args.scratch, node, item & 3, candidate));
        if (args.scratch->sizes[part] == NO_PART)
            continue;
        const uint choice = price(args, node, part, candidate);
        atomic_min(&args.scratch->choices[part], choice);
        if (part == WHOLE)
            args.scratch->whole_costs[place] = choice >> CHOICE_COST_SHIFT;
    }
}

/* Whether a node that cannot descend beats every partition already after the first stage, even if
 * each later part cost only Tools.least_part_rate plus its quadrants' least residuals. */
INLINE bool is_pruned(DecideArgs args, Node node)
{
    const __local DecideScratch *scratch = args.scratch;
    const uint rate = args.frame->tools.least_part_rate;
    const uint4 least = scratch->least_residuals;
    const uint4 first = (uint4)(scratch->choices[WHOLE], scratch->choices[TOP],
                                scratch->choices[LEFT], scratch->choices[QUARTER]);
    const uint4 later = (uint4)(0, least.z + least.w + rate, least.y + least.w + rate,
                                least.y + least.z + least.w + 3 * rate);
    const uint4 costs = vload4(0, scratch->partition_rates) + (first >> CHOICE_COST_SHIFT) + later;
    return rate && node.depth + 1 >= args.frame->tools.decide_depth && first.x != UINT_MAX
        && costs.x < INFEASIBLE && costs.x <= min(costs.y, min(costs.z, costs.w));
}

/* Leaves the best candidate of every part in DecideScratch.choices. */
INLINE void choose_all_parts(DecideArgs args, Node node)
{
    derive_contexts(args, node, 0);

    int first = 0, end = VARIED_CANDIDATES, priced = 0, round = 0;
    bool has_gained;
    do {
        list_motions(args, node, first, end);
        const int queued = args.scratch->queued;
        if (own_item() == 0)
            args.scratch->whole_before = args.scratch->choices[WHOLE];
        try_queued(args, node, first, max(priced, 1), queued);
        choose_parts(args, node, 0, priced, queued);
        LOCAL_BARRIER();
        has_gained = args.scratch->choices[WHOLE] < args.scratch->whole_before && queued > 1;
        priced = queued;
        const int finalists = first ? 0 : tried_finalists(args);
        first = end;
        end += args.frame->tools.variations[node.depth] + finalists;
    } while (round++ < args.frame->tools.variation_rounds && first < end && has_gained);

    int stage = is_pruned(args, node) ? PRUNED_STAGE : 1;
    do {
        derive_contexts(args, node, stage);
        choose_parts(args, node, stage, 0, priced);
        LOCAL_BARRIER();
    } while (stage++ < LAST_STAGE);
}

/* What each partition costs with no recursion. */
INLINE uint4 partition_costs(DecideArgs args, Node node)
{
    const __local DecideScratch *scratch = args.scratch;
    const uint stays_whole =
        args.frame->rates.partition[4 * (LEAF_DEPTH - node.depth)][PARTITION_NONE];
    uint costs[PARTITIONS];
    UNROLL for (int partition = 0; partition < PARTITIONS; partition++)
        costs[partition] = scratch->partition_rates[partition];
    UNROLL for (int part = 0; part < PARTS; part++) {
        const uint choice = scratch->choices[part];
        costs[part_partition(part)] += choice == UINT_MAX ? INFEASIBLE
            : (choice >> CHOICE_COST_SHIFT) + (part >= QUARTER && choice ? stays_whole : 0);
    }
    return min((uint4)(costs[0], costs[1], costs[2], costs[3]), (uint4)INFEASIBLE);
}
