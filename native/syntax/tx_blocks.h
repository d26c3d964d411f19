/* Where a block's transform blocks lie, and which contexts each reads and writes. */
#pragma once

#include "base/vp9.h"

/* The shape of the above and left nonzero contexts: a bit for each column of a superblock's cells,
 * those of Y, U and V in turn, and then from FIRST_ROW_BIT on the same for each row. */
typedef uint64_t ContextMask;
enum { FIRST_ROW_BIT = 32 };

/* The first cells of a block's transform blocks in coding order, were it in the superblock's
 * corner. Luma's start at bounds[0], chroma's at bounds[1], and they end at bounds[2]. */
typedef struct {
    const uint16_t *bounds[3];
} TxBlockList;
enum { LISTED_CELLS = 1383 };

typedef struct {
    /* The columns and rows that a transform block lies on, by its first cell. */
    ContextMask tx_masks[TX_SIZES][SB_CELLS];
    uint32_t unit_masks[SB_UNITS + 1];        /* the columns of all planes in so many units */
    TxBlockList lists[BLOCK_SIZES][TX_SIZES]; /* by luma's transform size */
    uint16_t listed_cells[LISTED_CELLS];
} TxBlockTables;

/* The first call in a process makes them, and they never change. */
const TxBlockTables *vp9w_tx_block_tables(void);
