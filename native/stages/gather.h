/* The gather stage: reading the blocks out of the sub-frames. */
#pragma once

#include "frame/frame.h"

/* Checks the slice's blocks, and lists them in coding order. Levels are checked as they are
 * read. */
void vp9w_gather_blocks(WriterFrame *frame, Slice *slice);
