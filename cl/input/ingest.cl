/* From a frame as it arrives to a device picture. Each kernel fills the picture's whole buffer. */

#include "base/arena.h"
#include "base/blocks.h"
#include "base/intrinsics.h"
#include "base/pixel.h"
#include "base/platform.h"
#include "base/small_picture.h"
#include "input/layout.h"
#include "input/planes.h"
#include "shared/kernel_records.h"

/* What `shrink` would make of the luma that this frame is about to become. */
INLINE uchar small_sample(const __global pixel *frame, const FramePlanes *planes, int2 at)
{
    int sum = SHRINK * SHRINK / 2;
    UNROLL for (int y = 0; y < SHRINK; y++) {
        const int2 row = row_of(planes, 0, min(SHRINK * at.y + y, planes->height - 1));
        UNROLL for (int x = 0; x < SHRINK; x++) {
            const int column = min(SHRINK * at.x + x, planes->width - 1);
            sum += min((int)frame[row.x + column * row.y], (int)PIXEL_MAX);
        }
    }
    return sum / (SHRINK * SHRINK) >> EXTRA_BITS;
}

/* Copies frames that have the stream's depth and subsampling, and makes their small copies.
 *
 * Each of the first work-groups shrinks a superblock. In the others, a work-item owns YUV_RUN
 * consecutive samples of the picture, which never span two planes.
 * Launch: a group for each superblock, plus the buffer's samples / YUV_RUN rounded up to whole
 * groups. Dimension 2 counts the frames, which lie `spacing` bytes apart. */
__kernel GROUP_SIZE(INGEST_GROUP)
void ingest_yuv(Arena arena, const __global ulong *addresses, const Geometry geometry,
                const __global pixel *frames, const FramePlanes frame_planes, int spacing)
{
    __global pixel *picture = IN_ARENA(pixel, arena, *OWN_JOB(addresses));
    const __global pixel *frame = frames + get_group_id(2) * (spacing / sizeof(pixel));
    const Geometry g = geometry;
    const FramePlanes planes = frame_planes;
    const int offset = ((int)get_global_id(0) - g.sbs_wide * g.sbs_high * INGEST_GROUP) * YUV_RUN;
    if (offset < 0) {
        const int2 small = raster_position(get_group_id(0), g.sbs_wide) * SMALL_SB
            + raster_position(get_local_id(0), SMALL_SB);
        ((__global uchar *)picture)[SMALL_OFFSET(&g, small)] = small_sample(frame, &planes, small);
        return;
    }
    if (offset >= g.rows * g.stride)
        return;
    const PlanePosition at = plane_position(&g, offset % g.stride, offset / g.stride);
    const int2 row = row_of(&planes, at.plane, clamp(at.y, 0, at.height - 1));

    pixel16 run;
    if (row.y == 1 && at.x >= 0 && at.x + YUV_RUN <= at.width) {
        const __global pixel *first = frame + row.x + at.x;
        run = row.x % YUV_RUN ? load16_unaligned(first) : *(const __global pixel16 *)first;
    } else {
        pixel samples[YUV_RUN];
        UNROLL for (int i = 0; i < YUV_RUN; i++)
            samples[i] = frame[row.x + clamp(at.x + i, 0, at.width - 1) * row.y];
        run = join16(samples);
    }
    if (EXTRA_BITS)
        run = as_pixel16(min(AS_SAMPLES(16, run), AS_SAMPLES(16, splat16(PIXEL_MAX))));
    *(__global pixel16 *)(picture + offset) = run;
}

/* Takes a frame that has the stream's subsampling, and another depth.
 *
 * A work-item owns RGB_RUN consecutive samples of the picture.
 * Launch: one dimension, the buffer's samples / RGB_RUN rounded up to whole groups. */
__kernel GROUP_SIZE(INGEST_GROUP)
void change_depth(Arena arena, const __global ulong *address, const Geometry geometry,
                  const __global uchar *frame, const FramePlanes frame_planes,
                  const DepthChange depth_change)
{
    __global pixel *picture = IN_ARENA(pixel, arena, *address);
    const Geometry g = geometry;
    const FramePlanes planes = frame_planes;
    const DepthChange change = depth_change;
    const int offset = get_global_id(0) * RGB_RUN;
    if (offset >= g.rows * g.stride)
        return;
    const PlanePosition at = plane_position(&g, offset % g.stride, offset / g.stride);
    const int y = clamp(at.y, 0, at.height - 1);
    const int2 row = row_of(&planes, at.plane, y);

    int run[RGB_RUN];
    UNROLL for (int i = 0; i < RGB_RUN; i++) {
        const int x = clamp(at.x + i, 0, at.width - 1);
        const int fine = sample_at(frame, &planes, row, x) << (FINE_BITS - planes.depth);
        run[i] = requantise(fine, &change, at.plane, x, y);
    }
    *(__global pixel4 *)(picture + offset) = pack_samples(run[0], run[1], run[2], run[3]);
}

/* A byte as it is, or a float from 0 to `white` if it is in range. Only the product is rounded,
 * and every device rounds it alike. */
INLINE float level_of(const __global uchar *frame, int index, int sample_bytes, int is_bfloat,
                      float white)
{
    if (sample_bytes == 1)
        return frame[index];
    if (sample_bytes == 4)
        return white * ((const __global float *)frame)[index];
    if (is_bfloat)
        return white * as_float((uint)((const __global ushort *)frame)[index] << 16);
    return white * vload_half(index, (const __global half *)frame);
}

/* Makes tightly packed pixels from a frame that has floats, or a plane of bytes for each channel.
 *
 * A work-item owns a pixel. Launch: one dimension, `pixels` rounded up to whole groups.
 * `depth` is 8 or 16. `clipped` is set if a float rounds to no sample. Not a number becomes 0. */
__kernel GROUP_SIZE(INGEST_GROUP)
void interleave(__global uchar *packed, __global uchar *clipped, const __global uchar *frame,
                int pixels, int channels, int is_planar, int sample_bytes, int is_bfloat, int depth)
{
    const int at = get_global_id(0), white = (1 << depth) - 1;
    if (at >= pixels)
        return;
    for (int channel = 0; channel < channels; channel++) {
        const int index = is_planar ? channel * pixels + at : at * channels + channel;
        const float level = rint(level_of(frame, index, sample_bytes, is_bfloat, white));
        const int fits = level >= 0.0f && level <= white;
        const int sample = fits ? (int)level : level > 0.0f ? white : 0;
        if (depth == 8)
            packed[at * channels + channel] = sample;
        else
            ((__global ushort *)packed)[at * channels + channel] = sample;
        if (!fits)
            *clipped = 1;
    }
}

/* The first three channels of a pixel, weighted. One byte stands for three equal ones. */
INLINE int weigh(const __global uchar *row, int x, int pixel_bytes, int4 weights)
{
    const __global uchar *channels = row + x * pixel_bytes;
    const int step = pixel_bytes > 1;
    return weights.x * channels[0] + weights.y * channels[step] + weights.z * channels[2 * step];
}

/* Converts tightly packed pixels of bytes. A chroma sample comes from the mean of its pixels.
 *
 * A work-item owns RGB_RUN consecutive samples of the picture.
 * Launch: one dimension, the buffer's samples / RGB_RUN rounded up to whole groups.
 * Dimension 2 counts the frames, which lie `spacing` bytes apart.
 * `to_y`, `to_u` and `to_v` hold the weights of the channels in memory order and then the offset,
 * all scaled by 1 << MATRIX_SHIFT. */
__kernel GROUP_SIZE(INGEST_GROUP)
void ingest_rgb(Arena arena, const __global ulong *addresses, const Geometry geometry,
                const __global uchar *frames, int spacing,
                int pixel_bytes, int4 to_y, int4 to_u, int4 to_v)
{
    __global pixel *picture = IN_ARENA(pixel, arena, *OWN_JOB(addresses));
    const __global uchar *frame = frames + get_group_id(2) * spacing;
    const Geometry g = geometry;
    const int offset = get_global_id(0) * RGB_RUN;
    if (offset >= g.rows * g.stride)
        return;
    const PlanePosition at = plane_position(&g, offset % g.stride, offset / g.stride);
    const int4 weights = at.plane == 0 ? to_y : at.plane == 1 ? to_u : to_v;
    const int2 shift = subsampling(at.plane);
    const int y = clamp(at.y, 0, at.height - 1) << shift.y;
    const __global uchar *top = frame + y * g.width * pixel_bytes;
    const __global uchar *bottom = frame + min(y + 1, g.height - 1) * g.width * pixel_bytes;

    int sums[RGB_RUN];
    UNROLL for (int i = 0; i < RGB_RUN; i++) {
        const int left = clamp(at.x + i, 0, at.width - 1) << shift.x;
        sums[i] = weigh(top, left, pixel_bytes, weights);
        if (at.plane) {
            const int right = min(left + 1, g.width - 1);
            sums[i] += (SS_X ? weigh(top, right, pixel_bytes, weights) : 0)
                + (SS_Y ? weigh(bottom, left, pixel_bytes, weights) : 0)
                + (SS_X && SS_Y ? weigh(bottom, right, pixel_bytes, weights) : 0);
        }
    }
    const int4 means = vload4(0, sums) >> (shift.x + shift.y);
    const int4 run = (means + weights.w + (1 << (MATRIX_SHIFT - 1))) >> MATRIX_SHIFT;
    *(__global pixel4 *)(picture + offset) = pack_samples(run.x, run.y, run.z, run.w);
}
