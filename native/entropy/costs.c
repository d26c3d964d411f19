#include "entropy/costs.h"

/* -log2(chance / 256) by repeated squaring: integers give the same bytes on every machine. */
static uint16_t cost_of_chance(uint32_t chance)
{
    int whole = 31 - __builtin_clz(chance);
    uint64_t mantissa = (uint64_t)chance << (30 - whole);
    int logarithm = whole;
    for (int bit = 0; bit <= COST_SHIFT; bit++) {
        mantissa = mantissa * mantissa >> 30;
        int carry = (int)(mantissa >> 31);
        mantissa >>= carry;
        logarithm = 2 * logarithm + carry;
    }
    return (uint16_t)(8 * COST_ONE_BIT - (logarithm + 1) / 2);
}

static void init_tail_costs(Costs *costs, const Trees *trees)
{
    for (int token = 2; token < TOKENS; token++) {
        const TreePath *path = &trees->tail[token];
        int extra = token < TOKEN_CAT1 ? 0 : extra_bits[token - TOKEN_CAT1][EXTRA_BIT_COUNT];
        for (int probability = 1; probability < 256; probability++)
            costs->of_tail[probability][token] =
                cost_of_bins(costs, pareto_table[probability - 1], path->steps, path->length) +
                extra * COST_ONE_BIT;
    }
}

void vp9w_init_costs(Costs *costs, const Trees *trees)
{
    for (uint32_t probability = 1; probability < 256; probability++) {
        costs->of_bit[probability][0] = cost_of_chance(probability);
        costs->of_bit[probability][1] = cost_of_chance(256 - probability);
    }
    init_tail_costs(costs, trees);
}
