#include "entropy/boolcoder.h"

/* The range, from 128 to 255, is `narrowed << shift`. */
typedef struct {
    uint32_t narrowed;
    int shift;
} Range;

CodedBool vp9w_coded_bool(uint8_t probability, bool bit)
{
    return (CodedBool)(bit ? 256 + (256 - probability) : probability);
}

static inline uint32_t width_of(Range range) { return range.narrowed << range.shift; }

/* With split = 1 + ((range - 1) p >> 8), the new range is split for a 0 and range - split for a 1.
 * Both equal ((range - 1) chance + 256 - bit) >> 8, which needs no branch. Multiplying before
 * shifting shortens the chain from one bool to the next. */
static inline Range narrow(Range range, uint32_t chance, uint32_t bit)
{
    const uint32_t scaled = (range.narrowed * chance << range.shift) + (256 - bit - chance);
    return (Range){scaled >> 8, __builtin_clz(scaled) ^ 16};
}

uint32_t vp9w_range_after(const CodedBool *bools, size_t count, uint32_t first)
{
    Range range = {first, 0};
    for (size_t i = 0; i < count; i++)
        range = narrow(range, bools[i] & 255, bools[i] >> 8);
    return width_of(range);
}

/* Appends the low `bytes` bytes of `value`, and carries the bit above them into what is written.
 * The sum stays under the first range, so a carry never passes the first byte. */
static uint8_t *append(uint8_t *out, uint64_t value, int bytes)
{
    if (value >> 8 * bytes)
        for (uint8_t *earlier = out - 1; ++*earlier == 0; earlier--) {}
    while (bytes--)
        *out++ = (uint8_t)(value >> 8 * bytes);
    return out;
}

Piece vp9w_code_piece(const CodedBool *bools, size_t count, uint32_t first, uint8_t *out)
{
    const uint8_t *start = out;
    Range range = {first, 0};
    uint64_t low = 0; /* the interval's unwritten low end: `pending` bits and a carry */
    int pending = 8;

    for (size_t i = 0; i < count; i++) {
        const uint32_t bit = bools[i] >> 8, before = width_of(range);
        range = narrow(range, bools[i] & 255, bit);
        low = (low + ((before - range.narrowed) & -bit)) << range.shift;
        pending += range.shift;
        if (pending >= 56) {
            pending -= 48;
            out = append(out, low >> pending, 6);
            low &= ((uint64_t)1 << pending) - 1;
        }
    }

    const int bytes = pending / 8 + 1;
    append(out, low << (8 * bytes - pending), bytes);
    return (Piece){first, width_of(range), 8 * (size_t)(out - start) + (size_t)pending - 8};
}

void vp9w_join_piece(Piece *whole, uint8_t *out, Piece piece, const uint8_t *restrict bytes)
{
    const size_t size = vp9w_piece_size(piece);
    const int shift = whole->bits % 8;
    out += whole->bits / 8;

    /* Only the last two bytes of the whole overlap the piece. */
    const uint32_t overlap = (uint32_t)(out[0] << 8 | out[1]);
    append(out, overlap + ((uint32_t)(bytes[0] << 8 | bytes[1]) >> shift), 2);
    for (size_t i = 2; i < size; i++)
        out[i] = (uint8_t)((bytes[i - 1] << 8 | bytes[i]) >> shift);
    out[size] = (uint8_t)(bytes[size - 1] << 8 >> shift);

    whole->bits += piece.bits;
    whole->last_range = piece.last_range;
}

/* The range's own 8 bits, and at least one of padding, which is what decoders are used to. */
size_t vp9w_piece_size(Piece piece) { return piece.bits / 8 + 2; }
