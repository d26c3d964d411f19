#include "frame/layout.h"

#include "base/cpu.h"

enum { MIN_TILE_SBS = 4 };

static bool is_supported(PixelFormat format)
{
    const int depth = format.bit_depth;
    return (depth == 8 || depth == 10 || depth == 12) &&
           !((format.subsampling_x | format.subsampling_y) & ~1);
}

/* Above 8x8, no block's chroma may be four times as long as wide. */
static unsigned block_sizes_of(PixelFormat format)
{
    const unsigned all = (1u << BLOCK_SIZES) - 1;
    const unsigned tall = 1u << BLOCK_8X16 | 1u << BLOCK_16X32 | 1u << BLOCK_32X64;
    const unsigned wide = 1u << BLOCK_16X8 | 1u << BLOCK_32X16 | 1u << BLOCK_64X32;
    if (format.subsampling_x == format.subsampling_y)
        return all;
    return all & ~(format.subsampling_x ? tall : wide);
}

Status vp9w_init_layout(Layout *layout, const WriterSettings *settings)
{
    const int width = settings->width, height = settings->height;
    const int log2_tiles = settings->log2_tile_columns;
    if (!is_supported(settings->pixel_format))
        return VP9W_BAD_PIXEL_FORMAT;
    if (width < 1 || width > MAX_PICTURE_SIZE || height < 1 || height > MAX_PICTURE_SIZE)
        return VP9W_BAD_SETTINGS;
    const size_t sb_cells = (size_t)first_cell(settings->pixel_format, PLANES);
    *layout = (Layout){
        .width = width,
        .height = height,
        .pixel_format = settings->pixel_format,
        .sb_cells = sb_cells,
        .superblock_bytes = offsetof(Superblock, eobs) + sb_cells * sizeof(uint16_t),
        .block_sizes = block_sizes_of(settings->pixel_format),
        .units_wide = (width + UNIT_SIZE - 1) / UNIT_SIZE,
        .units_high = (height + UNIT_SIZE - 1) / UNIT_SIZE,
        .sbs_wide = (width + SB_SIZE - 1) / SB_SIZE,
        .sbs_high = (height + SB_SIZE - 1) / SB_SIZE,
        .log2_tiles = log2_tiles,
        .has_avx2 = vp9w_may_use_avx2(),
    };
    while (layout->sbs_wide > MAX_TILE_SBS << layout->min_log2_tiles)
        layout->min_log2_tiles++;
    while (layout->sbs_wide >> (layout->max_log2_tiles + 1) >= MIN_TILE_SBS)
        layout->max_log2_tiles++;
    if (log2_tiles < layout->min_log2_tiles || log2_tiles > layout->max_log2_tiles)
        return VP9W_BAD_SETTINGS;
    layout->tile_count = 1 << log2_tiles;
    return VP9W_OK;
}

/* About two slices for each thread even out the load. Each slice costs a little, and a thread that
 * is alone needs no more than the tiles. */
void vp9w_cut_tiles(Layout *layout, int threads)
{
    layout->slices_per_tile = imin(1 + 2 * (threads - 1) / layout->tile_count, layout->sbs_high);
    layout->slice_count = layout->slices_per_tile * layout->tile_count;
}

int vp9w_slice_start(const Layout *layout, int index)
{
    return imin(index * layout->sbs_high / layout->slices_per_tile * SB_UNITS, layout->units_high);
}

int vp9w_tile_start(const Layout *layout, int tile)
{
    return imin((tile * layout->sbs_wide >> layout->log2_tiles) * SB_UNITS, layout->units_wide);
}
