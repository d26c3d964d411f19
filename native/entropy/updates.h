/* Choosing the forward updates of the probabilities. */
#pragma once

#include "entropy/costs.h"

/* Changes those of the part's probabilities where that saves more than it costs. */
void vp9w_update(FrameContext *context, const Costs *costs, const Counts *counts, int part);
