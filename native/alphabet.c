/* Defines the bins of each symbol. */

#include <assert.h>
#include <string.h>

#include "bins.h"
#include "levels.h"
#include "symbols.h"
#include "vectors.h"

/* The first index of the tabulated reference contexts: compound pairs always hold ALTREF. */
enum { FIXED_ALTREF = REF_ALTREF - REF_LAST };

/* Those from `first` up to `end`, and then bins of a constant. */
static EightBins pad(const Bin *first, const Bin *end)
{
    assert(end - first <= MAX_PATH);
    EightBins bins = {0};
    for (int i = 0; i < MAX_PATH; i++)
        bins[i] = i < end - first ? first[i] : 2 * SLOT(constant[EVEN_ODDS]);
    return bins;
}

static void define(Lookups *lookups, Symbol symbol, const Bin *first, const Bin *end)
{
    lookups->lengths[symbol] = (uint8_t)(end - first);
    lookups->mode_bins[symbol - TOKEN_SYMBOLS] = pad(first, end);
}

/* These three define a run of symbols, one for each value. */
static void define_bit(Lookups *lookups, Symbol first, unsigned slot)
{
    Bin bins[1];
    for (int bit = 0; bit < 2; bit++)
        define(lookups, (Symbol)(first + bit), bins, put_bit(bins, slot, bit));
}

static void define_tree(Lookups *lookups, Symbol first, unsigned root_slot, const Path *paths,
                        int count)
{
    Bin bins[MAX_PATH];
    for (int i = 0; i < count; i++)
        define(lookups, (Symbol)(first + i), bins, put_path(bins, root_slot, &paths[i]));
}

static void define_fixed_tree(Lookups *lookups, Symbol first, const uint8_t *probabilities,
                              const Path *paths, int count)
{
    Bin bins[MAX_PATH];
    for (int i = 0; i < count; i++)
        define(lookups, (Symbol)(first + i), bins, put_fixed_path(bins, probabilities, &paths[i]));
}

static Bin *put_token(Bin *out, const Lookups *lookups, unsigned set, int token)
{
    out = put_bit(out, SLOT(context.coef[set][COEF_NONZERO]), token > 0);
    if (token > 0)
        out = put_bit(out, SLOT(context.coef[set][COEF_ABOVE_ONE]), token > 1);
    return token > 1 ? put_path(out, SLOT(tail[set]), &lookups->tail[token]) : out;
}

static Bin *put_leaf(Bin *out, const Lookups *lookups, unsigned set, int leaf)
{
    const int magnitude = leaf >> LEAF_MAGNITUDE_SHIFT;
    const bool is_negative = leaf & LEAF_NEGATIVE, may_end = leaf & LEAF_MAY_END;
    if (leaf == LEAF_END || leaf == LEAF_MORE)
        return put_bit(out, SLOT(context.coef[set][COEF_MORE]), leaf == LEAF_MORE);
    if (leaf >= LEAF_LARGE)
        return put_token(out, lookups, set, FIRST_LARGE_TOKEN + leaf - LEAF_LARGE);

    if (may_end)
        out = put_bit(out, SLOT(context.coef[set][COEF_MORE]), true);
    out = put_token(out, lookups, set, token_of(magnitude));
    if (token_of(magnitude) == TOKEN_CAT1)
        out = put_bit(out, SLOT(constant[cat_probs[0][0]]),
                      magnitude - extra_bits[0][SMALLEST_MAGNITUDE]);
    return magnitude ? put_bit(out, SLOT(constant[EVEN_ODDS]), is_negative) : out;
}

static void define_leaf(Lookups *lookups, int tx_size, int leaf)
{
    const unsigned set = (unsigned)tx_size * COEF_SETS_PER_TX;
    Bin first[MAX_PATH], second[MAX_PATH];
    const Bin *end = put_leaf(first, lookups, set, leaf);
    const EightBins bins = pad(first, end);
    lookups->leaves[tx_size * LEAF_ROOM + leaf] =
        (Leaf){bins, pad(second, put_leaf(second, lookups, set + 1, leaf)) - bins};
    memset(&lookups->lengths[SYMBOL(token[tx_size][leaf])], (int)(end - first), COEF_SETS_PER_TX);
}

static void define_tokens(Lookups *lookups)
{
    for (int tx_size = TX_4X4; tx_size < TX_SIZES; tx_size++)
        for (int leaf = 0; leaf < LEAVES; leaf++)
            define_leaf(lookups, tx_size, leaf);
    for (int probability = 0; probability < 256; probability++)
        define_bit(lookups, SYMBOL(fixed_bit[probability]), SLOT(constant[probability]));
}

static void define_partitions(Lookups *lookups)
{
    for (int context = 0; context < PARTITION_CONTEXTS; context++) {
        const uint8_t *fixed = kf_partition_probs[context];
        define_tree(lookups, SYMBOL(partition[false][context]), SLOT(context.partition[context]),
                    lookups->partition, PARTITIONS);
        define_fixed_tree(lookups, SYMBOL(partition[true][context]), fixed, lookups->partition,
                          PARTITIONS);
        for (int node = 0; node < PARTITIONS - 1; node++) {
            define_bit(lookups, SYMBOL(partition_bit[false][context][node]),
                       SLOT(context.partition[context][node]));
            define_bit(lookups, SYMBOL(partition_bit[true][context][node]),
                       SLOT(constant[fixed[node]]));
        }
    }
}

static void define_tx_sizes(Lookups *lookups, int largest, int context)
{
    for (int tx_size = TX_4X4; tx_size <= largest; tx_size++) {
        Bin bins[MAX_PATH], *out = bins;
        for (int node = 0; node < imin(largest, tx_size + 1); node++)
            out = put_bit(out, SLOT(context.tx_size[largest][context][node]), tx_size > node);
        define(lookups, SYMBOL(tx_size[largest][context][tx_size]), bins, out);
    }
}

static Bin *put_reference(Bin *out, bool is_selected, int above, int left, int reference)
{
    if (is_selected)
        out = put_bit(out, SLOT(context.comp_mode[comp_mode_ctx[FIXED_ALTREF][above][left]]),
                      is_compound(reference));
    if (is_compound(reference))
        return put_bit(out, SLOT(context.comp_ref[comp_ref_ctx[FIXED_ALTREF][above][left]]),
                       reference == REF_GOLDEN_ALTREF);
    out = put_bit(out, SLOT(context.single_ref[single_ref_p1_ctx[FIXED_ALTREF][above][left]][0]),
                  reference != REF_LAST);
    if (reference == REF_LAST)
        return out;
    return put_bit(out, SLOT(context.single_ref[single_ref_p2_ctx[FIXED_ALTREF][above][left]][1]),
                   reference == REF_ALTREF);
}

/* REF_INTRA's has no bins. */
static void define_references(Lookups *lookups, int above, int left)
{
    Bin bins[MAX_PATH];
    for (int is_selected = 0; is_selected < 2; is_selected++)
        for (int kind = REF_LAST; kind < REF_KINDS; kind++)
            define(lookups, SYMBOL(reference[is_selected][above][left][kind]), bins,
                   put_reference(bins, is_selected, above, left, kind));
}

static void define_intra_modes(Lookups *lookups)
{
    const Path *paths = lookups->intra_mode;
    for (int group = 0; group < 4; group++)
        define_tree(lookups, SYMBOL(y_mode[group]), SLOT(context.y_mode[group]), paths,
                    INTRA_MODES);
    for (int mode = 0; mode < INTRA_MODES; mode++) {
        for (int left = 0; left < INTRA_MODES; left++)
            define_fixed_tree(lookups, SYMBOL(key_y_mode[mode][left]), kf_y_mode_probs[mode][left],
                              paths, INTRA_MODES);
        define_tree(lookups, SYMBOL(uv_mode[false][mode]), SLOT(context.uv_mode[mode]), paths,
                    INTRA_MODES);
        define_fixed_tree(lookups, SYMBOL(uv_mode[true][mode]), kf_uv_mode_probs[mode], paths,
                          INTRA_MODES);
    }
}

static Bin *put_low_bits(Bin *out, int axis, int pels)
{
    if (pels < 2)
        return put_bit(out, SLOT(context.mv[axis].class0_bit), pels);
    for (int bit = 0; pels >> bit > 1; bit++)
        out = put_bit(out, SLOT(context.mv[axis].bits[bit]), pels >> bit & 1);
    return out;
}

static void define_vector_component(Lookups *lookups, int axis)
{
    Bin bins[MAX_PATH];
    for (int sign = 0; sign < 2; sign++)
        for (int class = 0; class < MV_CLASSES; class++) {
            Bin *out = put_bit(bins, SLOT(context.mv[axis].sign), sign);
            out = put_path(out, SLOT(context.mv[axis].classes), &lookups->mv_class[class]);
            define(lookups, SYMBOL(mv[axis].class[sign][class]), bins, out);
        }
    for (int pels = 0; pels < 2 << MV_LOW_BITS; pels++)
        define(lookups, SYMBOL(mv[axis].low_bits[pels]), bins, put_low_bits(bins, axis, pels));
    for (int bit = MV_LOW_BITS; bit < MV_CLASSES - 1; bit++)
        define_bit(lookups, SYMBOL(mv[axis].high_bit[bit]), SLOT(context.mv[axis].bits[bit]));
    for (int pels = 0; pels < 2; pels++)
        define_tree(lookups, SYMBOL(mv[axis].fraction[pels]),
                    SLOT(context.mv_fraction[axis].class0[pels]), lookups->mv_fraction, 4);
    define_tree(lookups, SYMBOL(mv[axis].fraction[2]), SLOT(context.mv_fraction[axis].other),
                lookups->mv_fraction, 4);
}

/* Joins the bins of the symbols that a longer component would take. 0 has none. */
static void define_short_component(Lookups *lookups, int axis, int quarters)
{
    Symbol parts[MAX_COMPONENT_SYMBOLS];
    const Symbol *end = quarters ? vp9w_put_component_in_parts(parts, axis, 2 * quarters) : parts;
    Bin bins[MAX_PATH], *out = bins;
    for (const Symbol *part = parts; part < end; part++)
        for (int i = 0; i < lookups->lengths[*part]; i++)
            *out++ = bins_of(lookups, *part)[i];
    define(lookups, SYMBOL(mv[axis].whole[SHORT_MV + quarters]), bins, out);
}

static void define_inter_modes(Lookups *lookups)
{
    for (int above = 0; above < NEIGHBOUR_STATES; above++)
        for (int left = 0; left < NEIGHBOUR_STATES; left++)
            define_references(lookups, above, left);
    for (int context = 0; context < 7; context++)
        define_tree(lookups, SYMBOL(inter_mode[context]), SLOT(context.inter_mode[context]),
                    lookups->inter_mode, INTER_MODES);
    for (int context = 0; context < 4; context++) {
        define_bit(lookups, SYMBOL(is_inter[context]), SLOT(context.is_inter[context]));
        define_tree(lookups, SYMBOL(filter[context]), SLOT(context.filter[context]),
                    lookups->filter, FILTERS);
    }
    define_tree(lookups, SYMBOL(mv_joint), SLOT(context.mv_joint), lookups->mv_joint, 4);
    for (int axis = 0; axis < 2; axis++) {
        define_vector_component(lookups, axis);
        for (int quarters = -SHORT_MV; quarters <= SHORT_MV; quarters++)
            define_short_component(lookups, axis, quarters);
    }
}

/* A symbol with no bins is spelt too, and must not read a slot that another part is updating. */
static void define_blanks(Lookups *lookups)
{
    const Bin none[1] = {0};
    for (Symbol symbol = TOKEN_SYMBOLS; symbol < SYMBOLS; symbol++)
        define(lookups, symbol, none, none);
}

void vp9w_init_symbols(Lookups *lookups)
{
    define_blanks(lookups);
    define_tokens(lookups);
    define_partitions(lookups);
    define_tree(lookups, SYMBOL(segment), SLOT(segment.tree), lookups->segment, SEGMENTS);
    for (int context = 0; context < 3; context++) {
        define_bit(lookups, SYMBOL(segment_predicted[context]), SLOT(segment.predicted[context]));
        define_bit(lookups, SYMBOL(skip[context]), SLOT(context.skip[context]));
    }
    for (int largest = TX_8X8; largest < TX_SIZES; largest++)
        for (int context = 0; context < 2; context++)
            define_tx_sizes(lookups, largest, context);
    define_intra_modes(lookups);
    define_inter_modes(lookups);
}
