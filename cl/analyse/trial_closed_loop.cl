/* Trials of intra blocks that are predicted from the reconstruction of their like.
 *
 * Predicted from the source, small blocks look far better than they are: each leans on detail that
 * nobody has paid for. Here every block size codes an area for itself, and has to live with its own
 * errors. Only what lies around the area is borrowed, which serves all sizes alike. */

#include "analyse/cost.h"
#include "analyse/trial_costs.h"
#include "base/arena.h"
#include "base/blocks.h"
#include "base/frame.h"
#include "base/pixel.h"
#include "base/platform.h"
#include "dsp/intra_predict.h"
#include "residual/area.h"
#include "residual/levels.h"
#include "residual/transform.h"
#include "shared/kernel_records.h"

#define PATCH_WORDS (AREA_SIZE / 4 + 1)

typedef struct {
    ResidualScratch residual;
    /* The area, under the row above it and behind the four columns to its left. */
    pixel4 patch[1 + AREA_SIZE][PATCH_WORDS];
    pixel edges[AREA_SIZE * EDGE_RUNS];
    uint has_work;
} ClosedLoopScratch;

INLINE __global IntraChoice *choice_at(FramePointer frame, __global Analysis *analysis, Area area,
                                       int layer, int2 at)
{
    return &analysis->intra[intra_node_at(layer, area_z(frame, area, at))];
}

INLINE void load_patch(FramePointer frame, __local ClosedLoopScratch *scratch,
                       const __global pixel *picture, Area area)
{
    for (int index = get_local_id(0); index < (1 + AREA_SIZE) * PATCH_WORDS; index += AREA_SIZE) {
        const int2 place = raster_position(index, PATCH_WORDS);
        const int2 at = area.origin + (place - 1) * (int2)(4, 1);
        scratch->patch[place.y][place.x] =
            *(const __global pixel4 *)(picture + sample_offset(frame, area.plane, at));
    }
}

/* Adds the cost of its residuals to each IntraChoice that intra_search made; that of chroma only on
 * key frames. A work-group owns an area (dimension 0) and a layer (dimension 1), and takes its
 * transform blocks by anti-diagonal. */
__kernel GROUP_SIZE(AREA_SIZE)
void trial_closed_loop(FramePointer restrict jobs, Arena arena, const __global Scans *scans,
                       int iteration)
{
    __local ClosedLoopScratch scratch;
    FramePointer frame = OWN_JOB(jobs);
    const __global pixel *source = IN_ARENA(pixel, arena, frame->source);
    const int item = get_local_id(0), layer = frame->first_intra_layer + get_group_id(1);
    const Area area =
        area_at(frame, get_group_id(0) / AREAS_PER_SB, get_group_id(0) % AREAS_PER_SB);
    __global Analysis *analysis = &IN_ARENA(Analysis, arena, frame->workspace.analyses)[area.sb];
    const int tx_size =
        plane_tx_size(area.plane, square_size(layer_depth(layer)), layer_tx_size(layer));
    const int n = 4 << tx_size, tile_left = tile_start(frame, sb_position(frame, area.sb).x);
    if (item == 0)
        scratch.has_work = 0;
    LOCAL_BARRIER();
    const int2 unit_at = raster_position(item, AREA_SIZE / UNIT_SIZE) * UNIT_SIZE;
    if (is_within(unit_at, area.inside) && (frame->is_key || !area.plane)
        && choice_at(frame, analysis, area, layer, unit_at)->cost != NOT_TRIED)
        atomic_or(&scratch.has_work, 1);
    LOCAL_BARRIER();
    if (!scratch.has_work)
        return;

    load_patch(frame, &scratch, intra_source(frame, arena, iteration), area);
    const CodingParams coding = area_coding(frame, scans, area, false);
    const int last_diagonal = ((area.inside.x - 1) & -n) + ((area.inside.y - 1) & -n);
    int diagonal = 0;
    do {
        TxBlock tx = strip_block(tx_size, diagonal - (item & -n));
        const bool is_inside = tx.at.x >= 0 && is_within(tx.at, area.inside);
        tx.at.x = is_inside ? tx.at.x : 0;
        __global IntraChoice *choice = choice_at(frame, analysis, area, layer, tx.at);
        __local pixel *edge = scratch.edges + EDGE_RUNS * tx.at.y + EDGE_LEFT * n;
        __local pixel4 *row = &scratch.patch[1 + item][1 + tx.at.x / 4];
        IntraNeighbours around =
            intra_neighbours(frame, source, area.plane, area.origin + tx.at, n, tile_left);
        around.stride = 4 * PATCH_WORDS;
        LOCAL_BARRIER();
        if (!is_inside || choice->cost == NOT_TRIED)
            tx.tx_size = IDLE;
        else
            LOAD_EDGE(edge, (const __local pixel *)&scratch.patch[1 + tx.at.y][1 + tx.at.x / 4],
                      around, n, item - tx.at.y);
        LOCAL_BARRIER();

        if (tx.tx_size != IDLE) {
            const int mode =
                area.plane ? choice->uv_mode : choice->y_modes[z_index(tx.at >> 2 & 1)];
            const int dc =
                mode == DC_PRED ? dc_value(edge, n, around.has_above, around.has_left) : 0;
            const __global pixel4 *wanted = area_row(frame, source, area, tx.at.x);
            tx.type = intra_tx_type(frame, area.plane, tx_size, mode);
            for (int x = 0; x < samples_inside(area, tx); x += 4) {
                row[x / 4] = predict_intra4(edge, mode, n, dc, x, source_row(area) - tx.at.y);
                put_residual(&scratch.residual, coding, tx, x, wanted[x / 4], row[x / 4]);
            }
            extend_residual(&scratch.residual, area, tx);
        }
        const RdCosts costs = code_residual(&scratch.residual, coding, tx, true);
        if (tx.tx_size != IDLE && item == tx.at.y)
            atomic_add(&choice->luma_cost,
                       area.plane ? block_cost(frame, area, tx, min(costs.coded, costs.dropped))
                                  : skippable_cost(frame, area, tx, costs));
        if (costs.eob)
            clear_levels_past(&scratch.residual, coding, tx, costs.eob);
        else
            tx.tx_size = IDLE;
        decode_residual(&scratch.residual, coding, tx);
        for (int x = 0; x < samples_inside(area, tx); x += 4)
            row[x / 4] = add_residual(&scratch.residual, tx, x, row[x / 4]);
        diagonal += n;
    } while (diagonal <= last_diagonal);
}
