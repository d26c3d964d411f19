/* From a frame as it arrives to a device picture.
 *
 * Every kernel here fills the whole picture buffer, which it sees as rows of `stride` bytes: luma
 * on top, U and V side by side below. A byte outside the true picture takes the nearest sample.
 * _stages/conversion.py defines INGEST_GROUP, YUV_RUN, RGB_RUN and MATRIX_SHIFT. */

/* What a byte of the picture buffer holds. x and y may lie outside the plane. */
typedef struct {
    int plane, x, y;
    int width, height; /* of the true picture in this plane */
} Place;

static inline Place place_of(const Geometry *g, int column, int row)
{
    const int luma_rows = g->sbs_high * SB_SIZE + 2 * PICTURE_BORDER;
    const int chroma = row >= luma_rows;
    const int is_v = chroma && column >= g->stride / 2;
    Place place;
    place.plane = chroma + is_v;
    place.x = column - is_v * (g->stride / 2) - (chroma ? PICTURE_BORDER : 2 * PICTURE_BORDER);
    place.y = row - chroma * luma_rows - PICTURE_BORDER;
    place.width = (g->width + chroma) >> chroma;
    place.height = (g->height + chroma) >> chroma;
    return place;
}

static inline int picture_bytes(const Geometry *g)
{
    return (g->sbs_high * SB_SIZE * 3 / 2 + 4 * PICTURE_BORDER) * g->stride;
}

/* Copies a 4:2:0 frame with tightly packed planes.
 *
 * A work-item owns YUV_RUN consecutive bytes of the picture, which never span two planes.
 * Launch: one dimension, the picture's bytes / YUV_RUN rounded up to whole groups.
 * `u_start` and `v_start` are the offsets of the first U and V in `frame`; `chroma_step` is 1 if
 * they have a plane each and 2 if they are interleaved. */
__kernel __attribute__((reqd_work_group_size(INGEST_GROUP, 1, 1)))
void ingest_yuv(__global uchar *picture, const Geometry geometry, __global const uchar *frame,
                int u_start, int v_start, int chroma_step)
{
    const Geometry g = geometry;
    const int offset = get_global_id(0) * YUV_RUN;
    if (offset >= picture_bytes(&g))
        return;
    const Place at = place_of(&g, offset % g.stride, offset / g.stride);
    const int step = at.plane ? chroma_step : 1;
    const int start = at.plane == 0 ? 0 : at.plane == 1 ? u_start : v_start;
    const int row = start + clamp(at.y, 0, at.height - 1) * at.width * step;

    uint4 run;
    if (step == 1 && at.x >= 0 && at.x + YUV_RUN <= at.width) {
        __global const uchar *first = frame + row + at.x;
        run = row % YUV_RUN ? as_uint4(vload16(0, first)) : *(__global const uint4 *)first;
    } else {
        uchar samples[YUV_RUN];
#pragma unroll
        for (int i = 0; i < YUV_RUN; i++)
            samples[i] = frame[row + clamp(at.x + i, 0, at.width - 1) * step];
        run = as_uint4(vload16(0, samples));
    }
    *(__global uint4 *)(picture + offset) = run;
}

/* The first three channels of a pixel, weighted. A pixel of one byte stands for three equal ones.
 */
static inline int weigh(__global const uchar *row, int x, int pixel_bytes, int4 weights)
{
    __global const uchar *pixel = row + x * pixel_bytes;
    const int step = pixel_bytes > 1;
    return weights.x * pixel[0] + weights.y * pixel[step] + weights.z * pixel[2 * step];
}

/* Converts a frame of tightly packed pixels. A chroma sample comes from the mean of its 2x2 pixels.
 *
 * A work-item owns RGB_RUN consecutive bytes of the picture.
 * Launch: one dimension, the picture's bytes / RGB_RUN rounded up to whole groups.
 * `to_y`, `to_u` and `to_v` hold the weights of the channels in memory order and then the offset,
 * all scaled by 1 << MATRIX_SHIFT. */
__kernel __attribute__((reqd_work_group_size(INGEST_GROUP, 1, 1)))
void ingest_rgb(__global uchar *picture, const Geometry geometry, __global const uchar *frame,
                int pixel_bytes, int4 to_y, int4 to_u, int4 to_v)
{
    const Geometry g = geometry;
    const int offset = get_global_id(0) * RGB_RUN;
    if (offset >= picture_bytes(&g))
        return;
    const Place at = place_of(&g, offset % g.stride, offset / g.stride);
    const int4 weights = at.plane == 0 ? to_y : at.plane == 1 ? to_u : to_v;
    const int chroma = at.plane > 0;
    const int y = clamp(at.y, 0, at.height - 1) << chroma;
    __global const uchar *top = frame + y * g.width * pixel_bytes;
    __global const uchar *bottom = frame + min(y + 1, g.height - 1) * g.width * pixel_bytes;

    int sums[RGB_RUN];
#pragma unroll
    for (int i = 0; i < RGB_RUN; i++) {
        const int left = clamp(at.x + i, 0, at.width - 1) << chroma;
        sums[i] = weigh(top, left, pixel_bytes, weights);
        if (chroma) {
            const int right = min(left + 1, g.width - 1);
            sums[i] += weigh(top, right, pixel_bytes, weights)
                       + weigh(bottom, left, pixel_bytes, weights)
                       + weigh(bottom, right, pixel_bytes, weights);
        }
    }
    const int4 scaled = (vload4(0, sums) >> (2 * chroma)) + weights.w + (1 << (MATRIX_SHIFT - 1));
    *(__global uchar4 *)(picture + offset) = convert_uchar4_sat(scaled >> MATRIX_SHIFT);
}
