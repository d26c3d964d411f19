/* The filter across one edge, for one line of samples (specification, section 8.8.2).
 *
 * `line` holds eight samples before the edge and eight after it. Under a width of 16, only four on
 * each side are read. */
#pragma once

#include "base/pixel.h"
#include "base/platform.h"

#define EDGE 8 /* index of the first sample after the edge */
#define HEV_SHIFT 4
#define FLAT_THRESH (1 << EXTRA_BITS)

/* The largest step beside the edge and across it that is filtered, and the largest beside it that
 * is not high edge variance (hev). */
typedef struct { int limit, blimit, thresh; } Limits;

INLINE Limits filter_limits(int level, int sharpness)
{
    const int shifted = level >> ((sharpness > 0) + (sharpness > 4));
    const int limit = max(sharpness ? min(shifted, 9 - sharpness) : shifted, 1);
    const Limits limits = {limit << EXTRA_BITS, (2 * (level + 2) + limit) << EXTRA_BITS,
                           level >> HEV_SHIFT << EXTRA_BITS};
    return limits;
}

INLINE int distance_of(int a, int b) { return abs(a - b); }

/* How far the samples `a` and `b` places from the edge differ, on the side where that is more. */
INLINE int side_step(const int line[16], int a, int b)
{
    return max(distance_of(line[EDGE - 1 - a], line[EDGE - 1 - b]),
               distance_of(line[EDGE + a], line[EDGE + b]));
}

/* Whether the samples `first` to `last` places from the edge are close to those beside it. */
INLINE bool is_flat(const int line[16], int first, int last)
{
    int spread = 0;
    UNROLL for (int i = first; i <= last; i++)
        spread = max(spread, side_step(line, i, 0));
    return spread <= FLAT_THRESH;
}

/* A box mean with a doubled centre over `reach` samples each side. The outermost stay the same. */
INLINE void wide_filter(int line[16], int reach)
{
    const int first = EDGE - reach, last = EDGE + reach - 1;
    int out[16], sum = reach + (reach - 1) * line[first];
    UNROLL for (int i = first; i < EDGE; i++)
        sum += line[i];
    UNROLL for (int i = first + 1; i < last; i++) {
        sum += line[min(i + reach - 1, last)] - line[max(i - reach, first)];
        out[i] = (sum + line[i]) >> (reach == 8 ? 4 : 3);
    }
    UNROLL for (int i = first + 1; i < last; i++)
        line[i] = out[i];
}

INLINE int filter4_clamp(int value) { return clamp(value, -PIXEL_MID, PIXEL_MID - 1); }

INLINE void narrow_filter(int line[16], bool hev)
{
    const int step = filter4_clamp(3 * (line[EDGE] - line[EDGE - 1])
                                   + (hev ? filter4_clamp(line[EDGE - 2] - line[EDGE + 1]) : 0));
    const int after = filter4_clamp(step + 4) >> 3, outer = hev ? 0 : (after + 1) >> 1;
    line[EDGE - 2] = clip_pixel(line[EDGE - 2] + outer);
    line[EDGE - 1] = clip_pixel(line[EDGE - 1] + (filter4_clamp(step + 3) >> 3));
    line[EDGE] = clip_pixel(line[EDGE] - after);
    line[EDGE + 1] = clip_pixel(line[EDGE + 1] - outer);
}

INLINE int step_across(const int line[16])
{
    return 2 * distance_of(line[EDGE - 1], line[EDGE])
        + distance_of(line[EDGE - 2], line[EDGE + 1]) / 2;
}

INLINE bool is_filtered(const int line[16], Limits limits)
{
    int steepest = 0;
    UNROLL for (int i = 0; i < 3; i++)
        steepest = max(steepest, side_step(line, i + 1, i));
    return steepest <= limits.limit && step_across(line) <= limits.blimit;
}

/* Returns how many samples on each side it may have changed: 0, 3 or 7. */
INLINE int filter_line(int line[16], int width, Limits limits)
{
    if (!is_filtered(line, limits))
        return 0;
    if (width == 4 || !is_flat(line, 1, 3)) {
        narrow_filter(line, side_step(line, 1, 0) > limits.thresh);
        return 3;
    }
    if (width == 8 || !is_flat(line, 4, 7)) {
        wide_filter(line, 4);
        return 3;
    }
    wide_filter(line, 8);
    return 7;
}
