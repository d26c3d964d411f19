/* Codes the residuals for good and adds them to the prediction: all inter blocks at once, then the
 * intra blocks as a wavefront of areas. Levels go to the superblock's SB_SAMPLES of `levels`, each
 * transform block at 16 times the index of its first cell. */

#include "base/arena.h"
#include "base/blocks.h"
#include "base/frame.h"
#include "base/intrinsics.h"
#include "base/pixel.h"
#include "base/planes.h"
#include "base/platform.h"
#include "base/schedule.h"
#include "base/wavefront.h"
#include "dsp/intra_predict.h"
#include "residual/area.h"
#include "residual/levels.h"
#include "residual/transform.h"
#include "residual/tx_choice.h"
#include "shared/kernel_records.h"

#define NO_BLOCK 0xff
#define NO_AREA (-1)
#define RETRIES 8 /* each shrinks a residual that overflows the inverse transform by 1 / RETRIES */

/* The transform blocks of an area that are still to do. */
typedef struct {
    uchar tx_sizes[AREA_CELLS][AREA_CELLS]; /* for each cell, or NO_BLOCK */
    uchar modes[AREA_CELLS][AREA_CELLS];
    uchar cursors[AREA_CELLS];              /* the first such cell of each row of cells */
    uint rows;                              /* one bit for each row of cells that has one */
} PendingBlocks;

INLINE int coded_tx_size(FramePointer frame, const __global Analysis *analysis,
                         const __global Block *block, int plane, int2 unit, bool intra)
{
    if ((block->reference == REF_INTRA) != intra)
        return NO_BLOCK;
    const int luma = intra ? block->tx_size
        : choose_tx_size(frame, &analysis->residuals[first_unit(block->size, unit)], block->size);
    return luma == DROP_RESIDUAL ? NO_BLOCK : plane_tx_size(plane, block->size, luma);
}

/* Moves the cursor of a row of cells on from cell `from`. The row's first work-item calls it. */
INLINE void advance_cursor(__local PendingBlocks *pending, int from)
{
    const int cell_row = own_item() / 4;
    while (from < AREA_CELLS && pending->tx_sizes[cell_row][from] == NO_BLOCK)
        from++;
    pending->cursors[cell_row] = from;
    if (from == AREA_CELLS)
        atomic_and(&pending->rows, ~(1u << cell_row));
}

/* Holds two barriers. */
INLINE void list_pending(FramePointer frame, __local PendingBlocks *pending,
                         const __global Analysis *analysis, const __global Block *blocks,
                         Area area, bool intra)
{
    const int item = get_local_id(0);
    for (int index = item; index < AREA_CELLS * AREA_CELLS; index += AREA_SIZE) {
        const int2 cell = raster_position(index, AREA_CELLS);
        const int2 unit = area_unit(frame, area, cell * 4);
        const __global Block *block = &blocks[unit_index(frame, unit)];
        const int tx_size = coded_tx_size(frame, analysis, block, area.plane, unit, intra);
        const bool is_coded =
            tx_size != NO_BLOCK && is_within(cell * 4 & -(4 << tx_size), area.inside);
        pending->tx_sizes[cell.y][cell.x] = is_coded ? tx_size : NO_BLOCK;
        pending->modes[cell.y][cell.x] =
            area.plane ? block->uv_mode : block->y_modes[z_index(cell & 1)];
    }
    if (item == 0)
        pending->rows = (1 << AREA_CELLS) - 1;
    LOCAL_BARRIER();
    if (item % 4 == 0)
        advance_cursor(pending, 0);
    LOCAL_BARRIER();
}

/* The next block on the work-item's row, if all its rows have reached it and, for intra, the
 * samples above it are final. */
INLINE TxBlock ready_block(FramePointer frame, const __local PendingBlocks *pending, int plane,
                           bool intra)
{
    const int cell_row = get_local_id(0) / 4, cursor = pending->cursors[cell_row];
    TxBlock tx = {IDLE, 0, (int2)0};
    if (cursor == AREA_CELLS)
        return tx;
    const int tx_size = pending->tx_sizes[cell_row][cursor];
    const int cells = 1 << tx_size, top = cell_row & -cells;
    const int above = cursor + cells + reads_above_right(plane, 4 * cursor, 4 * cells);
    bool is_ready = !intra || top == 0 || pending->cursors[top - 1] >= above;
    for (int other = top; other < top + cells; other++)
        is_ready &= pending->cursors[other] == cursor;
    if (is_ready) {
        tx.tx_size = tx_size;
        tx.type = intra ? intra_tx_type(frame, plane, tx_size, pending->modes[top][cursor]) : 0;
        tx.at = 4 * (int2)(cursor, top);
    }
    return tx;
}

typedef struct {
    ResidualScratch residual;
    PendingBlocks pending;
    pixel4 prediction[AREA_SIZE][AREA_SIZE / 4 + 1]; /* each work-item's own row */
    pixel edges[AREA_SIZE * EDGE_RUNS];
} ReconstructScratch;

INLINE void shrink_residual(__local ResidualScratch *residual, TxBlock tx, int attempt)
{
    __local coef *row = residual->values[get_local_id(0)];
    for (int x = 0; x < tx_samples(tx); x++)
        row[x] = row[x] * (RETRIES - attempt) / RETRIES;
}

/* Works through an area's pending blocks, of which there must be some. */
INLINE void reconstruct_area(FramePointer frame, __local ReconstructScratch *scratch,
                             const __global Scans *scans, const __global pixel *source,
                             volatile __global pixel *picture, __global Analysis *analysis,
                             __global quantised *levels, Area area, bool intra)
{
    const int item = get_local_id(0);
    const int tile_left = tile_start(frame, sb_position(frame, area.sb).x);
    const int row_offset =
        sample_offset(frame, area.plane, area.origin + (int2)(0, source_row(area)));
    const CodingParams coding = area_coding(frame, scans, area, !intra);
    __local pixel4 *prediction = scratch->prediction[item];
    int attempt = 0;
    uint quarter_bits = 0;
    do {
        TxBlock tx = ready_block(frame, &scratch->pending, area.plane, intra);
        const int n = tx_samples(tx), words = min(n, area.inside.x - tx.at.x) / 4;
        const __global pixel4 *wanted = (const __global pixel4 *)(source + row_offset + tx.at.x);
        volatile __global pixel4 *out =
            (volatile __global pixel4 *)(picture + row_offset + tx.at.x);
        __local pixel *edge = scratch->edges + EDGE_RUNS * tx.at.y + EDGE_LEFT * n;
        const IntraNeighbours around =
            intra_neighbours(frame, picture, area.plane, area.origin + tx.at, n, tile_left);
        if (intra && n)
            load_edge(edge, around, n, item - tx.at.y);
        FULL_BARRIER();

        const int mode = scratch->pending.modes[tx.at.y / 4][tx.at.x / 4];
        const int dc = intra && n && mode == DC_PRED
            ? dc_value(edge, n, around.has_above, around.has_left) : 0;
        for (int i = 0; i < words; i++) {
            prediction[i] = intra
                ? predict_intra4(edge, mode, n, dc, 4 * i, source_row(area) - tx.at.y)
                : ((const __global pixel4 *)out)[i];
            put_residual(&scratch->residual, coding, tx, 4 * i, wanted[i], prediction[i]);
        }
        extend_residual(&scratch->residual, area, tx);
        if (attempt)
            shrink_residual(&scratch->residual, tx, attempt);
        int eob = code_residual(&scratch->residual, coding, tx, true).eob;
        eob = choose_levels_again(&scratch->residual, coding, tx, eob, frame->tools.level_passes);
        const int cell = area.first_cell + z_index(tx.at / 4);
        if (eob)
            quarter_bits += store_levels(&scratch->residual, coding, tx, eob, levels + 16 * cell);

        TxBlock decoding = tx;
        if (!eob || coding.lossless)
            decoding.tx_size = IDLE;
        const bool is_safe = decode_residual(&scratch->residual, coding, decoding);
        if (n && is_safe) {
            for (int i = 0; i < words && item < area.inside.y && (intra || eob); i++)
                out[i] = coding.lossless ? wanted[i]
                    : eob ? add_residual(&scratch->residual, tx, 4 * i, prediction[i])
                          : prediction[i];
            if (item == tx.at.y)
                analysis->eobs[cell] = eob;
            if (item % 4 == 0)
                advance_cursor(&scratch->pending, (tx.at.x + n) / 4);
        }
        attempt = is_safe ? 0 : attempt + 1;
        FULL_BARRIER();
    } while (scratch->pending.rows);
    if (quarter_bits)
        atomic_add(&analysis->estimated_bits, (quarter_bits + 2) / 4);
}

/* A work-group owns an area. `picture` must hold the inter prediction, and trial_blocks must be
 * finished. */
__kernel GROUP_SIZE(AREA_SIZE)
void reconstruct_inter(FramePointer restrict jobs, Arena arena, const __global Scans *scans)
{
    __local ReconstructScratch scratch;
    FramePointer frame = OWN_JOB(jobs);
    if (is_spare_group(frame, AREAS_PER_SB))
        return;
    const __global pixel *source = IN_ARENA(pixel, arena, frame->source);
    __global pixel *picture = IN_ARENA(pixel, arena, frame->target);
    const __global Block *blocks = IN_ARENA(Block, arena, frame->workspace.blocks);
    __global Analysis *analyses = IN_ARENA(Analysis, arena, frame->workspace.analyses);
    __global quantised *levels = IN_ARENA(quantised, arena, frame->workspace.levels);

    const Area area =
        area_at(frame, get_group_id(0) / AREAS_PER_SB, get_group_id(0) % AREAS_PER_SB);
    list_pending(frame, &scratch.pending, &analyses[area.sb], blocks, area, false);
    if (scratch.pending.rows)
        reconstruct_area(frame, &scratch, scans, source, picture, &analyses[area.sb],
                         levels + (size_t)area.sb * SB_SAMPLES, area, false);
    LAST_BARRIER();
}

/* The area that a work-item's cell on the top or left edge reads intra samples from, or NO_AREA.
 * Each such cell reads the cell beside it and the one before that. */
INLINE int needed_area(FramePointer frame, const __local PendingBlocks *pending,
                       const __global Block *blocks, Area area)
{
    const int item = get_local_id(0), cell = item % AREA_CELLS, along = 4 * cell - (item >> 3 & 1);
    const bool is_top = item < AREA_SIZE / 2;
    const int2 inside = is_top ? (int2)(cell, 0) : (int2)(0, cell);
    const int2 outside = is_top ? (int2)(along, -1) : (int2)(-1, along);
    const int2 at = area.origin + outside, extent = plane_extent(area.plane, SB_SIZE);
    if (at.y < 0 || at.x < tile_start(frame, area.origin.x / extent.x) * extent.x
        || pending->tx_sizes[inside.y][inside.x] == NO_BLOCK
        || blocks[unit_index(frame, area_unit(frame, area, outside))].reference != REF_INTRA)
        return NO_AREA;
    const int2 clamped = min(at, grid_samples(frame, area.plane) - 1);
    return sb_index(frame, clamped / extent) * AREAS_PER_SB + area_index(area.plane, clamped);
}

/* A work-group owns one area from `order`, which lists them by anti-diagonal. A step's are those
 * from `first` on. `rounds` have gone before, and each `iteration` over the frame has a flag of its
 * own. All inter blocks must be reconstructed. */
__kernel CROWDED_GROUP_SIZE(AREA_SIZE) MANY_REGISTERS
void reconstruct_intra(FramePointer restrict jobs, Arena arena, const __global Scans *scans,
                       const __global int *order, int schedule, int first, int rounds,
                       int iteration)
{
    __local ReconstructScratch scratch;
    __local int task, is_blocked;
    FramePointer frame = OWN_JOB(jobs);
    const __global pixel *source = IN_ARENA(pixel, arena, frame->source);
    volatile __global pixel *picture = IN_ARENA(pixel, arena, frame->target);
    const __global Block *blocks = IN_ARENA(Block, arena, frame->workspace.blocks);
    __global Analysis *analyses = IN_ARENA(Analysis, arena, frame->workspace.analyses);
    __global quantised *levels = IN_ARENA(quantised, arena, frame->workspace.levels);
    volatile __global uint *tickets = IN_ARENA(uint, arena, frame->workspace.tickets);
    volatile __global uint *progress = IN_ARENA(uint, arena, frame->workspace.intra_progress);

    const int item = get_local_id(0);
    if (item == 0) {
        const int listed = order[schedule == WAITING ? take_ticket(tickets, get_num_groups(0))
                                                     : first + get_group_id(0)];
        const int sb = scheduled_sb(frame, listed / AREAS_PER_SB);
        task = sb == NO_SUPERBLOCK ? NO_AREA : sb * AREAS_PER_SB + listed % AREAS_PER_SB;
        is_blocked = false;
    }
    LOCAL_BARRIER();
    if (task == NO_AREA)
        return;
    const Area area = area_at(frame, task / AREAS_PER_SB, task % AREAS_PER_SB);
    if (progress_after(progress, task, rounds)) {
        if (schedule == IN_ROUND && item == 0)
            note_progress(progress, task, rounds, true);
        return;
    }
    list_pending(frame, &scratch.pending, &analyses[area.sb], blocks, area, true);

    const int needed =
        schedule == IN_STEP ? NO_AREA : needed_area(frame, &scratch.pending, blocks, area);
    if (needed != NO_AREA && schedule == WAITING)
        await_progress(frame, &progress[needed], 1 << iteration);
    else if (needed != NO_AREA && !progress_after(progress, needed, rounds))
        atomic_or(&is_blocked, true);
    const bool is_empty = !scratch.pending.rows;
    FULL_BARRIER();
    if (schedule == IN_ROUND && item == 0)
        note_progress(progress, task, rounds, !is_blocked);
    if (is_empty || is_blocked)
        return;
    reconstruct_area(frame, &scratch, scans, source, picture, &analyses[area.sb],
                     levels + (size_t)area.sb * SB_SAMPLES, area, true);
    if (schedule == WAITING && item == 0)
        publish_progress(frame, &progress[task], 1 << iteration);
    LAST_BARRIER();
}
