/* Entry points for testing the functions of cl/'s headers on their own. */

#include "dsp/intra_predict.h"
#include "residual/transform.h"

/* A work-group owns AREA_SIZE rows of a column of transform blocks; arrays are one block wide. */
INLINE TxBlock stacked_block(int tx_size, int type)
{
    const TxBlock tx = {tx_size, type, (int2)(0, get_local_id(0) & -(4 << tx_size))};
    return tx;
}

__kernel GROUP_SIZE(AREA_SIZE)
void probe_inverse(FramePointer frame, const __global quantised *levels, __global pixel4 *samples,
                   __global uchar *is_safe, int tx_size, int type)
{
    __local ResidualScratch scratch;
    const TxBlock tx = stacked_block(tx_size, type);
    const int item = get_local_id(0), n = tx_samples(tx), start = get_global_id(0) * n;
    for (int x = 0; x < n; x++)
        scratch.levels[item][x] = levels[start + x];
    if (item < AREA_CELLS)
        scratch.peak[item] = 0;
    const CodingParams coding = area_coding(frame, 0, area_at(frame, 0, 0), false);
    is_safe[get_global_id(0)] = decode_residual(&scratch, coding, tx);
    for (int x = 0; x < n; x += 4)
        samples[(start + x) / 4] = add_residual(&scratch, tx, x, samples[(start + x) / 4]);
}

__kernel GROUP_SIZE(AREA_SIZE)
void probe_forward(FramePointer frame, const __global pixel4 *source,
                   const __global pixel4 *prediction, __global coef *coefficients, int tx_size,
                   int type)
{
    __local ResidualScratch scratch;
    const TxBlock tx = stacked_block(tx_size, type);
    const int n = tx_samples(tx), start = get_global_id(0) * n;
    const CodingParams coding = area_coding(frame, 0, area_at(frame, 0, 0), false);
    for (int x = 0; x < n; x += 4)
        put_residual(&scratch, coding, tx, x, source[(start + x) / 4], prediction[(start + x) / 4]);
    forward_transform(&scratch, coding, tx);
    for (int x = 0; x < n; x++)
        coefficients[start + x] = scratch.values[get_local_id(0)][x];
}

/* A work-group owns one block, given as x, y, size and plane, and writes an area of samples for
 * each mode. */
__kernel GROUP_SIZE(AREA_SIZE)
void probe_intra(FramePointer frame, const __global pixel *picture, const __global int4 *blocks,
                 __global pixel4 *predictions)
{
    __local pixel edges[EDGE_RUNS * AREA_SIZE];
    const int4 block = blocks[get_group_id(0)];
    const int line = get_local_id(0), n = block.z, plane = block.w;
    const int tile_left = tile_start(frame, block.x / plane_columns(plane, SB_SIZE));
    const IntraNeighbours around = intra_neighbours(frame, picture, plane, block.xy, n, tile_left);
    __local pixel *edge = edges + EDGE_LEFT * n;
    if (line < n)
        load_edge(edge, around, n, line);
    LOCAL_BARRIER();
    const int dc = dc_value(edge, n, around.has_above, around.has_left);
    for (int mode = 0; mode < INTRA_MODES && line < n; mode++) {
        const int row = (get_group_id(0) * INTRA_MODES + mode) * AREA_SIZE + line;
        for (int x = 0; x < n; x += 4)
            predictions[(row * AREA_SIZE + x) / 4] = predict_intra4(edge, mode, n, dc, x, line);
    }
}
