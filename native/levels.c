#include "levels.h"

#include <stdlib.h>
#include <string.h>

#ifdef __x86_64__
#include <immintrin.h>
#endif

/* Levels are classified in whole batches where the band has enough of them. */
enum { BATCH = 2 * STRETCH };

static inline uint8_t smaller(uint8_t a, uint8_t b) { return a < b ? a : b; }

/* In narrow arithmetic and without tables, so that the compiler makes vectors of it. */
static inline void classify(Levels *levels, size_t index, int16_t level, bool may_end)
{
    enum { LEAST_OF_ENERGY_4 = 5, LEAST_OF_ENERGY_5 = 11 };
    const int16_t capped = level < LEAST_OF_ENERGY_5 ? level : LEAST_OF_ENERGY_5;
    const int8_t bounded = (int8_t)(capped > -LEAST_OF_ENERGY_5 ? capped : -LEAST_OF_ENERGY_5);
    const uint8_t magnitude = (uint8_t)(bounded < 0 ? -bounded : bounded);
    levels->energies[index] = (uint8_t)(smaller(magnitude, 3) + (magnitude >= LEAST_OF_ENERGY_4) +
                                        (magnitude >= LEAST_OF_ENERGY_5));
    levels->leaves[index] =
        (uint8_t)(4 * smaller(magnitude, LARGE_LEVEL) + 2 * (bounded < 0) + may_end);
}

void vp9w_classify_levels(Levels *restrict levels, const int16_t *restrict values, size_t count,
                          size_t readable)
{
    levels->values = values;
    classify(levels, 0, values[0], true);
    size_t first = 1;
    for (; first < count && first + BATCH <= readable; first += BATCH)
        for (size_t i = 0; i < BATCH; i++)
            classify(levels, first + i, values[first + i], values[first + i - 1] != 0);
    for (size_t i = first; i < count; i++)
        classify(levels, i, values[i], values[i - 1] != 0);
}

/* Writes one symbol for each level, and the end. Returns whether any level is large. */
static bool put_leaves(Symbol *out, const Levels *levels, const LevelBlock *block)
{
    bool has_large = false;
    for (size_t i = 0; i <= block->eob; i++) {
        const Stretch *stretch = &block->scan[i / STRETCH];
        const uint8_t *energies = levels->energies + block->first + stretch->first_neighbour;
        const size_t step = i % STRETCH;
        const unsigned set =
            i == 0 ? block->context
                   : (stretch->doubled_sets[step] + energies[stretch->neighbours[0][step]] +
                      energies[stretch->neighbours[1][step]]) / 2u;
        const unsigned leaf = i < block->eob ? levels->leaves[block->first + i] : LEAF_END;
        out[i] = SYMBOL(token[leaf][block->first_set + set]);
        has_large |= leaf >= LEAF_LARGE;
    }
    return has_large;
}

#ifdef __x86_64__
AVX2_CPU static inline __m128i load_stretch(const uint8_t *bytes)
{
    return _mm_loadu_si128((const __m128i *)bytes);
}

/* The energies of those neighbours that lie in one stretch's length from `start`, else 0. A
 * shuffle gives 0 for indices from 128 on. */
AVX2_CPU static inline __m256i pick_energies(const uint8_t *energies, __m256i neighbours, int start)
{
    const __m256i indices = _mm256_sub_epi8(neighbours, _mm256_set1_epi8((char)start));
    return _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(load_stretch(energies + start)),
                               _mm256_adds_epu8(indices, _mm256_set1_epi8(128 - STRETCH)));
}

AVX2_CPU static inline __m128i doubled_sets_of(const Stretch *stretch, const uint8_t *energies)
{
    const __m256i neighbours = _mm256_load_si256((const __m256i *)stretch->neighbours);
    energies += stretch->first_neighbour;
    __m256i both = _mm256_or_si256(pick_energies(energies, neighbours, 0),
                                   pick_energies(energies, neighbours, STRETCH));
    for (int start = 2 * STRETCH; __builtin_expect(start < (int)stretch->span, 0); start += STRETCH)
        both = _mm256_or_si256(both, pick_energies(energies, neighbours, start));
    const __m128i sums =
        _mm_add_epi8(_mm256_castsi256_si128(both), _mm256_extracti128_si256(both, 1));
    return _mm_add_epi8(sums, load_stretch(stretch->doubled_sets));
}

AVX2_CPU static inline bool put_leaves_avx2(Symbol *out, const Levels *levels,
                                            const LevelBlock *block)
{
    const __m128i steps = _mm_setr_epi8(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    const __m256i first_set = _mm256_set1_epi16((short)block->first_set);
    const uint8_t *energies = levels->energies + block->first;
    __m128i doubled_context = _mm_cvtsi32_si128((int)(2 * block->context));
    __m128i largest = _mm_setzero_si128();
    const Stretch *stretch = block->scan;
    for (size_t i = 0; i <= block->eob; i += STRETCH, stretch++) {
        const __m128i left = _mm_set1_epi8((char)imin((int)(block->eob - i), STRETCH));
        const __m128i leaves = _mm_blendv_epi8(_mm_set1_epi8(LEAF_END),
                                               load_stretch(levels->leaves + block->first + i),
                                               _mm_cmpgt_epi8(left, steps));
        const __m128i doubled = _mm_add_epi8(doubled_sets_of(stretch, energies), doubled_context);
        const __m256i sets =
            _mm256_add_epi16(first_set, _mm256_srli_epi16(_mm256_cvtepu8_epi16(doubled), 1));
        const __m256i firsts =
            _mm256_mullo_epi16(_mm256_cvtepu8_epi16(leaves), _mm256_set1_epi16(COEF_SETS));
        _mm256_storeu_si256((__m256i *)(out + i), _mm256_add_epi16(firsts, sets));
        largest = _mm_max_epu8(largest, leaves);
        doubled_context = _mm_setzero_si128();
    }
    return _mm_movemask_epi8(_mm_cmpgt_epi8(largest, _mm_set1_epi8(LEAF_LARGE - 1)));
}
#endif

/* Returns NULL if the level is too large. */
static Symbol *put_large_level(Symbol *out, unsigned set, int level, bool may_end)
{
    const int token = token_of(abs(level)), category = token - TOKEN_CAT1;
    const int bits = extra_bits[category][EXTRA_BIT_COUNT];
    const int rest = abs(level) - extra_bits[category][SMALLEST_MAGNITUDE];
    if (rest >> bits)
        return NULL;
    out = put_symbol_if(may_end, out, SYMBOL(token[LEAF_MORE][set]));
    out = put_symbol(out, SYMBOL(token[LEAF_LARGE + token - FIRST_LARGE_TOKEN][set]));
    for (int i = 0; i < bits; i++)
        out = put_symbol(out, SYMBOL(fixed_bit[cat_probs[category][i]][rest >> (bits - 1 - i) & 1]));
    return put_symbol(out, SYMBOL(fixed_bit[128][level < 0]));
}

/* Goes over what put_leaves wrote, and gives each large level its real symbols. */
static Symbol *spell_out_large_levels(Symbol *out, const int16_t *values, size_t eob)
{
    Symbol symbols[MAX_LEVELS + 1];
    memcpy(symbols, out, (eob + 1) * sizeof *symbols);
    for (size_t i = 0; i <= eob && out; i++)
        if (symbols[i] < SYMBOL(token[LEAF_LARGE]))
            out = put_symbol(out, symbols[i]);
        else
            out = put_large_level(out, symbols[i] % COEF_SETS, values[i], i == 0 || values[i - 1]);
    return out;
}

Symbol *vp9w_put_levels(Symbol *out, const Levels *levels, const LevelBlock *block, bool has_avx2)
{
    if (__builtin_expect(TWIN(has_avx2, put_leaves)(out, levels, block), 0))
        return spell_out_large_levels(out, levels->values + block->first, block->eob);
    return out + block->eob + 1;
}
