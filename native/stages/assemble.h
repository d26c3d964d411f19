/* The assemble stage: the headers and the coded slices become the frame's bytes. */
#pragma once

#include "frame/frame.h"

/* Makes all the room that assembly needs. The frame must be tokenised. */
bool vp9w_reserve_packet(WriterFrame *frame);

void vp9w_assemble_packet(WriterFrame *frame);
