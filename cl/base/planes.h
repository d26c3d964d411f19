/* How a superblock's planes divide into areas, 8x8s and cells.
 *
 * All three are numbered alike: Y, U and V in turn, a plane's areas in raster order, and what lies
 * in an area in Z-order. vp9gpu/_vp9/superblock.py says how many there are. */
#pragma once

#include "base/blocks.h"
#include "base/pixel.h"
#include "base/platform.h"
#include "shared/kernel_records.h"

#define CHROMA_8X8S (SB_CHROMA_CELLS / 4)
#define SB_8X8S (SB_CELLS / 4)
#define CHROMA_AREAS_WIDE (2 >> SS_X)
/* The bits of a unit's Z-order index that differ among the units under 8x8 chroma samples. */
#define SUBSAMPLED_BITS (SS_X | SS_Y << 1)

INLINE int area_plane(int index)
{
    return max(index - (LUMA_AREAS - CHROMA_AREAS), 0) / CHROMA_AREAS;
}

/* In areas, within the superblock's share of the plane. */
INLINE int2 area_position(int index)
{
    return area_plane(index) ? raster_position(index % CHROMA_AREAS, CHROMA_AREAS_WIDE)
                             : z_position(index);
}

/* Of the area that holds a sample of the picture, in its superblock. */
INLINE int area_index(int plane, int2 sample)
{
    const int2 at = sample / AREA_SIZE & (1 - subsampling(plane));
    return plane ? LUMA_AREAS + (plane - 1) * CHROMA_AREAS + at.y * CHROMA_AREAS_WIDE + at.x
                 : z_index(at);
}

INLINE int first_cell(int plane)
{
    return plane ? SB_LUMA_CELLS + (plane - 1) * SB_CHROMA_CELLS : 0;
}

/* A unit has CHROMA_AREAS cells in a chroma plane. This is the one at `index`, in raster order, of
 * the unit with Z-order index `z`. It counts from the plane's first cell. */
INLINE int chroma_cell(int z, int index)
{
    if (SS_X == SS_Y)
        return z * CHROMA_AREAS + index;
    const int2 cell = SS_X ? z_position(z) * (int2)(1, 2) + (int2)(0, index)
                           : z_position(z) * (int2)(2, 1) + (int2)(index, 0);
    return (cell.x | cell.y) / 8 * CELLS_PER_AREA + z_index(cell & 7);
}

typedef struct {
    int plane;
    int z;   /* Z-order index of the first unit under it */
    int2 at; /* in samples of the plane, within the superblock */
} Place8x8;

/* Where one of the superblock's SB_8X8S lies. */
INLINE Place8x8 place_8x8(int which)
{
    enum { AREA_8X8S = CELLS_PER_AREA / 4 };
    const int plane = which < UNITS_PER_SB ? 0 : (which - UNITS_PER_SB) / CHROMA_8X8S + 1;
    const int index = plane ? which % CHROMA_8X8S : which;
    const bool is_tall = plane && SS_X > SS_Y; /* its second area lies under its first */
    const int2 at = z_position(is_tall ? index + (index & AREA_8X8S) : index);
    const int z = !plane ? index : SS_X == SS_Y ? index << 2 * SS_X : z_index(at << subsampling(1));
    const Place8x8 place = {plane, z, at * UNIT_SIZE};
    return place;
}
