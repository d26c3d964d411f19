/* Every vendor instruction that the kernels use, each beside a portable twin with the same result.
 *
 * The host defines at most one of NVIDIA_SM (the compute capability times ten), AMD_GPU,
 * INTEGER_DOT_PRODUCT (for Khronos's extension) and CPU_X86. INTEL_GPU may come with the third. */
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
/* These devices would take an unaligned vector byte by byte. */
#if defined(HAS_PTX) || defined(INTEL_GPU)
#define LOADS_WORDS
#endif
/* Any byte of a register can be an operand, and taking an operand's absolute value is free. */
#ifdef INTEL_GPU
#define HAS_BYTE_OPERANDS
#endif
/* Elsewhere arithmetic on 16 bits is no faster than on 32, and takes masks. */
#if defined(CPU_COMPILER) || defined(AMD_GPU) || defined(INTEL_GPU)
#define HAS_FAST_SHORTS
#endif

/* get_local_id(0), for a long loop. A compiler would work out all that follows from that before the
 * loop, and then lack the registers to keep it. */
INLINE int own_item(void)
{
    int item = get_local_id(0);
#if defined(HAS_PTX)
    __asm__ volatile("" : "+r"(item));
#elif defined(AMD_GPU)
    __asm__ volatile("" : "+v"(item));
#elif defined(INTEL_GPU)
    __asm__ volatile("" : "+rw"(item));
#endif
    return item;
}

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

#ifdef HAS_DP2A
/* Adds the products of a pair of deep samples and the first or the last two of four signed taps. */
INLINE int add_taps2(int sum, uint samples, uint taps, bool is_last)
{
#ifdef HAS_PTX
    if (is_last)
        __asm__("dp2a.hi.u32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(samples), "r"(taps));
    else
        __asm__("dp2a.lo.u32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(samples), "r"(taps));
    return sum;
#else
    const int2 products = convert_int2(as_ushort2(samples))
        * convert_int2(is_last ? as_char4(taps).hi : as_char4(taps).lo);
    return sum + products.x + products.y;
#endif
}
#endif

/* Sixteen of these 24 bytes, from byte `skew` on, which is under 8. */
INLINE bytes16 skewed(uint2 a, uint2 b, uint2 c, uint skew)
{
    const bool odd = skew >= 4;
    const uint w0 = odd ? a.y : a.x, w1 = odd ? b.x : a.y, w2 = odd ? b.y : b.x;
    const uint w3 = odd ? c.x : b.y, w4 = odd ? c.y : c.x, shift = skew * 8;
    return (uint4)(funnel(w0, w1, shift), funnel(w1, w2, shift), funnel(w2, w3, shift),
                   funnel(w3, w4, shift));
}

/* Sixteen bytes, `offset` after any address. The offset must be a multiple of eight, so that rows
 * share their skew. Up to seven bytes before and eight after them may be read. */
INLINE bytes16 load_bytes16(const __global uchar *first, int offset)
{
#ifdef LOADS_WORDS
    const uint skew = (uint)(size_t)first & 7;
    const __global uint2 *words = (const __global uint2 *)(first - skew + offset);
    return skewed(words[0], words[1], words[2], skew);
#else
    return as_uint4(vload16(0, first + offset));
#endif
}

/* The same for samples. */
INLINE pixel16 load16(const __global pixel *first, int offset)
{
#if BIT_DEPTH == 8
    return load_bytes16(first, offset);
#elif defined(LOADS_WORDS)
    const uint skew = (uint)(size_t)first & 7;
    const __global uint2 *words =
        (const __global uint2 *)((const __global uchar *)(first + offset) - skew);
    return (pixel16)(skewed(words[0], words[1], words[2], skew),
                     skewed(words[2], words[3], words[4], skew));
#else
    return load16_unaligned(first + offset);
#endif
}

INLINE uint2 sums_of_halves(uint16 values)
{
    const uint8 pairs = values.even + values.odd;
    const uint4 words = pairs.even + pairs.odd;
    return words.even + words.odd;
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
#elif defined(HAS_BYTE_OPERANDS)
    return sums + sums_of_halves(abs(convert_int16(as_uchar16(a)) - convert_int16(as_uchar16(b))));
#elif defined(INTEGER_DOT_PRODUCT)
    const uint4 d = as_uint4(abs_diff(as_uchar16(a), as_uchar16(b)));
    const uint ones = 0x01010101u;
    return (uint2)(add_dot4(add_dot4(sums.x, d.x, ones), d.y, ones),
                   add_dot4(add_dot4(sums.y, d.z, ones), d.w, ones));
#elif defined(CPU_X86)
    return sums + as_uint4(__builtin_ia32_psadbw128(as_char16(a), as_char16(b))).even;
#elif !defined(CPU_COMPILER)
    const uint16 x = convert_uint16(as_uchar16(a)), y = convert_uint16(as_uchar16(b));
    return sums + sums_of_halves(abs_diff(x, y));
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

#if BIT_DEPTH > 8
/* Two values, clipped to the range of a sample. */
INLINE uint pack_pair(int low, int high)
{
#if defined(NVIDIA_SM) && NVIDIA_SM >= 75
    uint word;
    __asm__("cvt.pack.sat.u16.s32 %0, %1, %2;"
            : "=r"(word) : "r"(min(high, PIXEL_MAX)), "r"(min(low, PIXEL_MAX)));
    return word;
#else
    return clip_pixel(low) | clip_pixel(high) << 16;
#endif
}
#endif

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

/* These two hand data from one work-group to another through a word. NVIDIA's own forms cost less
 * than its full fence, which empties the multiprocessor's cache on both sides. */
INLINE void store_release(volatile __global uint *word, uint value)
{
#if defined(NVIDIA_SM) && NVIDIA_SM >= 70
    __asm__ volatile("st.release.gpu.global.u32 [%0], %1;" : : "l"(word), "r"(value) : "memory");
#else
    device_fence();
    atomic_xchg(word, value);
#endif
}

/* For after the word has been seen to hold that value, or a later one. */
INLINE void acquire(const volatile __global uint *word)
{
#if defined(NVIDIA_SM) && NVIDIA_SM >= 70
    uint value;
    __asm__ volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(value) : "l"(word) : "memory");
#else
    device_fence();
#endif
}

/* Leaves the multiprocessor to others for a moment while waiting. */
INLINE void relax(void)
{
#if defined(NVIDIA_SM) && NVIDIA_SM >= 70
    __asm__ volatile("nanosleep.u32 40;");
#endif
}
