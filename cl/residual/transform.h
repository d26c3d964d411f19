/* From samples to coefficients, and from levels back to samples, in an area as area.h describes.
 * The 1-D transforms come from vp9gpu/_stages/butterflies.py. */
#pragma once

#include "base/intrinsics.h"
#include "base/pixel.h"
#include "base/platform.h"
#include "base/wide.h"
#include "generated/transforms.h"
#include "residual/area.h"
#include "shared/kernel_records.h"

/* 32768 / sqrt(2): decoders' vector code goes wrong once a value inside the inverse passes it. */
#define SAFE_VALUE 23170

/* Each further bit of depth doubles that, except that FFmpeg keeps 10-bit 4x4 blocks in 16 bits. */
INLINE bool stays_in_16_bits(TxBlock tx) { return BIT_DEPTH == 10 && tx.tx_size == TX_4X4; }
INLINE uint safe_value(TxBlock tx) { return SAFE_VALUE << (stays_in_16_bits(tx) ? 0 : EXTRA_BITS); }

/* What a coefficient's magnitude counts as against that limit. Those blocks need all 16 bits. */
INLINE uint coefficient_peak(uint magnitude, TxBlock tx)
{
    return stays_in_16_bits(tx) ? magnitude * (SAFE_VALUE + 1) >> 15 : magnitude;
}

/* Sets four samples of the work-item's row of residual, scaled up for the forward transform. */
INLINE void put_residual(__local ResidualScratch *scratch, CodingParams coding, TxBlock tx, int x,
                         pixel4 source, pixel4 prediction)
{
    const coef scale = coding.lossless ? 1 : tx.tx_size == TX_4X4 ? 8 : 4;
    const coef4 residual = difference4(source, prediction) * scale;
    vstore4(residual, 0, &scratch->values[own_item()][x]);
}

/* Repeats the last residual in the grid over the rest of the row. */
INLINE void extend_residual(__local ResidualScratch *scratch, Area area, TxBlock tx)
{
    __local coef *row = scratch->values[own_item()];
    for (int x = area.inside.x - tx.at.x; x < tx_samples(tx); x++)
        row[x] = row[x - 1];
}

/* The forward Walsh-Hadamard transform of lossless frames. */
INLINE void forward_wht(__local coef *v, int stride, int gain)
{
    const int sum = v[0] + v[stride], difference = v[3 * stride] - v[2 * stride];
    const int middle = (sum - difference) >> 1, b = middle - v[stride], c = middle - v[2 * stride];
    v[0] = (sum - c) * gain;
    v[stride] = c * gain;
    v[2 * stride] = (difference + b) * gain;
    v[3 * stride] = b * gain;
}

BULKY void forward_line(__local coef *v, int stride, int tx_size, bool adst, int shift)
{
    switch (tx_size) {
    case TX_4X4: adst ? forward_adst4(v, stride, shift) : forward_dct4(v, stride, shift); break;
    case TX_8X8: adst ? forward_adst8(v, stride, shift) : forward_dct8(v, stride, shift); break;
    case TX_16X16: adst ? forward_adst16(v, stride, shift) : forward_dct16(v, stride, shift); break;
    case TX_32X32: forward_dct32(v, stride, shift); break;
    }
}

/* Returns the largest magnitude that any stage held. */
BULKY uint inverse_line(__local coef *v, int stride, int tx_size, bool adst)
{
    switch (tx_size) {
    case TX_4X4: return adst ? inverse_adst4(v, stride) : inverse_dct4(v, stride);
    case TX_8X8: return adst ? inverse_adst8(v, stride) : inverse_dct8(v, stride);
    case TX_16X16: return adst ? inverse_adst16(v, stride) : inverse_dct16(v, stride);
    default: return inverse_dct32(v, stride);
    }
}

/* Turns the rows of residual into coefficients; each work-item ends with its own row of them. */
INLINE void forward_transform(__local ResidualScratch *scratch, CodingParams coding, TxBlock tx)
{
    const int item = own_item(), line = item - tx.at.y;
    LOCAL_BARRIER();
    if (item % 4 == 0) {
        scratch->scan_end[item / 4] = 0;
        scratch->peak[item / 4] = 0;
        clear_sum(&scratch->energy[item / 4]);
    }
    if (tx.tx_size != IDLE) {
        __local coef *column = &scratch->values[tx.at.y][line];
        if (coding.lossless)
            forward_wht(column, VALUE_STRIDE, 1);
        else
            forward_line(column, VALUE_STRIDE, tx.tx_size, tx.type & ADST_COLUMNS,
                         max(tx.tx_size - 1, 0));
    }
    LOCAL_BARRIER();
    if (tx.tx_size != IDLE) {
        if (coding.lossless)
            forward_wht(scratch->values[item], 1, 4);
        else
            forward_line(scratch->values[item], 1, tx.tx_size, tx.type & ADST_ROWS,
                         tx.tx_size == TX_32X32 ? 2 : 1);
    }
}

/* From levels to rows of residual that still lack their final shift (specification, sections 8.6.2
 * and 8.7). Returns whether every decoder will get the same. */
INLINE bool decode_residual(__local ResidualScratch *scratch, CodingParams coding, TxBlock tx)
{
    const int item = own_item(), line = item - tx.at.y;
    uint peak = 0;
    FULL_BARRIER();
    if (tx.tx_size != IDLE) {
        const int dc_step = coding.quantizer->step[0], ac_step = coding.quantizer->step[1];
        for (int x = 0; x < tx_samples(tx); x++) {
            const int level = scratch->levels[item][x];
            const int size =
                abs(level) * (line + x ? ac_step : dc_step) >> (tx.tx_size == TX_32X32);
            scratch->values[item][x] = level < 0 ? -size : size;
            peak = max(peak, (uint)size);
        }
        __local coef *row = scratch->values[item];
        if (peak)
            peak = max(coefficient_peak(peak, tx),
                       inverse_line(row, 1, tx.tx_size, tx.type & ADST_ROWS));
    }
    LOCAL_BARRIER();
    if (tx.tx_size != IDLE) {
        __local coef *column = &scratch->values[tx.at.y][line];
        peak = max(peak, inverse_line(column, VALUE_STRIDE, tx.tx_size, tx.type & ADST_COLUMNS));
        if (peak > safe_value(tx))
            atomic_max(&scratch->peak[tx.at.y / 4], peak);
    }
    LOCAL_BARRIER();
    return tx.tx_size == IDLE || !scratch->peak[tx.at.y / 4];
}

/* Four reconstructed samples of the work-item's row. */
INLINE pixel4 add_residual(const __local ResidualScratch *scratch, TxBlock tx, int x,
                           pixel4 prediction)
{
    const int shift = min(4 + tx.tx_size, 6);
    const int4 values = convert_int4(vload4(0, &scratch->values[own_item()][x]));
    const int4 residual = (values + (1 << (shift - 1))) >> shift;
    const int4 sum = widen4(prediction) + residual;
    return pack_samples(sum.x, sum.y, sum.z, sum.w);
}
