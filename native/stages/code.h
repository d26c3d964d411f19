/* The code stage: from a slice's symbols to pieces of its tile's bytes. */
#pragma once

#include "frame/frame.h"

/* Makes all the room that coding needs, so that a frame cannot fail once the stream's probabilities
 * have moved on. The slice's bools must be counted. */
bool vp9w_reserve_pieces(Slice *slice);

/* Codes the slice's bools in pieces, from a guess of the range that it starts with. */
void vp9w_code_slice(const WriterFrame *frame, Slice *slice);

/* Extends `whole`, whose bytes are at `out`, by the slice's pieces. If the guess was wrong, pieces
 * are coded again until the ranges agree. */
void vp9w_join_slice(Piece *whole, uint8_t *out, const WriterFrame *frame, const Slice *slice);
