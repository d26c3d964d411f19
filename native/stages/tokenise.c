#include "stages/tokenise.h"

#include <string.h>

#include "base/cpu.h"
#include "stages/code.h"
#include "syntax/modes.h"
#include "syntax/tokens.h"

typedef struct {
    NeighbourWindow window;
    TokenState tokens;
    uint32_t counts[SYMBOLS];
} TokeniseState;

/* Drafts the superblock's blocks up to the first that is at fault, and advances `*end`. */
static Fault draft_blocks(Symbol **end, Slice *slice, TokeniseState *state, CodedBlock *first,
                          size_t count)
{
    for (CodedBlock *coded = first; coded < first + count; coded++) {
        Symbol *out = vp9w_put_modes(*end, &state->window, slice, coded);
        if (!out)
            return fault_at(coded, VP9W_BAD_VECTOR);
        out = vp9w_draft_tokens(out, &state->tokens, coded);
        if (!out)
            return fault_at(coded, VP9W_BAD_SKIP);
        *end = out;
    }
    return (Fault){.status = VP9W_OK};
}

/* Fetches the next superblock's blocks in the previous frame, and the map of the one after. */
static ALWAYS_INLINE void prefetch_previous(const WriterFrame *previous, const Slice *slice,
                                            SbPosition sb)
{
    enum { USUAL_BLOCKS = 12 };
    const SbPosition next = next_sb(slice, sb), later = sb_to_prefetch(slice, sb);
    if (!is_in_slice(slice, later))
        return;
    prefetch(map_at(previous, later.mi_row, later.mi_col), sizeof(SuperblockMap));
    prefetch(previous->blocks + map_at(previous, next.mi_row, next.mi_col)->first,
             USUAL_BLOCKS * sizeof(CodedBlock));
}

static void count_symbols(uint32_t counts[SYMBOLS], const Symbol *first, const Symbol *end)
{
#pragma GCC unroll 8
    for (const Symbol *symbol = first; symbol < end; symbol++)
        counts[*symbol]++;
}

static Fault tokenise_superblock(const WriterFrame *frame, Slice *slice, TokeniseState *state,
                                 SbPosition sb, bool has_avx2)
{
    const SuperblockMap *map = map_at(frame, sb.mi_row, sb.mi_col);
    CodedBlock *first = frame->blocks + map->first;
    TokenState *tokens = &state->tokens;
    const Status status = vp9w_begin_superblock(tokens, frame, slice, sb, has_avx2);
    if (status)
        return fault_at(first, status);
    vp9w_move_window(&state->window, sb.mi_row, sb.mi_col);
    Symbol *end = tokens->draft;
    const Fault in_draft = draft_blocks(&end, slice, state, first, map->count);
    vp9w_end_superblock(tokens, slice);

    const size_t most =
        (size_t)(end - tokens->draft) + tokens->levels.count * MAX_LEVEL_SYMBOLS + COPY_BATCH;
    if (!reserve(&slice->symbols, (slice->symbol_count + most) * sizeof(Symbol)))
        return fault_at(first, VP9W_NO_RESOURCES);
    Symbol *symbols = slice->symbols.data, *out = symbols + slice->symbol_count;
    size_t levels_read = 0;
    const Fault in_levels = vp9w_insert_levels(&out, &levels_read, tokens, frame, end, has_avx2);
    if (in_levels.status || in_draft.status)
        return in_levels.status ? in_levels : in_draft;

    count_symbols(state->counts, symbols + slice->symbol_count, out);
    slice->symbol_count = (size_t)(out - symbols);
    return fault_at(first, levels_read == tokens->levels.count ? VP9W_OK : VP9W_BAD_EOB);
}

/* Few symbols occur in a slice, and the stage that adds the slices up should read only those. */
static bool list_tallies(Slice *slice, const EntropyTables *tables, const uint32_t *counts,
                         bool has_avx2)
{
    if (!reserve(&slice->tallies, smaller(slice->symbol_count, SYMBOLS) * sizeof(Tally)))
        return false;
    Tally *tallies = slice->tallies.data, *end = tallies;
    for (int part = 0; part < MODEL_PARTS; part++) {
        end = vp9w_list_tallies(end, counts + first_symbol_of(part), part, has_avx2);
        slice->tally_bounds[part + 1] = (size_t)(end - tallies);
    }
    size_t bool_count = 0;
    for (const Tally *tally = tallies; tally < end; tally++)
        bool_count += (size_t)tally->count * tables->binarisation.lengths[tally->symbol];
    slice->bool_count = bool_count;
    return true;
}

static void tokenise_slice(const WriterFrame *frame, Slice *slice, bool has_avx2)
{
    TokeniseState state;
    vp9w_begin_modes(&state.window, frame, slice);
    vp9w_begin_tokens(&state.tokens, frame, slice);
    memset(state.counts, 0, sizeof state.counts);
    memset(slice->implied_partitions, 0, sizeof slice->implied_partitions);
    slice->symbol_count = 0;

    for (SbPosition at = first_sb(slice); is_in_slice(slice, at); at = next_sb(slice, at)) {
        prefetch_previous(frame->previous, slice, at);
        slice->fault = tokenise_superblock(frame, slice, &state, at, has_avx2);
        if (slice->fault.status)
            return;
    }
    if (!list_tallies(slice, frame->tables, state.counts, has_avx2) || !vp9w_reserve_pieces(slice))
        slice->fault.status = VP9W_NO_RESOURCES;
}

/* The same code, all of it inlined, for the CPUs that have AVX2. */
AVX2_CPU __attribute__((flatten)) static void tokenise_slice_avx2(const WriterFrame *frame,
                                                                  Slice *slice)
{
    tokenise_slice(frame, slice, true);
}

void vp9w_tokenise_slice(const WriterFrame *frame, Slice *slice)
{
    if (frame->layout->has_avx2)
        tokenise_slice_avx2(frame, slice);
    else
        tokenise_slice(frame, slice, false);
}
