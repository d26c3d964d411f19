/* The pixel format: the types of samples and coefficients, their packing, and the planes' sizes.
 *
 * Code that depends on how samples lie in a word belongs here or in intrinsics.h. */
#pragma once

#include "base/platform.h"
#include "generated/pixel_format.h"

#if BIT_DEPTH != 8 || SS_X != 1 || SS_Y != 1
#error "the kernels code only 8-bit 4:2:0"
#endif

#define PIXEL_MAX ((1 << BIT_DEPTH) - 1)
#define PIXEL_MID (1 << (BIT_DEPTH - 1))

typedef uchar pixel;
typedef short coef; /* a residual, a transform coefficient or a level */
typedef short4 coef4;

/* Consecutive samples, packed as they lie in memory. */
typedef uint pixel4;
typedef uint2 pixel8;
typedef uint4 pixel16;
typedef struct { pixel8 rows[8]; } Pixels8x8;

/* log2 of the luma columns and rows to one of a plane's. */
INLINE int2 subsampling(int plane) { return (int2)(plane ? SS_X : 0, plane ? SS_Y : 0); }

/* The samples of a plane that lie under `luma` columns or rows, or a square of that side. */
INLINE int plane_columns(int plane, int luma) { return plane ? luma >> SS_X : luma; }
INLINE int plane_rows(int plane, int luma) { return plane ? luma >> SS_Y : luma; }
INLINE int2 plane_extent(int plane, int luma)
{
    return (int2)(plane_columns(plane, luma), plane_rows(plane, luma));
}

/* A plane's size in a picture of any size. Chroma rounds an odd one up. */
INLINE int2 plane_size(int plane, int width, int height)
{
    return ((int2)(width, height) + subsampling(plane)) >> subsampling(plane);
}

INLINE int clip_pixel(int value) { return clamp(value, 0, PIXEL_MAX); }

INLINE pixel4 splat4(uint value) { return value * 0x01010101u; }
INLINE pixel16 splat16(pixel value) { return as_uint4((uchar16)value); }

/* The values must be in range; pack_samples clips them. */
INLINE pixel4 join4(int a, int b, int c, int d) { return a | b << 8 | c << 16 | (uint)d << 24; }
INLINE pixel16 join16(const pixel samples[16]) { return as_uint4(vload16(0, samples)); }

INLINE int sample_of(pixel4 samples, int index) { return samples >> 8 * index & PIXEL_MAX; }
INLINE int4 widen4(pixel4 samples) { return convert_int4(as_uchar4(samples)); }

/* Sums of up to 128 words fit the halves of one, which sum_halves then adds. */
INLINE uint pair_sums(pixel4 samples)
{
    return (samples & 0x00ff00ffu) + (samples >> 8 & 0x00ff00ffu);
}

INLINE uint sum_halves(uint pairs) { return (pairs & 0xffffu) + (pairs >> 16); }

INLINE coef4 difference4(pixel4 a, pixel4 b)
{
    return convert_short4(as_uchar4(a)) - convert_short4(as_uchar4(b));
}

INLINE int8 difference8(pixel8 a, pixel8 b)
{
    return convert_int8(as_uchar8(a)) - convert_int8(as_uchar8(b));
}

/* The mean of each pair of samples, rounded up. */
INLINE pixel8 average8(pixel8 a, pixel8 b) { return (a | b) - ((a ^ b) >> 1 & 0x7f7f7f7fu); }

/* These two take any address, and touch no sample but the sixteen. */
INLINE pixel16 load16_unaligned(const __global pixel *from) { return as_uint4(vload16(0, from)); }
INLINE void store16_unaligned(__global pixel *to, pixel16 samples)
{
    vstore16(as_uchar16(samples), 0, to);
}

/* `samples` must be a multiple of eight samples into its picture. */
INLINE Pixels8x8 load_8x8(const __global pixel *samples, int stride)
{
    Pixels8x8 out;
    UNROLL for (int y = 0; y < 8; y++)
        out.rows[y] = *(const __global pixel8 *)(samples + y * stride);
    return out;
}
