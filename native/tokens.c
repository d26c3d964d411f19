#include "tokens.h"

#include <string.h>

#ifdef __x86_64__
#include <immintrin.h>
#endif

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

/* Finds the running sums. They stop growing at UINT16_MAX. */
static void sum_eobs(uint16_t *ends, const uint16_t *eobs)
{
    int sum = 0;
    for (size_t cell = 0; cell < SB_CELLS; cell++) {
        sum += eobs[cell];
        ends[cell] = (uint16_t)imin(sum, UINT16_MAX);
    }
}

#ifdef __x86_64__
AVX2_CPU static inline void sum_eobs_avx2(uint16_t *ends, const uint16_t *eobs)
{
    enum { LAST_OF_HALF = 0x0f0e, LOW_TO_HIGH = 0x08, SWAP_HALVES = 0x01 };
    __m256i before = _mm256_setzero_si256();
    for (size_t cell = 0; cell < SB_CELLS; cell += sizeof before / sizeof *eobs) {
        __m256i sums = _mm256_loadu_si256((const __m256i *)(eobs + cell));
        sums = _mm256_adds_epu16(sums, _mm256_slli_si256(sums, 2));
        sums = _mm256_adds_epu16(sums, _mm256_slli_si256(sums, 4));
        sums = _mm256_adds_epu16(sums, _mm256_slli_si256(sums, 8));
        const __m256i halves = _mm256_shuffle_epi8(sums, _mm256_set1_epi16(LAST_OF_HALF));
        const __m256i swapped = _mm256_permute2x128_si256(halves, halves, SWAP_HALVES);
        sums = _mm256_adds_epu16(sums, _mm256_permute2x128_si256(halves, halves, LOW_TO_HIGH));
        _mm256_storeu_si256((__m256i *)(ends + cell), _mm256_adds_epu16(sums, before));
        before = _mm256_adds_epu16(before, _mm256_adds_epu16(halves, swapped));
    }
}
#endif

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

static void prefetch_next_eobs(const Frame *frame, const Run *run, const CodedBlock *first)
{
    const CodedBlock *next = first + first->blocks_in_superblock;
    if (next < run->blocks + run->block_count && next->superblock_has_levels)
        prefetch(superblock_at(frame, next->row, next->column)->eobs,
                 sizeof(Superblock) - offsetof(Superblock, eobs) + CACHE_LINE);
}

Status vp9w_begin_superblock(TokenState *state, const Frame *frame, const Run *run,
                             const CodedBlock *first, bool has_avx2)
{
    const SuperblockRow *row = &frame->rows[first->row / SB_UNITS];
    const Superblock *superblock = superblock_at(frame, first->row, first->column);

    prefetch_next_eobs(frame, run, first);
    carry_borders(state, run, first->column);
    state->first = first;
    state->eobs = superblock->eobs;
    state->level_count = state->insert_count = 0;
    if (!first->superblock_has_levels)
        return VP9W_OK;
    mark_outside(state, frame->layout->units_high - first->row,
                 frame->layout->units_wide - first->column);

    TWIN(has_avx2, sum_eobs)(state->ends, superblock->eobs);
    const size_t count = state->level_count = state->ends[SB_CELLS - 1];
    if (count > SB_SAMPLES)
        return VP9W_BAD_EOB;
    if (count == 0)
        return VP9W_OK;
    if ((uint64_t)superblock->first_level + count > row->level_count)
        return VP9W_SHORT_BAND;

    state->values = row->levels + superblock->first_level;
    state->readable_levels = row->level_count - superblock->first_level;
    prefetch(state->values, count * sizeof *state->values + 2 * CACHE_LINE);
    return VP9W_OK;
}

void vp9w_end_superblock(TokenState *state)
{
    for (int plane = 0; plane < PLANES; plane++)
        state->above_of_next[plane] = state->borders[row_border(plane, side_cells(plane))];
}

/* What the transform blocks of one block's luma, or of both its chroma planes, have in common. */
typedef struct {
    size_t corner; /* how many cells the block lies past the superblock's corner */
    const Spot *spots;
    unsigned first_set;
    uint8_t scan_kinds;
} Area;

static uint8_t intra_scan_kinds(const Block *block)
{
    static const uint8_t kind_of_transform[4] = {SCAN_DEFAULT, SCAN_ROW, SCAN_COLUMN, SCAN_DEFAULT};
    int kinds = 0;
    for (int quarter = 0; quarter < 4; quarter++)
        kinds |= kind_of_transform[mode2txfm_map[block->y_modes[quarter]]] << 2 * quarter;
    return (uint8_t)kinds;
}

static ALWAYS_INLINE Area area_of(const Frame *frame, const CodedBlock *coded, int plane)
{
    _Static_assert(SCAN_DEFAULT == 0, "no bits must stand for the default scans");
    const Block *block = &coded->block;
    const int tx_size = plane_tx_size(plane, block->size, block->tx_size), is_luma = plane == 0;
    const int is_inter = block->reference != REF_INTRA;
    const bool follows_modes = is_luma && !is_inter && !is_lossless(&frame->header);
    return (Area){
        .corner = cell_at(0, coded->row % SB_UNITS, coded->column % SB_UNITS) << 2 * is_luma,
        .spots = frame->lookups->spots[tx_size],
        .first_set = (unsigned)((tx_size * 2 + !is_luma) * 2 + is_inter) * COEF_SETS_PER_KIND,
        .scan_kinds = follows_modes ? intra_scan_kinds(block) : 0,
    };
}

/* Borders need no trimming to the grid: two transform blocks that share a column or row outside
 * it also share one inside. */
Symbol *vp9w_draft_tokens(Symbol *out, TokenState *state, const Frame *frame,
                          const CodedBlock *coded)
{
    const Cover cover = frame->lookups->covers[coded->block.size][coded->block.tx_size];
    const Area areas[2] = {area_of(frame, coded, 0), area_of(frame, coded, 1)};
    const uint8_t index = (uint8_t)(coded - state->first);
    const uint16_t *eobs = state->eobs;
    uint16_t *borders = state->borders;
    size_t count = state->insert_count, place = (size_t)(out - state->draft);
    for (const Part *part = cover.first; part < cover.end; part++) {
        const Area *area = &areas[part->is_chroma];
        const size_t cell = area->corner + part->cell;
        const Spot spot = area->spots[cell];
        if (state->is_cut && (state->is_outside[spot.above] || state->is_outside[spot.left]))
            continue;
        const bool has_levels = eobs[cell];
        const unsigned set = area->first_set + !!(borders[spot.above] & spot.columns) +
                             !!(borders[spot.left] & spot.rows);
        borders[spot.below] |= (uint16_t)(spot.columns & -has_levels);
        borders[spot.right] |= (uint16_t)(spot.rows & -has_levels);
        state->draft[place] = SYMBOL(token[LEAF_END][set]);
        state->inserts[count] =
            (Insert){(uint16_t)cell, (uint16_t)set, (uint16_t)place, index, area->scan_kinds};
        place += !has_levels;
        count += has_levels;
    }
    if (count == state->insert_count)
        return NULL;
    state->insert_count = count;
    return state->draft + place;
}

static Symbol *copy_symbols(Symbol *out, const Symbol *first, const Symbol *end)
{
    ptrdiff_t done = 0;
    do
        memcpy(out + done, first + done, LOT * sizeof *out);
    while ((done += LOT) < end - first);
    return out + (end - first);
}

Fault vp9w_insert_levels(Symbol **cursor, size_t *levels_read, TokenState *state,
                         const Lookups *lookups, const Symbol *end, bool has_avx2)
{
    Levels *levels = &state->levels;
    if (state->insert_count)
        vp9w_classify_levels(levels, state->values, state->level_count, state->readable_levels);

    const Symbol *copied = state->draft;
    Symbol *out = *cursor;
    const Insert *last = state->inserts + state->insert_count;
    for (const Insert *insert = state->inserts; insert < last; insert++) {
        const unsigned tx_size = insert->set / COEF_SETS_PER_TX, capacity = 16u << 2 * tx_size;
        const unsigned context = insert->set % COEF_SETS_PER_KIND;
        const size_t eob = state->eobs[insert->cell], first = state->ends[insert->cell] - eob;
        const Stretch *scan =
            lookups->scans[tx_size][insert->scan_kinds >> 2 * (insert->cell % 4) & 3];
        const LevelBlock block = {first, eob, scan, insert->set - context, context};
        if (eob > capacity)
            return fault_at(state->first + insert->block, VP9W_BAD_EOB);

        out = copy_symbols(out, copied, state->draft + insert->place);
        copied = state->draft + insert->place;
        out = vp9w_put_levels(out, levels, &block, has_avx2);
        if (!out || levels->energies[first + eob - 1] == 0)
            return fault_at(state->first + insert->block, VP9W_BAD_LEVEL);
        out -= eob == capacity; /* a full block has no end */
        *levels_read += eob;
    }
    *cursor = copy_symbols(out, copied, end);
    return (Fault){.status = VP9W_OK};
}
