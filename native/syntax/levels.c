#include "syntax/levels.h"

#include <string.h>

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include "base/cpu.h"

/* Finds the running sums. They stop growing at UINT16_MAX. */
static void sum_eobs(uint16_t *ends, const uint16_t *eobs, size_t cells)
{
    int sum = 0;
    for (size_t cell = 0; cell < cells; cell++) {
        sum += eobs[cell];
        ends[cell] = (uint16_t)imin(sum, UINT16_MAX);
    }
}

#ifdef __x86_64__
AVX2_CPU static inline void sum_eobs_avx2(uint16_t *ends, const uint16_t *eobs, size_t cells)
{
    enum { LAST_OF_HALF = 0x0f0e, LOW_TO_HIGH = 0x08, SWAP_HALVES = 0x01 };
    __m256i before = _mm256_setzero_si256();
    for (size_t cell = 0; cell < cells; cell += sizeof before / sizeof *eobs) {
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

Status vp9w_find_levels(Levels *levels, const Layout *layout, const SuperblockRow *row,
                        const Superblock *superblock, bool has_avx2)
{
    TWIN(has_avx2, sum_eobs, levels->ends, superblock->eobs, layout->sb_cells);
    levels->count = levels->ends[layout->sb_cells - 1];
    if (levels->count > 16 * layout->sb_cells)
        return VP9W_BAD_EOB;
    if (levels->count == 0)
        return VP9W_OK;
    if ((uint64_t)superblock->first_level + levels->count > row->level_count)
        return VP9W_SHORT_SUB_FRAME;

    levels->bit_depth = layout->pixel_format.bit_depth;
    levels->values = row->levels + superblock->first_level;
    levels->readable = row->level_count - superblock->first_level;
    prefetch(levels->values, levels->count * sizeof *levels->values + 2 * CACHE_LINE);
    return VP9W_OK;
}

/* From this magnitude on, all levels have the same energy. */
enum { MAX_ENERGY_MAGNITUDE = 11 };
static const uint8_t energy_of[SCAN_GROUP] = {0, 1, 2, 3, 3, 4, 4, 4, 4, 4, 4, 5};

/* Classifies from `first` up to `end`. */
static void classify(Levels *levels, size_t first, size_t end)
{
    const int16_t *values = levels->values;
    for (size_t i = first; i < end; i++) {
        const int magnitude = abs(values[i]), may_end = i == 0 || values[i - 1] != 0;
        levels->energies[i] = energy_of[imin(magnitude, MAX_ENERGY_MAGNITUDE)];
        levels->leaves[i] = (uint8_t)leaf_of(imin(magnitude, LARGE_LEVEL), values[i] < 0, may_end);
    }
}

#ifdef __x86_64__
enum { BATCH = sizeof(__m256i) };

/* Saturates them to bytes. */
AVX2_CPU static inline __m256i load_batch(const int16_t *values)
{
    const __m256i_u *in = (const __m256i_u *)values;
    return _mm256_permute4x64_epi64(_mm256_packs_epi16(in[0], in[1]), _MM_SHUFFLE(3, 1, 2, 0));
}

AVX2_CPU static inline void classify_batch(Levels *levels, const int16_t *values, size_t first)
{
    const __m256i zero = _mm256_setzero_si256(), bytes = load_batch(values + first);
    const __m256i magnitudes =
        _mm256_min_epu8(_mm256_abs_epi8(bytes), _mm256_set1_epi8(MAX_ENERGY_MAGNITUDE));
    const __m256i energies = _mm256_broadcastsi128_si256(*(const __m128i_u *)energy_of);
    *(__m256i_u *)(levels->energies + first) = _mm256_shuffle_epi8(energies, magnitudes);

    const __m256i capped = _mm256_min_epu8(magnitudes, _mm256_set1_epi8(LARGE_LEVEL));
    const __m256i is_negative =
        _mm256_and_si256(_mm256_cmpgt_epi8(zero, bytes), _mm256_set1_epi8(LEAF_NEGATIVE));
    const __m256i may_end =
        _mm256_min_epu8(load_batch(values + first - 1), _mm256_set1_epi8(LEAF_MAY_END));
    *(__m256i_u *)(levels->leaves + first) =
        _mm256_slli_epi16(capped, LEAF_MAGNITUDE_SHIFT) | is_negative | may_end;
}

/* Goes past the end in whole batches, where the sub-frame has enough levels. */
AVX2_CPU static inline void classify_avx2(Levels *levels, size_t first, size_t end)
{
    const int16_t *values = levels->values;
    const size_t readable = levels->readable;
    for (; first < end && first + BATCH <= readable; first += BATCH)
        classify_batch(levels, values, first);
    classify(levels, first, end);
}
#endif

void vp9w_classify_levels(Levels *levels, bool has_avx2)
{
    classify(levels, 0, 1);
    TWIN(has_avx2, classify, levels, 1, levels->count);
}

/* Writes one symbol for each level, and the end. Returns whether any level is large. */
static bool put_leaves(Symbol *out, const Levels *levels, const LevelBlock *block)
{
    bool has_large = false;
    for (size_t i = 0; i <= block->eob; i++) {
        const ScanGroup *group = &block->scan[i / SCAN_GROUP];
        const uint8_t *energies = levels->energies + block->first + group->first_neighbour;
        const size_t step = i % SCAN_GROUP;
        const unsigned set =
            i == 0 ? block->context
                   : (group->doubled_sets[step] + energies[group->neighbours[0][step]] +
                      energies[group->neighbours[1][step]]) /
                         2u;
        const unsigned leaf = i < block->eob ? levels->leaves[block->first + i] : LEAF_END;
        out[i] = with_leaf(block->base + set, leaf);
        has_large |= leaf >= LEAF_LARGE;
    }
    return has_large;
}

#ifdef __x86_64__
AVX2_CPU static inline __m128i load_group(const uint8_t *bytes)
{
    return _mm_loadu_si128((const __m128i *)bytes);
}

/* The energies of those neighbours that lie in one group's length from `start`, else 0. A shuffle
 * gives 0 for indices from 128 on. */
AVX2_CPU static inline __m256i pick_energies(const uint8_t *energies, __m256i neighbours, int start)
{
    const __m256i indices = _mm256_sub_epi8(neighbours, _mm256_set1_epi8((char)start));
    return _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(load_group(energies + start)),
                               _mm256_adds_epu8(indices, _mm256_set1_epi8(128 - SCAN_GROUP)));
}

AVX2_CPU static inline __m128i doubled_sets_of(const ScanGroup *group, const uint8_t *energies)
{
    const __m256i neighbours = _mm256_load_si256((const __m256i *)group->neighbours);
    energies += group->first_neighbour;
    __m256i both = _mm256_or_si256(pick_energies(energies, neighbours, 0),
                                   pick_energies(energies, neighbours, SCAN_GROUP));
    for (int start = 2 * SCAN_GROUP; __builtin_expect(start < (int)group->span, 0);
         start += SCAN_GROUP)
        both = _mm256_or_si256(both, pick_energies(energies, neighbours, start));
    const __m128i sums =
        _mm_add_epi8(_mm256_castsi256_si128(both), _mm256_extracti128_si256(both, 1));
    return _mm_add_epi8(sums, load_group(group->doubled_sets));
}

AVX2_CPU static inline bool put_leaves_avx2(Symbol *out, const Levels *levels,
                                            const LevelBlock *block)
{
    const __m128i steps = _mm_setr_epi8(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    const __m256i base = _mm256_set1_epi16((short)block->base);
    const uint8_t *energies = levels->energies + block->first;
    __m128i doubled_context = _mm_cvtsi32_si128((int)(2 * block->context));
    __m128i largest = _mm_setzero_si128();
    const ScanGroup *group = block->scan;
    for (size_t i = 0; i <= block->eob; i += SCAN_GROUP, group++) {
        const __m128i left = _mm_set1_epi8((char)imin((int)(block->eob - i), SCAN_GROUP));
        const __m128i leaves =
            _mm_blendv_epi8(_mm_set1_epi8(LEAF_END), load_group(levels->leaves + block->first + i),
                            _mm_cmpgt_epi8(left, steps));
        const __m128i doubled = _mm_add_epi8(doubled_sets_of(group, energies), doubled_context);
        const __m256i sets =
            _mm256_add_epi16(base, _mm256_srli_epi16(_mm256_cvtepu8_epi16(doubled), 1));
        const __m256i firsts =
            _mm256_mullo_epi16(_mm256_cvtepu8_epi16(leaves), _mm256_set1_epi16(COEF_SETS_PER_TX));
        _mm256_storeu_si256((__m256i *)(out + i), _mm256_add_epi16(firsts, sets));
        largest = _mm_max_epu8(largest, leaves);
        doubled_context = _mm_setzero_si128();
    }
    return _mm_movemask_epi8(_mm_cmpgt_epi8(largest, _mm_set1_epi8(LEAF_LARGE - 1)));
}
#endif

/* Returns NULL if the level is too large. */
static Symbol *put_large_level(Symbol *out, unsigned leaf_0, int level, bool may_end, int bit_depth)
{
    const int token = token_of(abs(level)), category = token - TOKEN_CAT1;
    const int for_depth = token == TOKEN_CAT6 ? bit_depth - 8 : 0;
    const int bits = extra_bits[category][EXTRA_BIT_COUNT] + for_depth;
    const int rest = abs(level) - extra_bits[category][SMALLEST_MAGNITUDE];
    if (rest >> bits)
        return NULL;
    out = put_symbol_if(may_end, out, with_leaf(leaf_0, LEAF_MORE));
    out = put_symbol(out, with_leaf(leaf_0, (unsigned)(LEAF_LARGE + token - FIRST_LARGE_TOKEN)));
    for (int i = bits - 1; i >= 0; i--)
        out = put_symbol(out, SYMBOL(fixed_bit[cat_probs[category][i]][rest >> i & 1]));
    return put_symbol(out, SYMBOL(fixed_bit[EVEN_ODDS][level < 0]));
}

/* Goes over what put_leaves wrote, and gives each large level its real symbols. */
static Symbol *expand_large_levels(Symbol *out, const Levels *levels, const LevelBlock *block)
{
    const int16_t *values = levels->values + block->first;
    const uint8_t *leaves = levels->leaves + block->first;
    const size_t eob = block->eob;
    Symbol symbols[MAX_LEVELS + 1];
    memcpy(symbols, out, (eob + 1) * sizeof *symbols);
    for (size_t i = 0; i < eob; i++) {
        if (leaves[i] < LEAF_LARGE)
            out = put_symbol(out, symbols[i]);
        else
            out = put_large_level(out, symbols[i] - with_leaf(0, leaves[i]), values[i],
                                  leaves[i] & LEAF_MAY_END, levels->bit_depth);
        if (!out)
            return NULL;
    }
    return put_symbol(out, symbols[eob]);
}

Symbol *vp9w_put_levels(Symbol *out, const Levels *levels, const LevelBlock *block, bool has_avx2)
{
    if (levels->energies[block->first + block->eob - 1] == 0)
        return NULL;
    const bool has_large = TWIN(has_avx2, put_leaves, out, levels, block);
    out = has_large ? expand_large_levels(out, levels, block) : out + block->eob + 1;
    return out ? out - (block->eob == block->capacity) : NULL; /* a full block has no end */
}
