/* From samples to coefficients, and from levels back to samples, in a tile as tile.h describes.
 * The 1-D transforms come from vp9gpu/_stages/butterflies.py. */

/* Sets four samples of the work-item's row of residual, scaled up for the forward transform. */
INLINE void put_residual(__local Coder *coder, Coding coding, Job job, int x, uint source,
                         uint prediction)
{
    const short scale = coding.lossless ? 1 : job.tx_size == TX_4X4 ? 8 : 4;
    const short4 residual =
        (convert_short4(as_uchar4(source)) - convert_short4(as_uchar4(prediction))) * scale;
    vstore4(residual, 0, &coder->values[get_local_id(0)][x]);
}

/* Repeats the last residual in the grid over the rest of the row. */
INLINE void extend_residual(__local Coder *coder, Tile tile, Job job)
{
    __local short *row = coder->values[get_local_id(0)];
    for (int x = tile.inside.x - job.at.x; x < job_samples(job); x++)
        row[x] = row[x - 1];
}

/* The forward Walsh-Hadamard transform of lossless frames. */
INLINE void forward_wht(__local short *v, int stride, int gain)
{
    const int sum = v[0] + v[stride], difference = v[3 * stride] - v[2 * stride];
    const int middle = (sum - difference) >> 1, b = middle - v[stride], c = middle - v[2 * stride];
    v[0] = (sum - c) * gain;
    v[stride] = c * gain;
    v[2 * stride] = (difference + b) * gain;
    v[3 * stride] = b * gain;
}

BULKY void forward_line(__local short *v, int stride, int tx_size, bool adst, int shift)
{
    switch (tx_size) {
    case TX_4X4: adst ? forward_adst4(v, stride, shift) : forward_dct4(v, stride, shift); break;
    case TX_8X8: adst ? forward_adst8(v, stride, shift) : forward_dct8(v, stride, shift); break;
    case TX_16X16: adst ? forward_adst16(v, stride, shift) : forward_dct16(v, stride, shift); break;
    case TX_32X32: forward_dct32(v, stride, shift); break;
    }
}

/* Returns the largest magnitude that any stage held. */
BULKY uint inverse_line(__local short *v, int stride, int tx_size, bool adst)
{
    switch (tx_size) {
    case TX_4X4: return adst ? inverse_adst4(v, stride) : inverse_dct4(v, stride);
    case TX_8X8: return adst ? inverse_adst8(v, stride) : inverse_dct8(v, stride);
    case TX_16X16: return adst ? inverse_adst16(v, stride) : inverse_dct16(v, stride);
    default: return inverse_dct32(v, stride);
    }
}

/* Turns the rows of residual into coefficients; each work-item ends with its own row of them. */
INLINE void forward_transform(__local Coder *coder, Coding coding, Job job)
{
    const int item = get_local_id(0), line = item - job.at.y;
    LOCAL_BARRIER();
    if (item % 4 == 0) {
        coder->scan_end[item / 4] = 0;
        coder->energy[item / 4] = coder->peak[item / 4] = 0;
    }
    if (job.tx_size != IDLE) {
        __local short *column = &coder->values[job.at.y][line];
        if (coding.lossless)
            forward_wht(column, VALUE_STRIDE, 1);
        else
            forward_line(column, VALUE_STRIDE, job.tx_size, job.type & ADST_COLUMNS,
                         max(job.tx_size - 1, 0));
    }
    LOCAL_BARRIER();
    if (job.tx_size != IDLE) {
        if (coding.lossless)
            forward_wht(coder->values[item], 1, 4);
        else
            forward_line(coder->values[item], 1, job.tx_size, job.type & ADST_ROWS,
                         job.tx_size == TX_32X32 ? 2 : 1);
    }
}

/* From levels to rows of residual that still lack their final shift (specification, sections 8.6.2
 * and 8.7). Returns whether every decoder will get the same. */
INLINE bool decode_residual(__local Coder *coder, Coding coding, Job job)
{
    const int item = get_local_id(0), line = item - job.at.y;
    uint peak = 0;
    FULL_BARRIER();
    if (job.tx_size != IDLE) {
        const int dc_step = coding.quantizer->step[0], ac_step = coding.quantizer->step[1];
        for (int x = 0; x < job_samples(job); x++) {
            const int level = coder->levels[item][x];
            const int size =
                abs(level) * (line + x ? ac_step : dc_step) >> (job.tx_size == TX_32X32);
            coder->values[item][x] = level < 0 ? -size : size;
            peak = max(peak, (uint)size);
        }
        if (peak)
            peak =
                max(peak, inverse_line(coder->values[item], 1, job.tx_size, job.type & ADST_ROWS));
    }
    LOCAL_BARRIER();
    if (job.tx_size != IDLE) {
        peak = max(peak,
                   inverse_line(&coder->values[job.at.y][line], VALUE_STRIDE, job.tx_size,
                                job.type & ADST_COLUMNS));
        if (peak > SAFE_VALUE)
            atomic_max(&coder->peak[job.at.y / 4], peak);
    }
    LOCAL_BARRIER();
    return job.tx_size == IDLE || !coder->peak[job.at.y / 4];
}

/* Four reconstructed samples of the work-item's row. */
INLINE uint add_residual(const __local Coder *coder, Job job, int x, uint prediction)
{
    const int shift = min(4 + job.tx_size, 6);
    const int4 residual =
        (convert_int4(vload4(0, &coder->values[get_local_id(0)][x])) + (1 << (shift - 1))) >> shift;
    const int4 sum = convert_int4(as_uchar4(prediction)) + residual;
    return pack_samples(sum.x, sum.y, sum.z, sum.w);
}
