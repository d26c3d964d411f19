/* From a frame as it arrives to a device picture. Each kernel fills the picture's whole buffer. */

#include "base/arena.h"
#include "base/intrinsics.h"
#include "base/pixel.h"
#include "base/platform.h"
#include "input/layout.h"
#include "shared/kernel_records.h"

/* Copies a 4:2:0 frame with tightly packed planes.
 *
 * A work-item owns YUV_RUN consecutive samples of the picture, which never span two planes.
 * Launch: one dimension, the buffer's samples / YUV_RUN rounded up to whole groups.
 * `u_start` and `v_start` are the offsets of the first U and V in `frame`; `chroma_step` is 1 if
 * they have a plane each and 2 if they are interleaved. */
__kernel GROUP_SIZE(INGEST_GROUP)
void ingest_yuv(Arena arena, const __global ulong *address, const Geometry geometry,
                const __global uchar *frame,
                int u_start, int v_start, int chroma_step)
{
    __global pixel *picture = IN_ARENA(pixel, arena, *address);
    const Geometry g = geometry;
    const int offset = get_global_id(0) * YUV_RUN;
    if (offset >= g.rows * g.stride)
        return;
    const PlanePosition at = plane_position(&g, offset % g.stride, offset / g.stride);
    const int step = at.plane ? chroma_step : 1;
    const int start = at.plane == 0 ? 0 : at.plane == 1 ? u_start : v_start;
    const int row = start + clamp(at.y, 0, at.height - 1) * at.width * step;

    pixel16 run;
    if (BIT_DEPTH == 8 && step == 1 && at.x >= 0 && at.x + YUV_RUN <= at.width) {
        const __global pixel *first = (const __global pixel *)(frame + row + at.x);
        run = row % YUV_RUN ? load16_unaligned(first) : *(const __global pixel16 *)first;
    } else {
        pixel samples[YUV_RUN];
        UNROLL for (int i = 0; i < YUV_RUN; i++)
            samples[i] = frame[row + clamp(at.x + i, 0, at.width - 1) * step];
        run = join16(samples);
    }
    *(__global pixel16 *)(picture + offset) = run;
}

/* A sample of any type, from 0 to 255 if it is in range. Only the product is rounded, and every
 * device rounds it alike. */
INLINE float level_of(const __global uchar *frame, int index, int sample_bytes, int is_bfloat)
{
    if (sample_bytes == 1)
        return frame[index];
    if (sample_bytes == 4)
        return 255.0f * ((const __global float *)frame)[index];
    if (is_bfloat)
        return 255.0f * as_float((uint)((const __global ushort *)frame)[index] << 16);
    return 255.0f * vload_half(index, (const __global half *)frame);
}

/* Makes tightly packed pixels of bytes from a frame that has floats, or a plane for each channel.
 *
 * A work-item owns a pixel. Launch: one dimension, `pixels` rounded up to whole groups.
 * `clipped` is set if a float rounds to no byte. Not a number becomes 0. */
__kernel GROUP_SIZE(INGEST_GROUP)
void interleave(__global uchar *packed, __global uchar *clipped, const __global uchar *frame,
                int pixels, int channels, int is_planar, int sample_bytes, int is_bfloat)
{
    const int at = get_global_id(0);
    if (at >= pixels)
        return;
    for (int channel = 0; channel < channels; channel++) {
        const int index = is_planar ? channel * pixels + at : at * channels + channel;
        const float level = rint(level_of(frame, index, sample_bytes, is_bfloat));
        const int fits = level >= 0.0f && level <= 255.0f;
        packed[at * channels + channel] = fits ? (uchar)level : level > 0.0f ? 255 : 0;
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

/* Converts a frame of tightly packed pixels. A chroma sample comes from the mean of its 2x2 pixels.
 *
 * A work-item owns RGB_RUN consecutive samples of the picture.
 * Launch: one dimension, the buffer's samples / RGB_RUN rounded up to whole groups.
 * `to_y`, `to_u` and `to_v` hold the weights of the channels in memory order and then the offset,
 * all scaled by 1 << MATRIX_SHIFT. */
__kernel GROUP_SIZE(INGEST_GROUP)
void ingest_rgb(Arena arena, const __global ulong *address, const Geometry geometry,
                const __global uchar *frame,
                int pixel_bytes, int4 to_y, int4 to_u, int4 to_v)
{
    __global pixel *picture = IN_ARENA(pixel, arena, *address);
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
            sums[i] += weigh(top, right, pixel_bytes, weights)
                       + weigh(bottom, left, pixel_bytes, weights)
                       + weigh(bottom, right, pixel_bytes, weights);
        }
    }
    const int4 means = vload4(0, sums) >> (shift.x + shift.y);
    const int4 run = (means + weights.w + (1 << (MATRIX_SHIFT - 1))) >> MATRIX_SHIFT;
    *(__global pixel4 *)(picture + offset) = pack_samples(run.x, run.y, run.z, run.w);
}
