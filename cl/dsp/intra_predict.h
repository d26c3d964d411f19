/* Intra prediction (specification, section 8.5.1).
 *
 * A transform block of size n has one edge array: edge[0] is the corner, edge[1..] the row above
 * and edge[-1..] the left column going down, both repeated so far that no index needs a clamp. */
#pragma once

#include "base/frame.h"
#include "base/intrinsics.h"
#include "base/pixel.h"
#include "base/platform.h"
#include "shared/kernel_records.h"

#define EDGE_RUNS 5 /* an edge array holds this many runs of n samples... */
#define EDGE_LEFT 2 /* ...of which this many come before the corner */
#define NO_ABOVE (PIXEL_MID - 1)
#define NO_LEFT (PIXEL_MID + 1)

/* Where a transform block lies in its plane, and what is around it. */
typedef struct {
    const volatile __global pixel *origin;
    int stride;
    int2 reach; /* real samples above and to the left */
    bool has_above, has_left;
} IntraNeighbours;

/* Only 8x8 intra blocks use 4x4 transforms, and only the left of two columns has an above-right. */
INLINE bool reads_above_right(int plane, int x, int n)
{
    return (plane == 0 || !SS_X) && n == 4 && !(x & 4);
}

/* `tile_left` is the first superblock column of the tile. */
INLINE IntraNeighbours intra_neighbours(FramePointer frame, const volatile __global pixel *picture,
                                        int plane, int2 at, int n, int tile_left)
{
    const int2 wanted = (int2)(reads_above_right(plane, at.x, n) ? 2 * n : n, n);
    const IntraNeighbours around = {
        picture + sample_offset(frame, plane, at), frame->geometry.stride,
        min(wanted, grid_samples(frame, plane) - at), at.y > 0,
        at.x > tile_left * plane_columns(plane, SB_SIZE)};
    return around;
}

INLINE int edge_offset(IntraNeighbours around, int index)
{
    return index < 0 ? (min(-index, around.reach.y) - 1) * around.stride - 1
                     : min(index, around.reach.x) - 1 - around.stride;
}

/* Loads line `line`'s share of an edge array; n lines together fill it. */
INLINE void load_edge(__local pixel *edge, IntraNeighbours around, int n, int line)
{
    pixel samples[EDGE_RUNS];
    UNROLL for (int run = 0; run < EDGE_RUNS; run++) {
        const int i = (run - EDGE_LEFT) * n + line;
        samples[run] = i >= 0 && !around.has_above ? NO_ABOVE
            : i <= 0 && !around.has_left ? NO_LEFT : around.origin[edge_offset(around, i)];
    }
    UNROLL for (int run = 0; run < EDGE_RUNS; run++)
        edge[(run - EDGE_LEFT) * n + line] = samples[run];
}

BULKY int dc_value(const __local pixel *edge, int n, bool has_above, bool has_left)
{
    int above = 0, left = 0;
    for (int i = 1; i <= n; i++) {
        above += edge[i];
        left += edge[-i];
    }
    if (!has_above && !has_left)
        return PIXEL_MID;
    return ((has_above ? above : left) + (has_left ? left : above) + n) >> (32 - clz(n));
}

/* The edge smoothed at half-sample position `t`: 1-2-1 on a sample, a plain mean between two. */
INLINE int smoothed_edge(const __local pixel *edge, int t)
{
    return (edge[(t - 1) >> 1] + edge[t >> 1] + edge[(t + 1) >> 1] + edge[(t + 2) >> 1] + 2) >> 2;
}

/* Sample (x, y) of a directional mode is the smoothed edge at .x * x + .y * y + .z. */
__constant char4 directions[D63_PRED - D45_PRED + 1] = {
    (char4)(2, 2, 4, 0),    /* D45 */
    (char4)(2, -2, 0, 0),   /* D135 */
    (char4)(2, -1, 1, 0),   /* D117 */
    (char4)(1, -2, -1, 0),  /* D153 */
    (char4)(-1, -2, -3, 0), /* D207 */
    (char4)(2, 1, 3, 0),    /* D63 */
};

/* Four predicted samples from (x, y) rightwards, packed. */
BULKY pixel4 predict_intra4(const __local pixel *edge, int mode, int n, int dc, int x, int y)
{
    int samples[4];
    if (mode >= D45_PRED && mode <= D63_PRED) {
        const char4 direction = directions[mode - D45_PRED];
        UNROLL for (int i = 0; i < 4; i++) {
            int t = direction.x * (x + i) + direction.y * y + direction.z;
            if ((mode == D117_PRED && t < 0) || (mode == D153_PRED && t > 0))
                t *= 2; /* past the corner these two step by whole samples */
            samples[i] = smoothed_edge(edge, t == 4 * n ? t + 2 : t);
        }
    } else {
        const int left = edge[-1 - y];
        const int base = mode == DC_PRED ? dc
            : mode == H_PRED ? left : mode == TM_PRED ? left - edge[0] : 0;
        UNROLL for (int i = 0; i < 4; i++)
            samples[i] = base + (mode == V_PRED || mode == TM_PRED ? edge[1 + x + i] : 0);
    }
    return pack_samples(samples[0], samples[1], samples[2], samples[3]);
}
