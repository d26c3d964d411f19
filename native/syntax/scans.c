#include "syntax/scans.h"

#include <assert.h>

#include "base/system.h"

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

static void init_group(ScanGroup *group, int tx_size, int kind, int first, const uint16_t *index_at)
{
    const uint8_t *bands = tx_size == TX_4X4 ? coefband_4x4 : coefband_8x8plus;
    int neighbours[SCAN_GROUP][2], lowest = MAX_LEVELS, highest = 0;
    for (int step = first == 0; step < SCAN_GROUP; step++) {
        int *pair = neighbours[step];
        find_neighbours(pair, 4 << tx_size, kind, position_in_scan(tx_size, kind, first + step));
        for (int i = 0; i < 2; i++) {
            pair[i] = index_at[pair[i]];
            lowest = imin(lowest, pair[i]);
            highest = imax(highest, pair[i]);
        }
    }
    group->first_neighbour = (uint32_t)lowest;
    group->span = (uint32_t)(highest + 1 - lowest);
    assert(group->span <= INT8_MAX);
    for (int step = 0; step < SCAN_GROUP; step++) {
        for (int i = 0; i < 2; i++)
            group->neighbours[i][step] =
                first + step ? (uint8_t)(neighbours[step][i] - lowest) : NO_NEIGHBOUR;
        group->doubled_sets[step] = (uint8_t)(2 * COEF_CONTEXTS * bands[first + step] + 1);
    }
}

static void init_scan(ScanGroup *groups, int tx_size, int kind)
{
    const int count = 16 << 2 * tx_size;
    uint16_t index_at[MAX_LEVELS];
    for (int index = 0; index < count; index++)
        index_at[position_in_scan(tx_size, kind, index)] = (uint16_t)index;
    for (int first = 0; first < count; first += SCAN_GROUP)
        init_group(&groups[first / SCAN_GROUP], tx_size, kind, first, index_at);
}

static void init_scans(ScanTables *tables)
{
    init_scan(tables->largest_scan, TX_32X32, SCAN_DEFAULT);
    for (int kind = 0; kind < SCAN_KINDS; kind++) {
        for (int tx_size = TX_4X4; tx_size < TX_32X32; tx_size++) {
            init_scan(tables->small_scans[tx_size][kind], tx_size, kind);
            tables->scans[tx_size][kind] = tables->small_scans[tx_size][kind];
        }
        tables->scans[TX_32X32][kind] = tables->largest_scan;
    }
}

static ScanTables scan_tables;

static void init_tables(void) { init_scans(&scan_tables); }

const ScanTables *vp9w_scan_tables(void)
{
    static Once once = NOT_YET;
    vp9c_once(&once, init_tables);
    return &scan_tables;
}
