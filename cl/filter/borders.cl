/* The borders of a finished picture. */

#include "base/arena.h"
#include "base/blocks.h"
#include "base/frame.h"
#include "base/pixel.h"
#include "base/platform.h"
#include "shared/kernel_records.h"

/* Repeats the true picture's edge samples PICTURE_BORDER far, which lets prediction skip its
 * clamps. Dimension 1 is the plane. A work-item owns one row: a whole one above or below the
 * picture, or the two ends of one of the picture's own. Whole rows are cut into runs, which come
 * after the others. */
__kernel void extend_borders(FramePointer restrict jobs, Arena arena)
{
    FramePointer frame = OWN_JOB(jobs);
    __global pixel *picture = IN_ARENA(pixel, arena, frame->target);

    const int plane = get_global_id(1), run = BORDER_RUN;
    const int2 size = picture_size(frame, plane);
    const int runs = (size.x + 2 * PICTURE_BORDER + run - 1) / run;
    const int index = (int)get_global_id(0) - size.y;
    if (index < 0) {
        __global pixel *row = picture + sample_offset(frame, plane, (int2)(0, get_global_id(0)));
        for (int x = 0; x < PICTURE_BORDER; x += run) {
            *(__global pixel16 *)(row - run - x) = splat16(row[0]);
            store16_unaligned(row + size.x + x, splat16(row[size.x - 1]));
        }
    } else if (index < 2 * PICTURE_BORDER * runs) {
        const int2 place = raster_position(index, runs) * (int2)(run, 1) - PICTURE_BORDER;
        const __global pixel *row =
            picture + sample_offset(frame, plane, (int2)(0, place.y < 0 ? 0 : size.y - 1));
        pixel samples[BORDER_RUN];
        UNROLL for (int i = 0; i < run; i++)
            samples[i] = row[clamp(place.x + i, 0, size.x - 1)];
        const int2 at = (int2)(place.x, place.y < 0 ? place.y : size.y + place.y);
        *(__global pixel16 *)(picture + sample_offset(frame, plane, at)) = join16(samples);
    }
}
