#include "lookups.h"

#include <assert.h>
#include <pthread.h>

#include "symbols.h"

/* -log2(chance / 256) by repeated squaring: integers give the same bytes on every machine. */
static uint16_t cost_of_chance(uint32_t chance)
{
    int whole = 31 - __builtin_clz(chance);
    uint64_t mantissa = (uint64_t)chance << (30 - whole);
    int logarithm = whole;
    for (int bit = 0; bit <= COST_SHIFT; bit++) {
        mantissa = mantissa * mantissa >> 30;
        int carry = (int)(mantissa >> 31);
        mantissa >>= carry;
        logarithm = 2 * logarithm + carry;
    }
    return (uint16_t)(8 * COST_ONE_BIT - (logarithm + 1) / 2);
}

static void trace_from(Path *paths, const int8_t (*tree)[2], int node, Path way)
{
    way.length++;
    for (int bit = 0; bit < 2; bit++) {
        way.steps[way.length - 1] = (Bin)(2 * node + bit);
        int next = tree[node][bit];
        if (next > 0)
            trace_from(paths, tree, next / 2, way);
        else
            paths[-next] = way;
    }
}

static void trace(Path *paths, const int8_t (*tree)[2])
{
    trace_from(paths, tree, 0, (Path){.length = 0});
}

static int position_in_scan(int tx_size, int kind, int index)
{
    static const uint8_t *const scans[TX_32X32][SCAN_KINDS] = {
        {default_scan_4x4, row_scan_4x4, col_scan_4x4},
        {default_scan_8x8, row_scan_8x8, col_scan_8x8},
        {default_scan_16x16, row_scan_16x16, col_scan_16x16},
    };
    return tx_size == TX_32X32 ? default_scan_32x32[index] : scans[tx_size][kind][index];
}

/* The positions whose energies give the context of any position but the first. */
static void find_neighbours(int neighbours[2], int side, int kind, int position)
{
    const bool in_top_row = position < side, in_first_column = position % side == 0;
    int above = position - side, left = position - 1;
    if (in_top_row || (kind == SCAN_ROW && !in_first_column))
        above = left;
    else if (in_first_column || kind == SCAN_COLUMN)
        left = above;
    neighbours[0] = above;
    neighbours[1] = left;
}

static void init_stretch(Stretch *stretch, int tx_size, int kind, int first,
                         const uint16_t *index_at)
{
    const uint8_t *bands = tx_size == TX_4X4 ? coefband_4x4 : coefband_8x8plus;
    int neighbours[STRETCH][2], lowest = MAX_LEVELS, highest = 0;
    for (int step = first == 0; step < STRETCH; step++) {
        int *pair = neighbours[step];
        find_neighbours(pair, 4 << tx_size, kind, position_in_scan(tx_size, kind, first + step));
        for (int i = 0; i < 2; i++) {
            pair[i] = index_at[pair[i]];
            lowest = imin(lowest, pair[i]);
            highest = imax(highest, pair[i]);
        }
    }
    stretch->first_neighbour = (uint32_t)lowest;
    stretch->span = (uint32_t)(highest + 1 - lowest);
    assert(stretch->span <= INT8_MAX);
    for (int step = 0; step < STRETCH; step++) {
        for (int i = 0; i < 2; i++)
            stretch->neighbours[i][step] =
                first + step ? (uint8_t)(neighbours[step][i] - lowest) : NO_NEIGHBOUR;
        stretch->doubled_sets[step] = (uint8_t)(2 * COEF_CONTEXTS * bands[first + step] + 1);
    }
}

static void init_scan(Stretch *stretches, int tx_size, int kind)
{
    const int count = 16 << 2 * tx_size;
    uint16_t index_at[MAX_LEVELS];
    for (int index = 0; index < count; index++)
        index_at[position_in_scan(tx_size, kind, index)] = (uint16_t)index;
    for (int first = 0; first < count; first += STRETCH)
        init_stretch(&stretches[first / STRETCH], tx_size, kind, first, index_at);
}

static void init_scans(Lookups *lookups)
{
    init_scan(lookups->largest_scan, TX_32X32, SCAN_DEFAULT);
    for (int kind = 0; kind < SCAN_KINDS; kind++) {
        for (int tx_size = TX_4X4; tx_size < TX_32X32; tx_size++) {
            init_scan(lookups->small_scans[tx_size][kind], tx_size, kind);
            lookups->scans[tx_size][kind] = lookups->small_scans[tx_size][kind];
        }
        lookups->scans[TX_32X32][kind] = lookups->largest_scan;
    }
}

static void init_tx_lines(Lines *lines, int tx_size, int plane)
{
    const int step = 1 << tx_size, first = plane ? SB_SIDE_CELLS + (plane - 1) * SB_UNITS : 0;
    const Lines side = (((Lines)1 << step) - 1) << first;
    for (int y = 0; y < side_cells(plane); y += step)
        for (int x = 0; x < side_cells(plane); x += step)
            lines[cell_at(plane, y, x)] = side << x | side << (FIRST_ROW_LINE + y);
}

static void init_lines(Lookups *lookups)
{
    for (int tx_size = TX_4X4; tx_size < TX_SIZES; tx_size++)
        for (int plane = 0; plane < PLANES; plane++)
            init_tx_lines(lookups->tx_lines[tx_size], tx_size, plane);
    for (int unit = 0; unit < SB_UNITS; unit++) {
        Lines lines = lookups->unit_lines[unit];
        for (int plane = 0; plane < PLANES; plane++) {
            const int tx_size = plane ? TX_4X4 : TX_8X8;
            lines |= lookups->tx_lines[tx_size][cell_at(plane, 0, unit << tx_size)];
        }
        lookups->unit_lines[unit + 1] = (uint32_t)lines;
    }
}

static uint16_t *list_cells(uint16_t *out, int plane, int size, int luma_tx_size)
{
    const int step = 1 << plane_tx_size(plane, size, luma_tx_size), is_luma = plane == 0;
    for (int y = 0; y < num_8x8_blocks_high_lookup[size] << is_luma; y += step)
        for (int x = 0; x < num_8x8_blocks_wide_lookup[size] << is_luma; x += step)
            *out++ = (uint16_t)cell_at(plane, y, x);
    return out;
}

static void init_covers(Lookups *lookups)
{
    uint16_t *luma = lookups->cover_cells;
    for (int size = 0; size < BLOCK_SIZES; size++)
        for (int tx_size = TX_4X4; tx_size <= max_txsize_lookup[size]; tx_size++) {
            uint16_t *chroma = list_cells(luma, 0, size, tx_size);
            uint16_t *end = list_cells(list_cells(chroma, 1, size, tx_size), 2, size, tx_size);
            lookups->covers[size][tx_size] = (Cover){{luma, chroma, end}};
            luma = end;
        }
    assert(luma == lookups->cover_cells + COVER_CELLS);
}

static void init_tail_costs(Lookups *lookups)
{
    for (int token = 2; token < TOKENS; token++) {
        const Path *path = &lookups->tail[token];
        int extra = token < TOKEN_CAT1 ? 0 : extra_bits[token - TOKEN_CAT1][EXTRA_BIT_COUNT];
        for (int probability = 1; probability < 256; probability++)
            lookups->tail_cost[probability][token] =
                cost_of_bins(lookups, pareto_table[probability - 1], path->steps, path->length) +
                extra * COST_ONE_BIT;
    }
}

static Lookups shared_lookups;

static void init_lookups(void)
{
    Lookups *lookups = &shared_lookups;
    for (uint32_t probability = 1; probability < 256; probability++) {
        lookups->cost[probability][0] = cost_of_chance(probability);
        lookups->cost[probability][1] = cost_of_chance(256 - probability);
    }

    trace(lookups->intra_mode, intra_mode_tree);
    trace(lookups->partition, partition_tree);
    trace(lookups->inter_mode, inter_mode_tree);
    trace(lookups->filter, interp_filter_tree);
    trace(lookups->segment, segment_tree);
    trace(lookups->mv_joint, mv_joint_tree);
    trace(lookups->mv_class, mv_class_tree);
    trace(lookups->mv_fraction, mv_fr_tree);
    trace(lookups->tail, token_tail_tree);
    init_tail_costs(lookups);
    vp9w_init_symbols(lookups);

    init_scans(lookups);
    init_lines(lookups);
    init_covers(lookups);
}

const Lookups *vp9w_lookups(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, init_lookups);
    return &shared_lookups;
}
