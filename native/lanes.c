#include "lanes.h"

#ifdef __x86_64__

#include <cpuid.h>
#include <immintrin.h>
#include <string.h>

#include "shared.h"

typedef int32_t Words __attribute__((vector_size(4 * LANES)));
typedef uint32_t Bits __attribute__((vector_size(4 * LANES)));
typedef uint16_t Halves __attribute__((vector_size(4 * LANES)));
typedef uint64_t Longs __attribute__((vector_size(4 * LANES)));
typedef float Floats __attribute__((vector_size(4 * LANES)));

/* A group's terms are added up in a word, and a span's in a long. Only a burst of very improbable
 * bins moves the place further than those hold, and then the piece is coded alone. */
enum { GROUP = 4, MOST_GROUP_BITS = 23, SPAN = 24, MOST_SPAN_BITS = 47 };
enum { BATCH = 2 * GROUP, SPANS = PIECE_BINS / SPAN };
_Static_assert(PIECE_BINS % SPAN == 0 && SPAN % BATCH == 0, "a piece must divide evenly");

/* The ranges are narrowed << shift, as in boolcoder.c. */
typedef struct {
    Words narrowed, shift;
} Ranges;

/* The sums of a span's terms, and how far it moves the place. */
typedef struct {
    Longs low[2]; /* of the even lanes and of the odd ones */
    Words bits;
} Span;

AVX2_CPU static inline void load_batch(Words steps[BATCH], const Lane *lanes, size_t first,
                                       const Chance *chances)
{
    for (int lane = 0; lane < LANES; lane++) {
        const Bin *bins = lanes[lane].bins + first;
        /* Volatile, or the compiler builds the vectors in registers, which takes longer. */
        for (size_t i = 0; i < BATCH; i++)
            ((volatile int32_t *)&steps[i])[lane] = chances[bins[i]];
    }
}

AVX2_CPU static inline Words gather(const Chance *chances, Bits bins)
{
    return (Words)_mm256_i32gather_epi32((const int *)chances, (__m256i)bins, sizeof(Chance)) &
           UINT16_MAX;
}

/* Transposes pairs of bins, so that each vector holds two steps of all lanes. */
AVX2_CPU static inline void gather_batch(Words steps[BATCH], const Lane *lanes, size_t first,
                                         const Chance *chances)
{
    __m256i rows[4];
    for (int i = 0; i < 4; i++)
        rows[i] = _mm256_set_m128i(_mm_loadu_si128((const __m128i *)(lanes[i + 4].bins + first)),
                                   _mm_loadu_si128((const __m128i *)(lanes[i].bins + first)));
    const __m256i early[] = {_mm256_unpacklo_epi32(rows[0], rows[1]),
                             _mm256_unpacklo_epi32(rows[2], rows[3])};
    const __m256i late[] = {_mm256_unpackhi_epi32(rows[0], rows[1]),
                            _mm256_unpackhi_epi32(rows[2], rows[3])};
    const __m256i pairs[] = {
        _mm256_unpacklo_epi64(early[0], early[1]), _mm256_unpackhi_epi64(early[0], early[1]),
        _mm256_unpacklo_epi64(late[0], late[1]), _mm256_unpackhi_epi64(late[0], late[1])};
    for (int i = 0; i < 4; i++) {
        steps[2 * i] = gather(chances, (Bits)pairs[i] & UINT16_MAX);
        steps[2 * i + 1] = gather(chances, (Bits)pairs[i] >> 16);
    }
}

AVX2_CPU static inline void look_up_batch(Words steps[PIECE_BINS], const Lane *lanes, size_t first,
                                          const Chance *chances, LaneCoder coder)
{
    if (coder == GATHERED_LANES)
        gather_batch(steps + first, lanes, first, chances);
    else
        load_batch(steps + first, lanes, first, chances);
}

/* Narrows the ranges as boolcoder.c does, and adds the bins' terms to `low`. Converting to
 * float finds the top bit. */
AVX2_CPU static inline void code_step(Words chances, Ranges *ranges, Bits *low)
{
    enum { EXPONENT_OF_32768 = 127 + 15, MANTISSA_BITS = 23 };
    const Words chance = chances & 255, is_one = chances > 255;
    const Words before = ranges->narrowed << ranges->shift;
    const Words product = (Words)((Halves)ranges->narrowed * (Halves)chance);
    const Words scaled = (product << ranges->shift) + (256 + is_one - chance);
    const Words exponent = (Words) __builtin_convertvector(scaled, Floats) >> MANTISSA_BITS;
    *ranges = (Ranges){scaled >> 8, EXPONENT_OF_32768 - exponent};
    *low = (*low + (Bits)((before - ranges->narrowed) & is_one)) << (Bits)ranges->shift;
}

/* Returns the lanes whose sum has overflowed. */
AVX2_CPU static inline Words code_group(const Words steps[GROUP], Ranges *ranges, Span *span)
{
    Bits low = {0};
    Words bits = {0};
    for (int i = 0; i < GROUP; i++) {
        code_step(steps[i], ranges, &low);
        bits += ranges->shift;
    }
    const Longs lows = (Longs)low, shifts = (Longs)bits;
    span->low[0] = (span->low[0] << (shifts & UINT32_MAX)) + (lows & UINT32_MAX);
    span->low[1] = (span->low[1] << (shifts >> 32)) + (lows >> 32);
    span->bits += bits;
    return bits > MOST_GROUP_BITS;
}

/* Adds the spans up from the last, so that carries need no second pass. */
AVX2_CPU static void write_bytes(const Lane *lane, const Span spans[SPANS], int index)
{
    const size_t size = vp9w_piece_size(lane->piece);
    uint8_t bytes[sizeof(uint64_t) + PIECE_ROOM], *word = bytes + size;
    uint64_t sum = 0;
    size_t used = 8 - lane->piece.bits % 8;
#pragma GCC unroll 4
    for (size_t i = SPANS; i--;) {
        sum += spans[i].low[index % 2][index / 2] << used;
        const uint64_t big_endian = __builtin_bswap64(sum);
        memcpy(word, &big_endian, sizeof big_endian);
        used += (uint32_t)spans[i].bits[index];
        word -= used / 8;
        sum >>= used & ~(size_t)7;
        used %= 8;
    }
    memcpy(lane->out, bytes + sizeof(uint64_t), size);
}

AVX2_CPU void vp9w_code_lanes(Lane lanes[LANES], const Chance *chances, LaneCoder coder)
{
    Words steps[PIECE_BINS], bits = {0}, has_overflowed = {0};
    Span spans[SPANS];
    Ranges ranges = {.shift = {0}};
    for (int lane = 0; lane < LANES; lane++)
        ranges.narrowed[lane] = (int32_t)lanes[lane].piece.first_range;

    /* Each step waits for the one before, which leaves time to look up the next span. */
    for (size_t first = 0; first < SPAN; first += BATCH)
        look_up_batch(steps, lanes, first, chances, coder);
    for (size_t start = 0; start < PIECE_BINS; start += SPAN) {
        Span span = {.bits = {0}};
        for (size_t first = start; first < start + SPAN; first += BATCH) {
            has_overflowed |= code_group(steps + first, &ranges, &span);
            has_overflowed |= code_group(steps + first + GROUP, &ranges, &span);
            if (first + SPAN < PIECE_BINS)
                look_up_batch(steps, lanes, first + SPAN, chances, coder);
        }
        has_overflowed |= span.bits > MOST_SPAN_BITS;
        bits += span.bits;
        spans[start / SPAN] = span;
    }

    const Words last_ranges = ranges.narrowed << ranges.shift;
    for (int index = 0; index < LANES; index++) {
        Lane *lane = &lanes[index];
        const uint32_t first_range = lane->piece.first_range;
        if (has_overflowed[index]) {
            lane->piece = vp9w_code_piece(lane->bins, PIECE_BINS, chances, first_range, lane->out);
        } else {
            lane->piece = (Piece){first_range, (uint32_t)last_ranges[index], (size_t)bits[index]};
            write_bytes(lane, spans, index);
        }
    }
}

/* Gathers are slow on AMD's CPUs before Zen 5, and on Intel's before Alder Lake since the microcode
 * against Downfall. The later ones are just those that have AVX-VNNI. */
LaneCoder vp9w_best_lane_coder(void)
{
    enum { FEATURES_LEAF = 7, MORE_FEATURES = 1, AVX_VNNI = 1 << 4 };
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("bmi2"))
        return NO_LANES;
    unsigned features, b, c, d;
    __cpuid_count(FEATURES_LEAF, MORE_FEATURES, features, b, c, d);
    return features & AVX_VNNI ? GATHERED_LANES : LOADED_LANES;
}

#else

void vp9w_code_lanes(Lane lanes[LANES], const Chance *chances, LaneCoder coder)
{
    (void)lanes;
    (void)chances;
    (void)coder;
}

LaneCoder vp9w_best_lane_coder(void) { return NO_LANES; }

#endif
