/* Reads uncompressed frames from a file without the GIL, on several threads if they are long.
 *
 * cffi reads this file too, without its preprocessor lines. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { MAX_READ_FRAMES = 16, MAX_MARKER_BYTES = 8 };

/* From `offset` on, the file is expected to hold `count` frames, each behind the same marker. */
typedef struct {
    int descriptor;
    int64_t offset;
    uint8_t marker[MAX_MARKER_BYTES];
    size_t marker_bytes, frame_bytes, count;
    uint8_t *targets[MAX_READ_FRAMES];
} FrameRead;

/* Returns a bit for each frame that it did not find whole, for any reason. The file's position
 * stays where it is. */
uint32_t vp9c_read_frames(const FrameRead *read);
