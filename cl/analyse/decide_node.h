/* Deciding one node: which motions to try, what each costs in each quadrant, and the best of them
 * for each part of each partition. All functions are called by the whole group. */
#pragma once

#include "analyse/cost.h"
#include "analyse/decide_parts.h"
#include "base/blocks.h"
#include "base/frame.h"
#include "base/pixel.h"
#include "base/platform.h"
#include "dsp/inter_predict.h"
#include "dsp/mv_refs.h"
#include "shared/kernel_records.h"

#define MAX_PART_COST ((1u << 23) - 1)
#define SCALE_SHIFT 8

INLINE int likeliest_filter(DecideArgs args)
{
    const __global ushort *rates =
        args.frame->rates.filter[args.scratch->contexts[WHOLE].filter_context];
    const int better =
        rates[FILTER_SMOOTH] < rates[FILTER_REGULAR] ? FILTER_SMOOTH : FILTER_REGULAR;
    return rates[FILTER_SHARP] < rates[better] ? FILTER_SHARP : better;
}

/* The vector that an inter mode stands for; NEWMV takes the search's. */
INLINE uint mode_mv(const __local DecideScratch *scratch, Node node, int mode, int reference)
{
    const int index = reference - REF_LAST;
    return mode == NEARESTMV ? scratch->contexts[WHOLE].nearest[index]
        : mode == NEARMV ? scratch->contexts[WHOLE].near[index]
        : mode == ZEROMV ? 0 : scratch->matches[index][node.index];
}

/* The motion that another block took, by BORROW_*. */
INLINE Motion borrowed_motion(DecideArgs args, Node node, int index)
{
    const __local DecideScratch *scratch = args.scratch;
    switch (index) {
    case BORROW_PARENT: return node.depth ? scratch->wholes[node.depth - 1] : scratch->previous[0];
    case BORROW_LOWER_LEFT: return *field_at(scratch, node.at + (int2)(-1, half_units(node)));
    case BORROW_ABOVE_RIGHT: return *field_at(scratch, node.at + (int2)(half_units(node), -1));
    case BORROW_LEFT: return *field_at(scratch, node.at + (int2)(-1, 0));
    case BORROW_ABOVE: return *field_at(scratch, node.at + (int2)(0, -1));
    default: return scratch->previous[z_index(node.at + half_units(node))];
    }
}

/* A candidate before the variations, in the order of kernel_records.h. */
INLINE Motion first_motion(DecideArgs args, Node node, int candidate)
{
    Motion motion;
    if (candidate < CHILD_CANDIDATES) {
        const int reference = REF_LAST + candidate % INTER_KINDS, mode = candidate / INTER_KINDS;
        const uint mv = mode_mv(args.scratch, node, mode, first_reference(reference));
        motion = make_motion(reference, mv, mode_mv(args.scratch, node, mode, REF_ALTREF), 0);
    } else if (candidate < BORROWED_CANDIDATES) {
        motion = args.scratch->best_matches[4 * node.index + 1 + candidate - CHILD_CANDIDATES];
    } else {
        motion = borrowed_motion(args, node, candidate - BORROWED_CANDIDATES);
    }
    motion.filter = likeliest_filter(args);
    return motion;
}

/* The best whole-node motion so far with another filter, or a quarter-pel away: first along the
 * axes, then diagonally or, if it is compound, with its second vector moved. */
INLINE Motion varied_motion(DecideArgs args, int index)
{
    Motion motion = chosen_motion(args.scratch, WHOLE);
    if (index < FILTERS - 1) {
        motion.filter = (motion.filter + 1 + index) % FILTERS;
        return motion;
    }
    const int turn = index - (FILTERS - 1), sign = turn & 1 ? 2 : -2;
    const bool is_second = turn >= 4 && is_compound(motion.reference);
    const bool is_diagonal = turn >= 4 && !is_second;
    const int2 step = is_diagonal ? (int2)(sign, turn & 2 ? 2 : -2)
        : turn & 2 ? (int2)(0, sign) : (int2)(sign, 0);
    if (is_second)
        motion.mv[1] = pack_mv(unpack_mv(motion.mv[1]) + step);
    else
        motion.mv[0] = pack_mv(unpack_mv(motion.mv[0]) + step);
    return motion;
}

INLINE bool predicts_alike(Motion a, Motion b)
{
    return !((a.reference ^ b.reference) | (a.mv[0] ^ b.mv[0]) | (a.mv[1] ^ b.mv[1])
             | (a.filter ^ b.filter));
}

INLINE bool is_usable(FramePointer frame, Motion motion, int candidate)
{
    const uint2 reach = max(abs(unpack_mv(motion.mv[0])), abs(unpack_mv(motion.mv[1])));
    return is_inter(motion) && frame->reference_mask >> motion.reference & 1
        && max(reach.x, reach.y) <= MAX_MV
        && (candidate >= VARIED_CANDIDATES || frame->tools.candidates >> candidate & 1);
}

/* A motion's first or second vector. The filter does nothing to one of whole samples. */
INLINE Vector motion_vector(Motion motion, bool is_second)
{
    const uint mv = is_second ? motion.mv[1] : motion.mv[0];
    const bool is_used = is_inter(motion) && (!is_second || is_compound(motion.reference));
    const int reference = is_second ? REF_ALTREF : first_reference(motion.reference);
    const int filter = mv & pack_mv((int2)7) ? motion.filter : 0;
    const Vector vector = {mv, is_used ? reference * FILTERS + filter : 0};
    return vector;
}

/* A work-item owns one of the `count` entries of DecideScratch.vectors. */
INLINE void find_distinct_vectors(__local DecideScratch *scratch, int entry, int count)
{
    const Vector own = scratch->vectors[entry];
    int first = entry;
    _Pragma("unroll 4") for (int other = count - 1; other >= 0; other--) {
        const Vector vector = scratch->vectors[other];
        if ((vector.mv == own.mv) & (vector.reference_and_filter == own.reference_and_filter))
            first = other;
    }
    scratch->first_alike[entry] = first;
    if (first == entry && own.reference_and_filter) {
        const int place = atomic_inc(&scratch->distinct_count);
        scratch->distinct[place] = entry;
        scratch->places[entry] = place;
    }
}

/* Lists candidates `first` to `end`, and queues the usable, new ones. The first half of the group
 * owns the candidates, and the second their vectors. Holds two barriers. */
INLINE void list_motions(DecideArgs args, Node node, int first, int end)
{
    __local DecideScratch *scratch = args.scratch;
    const int item = get_local_id(0), candidate = first + item, entry = item - DECIDE_GROUP / 2;
    Motion motion = make_motion(REF_NONE, 0, 0, 0);
    if (candidate < end) {
        motion = first ? varied_motion(args, item) : first_motion(args, node, candidate);
        if (!is_usable(args.frame, motion, candidate))
            motion.reference = REF_NONE;
        scratch->motions[candidate] = motion;
        scratch->errors[candidate] = 0;
        scratch->vectors[2 * item] = motion_vector(motion, false);
        scratch->vectors[2 * item + 1] = motion_vector(motion, true);
    }
    if (entry == 0)
        scratch->distinct_count = 0;
    LOCAL_BARRIER();
    if (motion.reference != REF_NONE) {
        bool is_repeat = false;
        _Pragma("unroll 5") for (int earlier = 0; earlier < end; earlier++)
            is_repeat |= (earlier < candidate) & predicts_alike(motion, scratch->motions[earlier]);
        if (!is_repeat)
            scratch->queue[atomic_inc(&scratch->queued)] = candidate;
    }
    if (entry >= 0 && entry < 2 * (end - first))
        find_distinct_vectors(scratch, entry, 2 * (end - first));
    LOCAL_BARRIER();
}

/* A power of two of a node's units, in raster order, whose predictions are held at once. */
typedef struct { int first, log2_count; } UnitRun;

/* Tasks go through the run's units, and then on to the next vector or motion. */
INLINE int task_unit(UnitRun run, int task) { return task & ((1 << run.log2_count) - 1); }

INLINE int2 task_offset(Node node, UnitRun run, int task)
{
    const int log2_side = DEPTHS - 1 - node.depth, unit = run.first + task_unit(run, task);
    return (int2)(unit & ((1 << log2_side) - 1), unit >> log2_side);
}

/* Work-items share the pairs of luma unit and distinct vector. */
INLINE void predict_run(DecideArgs args, Node node, UnitRun run, int count)
{
    FramePointer frame = args.frame;
    __local DecideScratch *scratch = args.scratch;
    for (int task = get_local_id(0); task < count << run.log2_count; task += DECIDE_GROUP) {
        const int2 unit = node.unit + task_offset(node, run, task);
        if (!is_within(unit, grid_units(frame)))
            continue;
        const Vector vector = scratch->vectors[scratch->distinct[task >> run.log2_count]];
        const Pixels8x8 predicted = predict_8x8(
            &frame->geometry,
            reference_picture(frame, args.arena, vector.reference_and_filter / FILTERS), 0,
            unit * UNIT_SIZE, unpack_mv(vector.mv), vector.reference_and_filter % FILTERS);
        UNROLL for (int y = 0; y < UNIT_SIZE; y++)
            scratch->predictions[y][task] = predicted.rows[y];
    }
}

/* Work-items share the pairs of luma unit and motion queued from `first` to `end`. Chroma is left
 * out: it changes almost no choice, and its residual is still judged in full afterwards. */
INLINE void judge_run(DecideArgs args, Node node, UnitRun run, int listed, int first, int end)
{
    FramePointer frame = args.frame;
    __local DecideScratch *scratch = args.scratch;
    for (int task = get_local_id(0); task < (end - first) << run.log2_count; task += DECIDE_GROUP) {
        const int2 offset = task_offset(node, run, task);
        if (!is_within(node.unit + offset, grid_units(frame)))
            continue;
        const int candidate = scratch->queue[first + (task >> run.log2_count)];
        const __local uchar *entries = &scratch->first_alike[2 * (candidate - listed)];
        const int2 places =
            (int2)(scratch->places[entries[0]],
                   scratch->places[entries[is_compound(scratch->motions[candidate].reference)]]);
        const int2 held = (places << run.log2_count) + task_unit(run, task);
        Pixels8x8 predicted;
        UNROLL for (int y = 0; y < UNIT_SIZE; y++)
            predicted.rows[y] =
                average8(scratch->predictions[y][held.x], scratch->predictions[y][held.y]);
        const int2 at = (node.unit + offset) * UNIT_SIZE;
        const Pixels8x8 wanted =
            load_8x8(args.source + sample_offset(frame, 0, at), frame->geometry.stride);
        atomic_add((__local uint *)&scratch->errors[candidate] + quadrant_at(node, offset),
                   luma_cost(frame, args.quantizer, &wanted, &predicted));
    }
}

/* Finds the errors of the motions queued from `first` to `end`, which were listed from candidate
 * `listed` on. It ends with a barrier. */
INLINE void try_queued(DecideArgs args, Node node, int listed, int first, int end)
{
    const int log2_units = 2 * (DEPTHS - 1 - node.depth);
    const int count = first < end ? args.scratch->distinct_count : 0;
    const int log2_room = clz(max(count, 1) - 1) - clz(HELD_PREDICTIONS - 1);
    UnitRun run = {0, min(log2_units, log2_room)};
    do {
        predict_run(args, node, run, count);
        LOCAL_BARRIER();
        judge_run(args, node, run, listed, first, end);
        LOCAL_BARRIER();
    } while ((run.first += 1 << run.log2_count) < 1 << log2_units);
}

INLINE uint part_error(const __local DecideScratch *scratch, Node node, int part, int candidate)
{
    const uint4 scales = part == WHOLE ? (uint4)scratch->scales[node.index]
        : convert_uint4(vload4(node.index, scratch->scales + 1));
    const uint4 covered = (uint4)part_quadrants(part) >> (uint4)(0, 1, 2, 3) & 1u;
    const uint4 errors = (scratch->errors[candidate] * scales >> SCALE_SHIFT) * covered;
    return errors.x + errors.y + errors.z + errors.w;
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
INLINE uint price(DecideArgs args, Node node, int part, int candidate)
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
            + part_error(args.scratch, node, part, candidate);
    }
    return min(cost, MAX_PART_COST) << CHOICE_COST_SHIFT | mode << CANDIDATE_BITS | candidate;
}

/* A stage has at most four parts; ROLE_ITEMS work-items share the queued motions of each. */
INLINE void choose_parts(DecideArgs args, Node node, int stage, int first, int end)
{
    const int part = stage_part(stage, get_local_id(0) / ROLE_ITEMS);
    if (part >= PARTS || args.scratch->sizes[part] == NO_PART)
        return;
    for (int place = first + get_local_id(0) % ROLE_ITEMS; place < end; place += ROLE_ITEMS)
        atomic_min(&args.scratch->choices[part],
                   price(args, node, part, args.scratch->queue[place]));
}

/* Leaves the best candidate of every part in DecideScratch.choices. */
INLINE void choose_all_parts(DecideArgs args, Node node)
{
    const int count = args.frame->tools.variations[node.depth];
    const int last = VARIED_CANDIDATES + count * args.frame->tools.variation_rounds;
    derive_contexts(args, node, 0);

    int first = 0, end = VARIED_CANDIDATES, priced = 0, fresh;
    do {
        list_motions(args, node, first, end);
        const int queued = args.scratch->queued;
        fresh = queued - max(priced, 1);
        try_queued(args, node, first, queued - fresh, queued);
        choose_parts(args, node, 0, priced, queued);
        LOCAL_BARRIER();
        priced = queued;
        first = end;
        end += count;
    } while (first < last && fresh);

    int stage = 1;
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
