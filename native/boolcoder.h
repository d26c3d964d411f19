/* The boolean (binary arithmetic) coder. cffi reads this file too, for the tests.
 *
 * The coded bytes are a sum with one term for each bin, and a term depends on the bins before it
 * only through the range and its place. So a sequence can be coded in pieces, given the range that
 * each starts with, and the pieces added up afterwards. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A bin is one binary decision. This is its chance, out of 256, plus 256 times its value. */
typedef uint16_t Chance;

/* Coding `count` bins writes at most `count` + BOOL_CODER_SLACK bytes, whole or in pieces. */
enum { BOOL_CODER_SLACK = 8 };

/* What the leading marker, a 0 at even odds, leaves of 255. */
enum { FIRST_RANGE = 128 };

typedef struct {
    uint32_t first_range, last_range;
    size_t bits; /* how far it moves the place of what follows */
} Piece;

Chance vp9w_chance_of(uint8_t probability, bool bit);

/* The range that the bins leave. Rounding makes it forget `range` within some hundreds of bins. */
uint32_t vp9w_range_after(const Chance *bins, size_t count, uint32_t range);

/* A piece that starts with FIRST_RANGE is also a whole sequence, with its marker and padding. */
Piece vp9w_code_piece(const Chance *bins, size_t count, uint32_t range, uint8_t *out);

/* Extends `whole`, whose bytes are at `out`, by a piece that starts with its last range. */
void vp9w_join_piece(Piece *whole, uint8_t *out, Piece piece, const uint8_t *bytes);

/* In bytes. */
size_t vp9w_piece_size(Piece piece);
