/* Which superblock a work-group gets. A launch covers the widest and the tallest of its frames, so
 * a group may find that its own frame has no such superblock, and then returns at once. */
#pragma once

#include "base/blocks.h"
#include "base/frame.h"
#include "base/platform.h"
#include "shared/kernel_records.h"

#define NO_SUPERBLOCK (-1)

/* For a launch with so many groups in dimension 0 for each superblock, in raster order. */
INLINE bool is_spare_group(FramePointer frame, int groups_per_sb)
{
    return (int)get_group_id(0) >= frame->geometry.sbs * groups_per_sb;
}

/* A schedule numbers superblocks as the widest picture does. */
INLINE int scheduled_sb(FramePointer frame, int number)
{
    const int2 sb = raster_position(number, MAX_SBS_WIDE);
    return is_within(sb, (int2)(frame->geometry.sbs_wide, frame->geometry.sbs_high))
        ? sb_index(frame, sb) : NO_SUPERBLOCK;
}

INLINE int phase_among(FramePointer frame, int2 sb, int phases)
{
    return (sb.x - tile_start(frame, sb.x) + sb.y) % phases;
}

/* Where frames differ in their tile columns, every phase's list has all superblocks. */
INLINE int sb_of_phase(FramePointer frame, int number, int phase, int phases)
{
    return phase_among(frame, raster_position(number, MAX_SBS_WIDE), phases) == phase
        ? scheduled_sb(frame, number) : NO_SUPERBLOCK;
}
