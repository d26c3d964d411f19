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

typedef struct {
    uchar direction, lines, edges;
    uchar from_left, from_above, from_above_right; /* flags to wait for first */
    uchar flags;                                   /* to publish afterwards */
} Pass;

#define GAPPED_PASSES 7
#define PLAIN_PASSES 2
__constant Pass passes[GAPPED_PASSES + PLAIN_PASSES] = {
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

/* A work-item's line in a task. */
typedef struct {
    volatile __global pixel *origin; /* of the superblock in the plane */
    int width, height;               /* of the same, in 8x8s */
    int index;
} Line;

/* `plane` is the first of the task. */
INLINE Line task_line(FramePointer frame, volatile __global pixel *picture, int2 sb, int plane)
{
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

/* Three work-items each wait for one neighbour. */
INLINE void await_neighbours(FramePointer frame, const volatile __global uint *progress, int2 sb,
                             int plane, Pass pass)
{
    const int item = get_local_id(0);
    const int2 other = sb + (item == 0 ? (int2)(-1, 0) : (int2)(item - 1, -1));
    const uint flags = item == 0 ? pass.from_left
        : item == 1 ? pass.from_above : item == 2 ? pass.from_above_right : 0;
    if (flags && other.x >= 0 && other.y >= 0 && other.x < frame->geometry.sbs_wide)
        await_progress(frame, &progress[sb_index(frame, other) * FILTER_TASKS + plane], flags);
}

/* One launch for the frame; groups take superblocks in raster order and wait for each other. */
__kernel GROUP_SIZE(FILTER_GROUP)
void loop_filter(FramePointer restrict jobs, Arena arena)
{
    __local Edges8x8 own_edges[UNITS_PER_SB];
    __local uint task, lacks_gap;
    FramePointer frame = OWN_JOB(jobs);
    const __global Edges8x8 *edges = IN_ARENA(Edges8x8, arena, frame->workspace.edges);
    volatile __global pixel *picture = IN_ARENA(pixel, arena, frame->target);
    const int level = filter_level(frame, arena);
    volatile __global uint *tickets = IN_ARENA(uint, arena, frame->workspace.tickets);
    volatile __global uint *progress = IN_ARENA(uint, arena, frame->workspace.filter_progress);

    if (get_local_id(0) == 0) {
        task = take_ticket(tickets);
        lacks_gap = 0;
    }
    LOCAL_BARRIER();
    const int2 sb = sb_position(frame, task / FILTER_TASKS);
    const int plane = task % FILTER_TASKS;
    const Line line = task_line(frame, picture, sb, plane);
    load_edges(own_edges, edges, task / FILTER_TASKS, plane);
    LOCAL_BARRIER();
    const int row_gap = find_gap(own_edges, line, VERTICAL);
    const int column_gap = find_gap(own_edges, line, HORIZONTAL);
    if (!row_gap || !column_gap)
        atomic_or(&lacks_gap, 1);
    LOCAL_BARRIER();

    const int end = GAPPED_PASSES + (lacks_gap ? PLAIN_PASSES : 0);
    int index = lacks_gap ? GAPPED_PASSES : 0;
    do {
        const Pass pass = passes[index];
        const int gap = pass.direction == VERTICAL ? row_gap : column_gap;
        const bool is_last = line.index / UNIT_SIZE == line_breadth(line, pass.direction) - 1;
        await_neighbours(frame, progress, sb, plane, pass);
        FULL_BARRIER();
        if (pass.lines & (is_last ? LAST_LINES : EARLIER_LINES))
            filter_span(frame, level, own_edges, line, pass.direction, pass.edges & HEAD ? 0 : gap,
                        pass.edges & TAIL ? line_length(line, pass.direction) : gap);
        FULL_BARRIER();
        if (pass.flags && get_local_id(0) == 0)
            publish_progress(frame, &progress[task], pass.flags);
    } while (++index < end);
}

/* One step of the wavefront, for devices whose groups may not wait. Dimension 0 counts rows from
 * `first_row` and dimension 1 is the task. A group filters the horizontal edges of its row's
 * superblock on anti-diagonal `step` - 1, then the vertical edges of the one on `step`. */
__kernel GROUP_SIZE(FILTER_GROUP)
void loop_filter_step(FramePointer restrict jobs, Arena arena, int step, int first_row)
{
    __local Edges8x8 own_edges[UNITS_PER_SB];
    FramePointer frame = OWN_JOB(jobs);
    const __global Edges8x8 *edges = IN_ARENA(Edges8x8, arena, frame->workspace.edges);
    volatile __global pixel *picture = IN_ARENA(pixel, arena, frame->target);
    const int level = filter_level(frame, arena);

    const int row = first_row + get_group_id(0);
    const int plane = get_group_id(1);
    int direction = HORIZONTAL;
    do {
        const int2 sb = (int2)(step - row - (direction == HORIZONTAL), row);
        const bool exists = sb.x >= 0 && sb.x < frame->geometry.sbs_wide;
        if (exists)
            load_edges(own_edges, edges, sb_index(frame, sb), plane);
        LOCAL_BARRIER();
        if (exists) {
            const Line line = task_line(frame, picture, sb, plane);
            filter_span(frame, level, own_edges, line, direction, 0, line_length(line, direction));
        }
        FULL_BARRIER();
    } while (direction-- != VERTICAL);
}
