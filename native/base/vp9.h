/* The format's records and tables, and the arithmetic of block sizes, cells and vectors. */
#pragma once

#include "api/writer.h"
#include "base/util.h"
#include "vp9_tables.h" /* build.py makes it from vp9gpu/_vp9/tables.json */

static inline bool is_lossless(const FrameHeader *header) { return header->qindex == 0; }

/* Whether decoders forget what earlier frames set up. */
static inline bool resets_state(const FrameHeader *header)
{
    return header->is_key || header->error_resilient;
}

static inline bool is_compound(int reference) { return reference >= REF_LAST_ALTREF; }

/* With whole-sample vectors in luma and chroma, all filters predict the same. */
static inline bool filter_matters(const Block *block)
{
    return (block->mv[0] | block->mv[1]) & 0x000f000f;
}

static inline int mv_row(uint32_t mv) { return (int16_t)(mv & 0xffff); }
static inline int mv_column(uint32_t mv) { return (int16_t)(mv >> 16); }
static inline uint32_t make_mv(int row, int column)
{
    return (uint16_t)row | (uint32_t)(uint16_t)column << 16;
}

/* Each larger square of the partition tree adds so many block sizes: its own and its halves'. */
enum { SIZES_PER_SQUARE = 3 };

/* log2 of the side, in units, of the square that a block of this size is all or half of. */
static inline int square_log2(int size)
{
    static const uint8_t log2s[BLOCK_SIZES] = {0, 0, 0, 0, 1, 1, 1, 2, 2, 2, 3, 3, 3};
    return log2s[size];
}

/* The same of the largest square that starts at this unit. */
static inline int largest_square_log2(int mi_row, int mi_col)
{
    return __builtin_ctz((unsigned)(mi_row | mi_col | SB_UNITS));
}

enum { SB_SIDE_CELLS = 16 };

/* The columns and rows of a plane's cells in a unit. */
static inline int unit_cells_wide(PixelFormat format, int plane)
{
    return plane ? 2 >> format.subsampling_x : 2;
}

static inline int unit_cells_high(PixelFormat format, int plane)
{
    return plane ? 2 >> format.subsampling_y : 2;
}

/* The index of a plane's first cell among the superblock's. That of plane PLANES is their count. */
static inline int first_cell(PixelFormat format, int plane)
{
    const int chroma_cells = SB_LUMA_CELLS >> (format.subsampling_x + format.subsampling_y);
    return plane ? SB_LUMA_CELLS + (plane - 1) * chroma_cells : 0;
}

/* The index of any cell. */
static inline int cell_at(PixelFormat format, int plane, int y, int x)
{
    enum { AREA_SIDE = 8 };
    static const uint8_t z_order[AREA_SIDE] = {0, 1, 4, 5, 16, 17, 20, 21};
    const int area = y / AREA_SIDE * unit_cells_wide(format, plane) + x / AREA_SIDE;
    return first_cell(format, plane) + area * CELLS_PER_AREA + z_order[x % AREA_SIDE] +
           2 * z_order[y % AREA_SIDE];
}

/* The column of an index in the Z-order of an 8x8 grid. Its row is z_column(index / 2). */
static inline int z_column(unsigned index)
{
    static const uint8_t of_even_bits[] = {0, 1, [4] = 2, 3, [16] = 4, 5, [20] = 6, 7};
    return of_even_bits[index & 0x15];
}
