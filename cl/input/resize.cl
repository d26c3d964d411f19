/* Resizing by a separable filter. */

#include "base/arena.h"
#include "base/pixel.h"
#include "base/platform.h"
#include "input/layout.h"
#include "input/planes.h"
#include "shared/kernel_records.h"

/* The bits of a sample between the two passes. */
#define ROW_BITS (FINE_BITS - TAP_SHIFT)

/* The filter of one output position along one axis: `count` weights, which sum to 1 << TAP_SHIFT,
 * for the source positions from `first` on. All of these lie inside the plane. */
typedef struct {
    int first, count;
    const __global short *weights;
} Taps;

/* An axis is (where its entries start in `table`, weights in each). An entry is `first` followed
 * by the weights, and `first` never falls from one entry to the next. */
INLINE Taps taps_of(const __global short *table, int2 axis, int position, int length)
{
    const __global short *entry = table + axis.x + clamp(position, 0, length - 1) * (axis.y + 1);
    Taps taps;
    taps.first = entry[0];
    taps.count = axis.y;
    taps.weights = entry + 1;
    return taps;
}

/* Fills a whole picture buffer from planes of another size or subsampling, and of any depth.
 *
 * A work-group owns a square of RESIZE_SIDE samples, which never spans two planes, and a work-item
 * one sample. The group walks down the source rows that it needs, RESIZE_SIDE at a time, so that
 * any ratio fits in local memory: each work-item filters one row at its column, and then adds those
 * of the column's rows that its own vertical filter covers.
 * Launch: (stride, rows of the buffer).
 * `axes` holds the horizontal and vertical axis of luma, then those of chroma.
 * `windows` holds the left, top, width and height that the source fills in luma, then in chroma.
 * The rest is bars, whose luma and chroma are `black`. */
__kernel GROUP_SHAPE(RESIZE_SIDE, RESIZE_SIDE)
void resize(Arena arena, const __global ulong *address, const Geometry geometry,
            const __global uchar *frame, const FramePlanes frame_planes,
            const DepthChange depth_change, const __global short *table, int8 axes,
            int8 windows, int2 black)
{
    __local int rows[RESIZE_SIDE][RESIZE_SIDE];
    __global pixel *picture = IN_ARENA(pixel, arena, *address);

    const Geometry g = geometry;
    const FramePlanes planes = frame_planes;
    const DepthChange change = depth_change;
    const int column = get_local_id(0), lane = get_local_id(1);
    const PlanePosition at =
        plane_position(&g, get_group_id(0) * RESIZE_SIDE, get_group_id(1) * RESIZE_SIDE);
    const int4 axis = at.plane ? axes.hi : axes.lo;
    const int4 window = at.plane ? windows.hi : windows.lo;
    const int first_y = at.y - window.y;
    const int own_x = clamp(at.x + column, 0, at.width - 1) - window.x;
    const int own_y = clamp(at.y + lane, 0, at.height - 1) - window.y;
    const int is_bar = own_x < 0 || own_x >= window.z || own_y < 0 || own_y >= window.w;
    const int bar = at.plane ? black.y : black.x;
    const Taps across = taps_of(table, axis.lo, own_x, window.z);
    const Taps down = taps_of(table, axis.hi, first_y + lane, window.w);
    const int end = taps_of(table, axis.hi, first_y + RESIZE_SIDE - 1, window.w).first + axis.w;
    const int dropped = planes.depth + TAP_SHIFT - ROW_BITS;

    int total = 0;
    int top = taps_of(table, axis.hi, first_y, window.w).first;
    do {
        const int2 row = row_of(&planes, at.plane, min(top + lane, end - 1));
        int sum = 1 << (dropped - 1);
        for (int i = 0; i < across.count; i++)
            sum += across.weights[i] * sample_at(frame, &planes, row, across.first + i);
        rows[lane][column] = sum >> dropped;
        LOCAL_BARRIER();

        const int stop = min(top + RESIZE_SIDE, down.first + down.count);
        for (int y = max(top, down.first); y < stop; y++)
            total += down.weights[y - down.first] * rows[y - top][column];
        LOCAL_BARRIER();
        top += RESIZE_SIDE;
    } while (top < end);

    picture[get_global_id(1) * g.stride + get_global_id(0)] =
        clip_pixel(is_bar ? bar : requantise(total, &change, at.plane, own_x, own_y));
}
