#include "entropy/updates.h"

#include <string.h>

#include "entropy/deltas.h"

typedef struct {
    const Costs *costs;
    const Counts *counts;
    uint8_t *probabilities; /* by index */
    int64_t flag_cost;      /* of saying that there is an update, over saying that there is none */
} UpdateState;

/* The counts that one probability decides the cost of. */
typedef struct {
    const uint32_t *own;
    const uint32_t (*tail)[2]; /* of the nodes derived from it */
    int tail_nodes;            /* up to the last that has any */
} NodeCounts;

typedef struct {
    int probability;
    int64_t saving;
} Update;

static int64_t cost_with(const UpdateState *state, NodeCounts counts, int probability)
{
    int64_t cost = cost_of_counts(state->costs, counts.own, probability);
    for (int node = 0; node < counts.tail_nodes; node++)
        cost +=
            cost_of_counts(state->costs, counts.tail[node], pareto_table[probability - 1][node]);
    return cost;
}

/* The probability under which the counts cost least. With a tail, that is not the node's own ideal.
 * The tail's table is rounded coarsely, so steps of one would stop at a local minimum. */
static int cheapest_probability(const UpdateState *state, NodeCounts counts)
{
    int best = ideal_probability(counts.own);
    if (!counts.tail_nodes)
        return best;
    int64_t lowest = cost_with(state, counts, best);
    for (int step = 32; step; step /= 2)
        for (int side = -1, centre = best; side <= 1; side += 2) {
            int probability = iclamp(centre + side * step, 1, 255);
            int64_t cost = cost_with(state, counts, probability);
            if (cost < lowest) {
                lowest = cost;
                best = probability;
            }
        }
    return best;
}

/* Some deltas are much shorter than their neighbours, so this looks to both sides of the cheapest
 * probability, for as long as even the shortest delta could still win. */
static Update choose_update(const UpdateState *state, unsigned prob_index, NodeCounts counts)
{
    const int old = state->probabilities[prob_index];
    const int64_t least_overhead = FEWEST_DELTA_BITS * COST_ONE_BIT;
    Update best = {old, 0};
    if (!(counts.own[0] | counts.own[1]))
        return best;
    const int64_t budget = cost_with(state, counts, old) - state->flag_cost;
    if (budget <= least_overhead)
        return best;

    const int start = cheapest_probability(state, counts);
    for (int side = -1; side <= 1; side += 2)
        for (int new = start + (side > 0); new >= 1 && new <= 255; new += side) {
            int64_t gain = budget - cost_with(state, counts, new);
            if (gain - least_overhead <= best.saving)
                break;
            int64_t saving = gain - delta_between(old, new).bits * COST_ONE_BIT;
            if (saving > best.saving)
                best = (Update){new, saving};
        }
    return best;
}

/* Vector probabilities are sent whole, and can only be odd. */
static Update choose_mv_update(const UpdateState *state, unsigned prob_index)
{
    const uint32_t *count = state->counts->of[prob_index];
    Update best = {state->probabilities[prob_index], 0};
    if (count[0] | count[1]) {
        const int ideal = ideal_probability(count);
        const int64_t budget = cost_of_counts(state->costs, count, best.probability) -
                               state->flag_cost - MV_UPDATE_BITS * COST_ONE_BIT;
        for (int new = (ideal - 1) | 1; new <= (ideal | 1); new += 2) {
            int64_t saving = budget - cost_of_counts(state->costs, count, new);
            if (saving > best.saving)
                best = (Update){new, saving};
        }
    }
    return best;
}

static void add_tail(NodeCounts *counts, const uint32_t (*tail)[2])
{
    counts->tail = tail;
    for (int node = 0; node < TAIL_NODES; node++)
        if (tail[node][0] | tail[node][1])
            counts->tail_nodes = node + 1;
}

/* A transform size with no updates costs one bit, and one with any costs a flag for each of its
 * probabilities. The updates are kept only if they save more than those flags. */
static void update_coefficients(const UpdateState *state, int tx_size)
{
    const int first = tx_size * COEF_SETS_PER_TX;
    uint8_t *probabilities = state->probabilities + prob_range_of(tx_size).first;
    uint8_t chosen[COEF_SETS_PER_TX][COEF_NODES];
    memcpy(chosen, probabilities, sizeof chosen);
    int64_t saving = 0;
    for (int set = first; set < first + COEF_SETS_PER_TX; set++)
        for (int node = 0; node < COEF_NODES && coef_set_exists(set); node++) {
            const unsigned prob_index = PROB_INDEX(context.coef[set][node]);
            NodeCounts counts = {.own = state->counts->of[prob_index]};
            if (node == COEF_ABOVE_ONE && counts.own[1])
                add_tail(&counts, &state->counts->of[PROB_INDEX(tail[set])]);
            Update update = choose_update(state, prob_index, counts);
            chosen[set - first][node] = (uint8_t)update.probability;
            saving += update.saving - state->costs->of_bit[UPDATE_PROBABILITY][0];
        }
    if (saving > 0)
        memcpy(probabilities, chosen, sizeof chosen);
}

/* A probability that this frame's header cannot update has no counts, so it stays. Chroma modes do
 * have counts, and are left out. */
static void update_modes(const UpdateState *state)
{
    for (unsigned prob_index = prob_range_of(MODE_PART).first;
         prob_index < PROB_INDEX(context.uv_mode); prob_index++) {
        const Update update =
            prob_index < PROB_INDEX(context.mv_joint)
                ? choose_update(state, prob_index,
                                (NodeCounts){.own = state->counts->of[prob_index]})
                : choose_mv_update(state, prob_index);
        state->probabilities[prob_index] = (uint8_t)update.probability;
    }
}

void vp9w_update(FrameContext *context, const Costs *costs, const Counts *counts, int part)
{
    const uint16_t *flag_costs = costs->of_bit[UPDATE_PROBABILITY];
    const UpdateState state = {costs, counts, (uint8_t *)context, flag_costs[1] - flag_costs[0]};
    if (part == MODE_PART)
        update_modes(&state);
    else
        update_coefficients(&state, part);
}
