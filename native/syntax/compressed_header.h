/* The compressed header: the transform and reference modes, and the forward updates. */
#pragma once

#include "frame/frame.h"

/* Sends whatever differs between the frame's inherited probabilities and its model. */
void vp9w_write_compressed_header(WriterFrame *frame);
