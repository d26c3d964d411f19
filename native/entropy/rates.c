#include "entropy/rates.h"

#include <string.h>

#include "entropy/contexts.h"

/* A tool that the frame can switch off for free is never priced above about 5 bits a node. If it
 * were, a series of frames without it would keep the kernels from ever trying it again. */
enum { LEAST_TOOL_PROBABILITY = 8 };

typedef struct {
    const EntropyTables *tables;
    const uint8_t *probabilities; /* by index, as far as a FrameContext goes */
} CostModel;

static uint16_t rate_of(int cost)
{
    const int shift = COST_SHIFT - RATE_SHIFT;
    return (uint16_t)((cost + (1 << shift) / 2) >> shift);
}

/* The cost of the symbol's bins from the `first` on. */
static int cost_of_symbol(CostModel model, Symbol symbol, int first)
{
    const EightBins bins = bins_of(&model.tables->binarisation, symbol);
    return cost_of_bins(&model.tables->costs, model.probabilities, (const Bin *)&bins + first,
                        model.tables->binarisation.lengths[symbol] - first);
}

static void fill_tree(uint16_t *rates, const EntropyTables *tables, const uint8_t *probabilities,
                      const TreePath *paths, int symbols)
{
    for (int i = 0; i < symbols; i++)
        rates[i] =
            rate_of(cost_of_bins(&tables->costs, probabilities, paths[i].steps, paths[i].length));
}

static void fill_token_set(uint16_t *rates, const EntropyTables *tables,
                           const uint8_t *probabilities)
{
    const uint16_t *more = tables->costs.of_bit[probabilities[COEF_MORE]];
    const uint16_t *nonzero = tables->costs.of_bit[probabilities[COEF_NONZERO]];
    const uint16_t *above_one = tables->costs.of_bit[probabilities[COEF_ABOVE_ONE]];
    const int nonzero_and_sign = nonzero[1] + COST_ONE_BIT;

    rates[RATE_END] = rate_of(more[0]);
    rates[RATE_MORE] = rate_of(more[1]);
    rates[0] = rate_of(nonzero[0]);
    rates[1] = rate_of(nonzero_and_sign + above_one[0]);
    for (int token = 2; token < TOKENS; token++)
        rates[token] = rate_of(nonzero_and_sign + above_one[1] +
                               tables->costs.of_tail[probabilities[COEF_ABOVE_ONE]][token]);
}

static void fill_references(uint16_t *rates, CostModel model, int above, int left,
                            bool allows_compound)
{
    const int context = is_inter_context(above, left);
    for (int kind = 0; kind < REF_KINDS; kind++) {
        const bool is_selected = allows_compound || is_compound(kind);
        rates[kind] =
            rate_of(cost_of_symbol(model, SYMBOL(is_inter[context][kind != REF_INTRA]), 0) +
                    cost_of_symbol(model, SYMBOL(reference[is_selected][above][left][kind]), 0));
    }
}

static void fill_tx_sizes(Rates *rates, CostModel model)
{
    for (int largest = TX_8X8; largest < TX_SIZES; largest++)
        for (int context = 0; context < 2; context++)
            for (int size = TX_4X4; size <= largest; size++)
                rates->tx_size[largest][context][size] =
                    rate_of(cost_of_symbol(model, SYMBOL(tx_size[largest][context][size]), 0));
}

/* One rate serves both signs, so the sign, which is the first bin, counts as a bit. */
static int component_cost(CostModel model, int axis, int quarters)
{
    Symbol symbols[MAX_COMPONENT_SYMBOLS];
    const Symbol *end = put_mv_component_parts(symbols, axis, 2 * quarters);
    int cost = COST_ONE_BIT;
    for (const Symbol *symbol = symbols; symbol < end; symbol++)
        cost += cost_of_symbol(model, *symbol, symbol == symbols);
    return cost;
}

/* Past the first class, a fraction costs the same whatever the whole samples are. */
static void fill_vector_component(uint16_t *rates, CostModel model, int axis)
{
    enum { FRACTIONS = 4, PAST_FIRST_CLASS = 2 * FRACTIONS + 1 };
    for (int quarters = 1; quarters < PAST_FIRST_CLASS; quarters++)
        rates[quarters] = rate_of(component_cost(model, axis, quarters));
    int costs[FRACTIONS];
    for (int fraction = 0; fraction < FRACTIONS; fraction++)
        costs[fraction] = component_cost(model, axis, PAST_FIRST_CLASS + fraction);
    for (int first = PAST_FIRST_CLASS; first < MV_RATE_SPAN; first += FRACTIONS) {
        const int more = component_cost(model, axis, first) - costs[0];
        for (int fraction = 0; fraction < imin(FRACTIONS, MV_RATE_SPAN - first); fraction++)
            rates[first + fraction] = rate_of(costs[fraction] + more);
    }
}

static void cap_cost(uint8_t *probabilities, size_t count)
{
    for (size_t i = 0; i < count; i++)
        probabilities[i] =
            (uint8_t)iclamp(probabilities[i], LEAST_TOOL_PROBABILITY, 256 - LEAST_TOOL_PROBABILITY);
}

void vp9w_fill_rates(Rates *rates, const EntropyTables *tables, const FrameContext *context,
                     bool allows_compound)
{
    FrameContext from = *context;
    cap_cost((uint8_t *)from.filter, sizeof from.filter);
    cap_cost(from.comp_mode, sizeof from.comp_mode);
    const CostModel model = {tables, (const uint8_t *)&from};

    memset(rates, 0, sizeof *rates);
    for (int set = 0; set < COEF_SETS; set++)
        if (coef_set_exists(set))
            fill_token_set((uint16_t *)rates->token + set * TOKEN_RATES, tables, from.coef[set]);
    for (int i = 0; i < 16; i++)
        fill_tree(rates->partition[i], tables, from.partition[i], tables->trees.partition,
                  PARTITIONS);
    for (int i = 0; i < 3; i++)
        for (int skip = 0; skip < 2; skip++)
            rates->skip[i][skip] = rate_of(tables->costs.of_bit[from.skip[i]][skip]);
    for (int i = 0; i < 7; i++)
        fill_tree(rates->inter_mode[i], tables, from.inter_mode[i], tables->trees.inter_mode,
                  INTER_MODES);
    for (int i = 0; i < 4; i++) {
        fill_tree(rates->filter[i], tables, from.filter[i], tables->trees.filter, FILTERS);
        fill_tree(rates->y_mode[i], tables, from.y_mode[i], tables->trees.intra_mode, INTRA_MODES);
    }
    for (int i = 0; i < INTRA_MODES; i++)
        fill_tree(rates->uv_mode[i], tables, from.uv_mode[i], tables->trees.intra_mode,
                  INTRA_MODES);
    fill_tree(rates->mv_joint, tables, from.mv_joint, tables->trees.mv_joint, 4);
    fill_tx_sizes(rates, model);
    for (int above = 0; above < NEIGHBOUR_STATES; above++)
        for (int left = 0; left < NEIGHBOUR_STATES; left++)
            fill_references(rates->reference[above][left], model, above, left, allows_compound);
    for (int axis = 0; axis < 2; axis++)
        fill_vector_component(rates->mv_component[axis], model, axis);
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
    vp9w_fill_rates(rates, vp9w_entropy_tables(), &context, false);
    if (is_key)
        memset(rates->reference, 0, sizeof rates->reference);
}
