#include "tokens.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "a word's first lane must be its lowest");

/* In bytes. The next superblock's levels usually follow on. */
enum { LEVELS_AHEAD = 4 * CACHE_LINE };

static const uint16_t first_cell[PLANES] = {0, SB_LUMA_CELLS, SB_LUMA_CELLS + SB_CHROMA_CELLS};

static size_t cell_at(int plane, size_t y, size_t x)
{
    return first_cell[plane] + z_order(y, x);
}

static int tx_size_of(const Block *block, int plane)
{
    return plane == 0 ? block->tx_size : uv_txsize_lookup[block->size][block->tx_size];
}

static int side_cells(int plane) { return SB_UNITS << (plane == 0); }

void vp9w_begin_tokens(TokenState *state, const Frame *frame, const Run *run)
{
    memset(state->above_of_column, 0, sizeof state->above_of_column);
    if (run->first_row == 0)
        return;
    for (int column = run->first_column; column < run->end_column; column++) {
        const Block *block = &block_at(frame, run->first_row - 1, column)->block;
        if (block->skip)
            continue;
        const uint16_t *eobs = superblock_at(frame, run->first_row - 1, column)->eobs;
        uint16_t *flags = state->above_of_column[(column - run->first_column) / SB_UNITS];
        for (int plane = 0; plane < PLANES; plane++) {
            const int is_luma = plane == 0, step = 1 << tx_size_of(block, plane);
            const int left = column % SB_UNITS << is_luma, y = side_cells(plane) - step;
            for (int x = left; x <= left + is_luma; x++)
                flags[plane] |= (uint16_t)((eobs[cell_at(plane, y, x & -step)] != 0) << x);
        }
    }
}

/* Finds the running sums, four at a time. Returns false if an eob is far too large for that. */
static bool sum_eobs(uint16_t *restrict ends, const uint16_t *restrict eobs)
{
    enum { LIMIT = 8192 }; /* a sum of four more eobs under it does not wrap */
    _Static_assert((int)SB_SAMPLES < LIMIT, "a valid total must pass");
    const uint64_t each_lane = UINT64_C(0x0001000100010001);
    uint64_t all_bits = 0, sums = 0;
#pragma GCC unroll 8
    for (size_t cell = 0; cell < SB_CELLS; cell += 4) {
        uint64_t four;
        memcpy(&four, eobs + cell, sizeof four);
        sums = (four + (sums >> 48)) * each_lane;
        all_bits |= four | sums;
        memcpy(ends + cell, &sums, sizeof sums);
    }
    return !(all_bits & ~(each_lane * (LIMIT - 1)));
}

static void open_borders(TokenState *state, const Layout *layout, const Run *run, int row,
                         int column)
{
    const int units_wide = imin(layout->units_wide - column, SB_UNITS);
    const int units_high = imin(layout->units_high - row, SB_UNITS);
    state->above_of_next = state->above_of_column[(column - run->first_column) / SB_UNITS];
    for (int plane = 0; plane < PLANES; plane++) {
        Borders *borders = &state->borders[plane];
        const uint16_t left = column > run->first_column ? borders->left[side_cells(plane)] : 0;
        *borders = (Borders){
            .above = {state->above_of_next[plane]},
            .left = {left},
            .cells_wide = (uint8_t)(units_wide << (plane == 0)),
            .cells_high = (uint8_t)(units_high << (plane == 0)),
        };
    }
}

Status vp9w_begin_superblock(TokenState *state, const Frame *frame, const Run *run,
                             const CodedBlock *first, bool has_levels)
{
    const SuperblockRow *row = &frame->rows[first->row / SB_UNITS];
    const Superblock *superblock = superblock_at(frame, first->row, first->column);
    const Superblock *next = superblock_after(frame, run, first->row, first->column);

    open_borders(state, frame->layout, run, first->row, first->column);
    state->eobs = superblock->eobs;
    state->level_count = state->levels_read = 0;
    if (!has_levels)
        return VP9W_OK;
    prefetch(next->eobs, sizeof *next - offsetof(Superblock, eobs));

    if (!sum_eobs(state->ends, superblock->eobs) || state->ends[SB_CELLS - 1] > SB_SAMPLES)
        return VP9W_BAD_EOB;
    const size_t count = state->level_count = state->ends[SB_CELLS - 1];
    if (count == 0)
        return VP9W_OK;
    if ((uint64_t)superblock->first_level + count > row->level_count)
        return VP9W_SHORT_BAND;

    const int16_t *levels = row->levels + superblock->first_level;
    prefetch(levels, count * sizeof *levels + LEVELS_AHEAD);
    vp9w_classify_levels(&state->levels, levels, count);
    return VP9W_OK;
}

Status vp9w_end_superblock(TokenState *state)
{
    for (int plane = 0; plane < PLANES; plane++)
        state->above_of_next[plane] = state->borders[plane].above[side_cells(plane)];
    return state->levels_read == state->level_count ? VP9W_OK : VP9W_BAD_EOB;
}

/* What the transform blocks of one block's luma, or of both its chroma planes, have in common. */
typedef struct {
    size_t corner; /* the block's first cell, counted from its plane's */
    Cover cover;
    int tx_size;
    unsigned first_set;
    const uint8_t *modes; /* NULL unless they decide the scans */
} Area;

static ALWAYS_INLINE Area area_of(const Frame *frame, const CodedBlock *coded, int is_luma)
{
    const Block *block = &coded->block;
    const int tx_size = tx_size_of(block, !is_luma), is_inter = block->reference != REF_INTRA;
    const bool follows_modes =
        is_luma && !is_inter && tx_size < TX_32X32 && !is_lossless(&frame->header);
    return (Area){
        .corner = cell_at(0, coded->row % SB_UNITS, coded->column % SB_UNITS) << 2 * is_luma,
        .cover = frame->lookups->covers[is_luma][block->size][tx_size],
        .tx_size = tx_size,
        .first_set =
            (unsigned)((tx_size * 2 + !is_luma) * 2 + is_inter) * COEF_BANDS * COEF_CONTEXTS,
        .modes = follows_modes ? block->y_modes : NULL,
    };
}

static ALWAYS_INLINE const ScanStep *scan_of(const Lookups *lookups, const Area *area, size_t cell)
{
    static const uint8_t kind_of_transform[4] = {SCAN_DEFAULT, SCAN_ROW, SCAN_COLUMN, SCAN_DEFAULT};
    const int kind =
        area->modes ? kind_of_transform[mode2txfm_map[area->modes[cell & 3]]] : SCAN_DEFAULT;
    return lookups->scans[area->tx_size][kind];
}

/* Borders need no trimming to the grid: two transform blocks that share a column or row outside
 * it also share one inside. */
static ALWAYS_INLINE Status put_plane(Bin **cursor, TokenState *state, const Lookups *lookups,
                                      const Area *area, int plane)
{
    const size_t capacity = 16u << 2 * area->tx_size, first = first_cell[plane] + area->corner;
    const Spot *spots = lookups->spots[area->tx_size] + area->corner;
    Borders *borders = &state->borders[plane];
    Bin *out = *cursor;
    const uint8_t *offset = area->cover.offsets;
    do {
        const Spot *spot = &spots[*offset];
        if (spot->x >= borders->cells_wide || spot->y >= borders->cells_high)
            continue;
        const size_t eob = state->eobs[first + *offset];
        const unsigned context = !!(borders->above[spot->y] & spot->columns) +
                                 !!(borders->left[spot->x] & spot->rows);
        if (!eob) {
            out = put_bit(out, SLOT(context.coef[area->first_set + context][COEF_MORE]), false);
            continue;
        }
        const size_t end = state->ends[first + *offset];
        if (eob > capacity)
            return VP9W_BAD_EOB;
        if (state->levels.energies[end - 1] == 0)
            return VP9W_BAD_LEVEL;
        borders->above[spot->end_y] |= spot->columns;
        borders->left[spot->end_x] |= spot->rows;
        state->levels_read += eob;
        out = put_levels(out, lookups, &state->levels, end - eob, eob,
                         scan_of(lookups, area, *offset), area->first_set, context, capacity);
        if (!out)
            return VP9W_BAD_LEVEL;
    } while (++offset < area->cover.end);
    *cursor = out;
    return VP9W_OK;
}

Status vp9w_put_tokens(Bin **out, TokenState *state, const Frame *frame, const CodedBlock *coded)
{
    const size_t levels_before = state->levels_read;
    const Area luma = area_of(frame, coded, true);
    Status status = put_plane(out, state, frame->lookups, &luma, 0);
    const Area chroma = area_of(frame, coded, false);
    for (int plane = 1; plane < PLANES && !status; plane++)
        status = put_plane(out, state, frame->lookups, &chroma, plane);
    if (status)
        return status;
    return state->levels_read > levels_before ? VP9W_OK : VP9W_BAD_SKIP;
}
