/* A source picture's small copy: the superblocks' luma, shrunk, with one spare row before and
 * after. It follows the picture's last row, and has 8 bits at any depth. */
#pragma once

#include "base/pixel.h"
#include "base/platform.h"
#include "shared/kernel_records.h"

#define SHRINK (SB_SIZE / SMALL_SB)

/* In bytes from the start of the picture. `geometry` may point into any address space. */
#define SMALL_OFFSET(geometry, at) \
    ((geometry)->rows * (geometry)->stride * (int)sizeof(pixel) \
     + ((at).y + 1) * (geometry)->sbs_wide * SMALL_SB + (at).x)
