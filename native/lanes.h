/* The boolean coder for several pieces at once, one in each lane of a vector. */
#pragma once

#include "boolcoder.h"

enum { LANES = 8, PIECE_BINS = 576, PIECE_ROOM = PIECE_BINS + BOOL_CODER_SLACK };

/* A piece of PIECE_BINS bins, of which only the first range is known beforehand. */
typedef struct {
    const Chance *bins;
    uint8_t *out;
    Piece piece;
} Lane;

bool vp9w_has_avx2(void);

/* Does what vp9w_code_piece would for each lane. It needs AVX2. */
void vp9w_code_lanes(Lane lanes[LANES]);
