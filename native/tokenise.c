#include "tokenise.h"

#include <string.h>

#include "modes.h"
#include "packet.h"
#include "tokens.h"

typedef struct {
    FilterContexts filters;
    TokenState tokens;
    SymbolCounts counts;
} State;

/* Drafts the superblock's blocks up to the first that is at fault, and advances `*end`. */
static Fault draft_blocks(Symbol **end, const Frame *frame, Run *run, State *state,
                          CodedBlock *first)
{
    for (CodedBlock *coded = first; coded < first + first->blocks_in_superblock; coded++) {
        Symbol *out = vp9w_put_modes(*end, frame, run, &state->filters, coded);
        if (!out)
            return fault_at(coded, VP9W_BAD_VECTOR);
        if (!coded->block.skip && !(out = vp9w_draft_tokens(out, &state->tokens, frame, coded)))
            return fault_at(coded, VP9W_BAD_SKIP);
        *end = out;
    }
    return (Fault){.status = VP9W_OK};
}

static Fault tokenise_superblock(const Frame *frame, Run *run, State *state, CodedBlock *first,
                                 bool has_avx2)
{
    TokenState *tokens = &state->tokens;
    const Status status = vp9w_begin_superblock(tokens, frame, run, first, has_avx2);
    if (status)
        return fault_at(first, status);
    Symbol *end = tokens->draft;
    const Fault in_draft = draft_blocks(&end, frame, run, state, first);
    vp9w_end_superblock(tokens);

    const size_t most = (size_t)(end - tokens->draft) + tokens->insert_count +
                        tokens->level_count * MAX_LEVEL_SYMBOLS + LOT;
    if (!reserve(&run->symbols, (run->symbol_count + most) * sizeof(Symbol)))
        return fault_at(first, VP9W_NO_RESOURCES);
    Symbol *symbols = run->symbols.data, *out = symbols + run->symbol_count;
    size_t levels_read = 0;
    const Fault in_levels =
        vp9w_insert_levels(&out, &levels_read, tokens, frame->lookups, end, has_avx2);
    if (in_levels.status || in_draft.status)
        return in_levels.status ? in_levels : in_draft;

#pragma GCC unroll 8
    for (const Symbol *symbol = symbols + run->symbol_count; symbol < out; symbol++)
        state->counts.of[*symbol]++;
    run->symbol_count = (size_t)(out - symbols);
    return fault_at(first, levels_read == tokens->level_count ? VP9W_OK : VP9W_BAD_EOB);
}

/* Few symbols occur in a run, and the serial step that adds the runs up should read only those. */
static bool list_tallies(Run *run, const Lookups *lookups, SymbolCounts *counts, bool has_avx2)
{
    const size_t most = run->symbol_count < SYMBOLS ? run->symbol_count : SYMBOLS;
    if (!reserve(&run->tallies, most * sizeof(Tally)))
        return false;
    Tally *tallies = run->tallies.data;
    run->tally_count = vp9w_take_tallies(tallies, counts, has_avx2);
    size_t bin_count = 0;
    for (size_t i = 0; i < run->tally_count; i++)
        bin_count += (size_t)tallies[i].count * lookups->lengths[tallies[i].symbol];
    run->bin_count = bin_count;
    return true;
}

static void tokenise_run(const Frame *frame, Run *run, bool has_avx2)
{
    State state;
    vp9w_begin_filters(&state.filters, frame, run);
    vp9w_begin_tokens(&state.tokens, frame, run);
    memset(&state.counts, 0, sizeof state.counts);
    memset(run->implied_partitions, 0, sizeof run->implied_partitions);
    run->symbol_count = 0;

    for (CodedBlock *first = run->blocks; first < run->blocks + run->block_count;
         first += first->blocks_in_superblock) {
        run->fault = tokenise_superblock(frame, run, &state, first, has_avx2);
        if (run->fault.status)
            return;
    }
    if (!list_tallies(run, frame->lookups, &state.counts, has_avx2) || !vp9w_reserve_pieces(run))
        run->fault.status = VP9W_NO_RESOURCES;
}

/* The same code, all of it inlined, for the CPUs that have AVX2. */
AVX2_CPU __attribute__((flatten)) static void tokenise_run_avx2(const Frame *frame, Run *run)
{
    tokenise_run(frame, run, true);
}

void vp9w_tokenise_run(const Frame *frame, Run *run)
{
    if (frame->layout->has_avx2)
        tokenise_run_avx2(frame, run);
    else
        tokenise_run(frame, run, false);
}
