/* The motions that a node of the decision tries, and their errors. All functions that hold a
 * barrier are called by the whole group. */
#pragma once

#include "analyse/cost.h"
#include "analyse/decide_finalists.h"
#include "analyse/decide_parts.h"
#include "base/blocks.h"
#include "base/frame.h"
#include "base/intrinsics.h"
#include "base/pixel.h"
#include "base/platform.h"
#include "dsp/distortion.h"
#include "dsp/inter_predict.h"
#include "dsp/mv_refs.h"
#include "shared/kernel_records.h"

#define MAX_DROPPED_COST (1u << 20) /* of a unit */
#define QUARTER_PEL 2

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
INLINE const __local Motion *borrowed_motion(DecideArgs args, Node node, int index)
{
    const __local DecideScratch *scratch = args.scratch;
    const int half_side = half_units(node);
    const int2 at = node.at;
    switch (index) {
    case BORROW_PARENT: return node.depth ? &scratch->wholes[node.depth - 1] : scratch->previous;
    case BORROW_LOWER_LEFT: return field_at(scratch, at + (int2)(-1, half_side));
    case BORROW_ABOVE_RIGHT: return field_at(scratch, at + (int2)(half_side, -1));
    case BORROW_LEFT: return field_at(scratch, at - (int2)(1, 0));
    case BORROW_ABOVE: return field_at(scratch, at - (int2)(0, 1));
    case BORROW_RIGHT: return &scratch->later[at.y][at.x + 2 * half_side];
    case BORROW_BELOW: return &scratch->later[at.y + 2 * half_side][at.x];
    default:
        return args.pass ? &scratch->best_motions[node.index]
                         : &scratch->previous[z_index(at + half_side)];
    }
}

/* The motion that a node's parent chose for it, or else its best match, with any filter. That is
 * so often the best of the node's own, that it saves a round of variations. */
INLINE Motion early_variation(DecideArgs args, Node node, int filter)
{
    const Motion likeliest = args.scratch->best_motions[node.index];
    const bool is_wanted = args.frame->tools.early_variations[node.depth];
    return make_motion(is_wanted ? likeliest.reference : REF_NONE, likeliest.mv[0], likeliest.mv[1],
                       filter);
}

/* A candidate of the first round, in the order of kernel_records.h. */
BULKY Motion first_motion(DecideArgs args, Node node, int candidate)
{
    if (candidate >= EARLY_CANDIDATES)
        return early_variation(args, node, candidate - EARLY_CANDIDATES);
    if (candidate >= BORROWED_CANDIDATES)
        return *borrowed_motion(args, node, candidate - BORROWED_CANDIDATES);
    Motion motion;
    if (candidate < CHILD_CANDIDATES) {
        const int reference = REF_LAST + candidate % INTER_KINDS, mode = candidate / INTER_KINDS;
        const uint mv = mode_mv(args.scratch, node, mode, first_reference(reference));
        motion = make_motion(reference, mv, mode_mv(args.scratch, node, mode, REF_ALTREF), 0);
    } else {
        motion = args.scratch->best_motions[4 * node.index + 1 + candidate - CHILD_CANDIDATES];
    }
    motion.filter = likeliest_filter(args);
    return motion;
}

/* Where each kind of variation starts. A kind that moves vectors has one for each way. */
enum {
    OTHER_FILTERS = 0,
    FIRST_MOVED = FILTERS - 1,      /* by a quarter-pel */
    MOVED_APART = FIRST_MOVED + 4,  /* both vectors in opposite ways, or a single one further */
    SECOND_MOVED = MOVED_APART + 4, /* or a single vector diagonally */
    PARTLY_NEAREST = SECOND_MOVED + 4, /* one vector, or one component, is cheap to name */
    ALL_VARIATIONS = PARTLY_NEAREST + 2
};
STATIC_ASSERT(variations_are_counted, (int)ALL_VARIATIONS == (int)MAX_VARIATIONS);

/* A variation of the best whole-node motion so far. */
INLINE Motion varied_motion(DecideArgs args, int index)
{
    Motion motion = chosen_motion(args.scratch, WHOLE);
    const bool is_pair = is_compound(motion.reference);
    const int way = (index - FIRST_MOVED) & 3, sign = way & 1 ? QUARTER_PEL : -QUARTER_PEL;
    const int2 step = way & 2 ? (int2)(0, sign) : (int2)(sign, 0);
    int2 first = unpack_mv(motion.mv[0]), second = unpack_mv(motion.mv[1]);
    if (index < FIRST_MOVED) {
        motion.filter = (motion.filter + 1 + index) % FILTERS;
    } else if (index < MOVED_APART) {
        first += step;
    } else if (index < SECOND_MOVED) {
        first += is_pair ? step : 2 * step;
        second -= step;
    } else if (index < PARTLY_NEAREST) {
        first += is_pair ? (int2)0 : step + (int2)(step.y, -step.x);
        second += step;
    } else if (is_inter(motion)) {
        const __local uint *nearest = args.scratch->contexts[WHOLE].nearest;
        const int2 own = unpack_mv(nearest[first_reference(motion.reference) - REF_LAST]);
        if (index == PARTLY_NEAREST)
            first = is_pair ? own : (int2)(first.x, own.y);
        else if (is_pair)
            second = unpack_mv(nearest[REF_ALTREF - REF_LAST]);
        else
            first.x = own.x;
    }
    return make_motion(motion.reference, pack_mv(first), pack_mv(second), motion.filter);
}

/* The first round of variations also has the finalists. */
INLINE Motion listed_motion(DecideArgs args, Node node, int first, int index)
{
    const int place = index - args.frame->tools.variations[node.depth];
    return !first ? first_motion(args, node, index)
        : place < 0 ? varied_motion(args, index) : finalist_motion(args, node, place);
}

INLINE bool is_usable(FramePointer frame, Motion motion, int candidate)
{
    const uint2 reach = max(abs(unpack_mv(motion.mv[0])), abs(unpack_mv(motion.mv[1])));
    return is_inter(motion) && frame->reference_mask >> motion.reference & 1
        && max(reach.x, reach.y) <= MAX_MV
        && (candidate >= EARLY_CANDIDATES || frame->tools.candidates >> candidate & 1);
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

/* Repeats are found by their hashes. One that a collision hides is only tried twice. */
#define GOLDEN_RATIO 0x9e3779b1u
INLINE uint mixed(uint a, uint b) { return (a * GOLDEN_RATIO + b) * GOLDEN_RATIO; }
INLINE uint hash_of(uint a, uint b) { return mixed(a, b) >> (32 - HASH_BITS); }
INLINE uint vector_hash(Vector vector) { return hash_of(vector.mv, vector.reference_and_filter); }

INLINE uint motion_hash(Motion motion)
{
    return hash_of(motion.mv[0], mixed(motion.mv[1], motion.reference * FILTERS + motion.filter));
}

INLINE void list_vector(__local DecideScratch *scratch, int entry, Vector vector)
{
    scratch->vectors[entry] = vector;
    if (vector.reference_and_filter)
        atomic_min(&scratch->first_vectors[vector_hash(vector)], entry);
}

/* Gives an entry of DecideScratch.vectors a place, unless an earlier one is the same. */
INLINE void place_vector(__local DecideScratch *scratch, int entry)
{
    const Vector own = scratch->vectors[entry];
    if (!own.reference_and_filter)
        return;
    const int first = scratch->first_vectors[vector_hash(own)];
    const Vector other = scratch->vectors[first];
    const bool is_alike =
        (other.mv == own.mv) & (other.reference_and_filter == own.reference_and_filter);
    scratch->first_alike[entry] = is_alike ? first : entry;
    if (!is_alike || first == entry) {
        const int place = atomic_inc(&scratch->distinct_count);
        scratch->distinct[place] = entry;
        scratch->places[entry] = place;
    }
}

/* Lists candidates `first` to `end`, and queues the usable, new ones. The group's first work-items
 * own the candidates, and its last their vectors. Holds two barriers. */
INLINE void list_motions(DecideArgs args, Node node, int first, int end)
{
    __local DecideScratch *scratch = args.scratch;
    const int item = own_item(), candidate = first + item, entry = DECIDE_GROUP - 1 - item;
    Motion motion = make_motion(REF_NONE, 0, 0, 0);
    if (candidate < end) {
        motion = listed_motion(args, node, first, item);
        if (is_usable(args.frame, motion, candidate))
            atomic_min(&scratch->first_motions[motion_hash(motion)], candidate);
        else
            motion.reference = REF_NONE;
        scratch->motions[candidate] = motion;
        scratch->finalist_of[candidate] = finalist_like(args, node, motion);
        scratch->modelled[candidate] = scratch->dropped[candidate] = 0;
        list_vector(scratch, 2 * item, motion_vector(motion, false));
        list_vector(scratch, 2 * item + 1, motion_vector(motion, true));
    }
    if (entry == 0)
        scratch->distinct_count = 0;
    LOCAL_BARRIER();
    if (motion.reference != REF_NONE) {
        const int earliest = scratch->first_motions[motion_hash(motion)];
        if (earliest == candidate || !predicts_alike(motion, scratch->motions[earliest]))
            scratch->queue[atomic_inc(&scratch->queued)] = candidate;
    }
    if (entry < 2 * (end - first))
        place_vector(scratch, entry);
    LOCAL_BARRIER();
    scratch->first_vectors[item] = UINT_MAX;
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
    for (int task = own_item(); task < count << run.log2_count; task += DECIDE_GROUP) {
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
    for (int task = own_item(); task < (end - first) << run.log2_count; task += DECIDE_GROUP) {
        const int2 offset = task_offset(node, run, task), unit = node.unit + offset;
        if (!is_within(unit, grid_units(frame)))
            continue;
        const Pixels8x8 wanted = load_8x8(args.source + sample_offset(frame, 0, unit * UNIT_SIZE),
                                          frame->geometry.stride);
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
        const int quadrant = quadrant_at(node, offset);
        atomic_add((__local uint *)&scratch->dropped[candidate] + quadrant,
                   distortion_cost((uwide)error_8x8(&wanted, &predicted) << 4,
                                   args.quantizer->inverse_lambda, MAX_DROPPED_COST));
        atomic_add((__local uint *)&scratch->modelled[candidate] + quadrant,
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
