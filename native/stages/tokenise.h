/* The tokenise stage, which does most of the writer's work. */
#pragma once

#include "frame/frame.h"

/* Turns the slice's blocks and levels into symbols, and counts them. It needs the slices above to
 * be gathered, but not tokenised. */
void vp9w_tokenise_slice(const WriterFrame *frame, Slice *slice);
