#include "entropy/lanes.h"

#ifdef __x86_64__

#include <immintrin.h>
#include <string.h>

#include "base/cpu.h"

typedef int32_t Words __attribute__((vector_size(4 * LANES)));
typedef uint32_t Bits __attribute__((vector_size(4 * LANES)));
typedef int16_t Halves __attribute__((vector_size(4 * LANES)));
typedef uint64_t Longs __attribute__((vector_size(4 * LANES)));
typedef float Floats __attribute__((vector_size(4 * LANES)));

/* A group's terms are added up in a word, and a span's in a long. Only a burst of very improbable
 * bools advances the bit position further than those hold, and then the piece is coded alone. */
enum { GROUP = 4, MOST_GROUP_BITS = 23, SPAN = 24, MOST_SPAN_BITS = 47 };
enum { BATCH = 2 * GROUP, SPANS = PIECE_BOOLS / SPAN };
_Static_assert(PIECE_BOOLS % SPAN == 0 && SPAN % BATCH == 0, "a piece must divide evenly");

/* The ranges are `narrowed << shift`, as in boolcoder.c. */
typedef struct {
    Words narrowed, shift;
} Ranges;

/* The sums of a span's terms, and how far it advances the bit position. */
typedef struct {
    Longs low[2]; /* of the even lanes and of the odd ones */
    Words bits;
} Span;

/* Transposes the lanes' bools, so that each vector holds two steps of all lanes. */
AVX2_CPU static inline void load_batch(Words pairs[BATCH / 2], const Lane *lanes, size_t first)
{
    __m256i rows[4];
    for (int i = 0; i < 4; i++)
        rows[i] = _mm256_set_m128i(_mm_loadu_si128((const __m128i *)(lanes[i + 4].bools + first)),
                                   _mm_loadu_si128((const __m128i *)(lanes[i].bools + first)));
    const __m256i early[] = {_mm256_unpacklo_epi32(rows[0], rows[1]),
                             _mm256_unpacklo_epi32(rows[2], rows[3])};
    const __m256i late[] = {_mm256_unpackhi_epi32(rows[0], rows[1]),
                            _mm256_unpackhi_epi32(rows[2], rows[3])};
    pairs[0] = (Words)_mm256_unpacklo_epi64(early[0], early[1]);
    pairs[1] = (Words)_mm256_unpackhi_epi64(early[0], early[1]);
    pairs[2] = (Words)_mm256_unpacklo_epi64(late[0], late[1]);
    pairs[3] = (Words)_mm256_unpackhi_epi64(late[0], late[1]);
}

/* What narrow() in boolcoder.c makes of a bool. Only the low half of each word counts. */
typedef struct {
    Words chance, is_one, offset;
} Step;

/* Works on both halves of the words at once. */
AVX2_CPU static inline void split_pair(Step steps[2], Halves bools)
{
    const Halves chances = bools & 255, are_ones = bools > 255, offsets = 256 + are_ones - chances;
    steps[0] = (Step){(Words)chances, (Words)are_ones, (Words)offsets & UINT16_MAX};
    steps[1] = (Step){(Words)chances >> 16, (Words)are_ones >> 16, (Words)offsets >> 16};
}

/* Narrows the ranges as boolcoder.c does, and adds the bools' terms to `low`. Converting to float
 * finds the top bit. */
AVX2_CPU static inline void code_step(Step step, Ranges *ranges, Bits *low)
{
    enum { EXPONENT_OF_32768 = 127 + 15, MANTISSA_BITS = 23 };
    const Words before = ranges->narrowed << ranges->shift;
    const Words product =
        (Words)_mm256_mullo_epi16((__m256i)ranges->narrowed, (__m256i)step.chance);
    const Words scaled = (product << ranges->shift) + step.offset;
    const Words exponent = (Words) __builtin_convertvector(scaled, Floats) >> MANTISSA_BITS;
    *ranges = (Ranges){scaled >> 8, EXPONENT_OF_32768 - exponent};
    *low = (*low + (Bits)((before - ranges->narrowed) & step.is_one)) << (Bits)ranges->shift;
}

/* Returns the bits that are left to spare, which are negative where the sum has overflowed. */
AVX2_CPU static inline Words code_group(const Words pairs[GROUP / 2], Ranges *ranges, Span *span)
{
    Bits low = {0};
    Words bits = {0};
    Step steps[GROUP];
    for (int i = 0; i < GROUP; i += 2)
        split_pair(steps + i, (Halves)pairs[i / 2]);
    for (int i = 0; i < GROUP; i++) {
        code_step(steps[i], ranges, &low);
        bits += ranges->shift;
    }
    const Longs lows = (Longs)low, shifts = (Longs)bits;
    span->low[0] = (span->low[0] << (shifts & UINT32_MAX)) + (lows & UINT32_MAX);
    span->low[1] = (span->low[1] << (shifts >> 32)) + (lows >> 32);
    span->bits += bits;
    return MOST_GROUP_BITS - bits;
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

AVX2_CPU void vp9w_code_lanes(Lane lanes[LANES])
{
    Words bits = {0}, spare = {0}; /* only its sign counts */
    Span spans[SPANS];
    Ranges ranges = {.shift = {0}};
    for (int lane = 0; lane < LANES; lane++)
        ranges.narrowed[lane] = (int32_t)lanes[lane].piece.first_range;

    for (size_t start = 0; start < PIECE_BOOLS; start += SPAN) {
        Span span = {.bits = {0}};
        for (size_t first = start; first < start + SPAN; first += BATCH) {
            Words pairs[BATCH / 2];
            load_batch(pairs, lanes, first);
            spare |= code_group(pairs, &ranges, &span);
            spare |= code_group(pairs + GROUP / 2, &ranges, &span);
        }
        spare |= MOST_SPAN_BITS - span.bits;
        bits += span.bits;
        spans[start / SPAN] = span;
    }

    const Words last_ranges = ranges.narrowed << ranges.shift;
    for (int index = 0; index < LANES; index++) {
        Lane *lane = &lanes[index];
        const uint32_t first_range = lane->piece.first_range;
        if (spare[index] < 0) {
            lane->piece = vp9w_code_piece(lane->bools, PIECE_BOOLS, first_range, lane->out);
        } else {
            lane->piece = (Piece){first_range, (uint32_t)last_ranges[index], (size_t)bits[index]};
            write_bytes(lane, spans, index);
        }
    }
}

#else

void vp9w_code_lanes(Lane lanes[LANES]) { (void)lanes; }

#endif
