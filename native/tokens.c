#include "tokens.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "a word's first lane must be its lowest");

/* In bytes. The next superblock's levels usually follow on. */
enum { LEVELS_AHEAD = 4 * CACHE_LINE };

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
            const int is_luma = plane == 0;
            const int step = 1 << plane_tx_size(plane, block->size, block->tx_size);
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

static void carry_borders(TokenState *state, const Run *run, int column)
{
    uint16_t lefts[PLANES] = {0};
    for (int plane = 0; plane < PLANES && column > run->first_column; plane++)
        lefts[plane] = state->borders[column_border(plane, side_cells(plane))];
    memset(state->borders, 0, sizeof state->borders);
    state->above_of_next = state->above_of_column[(column - run->first_column) / SB_UNITS];
    for (int plane = 0; plane < PLANES; plane++) {
        state->borders[row_border(plane, 0)] = state->above_of_next[plane];
        state->borders[column_border(plane, 0)] = lefts[plane];
    }
}

static void mark_outside(TokenState *state, int units_high, int units_wide)
{
    state->is_cut = units_high < SB_UNITS || units_wide < SB_UNITS;
    for (int plane = 0; plane < PLANES && state->is_cut; plane++)
        for (int line = 0; line < side_cells(plane); line++) {
            state->is_outside[row_border(plane, line)] = line >= units_high << (plane == 0);
            state->is_outside[column_border(plane, line)] = line >= units_wide << (plane == 0);
        }
}

Status vp9w_begin_superblock(TokenState *state, const Frame *frame, const Run *run,
                             const CodedBlock *first, bool has_levels)
{
    const SuperblockRow *row = &frame->rows[first->row / SB_UNITS];
    const Superblock *superblock = superblock_at(frame, first->row, first->column);
    const Superblock *next = superblock_after(frame, run, first->row, first->column);

    carry_borders(state, run, first->column);
    state->eobs = superblock->eobs;
    state->level_count = state->levels_read = 0;
    if (!has_levels)
        return VP9W_OK;
    mark_outside(state, frame->layout->units_high - first->row,
                 frame->layout->units_wide - first->column);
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
        state->above_of_next[plane] = state->borders[row_border(plane, side_cells(plane))];
    return state->levels_read == state->level_count ? VP9W_OK : VP9W_BAD_EOB;
}

/* What the transform blocks of one block's luma, or of both its chroma planes, have in common. */
typedef struct {
    size_t corner; /* how many cells the block lies past the superblock's corner */
    const Spot *spots;
    const ScanStep *scans[4]; /* by the low bits of the cell */
    unsigned first_set, capacity;
} Area;

static ALWAYS_INLINE void describe(Area *area, const Frame *frame, const CodedBlock *coded,
                                   int plane)
{
    static const uint8_t kind_of_transform[4] = {SCAN_DEFAULT, SCAN_ROW, SCAN_COLUMN, SCAN_DEFAULT};
    const Block *block = &coded->block;
    const int tx_size = plane_tx_size(plane, block->size, block->tx_size), is_luma = plane == 0;
    const int is_inter = block->reference != REF_INTRA;
    const ScanStep *const *scans = frame->lookups->scans[tx_size], *usual = scans[SCAN_DEFAULT];
    *area = (Area){
        .corner = cell_at(0, coded->row % SB_UNITS, coded->column % SB_UNITS) << 2 * is_luma,
        .spots = frame->lookups->spots[tx_size],
        .scans = {usual, usual, usual, usual},
        .first_set =
            (unsigned)((tx_size * 2 + !is_luma) * 2 + is_inter) * COEF_BANDS * COEF_CONTEXTS,
        .capacity = 16u << 2 * tx_size,
    };
    if (is_luma && !is_inter && !is_lossless(&frame->header))
        for (int quarter = 0; quarter < 4; quarter++)
            area->scans[quarter] = scans[kind_of_transform[mode2txfm_map[block->y_modes[quarter]]]];
}

/* Borders need no trimming to the grid: two transform blocks that share a column or row outside
 * it also share one inside. */
Status vp9w_put_tokens(Bin **cursor, TokenState *state, const Frame *frame, const CodedBlock *coded)
{
    const Cover *cover = &frame->lookups->covers[coded->block.size][coded->block.tx_size];
    const size_t levels_before = state->levels_read;
    uint16_t *borders = state->borders;
    Area areas[2];
    describe(&areas[0], frame, coded, 0);
    describe(&areas[1], frame, coded, 1);
    Bin *out = *cursor;
    for (const Part *part = cover->first, *last = cover->end - 1; part <= last; part++) {
        const Area *area = &areas[part->is_chroma];
        const size_t cell = area->corner + part->cell, eob = state->eobs[cell];
        const Spot *spot = &area->spots[cell];
        if (state->is_cut && (state->is_outside[spot->above] || state->is_outside[spot->left]))
            continue;
        const unsigned set = area->first_set + !!(borders[spot->above] & spot->columns) +
                             !!(borders[spot->left] & spot->rows);
        if (!eob) {
            out = put_end_of_levels(out, set);
            continue;
        }
        const size_t end = state->ends[cell];
        if (eob > area->capacity)
            return VP9W_BAD_EOB;
        if (state->levels.energies[end - 1] == 0)
            return VP9W_BAD_LEVEL;
        borders[spot->below] |= spot->columns;
        borders[spot->right] |= spot->rows;
        state->levels_read += eob;
        out = put_levels(out, frame->lookups, &state->levels, end - eob, eob,
                         area->scans[cell % 4], area->first_set, set);
        if (!out)
            return VP9W_BAD_LEVEL;
        out -= eob == area->capacity; /* a full block has no end */
    }
    *cursor = out;
    return state->levels_read > levels_before ? VP9W_OK : VP9W_BAD_SKIP;
}
