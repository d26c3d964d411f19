#include <string.h>

#include "api/read.h"
#include "base/system.h"
#include "base/util.h"
#include "host_io/sharing.h"

static bool has_marker(const FrameRead *read, int64_t offset)
{
    uint8_t found[MAX_MARKER_BYTES];
    return !read->marker_bytes ||
           (vp9c_read_at(read->descriptor, found, read->marker_bytes, offset) &&
            !memcmp(found, read->marker, read->marker_bytes));
}

/* The bytes count through the frames alone. */
static uint32_t read_range(const void *job, size_t next, size_t end)
{
    const FrameRead *read = job;
    uint32_t missing = 0;
    while (next < end) {
        const size_t frame = next / read->frame_bytes, within = next % read->frame_bytes;
        const size_t length = smaller(read->frame_bytes - within, end - next);
        const int64_t marker =
            read->offset + (int64_t)(frame * (read->marker_bytes + read->frame_bytes));
        if ((!within && !has_marker(read, marker)) ||
            !vp9c_read_at(read->descriptor, read->targets[frame] + within, length,
                          marker + (int64_t)(read->marker_bytes + within)))
            missing |= 1u << frame;
        next += length;
    }
    return missing;
}

uint32_t vp9c_read_frames(const FrameRead *read)
{
    return vp9c_share(read_range, read, read->count * read->frame_bytes);
}
