/* The boolean coder for several pieces at once, one in each lane of a vector. */
#pragma once

#include "boolcoder.h"

enum { LANES = 8, PIECE_BINS = 576, PIECE_ROOM = PIECE_BINS + BOOL_CODER_SLACK };

/* A piece of PIECE_BINS bins, of which only the first range is known beforehand. */
typedef struct {
    const Bin *bins;
    uint8_t *out;
    Piece piece;
} Lane;

/* How the chances are looked up. A CPU that can do either can do both. */
typedef enum { NO_LANES, LOADED_LANES, GATHERED_LANES } LaneCoder;

LaneCoder vp9w_best_lane_coder(void);

/* Does what vp9w_code_piece would for each lane. It may read one chance past the last in use. */
void vp9w_code_lanes(Lane lanes[LANES], const Chance *chances, LaneCoder coder);
