/* The boolean coder for several pieces at once, one in each lane of a vector. */
#pragma once

#include "entropy/boolcoder.h"

enum { LANES = 8, PIECE_BOOLS = 576, PIECE_ROOM = PIECE_BOOLS + BOOL_CODER_SLACK };

/* A piece of PIECE_BOOLS bools, of which only the first range is known beforehand. */
typedef struct {
    const CodedBool *bools;
    uint8_t *out;
    Piece piece;
} Lane;

/* Does what vp9w_code_piece would for each lane. It needs AVX2. */
void vp9w_code_lanes(Lane lanes[LANES]);
