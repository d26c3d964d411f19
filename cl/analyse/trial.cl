/* Trials: real transform and quantisation of a prediction, only to learn what it costs.
 *
 * In each kernel a work-group owns an area (dimension 0) and one transform size (dimension 1), and
 * crosses the area in strips as wide as that size. area.h says how work-items share a block. */

#include "analyse/best_match.h"
#include "analyse/cost.h"
#include "analyse/trial_costs.h"
#include "base/arena.h"
#include "base/blocks.h"
#include "base/frame.h"
#include "base/pixel.h"
#include "base/platform.h"
#include "base/schedule.h"
#include "dsp/inter_predict.h"
#include "dsp/intra_predict.h"
#include "residual/area.h"
#include "residual/levels.h"
#include "residual/transform.h"
#include "residual/tx_choice.h"
#include "shared/kernel_records.h"

/* Adds the luma residual's cost to each IntraChoice that intra_search made. Dimension 1 is the
 * layer, and only luma areas are launched. */
__kernel GROUP_SIZE(AREA_SIZE)
void trial_intra(FramePointer restrict jobs, Arena arena, const __global Scans *scans,
                 int iteration)
{
    __local ResidualScratch scratch;
    __local pixel edges[AREA_SIZE * EDGE_RUNS];
    __local uint has_work;
    FramePointer frame = OWN_JOB(jobs);
    if (is_spare_group(frame, LUMA_AREAS))
        return;
    const __global pixel *source = IN_ARENA(pixel, arena, frame->source);
    __global Analysis *analyses = IN_ARENA(Analysis, arena, frame->workspace.analyses);

    const int item = get_local_id(0), layer = frame->first_intra_layer + get_group_id(1);
    const int tx_size = layer_tx_size(layer), n = 4 << tx_size;
    const Area area = area_at(frame, get_group_id(0) / LUMA_AREAS, get_group_id(0) % LUMA_AREAS);
    const __global pixel *neighbours = intra_source(frame, arena, iteration);
    __global IntraChoice *choices = analyses[area.sb].intra;
    if (item == 0)
        has_work = 0;
    LOCAL_BARRIER();
    const int2 unit_at = raster_position(item, AREA_SIZE / UNIT_SIZE) * UNIT_SIZE;
    if (is_within(unit_at, area.inside)
        && choices[intra_node_at(layer, area_z(frame, area, unit_at))].cost != NOT_TRIED)
        atomic_or(&has_work, 1);
    LOCAL_BARRIER();
    if (!has_work)
        return;

    CodingParams coding = area_coding(frame, scans, area, false);
    coding.lossless &= tx_size == TX_4X4;
    const int tile_left = tile_start(frame, area.origin.x / SB_SIZE);
    int strip = 0;
    do {
        TxBlock tx = strip_block(tx_size, strip);
        __global IntraChoice *choice = &choices[intra_node_at(layer, area_z(frame, area, tx.at))];
        __local pixel *edge = edges + EDGE_RUNS * tx.at.y + EDGE_LEFT * n;
        const IntraNeighbours around =
            intra_neighbours(frame, neighbours, 0, area.origin + tx.at, n, tile_left);
        if (tx.at.y >= area.inside.y || choice->cost == NOT_TRIED)
            tx.tx_size = IDLE;
        else
            load_edge(edge, around, n, item - tx.at.y);
        LOCAL_BARRIER();

        if (tx.tx_size != IDLE) {
            const int mode = choice->y_modes[z_index(tx.at >> 2 & 1)];
            const int dc =
                mode == DC_PRED ? dc_value(edge, n, around.has_above, around.has_left) : 0;
            const __global pixel4 *wanted = area_row(frame, source, area, strip);
            tx.type = intra_tx_type(frame, 0, tx_size, mode);
            for (int x = 0; x < samples_inside(area, tx); x += 4)
                put_residual(&scratch, coding, tx, x, wanted[x / 4],
                             predict_intra4(edge, mode, n, dc, x, source_row(area) - tx.at.y));
            extend_residual(&scratch, area, tx);
        }
        const RdCosts costs = code_residual(&scratch, coding, tx, false);
        if (tx.tx_size != IDLE && item == tx.at.y)
            atomic_add(&choice->luma_cost, skippable_cost(frame, area, tx, costs));
        strip += n;
    } while (strip < area.inside.x);
}

/* Measures how far the cost model is from the truth for each node's best motion, so that the
 * decision can correct it. Only luma areas are launched. Before the decision's first pass dimension
 * 1 is the depth less one. Before a later one it is the depth, and two sizes are tried. */
__kernel CROWDED_GROUP_SIZE(AREA_SIZE)
void trial_motions(FramePointer restrict jobs, Arena arena, const __global Scans *scans, int pass)
{
    __local ResidualScratch scratch;
    __local AreaPrediction prediction;
    __local Trial trials[AREA_UNITS]; /* by node */
    FramePointer frame = OWN_JOB(jobs);
    if (is_spare_group(frame, LUMA_AREAS))
        return;
    const __global pixel *source = IN_ARENA(pixel, arena, frame->source);
    const int item = get_local_id(0), index = get_group_id(0) % LUMA_AREAS;
    const int depth = get_group_id(1) + !pass, node_shift = 2 * (DEPTHS - 1 - max(depth, 1));
    const Area area = area_at(frame, get_group_id(0) / LUMA_AREAS, index);
    __global Analysis *analysis = &IN_ARENA(Analysis, arena, frame->workspace.analyses)[area.sb];
    if (item < AREA_UNITS)
        trials[item].modelled = trials[item].coded[0] = trials[item].coded[1] = 0;
    LOCAL_BARRIER();

    const int2 at = z_position(item) * UNIT_SIZE;
    if (item < AREA_UNITS && is_within(at, area.inside)) {
        const Motion motion =
            best_motion(frame, analysis, node_at(depth, index * AREA_UNITS + item), pass);
        const Pixels8x8 predicted =
            predict_motion(frame, arena, 0, area.origin + at, motion.reference,
                           (uint2)(motion.mv[0], motion.mv[1]), motion.filter);
        const Pixels8x8 wanted =
            load_8x8(source + sample_offset(frame, 0, area.origin + at), frame->geometry.stride);
        atomic_add(&trials[item >> node_shift].modelled,
                   luma_cost(frame, sb_quantizer(frame, area.sb), &wanted, &predicted));
        keep_prediction(prediction, at, &predicted);
    }
    LOCAL_BARRIER();

    const CodingParams coding = area_coding(frame, scans, area, true);
    uint crossed = 0;
    do {
        const int smaller = crossed / AREA_SIZE;
        TxBlock tx = take_strip(depth, &crossed);
        if (!is_within(tx.at, area.inside))
            tx.tx_size = IDLE;
        const uint cost = predicted_cost(frame, &scratch, coding, source, prediction, area, tx);
        if (tx.tx_size != IDLE && item == tx.at.y) {
            __local Trial *trial = &trials[z_index(tx.at / UNIT_SIZE) >> node_shift];
            atomic_add(&trial->coded[smaller], cost);
        }
    } while (crossed / AREA_SIZE <= pass);
    LOCAL_BARRIER();

    if (item < AREA_UNITS >> node_shift) {
        const int node = node_at(depth, index * AREA_UNITS) + item;
        analysis->trials[depth ? LUMA_AREAS - 1 + node : index] = trials[item];
    }
    LAST_BARRIER();
}

/* Sums into ResidualCosts what each decided inter block costs with each transform size that it may
 * take. `picture` must hold the inter prediction. */
__kernel GROUP_SIZE(AREA_SIZE)
void trial_blocks(FramePointer restrict jobs, Arena arena, const __global Scans *scans)
{
    __local ResidualScratch scratch;
    __local uchar sizes[AREA_CELLS][AREA_CELLS]; /* by row and strip; BLOCK_SIZES if not tried */
    __local uint strips_to_try;
    FramePointer frame = OWN_JOB(jobs);
    if (is_spare_group(frame, AREAS_PER_SB))
        return;
    const __global pixel *source = IN_ARENA(pixel, arena, frame->source);
    const __global pixel *picture = IN_ARENA(pixel, arena, frame->target);
    const __global Block *blocks = IN_ARENA(Block, arena, frame->workspace.blocks);
    __global Analysis *analyses = IN_ARENA(Analysis, arena, frame->workspace.analyses);

    const int item = get_local_id(0), tx_size = get_group_id(1), n = 4 << tx_size;
    const Area area =
        area_at(frame, get_group_id(0) / AREAS_PER_SB, get_group_id(0) % AREAS_PER_SB);
    if (item == 0)
        strips_to_try = 0;
    LOCAL_BARRIER();
    const int across = AREA_SIZE / n;
    for (int index = item; index < across * across; index += AREA_SIZE) {
        const int2 place = (int2)(index & (across - 1), index >> (3 - tx_size));
        const __global Block *block = &blocks[unit_index(frame, area_unit(frame, area, place * n))];
        const int size = block->size;
        const bool is_tried = is_within(place * n, area.inside) && block->reference != REF_INTRA
            && tx_size <= plane_tx_size(area.plane, size, largest_tx_size(size))
            && tx_size >= plane_tx_size(area.plane, size, smallest_tried_tx(frame, size));
        sizes[place.y][place.x] = is_tried ? size : BLOCK_SIZES;
        if (is_tried)
            atomic_or(&strips_to_try, 1u << place.x);
    }
    LOCAL_BARRIER();
    uint strips = strips_to_try;
    if (!strips)
        return;

    const CodingParams coding = area_coding(frame, scans, area, true);
    do {
        const int strip = 31 - clz(strips), size = sizes[item >> (2 + tx_size)][strip];
        TxBlock tx = strip_block(tx_size, strip * n);
        if (size == BLOCK_SIZES)
            tx.tx_size = IDLE;
        const __global pixel4 *wanted = area_row(frame, source, area, tx.at.x);
        const __global pixel4 *predicted = area_row(frame, picture, area, tx.at.x);
        for (int x = 0; x < samples_inside(area, tx); x += 4)
            put_residual(&scratch, coding, tx, x, wanted[x / 4], predicted[x / 4]);
        extend_residual(&scratch, area, tx);
        const RdCosts costs = code_residual(&scratch, coding, tx, false);
        if (tx.tx_size != IDLE && item == tx.at.y) {
            __global ResidualCosts *sums =
                &analyses[area.sb].residuals[first_unit(size, area_unit(frame, area, tx.at))];
            atomic_add(area.plane ? &sums->chroma[tx_size] : &sums->luma[tx_size],
                       block_cost(frame, area, tx, costs.coded));
            if (tx_size == plane_tx_size(area.plane, size, largest_tx_size(size)))
                atomic_add(&sums->dropped, block_cost(frame, area, tx, costs.dropped));
        }
        strips ^= 1u << strip;
    } while (strips);
}
