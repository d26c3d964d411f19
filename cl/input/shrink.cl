/* Makes a picture's small copy, on which the motion search between sources starts. */

#include "base/arena.h"
#include "base/blocks.h"
#include "base/pixel.h"
#include "base/platform.h"
#include "base/small_picture.h"
#include "shared/kernel_records.h"

/* A work-group owns a superblock, and a work-item one small sample. Dimension 2 counts the
 * pictures, which must be filled. */
__kernel GROUP_SIZE(SMALL_SB * SMALL_SB)
void shrink(Arena arena, const __global ulong *addresses, const Geometry geometry)
{
    __global pixel *picture = IN_ARENA(pixel, arena, *OWN_JOB(addresses));
    const int2 at = raster_position(get_group_id(0), geometry.sbs_wide) * SMALL_SB
        + raster_position(get_local_id(0), SMALL_SB);
    const __global pixel *samples =
        picture + geometry.origin[0] + SHRINK * (at.y * geometry.stride + at.x);
    uint pairs = 0;
    for (int y = 0; y < SHRINK; y++)
        pairs += pair_sums(*(const __global pixel4 *)(samples + y * geometry.stride));
    ((__global uchar *)picture)[SMALL_OFFSET(&geometry, at)] =
        (sum_halves(pairs) + SHRINK * SHRINK / 2) / (SHRINK * SHRINK) >> EXTRA_BITS;
}
