/* What follows from a frame's parameters: its grid, its tiles, and where its data lie. */
#pragma once

#include "base/arena.h"
#include "base/blocks.h"
#include "base/pixel.h"
#include "base/platform.h"
#include "shared/kernel_records.h"

typedef const __global FrameParams *FramePointer;

INLINE int2 grid_units(FramePointer frame)
{
    return (int2)(frame->geometry.units_wide, frame->geometry.units_high);
}

INLINE int2 grid_samples(FramePointer frame, int plane)
{
    return grid_units(frame) * plane_extent(plane, UNIT_SIZE);
}

/* Of the true picture in a plane. */
INLINE int2 picture_size(FramePointer frame, int plane)
{
    return plane_size(plane, frame->geometry.width, frame->geometry.height);
}

INLINE int2 sb_position(FramePointer frame, int sb)
{
    return raster_position(sb, frame->geometry.sbs_wide);
}

INLINE int sb_index(FramePointer frame, int2 sb) { return sb.y * frame->geometry.sbs_wide + sb.x; }

/* Index of a unit in a field of Blocks, which is in raster order over whole superblocks. */
INLINE int unit_index(FramePointer frame, int2 unit)
{
    return unit.y * frame->geometry.sbs_wide * SB_UNITS + unit.x;
}

INLINE int plane_offset(const __global Geometry *geometry, int plane, int2 at)
{
    return geometry->origin[plane] + at.y * geometry->stride + at.x;
}

INLINE int sample_offset(FramePointer frame, int plane, int2 at)
{
    return plane_offset(&frame->geometry, plane, at);
}

/* The first superblock column of the tile that holds column `sb_x`. */
INLINE int tile_start(FramePointer frame, int sb_x)
{
    const int sbs = frame->geometry.sbs_wide, log2_tiles = frame->geometry.log2_tile_columns;
    return ((((sb_x + 1) << log2_tiles) - 1) / sbs) * sbs >> log2_tiles;
}

/* If it is searched, choose_filter_level must be finished. */
INLINE int filter_level(FramePointer frame, Arena arena)
{
    return frame->tools.filter_search
        ? IN_ARENA(FilterSearch, arena, frame->workspace.filter_search)->level
        : frame->filter_level;
}

INLINE const __global Quantizer *sb_quantizer(FramePointer frame, int sb)
{
    return &frame->quantizers[frame->sb_quantizers[sb]];
}
