/* How residuals are coded: a work-group of AREA_SIZE work-items owns a AREA_SIZE x AREA_SIZE area of one plane.
 *
 * Work-item i owns row i of the tile. In one round it takes part in at most one transform block,
 * the n work-items of whose rows share that block: a row, a column and a run of its scan each.
 * Blocks of different sizes may share a round. The functions of transform.h and levels.h that hold
 * barriers are called by all work-items. */

#define TILE_BANDS (AREA_SIZE / 4)
#define VALUE_STRIDE (AREA_SIZE + 2) /* spreads a column over the banks of local memory */
#define CLASS_STRIDE (AREA_SIZE + 4)
#define ADST_COLUMNS 1
#define ADST_ROWS 2
#define IDLE (-1)
/* 32768 / sqrt(2): decoders' vector code goes wrong once a value inside the inverse passes it. */
#define SAFE_VALUE 23170
#define UNSAFE_PENALTY (1u << 30)

typedef struct {
    int plane, sb;
    int first_cell; /* among the superblock's 4x4 cells */
    int2 origin;    /* in samples of the plane */
    int2 inside;    /* how much of the tile lies in the grid */
} Tile;

/* A work-item's part in a round. */
typedef struct {
    int tx_size; /* or IDLE */
    int type;    /* ADST_* bits */
    int2 at;     /* of the transform block in the tile */
} Job;

typedef struct {
    /* Row i belongs to work-item i's block, from column 0 on whatever the block's position. */
    short values[AREA_SIZE][VALUE_STRIDE]; /* residual, then coefficients, then decoded residual */
    short levels[AREA_SIZE][VALUE_STRIDE];
    uchar classes[AREA_SIZE][CLASS_STRIDE]; /* of the plainly quantised levels, for token contexts */
    int run_change[AREA_SIZE], run_best[AREA_SIZE], run_eob[AREA_SIZE];
    /* By the band of four rows in which a block starts. */
    int scan_end[TILE_BANDS];
    uint energy[TILE_BANDS], peak[TILE_BANDS];
} Coder;

/* What stays the same for all of a tile's blocks. */
typedef struct {
    const __global Scans *scans;
    const __global Rates *rates;
    const __global Quantizer *quantizer;
    int is_chroma, is_inter;
    bool lossless;
} Coding;

/* Distortion plus lambda times rate, in 1/16 squared error. */
typedef struct { uint coded, dropped; int eob; } Outcome;

INLINE Tile tile_at(FramePointer frame, int sb, int index)
{
    Tile tile;
    tile.sb = sb;
    tile.plane = max(index - 3, 0);
    tile.first_cell = index * SB_CHROMA_CELLS;
    tile.origin =
        (tile.plane ? sb_position(frame, sb) : 2 * sb_position(frame, sb) + z_position(index))
        * AREA_SIZE;
    tile.inside = clamp(grid_samples(frame, tile.plane) - tile.origin, (int2)0, (int2)AREA_SIZE);
    return tile;
}

/* The unit under a sample of the tile, or the nearest one in the grid. */
INLINE int2 tile_unit(FramePointer frame, Tile tile, int2 at)
{
    return min((tile.origin + at) >> (tile.plane ? 2 : 3), grid_units(frame) - 1);
}

INLINE Coding tile_coding(FramePointer frame, const __global Scans *scans, Tile tile, bool is_inter)
{
    const Coding coding = {scans, &frame->rates, sb_quantizer(frame, tile.sb),
                           tile.plane != 0, is_inter, frame->lossless != 0};
    return coding;
}

INLINE int job_samples(Job job) { return job.tx_size == IDLE ? 0 : 4 << job.tx_size; }

/* The work-item's row, or the last one in the grid: overhanging blocks repeat their residual. */
INLINE int source_row(Tile tile) { return min((int)get_local_id(0), tile.inside.y - 1); }

INLINE int intra_tx_type(FramePointer frame, int plane, int tx_size, int mode)
{
    return plane || tx_size == TX_32X32 || frame->lossless ? 0 : mode2txfm_map[mode];
}
