/* How the compressed header codes a forward update. */
#pragma once

#include "base/vp9.h"

enum { UPDATE_PROBABILITY = 252, FEWEST_DELTA_BITS = 5, MV_UPDATE_BITS = 7 };

/* The code of a change of probability, most significant bit first. */
typedef struct {
    int value, bits;
} Delta;

static inline Delta delta_between(int old, int new)
{
    const int from = old <= 128 ? old - 1 : 255 - old, to = old <= 128 ? new - 1 : 255 - new;
    const int distance = to > 2 * from ? to : to > from ? 2 * (to - from) : 2 * (from - to) - 1;
    const int index = map_table[distance - 1];
    if (index < 16)
        return (Delta){index, 5};
    if (index < 32)
        return (Delta){2 << 4 | (index - 16), 6};
    if (index < 64)
        return (Delta){6 << 5 | (index - 32), 8};
    if (index < 129)
        return (Delta){7 << 7 | (index - 64), 10};
    return (Delta){7 << 8 | (index + 1), 11};
}
