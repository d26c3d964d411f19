/* A separable filter over 8x8 samples, by one work-item: along rows, and then along columns.
 *
 * convolve_8x8 takes the 15x15 samples at `window`, and eight taps each way as packed bytes. It has
 * one form for devices with dot products and one for all others, with the same result. */
#pragma once

#include "base/intrinsics.h"
#include "base/pixel.h"
#include "base/platform.h"

/* The first four packed taps of the filter that changes nothing: 0, 0, 0 and 128. */
#define IDENTITY_TAPS 0x80000000u

/* A filter's `length`, a constant, is one of these. A short one's other taps must be 0. */
enum { SHORT_FILTER = 4, FULL_FILTER = 8 };
INLINE int first_tap(int length) { return (FULL_FILTER - length) / 2; }

#if defined(HAS_DOT) && BIT_DEPTH == 8 || defined(HAS_DP2A)
#define WORD_SAMPLES (4 / (int)sizeof(pixel))
#define LINE_WORDS (16 / WORD_SAMPLES)

/* A filter as signed bytes. The identity's tap of 128 does not fit one, so it becomes 1. */
typedef struct { uint low, high; int rounding, shift; } ByteTaps;

INLINE ByteTaps byte_taps(uint2 taps, int length)
{
    const bool identity = taps.x == IDENTITY_TAPS;
    const int rounding = identity ? DOT_OFFSET : 128 * DOT_OFFSET + 64; /* the taps sum to 128 */
    const uint low = funnel(identity ? 0x01000000u : taps.x, taps.y, 8 * first_tap(length));
    const ByteTaps result = {low, length == FULL_FILTER ? taps.y : 0, rounding, identity ? 0 : 7};
    return result;
}

/* A word of the taps, after `zeros` have been put before them. */
INLINE uint delayed_taps(ByteTaps taps, int word, int zeros)
{
    const uint before = word == 1 ? taps.low : word == 2 ? taps.high : 0;
    const uint own = word == 0 ? taps.low : word == 1 ? taps.high : 0;
    return zeros ? funnel(before, own, 32 - 8 * zeros) : own;
}

/* Output `x` of a line. The taps move to meet the words of samples, since all lines share that. */
INLINE int filtered(const uint words[LINE_WORDS], int x, ByteTaps taps, int length)
{
    const int zeros = x % WORD_SAMPLES;
    int sum = taps.rounding;
    UNROLL for (int tap = 0; tap < FULL_FILTER + WORD_SAMPLES; tap += WORD_SAMPLES) {
        if (tap >= zeros + length)
            continue;
        const uint samples = words[(x + tap) / WORD_SAMPLES];
        const uint delayed = delayed_taps(taps, tap / 4, zeros);
#if BIT_DEPTH == 8
        sum = add_taps4(sum, samples ^ DOT_OFFSET * 0x01010101u, delayed);
#else
        sum = add_taps2(sum, samples, delayed, tap % 4);
#endif
    }
    return sum >> taps.shift;
}

/* Output `x` of each of WORD_SAMPLES lines. */
INLINE uint filtered_word(uint lines[][LINE_WORDS], int x, ByteTaps taps, int length)
{
    int values[WORD_SAMPLES];
    UNROLL for (int line = 0; line < WORD_SAMPLES; line++)
        values[line] = filtered(lines[line], x, taps, length);
#if BIT_DEPTH == 8
    return pack_samples(values[0], values[1], values[2], values[3]);
#else
    return pack_pair(values[0], values[1]);
#endif
}

INLINE uint word_of_four(uint4 v, int i) { return i < 2 ? (i ? v.y : v.x) : i == 2 ? v.z : v.w; }

INLINE void load_words(uint words[LINE_WORDS], const __global pixel *first, int offset)
{
    const pixel16 line = load16(first, offset);
    UNROLL for (int i = 0; i < LINE_WORDS; i++)
#if BIT_DEPTH == 8
        words[i] = word_of_four(line, i);
#else
        words[i] = word_of_four(i < 4 ? line.lo : line.hi, i % 4);
#endif
}

/* Drops the line's first word. Unlike an index, this keeps the line in registers even where a
 * compiler declines to unroll the caller's loop. */
INLINE void push_word(uint line[LINE_WORDS], uint word)
{
    UNROLL for (int i = 0; i < LINE_WORDS; i++)
        line[i] = i < LINE_WORDS - 1 ? line[i + 1] : word;
}

BULKY Pixels8x8 convolve_8x8(const __global pixel *window, int stride, uint2 row_taps,
                             uint2 column_taps, int length)
{
    const ByteTaps across = byte_taps(row_taps, length), down = byte_taps(column_taps, length);
    uint rows[WORD_SAMPLES][LINE_WORDS], columns[8][LINE_WORDS] = {{0}};
    window += first_tap(length) * (stride + 1);
    UNROLL for (int word = 0; word < LINE_WORDS; word++) {
        UNROLL for (int i = 0; i < WORD_SAMPLES; i++)
            load_words(rows[i], window, min(WORD_SAMPLES * word + i, length + 6) * stride);
        UNROLL for (int x = 0; x < 8; x++)
            push_word(columns[x], filtered_word(rows, x, across, length));
    }
    Pixels8x8 out;
    UNROLL for (int y = 0; y < 8; y++) {
        uint words[8 / WORD_SAMPLES];
        UNROLL for (int i = 0; i < 8 / WORD_SAMPLES; i++)
            words[i] = filtered_word(columns + WORD_SAMPLES * i, y, down, length);
#if BIT_DEPTH == 8
        out.rows[y] = (pixel8)(words[0], words[1]);
#else
        out.rows[y] = (pixel8)(words[0], words[1], words[2], words[3]);
#endif
    }
    return out;
}
#else
/* The fourth tap is never negative, and may be 128. */
INLINE int tap_at(uint2 packed, int index)
{
    const uchar tap = (index < 4 ? packed.x : packed.y) >> index % 4 * 8;
    return index == 3 ? tap : (char)tap;
}

/* With no branch between the rows, a GPU overlaps them. Deep ones would take too many registers. */
INLINE bool is_skipped(uint2 packed)
{
#if defined(CPU_COMPILER) || BIT_DEPTH > 8
    return packed.x == IDENTITY_TAPS;
#else
    return false;
#endif
}

#if BIT_DEPTH == 8 && defined(HAS_FAST_SHORTS)
/* Sums span less than 16 bits, so with this bias they can wrap freely on the way. */
#define FILTER_BIAS 112

INLINE ushort8 apply_taps(const ushort8 in[8], uint2 packed, int length)
{
    if (is_skipped(packed))
        return in[3];
    ushort8 sum = FILTER_BIAS * 128 + 64;
    UNROLL for (int i = 0; i < 8; i++)
        if (min(i, 7 - i) >= first_tap(length))
            sum += in[i] * (ushort)tap_at(packed, i);
    return clamp(sum >> (ushort)7, (ushort8)FILTER_BIAS, (ushort8)(FILTER_BIAS + PIXEL_MAX))
        - (ushort)FILTER_BIAS;
}
#else
INLINE ushort8 apply_taps(const ushort8 in[8], uint2 packed, int length)
{
    if (is_skipped(packed))
        return in[3];
    int8 sum = 64;
    UNROLL for (int i = 0; i < 8; i++)
        if (min(i, 7 - i) >= first_tap(length))
            sum += convert_int8(in[i]) * tap_at(packed, i);
    return convert_ushort8(clamp(sum >> 7, (int8)0, (int8)PIXEL_MAX));
}
#endif

BULKY Pixels8x8 convolve_8x8(const __global pixel *window, int stride, uint2 row_taps,
                             uint2 column_taps, int length)
{
    ushort8 rows[15];
    UNROLL_ON_GPU for (int y = 0; y < 15; y++) {
        if (min(y, 14 - y) < first_tap(length))
            continue;
        const ushort16 v = convert_ushort16(AS_SAMPLES(16, load16(window, y * stride)));
        const ushort8 in[8] = {v.s01234567, v.s12345678, v.s23456789, v.s3456789a,
                               v.s456789ab, v.s56789abc, v.s6789abcd, v.s789abcde};
        rows[y] = apply_taps(in, row_taps, length);
    }
    Pixels8x8 out;
    UNROLL for (int y = 0; y < 8; y++)
        out.rows[y] = as_pixel8(TO_SAMPLES(8, apply_taps(rows + y, column_taps, length)));
    return out;
}
#endif
