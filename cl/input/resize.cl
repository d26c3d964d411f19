/* Resizing by a separable filter. */

#include "base/arena.h"
#include "base/pixel.h"
#include "base/platform.h"
#include "input/layout.h"
#include "shared/kernel_records.h"

/* Fractional bits that the rows keep between the two passes. */
#define ROW_BITS 6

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

/* Fills a whole picture buffer from a picture of another size, which must be complete.
 *
 * A work-group owns a square of RESIZE_SIDE samples, which never spans two planes, and a work-item
 * one sample. The group walks down the source rows that it needs, RESIZE_SIDE at a time, so that
 * any ratio fits in local memory: each work-item filters one row at its column, and then adds those
 * of the column's rows that its own vertical filter covers.
 * Launch: (stride, rows of the buffer).
 * `axes` holds the horizontal and vertical axis of luma, then those of chroma. */
__kernel GROUP_SHAPE(RESIZE_SIDE, RESIZE_SIDE)
void resize(Arena arena, const __global ulong *address, const Geometry geometry,
            const __global pixel *source,
            const Geometry source_geometry, const __global short *table, int8 axes)
{
    __local int rows[RESIZE_SIDE][RESIZE_SIDE];
    __global pixel *picture = IN_ARENA(pixel, arena, *address);

    const Geometry g = geometry;
    const int column = get_local_id(0), lane = get_local_id(1);
    const PlanePosition at =
        plane_position(&g, get_group_id(0) * RESIZE_SIDE, get_group_id(1) * RESIZE_SIDE);
    const int4 axis = at.plane ? axes.hi : axes.lo;
    const Taps across = taps_of(table, axis.lo, at.x + column, at.width);
    const Taps down = taps_of(table, axis.hi, at.y + lane, at.height);
    const int end = taps_of(table, axis.hi, at.y + RESIZE_SIDE - 1, at.height).first + axis.w;
    const int origin = OF_PLANE(source_geometry.origin, at.plane);

    int total = 1 << (TAP_SHIFT + ROW_BITS - 1);
    int top = taps_of(table, axis.hi, at.y, at.height).first;
    do {
        const int row = min(top + lane, end - 1);
        const __global pixel *samples =
            source + origin + row * source_geometry.stride + across.first;
        int sum = 1 << (TAP_SHIFT - ROW_BITS - 1);
        for (int i = 0; i < across.count; i++)
            sum += across.weights[i] * samples[i];
        rows[lane][column] = sum >> (TAP_SHIFT - ROW_BITS);
        LOCAL_BARRIER();

        const int stop = min(top + RESIZE_SIDE, down.first + down.count);
        for (int y = max(top, down.first); y < stop; y++)
            total += down.weights[y - down.first] * rows[y - top][column];
        LOCAL_BARRIER();
        top += RESIZE_SIDE;
    } while (top < end);

    picture[get_global_id(1) * g.stride + get_global_id(0)] =
        clip_pixel(total >> (TAP_SHIFT + ROW_BITS));
}
