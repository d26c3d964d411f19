/* Chooses the loop filter's level by what each would do to the squared error.
 *
 * The level only decides whether a line across an edge is filtered, and whether as one of high edge
 * variance. So one look at the unfiltered line tells its effect at all levels. That the edges
 * overlap is left out. */

#include "base/arena.h"
#include "base/blocks.h"
#include "base/frame.h"
#include "base/pixel.h"
#include "base/platform.h"
#include "base/schedule.h"
#include "dsp/edge_filter.h"
#include "dsp/edge_widths.h"
#include "shared/kernel_records.h"

#define LINES_TRIED 4 /* of the eight across each edge */
#define CHANGE_SHIFT 2 /* keeps a large frame's sums within 32 bits */
/* Changes come down to the 8-bit scale in two steps of this, for a line and for a superblock. */
#define DEPTH_GAIN (1 << EXTRA_BITS)

/* Loads samples `first` to `first` + 3 of a line, which runs along a row if `step` is 1.
 * Without `volatile`, ptxas spills in this kernel for sm_90. */
INLINE void load_four(int line[16], const volatile __global pixel *edge, int step, int first)
{
    if (step == 1) {
        const pixel4 word = *(const volatile __global pixel4 *)(edge + first - EDGE);
        UNROLL for (int i = 0; i < 4; i++)
            line[first + i] = sample_of(word, i);
    } else {
        UNROLL for (int i = first; i < first + 4; i++)
            line[i] = edge[(i - EDGE) * step];
    }
}

INLINE void load_line(int line[16], const volatile __global pixel *edge, int step, int width)
{
    load_four(line, edge, step, 4);
    load_four(line, edge, step, 8);
    if (width == 16) {
        load_four(line, edge, step, 0);
        load_four(line, edge, step, 12);
    }
}

INLINE int lowest_filtering_level(const int line[16], int sharpness)
{
    int failing = 0; /* The levels that filter a line are all those from some level on. */
    UNROLL for (int step = FILTER_LEVELS / 2; step; step /= 2)
        failing += is_filtered(line, filter_limits(failing + step, sharpness)) ? 0 : step;
    return failing + 1;
}

INLINE int error_change(const int line[16], const int wanted[16], int width, int thresh)
{
    const Limits limits = {PIXEL_MAX, 3 * PIXEL_MAX, thresh};
    int filtered[16], change = 0;
    UNROLL for (int i = 0; i < 16; i++)
        filtered[i] = line[i];
    filter_line(filtered, width, limits);
    UNROLL for (int i = 1; i < 15; i++)
        change += (filtered[i] - line[i]) * (filtered[i] + line[i] - 2 * wanted[i]);
    return change / DEPTH_GAIN;
}

/* Adds to each level by how much more than the level before it changes the line's error. */
INLINE void try_line(__local int *changes, const __global pixel *edge, const __global pixel *source,
                     int step, int width, int sharpness)
{
    int line[16] = {0}, wanted[16] = {0};
    load_line(line, edge, step, width);
    load_line(wanted, source, step, width);
    const int first = lowest_filtering_level(line, sharpness);
    if (first == FILTER_LEVELS)
        return;
    const int with_hev = error_change(line, wanted, width, -1);
    const int least_thresh = (side_step(line, 1, 0) + DEPTH_GAIN - 1) >> EXTRA_BITS;
    const int without_hev_from = max(first, least_thresh << HEV_SHIFT);
    atomic_add(&changes[first], with_hev);
    if (without_hev_from < FILTER_LEVELS)
        atomic_add(&changes[without_hev_from],
                   error_change(line, wanted, width, PIXEL_MAX) - with_hev);
}

/* A work-group owns a superblock, and its work-items share the lines of its 8x8s. settle must be
 * finished. */
__kernel GROUP_SIZE(LEVEL_GROUP)
void try_filter_levels(FramePointer restrict jobs, Arena arena)
{
    __local int changes[FILTER_LEVELS];
    FramePointer frame = OWN_JOB(jobs);
    if (is_spare_group(frame, 1))
        return;
    const __global pixel *source = IN_ARENA(pixel, arena, frame->source);
    const __global pixel *picture = IN_ARENA(pixel, arena, frame->target);
    const int item = get_local_id(0), sb = get_group_id(0), stride = frame->geometry.stride;
    const __global Edges8x8 *edges =
        IN_ARENA(Edges8x8, arena, frame->workspace.edges) + sb * SB_EDGES_8X8;
    if (item < FILTER_LEVELS)
        changes[item] = 0;
    LOCAL_BARRIER();

    const int chroma_8x8s = SB_EDGES_8X8 - UNITS_PER_SB, count = UNITS_PER_SB + 2 * chroma_8x8s;
    for (int task = item; task < 2 * count * LINES_TRIED; task += LEVEL_GROUP) {
        const int direction = task / (count * LINES_TRIED), which = task / LINES_TRIED % count;
        const int plane = which < UNITS_PER_SB ? 0 : 1 + (which - UNITS_PER_SB) / chroma_8x8s;
        const int index = plane ? which % chroma_8x8s : which;
        const int2 extent = plane_extent(plane, SB_SIZE);
        const int2 at = sb_position(frame, sb) * extent
            + raster_position(index, extent.x / UNIT_SIZE) * UNIT_SIZE;
        const int widths = edges[plane ? UNITS_PER_SB + index : index].widths[direction];
        const int step = direction == VERTICAL ? 1 : stride;
        const int start = sample_offset(frame, plane, at)
            + task % LINES_TRIED * (UNIT_SIZE / LINES_TRIED) * (stride + 1 - step);
        for (int inner = 0; inner <= (widths & INNER_EDGE); inner++) {
            const int width = inner ? 4 : widths & ~INNER_EDGE, offset = start + 4 * inner * step;
            if (width && is_within(at + UNIT_SIZE - 1, grid_samples(frame, plane)))
                try_line(changes, picture + offset, source + offset, step, width, frame->sharpness);
        }
    }
    LOCAL_BARRIER();

    __global FilterSearch *search = IN_ARENA(FilterSearch, arena, frame->workspace.filter_search);
    if (item < FILTER_LEVELS && changes[item])
        atomic_add(&search->changes[item], changes[item] / (DEPTH_GAIN << CHANGE_SHIFT));
    LAST_BARRIER();
}

/* One work-item takes the lowest of the best levels, and clears the sums for the next frame. */
__kernel GROUP_SIZE(1)
void choose_filter_level(FramePointer restrict jobs, Arena arena)
{
    FramePointer frame = OWN_JOB(jobs);
    __global FilterSearch *search = IN_ARENA(FilterSearch, arena, frame->workspace.filter_search);
    long change = 0, least = 0;
    int best = 0;
    UNROLL for (int level = 1; level < FILTER_LEVELS; level++) {
        change += search->changes[level];
        search->changes[level] = 0;
        if (change < least) {
            least = change;
            best = level;
        }
    }
    search->level = best;
}
