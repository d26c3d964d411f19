/* Chooses levels and the end of each block by rate and distortion, in an area as area.h describes.
 *
 * Token contexts come from plainly quantised levels, so that runs of a scan are independent. A
 * second pass takes them from the first one's choices. */
#pragma once

#include "base/blocks.h"
#include "base/intrinsics.h"
#include "base/pixel.h"
#include "base/platform.h"
#include "base/wide.h"
#include "residual/area.h"
#include "residual/transform.h"
#include "shared/kernel_records.h"

/* A rough size of levels, in quarter bits: a zero, a one, and what each doubling adds. */
#define ZERO_QUARTER_BITS 2
#define ONE_QUARTER_BITS 19
#define DOUBLING_QUARTER_BITS 7

/* ADST along the columns alone takes ROW_SCAN, and along the rows alone COLUMN_SCAN. */
INLINE int scan_kind(TxBlock tx) { return tx.type % SCAN_KINDS; }
INLINE int scan_offset(TxBlock tx) { return 16 * first_node(tx.tx_size); }

/* A coefficient's magnitude on the scale of the steps, which 32x32 halves. */
INLINE uint scaled_magnitude(int coefficient, TxBlock tx)
{
    return abs(coefficient) << (tx.tx_size == TX_32X32);
}

/* Only 32x32 transforms at 12 bits, with the finest steps, could pass the range of a level. */
INLINE uint plain_level(const __global Quantizer *quantizer, uint magnitude, int is_ac)
{
    const uint level = mul_hi(magnitude + quantizer->rounding[is_ac], quantizer->reciprocal[is_ac]);
    return BIT_DEPTH > 10 ? min(level, (uint)SHRT_MAX) : level;
}

INLINE wide squared_error(int error) { return (uwide)error * (uwide)error >> 2; }

INLINE int level_token(uint level)
{
    return level < TOKEN_CAT1 ? level : min(TOKEN_CAT1 + 30 - clz(level - 3), (uint)TOKEN_CAT6);
}

INLINE int level_class(uint level)
{
    return level < 3 ? level : level < 5 ? 3 : level < 11 ? 4 : 5;
}

/* Quantises the work-item's row plainly, for the block's energy, contexts and scan length. */
INLINE void survey_row(__local ResidualScratch *scratch, CodingParams coding, TxBlock tx,
                       bool keep_levels)
{
    const int item = own_item(), line = item - tx.at.y, n = tx_samples(tx);
    const __global ushort *indices =
        &coding.scans->index[scan_kind(tx)][scan_offset(tx) + line * n];
    const uint threshold = min(coding.quantizer->step[0] - coding.quantizer->rounding[0],
                               coding.quantizer->step[1] - coding.quantizer->rounding[1]);
    uwide energy = 0;
    uint peak = 0;
    int end = 0;
    for (int x = 0; x < n; x += 4) {
        const uint4 sizes = convert_uint4(abs(vload4(0, &scratch->values[item][x])))
            << (tx.tx_size == TX_32X32 ? 1 : 0);
        const uwide4 squares = convert_uwide4(sizes) * convert_uwide4(sizes) >> 2;
        const uint largest = max(max(sizes.x, sizes.y), max(sizes.z, sizes.w));
        energy += squares.x + squares.y + squares.z + squares.w;
        *(__local uint *)&scratch->classes[item][x] = 0;
        if (keep_levels)
            vstore2((uint2)0, 0, (__local uint *)&scratch->levels[item][x]);
        if (largest < threshold)
            continue;
        peak = max(peak, largest);
        const uint each[4] = {sizes.x, sizes.y, sizes.z, sizes.w};
        UNROLL for (int i = 0; i < 4; i++) {
            const uint level = plain_level(coding.quantizer, each[i], line + x + i != 0);
            scratch->classes[item][x + i] = level_class(level);
            end = max(end, level ? indices[x + i] + 1 : 0);
        }
    }
    add_to_sum(&scratch->energy[tx.at.y / 4], energy);
    if (end)
        atomic_max(&scratch->scan_end[tx.at.y / 4], end);
    if (coefficient_peak(peak >> (tx.tx_size == TX_32X32), tx) > safe_value(tx))
        atomic_max(&scratch->peak[tx.at.y / 4], peak);
}

INLINE int2 scan_position(uint entry)
{
    const uint mask = (1 << SCAN_ROW_SHIFT) - 1;
    return (int2)(entry & mask, entry >> SCAN_ROW_SHIFT & mask);
}

INLINE const __global ushort *band_rates(CodingParams coding, TxBlock tx, int band, int context)
{
    return coding.rates->token[tx.tx_size][coding.is_chroma][coding.is_inter][band][context];
}

/* A token's context is the mean of the classes above it and to its left, or just one of them. */
INLINE bool is_left_only(TxBlock tx, int2 at)
{
    return at.y == 0 || (at.x > 0 && scan_kind(tx) == ROW_SCAN);
}

INLINE bool is_above_only(TxBlock tx, int2 at)
{
    return at.x == 0 || (at.y > 0 && scan_kind(tx) == COLUMN_SCAN);
}

INLINE int context_sum(const __local ResidualScratch *scratch, TxBlock tx, int2 at)
{
    const __local uchar *own = &scratch->classes[tx.at.y + at.y][at.x];
    return own[is_left_only(tx, at) ? -1 : -CLASS_STRIDE]
        + own[is_above_only(tx, at) ? -CLASS_STRIDE : -1];
}

/* The rates at one entry of the scan. The first token's true context lies in other blocks, which
 * are not decided yet; one coded neighbour is assumed. */
INLINE const __global ushort *token_rates(const __local ResidualScratch *scratch,
                                          CodingParams coding, TxBlock tx, uint entry)
{
    const int2 at = scan_position(entry);
    if (at.x + at.y == 0)
        return band_rates(coding, tx, 0, 1);
    const int context = (1 + context_sum(scratch, tx, at)) >> 1;
    return band_rates(coding, tx, entry >> SCAN_BAND_SHIFT, context);
}

INLINE bool is_plainly_coded(const __local ResidualScratch *scratch, CodingParams coding,
                             TxBlock tx, int2 at)
{
    const int is_ac = at.x + at.y != 0;
    return scaled_magnitude(scratch->values[tx.at.y + at.y][at.x], tx)
        + coding.quantizer->rounding[is_ac] >= coding.quantizer->step[is_ac];
}

INLINE wide rate_distortion(CodingParams coding, uint rate)
{
    return (uwide)coding.quantizer->level_lambda * rate >> RATE_SHIFT;
}

/* The scan indices that a work-item decides: from .x up to .y. */
INLINE int2 scan_run(const __local ResidualScratch *scratch, TxBlock tx)
{
    const int end = scratch->scan_end[tx.at.y / 4], line = own_item() - tx.at.y;
    const int length = (end + tx_samples(tx) - 1) >> (2 + tx.tx_size);
    return min((int2)(line, line + 1) * length, (int2)end);
}

/* How the rate of the token at `at` would change if the class to its left, or above it, fell by one
 * from what it is now plus `offset`. */
INLINE int context_change(const __local ResidualScratch *scratch, CodingParams coding, TxBlock tx,
                          int2 at, bool from_left, int offset, int eob)
{
    const int n = tx_samples(tx), kind = scan_kind(tx);
    const bool left_only = is_left_only(tx, at), above_only = is_above_only(tx, at);
    if (!is_within(at, (int2)n) || (from_left ? above_only : left_only))
        return 0;
    const int index = coding.scans->index[kind][scan_offset(tx) + at.y * n + at.x];
    if (index >= eob)
        return 0;
    const int band = coding.scans->position[kind][scan_offset(tx) + index] >> SCAN_BAND_SHIFT;
    const int weight = left_only || above_only ? 2 : 1;
    const int sum = context_sum(scratch, tx, at) + weight * offset, lower = sum - weight;
    const int token = scratch->classes[tx.at.y + at.y][at.x];
    return band_rates(coding, tx, band, (1 + lower) >> 1)[token]
        - band_rates(coding, tx, band, (1 + sum) >> 1)[token];
}

/* What lowering a level from `plain` by one does to the rates of the tokens that follow it. */
INLINE int lowering_change(const __local ResidualScratch *scratch, CodingParams coding, TxBlock tx,
                           int2 at, int plain, int eob)
{
    const int own = scratch->classes[tx.at.y + at.y][at.x];
    if (level_class(plain - 1) == level_class(plain))
        return 0;
    const int offset = level_class(plain) - own;
    return context_change(scratch, coding, tx, at + (int2)(1, 0), true, offset, eob)
        + context_change(scratch, coding, tx, at + (int2)(0, 1), false, offset, eob);
}

/* Gives each coefficient of a run its plain level or one less, whichever is cheaper. Records what
 * the run changes against dropping it, and the best place in it to end the block. `last_eob` is the
 * result of the pass before, or 0 in the first. */
INLINE void choose_run(__local ResidualScratch *scratch, CodingParams coding, TxBlock tx,
                       bool keep_levels, int last_eob)
{
    const int item = own_item(), last_index = (16 << 2 * tx.tx_size) - 1;
    const int2 run = scan_run(scratch, tx);
    if (run.x == run.y)
        return;
    const __global ushort *scan = &coding.scans->position[scan_kind(tx)][scan_offset(tx)];
    uint entry = scan[run.x];
    const __global ushort *rates = token_rates(scratch, coding, tx, entry);
    wide change = 0, best = WIDE_MAX;
    int eob = 0;
    for (int index = run.x; index < run.y; index++) {
        const uint next_entry = scan[min(index + 1, last_index)];
        const __global ushort *next_rates = token_rates(scratch, coding, tx, next_entry);
        const int2 at = scan_position(entry);
        wide least = rate_distortion(coding, rates[0]);
        if (last_eob ? is_plainly_coded(scratch, coding, tx, at)
                     : scratch->classes[tx.at.y + at.y][at.x]) {
            const int coefficient = scratch->values[tx.at.y + at.y][at.x];
            const int magnitude = scaled_magnitude(coefficient, tx);
            const int step = coding.quantizer->step[index != 0];
            const int plain = plain_level(coding.quantizer, magnitude, index != 0);
            const wide dropped = squared_error(magnitude);
            const int more = next_rates[RATE_MORE];
            int level = plain;
            wide cost = squared_error(magnitude - plain * step) - dropped
                + rate_distortion(coding, rates[level_token(plain)] + more);
            const wide lower = plain == 1 ? least
                : squared_error(magnitude - (plain - 1) * step) - dropped
                    + rate_distortion(coding, rates[level_token(plain - 1)] + more);
            const int after = last_eob
                ? lowering_change(scratch, coding, tx, at, plain, last_eob) : 0;
            if (lower + ((wide)coding.quantizer->level_lambda * after >> RATE_SHIFT) < cost) {
                cost = lower;
                level--;
            }
            least = cost;
            const wide ending = change + cost + rate_distortion(coding, next_rates[RATE_END])
                - rate_distortion(coding, more);
            if (level && ending < best) {
                best = ending;
                eob = index + 1;
            }
            if (keep_levels)
                scratch->levels[tx.at.y + at.y][at.x] = coefficient < 0 ? -level : level;
        }
        change += least;
        entry = next_entry;
        rates = next_rates;
    }
    scratch->run_change[item] = change;
    scratch->run_best[item] = best;
    scratch->run_eob[item] = eob;
}

/* Joins the runs of a block and picks where it ends. */
INLINE RdCosts join_runs(const __local ResidualScratch *scratch, CodingParams coding, TxBlock tx)
{
    const int end = scratch->scan_end[tx.at.y / 4];
    const int length = (end + tx_samples(tx) - 1) >> (2 + tx.tx_size);
    int eob = 0;
    wide best = rate_distortion(coding, band_rates(coding, tx, 0, 0)[RATE_END]);
    wide change = rate_distortion(coding, band_rates(coding, tx, 0, 1)[RATE_MORE]);
    for (int item = tx.at.y, start = 0; start < end; item++, start += length) {
        if (scratch->run_eob[item] && change + scratch->run_best[item] < best) {
            best = change + scratch->run_best[item];
            eob = scratch->run_eob[item];
        }
        change += scratch->run_change[item];
    }
    const uwide energy = value_of_sum(&scratch->energy[tx.at.y / 4]);
    const uwide penalty = scratch->peak[tx.at.y / 4] ? UNSAFE_PENALTY : 0;
    const RdCosts costs = {energy + best + penalty, energy, eob};
    return costs;
}

/* From rows of residual to chosen levels. Blocks that could overflow the inverse are priced out.
 * Without `keep_levels` only a block's first work-item gets the costs. */
INLINE RdCosts code_residual(__local ResidualScratch *scratch, CodingParams coding, TxBlock tx,
                             bool keep_levels)
{
    forward_transform(scratch, coding, tx);
    if (tx.tx_size != IDLE)
        survey_row(scratch, coding, tx, keep_levels);
    LOCAL_BARRIER();
    if (tx.tx_size != IDLE)
        choose_run(scratch, coding, tx, keep_levels, 0);
    LOCAL_BARRIER();
    RdCosts costs = {0, 0, 0};
    if (tx.tx_size != IDLE && (keep_levels || own_item() == tx.at.y))
        costs = join_runs(scratch, coding, tx);
    return costs;
}

/* With two passes, chooses the kept levels again by the contexts that they give. Returns the new
 * end of the block. Holds two barriers. */
INLINE int choose_levels_again(__local ResidualScratch *scratch, CodingParams coding, TxBlock tx,
                               int eob, int passes)
{
    const bool is_wanted = eob && passes > 1;
    if (is_wanted) {
        const __global ushort *scan = &coding.scans->position[scan_kind(tx)][scan_offset(tx)];
        const int2 run = scan_run(scratch, tx);
        for (int index = run.x; index < run.y; index++) {
            const int2 at = scan_position(scan[index]) + (int2)(0, tx.at.y);
            scratch->classes[at.y][at.x] =
                index < eob ? level_class(abs(scratch->levels[at.y][at.x])) : 0;
        }
    }
    LOCAL_BARRIER();
    if (is_wanted)
        choose_run(scratch, coding, tx, true, eob);
    LOCAL_BARRIER();
    return is_wanted ? join_runs(scratch, coding, tx).eob : eob;
}

/* Writes a block's levels in scan order, and clears those past its end. Returns a rough size of the
 * work-item's run, in quarter bits. */
INLINE uint store_levels(__local ResidualScratch *scratch, CodingParams coding, TxBlock tx, int eob,
                         __global quantised *out)
{
    const __global ushort *scan = &coding.scans->position[scan_kind(tx)][scan_offset(tx)];
    const int2 run = scan_run(scratch, tx);
    uint quarter_bits = 0;
    for (int index = run.x; index < run.y; index++) {
        const int2 at = scan_position(scan[index]);
        __local quantised *level = &scratch->levels[tx.at.y + at.y][at.x];
        if (index < eob) {
            out[index] = *level;
            quarter_bits += *level
                ? ONE_QUARTER_BITS + DOUBLING_QUARTER_BITS * (31 - clz((uint)abs(*level)))
                : ZERO_QUARTER_BITS;
        } else {
            *level = 0;
        }
    }
    return quarter_bits;
}

/* What store_levels does to the levels, for a block that is only tried. */
INLINE void clear_levels_past(__local ResidualScratch *scratch, CodingParams coding, TxBlock tx,
                              int eob)
{
    const __global ushort *scan = &coding.scans->position[scan_kind(tx)][scan_offset(tx)];
    const int2 run = scan_run(scratch, tx);
    for (int index = max(run.x, eob); index < run.y; index++) {
        const int2 at = scan_position(scan[index]);
        scratch->levels[tx.at.y + at.y][at.x] = 0;
    }
}
