/* The boolean (binary arithmetic) coder. cffi reads this file too, for the tests.
 *
 * The coded bytes are a sum with one term for each bool, and a term depends on the bools before it
 * only through the range and its bit position. So a sequence can be coded in pieces, given the
 * range that each starts with, and the pieces added up afterwards. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* One bool as the coder takes it: the probability of its value, out of 256, plus 256 times that
 * value. */
typedef uint16_t CodedBool;

/* Coding `count` bools writes at most `count` + BOOL_CODER_SLACK bytes, whole or in pieces. */
enum { BOOL_CODER_SLACK = 8 };

/* What the leading marker, a 0 at even odds, leaves of 255. */
enum { FIRST_RANGE = 128 };

typedef struct {
    uint32_t first_range, last_range;
    size_t bits; /* by which it advances the bit position */
} Piece;

CodedBool vp9w_coded_bool(uint8_t probability, bool bit);

/* The range after the bools. Because of rounding, it no longer depends on `range` after some
 * hundreds of them. */
uint32_t vp9w_range_after(const CodedBool *bools, size_t count, uint32_t range);

/* A piece that starts with FIRST_RANGE is also a whole sequence, with its marker and padding. */
Piece vp9w_code_piece(const CodedBool *bools, size_t count, uint32_t range, uint8_t *out);

/* Extends `whole`, whose bytes are at `out`, by a piece that starts with its last range. */
void vp9w_join_piece(Piece *whole, uint8_t *out, Piece piece, const uint8_t *bytes);

/* In bytes. */
size_t vp9w_piece_size(Piece piece);
