/* A node of the decision, the parts of its partitions, and what each takes from its neighbours. */
#pragma once

#include "analyse/cost.h"
#include "base/arena.h"
#include "base/blocks.h"
#include "base/frame.h"
#include "base/intrinsics.h"
#include "base/pixel.h"
#include "base/platform.h"
#include "dsp/inter_predict.h"
#include "dsp/mv_refs.h"
#include "generated/tables.h"
#include "shared/kernel_records.h"

#define LEAF_DEPTH 2 /* the smallest node is 16x16; its quarters are the 8x8 blocks */
#define FIELD_SIDE (SB_UNITS + MVREF_REACH)
#define LATER_SIDE (SB_UNITS + 1)

/* A part's choice is one word, the least of which wins: its cost, inter mode and candidate. */
#define MAX_PART_COST ((1u << 23) - 1)
#define CANDIDATE_BITS 7
#define CANDIDATE_MASK ((1 << CANDIDATE_BITS) - 1)
#define INTER_MODE_BITS 2
#define INTER_MODE_MASK ((1 << INTER_MODE_BITS) - 1)
#define CHOICE_COST_SHIFT (CANDIDATE_BITS + INTER_MODE_BITS)
#define INTRA_CANDIDATE (VARIED_CANDIDATES + MAX_FINALISTS + MAX_VARIATIONS * MAX_VARIATION_ROUNDS)
#define MAX_CANDIDATES (INTRA_CANDIDATE + 1)
STATIC_ASSERT(candidates_fit, MAX_CANDIDATES <= 1 << CANDIDATE_BITS);

/* The tables of hashes have an entry for each work-item. */
#define HASH_BITS 7
STATIC_ASSERT(hashes_have_owners, 1 << HASH_BITS == DECIDE_GROUP);

/* Where work-items do different things, each quarter of the group does one, which lets a GPU run
 * them side by side. */
#define ROLE_ITEMS (DECIDE_GROUP / 4)

enum { WHOLE, TOP, BOTTOM, LEFT, RIGHT, QUARTER, PARTS = QUARTER + 4 };

/* A part's neighbours: those of find_mv_refs, the previous frame's block, the adjacent units. */
enum { FROM_PREVIOUS = MVREF_NEIGHBOURS, FROM_ABOVE, FROM_LEFT, PART_NEIGHBOURS };

/* One or two make a motion. Candidates that share one share its prediction. */
typedef struct { uint mv, reference_and_filter; } Vector;
#define MAX_VECTORS (2 * VARIED_CANDIDATES)
STATIC_ASSERT(vectors_have_owners, MAX_VECTORS <= DECIDE_GROUP);
#define HELD_PREDICTIONS ((8 << 10) / (int)sizeof(Pixels8x8))
/* Each mode has a candidate for each single reference, which has no second vector. */
STATIC_ASSERT(a_unit_of_every_vector_is_held,
              MAX_VECTORS - INTER_MODES * REFERENCES <= HELD_PREDICTIONS);
STATIC_ASSERT(candidates_have_bits, EARLY_CANDIDATES <= 32);

typedef struct {
    int index, depth;
    int2 at;   /* in units, in the superblock */
    int2 unit; /* in units, in the picture */
} Node;

typedef struct {
    Motion field[FIELD_SIDE][FIELD_SIDE]; /* the superblock so far, and its margin */
    Motion previous[UNITS_PER_SB];        /* the previous frame's, in Z-order */
    Motion later[LATER_SIDE][LATER_SIDE]; /* the pass before's, up to the right and below */
    Motion wholes[LEAF_DEPTH + 1];        /* by depth: the current node's best as one block */
    Motion unsplit[LEAF_DEPTH + 1][4];    /* by depth: its best without recursion, by quadrant */
    Motion best_motions[NODES];
    uint matches[REFERENCES][NODES / 4];  /* vectors of the nodes down to 16x16 */
    uint intra_costs[NODES];
    uint finer_gains[1 + 4];              /* of the nodes that can descend */
    ushort scales[NODES];                 /* true cost over modelled cost */
    char2 neighbour_steps[BLOCK_SIZES][PART_NEIGHBOURS];

    /* Of the current node. */
    Motion around[PARTS][PART_NEIGHBOURS];
    MvOffers offers[PARTS][REFERENCES];
    BlockContexts contexts[PARTS];
    uchar sizes[PARTS];                   /* NO_PART for one that is not tried */
    uint partition_rates[PARTITIONS];
    Motion motions[MAX_CANDIDATES];
    uint first_motions[1 << HASH_BITS];   /* the first candidate with each hash */
    uint4 modelled[MAX_CANDIDATES], dropped[MAX_CANDIDATES]; /* the residual's costs by quadrant */
    uchar queue[MAX_CANDIDATES];          /* the candidates that are tried, INTRA_CANDIDATE first */
    uint whole_costs[MAX_CANDIDATES];     /* of those, for the node as one block */
    uchar finalist_of[MAX_CANDIDATES];    /* or UNTRIED */
    int queued;
    uint4 least_residuals;                /* by quadrant, with any candidate */
    uint choices[PARTS], whole_before;    /* that is WHOLE's before the latest candidates */

    /* Of the candidates being tried, two entries each. */
    Vector vectors[MAX_VECTORS];
    uint first_vectors[1 << HASH_BITS];
    uchar first_alike[MAX_VECTORS];       /* the first entry with the same vector */
    uchar distinct[MAX_VECTORS];          /* those entries, in any order */
    uchar places[MAX_VECTORS];            /* the inverse of that */
    int distinct_count;
    pixel8 predictions[UNIT_SIZE][HELD_PREDICTIONS]; /* by row, then by place and unit */
} DecideScratch;
STATIC_ASSERT(decide_scratch_fits, sizeof(DecideScratch) <= 32 << 10);

#define NO_PART BLOCK_SIZES

typedef struct {
    FramePointer frame;
    const __global pixel *source;
    Arena arena;
    const __global Quantizer *quantizer;
    __local DecideScratch *scratch;
    int pass; /* 0 in the first, and then 1 */
} DecideArgs;

/* A table of small numbers is one constant, four bits to an entry, so reading it loads nothing. */
#define TABLE4(a, b, c, d) ((ulong)(a) | (ulong)(b) << 4 | (ulong)(c) << 8 | (ulong)(d) << 12)
/* `quarters` is a TABLE4. */
#define BY_PART(whole, top, bottom, left, right, quarters) \
    ((whole) | TABLE4(top, bottom, left, right) << 4 | (quarters) << 4 * QUARTER)
INLINE int table_entry(ulong table, int index) { return table >> 4 * index & 15; }

/* The quadrants that a part covers, as a bit for each in Z-order. */
INLINE int part_quadrants(int part)
{
    enum { Q0 = 1, Q1 = 2, Q2 = 4, Q3 = 8 };
    const ulong table =
        BY_PART(Q0 | Q1 | Q2 | Q3, Q0 | Q1, Q2 | Q3, Q0 | Q2, Q1 | Q3, TABLE4(Q0, Q1, Q2, Q3));
    return table_entry(table, part);
}

INLINE int first_quadrant(int part)
{
    return table_entry(BY_PART(0, 0, 2, 0, 1, TABLE4(0, 1, 2, 3)), part);
}

/* A part can be priced once the parts of earlier stages, its neighbours, are chosen. These are the
 * up to four parts of a stage, and then PARTS. A node that is pruned after the first stage runs
 * one that has none, since PoCL miscompiles a loop with barriers that may not run at all. */
#define LAST_STAGE 2
#define PRUNED_STAGE 3
INLINE int stage_part(int stage, int index)
{
    const ulong table = stage == 0 ? TABLE4(WHOLE, TOP, LEFT, QUARTER)
        : stage == 1               ? TABLE4(BOTTOM, RIGHT, QUARTER + 1, QUARTER + 2)
                                   : TABLE4(QUARTER + 3, PARTS, PARTS, PARTS);
    return index < 4 && stage != PRUNED_STAGE ? table_entry(table, index) : PARTS;
}

INLINE int part_partition(int part) { return min((part + 1) / 2, (int)PARTITION_SPLIT); }

INLINE int half_units(Node node) { return SB_UNITS / 2 >> node.depth; }
INLINE int2 part_offset(Node node, int part)
{
    return z_position(first_quadrant(part)) * half_units(node);
}

INLINE int quadrant_at(Node node, int2 offset)
{
    return (offset.x >= half_units(node)) + 2 * (offset.y >= half_units(node));
}

INLINE int part_covering(int partition, int quadrant)
{
    return partition == PARTITION_NONE ? WHOLE : partition == PARTITION_HORZ ? TOP + quadrant / 2
        : partition == PARTITION_VERT ? LEFT + quadrant % 2 : QUARTER + quadrant;
}

/* The one block that covers a square's units in the grid: at the picture's edge the format forces
 * it to be a half, or a quarter. */
INLINE int fitted_size(int depth, int2 room)
{
    while (depth < DEPTHS - 1 && max(room.x, room.y) <= SB_UNITS / 2 >> depth)
        depth++;
    const int half_side = SB_UNITS / 2 >> depth;
    const int partition = room.y <= half_side ? PARTITION_HORZ
        : room.x <= half_side ? PARTITION_VERT : PARTITION_NONE;
    return square_size(depth) - partition;
}

/* Whether HORZ or VERT is tried where the picture's edge does not force it. */
INLINE bool is_offered(FramePointer frame, int halves)
{
    return frame->tools.rectangles && !is_ruled_out(halves);
}

/* The decision takes a half that the edge forces even where the format rules it out. A unit of such
 * a half is coded in a smaller block, with the same motion. */
INLINE int codable_size(FramePointer frame, int size, int2 unit)
{
    while (is_ruled_out((BLOCK_64X64 - size) % 3)) {
        const int depth = (BLOCK_64X64 - size) / 3 + 1;
        size = fitted_size(depth, grid_units(frame) - (unit & -(SB_UNITS >> depth)));
    }
    return size;
}

INLINE int part_size(FramePointer frame, Node node, int part)
{
    const int2 room = grid_units(frame) - node.unit, own_room = room - part_offset(node, part);
    const bool on_edge = min(room.x, room.y) <= half_units(node);
    if (min(own_room.x, own_room.y) <= 0
        || (part >= TOP && part < QUARTER && !is_offered(frame, part_partition(part)) && !on_edge))
        return NO_PART;
    return part >= QUARTER ? fitted_size(node.depth + 1, own_room)
                           : square_size(node.depth) - part_partition(part);
}

INLINE const __local Motion *field_at(const __local DecideScratch *scratch, int2 at)
{
    return &scratch->field[at.y + MVREF_REACH][at.x + MVREF_REACH];
}

/* A part that no candidate fits counts as intra. */
INLINE Motion chosen_motion(const __local DecideScratch *scratch, int part)
{
    const uint choice = scratch->choices[part];
    const int candidate = choice & CANDIDATE_MASK;
    const Motion tried = scratch->motions[min(candidate, INTRA_CANDIDATE)];
    const Motion motion = {{tried.mv[0], tried.mv[1]}, tried.reference, tried.filter,
                           choice >> CANDIDATE_BITS & INTER_MODE_MASK, scratch->sizes[part]};
    return motion;
}

/* In units, from a block's first to one of its neighbours. */
INLINE int2 neighbour_step(int size, int index)
{
    switch (index) {
    case FROM_PREVIOUS: return (int2)0;
    case FROM_ABOVE: return (int2)(0, -1);
    case FROM_LEFT: return (int2)(-1, 0);
    default: return (int2)(mv_ref_blocks[size][index][1], mv_ref_blocks[size][index][0]);
    }
}

/* A work-item owns one of a stage's parts and one of its neighbours. Inside the node those are
 * earlier parts of the same partition. */
INLINE void gather_neighbours(DecideArgs args, Node node, int stage)
{
    __local DecideScratch *scratch = args.scratch;
    const int part = stage_part(stage, own_item() / PART_NEIGHBOURS);
    const int index = own_item() % PART_NEIGHBOURS;
    if (part >= PARTS)
        return;
    const int size = part_size(args.frame, node, part);
    if (index == 0) {
        scratch->sizes[part] = size;
        scratch->choices[part] = size == NO_PART ? 0 : UINT_MAX;
    }
    if (size == NO_PART)
        return;
    const int2 offset =
        part_offset(node, part) + convert_int2(scratch->neighbour_steps[size][index]);
    const int2 at = node.at + offset;
    Motion motion = make_motion(REF_NONE, 0, 0, 0);
    if (index == FROM_PREVIOUS)
        motion = scratch->previous[z_index(at)];
    else if (offset.x < 0 || offset.y < 0)
        motion = *field_at(scratch, at);
    else if (stage && is_within(node.unit + offset, grid_units(args.frame)))
        motion =
            chosen_motion(scratch, part_covering(part_partition(part), quadrant_at(node, offset)));
    scratch->around[part][index] = motion;
    if (index < OFFERING_NEIGHBOURS)
        offer_mvs(scratch->offers[part], index, motion, args.frame->altref_sign_bias);
}

/* The rate of a partition symbol, which the picture's edge may restrict or imply. */
INLINE uint partition_rate(DecideArgs args, Node node, int partition)
{
    FramePointer frame = args.frame;
    const int2 has_half = node.unit + half_units(node) < grid_units(frame);
    if (!has_half.x && !has_half.y)
        return partition == PARTITION_SPLIT ? 0 : INFEASIBLE;
    if (!has_half.x || !has_half.y) {
        const int halves = has_half.x ? PARTITION_HORZ : PARTITION_VERT;
        return partition == PARTITION_SPLIT || partition == halves ? RATE_ONE_BIT : INFEASIBLE;
    }
    if ((partition == PARTITION_HORZ || partition == PARTITION_VERT)
        && !is_offered(frame, partition))
        return INFEASIBLE;
    const int context =
        partition_context(*field_at(args.scratch, node.at - (int2)(0, 1)),
                          *field_at(args.scratch, node.at - (int2)(1, 0)), node.depth);
    return frame->rates.partition[context][partition];
}

/* Fills DecideScratch.contexts for the parts of a stage. Holds two barriers. */
INLINE void derive_contexts(DecideArgs args, Node node, int stage)
{
    __local DecideScratch *scratch = args.scratch;
    gather_neighbours(args, node, stage);
    LOCAL_BARRIER();

    enum { FIND_MV_REFS, FIND_CONTEXTS, FIND_PARTITION_RATES, RESET };
    const int role = own_item() / ROLE_ITEMS, index = own_item() % ROLE_ITEMS;
    const int part = stage_part(stage, role == FIND_MV_REFS ? index / REFERENCES : index);
    if (role <= FIND_CONTEXTS && part < PARTS && scratch->sizes[part] != NO_PART) {
        __local BlockContexts *contexts = &scratch->contexts[part];
        const __local Motion *around = scratch->around[part];
        if (role == FIND_MV_REFS) {
            const uint2 mvs =
                find_mv_refs(args.frame, &scratch->offers[part][index % REFERENCES],
                             node.unit + part_offset(node, part), scratch->sizes[part]);
            contexts->nearest[index % REFERENCES] = mvs.x;
            contexts->near[index % REFERENCES] = mvs.y;
        } else {
            contexts->mode_context =
                counter_to_context[mode_weight(around[0]) + mode_weight(around[1])];
            contexts->filter_context = filter_context(around[FROM_ABOVE], around[FROM_LEFT]);
            contexts->above_state = neighbour_state(around[FROM_ABOVE]);
            contexts->left_state = neighbour_state(around[FROM_LEFT]);
        }
    }
    if (role == FIND_PARTITION_RATES && stage == 0 && index < PARTITIONS)
        scratch->partition_rates[index] = partition_rate(args, node, index);
    if (role == RESET && stage == 0 && index == 0) {
        scratch->queued = 1;
        scratch->least_residuals = MAX_PART_COST;
    }
    if (role == RESET && stage == PRUNED_STAGE && index > WHOLE && index < PARTS) {
        scratch->sizes[index] = NO_PART;
        scratch->choices[index] = UINT_MAX;
    }
    scratch->first_motions[own_item()] = UINT_MAX;
    LOCAL_BARRIER();
}
