/* Entry points for testing the functions of cl/'s headers on their own. */

/* A work-group owns AREA_SIZE rows of a column of transform blocks; arrays are as wide as one block. */
INLINE Job stacked_job(int tx_size, int type)
{
    const Job job = {tx_size, type, (int2)(0, get_local_id(0) & -(4 << tx_size))};
    return job;
}

__kernel GROUP_SIZE(AREA_SIZE)
void probe_inverse(FramePointer frame, const __global short *levels, __global uint *samples,
                   __global uchar *is_safe, int tx_size, int type)
{
    __local Coder coder;
    const Job job = stacked_job(tx_size, type);
    const int item = get_local_id(0), n = job_samples(job), start = get_global_id(0) * n;
    for (int x = 0; x < n; x++)
        coder.levels[item][x] = levels[start + x];
    if (item < TILE_BANDS)
        coder.peak[item] = 0;
    const Coding coding = tile_coding(frame, 0, tile_at(frame, 0, 0), false);
    is_safe[get_global_id(0)] = decode_residual(&coder, coding, job);
    for (int x = 0; x < n; x += 4)
        samples[(start + x) / 4] = add_residual(&coder, job, x, samples[(start + x) / 4]);
}

__kernel GROUP_SIZE(AREA_SIZE)
void probe_forward(FramePointer frame, const __global uint *source, const __global uint *prediction,
                   __global short *coefficients, int tx_size, int type)
{
    __local Coder coder;
    const Job job = stacked_job(tx_size, type);
    const int n = job_samples(job), start = get_global_id(0) * n;
    const Coding coding = tile_coding(frame, 0, tile_at(frame, 0, 0), false);
    for (int x = 0; x < n; x += 4)
        put_residual(&coder, coding, job, x, source[(start + x) / 4], prediction[(start + x) / 4]);
    forward_transform(&coder, coding, job);
    for (int x = 0; x < n; x++)
        coefficients[start + x] = coder.values[get_local_id(0)][x];
}

/* A work-group owns one block, given as x, y, size and plane, and writes AREA_SIZE x AREA_SIZE samples for
 * each mode. */
__kernel GROUP_SIZE(AREA_SIZE)
void probe_intra(FramePointer frame, const __global uchar *picture, const __global int4 *blocks,
                 __global uint *predictions)
{
    __local uchar edges[EDGE_SLOTS * AREA_SIZE];
    const int4 block = blocks[get_group_id(0)];
    const int line = get_local_id(0), n = block.z, plane = block.w;
    const int tile_left = tile_start(frame, block.x / (plane ? SB_SIZE / 2 : SB_SIZE));
    const Surroundings around = surroundings(frame, picture, plane, block.xy, n, tile_left);
    __local uchar *edge = edges + EDGE_LEFT * n;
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
