/* From symbols to the frame's bytes. */
#pragma once

#include "frame.h"

/* These make all the room that the two below need, so that a frame cannot fail once the stream's
 * probabilities have moved on. The bins must be counted. */
bool vp9w_reserve_pieces(Run *run);
bool vp9w_reserve_packet(Frame *frame);

/* Codes the run's bins in pieces, from a guess of the range that it starts with. */
void vp9w_code_run(const Frame *frame, Run *run);

/* Puts the headers and the tiles together. Where a guess was wrong, pieces are coded again until
 * the ranges agree. */
void vp9w_assemble_packet(Frame *frame);
