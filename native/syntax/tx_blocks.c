#include "syntax/tx_blocks.h"

#include <assert.h>

#include "base/system.h"

static void init_masks(TxBlockTables *tables, PixelFormat format, int plane)
{
    const int wide = unit_cells_wide(format, plane), high = unit_cells_high(format, plane);
    const int first = plane == 2 ? SB_SIDE_CELLS : 0, type = plane ? CHROMA : LUMA;
    for (int tx_size = TX_4X4; tx_size < TX_SIZES; tx_size++) {
        const int step = 1 << tx_size;
        const ContextMask side = (((ContextMask)1 << step) - 1) << first;
        for (int y = 0; y < SB_UNITS * high; y += step)
            for (int x = 0; x < SB_UNITS * wide; x += step)
                tables->tx_masks[tx_size][cell_at(format, plane, y, x)] =
                    side << x | side << (FIRST_ROW_BIT + y);
    }
    for (int units = 0; units <= SB_UNITS; units++) {
        tables->column_masks[units][type] |= (((ContextMask)1 << units * wide) - 1) << first;
        tables->row_masks[units][type] |= (((ContextMask)1 << units * high) - 1)
                                          << (FIRST_ROW_BIT + first);
    }
}

static void init_units(TxBlockTables *tables, PixelFormat format, int plane)
{
    const int wide = unit_cells_wide(format, plane), high = unit_cells_high(format, plane);
    for (int y = 0; y < SB_UNITS * high; y++)
        for (int x = 0; x < SB_UNITS * wide; x++) {
            const int unit = y / high * SB_UNITS + x / wide, cell = cell_at(format, plane, y, x);
            tables->cell_units[cell] = (uint8_t)unit;
            if (y % high == 0 && x % wide == 0)
                tables->unit_cells[unit][plane ? CHROMA : LUMA] =
                    (uint8_t)(cell - cell_at(format, plane, 0, 0));
        }
}

static uint16_t *list_cells(uint16_t *out, PixelFormat format, int plane, int size, int tx_size)
{
    const int wide = num_8x8_blocks_wide_lookup[size] * unit_cells_wide(format, plane);
    const int high = num_8x8_blocks_high_lookup[size] * unit_cells_high(format, plane);
    for (int y = 0; y < high; y += 1 << tx_size)
        for (int x = 0; x < wide; x += 1 << tx_size)
            *out++ = (uint16_t)cell_at(format, plane, y, x);
    return out;
}

/* The luma's size, if that fits the block's chroma. */
static int chroma_tx_size(PixelFormat format, int size, int luma_tx_size)
{
    const int cells = imin(num_8x8_blocks_wide_lookup[size] * unit_cells_wide(format, 1),
                           num_8x8_blocks_high_lookup[size] * unit_cells_high(format, 1));
    return imin(luma_tx_size, __builtin_ctz((unsigned)cells));
}

static void init_lists(TxBlockTables *tables, PixelFormat format)
{
    uint16_t *luma = tables->listed_cells;
    for (int size = 0; size < BLOCK_SIZES; size++)
        for (int tx_size = TX_4X4; tx_size <= max_txsize_lookup[size]; tx_size++) {
            const int chroma_size = chroma_tx_size(format, size, tx_size);
            uint16_t *u = list_cells(luma, format, 0, size, tx_size);
            uint16_t *v = list_cells(u, format, 1, size, chroma_size);
            uint16_t *end = list_cells(v, format, 2, size, chroma_size);
            tables->lists[size][tx_size] = (TxBlockList){{luma, u, end}, {tx_size, chroma_size}};
            luma = end;
        }
    assert(luma <= tables->listed_cells + PLANES * LISTED_LUMA_CELLS);
}

static TxBlockTables tx_block_tables[2][2]; /* by subsampling_x and subsampling_y */

static void init_tables(void)
{
    for (int x = 0; x < 2; x++)
        for (int y = 0; y < 2; y++) {
            const PixelFormat format = {.subsampling_x = x, .subsampling_y = y};
            for (int plane = 0; plane < PLANES; plane++) {
                init_masks(&tx_block_tables[x][y], format, plane);
                init_units(&tx_block_tables[x][y], format, plane);
            }
            init_lists(&tx_block_tables[x][y], format);
        }
}

const TxBlockTables *vp9w_tx_block_tables(PixelFormat format)
{
    static Once once = NOT_YET;
    vp9c_once(&once, init_tables);
    return &tx_block_tables[format.subsampling_x][format.subsampling_y];
}
