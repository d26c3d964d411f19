#include "symbols.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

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

size_t vp9w_take_tallies(Tally *tallies, SymbolCounts *counts, bool has_avx2)
{
    Tally *out = tallies;
    for (uint32_t first = 0; first < COUNTED_SYMBOLS; first += COUNT_GROUP) {
        uint64_t found = TWIN(has_avx2, find_nonzero)(counts->of + first);
        for (; found; found &= found - 1) {
            const uint32_t symbol = first + (uint32_t)__builtin_ctzll(found);
            *out++ = (Tally){symbol, counts->of[symbol]};
            counts->of[symbol] = 0;
        }
    }
    return (size_t)(out - tallies);
}

void vp9w_count_bins(Counts *counts, const Lookups *lookups, const Tally *tallies, size_t length)
{
    for (const Tally *tally = tallies; tally < tallies + length; tally++) {
        const EightBins bins = bins_of(lookups, tally->symbol);
        for (int i = 0; i < lookups->lengths[tally->symbol]; i++)
            ((uint32_t *)counts)[bins[i]] += tally->count;
    }
}

void vp9w_spell_symbols(Spelling spellings[SYMBOLS], const Lookups *lookups, const Chance *chances,
                        const Tally *tallies, size_t length)
{
    for (const Tally *tally = tallies; tally < tallies + length; tally++) {
        const EightBins bins = bins_of(lookups, tally->symbol);
        for (int i = 0; i < MAX_PATH; i++)
            spellings[tally->symbol].of[i] = chances[bins[i]];
    }
}
