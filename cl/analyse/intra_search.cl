/* Chooses intra modes for every node, all at once. The first iteration over a frame predicts from
 * the source, and later ones from the reconstruction that the one before has left. */

#include "analyse/cost.h"
#include "base/arena.h"
#include "base/blocks.h"
#include "base/frame.h"
#include "base/intrinsics.h"
#include "base/pixel.h"
#include "base/planes.h"
#include "base/platform.h"
#include "base/schedule.h"
#include "dsp/distortion.h"
#include "dsp/intra_predict.h"
#include "shared/kernel_records.h"

#define NODES_16X16 16
/* Local memory holds the edges of all planes in 4:2:0, and else of one at a time. */
#define HELD_PLANES (CHROMA_AREAS == 1 ? PLANES : 1)
#define HELD_CELLS (HELD_PLANES == PLANES ? SB_CELLS : SB_LUMA_CELLS)

/* On inter frames a 16x16 node is tried if its inter cost, weighted by Tools.intra_gate, passes a
 * flat block's by the floor. */
#define INTRA_FLOOR (16 * RATE_ONE_BIT)
#define INTRA_PENALTY 90 /* the source's neighbours predict better than the reconstruction's will */

/* Modes in the order that presets drop them, from the end. */
__constant uchar modes_by_use[INTRA_MODES] = {
    DC_PRED, TM_PRED, V_PRED, H_PRED, D135_PRED, D207_PRED, D117_PRED, D153_PRED, D63_PRED, D45_PRED
};

typedef struct {
    /* By plane, then transform block in Z-order. */
    pixel edges[HELD_CELLS * 4 * EDGE_RUNS];
    pixel dcs[HELD_CELLS];
    uint luma[INTRA_MODES][SB_LUMA_CELLS]; /* by block in Z-order */
    uint chroma[INTRA_MODES][UNITS_PER_SB];
    uint flat[NODES_16X16];
    uint nodes_to_try; /* one bit for each of 16x16 */
} IntraScratch;
STATIC_ASSERT(scratch_fits, sizeof(IntraScratch) <= 32 << 10);

INLINE int first_held_cell(int plane) { return HELD_PLANES == PLANES ? first_cell(plane) : 0; }

INLINE int layer_tx_samples(int layer, int plane)
{
    return plane && (SS_X || SS_Y) ? max(SB_SIZE / 2 >> layer, 4) : 4 << layer_tx_size(layer);
}

INLINE __local pixel *block_edge(__local IntraScratch *scratch, int plane, int block, int n)
{
    return scratch->edges + EDGE_RUNS * (4 * first_held_cell(plane) + block * n) + EDGE_LEFT * n;
}

/* What a unit would cost if only its mean were predicted. */
INLINE uint flat_cost(FramePointer frame, const Pixels8x8 *unit, uint inverse_lambda)
{
    const pixel8 mean = splat8((sum_8x8(unit) + 32) >> 6);
    Pixels8x8 flat;
    UNROLL for (int y = 0; y < 8; y++)
        flat.rows[y] = mean;
    return error_cost(error_8x8(unit, &flat), inverse_lambda, UNIT_KNEE);
}

/* On inter frames only the 16x16 nodes that motion predicts badly are worth the search. */
INLINE bool is_worth_trying(FramePointer frame, const __global Analysis *analysis, int index,
                            uint flat)
{
    if (frame->is_key)
        return true;
    const int node = first_node(2) + index;
    const uint inter =
        analysis->matches[best_reference(frame, analysis, node) - REF_LAST][node].cost;
    return inter * frame->tools.intra_gate >> WEIGHT_SHIFT > flat + INTRA_FLOOR;
}

/* Whether the layer's block that holds the unit with Z-order index `z` is searched. */
INLINE bool is_tried(const __local IntraScratch *scratch, int layer, int z)
{
    const int nodes = max(NODES_16X16 >> 2 * layer, 1);
    return (scratch->nodes_to_try >> (z / 4 & -nodes) & ((1u << nodes) - 1)) != 0;
}

/* Moves row `y` of each quarter to the quarter before it in Z-order, and fills the last. Unlike an
 * index, this keeps the block in registers even where a compiler declines to unroll. */
INLINE void push_quarter(Pixels8x8 *block, int y, pixel4 samples)
{
    block->rows[y] = (pixel8)(block->rows[y].hi, block->rows[y + 4].lo);
    block->rows[y + 4] = (pixel8)(block->rows[y + 4].hi, samples);
}

INLINE Pixels8x8 predict_intra_8x8(__local IntraScratch *scratch, int plane, int2 within, int n,
                                   int mode)
{
    Pixels8x8 predicted = {{(pixel8)0}};
    const int log2_n = 31 - clz(n);
    UNROLL for (int quarter = 0; quarter < 4; quarter++) {
        const int2 at = within + 4 * z_position(quarter);
        const int block = z_index(at >> log2_n);
        const __local pixel *edge = block_edge(scratch, plane, block, n);
        const int dc = scratch->dcs[first_held_cell(plane) + block];
        UNROLL for (int y = 0; y < 4; y++)
            push_quarter(&predicted, y,
                         predict_intra4(edge, mode, n, dc, at.x & (n - 1), (at.y & (n - 1)) + y));
    }
    return predicted;
}

/* Adds the cost of 8x8 samples under one mode to the blocks that it covers. */
INLINE void try_mode(FramePointer frame, __local IntraScratch *scratch,
                     const __global pixel *source, int sb, int layer, int which, int mode)
{
    const Place8x8 place = place_8x8(which);
    const int plane = place.plane, z = place.z;
    const int2 sb_at = sb_position(frame, sb), within = place.at;
    if (!is_tried(scratch, layer, z)
        || !is_within(sb_at * SB_UNITS + z_position(z), grid_units(frame)))
        return;
    const __global Quantizer *quantizer = sb_quantizer(frame, sb);
    const int2 at = sb_at * plane_extent(plane, SB_SIZE) + within;
    const Pixels8x8 wanted = load_8x8(source + sample_offset(frame, plane, at),
                                      frame->geometry.stride);
    const Pixels8x8 predicted =
        predict_intra_8x8(scratch, plane, within, layer_tx_samples(layer, plane), mode);
    const int shift = 6 - 2 * layer_depth(layer);
    if (plane == 0 && layer < DEPTHS) {
        atomic_add(&scratch->luma[mode][z >> shift],
                   luma_cost(frame, quantizer, &wanted, &predicted));
        return;
    }
    const uint4 costs = cell_costs(&wanted, &predicted, quantizer->inverse_lambda, CELL_KNEE);
    const uint quarters[4] = {costs.x, costs.y, costs.z, costs.w};
    UNROLL for (int i = 0; i < 4; i++) {
        const int unit = z + (i & SUBSAMPLED_BITS);
        if (plane == 0)
            scratch->luma[mode][4 * z + i] = quarters[i];
        else if (is_within(sb_at * SB_UNITS + z_position(unit), grid_units(frame)))
            atomic_add(&scratch->chroma[mode][unit >> shift], quarters[i]);
    }
}

/* The cheapest mode of a block, as its cost above INTRA_MODE_BITS of mode. */
INLINE uint cheapest_mode(FramePointer frame, const __local uint *costs, int stride,
                          const __global ushort *rates)
{
    uint best = UINT_MAX;
    for (int i = 0; i < frame->tools.intra_modes; i++) {
        const int mode = modes_by_use[i];
        best = min(best, (costs[mode * stride] + rates[mode]) << INTRA_MODE_BITS | mode);
    }
    return best;
}

/* The cost of the luma residual is left for trial_intra to sum. */
INLINE IntraChoice choose_modes(FramePointer frame, const __local IntraScratch *scratch, int layer,
                                int block, int iteration)
{
    const bool has_quarters = layer == DEPTHS;
    const __global ushort *rates = frame->rates.y_mode[layer_tx_size(layer)];
    IntraChoice choice;
    choice.luma_cost = 0;
    choice.cost = frame->is_key || iteration ? 0 : INTRA_PENALTY;
    for (int i = 0; i < 4; i++) {
        const int index = has_quarters ? 4 * block + i : block;
        const uint luma = cheapest_mode(frame, &scratch->luma[0][index], SB_LUMA_CELLS, rates);
        choice.y_modes[i] = luma & INTRA_MODE_MASK;
        if (has_quarters || i == 0)
            choice.cost += rates[choice.y_modes[i]];
    }
    const uint chroma = cheapest_mode(frame, &scratch->chroma[0][block], UNITS_PER_SB,
                                      frame->rates.uv_mode[choice.y_modes[3]]);
    choice.uv_mode = chroma & INTRA_MODE_MASK;
    /* Inter costs leave out chroma, so on inter frames these must too. */
    choice.cost += frame->is_key
        ? chroma >> INTRA_MODE_BITS : frame->rates.uv_mode[choice.y_modes[3]][choice.uv_mode];
    return choice;
}

/* Sets IntraScratch.nodes_to_try. Holds three barriers. */
INLINE void find_nodes_to_try(FramePointer frame, __local IntraScratch *scratch,
                              const __global pixel *source, const __global Analysis *analysis,
                              int sb)
{
    const int item = get_local_id(0);
    const int2 unit = sb_position(frame, sb) * SB_UNITS + z_position(item);
    const bool owns_unit = item < UNITS_PER_SB && is_within(unit, grid_units(frame));
    if (item < NODES_16X16)
        scratch->flat[item] = 0;
    if (item == 0)
        scratch->nodes_to_try = 0;
    LOCAL_BARRIER();

    if (owns_unit) {
        const Pixels8x8 wanted =
            load_8x8(source + sample_offset(frame, 0, unit * UNIT_SIZE), frame->geometry.stride);
        atomic_add(&scratch->flat[item / 4],
                   flat_cost(frame, &wanted, sb_quantizer(frame, sb)->inverse_lambda));
    }
    LOCAL_BARRIER();

    if (owns_unit && item % 4 == 0
        && is_worth_trying(frame, analysis, item / 4, scratch->flat[item / 4]))
        atomic_or(&scratch->nodes_to_try, 1u << item / 4);
    LOCAL_BARRIER();
}

/* In the superblock, of the transform block of size n with Z-order index `block`, up to 255. */
INLINE int2 block_position(int block, int n)
{
    return (z_position(block >> 2) * 2 + z_position(block & 3)) * n;
}

/* Work-items share the lines of all transform blocks' edges. */
INLINE void load_plane_edges(FramePointer frame, __local IntraScratch *scratch,
                             const __global pixel *neighbours, int2 sb, int layer, int plane)
{
    const int n = layer_tx_samples(layer, plane);
    const int2 extent = plane_extent(plane, SB_SIZE);
    const int side = SS_X > SS_Y ? extent.y : extent.x;
    const int tile_left = tile_start(frame, sb.x);
    const int2 last_in_grid = (grid_samples(frame, plane) - 1) & -n;
    for (int line = get_local_id(0); line < side * side / n; line += INTRA_GROUP) {
        const int2 within = block_position(line / n, n);
        if (SS_X != SS_Y && !is_within(within, extent))
            continue;
        const int2 at = min(sb * extent + within, last_in_grid);
        load_edge(block_edge(scratch, plane, line / n, n),
                  intra_neighbours(frame, neighbours, plane, at, n, tile_left), n, line % n);
    }
}

/* A work-item owns one transform block. */
INLINE void find_plane_dcs(FramePointer frame, __local IntraScratch *scratch, int2 sb, int layer,
                           int plane)
{
    const int block = get_local_id(0), n = layer_tx_samples(layer, plane);
    const int2 within = block_position(block, n);
    const bool has_above = sb.y > 0 || within.y > 0;
    const bool has_left = sb.x > tile_start(frame, sb.x) || within.x > 0;
    if (is_within(within, plane_extent(plane, SB_SIZE)))
        scratch->dcs[first_held_cell(plane) + block] =
            dc_value(block_edge(scratch, plane, block, n), n, has_above, has_left);
}

/* A work-group owns a superblock (dimension 0) and a layer (dimension 1); its work-items share the
 * pairs of 8x8 samples and mode. On inter frames the motion search must be finished. */
__kernel CROWDED_GROUP_SIZE(INTRA_GROUP)
void intra_search(FramePointer restrict jobs, Arena arena, int iteration)
{
    __local IntraScratch scratch;
    FramePointer frame = OWN_JOB(jobs);
    if (is_spare_group(frame, 1))
        return;
    const __global pixel *source = IN_ARENA(pixel, arena, frame->source);
    const __global pixel *neighbours = intra_source(frame, arena, iteration);
    __global Analysis *analyses = IN_ARENA(Analysis, arena, frame->workspace.analyses);

    const int item = get_local_id(0), sb = get_group_id(0);
    const int layer = frame->first_intra_layer + get_group_id(1);
    find_nodes_to_try(frame, &scratch, source, &analyses[sb], sb);

    /* With nothing to try the loops are empty, which keeps the barriers unconditional. */
    const int planes = scratch.nodes_to_try ? HELD_PLANES : 0;
    const int modes = planes ? frame->tools.intra_modes : 0;
    for (int mode = 0; mode < (planes ? INTRA_MODES : 0); mode++) {
        scratch.luma[mode][item] = 0;
        if (item < UNITS_PER_SB)
            scratch.chroma[mode][item] = 0;
    }
    int first = 0;
    do {
        for (int plane = first; plane < first + planes; plane++)
            load_plane_edges(frame, &scratch, neighbours, sb_position(frame, sb), layer, plane);
        LOCAL_BARRIER();

        for (int plane = first; plane < first + planes; plane++)
            find_plane_dcs(frame, &scratch, sb_position(frame, sb), layer, plane);
        LOCAL_BARRIER();

        const int start = first_cell(first) / 4;
        const int count = first_cell(first + HELD_PLANES) / 4 - start;
        for (int task = item; task < modes * count; task += INTRA_GROUP)
            try_mode(frame, &scratch, source, sb, layer, start + task % count,
                     modes_by_use[task / count]);
        LOCAL_BARRIER();
    } while ((first += HELD_PLANES) < PLANES);

    const int z = item << (6 - 2 * layer_depth(layer));
    if (z < UNITS_PER_SB) {
        __global IntraChoice *choice = &analyses[sb].intra[intra_node_at(layer, z)];
        if (is_tried(&scratch, layer, z))
            *choice = choose_modes(frame, &scratch, layer, item, iteration);
        else
            choice->cost = NOT_TRIED;
    }
    LAST_BARRIER();
}
