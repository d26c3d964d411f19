/* Launches that write to sub-frames. One launch takes the sub-buffers of up to four, and has a
 * work-group for each of their superblocks. `starts` holds the first superblock of each sub-frame,
 * then the end of the last. Sub-frames that do not exist are empty and have a null sub-buffer. */
#pragma once

#include "base/platform.h"

/* A work-group's superblock, the superblocks of its sub-frame, and which of the four that is. */
typedef struct { int sb, first, end, index; } SubFramePlace;

INLINE SubFramePlace sub_frame_place(const __global int *starts)
{
    SubFramePlace place = {starts[0] + get_group_id(0), 0, 0, 0};
    while (place.sb >= starts[place.index + 1])
        place.index++;
    place.first = starts[place.index];
    place.end = starts[place.index + 1];
    return place;
}

#define SUB_FRAME_OF(place, a, b, c, d) \
    (place.index == 0 ? a : place.index == 1 ? b : place.index == 2 ? c : d)
