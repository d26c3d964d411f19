#include "tokenise.h"

#include <string.h>

#include "modes.h"
#include "packet.h"
#include "tokens.h"

typedef struct {
    Window window;
    TokenState tokens;
    uint32_t counts[SYMBOLS];
} State;

/* Drafts the superblock's blocks up to the first that is at fault, and advances `*end`. */
static Fault draft_blocks(Symbol **end, const Frame *frame, Run *run, State *state,
                          CodedBlock *first, size_t count)
{
    for (CodedBlock *coded = first; coded < first + count; coded++) {
        Symbol *out = vp9w_put_modes(*end, &state->window, run, coded);
        if (!out)
            return fault_at(coded, VP9W_BAD_VECTOR);
        out = vp9w_draft_tokens(out, &state->tokens, frame, coded);
        if (!out)
            return fault_at(coded, VP9W_BAD_SKIP);
        *end = out;
    }
    return (Fault){.status = VP9W_OK};
}

/* Fetches the next superblock's blocks in the previous frame, and the map of the one after. */
static ALWAYS_INLINE void prefetch_previous(const Frame *previous, const Run *run, Corner corner)
{
    enum { USUAL_BLOCKS = 12 };
    const Corner next = corner_after(run, corner), later = corner_to_prefetch(run, corner);
    if (!holds(run, later))
        return;
    prefetch(map_at(previous, later.row, later.column), sizeof(SuperblockMap));
    prefetch(previous->blocks + map_at(previous, next.row, next.column)->first,
             USUAL_BLOCKS * sizeof(CodedBlock));
}

static void count_symbols(uint32_t counts[SYMBOLS], const Symbol *first, const Symbol *end)
{
#pragma GCC unroll 8
    for (const Symbol *symbol = first; symbol < end; symbol++)
        counts[*symbol]++;
}

static Fault tokenise_superblock(const Frame *frame, Run *run, State *state, Corner corner,
                                 bool has_avx2)
{
    const SuperblockMap *map = map_at(frame, corner.row, corner.column);
    CodedBlock *first = frame->blocks + map->first;
    TokenState *tokens = &state->tokens;
    const Status status = vp9w_begin_superblock(tokens, frame, run, corner, has_avx2);
    if (status)
        return fault_at(first, status);
    vp9w_move_window(&state->window, corner.row, corner.column);
    Symbol *end = tokens->draft;
    const Fault in_draft = draft_blocks(&end, frame, run, state, first, map->count);
    vp9w_end_superblock(tokens, run);

    const size_t most =
        (size_t)(end - tokens->draft) + tokens->levels.count * MAX_LEVEL_SYMBOLS + LOT;
    if (!reserve(&run->symbols, (run->symbol_count + most) * sizeof(Symbol)))
        return fault_at(first, VP9W_NO_RESOURCES);
    Symbol *symbols = run->symbols.data, *out = symbols + run->symbol_count;
    size_t levels_read = 0;
    const Fault in_levels = vp9w_insert_levels(&out, &levels_read, tokens, frame, end, has_avx2);
    if (in_levels.status || in_draft.status)
        return in_levels.status ? in_levels : in_draft;

    count_symbols(state->counts, symbols + run->symbol_count, out);
    run->symbol_count = (size_t)(out - symbols);
    return fault_at(first, levels_read == tokens->levels.count ? VP9W_OK : VP9W_BAD_EOB);
}

/* Few symbols occur in a run, and the stage that adds the runs up should read only those. */
static bool list_tallies(Run *run, const Lookups *lookups, const uint32_t *counts, bool has_avx2)
{
    if (!reserve(&run->tallies, smaller(run->symbol_count, SYMBOLS) * sizeof(Tally)))
        return false;
    Tally *tallies = run->tallies.data, *end = tallies;
    for (int part = 0; part < MODEL_PARTS; part++) {
        end = vp9w_list_tallies(end, counts + first_symbol_of(part), part, has_avx2);
        run->tally_bounds[part + 1] = (size_t)(end - tallies);
    }
    size_t bin_count = 0;
    for (const Tally *tally = tallies; tally < end; tally++)
        bin_count += (size_t)tally->count * lookups->lengths[tally->symbol];
    run->bin_count = bin_count;
    return true;
}

static void tokenise_run(const Frame *frame, Run *run, bool has_avx2)
{
    State state;
    vp9w_begin_modes(&state.window, frame, run);
    vp9w_begin_tokens(&state.tokens, frame, run);
    memset(state.counts, 0, sizeof state.counts);
    memset(run->implied_partitions, 0, sizeof run->implied_partitions);
    run->symbol_count = 0;

    for (Corner at = first_corner(run); holds(run, at); at = corner_after(run, at)) {
        prefetch_previous(frame->previous, run, at);
        run->fault = tokenise_superblock(frame, run, &state, at, has_avx2);
        if (run->fault.status)
            return;
    }
    if (!list_tallies(run, frame->lookups, state.counts, has_avx2) || !vp9w_reserve_pieces(run))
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
