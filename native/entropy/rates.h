/* Pricing symbols for the kernels. */
#pragma once

#include "entropy/tables.h"

/* `compound` says whether single references pay for the bit that tells them from pairs. */
void vp9w_fill_rates(Rates *rates, const EntropyTables *tables, const FrameContext *context,
                     bool allows_compound);
