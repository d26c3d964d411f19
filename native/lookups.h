/* Tables derived from the format's own. */
#pragma once

#include "alphabet.h"
#include "boolcoder.h"

/* Costs are in 1/4096 bit: fine enough to tell a probability of 254 from one of 255. */
enum { COST_SHIFT = 12, COST_ONE_BIT = 1 << COST_SHIFT };

/* One binary decision: twice the slot of its probability, plus its value. */
typedef uint16_t Bin;

/* The way from a tree's root to one symbol, as bins whose slots count from the root's. */
enum { MAX_PATH = 8 };
typedef struct {
    Bin steps[MAX_PATH];
    int length;
} Path;

/* A stretch of a scan. Each step's context comes from two earlier steps, its neighbours. */
enum { STRETCH = 16, NO_NEIGHBOUR = UINT8_MAX };
typedef struct {
    _Alignas(CACHE_LINE) uint8_t neighbours[2][STRETCH]; /* counted from first_neighbour */
    /* Twice its band's first set, plus one. With the neighbours' energies it is twice its set. */
    uint8_t doubled_sets[STRETCH];
    uint32_t first_neighbour, span; /* all neighbours lie among so many steps from that one on */
} Stretch;

/* A bit for each column of a superblock's cells, those of Y, U and V in turn, and then from
 * FIRST_ROW_LINE on the same for each row. */
typedef uint64_t Lines;
enum { SB_SIDE_CELLS = 16, FIRST_ROW_LINE = 32 };

/* The first cells of a block's transform blocks in coding order, were it in the superblock's
 * corner. Luma's start at bounds[0], chroma's at bounds[1], and they end at bounds[2]. */
typedef struct {
    const uint16_t *bounds[3];
} Cover;
enum { COVER_CELLS = 1383 };

enum { SCAN_DEFAULT, SCAN_ROW, SCAN_COLUMN, SCAN_KINDS };
enum { MAX_LEVELS = 1024, TOKENS = TOKEN_CAT6 + 1 };
enum { EXTRA_BIT_COUNT, SMALLEST_MAGNITUDE }; /* the columns of extra_bits */

/* A token's bins are bins + set * strides, where the set counts from its transform size's first. */
typedef Bin EightBins __attribute__((vector_size(MAX_PATH * sizeof(Bin))));
typedef struct {
    EightBins bins, strides;
} Leaf;

typedef struct {
    uint16_t cost[256][2]; /* [probability][bit] */
    /* [probability of more than one][token from 2]: the tail, and one bit for each extra bit. */
    int32_t tail_cost[256][TOKENS];
    Path intra_mode[INTRA_MODES], partition[PARTITIONS], inter_mode[INTER_MODES], filter[FILTERS];
    Path segment[SEGMENTS], mv_joint[4], mv_class[MV_CLASSES], mv_fraction[4], tail[TOKENS];
    /* Each has a blank stretch after its end. */
    Stretch small_scans[TX_32X32][SCAN_KINDS][256 / STRETCH + 1];
    Stretch largest_scan[MAX_LEVELS / STRETCH + 1];
    const Stretch *scans[TX_SIZES][SCAN_KINDS];
    Lines tx_lines[TX_SIZES][SB_CELLS];  /* that a transform block lies on, by its first cell */
    uint32_t unit_lines[SB_UNITS + 1];   /* the columns of all planes in so many units */
    Cover covers[BLOCK_SIZES][TX_SIZES]; /* by luma's transform size */
    uint16_t cover_cells[COVER_CELLS];
    Leaf leaves[TX_SIZES * LEAF_ROOM];
    EightBins mode_bins[SYMBOLS - TOKEN_SYMBOLS];
    uint8_t lengths[SYMBOLS]; /* in bins */
} Lookups;

/* The first call in a process makes them, and they never change. */
const Lookups *vp9w_lookups(void);

static inline int side_cells(int plane) { return SB_UNITS << (plane == 0); }

/* The index of a cell among the superblock's. */
static inline size_t cell_at(int plane, size_t y, size_t x)
{
    static const uint16_t first[PLANES] = {0, SB_LUMA_CELLS, SB_LUMA_CELLS + SB_CHROMA_CELLS};
    static const uint8_t z_order[SB_SIDE_CELLS] = {0,  1,  4,  5,  16, 17, 20, 21,
                                                   64, 65, 68, 69, 80, 81, 84, 85};
    return first[plane] + z_order[x] + 2u * z_order[y];
}

/* The column of an index in Z-order, among 8 by 8. That of half the index is its row. */
static inline int z_column(unsigned index)
{
    static const uint8_t of_even_bits[] = {0, 1, [4] = 2, 3, [16] = 4, 5, [20] = 6, 7};
    return of_even_bits[index & 0x15];
}

static inline int plane_tx_size(int plane, int block_size, int luma_tx_size)
{
    return plane == 0 ? luma_tx_size : uv_txsize_lookup[block_size][luma_tx_size];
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
