#include "syntax/tokens.h"

#include <string.h>

/* The columns of all planes, from one unit of a superblock up to another. */
static uint32_t mask_between(const TxBlockTables *tx_blocks, int first, int end)
{
    return tx_blocks->unit_masks[end] ^ tx_blocks->unit_masks[first];
}

/* The columns of one unit, in the last row of a superblock, whose transform blocks have levels. */
static uint32_t nonzero_columns(const TxBlockTables *tx_blocks, const WriterFrame *frame, int row,
                                int column)
{
    const Block *block = &block_at(frame, row, column)->block;
    const uint16_t *eobs = superblock_at(frame, row, column)->eobs;
    ContextMask nonzero = 0;
    for (int plane = 0; plane < PLANES && !block->skip; plane++) {
        const int is_luma = plane == 0, left = column % SB_UNITS << is_luma;
        const int tx_size = plane_tx_size(plane, block->size, block->tx_size), step = 1 << tx_size;
        for (int x = left; x <= left + is_luma; x++) {
            const size_t cell = cell_at(plane, side_cells(plane) - step, x & -step);
            nonzero |= tx_blocks->tx_masks[tx_size][cell] & -(ContextMask)(eobs[cell] != 0);
        }
    }
    return (uint32_t)nonzero & mask_between(tx_blocks, column % SB_UNITS, column % SB_UNITS + 1);
}

void vp9w_begin_tokens(TokenState *state, const WriterFrame *frame, const Slice *slice)
{
    state->tx_blocks = vp9w_tx_block_tables();
    state->scans = vp9w_scan_tables();
    memset(state->above, 0, sizeof state->above);
    for (int column = slice->mi_col_start; slice->mi_row_start > 0 && column < slice->mi_col_end;
         column++)
        state->above[(column - slice->mi_col_start) / SB_UNITS] |=
            nonzero_columns(state->tx_blocks, frame, slice->mi_row_start - 1, column);
}

static ContextMask join_masks(uint32_t columns, uint32_t rows)
{
    return columns | (ContextMask)rows << FIRST_ROW_BIT;
}

static ALWAYS_INLINE void prefetch_eobs(const WriterFrame *frame, const Slice *slice, SbPosition sb)
{
    if (is_in_slice(slice, sb) && map_at(frame, sb.mi_row, sb.mi_col)->has_levels)
        prefetch(superblock_at(frame, sb.mi_row, sb.mi_col)->eobs,
                 sizeof(Superblock) - offsetof(Superblock, eobs) + CACHE_LINE);
}

Status vp9w_begin_superblock(TokenState *state, const WriterFrame *frame, const Slice *slice,
                             SbPosition sb, bool has_avx2)
{
    const SuperblockRow *row = &frame->input.rows[sb.mi_row / SB_UNITS];
    const Superblock *superblock = superblock_at(frame, sb.mi_row, sb.mi_col);
    const SuperblockMap *map = map_at(frame, sb.mi_row, sb.mi_col);
    const uint32_t *unit_masks = state->tx_blocks->unit_masks;
    const int index = (sb.mi_col - slice->mi_col_start) / SB_UNITS;

    prefetch_eobs(frame, slice, sb_to_prefetch(slice, sb));
    state->nonzero =
        join_masks(state->above[index], index ? (uint32_t)(state->nonzero >> FIRST_ROW_BIT) : 0);
    state->outside = ~join_masks(unit_masks[imin(slice->mi_col_end - sb.mi_col, SB_UNITS)],
                                 unit_masks[imin(slice->mi_row_end - sb.mi_row, SB_UNITS)]);
    state->sb = sb;
    state->eobs = superblock->eobs;
    state->levels.count = state->insertion_count = 0;
    return map->has_levels ? vp9w_find_levels(&state->levels, row, superblock, has_avx2) : VP9W_OK;
}

void vp9w_end_superblock(TokenState *state, const Slice *slice)
{
    state->above[(state->sb.mi_col - slice->mi_col_start) / SB_UNITS] = (uint32_t)state->nonzero;
}

static ContextMask mask_of_block(const TxBlockTables *tx_blocks, const CodedBlock *coded)
{
    const int y = coded->mi_row % SB_UNITS, x = coded->mi_col % SB_UNITS, size = coded->block.size;
    return join_masks(mask_between(tx_blocks, x, x + num_8x8_blocks_wide_lookup[size]),
                      mask_between(tx_blocks, y, y + num_8x8_blocks_high_lookup[size]));
}

/* Drafts a block's luma, or both its chroma planes. */
static ALWAYS_INLINE Symbol *draft_planes(Symbol *out, TokenState *state, const CodedBlock *coded,
                                          bool is_chroma, ContextMask outside)
{
    const TxBlockTables *tx_blocks = state->tx_blocks;
    const Block *block = &coded->block;
    const uint16_t *const *bounds = tx_blocks->lists[block->size][block->tx_size].bounds;
    const uint16_t *cells = bounds[is_chroma], *end = bounds[is_chroma + 1], *eobs = state->eobs;
    const int tx_size = plane_tx_size(is_chroma, block->size, block->tx_size);
    const unsigned first_set = first_coef_set(is_chroma, block->reference != REF_INTRA);
    const size_t first_cell = cell_at(0, coded->mi_row % SB_UNITS, coded->mi_col % SB_UNITS)
                              << 2 * !is_chroma;
    const ContextMask *masks = tx_blocks->tx_masks[tx_size];
    size_t place = (size_t)(out - state->draft), count = state->insertion_count;
    ContextMask nonzero = state->nonzero;
    do {
        const size_t cell = first_cell + *cells;
        if (tx_blocks->tx_masks[TX_4X4][cell] & outside)
            continue;
        const ContextMask mask = masks[cell] & ~outside, before = nonzero & mask;
        const ContextMask has_levels = -(ContextMask)(eobs[cell] != 0);
        const int context = ((uint32_t)before != 0) + (before > UINT32_MAX);
        nonzero = (nonzero ^ before) | (mask & has_levels);
        state->insertions[count] = (Insertion){(uint16_t)cell, (uint16_t)place};
        count -= has_levels;
        state->draft[place++] = SYMBOL(token[tx_size][LEAF_END][first_set + context]);
    } while (++cells < end);
    state->nonzero = nonzero;
    state->insertion_count = count;
    return state->draft + place;
}

static ALWAYS_INLINE Symbol *draft_block(Symbol *out, TokenState *state, const CodedBlock *coded,
                                         ContextMask outside)
{
    const size_t before = state->insertion_count;
    out = draft_planes(out, state, coded, false, outside);
    out = draft_planes(out, state, coded, true, outside);
    return state->insertion_count > before ? out : NULL;
}

Symbol *vp9w_draft_tokens(Symbol *out, TokenState *state, const CodedBlock *coded)
{
    if (coded->block.skip) {
        state->nonzero &= ~mask_of_block(state->tx_blocks, coded);
        return out;
    }
    /* A constant 0 gives leaner loops for the superblocks that the grid's edge does not cut. */
    return state->outside ? draft_block(out, state, coded, state->outside)
                          : draft_block(out, state, coded, 0);
}

/* May read and store COPY_BATCH symbols past the ends. */
static Symbol *copy_symbols(Symbol *out, const Symbol *first, const Symbol *end)
{
    ptrdiff_t done = 0;
    do
        memcpy(out + done, first + done, COPY_BATCH * sizeof *out);
    while ((done += COPY_BATCH) < end - first);
    return out + (end - first);
}

static const CodedBlock *block_of_cell(const TokenState *state, const WriterFrame *frame,
                                       unsigned cell)
{
    const unsigned unit = cell < SB_LUMA_CELLS ? cell / 4 : cell % SB_CHROMA_CELLS;
    return block_at(frame, state->sb.mi_row + z_column(unit / 2),
                    state->sb.mi_col + z_column(unit));
}

static int intra_scan_kind(const TokenState *state, const WriterFrame *frame, unsigned cell)
{
    static const uint8_t kind_of_transform[4] = {SCAN_DEFAULT, SCAN_ROW, SCAN_COLUMN, SCAN_DEFAULT};
    const int mode = block_of_cell(state, frame, cell)->block.y_modes[cell % 4];
    return is_lossless(&frame->header) ? SCAN_DEFAULT : kind_of_transform[mode2txfm_map[mode]];
}

/* The drafted symbol tells the transform block's size, kind and context. */
static LevelBlock level_block_of(const TokenState *state, const WriterFrame *frame,
                                 Insertion insertion)
{
    const unsigned drafted = state->draft[insertion.place];
    const unsigned tx_size = drafted / TOKENS_PER_TX, context = drafted % COEF_SETS_PER_KIND;
    const unsigned base = drafted - context - with_leaf(0, LEAF_END);
    const bool is_intra_luma = base == SYMBOL(token[tx_size][0][first_coef_set(false, false)]);
    const int scan_kind =
        is_intra_luma ? intra_scan_kind(state, frame, insertion.cell) : SCAN_DEFAULT;
    return (LevelBlock){
        .first = state->levels.ends[insertion.cell] - state->eobs[insertion.cell],
        .eob = state->eobs[insertion.cell],
        .capacity = 16u << 2 * tx_size,
        .scan = state->scans->scans[tx_size][scan_kind],
        .base = base,
        .context = context,
    };
}

Fault vp9w_insert_levels(Symbol **cursor, size_t *levels_read, TokenState *state,
                         const WriterFrame *frame, const Symbol *end, bool has_avx2)
{
    Levels *levels = &state->levels;
    if (state->insertion_count)
        vp9w_classify_levels(levels, has_avx2);

    const Symbol *copied = state->draft;
    Symbol *out = *cursor;
    const Insertion *last = state->insertions + state->insertion_count;
    for (const Insertion *insertion = state->insertions; insertion < last; insertion++) {
        const LevelBlock block = level_block_of(state, frame, *insertion);
        if (block.eob > block.capacity)
            return fault_at(block_of_cell(state, frame, insertion->cell), VP9W_BAD_EOB);
        out = copy_symbols(out, copied, state->draft + insertion->place);
        copied = state->draft + insertion->place + 1;
        out = vp9w_put_levels(out, levels, &block, has_avx2);
        if (!out)
            return fault_at(block_of_cell(state, frame, insertion->cell), VP9W_BAD_LEVEL);
        *levels_read += block.eob;
    }
    *cursor = copy_symbols(out, copied, end);
    return (Fault){.status = VP9W_OK};
}
