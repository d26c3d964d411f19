#include "updates.h"

#include <string.h>

#include "deltas.h"

typedef struct {
    const Lookups *lookups;
    const Counts *counts;
    uint8_t *probabilities; /* by slot */
    int64_t flag_cost;      /* of saying that there is an update, over saying that there is none */
} Updater;

/* The counts that one probability decides the cost of. */
typedef struct {
    const uint32_t *own;
    const uint32_t (*tail)[2]; /* of the nodes derived from it */
    int tail_nodes;            /* up to the last that has any */
} Evidence;

typedef struct {
    int probability;
    int64_t saving;
} Choice;

static int64_t cost_with(const Updater *updater, Evidence evidence, int probability)
{
    int64_t cost = cost_of_counts(updater->lookups, evidence.own, probability);
    for (int node = 0; node < evidence.tail_nodes; node++)
        cost += cost_of_counts(updater->lookups, evidence.tail[node],
                               pareto_table[probability - 1][node]);
    return cost;
}

/* The probability under which the evidence costs least. A tail pulls it away from the node's own
 * ideal, and is rounded too coarsely for steps of one to find the way alone. */
static int cheapest_probability(const Updater *updater, Evidence evidence)
{
    int best = ideal_probability(evidence.own);
    if (!evidence.tail_nodes)
        return best;
    int64_t lowest = cost_with(updater, evidence, best);
    for (int step = 32; step; step /= 2)
        for (int side = -1, centre = best; side <= 1; side += 2) {
            int probability = iclamp(centre + side * step, 1, 255);
            int64_t cost = cost_with(updater, evidence, probability);
            if (cost < lowest) {
                lowest = cost;
                best = probability;
            }
        }
    return best;
}

/* Some deltas are much shorter than their neighbours, so this looks to both sides of the cheapest
 * probability, for as long as even the shortest delta could still win. */
static Choice choose(const Updater *updater, unsigned slot, Evidence evidence)
{
    const int old = updater->probabilities[slot];
    const int64_t least_overhead = FEWEST_DELTA_BITS * COST_ONE_BIT;
    Choice best = {old, 0};
    if (!(evidence.own[0] | evidence.own[1]))
        return best;
    const int64_t budget = cost_with(updater, evidence, old) - updater->flag_cost;
    if (budget <= least_overhead)
        return best;

    const int start = cheapest_probability(updater, evidence);
    for (int side = -1; side <= 1; side += 2)
        for (int new = start + (side > 0); new >= 1 && new <= 255; new += side) {
            int64_t gain = budget - cost_with(updater, evidence, new);
            if (gain - least_overhead <= best.saving)
                break;
            int64_t saving = gain - delta_between(old, new).bits * COST_ONE_BIT;
            if (saving > best.saving)
                best = (Choice){new, saving};
        }
    return best;
}

/* Vector probabilities are sent whole, and can only be odd. */
static Choice choose_for_vectors(const Updater *updater, unsigned slot)
{
    const uint32_t *count = updater->counts->of[slot];
    Choice best = {updater->probabilities[slot], 0};
    if (count[0] | count[1]) {
        const int ideal = ideal_probability(count);
        const int64_t budget = cost_of_counts(updater->lookups, count, best.probability) -
                               updater->flag_cost - MV_UPDATE_BITS * COST_ONE_BIT;
        for (int new = (ideal - 1) | 1; new <= (ideal | 1); new += 2) {
            int64_t saving = budget - cost_of_counts(updater->lookups, count, new);
            if (saving > best.saving)
                best = (Choice){new, saving};
        }
    }
    return best;
}

static void add_tail(Evidence *evidence, const uint32_t (*tail)[2])
{
    evidence->tail = tail;
    for (int node = 0; node < TAIL_NODES; node++)
        if (tail[node][0] | tail[node][1])
            evidence->tail_nodes = node + 1;
}

/* One bit leaves a whole transform size as it is, so the updates must pay for all its flags. */
static void update_coefficients(const Updater *updater, int tx_size)
{
    const int first = tx_size * COEF_SETS_PER_TX;
    uint8_t *probabilities = updater->probabilities + slots_in(tx_size).first;
    uint8_t chosen[COEF_SETS_PER_TX][COEF_NODES];
    memcpy(chosen, probabilities, sizeof chosen);
    int64_t saving = 0;
    for (int set = first; set < first + COEF_SETS_PER_TX; set++)
        for (int node = 0; node < COEF_NODES && coef_set_exists(set); node++) {
            const unsigned slot = SLOT(context.coef[set][node]);
            Evidence evidence = {.own = updater->counts->of[slot]};
            if (node == COEF_ABOVE_ONE && evidence.own[1])
                add_tail(&evidence, &updater->counts->of[SLOT(tail[set])]);
            Choice choice = choose(updater, slot, evidence);
            chosen[set - first][node] = (uint8_t)choice.probability;
            saving += choice.saving - updater->lookups->cost[UPDATE_PROBABILITY][0];
        }
    if (saving > 0)
        memcpy(probabilities, chosen, sizeof chosen);
}

/* A slot that the frame's header has no place for has no counts either, except chroma modes. */
static void update_modes(const Updater *updater)
{
    for (unsigned slot = slots_in(MODE_PART).first; slot < SLOT(context.uv_mode); slot++) {
        const Choice choice =
            slot < SLOT(context.mv_joint)
                ? choose(updater, slot, (Evidence){.own = updater->counts->of[slot]})
                : choose_for_vectors(updater, slot);
        updater->probabilities[slot] = (uint8_t)choice.probability;
    }
}

void vp9w_update(FrameContext *context, const Lookups *lookups, const Counts *counts, int part)
{
    const uint16_t *flag_costs = lookups->cost[UPDATE_PROBABILITY];
    const Updater updater = {lookups, counts, (uint8_t *)context, flag_costs[1] - flag_costs[0]};
    if (part == MODE_PART)
        update_modes(&updater);
    else
        update_coefficients(&updater, part);
}
