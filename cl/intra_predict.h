/* Intra prediction (specification, section 8.5.1).
 *
 * A transform block of size n has one edge array: edge[0] is the corner, edge[1..] the row above
 * and edge[-1..] the left column going down, both repeated far enough that no index needs a clamp.
 */

#define EDGE_SLOTS 5 /* an edge array holds EDGE_SLOTS * n samples... */
#define EDGE_LEFT 2  /* ...of which EDGE_LEFT * n come before the corner */
#define NO_ABOVE 127
#define NO_LEFT 129

/* Where a transform block lies in its plane, and what is around it. */
typedef struct {
    const volatile __global uchar *origin;
    int stride;
    int2 reach; /* real samples above and to the left */
    bool has_above, has_left;
} Surroundings;

/* Intra blocks use 4x4 transforms only at 8x8, so only their left luma column has an above-right.
 */
INLINE bool reads_above_right(int plane, int x, int n) { return plane == 0 && n == 4 && !(x & 4); }

INLINE int2 grid_samples(FramePointer frame, int plane)
{
    return grid_units(frame) * (plane ? UNIT_SIZE / 2 : UNIT_SIZE);
}

/* `tile_left` is the first superblock column of the tile. */
INLINE Surroundings surroundings(FramePointer frame, const volatile __global uchar *picture,
                                 int plane, int2 at, int n, int tile_left)
{
    const int2 wanted = (int2)(reads_above_right(plane, at.x, n) ? 2 * n : n, n);
    const Surroundings around = {picture + sample_offset(frame, plane, at), frame->geometry.stride,
                                 min(wanted, grid_samples(frame, plane) - at), at.y > 0,
                                 at.x > tile_left * (plane ? SB_SIZE / 2 : SB_SIZE)};
    return around;
}

/* Loads line `line`'s share of an edge array; n lines together fill it. */
INLINE void load_edge(__local uchar *edge, Surroundings around, int n, int line)
{
    uchar samples[EDGE_SLOTS];
    UNROLL for (int slot = 0; slot < EDGE_SLOTS; slot++) {
        const int i = (slot - EDGE_LEFT) * n + line;
        const int offset = i < 0 ? (min(-i, around.reach.y) - 1) * around.stride - 1
                                 : min(i, around.reach.x) - 1 - around.stride;
        samples[slot] = i >= 0 && !around.has_above ? NO_ABOVE
            : i <= 0 && !around.has_left ? NO_LEFT : around.origin[offset];
    }
    UNROLL for (int slot = 0; slot < EDGE_SLOTS; slot++)
        edge[(slot - EDGE_LEFT) * n + line] = samples[slot];
}

INLINE int dc_value(const __local uchar *edge, int n, bool has_above, bool has_left)
{
    int above = 0, left = 0;
    for (int i = 1; i <= n; i++) {
        above += edge[i];
        left += edge[-i];
    }
    if (!has_above && !has_left)
        return 128;
    return ((has_above ? above : left) + (has_left ? left : above) + n) >> (32 - clz(n));
}

/* The edge smoothed at half-sample position `t`: 1-2-1 on a sample, a plain mean between two. */
INLINE int smoothed_edge(const __local uchar *edge, int t)
{
    return (edge[(t - 1) >> 1] + edge[t >> 1] + edge[(t + 1) >> 1] + edge[(t + 2) >> 1] + 2) >> 2;
}

/* Sample (x, y) of a directional mode is the smoothed edge at .x * x + .y * y + .z. */
__constant char4 directions[D63_PRED - D45_PRED + 1] = {
    (char4)(2, 2, 4, 0), (char4)(2, -2, 0, 0), (char4)(2, -1, 1, 0), (char4)(1, -2, -1, 0),
    (char4)(-1, -2, -3, 0), (char4)(2, 1, 3, 0)};

/* Four predicted samples from (x, y) rightwards, packed. */
BULKY uint predict_intra4(const __local uchar *edge, int mode, int n, int dc, int x, int y)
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
            : mode == H_PRED             ? left
            : mode == TM_PRED            ? left - edge[0]
                                         : 0;
        UNROLL for (int i = 0; i < 4; i++)
            samples[i] = base + (mode == V_PRED || mode == TM_PRED ? edge[1 + x + i] : 0);
    }
    return pack_samples(samples[0], samples[1], samples[2], samples[3]);
}
