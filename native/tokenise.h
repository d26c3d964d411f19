/* The pass over a run that does most of the writer's work. */
#pragma once

#include "frame.h"

/* Turns the run's blocks and levels into symbols, and counts them. It needs the runs above to be
 * gathered, but not tokenised. */
void vp9w_tokenise_run(const Frame *frame, Run *run);
