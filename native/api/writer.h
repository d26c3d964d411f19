/* The VP9 bitstream writer: block decisions and quantised levels in, frames out.
 *
 * It makes every choice that changes no pixel, and none that does. Its bytes depend on the frames
 * submitted alone, never on sub-frames, threads, depth or timing. A writer's functions must be
 * called from one thread at a time; different writers share nothing.
 *
 *     for (each frame) {
 *         if (`depth` frames are in flight) use(vp9w_collect(writer, &rates));
 *         vp9w_submit(writer, &header, sub_frames, sub_frame_count, false);
 *     }
 *     while (frames are in flight) use(vp9w_collect(writer, &rates));
 *
 * cffi reads this file too, without its preprocessor lines. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "shared/bitstream_records.h" /* in cl/ */

typedef enum {
    VP9W_OK,
    VP9W_NO_RESOURCES,
    VP9W_BAD_SETTINGS,
    VP9W_BAD_PIXEL_FORMAT,
    VP9W_BAD_HEADER,
    VP9W_BAD_SUB_FRAMES,
    VP9W_BUSY,
    VP9W_NO_FRAME,
    VP9W_NEEDS_KEY_FRAME,
    /* Those from here on are about one block, and come with its position. */
    VP9W_BAD_PARTITION,
    VP9W_BAD_REFERENCE,
    VP9W_BAD_MODE,
    VP9W_BAD_TX_SIZE,
    VP9W_BAD_SEGMENT,
    VP9W_BAD_VECTOR,
    VP9W_BAD_SKIP,
    VP9W_BAD_EOB,
    VP9W_BAD_LEVEL,
    VP9W_SHORT_SUB_FRAME,
    VP9W_STATUSES
} Status;

typedef struct {
    int32_t bit_depth;                    /* 8, 10 or 12 */
    int32_t subsampling_x, subsampling_y; /* log2 of the luma samples to a chroma sample */
} PixelFormat;

typedef struct {
    int32_t width, height, log2_tile_columns;
    PixelFormat pixel_format;
    int32_t threads;
    int32_t depth; /* the most frames in flight, which is submitted and not yet collected */
    bool prompt;   /* spend CPU time to finish each frame soon, rather than rely on overlap */
} WriterSettings;

enum { MAX_WRITER_DEPTH = 128 };

typedef struct {
    bool is_key, is_shown; /* a key frame must be shown */
    bool altref_sign_bias; /* allows compound blocks; never in an error-resilient frame */
    bool error_resilient, frame_parallel, full_range;
    int32_t qindex; /* 0 is lossless, which rules out segments */
    int32_t filter_level, sharpness;
    int32_t reference_slots[REFERENCES];
    int32_t refresh_mask;
    int32_t context;
    int32_t segment_count; /* 0 turns segmentation off */
    int32_t segment_qindex[SEGMENTS];
    int32_t color_space; /* 7 is RGB, which must be 4:4:4 and always has the full range */
} FrameHeader;

/* Whole superblock rows, laid out as bitstream_records.h says, aligned like a Superblock. */
typedef struct {
    const void *data;
    size_t size;
    int32_t sb_rows;
} SubFrame;

typedef struct {
    Status status;
    int32_t x, y;        /* of the block at fault, in luma samples */
    const uint8_t *data; /* owned by the writer, and valid until the next call on it */
    size_t size;
    int64_t work_ns; /* that threads spent on the frame, summed */
    /* How many of its blocks have each REF_*. */
    uint32_t references[REF_KINDS];
} Result;

typedef struct Writer Writer;

Status vp9w_open(Writer **writer, const WriterSettings *settings);

/* Drops the frames in flight. No sub-frame is read after it returns. */
void vp9w_close(Writer *writer);

/* Starts a frame and returns at once. The sub-frames cover the picture from the top, and their data
 * must stay unchanged until the frame is collected. A refused frame changes nothing.
 *
 * With `measure_only` the result is the same, but the stream goes on as if the frame had never been
 * seen. Such a frame must be the only one in flight. */
Status vp9w_submit(Writer *writer, const FrameHeader *header, const SubFrame *sub_frames,
                   size_t sub_frame_count, bool measure_only);

/* Wakes an idle prompt writer's threads for a frame that will be submitted within a moment. */
void vp9w_expect(Writer *writer);

/* Whether there is a frame that can be collected without waiting. */
bool vp9w_ready(Writer *writer);

/* The same, but waits until there is, for `timeout_ns` at most, and not at all if no frame is in
 * flight. */
bool vp9w_wait(Writer *writer, int64_t timeout_ns);

/* Waits for the oldest frame, and fills `rates`, unless it is NULL, with what symbols are expected
 * to cost in the next inter frame of that frame's context. Once a frame has failed, all up to the
 * next key frame do. */
Result vp9w_collect(Writer *writer, Rates *rates);

/* What symbols cost under the format's default probabilities. */
void vp9w_default_rates(bool is_key, Rates *rates);

const char *vp9w_describe(Status status);
