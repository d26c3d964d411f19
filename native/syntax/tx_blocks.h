/* Where a block's transform blocks lie, and which contexts each reads and writes. */
#pragma once

#include "base/vp9.h"

/* The shape of the above and left nonzero contexts, of luma or of chroma: a bit for each column of
 * a superblock's cells, those of V after those of U, and then from FIRST_ROW_BIT on for each row.
 */
typedef uint64_t ContextMask;
enum { FIRST_ROW_BIT = 32 };
enum { LUMA, CHROMA, PLANE_TYPES };

/* The first cells of a block's transform blocks in coding order, were it in the superblock's
 * corner. Luma's start at bounds[0], chroma's at bounds[1], and they end at bounds[2]. */
typedef struct {
    const uint16_t *bounds[PLANE_TYPES + 1];
    int tx_sizes[PLANE_TYPES];
} TxBlockList;
enum { LISTED_LUMA_CELLS = 907 };

typedef struct {
    /* The columns and rows that a transform block lies on, by its first cell. */
    ContextMask tx_masks[TX_SIZES][MAX_SB_CELLS];
    /* The columns under so many units, and the rows. */
    ContextMask column_masks[SB_UNITS + 1][PLANE_TYPES], row_masks[SB_UNITS + 1][PLANE_TYPES];
    /* Units are in raster order. A unit's first cell counts from the first of its plane. */
    uint8_t unit_cells[UNITS_PER_SB][PLANE_TYPES], cell_units[MAX_SB_CELLS];
    TxBlockList lists[BLOCK_SIZES][TX_SIZES]; /* by luma's transform size */
    uint16_t listed_cells[PLANES * LISTED_LUMA_CELLS];
} TxBlockTables;

/* The first call in a process makes them, and they never change. */
const TxBlockTables *vp9w_tx_block_tables(PixelFormat format);
