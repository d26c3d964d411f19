/* Where a superblock's macroblocks lie. Like its units, they are numbered in Z-order. */
#pragma once

#include "base/blocks.h"
#include "base/platform.h"
#include "shared/kernel_records.h"

#define SB_MACROBLOCKS_WIDE (SB_SIZE / MACROBLOCK_SIZE)
#define MACROBLOCK_UNITS (UNITS_PER_SB / SB_MACROBLOCKS)

INLINE int macroblock_node(int macroblock) { return first_node(2) + macroblock; }

/* In luma samples, of the unit with Z-order index `z`. */
INLINE int2 unit_corner(const __global Geometry *geometry, int sb, int z)
{
    return raster_position(sb, geometry->sbs_wide) * SB_SIZE + z_position(z) * UNIT_SIZE;
}

INLINE bool is_in_picture(const __global Geometry *geometry, int2 at)
{
    return at.x >= 0 && at.y >= 0 && is_within(at, (int2)(geometry->width, geometry->height));
}
