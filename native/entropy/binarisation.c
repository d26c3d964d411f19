#include "entropy/binarisation.h"

#include <assert.h>
#include <string.h>

_Static_assert(2 * sizeof(Model) <= UINT16_MAX, "a bin must be able to name every probability");

/* Each function named put_ writes bins at `out`, and returns their end. */
static inline Bin *put_bit(Bin *out, unsigned prob_index, bool bit)
{
    *out = (Bin)(2 * prob_index + bit);
    return out + 1;
}

static inline Bin *put_path(Bin *out, unsigned root_index, const TreePath *path)
{
    for (int i = 0; i < path->length; i++)
        *out++ = (Bin)(2 * root_index + path->steps[i]);
    return out;
}

/* Through a tree whose probabilities never change. */
static inline Bin *put_fixed_path(Bin *out, const uint8_t *probabilities, const TreePath *path)
{
    for (int i = 0; i < path->length; i++)
        out = put_bit(out, PROB_INDEX(constant[probabilities[path->steps[i] >> 1]]),
                      path->steps[i] & 1);
    return out;
}

/* The first index of the tabulated reference contexts: compound pairs always hold ALTREF. */
enum { FIXED_ALTREF = REF_ALTREF - REF_LAST };

/* The bins from `first` up to `end`, padded with bins of a constant probability. */
static EightBins pad(const Bin *first, const Bin *end)
{
    assert(end - first <= MAX_SYMBOL_BINS);
    EightBins bins = {0};
    for (int i = 0; i < MAX_SYMBOL_BINS; i++)
        bins[i] = i < end - first ? first[i] : 2 * PROB_INDEX(constant[EVEN_ODDS]);
    return bins;
}

static void define(Binarisation *table, Symbol symbol, const Bin *first, const Bin *end)
{
    table->lengths[symbol] = (uint8_t)(end - first);
    table->mode_bins[symbol - TOKEN_SYMBOLS] = pad(first, end);
}

/* These three define successive symbols, one for each value. */
static void define_bit(Binarisation *table, Symbol first, unsigned prob_index)
{
    Bin bins[1];
    for (int bit = 0; bit < 2; bit++)
        define(table, (Symbol)(first + bit), bins, put_bit(bins, prob_index, bit));
}

static void define_tree(Binarisation *table, Symbol first, unsigned root_index,
                        const TreePath *paths, int count)
{
    Bin bins[MAX_SYMBOL_BINS];
    for (int i = 0; i < count; i++)
        define(table, (Symbol)(first + i), bins, put_path(bins, root_index, &paths[i]));
}

static void define_fixed_tree(Binarisation *table, Symbol first, const uint8_t *probabilities,
                              const TreePath *paths, int count)
{
    Bin bins[MAX_SYMBOL_BINS];
    for (int i = 0; i < count; i++)
        define(table, (Symbol)(first + i), bins, put_fixed_path(bins, probabilities, &paths[i]));
}

static Bin *put_token(Bin *out, const Trees *trees, unsigned set, int token)
{
    out = put_bit(out, PROB_INDEX(context.coef[set][COEF_NONZERO]), token > 0);
    if (token > 0)
        out = put_bit(out, PROB_INDEX(context.coef[set][COEF_ABOVE_ONE]), token > 1);
    return token > 1 ? put_path(out, PROB_INDEX(tail[set]), &trees->tail[token]) : out;
}

static Bin *put_leaf(Bin *out, const Trees *trees, unsigned set, int leaf)
{
    const int magnitude = leaf >> LEAF_MAGNITUDE_SHIFT;
    const bool is_negative = leaf & LEAF_NEGATIVE, may_end = leaf & LEAF_MAY_END;
    if (leaf == LEAF_END || leaf == LEAF_MORE)
        return put_bit(out, PROB_INDEX(context.coef[set][COEF_MORE]), leaf == LEAF_MORE);
    if (leaf >= LEAF_LARGE)
        return put_token(out, trees, set, FIRST_LARGE_TOKEN + leaf - LEAF_LARGE);

    if (may_end)
        out = put_bit(out, PROB_INDEX(context.coef[set][COEF_MORE]), true);
    out = put_token(out, trees, set, token_of(magnitude));
    if (token_of(magnitude) == TOKEN_CAT1)
        out = put_bit(out, PROB_INDEX(constant[cat_probs[0][0]]),
                      magnitude - extra_bits[0][SMALLEST_MAGNITUDE]);
    return magnitude ? put_bit(out, PROB_INDEX(constant[EVEN_ODDS]), is_negative) : out;
}

static void define_leaf(Binarisation *table, const Trees *trees, int tx_size, int leaf)
{
    const unsigned set = (unsigned)tx_size * COEF_SETS_PER_TX;
    Bin first[MAX_SYMBOL_BINS], second[MAX_SYMBOL_BINS];
    const Bin *end = put_leaf(first, trees, set, leaf);
    const EightBins bins = pad(first, end);
    table->leaves[tx_size * LEAF_ROOM + leaf] =
        (Leaf){bins, pad(second, put_leaf(second, trees, set + 1, leaf)) - bins};
    memset(&table->lengths[SYMBOL(token[tx_size][leaf])], (int)(end - first), COEF_SETS_PER_TX);
}

static void define_tokens(Binarisation *table, const Trees *trees)
{
    for (int tx_size = TX_4X4; tx_size < TX_SIZES; tx_size++)
        for (int leaf = 0; leaf < LEAVES; leaf++)
            define_leaf(table, trees, tx_size, leaf);
    for (int probability = 0; probability < 256; probability++)
        define_bit(table, SYMBOL(fixed_bit[probability]), PROB_INDEX(constant[probability]));
}

static void define_partitions(Binarisation *table, const Trees *trees)
{
    for (int context = 0; context < PARTITION_CONTEXTS; context++) {
        const uint8_t *fixed = kf_partition_probs[context];
        define_tree(table, SYMBOL(partition[false][context]),
                    PROB_INDEX(context.partition[context]), trees->partition, PARTITIONS);
        define_fixed_tree(table, SYMBOL(partition[true][context]), fixed, trees->partition,
                          PARTITIONS);
        for (int node = 0; node < PARTITIONS - 1; node++) {
            define_bit(table, SYMBOL(partition_bit[false][context][node]),
                       PROB_INDEX(context.partition[context][node]));
            define_bit(table, SYMBOL(partition_bit[true][context][node]),
                       PROB_INDEX(constant[fixed[node]]));
        }
    }
}

static void define_tx_sizes(Binarisation *table, int largest, int context)
{
    for (int tx_size = TX_4X4; tx_size <= largest; tx_size++) {
        Bin bins[MAX_SYMBOL_BINS], *out = bins;
        for (int node = 0; node < imin(largest, tx_size + 1); node++)
            out = put_bit(out, PROB_INDEX(context.tx_size[largest][context][node]), tx_size > node);
        define(table, SYMBOL(tx_size[largest][context][tx_size]), bins, out);
    }
}

static Bin *put_reference(Bin *out, bool is_selected, int above, int left, int reference)
{
    if (is_selected)
        out = put_bit(out, PROB_INDEX(context.comp_mode[comp_mode_ctx[FIXED_ALTREF][above][left]]),
                      is_compound(reference));
    if (is_compound(reference))
        return put_bit(out, PROB_INDEX(context.comp_ref[comp_ref_ctx[FIXED_ALTREF][above][left]]),
                       reference == REF_GOLDEN_ALTREF);
    out = put_bit(out,
                  PROB_INDEX(context.single_ref[single_ref_p1_ctx[FIXED_ALTREF][above][left]][0]),
                  reference != REF_LAST);
    if (reference == REF_LAST)
        return out;
    return put_bit(out,
                   PROB_INDEX(context.single_ref[single_ref_p2_ctx[FIXED_ALTREF][above][left]][1]),
                   reference == REF_ALTREF);
}

/* The symbol for REF_INTRA has no bins. */
static void define_references(Binarisation *table, int above, int left)
{
    Bin bins[MAX_SYMBOL_BINS];
    for (int is_selected = 0; is_selected < 2; is_selected++)
        for (int kind = REF_LAST; kind < REF_KINDS; kind++)
            define(table, SYMBOL(reference[is_selected][above][left][kind]), bins,
                   put_reference(bins, is_selected, above, left, kind));
}

static void define_intra_modes(Binarisation *table, const Trees *trees)
{
    const TreePath *paths = trees->intra_mode;
    for (int group = 0; group < 4; group++)
        define_tree(table, SYMBOL(y_mode[group]), PROB_INDEX(context.y_mode[group]), paths,
                    INTRA_MODES);
    for (int mode = 0; mode < INTRA_MODES; mode++) {
        for (int left = 0; left < INTRA_MODES; left++)
            define_fixed_tree(table, SYMBOL(key_y_mode[mode][left]), kf_y_mode_probs[mode][left],
                              paths, INTRA_MODES);
        define_tree(table, SYMBOL(uv_mode[false][mode]), PROB_INDEX(context.uv_mode[mode]), paths,
                    INTRA_MODES);
        define_fixed_tree(table, SYMBOL(uv_mode[true][mode]), kf_uv_mode_probs[mode], paths,
                          INTRA_MODES);
    }
}

static Bin *put_low_bits(Bin *out, int axis, int pels)
{
    if (pels < 2)
        return put_bit(out, PROB_INDEX(context.mv[axis].class0_bit), pels);
    for (int bit = 0; pels >> bit > 1; bit++)
        out = put_bit(out, PROB_INDEX(context.mv[axis].bits[bit]), pels >> bit & 1);
    return out;
}

static void define_vector_component(Binarisation *table, const Trees *trees, int axis)
{
    Bin bins[MAX_SYMBOL_BINS];
    for (int sign = 0; sign < 2; sign++)
        for (int mv_class = 0; mv_class < MV_CLASSES; mv_class++) {
            Bin *out = put_bit(bins, PROB_INDEX(context.mv[axis].sign), sign);
            out = put_path(out, PROB_INDEX(context.mv[axis].classes), &trees->mv_class[mv_class]);
            define(table, SYMBOL(mv[axis].mv_class[sign][mv_class]), bins, out);
        }
    for (int pels = 0; pels < 2 << MV_LOW_BITS; pels++)
        define(table, SYMBOL(mv[axis].low_bits[pels]), bins, put_low_bits(bins, axis, pels));
    for (int bit = MV_LOW_BITS; bit < MV_CLASSES - 1; bit++)
        define_bit(table, SYMBOL(mv[axis].high_bit[bit]), PROB_INDEX(context.mv[axis].bits[bit]));
    for (int pels = 0; pels < 2; pels++)
        define_tree(table, SYMBOL(mv[axis].fraction[pels]),
                    PROB_INDEX(context.mv_fraction[axis].class0[pels]), trees->mv_fraction, 4);
    define_tree(table, SYMBOL(mv[axis].fraction[2]), PROB_INDEX(context.mv_fraction[axis].other),
                trees->mv_fraction, 4);
}

/* Joins the bins of the symbols that a longer component would take. 0 has none. */
static void define_short_component(Binarisation *table, int axis, int quarters)
{
    Symbol parts[MAX_COMPONENT_SYMBOLS];
    const Symbol *end = quarters ? put_mv_component_parts(parts, axis, 2 * quarters) : parts;
    Bin bins[MAX_SYMBOL_BINS], *out = bins;
    for (const Symbol *part = parts; part < end; part++)
        for (int i = 0; i < table->lengths[*part]; i++)
            *out++ = bins_of(table, *part)[i];
    define(table, SYMBOL(mv[axis].whole[SHORT_MV + quarters]), bins, out);
}

static void define_inter_modes(Binarisation *table, const Trees *trees)
{
    for (int above = 0; above < NEIGHBOUR_STATES; above++)
        for (int left = 0; left < NEIGHBOUR_STATES; left++)
            define_references(table, above, left);
    for (int context = 0; context < 7; context++)
        define_tree(table, SYMBOL(inter_mode[context]), PROB_INDEX(context.inter_mode[context]),
                    trees->inter_mode, INTER_MODES);
    for (int context = 0; context < 4; context++) {
        define_bit(table, SYMBOL(is_inter[context]), PROB_INDEX(context.is_inter[context]));
        define_tree(table, SYMBOL(filter[context]), PROB_INDEX(context.filter[context]),
                    trees->filter, FILTERS);
    }
    define_tree(table, SYMBOL(mv_joint), PROB_INDEX(context.mv_joint), trees->mv_joint, 4);
    for (int axis = 0; axis < 2; axis++) {
        define_vector_component(table, trees, axis);
        for (int quarters = -SHORT_MV; quarters <= SHORT_MV; quarters++)
            define_short_component(table, axis, quarters);
    }
}

/* Pads every symbol first. One with no bins is resolved too, and must not read a probability that
 * another thread is updating. */
static void define_blanks(Binarisation *table)
{
    const Bin none[1] = {0};
    for (Symbol symbol = TOKEN_SYMBOLS; symbol < SYMBOLS; symbol++)
        define(table, symbol, none, none);
}

void vp9w_init_binarisation(Binarisation *table, const Trees *trees)
{
    define_blanks(table);
    define_tokens(table, trees);
    define_partitions(table, trees);
    define_tree(table, SYMBOL(segment), PROB_INDEX(segment.tree), trees->segment, SEGMENTS);
    for (int context = 0; context < 3; context++) {
        define_bit(table, SYMBOL(segment_predicted[context]),
                   PROB_INDEX(segment.predicted[context]));
        define_bit(table, SYMBOL(skip[context]), PROB_INDEX(context.skip[context]));
    }
    for (int largest = TX_8X8; largest < TX_SIZES; largest++)
        for (int context = 0; context < 2; context++)
            define_tx_sizes(table, largest, context);
    define_intra_modes(table, trees);
    define_inter_modes(table, trees);
}
