#include "tokenise.h"

#include <string.h>

#include "modes.h"
#include "packet.h"
#include "tokens.h"

/* Nothing reads the counts from the segment map's on. The rest are scanned in whole groups. */
enum { GROUP = 16, COUNTED_BINS = (2 * SLOT(segment) / GROUP + 1) * GROUP };

typedef struct {
    FilterContexts filters;
    TokenState tokens;
    Counts counts;
} State;

static bool starts_superblock(const CodedBlock *coded)
{
    return (coded->row | coded->column) % SB_UNITS == 0;
}

static Fault fault_at(const CodedBlock *coded, Status status)
{
    return (Fault){status, coded->row, coded->column};
}

/* Tokenises the superblock that starts at `*next`, and moves that on to the one after it. */
static Fault tokenise_superblock(const Frame *frame, Run *run, State *state, CodedBlock **next)
{
    const CodedBlock *first = *next, *end = first;
    bool has_levels = false;
    do
        has_levels |= !end->block.skip;
    while (++end < run->blocks + run->block_count && !starts_superblock(end));

    TokenState *tokens = &state->tokens;
    Status status = vp9w_begin_superblock(tokens, frame, run, first, has_levels);
    if (status)
        return fault_at(first, status);

    size_t most_bins =
        UNITS_PER_SB * MAX_MODE_BINS + SB_CELLS + tokens->level_count * MAX_LEVEL_BINS + MAX_PATH;
    if (!reserve(&run->bins, (run->bin_count + most_bins) * sizeof(Bin)))
        return fault_at(first, VP9W_NO_RESOURCES);

    Bin *bins = run->bins.data, *out = bins + run->bin_count;
    CodedBlock *coded = *next;
    do {
        out = vp9w_put_modes(out, frame, run, &state->filters, coded);
        if (!out)
            return fault_at(coded, VP9W_BAD_VECTOR);
        if (!coded->block.skip && (status = vp9w_put_tokens(&out, tokens, frame, coded)))
            return fault_at(coded, status);
    } while (++coded < end);
    *next = coded;

    uint32_t *counts = (uint32_t *)&state->counts;
#pragma GCC unroll 8
    for (const Bin *bin = bins + run->bin_count; bin < out; bin++)
        counts[*bin]++;
    run->bin_count = (size_t)(out - bins);
    return fault_at(first, vp9w_end_superblock(tokens));
}

/* Few bins occur in a run, and the serial step that adds the runs up should read only those. */
static size_t list_tallies(Tally *tallies, const Counts *counts)
{
    const uint32_t *count_of = (const uint32_t *)counts;
    size_t length = 0;
    for (uint32_t first = 0; first < COUNTED_BINS; first += GROUP) {
        uint32_t any = 0;
        for (size_t i = 0; i < GROUP; i++)
            any |= count_of[first + i];
        if (!any)
            continue;
        for (uint32_t bin = first; bin < first + GROUP; bin++) {
            tallies[length] = (Tally){bin, count_of[bin]};
            length += count_of[bin] != 0;
        }
    }
    return length;
}

static void tokenise_run(const Frame *frame, Run *run)
{
    State state;
    vp9w_begin_filters(&state.filters, frame, run);
    vp9w_begin_tokens(&state.tokens, frame, run);
    memset(&state.counts, 0, sizeof state.counts);
    memset(run->implied_partitions, 0, sizeof run->implied_partitions);
    run->bin_count = 0;

    CodedBlock *next = run->blocks;
    while (next < run->blocks + run->block_count && !run->fault.status)
        run->fault = tokenise_superblock(frame, run, &state, &next);
    if (run->fault.status)
        return;

    if (vp9w_reserve_pieces(run) && reserve(&run->tallies, COUNTED_BINS * sizeof(Tally)))
        run->tally_count = list_tallies(run->tallies.data, &state.counts);
    else
        run->fault.status = VP9W_NO_RESOURCES;
}

/* The same code, all of it inlined, for the CPUs that have lanes. */
AVX2_CPU __attribute__((flatten)) static void tokenise_run_avx2(const Frame *frame, Run *run)
{
    tokenise_run(frame, run);
}

void vp9w_tokenise_run(const Frame *frame, Run *run)
{
    if (frame->lookups->lane_coder == NO_LANES)
        tokenise_run(frame, run);
    else
        tokenise_run_avx2(frame, run);
}
