/* How residuals are coded: a work-group of AREA_SIZE work-items owns an area of one plane.
 *
 * Work-item i owns row i of the area. In one round it takes part in at most one transform block,
 * the n work-items of whose rows share that block: a row, a column and a run of its scan each.
 * Blocks of different sizes may share a round. The functions of transform.h and levels.h that hold
 * barriers are called by all work-items. */
#pragma once

#include "base/blocks.h"
#include "base/frame.h"
#include "base/intrinsics.h"
#include "base/pixel.h"
#include "base/planes.h"
#include "base/platform.h"
#include "base/wide.h"
#include "generated/tables.h"
#include "shared/kernel_records.h"

#define AREA_CELLS (AREA_SIZE / 4) /* along a side */
/* A word more in each row spreads a column over the banks of local memory. */
#define VALUE_STRIDE (AREA_SIZE + 4 / (int)sizeof(coef))
#define LEVEL_STRIDE (AREA_SIZE + 2)
#define CLASS_STRIDE (AREA_SIZE + 4)
#define ADST_COLUMNS 1
#define ADST_ROWS 2
#define IDLE (-1)
#define UNSAFE_PENALTY ((uwide)1 << (30 + 2 * EXTRA_BITS))

typedef struct {
    int plane, sb;
    int first_cell; /* among the superblock's cells */
    int2 origin;    /* in samples of the plane */
    int2 inside;    /* how much of the area lies in the grid */
} Area;

/* The transform block that a work-item shares in a round. */
typedef struct {
    int tx_size; /* or IDLE */
    int type;    /* ADST_* bits */
    int2 at;     /* of the transform block in the area */
} TxBlock;

typedef struct {
    /* Row i belongs to work-item i's block, from column 0 on whatever the block's position. */
    coef values[AREA_SIZE][VALUE_STRIDE]; /* residual, then coefficients, then decoded residual */
    quantised levels[AREA_SIZE][LEVEL_STRIDE];
    uchar classes[AREA_SIZE][CLASS_STRIDE]; /* of plainly quantised levels, for token contexts */
    wide run_change[AREA_SIZE], run_best[AREA_SIZE];
    int run_eob[AREA_SIZE];
    /* By the row of cells in which a block starts. */
    int scan_end[AREA_CELLS];
    WideSum energy[AREA_CELLS];
    uint peak[AREA_CELLS];
} ResidualScratch;

/* What stays the same for all of an area's blocks. */
typedef struct {
    const __global Scans *scans;
    const __global Rates *rates;
    const __global Quantizer *quantizer;
    int is_chroma, is_inter;
    bool lossless;
} CodingParams;

/* Distortion plus lambda times rate, in 1/16 squared error. */
typedef struct { uwide coded, dropped; int eob; } RdCosts;

INLINE Area area_at(FramePointer frame, int sb, int index)
{
    Area area;
    area.sb = sb;
    area.plane = area_plane(index);
    area.first_cell = index * CELLS_PER_AREA;
    const int2 within = area_position(index) * AREA_SIZE;
    area.origin = sb_position(frame, sb) * plane_extent(area.plane, SB_SIZE) + within;
    area.inside = clamp(grid_samples(frame, area.plane) - area.origin, (int2)0, (int2)AREA_SIZE);
    return area;
}

/* The unit under a sample of the area, or the nearest one in the grid. */
INLINE int2 area_unit(FramePointer frame, Area area, int2 at)
{
    return min((area.origin + at) >> (3 - subsampling(area.plane)), grid_units(frame) - 1);
}

INLINE CodingParams area_coding(FramePointer frame, const __global Scans *scans, Area area,
                                bool is_inter)
{
    const CodingParams coding = {scans, &frame->rates, sb_quantizer(frame, area.sb),
                                 area.plane != 0, is_inter, frame->lossless != 0};
    return coding;
}

INLINE int tx_samples(TxBlock tx) { return tx.tx_size == IDLE ? 0 : 4 << tx.tx_size; }

/* The work-item's row, or the last one in the grid: overhanging blocks repeat their residual. */
INLINE int source_row(Area area) { return min(own_item(), area.inside.y - 1); }

INLINE int intra_tx_type(FramePointer frame, int plane, int tx_size, int mode)
{
    return plane || tx_size == TX_32X32 || frame->lossless ? 0 : mode2txfm_map[mode];
}
