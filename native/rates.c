#include "rates.h"

#include <string.h>

#include "modes.h"
#include "vectors.h"

/* A tool that the frame can switch off for free is never priced above about 5 bits a node. If it
 * were, a run of frames without it would keep the kernels from ever trying it again. */
enum { RAREST_TOOL = 8 };

typedef struct {
    const Lookups *lookups;
    const uint8_t *probabilities; /* by slot, as far as a FrameContext goes */
} Prices;

static uint16_t rate_of(int cost)
{
    const int shift = COST_SHIFT - RATE_SHIFT;
    return (uint16_t)((cost + (1 << shift) / 2) >> shift);
}

/* Of the symbol's bins from the `first` on. */
static int cost_of_symbol(Prices prices, Symbol symbol, int first)
{
    const EightBins bins = bins_of(prices.lookups, symbol);
    return cost_of_bins(prices.lookups, prices.probabilities, (const Bin *)&bins + first,
                        prices.lookups->lengths[symbol] - first);
}

static void fill_tree(uint16_t *rates, const Lookups *lookups, const uint8_t *probabilities,
                      const Path *paths, int symbols)
{
    for (int i = 0; i < symbols; i++)
        rates[i] = rate_of(cost_of_bins(lookups, probabilities, paths[i].steps, paths[i].length));
}

static void fill_token_set(uint16_t *rates, const Lookups *lookups, const uint8_t *probabilities)
{
    const uint16_t *more = lookups->cost[probabilities[COEF_MORE]];
    const uint16_t *nonzero = lookups->cost[probabilities[COEF_NONZERO]];
    const uint16_t *above_one = lookups->cost[probabilities[COEF_ABOVE_ONE]];
    const int nonzero_and_sign = nonzero[1] + COST_ONE_BIT;

    rates[RATE_END] = rate_of(more[0]);
    rates[RATE_MORE] = rate_of(more[1]);
    rates[0] = rate_of(nonzero[0]);
    rates[1] = rate_of(nonzero_and_sign + above_one[0]);
    for (int token = 2; token < TOKENS; token++)
        rates[token] = rate_of(nonzero_and_sign + above_one[1] +
                               lookups->tail_cost[probabilities[COEF_ABOVE_ONE]][token]);
}

static void fill_references(uint16_t *rates, Prices prices, int above, int left, bool compound)
{
    const int context = vp9w_is_inter_context(above, left);
    for (int kind = 0; kind < REF_KINDS; kind++) {
        const bool is_selected = compound || is_compound(kind);
        rates[kind] =
            rate_of(cost_of_symbol(prices, SYMBOL(is_inter[context][kind != REF_INTRA]), 0) +
                    cost_of_symbol(prices, SYMBOL(reference[is_selected][above][left][kind]), 0));
    }
}

static void fill_tx_sizes(Rates *rates, Prices prices)
{
    for (int largest = TX_8X8; largest < TX_SIZES; largest++)
        for (int context = 0; context < 2; context++)
            for (int size = TX_4X4; size <= largest; size++)
                rates->tx_size[largest][context][size] =
                    rate_of(cost_of_symbol(prices, SYMBOL(tx_size[largest][context][size]), 0));
}

/* One rate serves both signs, so the sign, which is the first bin, counts as a bit. */
static int component_cost(Prices prices, int axis, int quarters)
{
    Symbol symbols[MAX_COMPONENT_SYMBOLS];
    const Symbol *end = vp9w_put_component_in_parts(symbols, axis, 2 * quarters);
    int cost = COST_ONE_BIT;
    for (const Symbol *symbol = symbols; symbol < end; symbol++)
        cost += cost_of_symbol(prices, *symbol, symbol == symbols);
    return cost;
}

/* Past the first class, a fraction costs the same whatever the whole samples are. */
static void fill_vector_component(uint16_t *rates, Prices prices, int axis)
{
    enum { FRACTIONS = 4, PAST_FIRST_CLASS = 2 * FRACTIONS + 1 };
    for (int quarters = 1; quarters < PAST_FIRST_CLASS; quarters++)
        rates[quarters] = rate_of(component_cost(prices, axis, quarters));
    int costs[FRACTIONS];
    for (int fraction = 0; fraction < FRACTIONS; fraction++)
        costs[fraction] = component_cost(prices, axis, PAST_FIRST_CLASS + fraction);
    for (int first = PAST_FIRST_CLASS; first < MV_RATE_SPAN; first += FRACTIONS) {
        const int more = component_cost(prices, axis, first) - costs[0];
        for (int fraction = 0; fraction < imin(FRACTIONS, MV_RATE_SPAN - first); fraction++)
            rates[first + fraction] = rate_of(costs[fraction] + more);
    }
}

static void keep_within_reach(uint8_t *probabilities, size_t count)
{
    for (size_t i = 0; i < count; i++)
        probabilities[i] = (uint8_t)iclamp(probabilities[i], RAREST_TOOL, 256 - RAREST_TOOL);
}

void vp9w_fill_rates(Rates *rates, const Lookups *lookups, const FrameContext *context,
                     bool compound)
{
    FrameContext from = *context;
    keep_within_reach((uint8_t *)from.filter, sizeof from.filter);
    keep_within_reach(from.comp_mode, sizeof from.comp_mode);
    const Prices prices = {lookups, (const uint8_t *)&from};

    memset(rates, 0, sizeof *rates);
    for (int set = 0; set < COEF_SETS; set++)
        if (coef_set_exists(set))
            fill_token_set((uint16_t *)rates->token + set * TOKEN_RATES, lookups,
                           from.coef[set]);
    for (int i = 0; i < 16; i++)
        fill_tree(rates->partition[i], lookups, from.partition[i], lookups->partition, PARTITIONS);
    for (int i = 0; i < 3; i++)
        for (int skip = 0; skip < 2; skip++)
            rates->skip[i][skip] = rate_of(lookups->cost[from.skip[i]][skip]);
    for (int i = 0; i < 7; i++)
        fill_tree(rates->inter_mode[i], lookups, from.inter_mode[i], lookups->inter_mode,
                  INTER_MODES);
    for (int i = 0; i < 4; i++) {
        fill_tree(rates->filter[i], lookups, from.filter[i], lookups->filter, FILTERS);
        fill_tree(rates->y_mode[i], lookups, from.y_mode[i], lookups->intra_mode, INTRA_MODES);
    }
    for (int i = 0; i < INTRA_MODES; i++)
        fill_tree(rates->uv_mode[i], lookups, from.uv_mode[i], lookups->intra_mode, INTRA_MODES);
    fill_tree(rates->mv_joint, lookups, from.mv_joint, lookups->mv_joint, 4);
    fill_tx_sizes(rates, prices);
    for (int above = 0; above < NEIGHBOUR_STATES; above++)
        for (int left = 0; left < NEIGHBOUR_STATES; left++)
            fill_references(rates->reference[above][left], prices, above, left, compound);
    for (int axis = 0; axis < 2; axis++)
        fill_vector_component(rates->mv_component[axis], prices, axis);
}

/* Rates has no room for the neighbours' luma modes, so each node takes its mean over them. */
static void use_key_frame_modes(FrameContext *context)
{
    memcpy(context->partition, kf_partition_probs, sizeof context->partition);
    memcpy(context->uv_mode, kf_uv_mode_probs, sizeof context->uv_mode);
    for (int node = 0; node < INTRA_MODES - 1; node++) {
        int sum = 0;
        for (int above = 0; above < INTRA_MODES; above++)
            for (int left = 0; left < INTRA_MODES; left++)
                sum += kf_y_mode_probs[above][left][node];
        for (int group = 0; group < 4; group++)
            context->y_mode[group][node] = (uint8_t)(sum / (INTRA_MODES * INTRA_MODES));
    }
}

void vp9w_default_rates(bool is_key, Rates *rates)
{
    FrameContext context;
    vp9w_default_context(&context);
    if (is_key)
        use_key_frame_modes(&context);
    vp9w_fill_rates(rates, vp9w_lookups(), &context, false);
    if (is_key)
        memset(rates->reference, 0, sizeof rates->reference);
}
