#include "entropy/tallies.h"

#include <string.h>

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include "base/cpu.h"

/* A bit for each of a group's counts that is not 0. */
static uint64_t find_nonzero(const uint32_t counts[COUNT_GROUP])
{
    uint64_t found = 0;
    for (int i = 0; i < COUNT_GROUP; i++)
        found |= (uint64_t)(counts[i] != 0) << i;
    return found;
}

#ifdef __x86_64__
/* Packing saturates, so it keeps a count from becoming 0. */
AVX2_CPU static inline uint64_t find_nonzero_avx2(const uint32_t counts[COUNT_GROUP])
{
    const __m256i_u *in = (const __m256i_u *)counts;
    const __m256i order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
    uint64_t zeros = 0;
    for (int half = 0; half < 2; half++, in += 4) {
        const __m256i packed =
            _mm256_packs_epi16(_mm256_packs_epi32(in[0], in[1]), _mm256_packs_epi32(in[2], in[3]));
        const __m256i bytes = _mm256_permutevar8x32_epi32(packed, order);
        const int mask = _mm256_movemask_epi8(_mm256_cmpeq_epi8(bytes, _mm256_setzero_si256()));
        zeros |= (uint64_t)(uint32_t)mask << 32 * half;
    }
    return ~zeros;
}
#endif

Tally *vp9w_list_tallies(Tally *out, const uint32_t *counts, int part, bool has_avx2)
{
    for (uint32_t group = 0; group < symbols_in(part); group += COUNT_GROUP) {
        uint64_t found = TWIN(has_avx2, find_nonzero, counts + group);
        for (; found; found &= found - 1) {
            const uint32_t index = group + (uint32_t)__builtin_ctzll(found);
            *out++ = (Tally){first_symbol_of(part) + index, counts[index]};
        }
    }
    return out;
}

void vp9w_count_bins(Counts *counts, const Binarisation *binarisation, const Tally *first,
                     const Tally *end)
{
    for (const Tally *tally = first; tally < end; tally++) {
        const EightBins bins = bins_of(binarisation, tally->symbol);
        const uint32_t count = tally->count;
        for (int i = 0, length = binarisation->lengths[tally->symbol]; i < length; i++)
            ((uint32_t *)counts)[bins[i]] += count;
    }
}

void vp9w_resolve_symbols(SymbolBools symbol_bools[SYMBOLS], const Binarisation *binarisation,
                          const Model *model, const Tally *first, const Tally *end)
{
    for (const Tally *tally = first; tally < end; tally++) {
        const EightBins bins = bins_of(binarisation, tally->symbol), range = bins / 2;
        EightBins probabilities = {0};
        for (int i = 0; i < MAX_SYMBOL_BINS; i++)
            probabilities[i] = probabilities_of(model)[range[i]];
        /* As vp9w_coded_bool does. */
        const EightBins chances = probabilities + (bins & 1) * 2 * (256 - probabilities);
        memcpy(&symbol_bools[tally->symbol], &chances, sizeof chances);
    }
}
