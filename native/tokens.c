#include "tokens.h"

#include <string.h>

/* Of all planes, from one unit of a superblock up to another. */
static uint32_t lines_between(const Lookups *lookups, int first, int end)
{
    return lookups->unit_lines[end] ^ lookups->unit_lines[first];
}

/* The columns of one unit, in the last row of a superblock, whose transform blocks have levels. */
static uint32_t busy_columns(const Frame *frame, int row, int column)
{
    const Block *block = &block_at(frame, row, column)->block;
    const uint16_t *eobs = superblock_at(frame, row, column)->eobs;
    Lines busy = 0;
    for (int plane = 0; plane < PLANES && !block->skip; plane++) {
        const int is_luma = plane == 0, left = column % SB_UNITS << is_luma;
        const int tx_size = plane_tx_size(plane, block->size, block->tx_size), step = 1 << tx_size;
        for (int x = left; x <= left + is_luma; x++) {
            const size_t cell = cell_at(plane, side_cells(plane) - step, x & -step);
            busy |= frame->lookups->tx_lines[tx_size][cell] & -(Lines)(eobs[cell] != 0);
        }
    }
    return (uint32_t)busy & lines_between(frame->lookups, column % SB_UNITS, column % SB_UNITS + 1);
}

void vp9w_begin_tokens(TokenState *state, const Frame *frame, const Run *run)
{
    memset(state->above, 0, sizeof state->above);
    for (int column = run->first_column; run->first_row > 0 && column < run->end_column; column++)
        state->above[(column - run->first_column) / SB_UNITS] |=
            busy_columns(frame, run->first_row - 1, column);
}

static Lines join_lines(uint32_t columns, uint32_t rows)
{
    return columns | (Lines)rows << FIRST_ROW_LINE;
}

static ALWAYS_INLINE void prefetch_eobs(const Frame *frame, const Run *run, Corner corner)
{
    if (holds(run, corner) && map_at(frame, corner.row, corner.column)->has_levels)
        prefetch(superblock_at(frame, corner.row, corner.column)->eobs,
                 sizeof(Superblock) - offsetof(Superblock, eobs) + CACHE_LINE);
}

Status vp9w_begin_superblock(TokenState *state, const Frame *frame, const Run *run, Corner corner,
                             bool has_avx2)
{
    const SuperblockRow *row = &frame->rows[corner.row / SB_UNITS];
    const Superblock *superblock = superblock_at(frame, corner.row, corner.column);
    const SuperblockMap *map = map_at(frame, corner.row, corner.column);
    const uint32_t *unit_lines = frame->lookups->unit_lines;
    const int index = (corner.column - run->first_column) / SB_UNITS;

    prefetch_eobs(frame, run, corner_to_prefetch(run, corner));
    state->busy =
        join_lines(state->above[index], index ? (uint32_t)(state->busy >> FIRST_ROW_LINE) : 0);
    state->outside = ~join_lines(unit_lines[imin(run->end_column - corner.column, SB_UNITS)],
                                 unit_lines[imin(run->end_row - corner.row, SB_UNITS)]);
    state->corner = corner;
    state->eobs = superblock->eobs;
    state->levels.count = state->insert_count = 0;
    return map->has_levels ? vp9w_find_levels(&state->levels, row, superblock, has_avx2) : VP9W_OK;
}

void vp9w_end_superblock(TokenState *state, const Run *run)
{
    state->above[(state->corner.column - run->first_column) / SB_UNITS] = (uint32_t)state->busy;
}

static Lines lines_of_block(const Lookups *lookups, const CodedBlock *coded)
{
    const int y = coded->row % SB_UNITS, x = coded->column % SB_UNITS, size = coded->block.size;
    return join_lines(lines_between(lookups, x, x + num_8x8_blocks_wide_lookup[size]),
                      lines_between(lookups, y, y + num_8x8_blocks_high_lookup[size]));
}

/* Drafts a block's luma, or both its chroma planes. */
static ALWAYS_INLINE Symbol *draft_planes(Symbol *out, TokenState *state, const Frame *frame,
                                          const CodedBlock *coded, bool is_chroma, Lines outside)
{
    const Lookups *lookups = frame->lookups;
    const Block *block = &coded->block;
    const uint16_t *const *bounds = lookups->covers[block->size][block->tx_size].bounds;
    const uint16_t *cells = bounds[is_chroma], *end = bounds[is_chroma + 1], *eobs = state->eobs;
    const int tx_size = plane_tx_size(is_chroma, block->size, block->tx_size);
    const unsigned first_set = first_coef_set(is_chroma, block->reference != REF_INTRA);
    const size_t corner = cell_at(0, coded->row % SB_UNITS, coded->column % SB_UNITS)
                          << 2 * !is_chroma;
    const Lines *lines_at = lookups->tx_lines[tx_size];
    size_t place = (size_t)(out - state->draft), count = state->insert_count;
    Lines busy = state->busy;
    do {
        const size_t cell = corner + *cells;
        if (lookups->tx_lines[TX_4X4][cell] & outside)
            continue;
        const Lines lines = lines_at[cell] & ~outside, before = busy & lines;
        const Lines has_levels = -(Lines)(eobs[cell] != 0);
        const int context = ((uint32_t)before != 0) + (before > UINT32_MAX);
        busy = (busy ^ before) | (lines & has_levels);
        state->inserts[count] = (Insert){(uint16_t)cell, (uint16_t)place};
        count -= has_levels;
        state->draft[place++] = SYMBOL(token[tx_size][LEAF_END][first_set + context]);
    } while (++cells < end);
    state->busy = busy;
    state->insert_count = count;
    return state->draft + place;
}

static ALWAYS_INLINE Symbol *draft_block(Symbol *out, TokenState *state, const Frame *frame,
                                         const CodedBlock *coded, Lines outside)
{
    const size_t before = state->insert_count;
    out = draft_planes(out, state, frame, coded, false, outside);
    out = draft_planes(out, state, frame, coded, true, outside);
    return state->insert_count > before ? out : NULL;
}

Symbol *vp9w_draft_tokens(Symbol *out, TokenState *state, const Frame *frame,
                          const CodedBlock *coded)
{
    if (coded->block.skip) {
        state->busy &= ~lines_of_block(frame->lookups, coded);
        return out;
    }
    /* The constant makes leaner loops for the superblocks that the grid's edge does not cut. */
    return state->outside ? draft_block(out, state, frame, coded, state->outside)
                          : draft_block(out, state, frame, coded, 0);
}

/* May read and store LOT symbols past the ends. */
static Symbol *copy_symbols(Symbol *out, const Symbol *first, const Symbol *end)
{
    ptrdiff_t done = 0;
    do
        memcpy(out + done, first + done, LOT * sizeof *out);
    while ((done += LOT) < end - first);
    return out + (end - first);
}

static const CodedBlock *block_of_cell(const TokenState *state, const Frame *frame, unsigned cell)
{
    const unsigned unit = cell < SB_LUMA_CELLS ? cell / 4 : cell % SB_CHROMA_CELLS;
    return block_at(frame, state->corner.row + z_column(unit / 2),
                    state->corner.column + z_column(unit));
}

static int intra_scan_kind(const TokenState *state, const Frame *frame, unsigned cell)
{
    static const uint8_t kind_of_transform[4] = {SCAN_DEFAULT, SCAN_ROW, SCAN_COLUMN, SCAN_DEFAULT};
    const int mode = block_of_cell(state, frame, cell)->block.y_modes[cell % 4];
    return is_lossless(&frame->header) ? SCAN_DEFAULT : kind_of_transform[mode2txfm_map[mode]];
}

/* The drafted symbol tells the transform block's size, kind and context. */
static LevelBlock level_block_of(const TokenState *state, const Frame *frame, Insert insert)
{
    const unsigned drafted = state->draft[insert.place];
    const unsigned tx_size = drafted / TOKENS_PER_TX, context = drafted % COEF_SETS_PER_KIND;
    const unsigned base = drafted - context - with_leaf(0, LEAF_END);
    const bool is_intra_luma = base == SYMBOL(token[tx_size][0][first_coef_set(false, false)]);
    const int scan_kind = is_intra_luma ? intra_scan_kind(state, frame, insert.cell) : SCAN_DEFAULT;
    return (LevelBlock){
        .first = state->levels.ends[insert.cell] - state->eobs[insert.cell],
        .eob = state->eobs[insert.cell],
        .capacity = 16u << 2 * tx_size,
        .scan = frame->lookups->scans[tx_size][scan_kind],
        .base = base,
        .context = context,
    };
}

Fault vp9w_insert_levels(Symbol **cursor, size_t *levels_read, TokenState *state,
                         const Frame *frame, const Symbol *end, bool has_avx2)
{
    Levels *levels = &state->levels;
    if (state->insert_count)
        vp9w_classify_levels(levels, has_avx2);

    const Symbol *copied = state->draft;
    Symbol *out = *cursor;
    const Insert *last = state->inserts + state->insert_count;
    for (const Insert *insert = state->inserts; insert < last; insert++) {
        const LevelBlock block = level_block_of(state, frame, *insert);
        if (block.eob > block.capacity)
            return fault_at(block_of_cell(state, frame, insert->cell), VP9W_BAD_EOB);
        out = copy_symbols(out, copied, state->draft + insert->place);
        copied = state->draft + insert->place + 1;
        out = vp9w_put_levels(out, levels, &block, has_avx2);
        if (!out)
            return fault_at(block_of_cell(state, frame, insert->cell), VP9W_BAD_LEVEL);
        *levels_read += block.eob;
    }
    *cursor = copy_symbols(out, copied, end);
    return (Fault){.status = VP9W_OK};
}
