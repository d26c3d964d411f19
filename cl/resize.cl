/* Resizing by a separable filter. It follows ingest.cl in its program.
 * _stages/conversion.py defines RESIZE_TILE and TAP_SHIFT. */

/* Fractional bits that the rows keep between the two passes. */
#define ROW_BITS 6

/* The filter of one output position along one axis: `count` weights, which sum to 1 << TAP_SHIFT,
 * for the source positions from `first` on. All of these lie inside the plane. */
typedef struct {
    int first, count;
    __global const short *weights;
} Taps;

/* An axis is (where its entries start in `table`, weights in each). An entry is `first` followed
 * by the weights, and `first` never falls from one entry to the next. */
static inline Taps taps_of(__global const short *table, int2 axis, int position, int length)
{
    __global const short *entry = table + axis.x + clamp(position, 0, length - 1) * (axis.y + 1);
    Taps taps;
    taps.first = entry[0];
    taps.count = axis.y;
    taps.weights = entry + 1;
    return taps;
}

/* Fills a whole picture buffer from a picture of another size, which must be complete.
 *
 * A work-group owns a square of RESIZE_TILE bytes, which never spans two planes, and a work-item
 * one byte. The group walks down the source rows that it needs, RESIZE_TILE at a time, so that any
 * ratio fits in local memory: each work-item filters one row at its column, and then adds those of
 * the column's rows that its own vertical filter covers.
 * Launch: (stride, rows of the buffer).
 * `axes` holds the horizontal and vertical axis of luma, then those of chroma. */
__kernel __attribute__((reqd_work_group_size(RESIZE_TILE, RESIZE_TILE, 1)))
void resize(__global uchar *picture, const Geometry geometry, __global const uchar *source,
            const Geometry source_geometry, __global const short *table, int8 axes)
{
    __local int rows[RESIZE_TILE][RESIZE_TILE];

    const Geometry g = geometry;
    const int column = get_local_id(0), lane = get_local_id(1);
    const Place tile = place_of(&g, get_group_id(0) * RESIZE_TILE, get_group_id(1) * RESIZE_TILE);
    const int4 axis = tile.plane ? axes.hi : axes.lo;
    const Taps across = taps_of(table, axis.lo, tile.x + column, tile.width);
    const Taps down = taps_of(table, axis.hi, tile.y + lane, tile.height);
    const int end = taps_of(table, axis.hi, tile.y + RESIZE_TILE - 1, tile.height).first + axis.w;
    const int origin = tile.plane == 0   ? source_geometry.origin[0]
                       : tile.plane == 1 ? source_geometry.origin[1]
                                         : source_geometry.origin[2];

    int total = 1 << (TAP_SHIFT + ROW_BITS - 1);
    int top = taps_of(table, axis.hi, tile.y, tile.height).first;
    do {
        const int row = min(top + lane, end - 1);
        __global const uchar *samples =
            source + origin + row * source_geometry.stride + across.first;
        int sum = 1 << (TAP_SHIFT - ROW_BITS - 1);
        for (int i = 0; i < across.count; i++)
            sum += across.weights[i] * samples[i];
        rows[lane][column] = sum >> (TAP_SHIFT - ROW_BITS);
        barrier(CLK_LOCAL_MEM_FENCE);

        const int stop = min(top + RESIZE_TILE, down.first + down.count);
        for (int y = max(top, down.first); y < stop; y++)
            total += down.weights[y - down.first] * rows[y - top][column];
        barrier(CLK_LOCAL_MEM_FENCE);
        top += RESIZE_TILE;
    } while (top < end);

    picture[get_global_id(1) * g.stride + get_global_id(0)] =
        convert_uchar_sat(total >> (TAP_SHIFT + ROW_BITS));
}
