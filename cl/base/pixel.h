/* The pixel format: the types of samples and coefficients, their packing, and the planes' sizes.
 *
 * Code that depends on how samples lie in a word belongs here or in intrinsics.h. */
#pragma once

#include "base/platform.h"
#include "generated/pixel_format.h"

#define PIXEL_MAX ((1 << BIT_DEPTH) - 1)
#define PIXEL_MID (1 << (BIT_DEPTH - 1))
#define EXTRA_BITS (BIT_DEPTH - 8) /* a shift by this brings a sample to the 8-bit scale */

/* pixel4 to pixel16 are consecutive samples, packed as they lie in memory; `.lo` and `.hi` are
 * their halves. A coef is a residual or a transform coefficient. */
#if BIT_DEPTH == 8
#define PIXEL_TYPE uchar
#define COEF_TYPE short
typedef uint pixel4;
typedef uint2 pixel8;
typedef uint4 pixel16;
#define as_pixel4 as_uint
#define as_pixel8 as_uint2
#define as_pixel16 as_uint4
#else
#define PIXEL_TYPE ushort
#define COEF_TYPE int
typedef uint2 pixel4;
typedef uint4 pixel8;
typedef uint8 pixel16;
#define as_pixel4 as_uint2
#define as_pixel8 as_uint4
#define as_pixel16 as_uint8
#endif

typedef PIXEL_TYPE pixel;
typedef COEF_TYPE coef;
typedef JOIN(COEF_TYPE, 4) coef4;
typedef short quantised; /* a level */
typedef struct { pixel8 rows[8]; } Pixels8x8;

/* Sixteen samples, each cut to its top eight bits, in any order within a word. The search between
 * sources needs no more. */
typedef uint4 bytes16;

/* A vector with an element for each of n samples: from packed ones, and from any other vector. */
#define AS_SAMPLES(n, packed) JOIN(as_, JOIN(PIXEL_TYPE, n))(packed)
#define TO_SAMPLES(n, values) JOIN(convert_, JOIN(PIXEL_TYPE, n))(values)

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

/* The values that splat4 and join4 take must be in range; pack_samples clips them. sum_halves adds
 * up the pair_sums of up to eight words. average8 is the mean of each pair, rounded up. as_pairs
 * gives each sample half of a word, in an order that only exchanges the bits of their indices. */
#if BIT_DEPTH == 8
INLINE pixel4 splat4(uint value) { return value * 0x01010101u; }
INLINE pixel4 join4(int a, int b, int c, int d) { return a | b << 8 | c << 16 | (uint)d << 24; }
INLINE int sample_of(pixel4 samples, int index) { return samples >> 8 * index & PIXEL_MAX; }
INLINE pixel8 average8(pixel8 a, pixel8 b) { return (a | b) - ((a ^ b) >> 1 & 0x7f7f7f7fu); }
INLINE bytes16 top_bytes(pixel16 samples) { return samples; }
INLINE uint4 as_pairs(pixel8 samples) { return (uint4)(samples, samples >> 8) & 0x00ff00ffu; }

INLINE uint pair_sums(pixel4 samples)
{
    return (samples & 0x00ff00ffu) + (samples >> 8 & 0x00ff00ffu);
}
#else
INLINE pixel4 splat4(uint value) { return (pixel4)(value * 0x00010001u); }
INLINE pixel4 join4(int a, int b, int c, int d) { return (pixel4)(a | b << 16, c | d << 16); }
INLINE pixel8 average8(pixel8 a, pixel8 b) { return (a + b + 0x00010001u) >> 1 & 0x7fff7fffu; }
INLINE uint pair_sums(pixel4 samples) { return samples.x + samples.y; }
INLINE uint4 as_pairs(pixel8 samples) { return samples; }

INLINE int sample_of(pixel4 samples, int index)
{
    return (index < 2 ? samples.x : samples.y) >> 16 * (index & 1) & 0xffff;
}

INLINE bytes16 top_bytes(pixel16 samples)
{
    return samples.even >> EXTRA_BITS & 0x00ff00ffu | samples.odd << (8 - EXTRA_BITS) & 0xff00ff00u;
}
#endif

INLINE uint sum_halves(uint pairs) { return (pairs & 0xffffu) + (pairs >> 16); }
INLINE uint sum4(uint4 values) { return values.x + values.y + values.z + values.w; }

INLINE pixel8 splat8(uint value) { return (pixel8)(splat4(value), splat4(value)); }
INLINE pixel16 splat16(pixel value) { return as_pixel16((JOIN(PIXEL_TYPE, 16))value); }
INLINE int4 widen4(pixel4 samples) { return convert_int4(AS_SAMPLES(4, samples)); }

/* With vload16, Intel's compiler would keep the array in memory. */
INLINE pixel16 join16(const pixel s[16])
{
    return as_pixel16((JOIN(PIXEL_TYPE, 16))(s[0], s[1], s[2], s[3], s[4], s[5], s[6], s[7], s[8],
                                             s[9], s[10], s[11], s[12], s[13], s[14], s[15]));
}

INLINE coef4 difference4(pixel4 a, pixel4 b)
{
    return JOIN(convert_, JOIN(COEF_TYPE, 4))(AS_SAMPLES(4, a))
        - JOIN(convert_, JOIN(COEF_TYPE, 4))(AS_SAMPLES(4, b));
}

INLINE int8 difference8(pixel8 a, pixel8 b)
{
    return convert_int8(AS_SAMPLES(8, a)) - convert_int8(AS_SAMPLES(8, b));
}

/* These two take any address, and touch no sample but the sixteen. */
INLINE pixel16 load16_unaligned(const __global pixel *from) { return as_pixel16(vload16(0, from)); }
INLINE void store16_unaligned(__global pixel *to, pixel16 samples)
{
    vstore16(AS_SAMPLES(16, samples), 0, to);
}

/* `samples` must be a multiple of eight samples into its picture. */
INLINE Pixels8x8 load_8x8(const __global pixel *samples, int stride)
{
    Pixels8x8 out;
    UNROLL for (int y = 0; y < 8; y++)
        out.rows[y] = *(const __global pixel8 *)(samples + y * stride);
    return out;
}
