/* Every vendor instruction that the kernels use, each beside a portable twin with the same result.
 *
 * The host defines at most one of NVIDIA_SM (the compute capability times ten), AMD_GPU,
 * INTEGER_DOT_PRODUCT (for Khronos's extension, which Intel has) and CPU_X86. */
#pragma once

#include "base/pixel.h"
#include "base/platform.h"

#if defined(NVIDIA_SM) && NVIDIA_SM >= 35
#define HAS_PTX
#endif
#if defined(NVIDIA_SM) && NVIDIA_SM >= 61
#define HAS_DP4A
#define HAS_DP2A
#endif

#if defined(AMD_GPU) && defined(__has_builtin)
#if __has_builtin(__builtin_amdgcn_sad_u8)
#define HAS_AMD_SAD
#endif
#if __has_builtin(__builtin_amdgcn_sudot4)
#define HAS_AMD_MIXED_DOT
#endif
#if defined(HAS_AMD_MIXED_DOT) || __has_builtin(__builtin_amdgcn_sdot4)
#define HAS_AMD_DOT
#endif
#endif
#if defined(HAS_DP4A) || defined(HAS_AMD_DOT) || defined(INTEGER_DOT_PRODUCT)
#define HAS_DOT
#endif

/* Bits `shift` to `shift` + 31 of high:low. Only the low five bits of `shift` count. */
INLINE uint funnel(uint low, uint high, uint shift)
{
#ifdef HAS_PTX
    uint result;
    __asm__("shf.r.wrap.b32 %0, %1, %2, %3;" : "=r"(result) : "r"(low), "r"(high), "r"(shift));
    return result;
#else
    return low >> shift | high << 1 << (31 - shift);
#endif
}

#ifdef HAS_DOT
/* Adds the products of four pairs of unsigned bytes. */
INLINE uint add_dot4(uint sum, uint a, uint b)
{
#if defined(HAS_DP4A)
    __asm__("dp4a.u32.u32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
    return sum;
#elif defined(HAS_AMD_DOT)
    return __builtin_amdgcn_udot4(a, b, sum, false);
#else
    return sum + dot_4x8packed_uu_uint(a, b);
#endif
}

/* Adds the products of four signed taps and four samples, from which the caller has taken
 * DOT_OFFSET. */
INLINE int add_taps4(int sum, uint samples, uint taps)
{
#if defined(HAS_DP4A)
#define DOT_OFFSET 0
    __asm__("dp4a.u32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(samples), "r"(taps));
    return sum;
#elif defined(HAS_AMD_MIXED_DOT)
#define DOT_OFFSET 0
    return __builtin_amdgcn_sudot4(false, samples, true, taps, sum, false);
#elif defined(HAS_AMD_DOT)
#define DOT_OFFSET 128
    return __builtin_amdgcn_sdot4(samples, taps, sum, false);
#else
#define DOT_OFFSET 0
    return sum + dot_4x8packed_us_int(samples, taps);
#endif
}

/* Adds the squared differences of four pairs of bytes. */
INLINE uint add_squared_errors4(uint sum, uint a, uint b)
{
#ifdef HAS_DP4A
    uint d;
    __asm__("vabsdiff4.u32.u32.u32 %0, %1, %2, %3;" : "=r"(d) : "r"(a), "r"(b), "r"(0));
    return add_dot4(sum, d, d);
#else
    return add_dot4(add_dot4(sum, a, a), b, b) - 2 * add_dot4(0, a, b);
#endif
}
#endif

/* Sixteen bytes from any address. Up to seven before and eight after them may be read. */
INLINE bytes16 load_bytes16(const __global uchar *samples)
{
#ifdef HAS_PTX
    const uint skew = (uint)(size_t)samples & 7;
    const __global uint2 *words = (const __global uint2 *)(samples - skew);
    const uint2 a = words[0], b = words[1], c = words[2];
    const bool odd = skew >= 4;
    const uint w0 = odd ? a.y : a.x, w1 = odd ? b.x : a.y, w2 = odd ? b.y : b.x;
    const uint w3 = odd ? c.x : b.y, w4 = odd ? c.y : c.x, shift = skew * 8;
    return (uint4)(funnel(w0, w1, shift), funnel(w1, w2, shift), funnel(w2, w3, shift),
                   funnel(w3, w4, shift));
#else
    return as_uint4(vload16(0, samples));
#endif
}

/* The same for samples. */
INLINE pixel16 load16(const __global pixel *samples)
{
#if BIT_DEPTH == 8
    return load_bytes16(samples);
#else
    const __global uchar *bytes = (const __global uchar *)samples;
    return (pixel16)(load_bytes16(bytes), load_bytes16(bytes + sizeof(bytes16)));
#endif
}

/* Adds the absolute differences of the first eight samples to sums.x, of the others to sums.y. */
INLINE uint2 add_sad16(uint2 sums, bytes16 a, bytes16 b)
{
#if defined(HAS_PTX)
    uint low = sums.x, high = sums.y;
    __asm__("vabsdiff4.u32.u32.u32.add %0, %1, %2, %0;" : "+r"(low) : "r"(a.x), "r"(b.x));
    __asm__("vabsdiff4.u32.u32.u32.add %0, %1, %2, %0;" : "+r"(low) : "r"(a.y), "r"(b.y));
    __asm__("vabsdiff4.u32.u32.u32.add %0, %1, %2, %0;" : "+r"(high) : "r"(a.z), "r"(b.z));
    __asm__("vabsdiff4.u32.u32.u32.add %0, %1, %2, %0;" : "+r"(high) : "r"(a.w), "r"(b.w));
    return (uint2)(low, high);
#elif defined(HAS_AMD_SAD)
    return (uint2)(__builtin_amdgcn_sad_u8(a.y, b.y, __builtin_amdgcn_sad_u8(a.x, b.x, sums.x)),
                   __builtin_amdgcn_sad_u8(a.w, b.w, __builtin_amdgcn_sad_u8(a.z, b.z, sums.y)));
#elif defined(INTEGER_DOT_PRODUCT)
    const uint4 d = as_uint4(abs_diff(as_uchar16(a), as_uchar16(b)));
    const uint ones = 0x01010101u;
    return (uint2)(add_dot4(add_dot4(sums.x, d.x, ones), d.y, ones),
                   add_dot4(add_dot4(sums.y, d.z, ones), d.w, ones));
#elif defined(CPU_X86)
    return sums + as_uint4(__builtin_ia32_psadbw128(as_char16(a), as_char16(b))).even;
#else
    const uchar16 x = as_uchar16(a), y = as_uchar16(b);
    const uint4 d = as_uint4(max(x, y) - min(x, y));
    const uint4 pairs = (d & 0x00ff00ffu) + (d >> 8 & 0x00ff00ffu);
    const uint2 halves = pairs.even + pairs.odd;
    return sums + (halves & 0xffffu) + (halves >> 16);
#endif
}

/* The squared errors of the two cells that start at `first_row`. */
INLINE uint2 cell_pair_errors(const Pixels8x8 *a, const Pixels8x8 *b, int first_row)
{
#if defined(HAS_DOT) && BIT_DEPTH == 8
    uint left = 0, right = 0;
    UNROLL for (int y = first_row; y < first_row + 4; y++) {
        left = add_squared_errors4(left, a->rows[y].x, b->rows[y].x);
        right = add_squared_errors4(right, a->rows[y].y, b->rows[y].y);
    }
    return (uint2)(left, right);
#else
    int8 sums = 0;
    UNROLL for (int y = first_row; y < first_row + 4; y++) {
        const int8 d = difference8(a->rows[y], b->rows[y]);
        sums += d * d;
    }
    const int4 pairs = sums.even + sums.odd;
    return as_uint2(pairs.even + pairs.odd);
#endif
}

/* Four values, clipped to the range of a sample. */
INLINE pixel4 pack_samples(int a, int b, int c, int d)
{
#if defined(NVIDIA_SM) && NVIDIA_SM >= 75 && BIT_DEPTH == 8
    uint high, word;
    __asm__("cvt.pack.sat.u8.s32.b32 %0, %1, %2, 0;" : "=r"(high) : "r"(d), "r"(c));
    __asm__("cvt.pack.sat.u8.s32.b32 %0, %1, %2, %3;" : "=r"(word) : "r"(b), "r"(a), "r"(high));
    return word;
#else
    return as_pixel4(TO_SAMPLES(4, clamp((int4)(a, b, c, d), (int4)0, (int4)PIXEL_MAX)));
#endif
}

/* The first four packed taps of the filter that changes nothing: 0, 0, 0 and 128. */
#define IDENTITY_TAPS 0x80000000u

#if defined(HAS_DOT) && BIT_DEPTH == 8 || defined(HAS_DP2A) && BIT_DEPTH > 8
/* An 8-tap filter as signed bytes. The identity's tap of 128 does not fit one, so it becomes 1. */
typedef struct { uint low, high; int rounding, shift; } ByteTaps;

INLINE ByteTaps byte_taps(uint2 taps)
{
    const bool identity = taps.x == IDENTITY_TAPS;
    const int rounding = identity ? DOT_OFFSET : 128 * DOT_OFFSET + 64; /* the taps sum to 128 */
    const ByteTaps result = {identity ? 0x01000000u : taps.x, taps.y, rounding, identity ? 0 : 7};
    return result;
}
#endif

#if defined(HAS_DOT) && BIT_DEPTH == 8
/* Filters four lines of 15 samples and transposes: out[i] holds output i of each line. */
INLINE void filter_four_lines(pixel4 out[8], const pixel16 lines[4], ByteTaps taps)
{
    int sums[4][8];
    UNROLL for (int line = 0; line < 4; line++) {
        const pixel16 lowered = lines[line] ^ DOT_OFFSET * 0x01010101u;
        const uint words[4] = {lowered.x, lowered.y, lowered.z, lowered.w};
        uint windows[12];
        UNROLL for (int i = 0; i < 12; i++)
            windows[i] = i % 4 ? funnel(words[i / 4], words[i / 4 + 1], i % 4 * 8) : words[i / 4];
        UNROLL for (int i = 0; i < 8; i++) {
            const int half_sum = add_taps4(taps.rounding, windows[i], taps.low);
            sums[line][i] = add_taps4(half_sum, windows[i + 4], taps.high) >> taps.shift;
        }
    }
    UNROLL for (int i = 0; i < 8; i++)
        out[i] = pack_samples(sums[0][i], sums[1][i], sums[2][i], sums[3][i]);
}

/* Filters the 15x15 samples at `window` along rows, then columns. Taps are packed bytes. */
INLINE Pixels8x8 convolve_8x8(const __global pixel *window, int stride, uint2 row_taps,
                              uint2 column_taps)
{
    pixel4 columns[4][8], halves[2][8];
    pixel16 lines[4];
    UNROLL for (int group = 0; group < 4; group++) {
        UNROLL for (int i = 0; i < 4; i++)
            lines[i] = load16(window + min(4 * group + i, 14) * stride);
        filter_four_lines(columns[group], lines, byte_taps(row_taps));
    }
    UNROLL for (int side = 0; side < 2; side++) {
        UNROLL for (int i = 0; i < 4; i++) {
            const int x = 4 * side + i;
            lines[i] = (uint4)(columns[0][x], columns[1][x], columns[2][x], columns[3][x]);
        }
        filter_four_lines(halves[side], lines, byte_taps(column_taps));
    }
    Pixels8x8 out;
    UNROLL for (int y = 0; y < 8; y++)
        out.rows[y] = (uint2)(halves[0][y], halves[1][y]);
    return out;
}
#elif defined(HAS_DP2A) && BIT_DEPTH > 8
/* Adds the products of four signed taps and two pairs of samples. */
INLINE int add_pair_taps(int sum, uint first, uint second, uint taps)
{
#ifdef HAS_PTX
    __asm__("dp2a.lo.u32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(first), "r"(taps));
    __asm__("dp2a.hi.u32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(second), "r"(taps));
    return sum;
#else
    const int4 products =
        convert_int4(as_ushort4((uint2)(first, second))) * convert_int4(as_char4(taps));
    return sum + products.x + products.y + products.z + products.w;
#endif
}

/* Filters two lines of 15 samples and transposes: out[i] holds output i of both lines. */
INLINE void filter_two_lines(uint out[8], const pixel16 lines[2], ByteTaps taps)
{
    UNROLL for (int line = 0; line < 2; line++) {
        const pixel16 v = lines[line];
        const uint words[8] = {v.s0, v.s1, v.s2, v.s3, v.s4, v.s5, v.s6, v.s7};
        uint pairs[14];
        UNROLL for (int i = 0; i < 14; i++)
            pairs[i] = i % 2 ? funnel(words[i / 2], words[i / 2 + 1], 16) : words[i / 2];
        UNROLL for (int i = 0; i < 8; i++) {
            const int half_sum = add_pair_taps(taps.rounding, pairs[i], pairs[i + 2], taps.low);
            const int sum = add_pair_taps(half_sum, pairs[i + 4], pairs[i + 6], taps.high);
            const uint sample = clip_pixel(sum >> taps.shift);
            out[i] = line ? out[i] | sample << 16 : sample;
        }
    }
}

INLINE Pixels8x8 convolve_8x8(const __global pixel *window, int stride, uint2 row_taps,
                              uint2 column_taps)
{
    uint columns[8][8], quarters[4][8];
    pixel16 lines[2];
    UNROLL for (int pair = 0; pair < 8; pair++) {
        UNROLL for (int i = 0; i < 2; i++)
            lines[i] = load16(window + min(2 * pair + i, 14) * stride);
        filter_two_lines(columns[pair], lines, byte_taps(row_taps));
    }
    UNROLL for (int pair = 0; pair < 4; pair++) {
        UNROLL for (int i = 0; i < 2; i++) {
            const int x = 2 * pair + i;
            lines[i] = (uint8)(columns[0][x], columns[1][x], columns[2][x], columns[3][x],
                               columns[4][x], columns[5][x], columns[6][x], columns[7][x]);
        }
        filter_two_lines(quarters[pair], lines, byte_taps(column_taps));
    }
    Pixels8x8 out;
    UNROLL for (int y = 0; y < 8; y++)
        out.rows[y] = (uint4)(quarters[0][y], quarters[1][y], quarters[2][y], quarters[3][y]);
    return out;
}
#else
#if BIT_DEPTH == 8
/* Sums span less than 16 bits, so with this bias they can wrap freely on the way. */
#define FILTER_BIAS 112

INLINE ushort8 apply_taps(const ushort8 in[8], uint2 packed)
{
    if (packed.x == IDENTITY_TAPS)
        return in[3];
    const ushort8 taps = as_ushort8(convert_short8(as_char8(packed)));
    const ushort8 sum = (ushort8)(FILTER_BIAS * 128 + 64) + in[0] * taps.s0 + in[1] * taps.s1
        + in[2] * taps.s2 + in[3] * taps.s3 + in[4] * taps.s4 + in[5] * taps.s5 + in[6] * taps.s6
        + in[7] * taps.s7;
    return clamp(sum >> (ushort)7, (ushort8)FILTER_BIAS, (ushort8)(FILTER_BIAS + PIXEL_MAX))
        - (ushort)FILTER_BIAS;
}
#else
INLINE ushort8 apply_taps(const ushort8 in[8], uint2 packed)
{
    if (packed.x == IDENTITY_TAPS)
        return in[3];
    int8 sum = 64;
    UNROLL for (int i = 0; i < 8; i++)
        sum += convert_int8(in[i]) * (int)(char)((i < 4 ? packed.x : packed.y) >> i % 4 * 8);
    return convert_ushort8(clamp(sum >> 7, (int8)0, (int8)PIXEL_MAX));
}
#endif

INLINE Pixels8x8 convolve_8x8(const __global pixel *window, int stride, uint2 row_taps,
                              uint2 column_taps)
{
    ushort8 rows[15];
    UNROLL_ON_GPU for (int y = 0; y < 15; y++) {
        const ushort16 v = convert_ushort16(AS_SAMPLES(16, load16(window + y * stride)));
        const ushort8 in[8] = {v.s01234567, v.s12345678, v.s23456789, v.s3456789a,
                               v.s456789ab, v.s56789abc, v.s6789abcd, v.s789abcde};
        rows[y] = apply_taps(in, row_taps);
    }
    Pixels8x8 out;
    UNROLL for (int y = 0; y < 8; y++)
        out.rows[y] = as_pixel8(TO_SAMPLES(8, apply_taps(rows + y, column_taps)));
    return out;
}
#endif

/* Orders this work-item's global accesses for other work-groups. NVIDIA's mem_fence orders them
 * for its own group only, so there even the portable build needs the instruction. */
INLINE void device_fence(void)
{
#ifdef NVIDIA_COMPILER
    __asm__ volatile("membar.gl;" ::: "memory");
#else
    mem_fence(CLK_GLOBAL_MEM_FENCE);
#endif
}

/* Leaves the multiprocessor to others for a moment while waiting. */
INLINE void relax(void)
{
#if defined(NVIDIA_SM) && NVIDIA_SM >= 70
    __asm__ volatile("nanosleep.u32 40;");
#endif
}
