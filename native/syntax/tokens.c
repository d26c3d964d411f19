#include "syntax/tokens.h"

#include <string.h>

/* The columns and rows under some units of a superblock. */
static ContextMask mask_of_units(const TxBlockTables *tx_blocks, int type, int y, int x, int high,
                                 int wide)
{
    return (tx_blocks->column_masks[x + wide][type] ^ tx_blocks->column_masks[x][type]) |
           (tx_blocks->row_masks[y + high][type] ^ tx_blocks->row_masks[y][type]);
}

/* Adds the columns of one unit, in the last row of a superblock, whose transform blocks have
 * levels. */
static void add_nonzero_columns(uint32_t columns[PLANE_TYPES], const TxBlockTables *tx_blocks,
                                const WriterFrame *frame, int row, int column)
{
    const PixelFormat format = frame->layout->pixel_format;
    const Block *block = &block_at(frame, row, column)->block;
    const uint16_t *eobs = superblock_at(frame, row, column)->eobs;
    for (int plane = 0; plane < PLANES && !block->skip; plane++) {
        const int type = plane ? CHROMA : LUMA, wide = unit_cells_wide(format, plane);
        const int tx_size = tx_blocks->lists[block->size][block->tx_size].tx_sizes[type];
        const int step = 1 << tx_size, y = SB_UNITS * unit_cells_high(format, plane) - step;
        const ContextMask own = mask_of_units(tx_blocks, type, 0, column % SB_UNITS, 0, 1);
        for (int x = column % SB_UNITS * wide; x < (column % SB_UNITS + 1) * wide; x++) {
            const int cell = cell_at(format, plane, y, x & -step);
            columns[type] |=
                tx_blocks->tx_masks[tx_size][cell] & own & -(uint32_t)(eobs[cell] != 0);
        }
    }
}

void vp9w_begin_tokens(TokenState *state, const WriterFrame *frame, const Slice *slice)
{
    state->tx_blocks = vp9w_tx_block_tables(frame->layout->pixel_format);
    state->scans = vp9w_scan_tables();
    memset(state->above, 0, sizeof state->above);
    for (int column = slice->mi_col_start; slice->mi_row_start > 0 && column < slice->mi_col_end;
         column++)
        add_nonzero_columns(state->above[(column - slice->mi_col_start) / SB_UNITS],
                            state->tx_blocks, frame, slice->mi_row_start - 1, column);
}

static ALWAYS_INLINE void prefetch_eobs(const WriterFrame *frame, const Slice *slice, SbPosition sb)
{
    if (is_in_slice(slice, sb) && map_at(frame, sb.mi_row, sb.mi_col)->has_levels)
        prefetch(superblock_at(frame, sb.mi_row, sb.mi_col)->eobs,
                 frame->layout->sb_cells * sizeof(uint16_t) + CACHE_LINE);
}

Status vp9w_begin_superblock(TokenState *state, const WriterFrame *frame, const Slice *slice,
                             SbPosition sb, bool has_avx2)
{
    const SuperblockRow *row = &frame->input.rows[sb.mi_row / SB_UNITS];
    const Superblock *superblock = superblock_at(frame, sb.mi_row, sb.mi_col);
    const SuperblockMap *map = map_at(frame, sb.mi_row, sb.mi_col);
    const int high = imin(slice->mi_row_end - sb.mi_row, SB_UNITS);
    const int wide = imin(slice->mi_col_end - sb.mi_col, SB_UNITS);
    const int index = (sb.mi_col - slice->mi_col_start) / SB_UNITS;

    prefetch_eobs(frame, slice, sb_to_prefetch(slice, sb));
    for (int type = LUMA; type < PLANE_TYPES; type++) {
        const ContextMask left = index ? state->nonzero[type] >> FIRST_ROW_BIT : 0;
        state->nonzero[type] = state->above[index][type] | left << FIRST_ROW_BIT;
        state->outside[type] =
            mask_of_units(state->tx_blocks, type, high, wide, SB_UNITS - high, SB_UNITS - wide);
    }
    state->sb = sb;
    state->eobs = superblock->eobs;
    state->levels.count = state->insertion_count = 0;
    if (!map->has_levels)
        return VP9W_OK;
    return vp9w_find_levels(&state->levels, frame->layout, row, superblock, has_avx2);
}

void vp9w_end_superblock(TokenState *state, const Slice *slice)
{
    const int index = (state->sb.mi_col - slice->mi_col_start) / SB_UNITS;
    for (int type = LUMA; type < PLANE_TYPES; type++)
        state->above[index][type] = (uint32_t)state->nonzero[type];
}

/* Drafts a block's luma, or both its chroma planes. */
static ALWAYS_INLINE Symbol *draft_planes(Symbol *out, TokenState *state, const CodedBlock *coded,
                                          int type, bool is_cut)
{
    const TxBlockTables *tx_blocks = state->tx_blocks;
    const Block *block = &coded->block;
    const TxBlockList *list = &tx_blocks->lists[block->size][block->tx_size];
    const uint16_t *cells = list->bounds[type], *end = list->bounds[type + 1], *eobs = state->eobs;
    const int tx_size = type == LUMA ? block->tx_size : list->tx_sizes[type];
    const unsigned first_set = first_coef_set(type == CHROMA, block->reference != REF_INTRA);
    const size_t unit = coded->mi_row % SB_UNITS * SB_UNITS + coded->mi_col % SB_UNITS;
    const size_t corner = tx_blocks->unit_cells[unit][type];
    const ContextMask outside = is_cut ? state->outside[type] : 0;
    const ContextMask *masks = tx_blocks->tx_masks[tx_size];
    size_t place = (size_t)(out - state->draft), count = state->insertion_count;
    ContextMask nonzero = state->nonzero[type];
    do {
        const size_t cell = corner + *cells;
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
    state->nonzero[type] = nonzero;
    state->insertion_count = count;
    return state->draft + place;
}

static ALWAYS_INLINE Symbol *draft_block(Symbol *out, TokenState *state, const CodedBlock *coded,
                                         bool is_cut)
{
    const size_t before = state->insertion_count;
    out = draft_planes(out, state, coded, LUMA, is_cut);
    out = draft_planes(out, state, coded, CHROMA, is_cut);
    return state->insertion_count > before ? out : NULL;
}

Symbol *vp9w_draft_tokens(Symbol *out, TokenState *state, const CodedBlock *coded)
{
    if (coded->block.skip) {
        const int y = coded->mi_row % SB_UNITS, x = coded->mi_col % SB_UNITS;
        const int high = num_8x8_blocks_high_lookup[coded->block.size];
        const int wide = num_8x8_blocks_wide_lookup[coded->block.size];
        for (int type = LUMA; type < PLANE_TYPES; type++)
            state->nonzero[type] &= ~mask_of_units(state->tx_blocks, type, y, x, high, wide);
        return out;
    }
    /* A constant gives leaner loops for the superblocks that the grid's edge does not cut. */
    return state->outside[LUMA] ? draft_block(out, state, coded, true)
                                : draft_block(out, state, coded, false);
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
    const unsigned unit = state->tx_blocks->cell_units[cell];
    return block_at(frame, state->sb.mi_row + unit / SB_UNITS, state->sb.mi_col + unit % SB_UNITS);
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
