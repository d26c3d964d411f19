/* Decides the partition and the modes of a frame's intra regions by real transforms and rates.
 *
 * Blocks are coded in order into the frame's picture, so each is predicted from what a decoder will
 * have. Only the choices are kept, and reconstruct_intra codes them for good. Superblocks go in
 * phases as in decide.cl. With three or more, no two neighbours are coded at once. */

#include "analyse/cost.h"
#include "analyse/intra_modes.h"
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

#define INTRA_SPLIT_FLOOR (24 * RATE_ONE_BIT) /* a block that costs less cannot gain by splitting */
#define INTRA_FLAGS_RATE RATE_ONE_BIT         /* of a block's skip flag and transform size */
#define CELLS_LAYER DEPTHS                    /* a unit with a mode for each of its cells */

/* A block's modes are one word, INTRA_MODE_BITS each: those of its four cells, then chroma's. */
#define UV_INDEX 4
#define EACH_CELL 0x1111u
#define LUMA_MODES (EACH_CELL * INTRA_MODE_MASK)
#define ANY_MODES UINT_MAX

typedef struct { int layer; int2 unit; } IntraNode;
typedef struct { uint modes, luma_cost, chroma_cost; } Coded;

INLINE int mode_at(uint modes, int index)
{
    return modes >> INTRA_MODE_BITS * index & INTRA_MODE_MASK;
}

INLINE uint with_mode(uint modes, int index, uint mode)
{
    return modes & ~(INTRA_MODE_MASK << INTRA_MODE_BITS * index) | mode << INTRA_MODE_BITS * index;
}

INLINE int node_units(IntraNode node) { return SB_UNITS >> layer_depth(node.layer); }

INLINE __global Block *block_at(IntraArgs args, int2 unit)
{
    return IN_ARENA(Block, args.arena, args.frame->workspace.blocks) + unit_index(args.frame, unit);
}

INLINE bool is_in_tile(IntraArgs args, int2 unit)
{
    return unit.y >= 0 && unit.x >= args.tile_left * SB_UNITS;
}

/* The mode of the cell one `step` up or to the left of a cell of the node. */
INLINE int neighbouring_mode(IntraArgs args, IntraNode node, uint modes, int cell, int2 step)
{
    const int bit = z_index(step);
    return cell & bit ? mode_at(modes, cell - bit)
        : is_in_tile(args, node.unit - step)
        ? block_at(args, node.unit - step)->y_modes[cell + bit] : DC_PRED;
}

/* Of naming the mode that has the work-item's number, at an index into the node's modes. */
INLINE uint mode_rate(IntraArgs args, IntraNode node, uint modes, int index)
{
    const int mode = min(own_item(), INTRA_MODES - 1);
    if (index == UV_INDEX)
        return args.frame->rates.uv_mode[mode_at(modes, UV_INDEX - 1)][mode];
    if (!args.frame->is_key)
        return args.frame->rates.y_mode[layer_tx_size(node.layer)][mode];
    return key_mode_rates[neighbouring_mode(args, node, modes, index, (int2)(0, 1))]
                         [neighbouring_mode(args, node, modes, index, (int2)(1, 0))][mode];
}

/* Subsampled chroma is the same in CELLS_LAYER as in the layer above, and is not coded again. */
INLINE bool has_own_chroma(IntraNode node) { return node.layer < CELLS_LAYER || !(SS_X || SS_Y); }

/* Codes a node as one block. A mode that is not given is chosen on the first transform block that
 * takes it. */
INLINE Coded code_node(IntraArgs args, IntraNode node, uint modes)
{
    const int size = square_size(layer_depth(node.layer));
    Coded coded = {modes, 0, 0};
    int plane = 0, place = 0; /* of the transform block, in raster order */
    do {
        const int tx_size = plane_tx_size(plane, size, layer_tx_size(node.layer));
        const int2 blocks = plane_extent(plane, node_units(node) * UNIT_SIZE) >> (2 + tx_size);
        const bool is_cell = node.layer == CELLS_LAYER && !plane;
        const int index = plane ? UV_INDEX : is_cell ? place : 0;
        const int2 at = node.unit * plane_extent(plane, UNIT_SIZE)
            + raster_position(place, blocks.x) * (4 << tx_size);
        const uint rate = is_cell || !place ? mode_rate(args, node, coded.modes, index) : 0;
        const uint best =
            code_intra_block(args, plane, at, tx_size, mode_at(coded.modes, index), rate);
        const uint mode = best & INTRA_MODE_MASK;
        coded.modes = plane || is_cell ? with_mode(coded.modes, index, mode)
                                       : coded.modes & ~LUMA_MODES | mode * EACH_CELL;
        coded.luma_cost += plane ? 0 : best >> INTRA_MODE_BITS;
        coded.chroma_cost += plane ? best >> INTRA_MODE_BITS : 0;
        place = (place + 1) & (blocks.x * blocks.y - 1);
        plane += !place;
    } while (plane <= has_own_chroma(node));
    return coded;
}

/* A work-item owns a unit. */
INLINE void store_node(IntraArgs args, IntraNode node, uint modes)
{
    const int2 offset = raster_position(own_item() + AREA_SIZE * get_local_id(1), SB_UNITS);
    const bool is_mixed = (modes & LUMA_MODES) != mode_at(modes, 0) * EACH_CELL;
    const Block block = {
        {0, 0}, {mode_at(modes, 0), mode_at(modes, 1), mode_at(modes, 2), mode_at(modes, 3)},
        is_mixed ? BLOCK_4X4 : square_size(layer_depth(node.layer)), layer_tx_size(node.layer),
        0, sb_quantizer(args.frame, args.sb)->segment, REF_INTRA, 0, mode_at(modes, UV_INDEX), 0};
    if (is_within(offset, (int2)node_units(node))
        && is_within(node.unit + offset, grid_units(args.frame)))
        *block_at(args, node.unit + offset) = block;
}
STATIC_ASSERT(units_have_owners, INTRA_ROWS * AREA_SIZE == UNITS_PER_SB);

INLINE Motion neighbouring_motion(IntraArgs args, int2 unit)
{
    return is_in_tile(args, unit) ? block_motion(block_at(args, unit))
                                  : make_motion(REF_NONE, 0, 0, 0);
}

/* What it costs to say that a node is one intra block, and that it is split. */
INLINE uint2 node_rates(IntraArgs args, IntraNode node)
{
    const Motion above = neighbouring_motion(args, node.unit - (int2)(0, 1));
    const Motion left = neighbouring_motion(args, node.unit - (int2)(1, 0));
    const __global Rates *rates = &args.frame->rates;
    const __global ushort *partition =
        rates->partition[partition_context(above, left, layer_depth(node.layer))];
    const uint intra = rates->reference[neighbour_state(above)][neighbour_state(left)][REF_INTRA];
    return (uint2)(partition[PARTITION_NONE] + intra + INTRA_FLAGS_RATE,
                   partition[PARTITION_SPLIT] + (node.layer == CELLS_LAYER - 1 ? intra : 0));
}

/* The units in the grid that are intra, and those that are not, as a bit for each in Z-order. */
typedef struct { ulong intra, inter; } Regions;

INLINE ulong unit_bits(IntraNode node)
{
    const int count = node_units(node) * node_units(node);
    return ULONG_MAX >> (UNITS_PER_SB - count) << z_index(node.unit & (SB_UNITS - 1));
}

/* The format allows no square block with half of it outside the grid. */
INLINE bool may_be_block(FramePointer frame, const __local Regions *regions, IntraNode node)
{
    return is_within(node.unit + node_units(node) / 2, grid_units(frame))
        && !(regions->inter & unit_bits(node));
}

/* The first child of a node that has intra units, from the given one on. Else the node. */
INLINE IntraNode intra_child(const __local Regions *regions, IntraNode parent, int first)
{
    IntraNode child = {parent.layer + 1, parent.unit};
    for (int z = first; z < (child.layer == CELLS_LAYER ? 1 : 4); z++) {
        child.unit = parent.unit + z_position(z) * node_units(child);
        if (regions->intra & unit_bits(child))
            return child;
    }
    return parent;
}

/* Of the nodes above the current one, its parent first: their cost and modes as one block, and
 * their cost when split, with the children so far. */
typedef struct { uint4 whole, modes, split; } Ancestors;

INLINE Ancestors with_parent(Ancestors above, uint whole, uint modes, uint split)
{
    const Ancestors more = {(uint4)(whole, above.whole.xyz), (uint4)(modes, above.modes.xyz),
                            (uint4)(split, above.split.xyz)};
    return more;
}

INLINE Ancestors without_parent(Ancestors above)
{
    const Ancestors fewer = {above.whole.yzww, above.modes.yzww, above.split.yzww};
    return fewer;
}

/* Walks the quadtree depth first, each work-item on its own copy of the costs. Children overwrite
 * their parent, so a parent that has beaten them is coded once more, with the modes that it had. */
INLINE void decide_nodes(IntraArgs args, const __local Regions *regions)
{
    Ancestors above = {(uint4)0, (uint4)0, (uint4)0};
    IntraNode node = {0, sb_position(args.frame, args.sb) * SB_UNITS};
    uint given = ANY_MODES, cost = 0, chroma_cost = 0;
    do {
        while (!may_be_block(args.frame, regions, node)) {
            above = with_parent(above, INFEASIBLE, 0, 0);
            node = intra_child(regions, node, 0);
        }
        Coded coded = code_node(args, node, given);
        if (has_own_chroma(node))
            chroma_cost = coded.chroma_cost;
        else
            coded.modes = with_mode(coded.modes, UV_INDEX, mode_at(above.modes.x, UV_INDEX));
        const uint2 rates = node.layer < CELLS_LAYER ? node_rates(args, node) : (uint2)0;
        store_node(args, node, coded.modes);
        FULL_BARRIER();

        const bool is_new = given == ANY_MODES;
        cost = is_new ? coded.luma_cost + chroma_cost + rates.x : cost;
        given = ANY_MODES;
        if (is_new && node.layer < CELLS_LAYER && cost > rates.y + INTRA_SPLIT_FLOOR) {
            above = with_parent(above, cost, coded.modes, rates.y);
            node = intra_child(regions, node, 0);
        } else {
            while (node.layer && given == ANY_MODES) {
                IntraNode parent = {node.layer - 1, node.unit};
                parent.unit &= -node_units(parent);
                const int z = z_index((node.unit - parent.unit) / node_units(node));
                above.split.x += cost;
                const bool may_win = above.split.x < above.whole.x;
                node = may_win ? intra_child(regions, parent, z + 1) : parent;
                if (node.layer != parent.layer)
                    break;
                given = may_win ? ANY_MODES : above.modes.x;
                cost = min(above.whole.x, above.split.x);
                above = without_parent(above);
            }
        }
    } while (node.layer || given != ANY_MODES);
}

/* Puts the source where intra blocks will be, for the superblocks of early phases to lean on. On a
 * key frame it also does what decide would. A work-group owns a superblock, and a work-item a unit.
 * Any inter blocks must be reconstructed. */
__kernel GROUP_SIZE(UNITS_PER_SB)
void prepare_intra(FramePointer restrict jobs, Arena arena)
{
    FramePointer frame = OWN_JOB(jobs);
    if (is_spare_group(frame, 1))
        return;
    const __global pixel *source = IN_ARENA(pixel, arena, frame->source);
    __global pixel *picture = IN_ARENA(pixel, arena, frame->target);
    __global Analysis *analysis =
        IN_ARENA(Analysis, arena, frame->workspace.analyses) + get_group_id(0);
    const int item = get_local_id(0);
    const int2 unit = sb_position(frame, get_group_id(0)) * SB_UNITS + z_position(item);
    __global Block *block =
        IN_ARENA(Block, arena, frame->workspace.blocks) + unit_index(frame, unit);
    if (frame->is_key) {
        const Block guess = {{0, 0}, {DC_PRED, DC_PRED, DC_PRED, DC_PRED}, BLOCK_16X16};
        *block = guess;
        for (int cell = item; cell < SB_CELLS; cell += UNITS_PER_SB)
            analysis->eobs[cell] = 0;
        if (item == 0)
            analysis->estimated_bits = 0;
    }
    if (!is_within(unit, grid_units(frame)) || block->reference != REF_INTRA)
        return;
    for (int plane = 0; plane < PLANES; plane++) {
        const int2 extent = plane_extent(plane, UNIT_SIZE);
        for (int y = 0; y < extent.y; y++)
            for (int x = 0; x < extent.x; x += 4) {
                const int at = sample_offset(frame, plane, unit * extent + (int2)(x, y));
                *(__global pixel4 *)(picture + at) = *(const __global pixel4 *)(source + at);
            }
    }
}

/* A work-group owns one superblock from `order`, where those of a phase lie together from `first`
 * on. prepare_intra and all earlier phases must be finished. */
__kernel GROUP_SHAPE(AREA_SIZE, INTRA_ROWS) MANY_REGISTERS
void decide_intra(FramePointer restrict jobs, Arena arena, const __global Scans *scans,
                  const __global int *order, int first, int phase, int phases)
{
    __local ModeScratch scratch;
    __local union { Regions regions; uint words[2][INTRA_ROWS]; } found;
    FramePointer frame = OWN_JOB(jobs);
    const int sb = sb_of_phase(frame, order[first + get_group_id(0)], phase, phases);
    if (sb == NO_SUPERBLOCK)
        return;
    const int item = get_local_id(0), row = get_local_id(1);
    const int2 at = sb_position(frame, sb);
    const int2 unit = at * SB_UNITS + z_position(item + AREA_SIZE * row);
    const IntraArgs args = {frame, arena, scans, &scratch, sb, tile_start(frame, at.x)};
    if (item < 2)
        found.words[item][row] = 0;
    LOCAL_BARRIER();
    if (is_within(unit, grid_units(frame)))
        atomic_or(&found.words[block_at(args, unit)->reference != REF_INTRA][row], 1u << item);
    FULL_BARRIER();
    if (!found.regions.intra)
        return;
    decide_nodes(args, &found.regions);
}
