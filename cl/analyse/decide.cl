/* The decision: partition, reference, vectors and filter of every block, by rate and distortion.
 *
 * Inside a superblock it goes in coding order, so that NEAREST and NEAR are priced as they will be
 * coded. Superblocks go in Tools.phases launches, by anti-diagonal modulo that number: those of
 * phase 0 guess their neighbours from the motion search, and all others see the real ones. */

#include "analyse/best_match.h"
#include "analyse/cost.h"
#include "analyse/decide_finalists.h"
#include "analyse/decide_node.h"
#include "analyse/decide_parts.h"
#include "base/arena.h"
#include "base/blocks.h"
#include "base/frame.h"
#include "base/intrinsics.h"
#include "base/pixel.h"
#include "base/platform.h"
#include "base/schedule.h"
#include "dsp/mv_refs.h"
#include "generated/tables.h"
#include "shared/kernel_records.h"

#define SPLIT_FLOOR (20 * RATE_ONE_BIT) /* a node that costs less cannot gain by splitting */
#define SPLIT_BLOCK_RATE (10 * RATE_ONE_BIT) /* a guess at the modes of one more block */
#define SCALE_PRIOR (2 * RATE_ONE_BIT) /* keeps the scale of a nearly free node close to one */
#define SMALLER_TX_SCALE 266 /* on the children's trials, which also had their own motions */
#define MIN_SCALE (1u << SCALE_SHIFT >> 4)
#define MAX_SCALE ((4u << SCALE_SHIFT) - 1)

INLINE int sb_phase(FramePointer frame, int2 sb)
{
    return phase_among(frame, sb, frame->tools.phases);
}

/* A unit of the margin: final if its superblock is decided, else as the pass before left it,
 * or else a guess. */
BULKY Motion margin_motion(FramePointer frame, const __global Analysis *analyses,
                           const __global Block *blocks, const __global Block *previous, int2 sb,
                           int2 unit, int pass)
{
    if (unit.y < 0 || unit.x < tile_start(frame, sb.x) * SB_UNITS
        || !is_within(unit, grid_units(frame)))
        return make_motion(REF_NONE, 0, 0, 0);
    const int2 owner = unit / SB_UNITS;
    const int phase = sb_phase(frame, sb), other_phase = sb_phase(frame, owner);
    if (other_phase < phase || (pass && other_phase > phase))
        return block_motion(&blocks[unit_index(frame, unit)]);
    Motion guess = make_motion(REF_INTRA, 0, 0, 0);
    guess.size = BLOCK_64X64;
    if (!frame->is_key) {
        const __global Block *before = &previous[unit_index(frame, unit)];
        const int depth = before->size != BLOCK_64X64;
        guess = best_match(frame, &analyses[sb_index(frame, owner)],
                           node_at(depth, z_index(unit & (SB_UNITS - 1))));
        guess.inter_mode = NEARESTMV;
        guess.filter = before->filter;
        guess.size = before->size;
    }
    return guess;
}

/* A unit of the superblock, or just to its right or below it, as far as it has been decided. */
INLINE Motion later_motion(FramePointer frame, const __global Block *blocks, int2 sb, int2 at,
                           int pass)
{
    const int2 unit = sb * SB_UNITS + at, owner = unit / SB_UNITS;
    if (is_within(unit, grid_units(frame)) && tile_start(frame, owner.x) <= sb.x) {
        const int phase = sb_phase(frame, sb), other_phase = sb_phase(frame, owner);
        if (other_phase < phase || (pass && (other_phase > phase || is_within(at, (int2)SB_UNITS))))
            return block_motion(&blocks[unit_index(frame, unit)]);
    }
    return make_motion(REF_NONE, 0, 0, 0);
}

BULKY uint intra_cost(FramePointer frame, const __global Analysis *analysis, int node)
{
    const int layer = node < NODES ? node_depth(node) : DEPTHS;
    const __global IntraChoice *choice = &analysis->intra[node];
    if (layer < frame->first_intra_layer || layer >= frame->end_intra_layer
        || choice->cost == NOT_TRIED)
        return NOT_TRIED;
    return min(choice->cost + choice->luma_cost, MAX_PART_COST) * frame->tools.intra_weight
        >> SCALE_SHIFT;
}

/* The sums of the trials at one depth that cover a node: modelled, and coded in the two sizes. */
INLINE uint3 trial_sums(const __global Analysis *analysis, int node, int tried_depth)
{
    const int depth = node_depth(node), log2_count = 2 * (max(tried_depth, 1) - depth);
    const int place = node - first_node(depth);
    const int first = (tried_depth ? LUMA_AREAS - 1 + first_node(tried_depth) : 0)
        + (place << log2_count);
    uint3 sums = 0;
    for (int index = first; index < first + (1 << log2_count); index++) {
        const __global Trial *trial = &analysis->trials[index];
        sums += (uint3)(trial->modelled, trial->coded[0], trial->coded[1]);
    }
    return sums;
}

/* The true cost of coding a node's residual over the modelled one. In the first pass its trial has
 * only its largest transform, and its children's tell what the next size would cost. */
BULKY uint node_scale(FramePointer frame, const __global Analysis *analysis, int node, int pass)
{
    const int depth = node_depth(node), tried_depth = max(depth, !pass);
    if (frame->is_key || !frame->tools.calibrate || tried_depth > frame->tools.calibrate)
        return frame->tools.depth_scale[depth];
    uint3 own = trial_sums(analysis, node, tried_depth);
    if (!pass) {
        own.z = MAX_PART_COST;
        if (tried_depth < frame->tools.calibrate) {
            const uint3 smaller = trial_sums(analysis, node, tried_depth + 1) + SCALE_PRIOR;
            const ulong alike = (ulong)smaller.y * (own.x + SCALE_PRIOR) / smaller.x;
            own.z = min(alike * SMALLER_TX_SCALE >> SCALE_SHIFT, (ulong)MAX_PART_COST);
        }
    }
    const int largest = largest_tx_size(square_size(depth));
    const __global ushort *rates = frame->rates.tx_size[largest][1];
    const uint coded = min(own.y + rates[largest], own.z + rates[largest - 1]);
    const uint measured = min(with_flags(frame, coded), MAX_PART_COST);
    return clamp((measured + SCALE_PRIOR) * frame->tools.depth_scale[depth] / (own.x + SCALE_PRIOR),
                 MIN_SCALE, MAX_SCALE);
}

/* What the motion search found a node to gain by splitting once, given what its children gain. */
INLINE uint split_gain(const __global Analysis *analysis, int node, uint gains_below)
{
    const __global Match *matches = analysis->matches[0];
    int gain = matches[node].cost + gains_below - 3 * SPLIT_BLOCK_RATE;
    for (int child = 4 * node + 1; child <= 4 * node + 4; child++)
        gain -= matches[child].cost;
    return max(gain, 0);
}

/* What a node's quarters would gain by splitting further. */
BULKY uint finer_gain(const __global Analysis *analysis, int node)
{
    uint sum = 0;
    for (int child = 4 * node + 1; child <= 4 * node + 4; child++) {
        uint below = 0;
        for (int leaf = 4 * child + 1; leaf <= 4 * child + 4 && node == 0; leaf++)
            below += split_gain(analysis, leaf, 0);
        sum += split_gain(analysis, child, below);
    }
    return sum;
}

INLINE void load_superblock(DecideArgs args, const __global Analysis *analyses,
                            const __global Block *blocks, const __global Block *previous, int2 sb)
{
    FramePointer frame = args.frame;
    __local DecideScratch *scratch = args.scratch;
    const __global Analysis *analysis = &analyses[sb_index(frame, sb)];
    const int item = own_item(), node = item;
    const Motion none = make_motion(REF_NONE, 0, 0, 0);
    if (item < FIELD_SIDE * FIELD_SIDE) {
        const int2 at = raster_position(item, FIELD_SIDE) - MVREF_REACH;
        scratch->field[at.y + MVREF_REACH][at.x + MVREF_REACH] = at.x < 0 || at.y < 0
            ? margin_motion(frame, analyses, blocks, previous, sb, sb * SB_UNITS + at, args.pass)
            : none;
    }
    if (item < UNITS_PER_SB) {
        const int2 unit = sb * SB_UNITS + z_position(item);
        scratch->previous[item] = frame->previous_mvs && is_within(unit, grid_units(frame))
            ? block_motion(&previous[unit_index(frame, unit)]) : none;
    }
    if (item < LATER_SIDE * LATER_SIDE) {
        const int2 at = raster_position(item, LATER_SIDE);
        scratch->later[at.y][at.x] = later_motion(frame, blocks, sb, at, args.pass);
    }
    if (node < NODES) {
        scratch->scales[node] = node_scale(frame, analysis, node, args.pass);
        scratch->best_motions[node] = best_motion(frame, analysis, node, args.pass);
        scratch->intra_costs[node] =
            min(intra_cost(frame, analysis, node), node < first_node(3) ? NOT_TRIED
                                     : intra_cost(frame, analysis, node - first_node(3) + NODES));
        for (int reference = 0; reference < REFERENCES && node < first_node(3); reference++)
            scratch->matches[reference][node] = analysis->matches[reference][node].mv;
    }
    if (DECIDE_GROUP - 1 - item < first_node(LEAF_DEPTH))
        scratch->finer_gains[DECIDE_GROUP - 1 - item] =
            frame->is_key ? 0 : finer_gain(analysis, DECIDE_GROUP - 1 - item);
    for (int entry = item; entry < BLOCK_SIZES * PART_NEIGHBOURS; entry += DECIDE_GROUP) {
        const int size = entry / PART_NEIGHBOURS, index = entry % PART_NEIGHBOURS;
        scratch->neighbour_steps[size][index] = convert_char2(neighbour_step(size, index));
    }
    clear_finalists(args, sb);
    scratch->first_vectors[item] = UINT_MAX;
    if (item == 0) {
        scratch->motions[INTRA_CANDIDATE] = make_motion(REF_INTRA, 0, 0, 0);
        scratch->queue[0] = INTRA_CANDIDATE;
    }
}

INLINE Node quadtree_node(int2 sb, int index, int depth)
{
    const int2 at = z_position((index - first_node(depth)) << (6 - 2 * depth));
    const Node node = {index, depth, at, sb * SB_UNITS + at};
    return node;
}

/* The next sibling in the grid, or 0. */
INLINE int next_sibling(FramePointer frame, int2 sb, Node node)
{
    for (int index = node.index + 1; (index - 1) % 4; index++)
        if (is_within(quadtree_node(sb, index, node.depth).unit, grid_units(frame)))
            return index;
    return 0;
}

/* Puts a node's best unsplit form into the field. A work-item owns a unit. */
INLINE void commit_node(DecideArgs args, Node node)
{
    const int2 offset = raster_position(own_item(), SB_UNITS), at = node.at + offset;
    const int half_side = half_units(node);
    if (is_within(offset, (int2)(2 * half_side))
        && is_within(node.unit + offset, grid_units(args.frame)))
        args.scratch->field[at.y + MVREF_REACH][at.x + MVREF_REACH] =
            args.scratch->unsplit[node.depth][quadrant_at(node, offset)];
}

/* Keeps the best motion of a node or of one of its children, for the next pass. */
INLINE void keep_best_motion(__local DecideScratch *scratch, int node, int part)
{
    const Motion chosen = chosen_motion(scratch, part);
    if (scratch->sizes[part] != NO_PART && is_inter(chosen))
        scratch->best_motions[node] = chosen;
}

/* The quarters that a node chose from its own list of motions, and the search's finer matches,
 * foretell what deciding each quarter as a node would gain. */
INLINE bool is_worth_descending(DecideArgs args, Node node, uint4 costs, uint least,
                                uint split_rate)
{
    FramePointer frame = args.frame;
    const uint unsplit = min(costs.x, min(costs.y, costs.z));
    if (node.depth + 1 >= frame->tools.decide_depth)
        return false;
    return least == INFEASIBLE
        || (least > split_rate + SPLIT_FLOOR
            && costs.w - min(costs.w, unsplit)
                < frame->tools.split_margin[node.depth] + args.scratch->finer_gains[node.index]);
}

/* The costs of a node above the current one: as it is, and split with the children so far. They are
 * in no array by depth, which PoCL 7 miscompiles and a GPU keeps in memory. */
typedef struct { uint unsplit, split; } Ancestor;
STATIC_ASSERT(two_ancestors_suffice, LEAF_DEPTH == 2);

/* Walks the quadtree depth first. Every work-item follows the same walk on its own copy of the
 * costs. */
INLINE void decide_superblock(DecideArgs args, int2 sb)
{
    FramePointer frame = args.frame;
    enum { KEEP_UNSPLIT, KEEP_WHOLE, KEEP_QUARTERS };
    Ancestor parent = {0, 0}, grandparent = {0, 0};
    Node node = quadtree_node(sb, 0, 0);
    do {
        choose_all_parts(args, node);
        const uint4 costs = partition_costs(args, node);
        const uint4 ranked = costs << 2 | (uint4)(0, 1, 2, 3);
        const uint best = min(min(ranked.x, ranked.y), min(ranked.z, ranked.w));
        const uint split_rate = args.scratch->partition_rates[PARTITION_SPLIT];
        const int role = own_item() / ROLE_ITEMS, index = own_item() % ROLE_ITEMS;
        if (role == KEEP_UNSPLIT && index < 4)
            args.scratch->unsplit[node.depth][index] =
                chosen_motion(args.scratch, part_covering(best & 3, index));
        if (role == KEEP_WHOLE && index == 0) {
            args.scratch->wholes[node.depth] = chosen_motion(args.scratch, WHOLE);
            keep_best_motion(args.scratch, node.index, WHOLE);
        }
        if (role == KEEP_QUARTERS && index < 4)
            keep_best_motion(args.scratch, 4 * node.index + 1 + index, QUARTER + index);
        choose_finalists(args, node);

        uint cost = best >> 2;
        if (is_worth_descending(args, node, costs, cost, split_rate)) {
            grandparent = parent;
            parent.unsplit = cost;
            parent.split = split_rate;
            node = quadtree_node(sb, 4 * node.index + 1, node.depth + 1);
        } else {
            Node settled = node;
            while (node.depth) {
                const int sibling = next_sibling(frame, sb, node);
                parent.split += cost;
                if (sibling && parent.split < parent.unsplit) {
                    node = quadtree_node(sb, sibling, node.depth);
                    break;
                }
                node = quadtree_node(sb, (node.index - 1) / 4, node.depth - 1);
                if (parent.unsplit <= parent.split)
                    settled = node;
                cost = min(parent.unsplit, parent.split);
                parent = grandparent;
            }
            commit_node(args, settled);
        }
        LOCAL_BARRIER();
    } while (node.depth);
}

/* A decided unit's record. Skip flags, and inter blocks' transform sizes, are settled later. */
INLINE Block decided_block(FramePointer frame, Motion motion, const __global Analysis *analysis,
                           int2 unit, int z, int segment)
{
    motion.size = codable_size(frame, motion.size, unit);
    Block block = {{motion.mv[0], motion.mv[1]}, {0, 0, 0, 0}, motion.size,
                   largest_tx_size(motion.size), 0, segment, motion.reference, motion.filter, 0,
                   motion.inter_mode};
    if (motion.reference == REF_INTRA) {
        int node = node_at((BLOCK_64X64 - motion.size) / 3, z);
        if (motion.size == BLOCK_8X8
            && intra_cost(frame, analysis, NODES + z) < intra_cost(frame, analysis, node)) {
            node = NODES + z;
            block.tx_size = TX_4X4;
        }
        const __global IntraChoice *choice = &analysis->intra[node];
        UNROLL for (int i = 0; i < 4; i++) {
            block.y_modes[i] = choice->y_modes[i];
            if (choice->y_modes[i] != choice->y_modes[0])
                block.size = BLOCK_4X4;
        }
        block.uv_mode = choice->uv_mode;
    }
    return block;
}

INLINE void clear_costs(__global ResidualCosts *costs)
{
    UNROLL for (int tx_size = 0; tx_size < TX_SIZES; tx_size++)
        costs->luma[tx_size] = costs->chroma[tx_size] = 0;
    costs->dropped = 0;
}

/* A work-group owns one superblock from `order`, where those of a phase lie together from `first`
 * on. The searches, their trials and all earlier phases must be finished. */
__kernel LOCAL_BOUND_GROUP_SIZE(DECIDE_GROUP)
void decide(FramePointer restrict jobs, Arena arena, const __global int *order, int first,
            int phase, int pass)
{
    __local DecideScratch scratch;
    FramePointer frame = OWN_JOB(jobs);
    const int index =
        sb_of_phase(frame, order[first + get_group_id(0)], phase, frame->tools.phases);
    if (index == NO_SUPERBLOCK)
        return;
    const __global pixel *source = IN_ARENA(pixel, arena, frame->source);
    __global Analysis *analyses = IN_ARENA(Analysis, arena, frame->workspace.analyses);
    const __global Block *previous = IN_ARENA(Block, arena, frame->previous.blocks);
    __global Block *blocks = IN_ARENA(Block, arena, frame->workspace.blocks);

    const int2 sb = sb_position(frame, index);
    const DecideArgs args = {frame, source, arena, sb_quantizer(frame, index), &scratch, pass};
    load_superblock(args, analyses, blocks, previous, sb);
    FULL_BARRIER();

    decide_superblock(args, sb);

    __global Analysis *analysis = &analyses[index];
    const int item = own_item();
    if (item < UNITS_PER_SB) {
        const int2 at = z_position(item), unit = sb * SB_UNITS + at;
        clear_costs(&analysis->residuals[item]);
        if (is_within(unit, grid_units(frame)))
            blocks[unit_index(frame, unit)] = decided_block(
                frame, *field_at(&scratch, at), analysis, unit, item, args.quantizer->segment);
    }
    if (item < NODES)
        keep_motion(&analysis->decided[item], scratch.best_motions[item]);
    for (int cell = item; cell < SB_CELLS; cell += DECIDE_GROUP)
        analysis->eobs[cell] = 0;
    if (item == 0)
        analysis->estimated_bits = 0;
    LAST_BARRIER();
}
