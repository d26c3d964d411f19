/* A window that slides along one line of samples, an 8x8 at a time, and filters the edges in it.
 *
 * An edge often needs the result of the one before, which the window hands on in registers. The
 * next samples are fetched meanwhile, so that no edge waits for memory. Other work-groups may be
 * changing the samples that no edge touches, so those are neither used nor stored. */
#pragma once

#include "base/pixel.h"
#include "base/platform.h"
#include "dsp/edge_filter.h"
#include "dsp/edge_widths.h"
#include "shared/kernel_records.h"

/* Eight samples as they come from memory: to unpack them would be to wait for them. */
typedef struct { uint words[UNIT_SIZE]; } Fetched;

#define ROW_WORD_SAMPLES (4 / (int)sizeof(pixel))

/* The line runs along a row if `step` is 1. */
INLINE void fetch_eight(Fetched *fetched, const volatile __global pixel *first, int step)
{
    if (step == 1) {
        UNROLL for (int i = 0; i < UNIT_SIZE / ROW_WORD_SAMPLES; i++)
            fetched->words[i] = ((const volatile __global uint *)first)[i];
    } else {
        UNROLL for (int i = 0; i < UNIT_SIZE; i++)
            fetched->words[i] = first[i * step];
    }
}

INLINE void slide(int line[16], const Fetched *fetched, int step)
{
    UNROLL for (int i = 0; i < UNIT_SIZE; i++) {
        line[i] = line[EDGE + i];
        const uint packed = fetched->words[i / ROW_WORD_SAMPLES];
        line[EDGE + i] =
            step == 1 ? (pixel)(packed >> 32 / ROW_WORD_SAMPLES * i % 32) : fetched->words[i];
    }
}

/* Stores samples `first` to `first` + 3 of the window. */
INLINE void store_four(const int line[16], volatile __global pixel *edge, int step, int first)
{
    if (step == 1) {
        *(volatile __global pixel4 *)(edge + first - EDGE) =
            join4(line[first], line[first + 1], line[first + 2], line[first + 3]);
    } else {
        UNROLL for (int i = first; i < first + 4; i++)
            edge[(i - EDGE) * step] = line[i];
    }
}

/* The edge that lies four samples after the window's middle. Returns whether it was filtered. */
INLINE bool filter_inner_edge(int line[16], Limits limits)
{
    int moved[16] = {0};
    UNROLL for (int i = 4; i < 12; i++)
        moved[i] = line[i + 4];
    const bool is_changed = filter_line(moved, 4, limits);
    UNROLL for (int i = 4; i < 12; i++)
        line[i + 4] = moved[i];
    return is_changed;
}

/* Filters both edges of the 8x8 that starts at `edge`. `widths` is as in Edges8x8. */
INLINE void filter_window(int line[16], volatile __global pixel *edge, int step, int widths,
                          Limits limits)
{
    const int width = widths & ~INNER_EDGE, changed = width ? filter_line(line, width, limits) : 0;
    const bool is_inner_changed = widths & INNER_EDGE && filter_inner_edge(line, limits);
    if (changed > 4)
        store_four(line, edge, step, 0);
    if (changed)
        store_four(line, edge, step, 4);
    if (changed || is_inner_changed)
        store_four(line, edge, step, 8);
    if (changed > 4 || is_inner_changed)
        store_four(line, edge, step, 12);
}
