/* Chooses the intra mode of a transform block by coding it with each, into the frame's picture.
 *
 * A work-group has INTRA_ROWS rows of AREA_SIZE work-items. Each row works as area.h says, but its
 * blocks are the same one under different modes. The rows share luma's modes, or else take a chroma
 * plane each. */
#pragma once

#include "analyse/cost.h"
#include "analyse/trial_costs.h"
#include "base/frame.h"
#include "base/intrinsics.h"
#include "base/pixel.h"
#include "base/platform.h"
#include "dsp/intra_predict.h"
#include "residual/area.h"
#include "residual/levels.h"
#include "residual/transform.h"
#include "shared/kernel_records.h"

#define ANY_MODE INTRA_MODE_MASK

typedef struct {
    ResidualScratch residual;
    pixel4 prediction[AREA_SIZE][AREA_SIZE / 4 + 1]; /* each work-item's own line */
    pixel edge[AREA_SIZE * EDGE_RUNS];
} RowScratch;

typedef struct {
    RowScratch rows[INTRA_ROWS];
    uint costs[INTRA_MODES];
} ModeScratch;

typedef struct {
    FramePointer frame;
    Arena arena;
    const __global Scans *scans;
    __local ModeScratch *scratch;
    int sb, tile_left;
} IntraArgs;

/* A transform block, as an area that holds nothing else. */
INLINE Area lone_area(IntraArgs args, bool is_chroma, int2 at, int n)
{
    const int plane = is_chroma ? 1 + get_local_id(1) : 0;
    const Area area = {plane, args.sb, 0, at, min(grid_samples(args.frame, plane) - at, (int2)n)};
    return area;
}

/* Line `y` of such an area, in the picture at an offset into the arena. */
INLINE __global pixel4 *line_in(IntraArgs args, ulong picture, Area area, int y)
{
    return (__global pixel4 *)(IN_ARENA(pixel, args.arena, picture)
                               + sample_offset(args.frame, area.plane, area.origin + (int2)(0, y)));
}

INLINE IntraNeighbours neighbours_of(IntraArgs args, Area area, int n)
{
    return intra_neighbours(args.frame, IN_ARENA(pixel, args.arena, args.frame->target), area.plane,
                            area.origin, n, args.tile_left);
}

INLINE void predict_line(IntraArgs args, CodingParams coding, Area area, TxBlock tx, int mode)
{
    __local RowScratch *own = &args.scratch->rows[get_local_id(1)];
    const int item = own_item(), n = tx_samples(tx);
    const int y = min(item - tx.at.y, area.inside.y - 1);
    const __local pixel *edge = own->edge + EDGE_LEFT * n;
    const __global pixel4 *wanted = line_in(args, args.frame->source, area, y);
    const IntraNeighbours around = neighbours_of(args, area, n);
    const int dc = mode == DC_PRED ? dc_value(edge, n, around.has_above, around.has_left) : 0;
    for (int i = 0; i < area.inside.x / 4; i++) {
        own->prediction[item][i] = predict_intra4(edge, mode, n, dc, 4 * i, y);
        put_residual(&own->residual, coding, tx, 4 * i, wanted[i], own->prediction[item][i]);
    }
    extend_residual(&own->residual, area, tx);
}

/* Writes what a decoder makes of the block, unless that is idle. Holds barriers. */
INLINE void reconstruct_line(IntraArgs args, CodingParams coding, Area area, TxBlock tx, int eob)
{
    __local RowScratch *own = &args.scratch->rows[get_local_id(1)];
    const int item = own_item(), y = item - tx.at.y;
    const int words = tx.tx_size != IDLE && y < area.inside.y ? area.inside.x / 4 : 0;
    eob = choose_levels_again(&own->residual, coding, tx, tx.tx_size == IDLE ? 0 : eob,
                              args.frame->tools.level_passes);
    if (eob)
        clear_levels_past(&own->residual, coding, tx, eob);
    else
        tx.tx_size = IDLE;
    decode_residual(&own->residual, coding, tx);
    __global pixel4 *out = line_in(args, args.frame->target, area, y);
    for (int i = 0; i < words; i++)
        out[i] = eob ? add_residual(&own->residual, tx, 4 * i, own->prediction[item][i])
                     : own->prediction[item][i];
}

/* Codes the block at `at` of luma, or of both chroma planes, with the given mode or with ANY_MODE.
 * `rate` is that of naming the mode that has the work-item's number. Returns the cost above
 * INTRA_MODE_BITS of the mode. */
INLINE uint code_intra_block(IntraArgs args, bool is_chroma, int2 at, int tx_size, int given,
                             uint rate)
{
    __local ModeScratch *scratch = args.scratch;
    __local RowScratch *own = &scratch->rows[get_local_id(1)];
    const int item = own_item(), log2_n = 2 + tx_size, n = 1 << log2_n;
    const Area area = lone_area(args, is_chroma, at, n);
    FULL_BARRIER();
    if (item < n)
        load_edge(own->edge + EDGE_LEFT * n, neighbours_of(args, area, n), n, item);
    if (item < INTRA_MODES && get_local_id(1) == 0)
        scratch->costs[item] = rate;
    LOCAL_BARRIER();

    const CodingParams coding = area_coding(args.frame, args.scans, area, false);
    const int place = (item + (is_chroma ? 0 : AREA_SIZE * get_local_id(1))) >> log2_n;
    const int at_once = (is_chroma ? 1 : INTRA_ROWS) * AREA_SIZE >> log2_n;
    const int end = given == ANY_MODE ? INTRA_MODES : given + 1;
    int first = given == ANY_MODE ? 0 : given;
    uint best = UINT_MAX;
    do {
        const int mode = first + place;
        TxBlock tx = strip_block(tx_size, 0);
        if (mode < end) {
            tx.type = intra_tx_type(args.frame, area.plane, tx_size, mode);
            predict_line(args, coding, area, tx, mode);
        } else {
            tx.tx_size = IDLE;
        }
        const RdCosts costs = code_residual(&own->residual, coding, tx, true);
        const TxBlock in_area = {tx_size, 0, (int2)0};
        if (mode < end && item == tx.at.y)
            atomic_add(&scratch->costs[mode], block_cost(args.frame, area, in_area, costs.coded));
        LOCAL_BARRIER();

        for (int each = first; each < min(first + at_once, end); each++)
            best = min(best, scratch->costs[each] << INTRA_MODE_BITS | each);
        if (mode != (best & INTRA_MODE_MASK))
            tx.tx_size = IDLE;
        reconstruct_line(args, coding, area, tx, costs.eob);
    } while ((first += at_once) < end);
    return best;
}
