/* The picture's grid, tiles and slices, which all frames of a stream share. */
#pragma once

#include "base/vp9.h"

enum { MAX_PICTURE_SIZE = 8192, MAX_SBS = MAX_PICTURE_SIZE / SB_SIZE, MAX_TILE_SBS = 64 };

typedef struct {
    int width, height;
    PixelFormat pixel_format;
    size_t sb_cells, superblock_bytes; /* of a record, which ends with its last cell */
    unsigned block_sizes;              /* a bit for each that the pixel format allows */
    int units_wide, units_high, sbs_wide, sbs_high;
    int log2_tiles, min_log2_tiles, max_log2_tiles, tile_count;
    int slices_per_tile, slice_count;
    bool has_avx2;
} Layout;

/* Checks the settings' size, tile columns and pixel format. */
Status vp9w_init_layout(Layout *layout, const WriterSettings *settings);

/* Cuts each tile into enough slices to keep so many threads busy on one frame. */
void vp9w_cut_tiles(Layout *layout, int threads);

/* The first unit row of a tile's slice, and the first unit column of a tile. One past the last
 * gives the grid's end. */
int vp9w_slice_start(const Layout *layout, int index);
int vp9w_tile_start(const Layout *layout, int tile);

static inline size_t superblock_count(const Layout *layout)
{
    return (size_t)(layout->sbs_wide * layout->sbs_high);
}
