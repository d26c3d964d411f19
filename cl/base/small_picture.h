/* A source picture's small copy: the superblocks' luma, shrunk, with one spare row before and
 * after. It follows the picture's last row. */
#pragma once

#include "base/platform.h"
#include "shared/kernel_records.h"

#define SHRINK (SB_SIZE / SMALL_SB)

/* From the start of the picture. `geometry` may point into any address space. */
#define SMALL_OFFSET(geometry, at) \
    ((geometry)->rows * (geometry)->stride + ((at).y + 1) * (geometry)->sbs_wide * SMALL_SB + (at).x)
