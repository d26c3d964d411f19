#include "updates.h"

enum { UPDATE_PROBABILITY = 252, FEWEST_DELTA_BITS = 5, MV_UPDATE_BITS = 7, TX_MODE_SELECT = 4 };

typedef struct {
    const Lookups *lookups;
    const Counts *counts;
    uint8_t *probabilities; /* by slot */
    int64_t flag_cost;      /* of saying that there is an update, over saying that there is none */
    Chance *out;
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

/* The code of a change of probability, most significant bit first. */
typedef struct {
    int value, bits;
} Delta;

static Delta delta_between(int old, int new)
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

static void put_flag(Updater *updater, bool is_updated)
{
    *updater->out++ = vp9w_chance_of(UPDATE_PROBABILITY, is_updated);
}

/* Most significant bit first, at even odds. */
static void put_bits(Updater *updater, int value, int bits)
{
    while (bits--)
        *updater->out++ = vp9w_chance_of(128, value >> bits & 1);
}

static void put_update(Updater *updater, unsigned slot, int new)
{
    const int old = updater->probabilities[slot];
    put_flag(updater, new != old);
    if (new != old) {
        Delta delta = delta_between(old, new);
        put_bits(updater, delta.value, delta.bits);
        updater->probabilities[slot] = (uint8_t)new;
    }
}

static void update_slots(Updater *updater, unsigned first, unsigned end)
{
    for (unsigned slot = first; slot < end; slot++) {
        Evidence evidence = {.own = updater->counts->of[slot]};
        put_update(updater, slot, choose(updater, slot, evidence).probability);
    }
}

#define UPDATE(updater, member)                                                                    \
    update_slots(updater, SLOT(context.member),                                                    \
                 SLOT(context.member) + sizeof((FrameContext *)0)->member)

/* Vector probabilities are sent whole, and can only be odd. */
static void update_vector_slot(Updater *updater, unsigned slot)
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
    put_flag(updater, best.saving > 0);
    if (best.saving > 0)
        put_bits(updater, best.probability >> 1, MV_UPDATE_BITS);
    updater->probabilities[slot] = (uint8_t)best.probability;
}

static void add_tail(Evidence *evidence, const uint32_t (*tail)[2])
{
    evidence->tail = tail;
    for (int node = 0; node < TAIL_NODES; node++)
        if (tail[node][0] | tail[node][1])
            evidence->tail_nodes = node + 1;
}

/* One bit leaves a whole transform size as it is, so the updates must pay for all its flags. */
static void update_coefficients(Updater *updater, int tx_size)
{
    const int first = tx_size * COEF_SETS_PER_TX;
    uint8_t chosen[COEF_SETS_PER_TX][COEF_NODES];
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

    put_bits(updater, saving > 0, 1);
    if (saving <= 0)
        return;
    for (int set = first; set < first + COEF_SETS_PER_TX; set++)
        for (int node = 0; node < COEF_NODES && coef_set_exists(set); node++)
            put_update(updater, SLOT(context.coef[set][node]), chosen[set - first][node]);
}

static void update_transforms(Updater *updater, bool lossless)
{
    if (!lossless) {
        put_bits(updater, 3, 2);
        put_bits(updater, TX_MODE_SELECT - 3, 1);
        for (unsigned largest = TX_8X8; largest < TX_SIZES; largest++)
            for (int context = 0; context < 2; context++) {
                unsigned first = SLOT(context.tx_size[largest][context]);
                update_slots(updater, first, first + largest);
            }
    }
    for (int tx_size = TX_4X4; tx_size <= (lossless ? TX_4X4 : TX_32X32); tx_size++)
        update_coefficients(updater, tx_size);
}

static void update_inter_symbols(Updater *updater, const Frame *frame)
{
    const ReferenceMode mode = frame->plan.reference_mode;
    UPDATE(updater, inter_mode);
    if (frame->plan.switchable_filter)
        UPDATE(updater, filter);
    UPDATE(updater, is_inter);
    if (frame->header.compound) {
        put_bits(updater, mode != SINGLE_REFERENCE, 1);
        if (mode != SINGLE_REFERENCE)
            put_bits(updater, mode == REFERENCE_MODE_SELECT, 1);
    }
    if (mode == REFERENCE_MODE_SELECT)
        UPDATE(updater, comp_mode);
    if (mode != COMPOUND_REFERENCE)
        UPDATE(updater, single_ref);
    if (mode != SINGLE_REFERENCE)
        UPDATE(updater, comp_ref);
    UPDATE(updater, y_mode);
    UPDATE(updater, partition);
    for (unsigned slot = SLOT(context.mv_joint); slot < SLOT(context.uv_mode); slot++)
        update_vector_slot(updater, slot);
}

void vp9w_write_compressed_header(Frame *frame, const Counts *counts)
{
    Chance bins[MAX_HEADER_BINS];
    const uint16_t *flag_costs = frame->lookups->cost[UPDATE_PROBABILITY];
    Updater updater = {frame->lookups, counts, (uint8_t *)&frame->model,
                       flag_costs[1] - flag_costs[0], bins};

    update_transforms(&updater, is_lossless(&frame->header));
    UPDATE(&updater, skip);
    if (!frame->header.is_key)
        update_inter_symbols(&updater, frame);

    const size_t count = (size_t)(updater.out - bins);
    frame->compressed_size =
        vp9w_piece_size(vp9w_code_piece(bins, count, FIRST_RANGE, frame->compressed_header));
}
