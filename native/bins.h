/* Writing the bins that define a symbol. Each function writes at `out` and returns the new end. */
#pragma once

#include "lookups.h"

_Static_assert(2 * sizeof(Model) <= UINT16_MAX, "a bin must be able to name every slot");

static inline Bin *put_bit(Bin *out, unsigned slot, bool bit)
{
    *out = (Bin)(2 * slot + bit);
    return out + 1;
}

static inline Bin *put_path(Bin *out, unsigned root_slot, const Path *path)
{
    for (int i = 0; i < path->length; i++)
        *out++ = (Bin)(2 * root_slot + path->steps[i]);
    return out;
}

/* Through a tree whose probabilities never change. */
static inline Bin *put_fixed_path(Bin *out, const uint8_t *probabilities, const Path *path)
{
    for (int i = 0; i < path->length; i++)
        out = put_bit(out, SLOT(constant[probabilities[path->steps[i] >> 1]]), path->steps[i] & 1);
    return out;
}
