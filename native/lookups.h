/* Tables derived from the format's own when a writer is opened. */
#pragma once

#include "lanes.h"
#include "shared.h"

/* Costs are in 1/4096 bit: fine enough to tell a probability of 254 from one of 255. */
enum { COST_SHIFT = 12, COST_ONE_BIT = 1 << COST_SHIFT };

/* The way from a tree's root to one symbol, as bins whose slots count from the root's. */
enum { MAX_PATH = 8 };
typedef struct {
    Bin steps[MAX_PATH];
    int length;
} Path;

/* One step of a scan. The neighbours are scan indices, not positions. */
typedef struct {
    uint16_t neighbours[2];
    /* Twice its band's first set, plus one. With the neighbours' energies it is twice its set. */
    _Alignas(4) uint16_t doubled_set;
} ScanStep;

enum { SB_SIDE_CELLS = 16, SIDE_OCTAVES = 5 };

/* Where a transform block lies in its superblock's plane, in cells and as a bit for each. */
typedef struct {
    uint8_t x, y, end_x, end_y;
    uint16_t columns, rows;
} Spot;

/* The transform blocks that cover a block, in coding order, as cells from the block's first. */
typedef struct {
    const uint8_t *offsets, *end;
} Cover;

enum { SCAN_DEFAULT, SCAN_ROW, SCAN_COLUMN, SCAN_KINDS };
enum { MAX_LEVELS = 1024, MV_CLASSES = 11, TOKENS = TOKEN_CAT6 + 1 };
enum { EXTRA_BIT_COUNT, SMALLEST_MAGNITUDE }; /* the columns of extra_bits */

/* A small level's bins are bins + set * strides, for its set of probabilities. Large levels
 * share the entries of plus and minus LARGE_LEVEL, whose length is 0. */
enum { LARGE_LEVEL = 7 };
typedef Bin EightBins __attribute__((vector_size(8 * sizeof(Bin))));
typedef struct {
    EightBins bins, strides;
    size_t length;
} SmallLevel;

typedef struct {
    uint16_t cost[256][2]; /* [probability][bit] */
    /* [probability of more than one][token from 2]: the tail, and one bit for each extra bit. */
    int32_t tail_cost[256][TOKENS];
    Path intra_mode[INTRA_MODES], partition[PARTITIONS], inter_mode[INTER_MODES], filter[FILTERS];
    Path segment[SEGMENTS], mv_joint[4], mv_class[MV_CLASSES], mv_fraction[4], tail[TOKENS];
    /* Each has a blank step after its end. */
    ScanStep small_scans[TX_32X32][SCAN_KINDS][256 + 1], largest_scan[MAX_LEVELS + 1];
    const ScanStep *scans[TX_SIZES][SCAN_KINDS];
    Spot spots[TX_SIZES][SB_LUMA_CELLS];   /* by first cell */
    Cover covers[2][BLOCK_SIZES][TX_SIZES]; /* [luma] */
    uint8_t rasters[TX_SIZES][SIDE_OCTAVES][SB_LUMA_CELLS]; /* behind the covers, by width */
    SmallLevel small_levels[2 * LARGE_LEVEL + 1][2]; /* [lowest first][may end before it] */
    LaneCoder lane_coder;
} Lookups;

void vp9w_init_lookups(Lookups *lookups);

/* The index of a plane's cell. */
static inline size_t z_order(size_t y, size_t x)
{
    static const uint8_t spread[SB_SIDE_CELLS] = {0,  1,  4,  5,  16, 17, 20, 21,
                                                  64, 65, 68, 69, 80, 81, 84, 85};
    return spread[x] + 2u * spread[y];
}

static inline int cost_of_bins(const Lookups *lookups, const uint8_t *probabilities,
                               const Bin *bins, ptrdiff_t count)
{
    int cost = 0;
    for (ptrdiff_t i = 0; i < count; i++)
        cost += lookups->cost[probabilities[bins[i] >> 1]][bins[i] & 1];
    return cost;
}

static inline int64_t cost_of_counts(const Lookups *lookups, const uint32_t count[2],
                                     int probability)
{
    const uint16_t *cost = lookups->cost[probability];
    return (int64_t)count[0] * cost[0] + (int64_t)count[1] * cost[1];
}
