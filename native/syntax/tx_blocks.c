#include "syntax/tx_blocks.h"

#include <assert.h>
#include <pthread.h>

static void init_tx_masks(ContextMask *mask, int tx_size, int plane)
{
    const int step = 1 << tx_size, first = plane ? SB_SIDE_CELLS + (plane - 1) * SB_UNITS : 0;
    const ContextMask side = (((ContextMask)1 << step) - 1) << first;
    for (int y = 0; y < side_cells(plane); y += step)
        for (int x = 0; x < side_cells(plane); x += step)
            mask[cell_at(plane, y, x)] = side << x | side << (FIRST_ROW_BIT + y);
}

static void init_masks(TxBlockTables *tables)
{
    for (int tx_size = TX_4X4; tx_size < TX_SIZES; tx_size++)
        for (int plane = 0; plane < PLANES; plane++)
            init_tx_masks(tables->tx_masks[tx_size], tx_size, plane);
    for (int unit = 0; unit < SB_UNITS; unit++) {
        ContextMask mask = tables->unit_masks[unit];
        for (int plane = 0; plane < PLANES; plane++) {
            const int tx_size = plane ? TX_4X4 : TX_8X8;
            mask |= tables->tx_masks[tx_size][cell_at(plane, 0, unit << tx_size)];
        }
        tables->unit_masks[unit + 1] = (uint32_t)mask;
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

static void init_lists(TxBlockTables *tables)
{
    uint16_t *luma = tables->listed_cells;
    for (int size = 0; size < BLOCK_SIZES; size++)
        for (int tx_size = TX_4X4; tx_size <= max_txsize_lookup[size]; tx_size++) {
            uint16_t *chroma = list_cells(luma, 0, size, tx_size);
            uint16_t *end = list_cells(list_cells(chroma, 1, size, tx_size), 2, size, tx_size);
            tables->lists[size][tx_size] = (TxBlockList){{luma, chroma, end}};
            luma = end;
        }
    assert(luma == tables->listed_cells + LISTED_CELLS);
}

static TxBlockTables tx_block_tables;

static void init_tables(void)
{
    init_masks(&tx_block_tables);
    init_lists(&tx_block_tables);
}

const TxBlockTables *vp9w_tx_block_tables(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, init_tables);
    return &tx_block_tables;
}
