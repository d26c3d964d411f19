/* How far a finished picture is from its source, for PSNR. */

#include "base/arena.h"
#include "base/frame.h"
#include "base/pixel.h"
#include "base/platform.h"
#include "base/schedule.h"
#include "base/wide.h"
#include "shared/kernel_records.h"

/* The squared error of each superblock (dimension 0) and plane (dimension 1), over the true
 * picture. A work-item owns a column. */
__kernel GROUP_SIZE(MEASURE_GROUP)
void measure_error(FramePointer restrict jobs, Arena arena)
{
    __local WideSum total;
    FramePointer frame = OWN_JOB(jobs);
    if (is_spare_group(frame, 1))
        return;
    const __global pixel *source = IN_ARENA(pixel, arena, frame->original);
    const __global pixel *picture = IN_ARENA(pixel, arena, frame->target);
    __global ulong *errors = IN_ARENA(ulong, arena, frame->workspace.errors);

    const int plane = get_group_id(1), x = get_local_id(0);
    const int2 extent = plane_extent(plane, SB_SIZE);
    const int2 origin = sb_position(frame, get_group_id(0)) * extent;
    const int2 inside = min(picture_size(frame, plane) - origin, extent);
    if (x == 0)
        clear_sum(&total);
    LOCAL_BARRIER();
    uint sum = 0;
    for (int y = 0; y < inside.y && x < inside.x; y++) {
        const int offset = sample_offset(frame, plane, origin + (int2)(x, y));
        const int difference = source[offset] - picture[offset];
        sum += difference * difference;
    }
    add_to_sum(&total, sum);
    LOCAL_BARRIER();
    if (x == 0)
        errors[plane * frame->geometry.sbs + get_group_id(0)] = value_of_sum(&total);
    LAST_BARRIER();
}
