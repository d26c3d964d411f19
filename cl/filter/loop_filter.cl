/* The loop filter, in place. A work-group owns a task: one plane of a superblock, or in 4:2:0 both
 * of chroma. A work-item owns one line: a row for vertical edges, a column for horizontal ones.
 *
 * The format filters superblocks in raster order, vertical edges before horizontal ones, which
 * makes a wavefront. But an edge depends on the one before it only where the samples that they
 * touch meet. Most lines have a gap: their "head" is the edges that hang on the neighbouring
 * superblock's, and their "tail", from the gap on, waits for nobody. Where every line has one, a
 * superblock hands on its last eight columns (the "strip") and its last eight rows before its own
 * heads are done, and the wavefront collapses to a fixed number of steps. */

#include "base/arena.h"
#include "base/frame.h"
#include "base/pixel.h"
#include "base/platform.h"
#include "base/schedule.h"
#include "base/wavefront.h"
#include "dsp/edge_filter.h"
#include "dsp/edge_widths.h"
#include "filter/line_window.h"
#include "shared/kernel_records.h"

/* A task's progress flags. */
#define CORNER_READY 1  /* its last 8x8 is ready for the next superblock's left edge */
#define CORNER_PASSED 2 /* its left edge is through the last 8x8 of the superblock before */
#define STRIP_READY 4   /* its strip is ready for the next superblock's left edge */
#define BOTTOM_READY 8  /* its last rows, short of the strip, are ready for the top edge below */
#define ALL_FLAGS (CORNER_READY | CORNER_PASSED | STRIP_READY | BOTTOM_READY)

enum { LAST_LINES = 1, EARLIER_LINES = 2, ALL_LINES = 3 };
enum { HEAD = 1, TAIL = 2, HEAD_AND_TAIL = 3 };
enum { ON_LEFT, ABOVE, ABOVE_RIGHT, SIDES };
#define NO_TASK (-1)

typedef struct {
    uchar direction, lines, edges;
    uchar from_left, from_above, from_above_right; /* flags to wait for first */
    uchar flags;                                   /* to publish afterwards */
} Pass;

#define GAPPED_PASSES 7
#define ALL_PASSES (GAPPED_PASSES + 2) /* the last two are for tasks in which a line has no gap */
__constant Pass passes[ALL_PASSES] = {
    {VERTICAL, ALL_LINES, TAIL, 0, 0, 0, 0},
    {HORIZONTAL, LAST_LINES, TAIL, 0, 0, 0, CORNER_READY},
    {VERTICAL, LAST_LINES, HEAD, CORNER_READY, 0, 0, CORNER_READY | CORNER_PASSED},
    {HORIZONTAL, LAST_LINES, HEAD, 0, CORNER_READY, CORNER_PASSED, ALL_FLAGS - BOTTOM_READY},
    {VERTICAL, EARLIER_LINES, HEAD, STRIP_READY, 0, 0, 0},
    {HORIZONTAL, EARLIER_LINES, TAIL, 0, 0, 0, ALL_FLAGS},
    {HORIZONTAL, EARLIER_LINES, HEAD, 0, BOTTOM_READY, 0, 0},

    {VERTICAL, ALL_LINES, HEAD_AND_TAIL, STRIP_READY, 0, 0, CORNER_PASSED},
    {HORIZONTAL, ALL_LINES, HEAD_AND_TAIL, 0, BOTTOM_READY | CORNER_READY, CORNER_PASSED,
     ALL_FLAGS},
};

/* After a round, a task's progress is its next pass above its flags. */
#define FINISHED (ALL_PASSES << PROGRESS_BITS | ALL_FLAGS)

/* A work-item's line in a task. */
typedef struct {
    volatile __global pixel *origin; /* of the superblock in the plane */
    int width, height;               /* of the same, in 8x8s */
    int index;
} Line;

INLINE Line task_line(FramePointer frame, volatile __global pixel *picture, int task)
{
    const int2 sb = sb_position(frame, task / FILTER_TASKS);
    const int plane = task % FILTER_TASKS; /* its first */
    const int columns = plane_columns(plane, SB_SIZE), rows = plane_rows(plane, SB_SIZE);
    const int lines = SS_X > SS_Y ? rows : columns, item = get_local_id(0);
    const int offset =
        sample_offset(frame, plane ? plane + item / lines : 0, sb * (int2)(columns, rows));
    const Line line = {picture + offset, columns / UNIT_SIZE, rows / UNIT_SIZE, item % lines};
    return line;
}

/* In 8x8s, along the lines that cross a direction's edges, and across those lines. */
INLINE int line_length(Line line, int direction)
{
    return direction == VERTICAL ? line.width : line.height;
}

INLINE int line_breadth(Line line, int direction) { return line_length(line, !direction); }

/* Where a plane is not square, half of the work-items have no line in one direction. */
INLINE bool has_line(Line line, int direction)
{
    return SS_X == SS_Y || line.index < line_breadth(line, direction) * UNIT_SIZE;
}

INLINE void load_edges(__local Edges8x8 *own_edges, const __global Edges8x8 *edges, int sb,
                       bool is_chroma)
{
    const int index = get_local_id(0) + (is_chroma ? UNITS_PER_SB : 0);
    if (index < SB_EDGES_8X8)
        own_edges[get_local_id(0)] = edges[sb * SB_EDGES_8X8 + index];
}

/* Edges8x8.widths in the line's direction, at its `index`th 8x8. */
INLINE int line_widths(const __local Edges8x8 *own_edges, Line line, int direction, int index)
{
    const int across = line.index / UNIT_SIZE;
    const int at =
        direction == VERTICAL ? across * line.width + index : index * line.width + across;
    return own_edges[at].widths[direction];
}

/* The first 8x8 of a line's tail, or 0 if its head reaches into the last one. */
INLINE int find_gap(const __local Edges8x8 *own_edges, Line line, int direction)
{
    if (!has_line(line, direction))
        return 1;
    for (int index = 1; index < line_length(line, direction); index++) {
        const int before = line_widths(own_edges, line, direction, index - 1);
        const int width = line_widths(own_edges, line, direction, index) & ~INNER_EDGE;
        /* How far each side touches the 8x8 before, from its own end. */
        const int forward = before & (INNER_EDGE | 16) ? 8 : before ? 4 : 0;
        const int back = width == 16 ? 8 : width ? 4 : 0;
        if (forward + back <= UNIT_SIZE)
            return index;
    }
    return 0;
}

/* The widths of a line's 8x8s from `first` to `end`, a byte for each from the lowest. */
INLINE ulong span_widths(const __local Edges8x8 *own_edges, Line line, int direction, int first,
                         int end)
{
    ulong widths = 0;
    for (int index = end - 1; index >= first; index--)
        widths = widths << 8 | line_widths(own_edges, line, direction, index);
    return widths;
}

/* Filters the edges of a line's 8x8s from `first` to `end`. An 8x8 is fetched if it or the next one
 * has any. */
INLINE void filter_span(FramePointer frame, int level, const __local Edges8x8 *own_edges,
                        Line line, int direction, int first, int end)
{
    const int stride = frame->geometry.stride, step = direction == VERTICAL ? 1 : stride;
    volatile __global pixel *edge =
        line.origin + line.index * (direction == VERTICAL ? stride : 1) + first * UNIT_SIZE * step;
    const Limits limits = filter_limits(level, frame->sharpness);
    ulong widths = level && has_line(line, direction)
        ? span_widths(own_edges, line, direction, first, end) : 0;
    int window[16] = {0};
    Fetched before = {{0}}, next = {{0}};
    if ((uchar)widths)
        fetch_eight(&before, edge - UNIT_SIZE * step, step);
    if ((ushort)widths)
        fetch_eight(&next, edge, step);
    slide(window, &before, step);
    for (; widths; widths >>= 8, edge += UNIT_SIZE * step) {
        slide(window, &next, step);
        if ((ushort)(widths >> 8))
            fetch_eight(&next, edge + UNIT_SIZE * step, step);
        filter_window(window, edge, step, (uchar)widths, limits);
    }
}

/* Of a line's edges in the pass's direction, those that the pass filters. */
INLINE int pass_edges(Pass pass, Line line)
{
    const bool is_last = line.index / UNIT_SIZE == line_breadth(line, pass.direction) - 1;
    return pass.lines & (is_last ? LAST_LINES : EARLIER_LINES) ? pass.edges : 0;
}

INLINE void filter_edges(FramePointer frame, int level, const __local Edges8x8 *own_edges,
                         Line line, int direction, int edges, int gap)
{
    if (edges)
        filter_span(frame, level, own_edges, line, direction, edges & HEAD ? 0 : gap,
                    edges & TAIL ? line_length(line, direction) : gap);
}

/* The task of the same plane on one side, or NO_TASK. */
INLINE int neighbour_task(FramePointer frame, int task, int side)
{
    const int2 other = sb_position(frame, task / FILTER_TASKS)
        + (side == ON_LEFT ? (int2)(-1, 0) : (int2)(side - ABOVE, -1));
    return other.x >= 0 && other.y >= 0 && other.x < frame->geometry.sbs_wide
        ? sb_index(frame, other) * FILTER_TASKS + task % FILTER_TASKS : NO_TASK;
}

INLINE uint needed_flags(Pass pass, int side)
{
    return side == ON_LEFT ? pass.from_left : side == ABOVE ? pass.from_above
        : side == ABOVE_RIGHT ? pass.from_above_right : 0;
}

/* Holds two barriers. Returns the gaps of the work-item's row and column. */
INLINE int2 find_gaps(__local Edges8x8 *own_edges, __local uint *lacks_gap,
                      const __global Edges8x8 *edges, int task, Line line)
{
    load_edges(own_edges, edges, task / FILTER_TASKS, task % FILTER_TASKS);
    if (get_local_id(0) == 0)
        *lacks_gap = 0;
    LOCAL_BARRIER();
    const int2 gaps =
        (int2)(find_gap(own_edges, line, VERTICAL), find_gap(own_edges, line, HORIZONTAL));
    if (!gaps.x || !gaps.y)
        atomic_or(lacks_gap, 1);
    LOCAL_BARRIER();
    return gaps;
}

/* A task's passes that are left are those from `index` to this one. */
INLINE int end_of_passes(int index) { return index < GAPPED_PASSES ? GAPPED_PASSES : ALL_PASSES; }

/* One launch for the frame; groups take superblocks in raster order and wait for each other. */
__kernel GROUP_SIZE(FILTER_GROUP)
void loop_filter(FramePointer restrict jobs, Arena arena)
{
    __local Edges8x8 own_edges[UNITS_PER_SB];
    __local uint task, lacks_gap;
    FramePointer frame = OWN_JOB(jobs);
    if (is_spare_group(frame, FILTER_TASKS))
        return;
    const __global Edges8x8 *edges = IN_ARENA(Edges8x8, arena, frame->workspace.edges);
    volatile __global pixel *picture = IN_ARENA(pixel, arena, frame->target);
    const int level = filter_level(frame, arena), item = get_local_id(0);
    volatile __global uint *tickets = IN_ARENA(uint, arena, frame->workspace.tickets);
    volatile __global uint *progress = IN_ARENA(uint, arena, frame->workspace.filter_progress);

    if (item == 0)
        task = take_ticket(tickets, frame->geometry.sbs * FILTER_TASKS);
    LOCAL_BARRIER();
    const Line line = task_line(frame, picture, task);
    const int2 gaps = find_gaps(own_edges, &lacks_gap, edges, task, line);
    const int neighbour = neighbour_task(frame, task, min(item, (int)ABOVE_RIGHT));

    int index = lacks_gap ? GAPPED_PASSES : 0;
    const int end = end_of_passes(index);
    do {
        const Pass pass = passes[index];
        if (needed_flags(pass, item) && neighbour != NO_TASK)
            await_progress(frame, &progress[neighbour], needed_flags(pass, item));
        FULL_BARRIER();
        filter_edges(frame, level, own_edges, line, pass.direction, pass_edges(pass, line),
                     pass.direction == VERTICAL ? gaps.x : gaps.y);
        FULL_BARRIER();
        if (pass.flags && item == 0)
            publish_progress(frame, &progress[task], pass.flags);
    } while (++index < end);
}

/* A task's progress after this round, which takes the passes from `index` on that need no more
 * than its neighbours had done before. */
INLINE uint reachable_progress(FramePointer frame, const volatile __global uint *progress, int task,
                               int round, int index, uint flags)
{
    uint known[SIDES];
    UNROLL for (int side = 0; side < SIDES; side++) {
        const int other = neighbour_task(frame, task, side);
        known[side] = other == NO_TASK ? ALL_FLAGS : progress_after(progress, other, round);
    }
    for (const int end = end_of_passes(index); index < end; index++) {
        uint lacking = 0;
        UNROLL for (int side = 0; side < SIDES; side++)
            lacking |= needed_flags(passes[index], side) & ~known[side];
        if (lacking)
            return index << PROGRESS_BITS | flags;
        flags |= passes[index].flags;
    }
    return FINISHED;
}

/* One round, in which a work-group owns a task. */
__kernel GROUP_SIZE(FILTER_GROUP)
void loop_filter_round(FramePointer restrict jobs, Arena arena, int round)
{
    __local Edges8x8 own_edges[UNITS_PER_SB];
    __local uint lacks_gap;
    FramePointer frame = OWN_JOB(jobs);
    if (is_spare_group(frame, FILTER_TASKS))
        return;
    const __global Edges8x8 *edges = IN_ARENA(Edges8x8, arena, frame->workspace.edges);
    volatile __global pixel *picture = IN_ARENA(pixel, arena, frame->target);
    const int level = filter_level(frame, arena), task = get_group_id(0);
    volatile __global uint *progress = IN_ARENA(uint, arena, frame->workspace.filter_progress);

    const uint before = progress_after(progress, task, round);
    const Line line = task_line(frame, picture, task);
    const int2 gaps = find_gaps(own_edges, &lacks_gap, edges, task, line);
    int index = max(before >> PROGRESS_BITS, lacks_gap ? GAPPED_PASSES : 0u);
    const uint after = reachable_progress(frame, progress, task, round, index, before & ALL_FLAGS);
    if (get_local_id(0) == 0)
        note_progress(progress, task, round, after);

    const int end = min((int)after >> PROGRESS_BITS, end_of_passes(index));
    do {
        const Pass pass = passes[min(index, ALL_PASSES - 1)];
        filter_edges(frame, level, own_edges, line, pass.direction,
                     index < end ? pass_edges(pass, line) : 0,
                     pass.direction == VERTICAL ? gaps.x : gaps.y);
        FULL_BARRIER();
    } while (++index < end);
}

/* Of a line's edges in one direction, those that the passes from `index` on would filter. */
INLINE int edges_left(Line line, int direction, int index)
{
    int edges = 0;
    for (const int end = end_of_passes(index); index < end; index++)
        edges |= passes[index].direction == direction ? pass_edges(passes[index], line) : 0;
    return edges;
}

/* One step, which does what so many `rounds` have left. Dimension 0 counts rows from `first_row`
 * and dimension 1 is the task. A group filters the horizontal edges of its row's superblock on
 * anti-diagonal `step` - 1, then the vertical edges of the one on `step`. */
__kernel GROUP_SIZE(FILTER_GROUP)
void loop_filter_step(FramePointer restrict jobs, Arena arena, int step, int first_row, int rounds)
{
    __local Edges8x8 own_edges[UNITS_PER_SB];
    FramePointer frame = OWN_JOB(jobs);
    const __global Edges8x8 *edges = IN_ARENA(Edges8x8, arena, frame->workspace.edges);
    volatile __global pixel *picture = IN_ARENA(pixel, arena, frame->target);
    const int level = filter_level(frame, arena);
    const __global uint *progress = IN_ARENA(uint, arena, frame->workspace.filter_progress);

    const int row = first_row + get_group_id(0), plane = get_group_id(1);
    if (row >= frame->geometry.sbs_high)
        return;
    int direction = HORIZONTAL;
    do {
        const int2 sb = (int2)(step - row - (direction == HORIZONTAL), row);
        const int task = sb_index(frame, sb) * FILTER_TASKS + plane;
        const int index = sb.x < 0 || sb.x >= frame->geometry.sbs_wide ? ALL_PASSES
            : rounds ? progress_after(progress, task, rounds) >> PROGRESS_BITS : GAPPED_PASSES;
        if (index < ALL_PASSES)
            load_edges(own_edges, edges, sb_index(frame, sb), plane);
        LOCAL_BARRIER();
        if (index < ALL_PASSES) {
            const Line line = task_line(frame, picture, task);
            filter_edges(frame, level, own_edges, line, direction,
                         edges_left(line, direction, index),
                         index < GAPPED_PASSES ? find_gap(own_edges, line, direction) : 0);
        }
        FULL_BARRIER();
    } while (direction-- != VERTICAL);
}
