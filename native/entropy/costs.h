/* What bins cost under a probability. */
#pragma once

#include "entropy/trees.h"

/* Costs are in 1/4096 bit: fine enough to tell a probability of 254 from one of 255. */
enum { COST_SHIFT = 12, COST_ONE_BIT = 1 << COST_SHIFT };

typedef struct {
    uint16_t of_bit[256][2]; /* [probability][bit] */
    /* [probability of more than one][token from 2]: the tail, and one bit for each extra bit. */
    int32_t of_tail[256][TOKENS];
} Costs;

void vp9w_init_costs(Costs *costs, const Trees *trees);

static inline int cost_of_bins(const Costs *costs, const uint8_t *probabilities, const Bin *bins,
                               ptrdiff_t count)
{
    int cost = 0;
    for (ptrdiff_t i = 0; i < count; i++)
        cost += costs->of_bit[probabilities[bins[i] >> 1]][bins[i] & 1];
    return cost;
}

static inline int64_t cost_of_counts(const Costs *costs, const uint32_t count[2], int probability)
{
    const uint16_t *cost = costs->of_bit[probability];
    return (int64_t)count[0] * cost[0] + (int64_t)count[1] * cost[1];
}
