/* Every symbol that a tile can hold. A symbol is a value together with its context, and stands for
 * up to MAX_SYMBOL_BINS bins. */
#pragma once

#include "entropy/probabilities.h"

/* A leaf is the value of a level's symbol: four times its magnitude, plus two if it is negative,
 * plus one if a more_coefs bit comes before it. A large level takes several symbols instead:
 * LEAF_MORE where it applies, the leaf of its category, and fixed bits. */
enum { LEAF_MAY_END = 1, LEAF_NEGATIVE = 2, LEAF_MAGNITUDE_SHIFT = 2 };
enum { LARGE_LEVEL = 7, FIRST_LARGE_TOKEN = TOKEN_CAT1 + 1 };
enum { LEAF_END = 2, LEAF_MORE = 3 }; /* more_coefs alone; no level is minus zero */
enum { LEAF_LARGE = LARGE_LEVEL << LEAF_MAGNITUDE_SHIFT };
enum { LEAVES = LEAF_LARGE + TOKEN_CAT6 - FIRST_LARGE_TOKEN + 1 };

/* Counts of symbols are searched COUNT_GROUP at a time. LEAF_ROOM pads the leaves, so that each
 * transform size's tokens start at a multiple of that. */
enum { COUNT_GROUP = 64, LEAF_ROOM = 36 };
enum { TOKENS_PER_TX = LEAF_ROOM * COEF_SETS_PER_TX, TOKEN_SYMBOLS = TX_SIZES * TOKENS_PER_TX };
_Static_assert(LEAF_ROOM - LEAVES >= 0 && TOKENS_PER_TX % COUNT_GROUP == 0, "the room must fit");

/* A component of a vector's difference takes one symbol up to so many quarter-pels. */
enum { SHORT_MV = 16 };

/* So many of the bits of a vector's whole samples share a symbol. */
enum { MV_LOW_BITS = 4 };

/* A symbol is its offset in here. Contexts come before the value, except in tokens, where the other
 * order keeps the common ones together. */
typedef struct {
    _Alignas(COUNT_GROUP) char token[TX_SIZES][LEAF_ROOM][COEF_SETS_PER_TX];
    char fixed_bit[256][2];                                       /* [probability] */
    char partition[2][PARTITION_CONTEXTS][PARTITIONS];            /* [key frame] */
    char partition_bit[2][PARTITION_CONTEXTS][PARTITIONS - 1][2]; /* [key frame][context][node] */
    char segment[SEGMENTS], segment_predicted[3][2];
    char skip[3][2], is_inter[4][2];
    char tx_size[TX_SIZES][2][TX_SIZES];                              /* [largest] */
    char reference[2][NEIGHBOUR_STATES][NEIGHBOUR_STATES][REF_KINDS]; /* [mode is selected] */
    char inter_mode[7][INTER_MODES], filter[4][FILTERS];
    char y_mode[4][INTRA_MODES], key_y_mode[INTRA_MODES][INTRA_MODES][INTRA_MODES];
    char uv_mode[2][INTRA_MODES][INTRA_MODES]; /* [key frame] */
    char mv_joint[4];
    struct {
        char whole[2 * SHORT_MV + 1]; /* [SHORT_MV + quarter-pels] */
        char mv_class[2][MV_CLASSES]; /* [sign] */
        /* The whole samples, or from 2 << MV_LOW_BITS on, their low bits under a leading one. */
        char low_bits[2 << MV_LOW_BITS];
        char high_bit[MV_CLASSES - 1][2];
        char fraction[3][4]; /* [whole samples, at most 2] */
    } mv[2];
} Alphabet;

typedef uint16_t Symbol;
enum { SYMBOLS = sizeof(Alphabet) };
_Static_assert(SYMBOLS <= UINT16_MAX, "a Symbol must be able to name them all");

static const Alphabet alphabet_layout;
#define SYMBOL(member) ((Symbol)OFFSET_IN(alphabet_layout, member))

/* The symbols of one part of the model. */
static inline unsigned first_symbol_of(int part) { return (unsigned)part * TOKENS_PER_TX; }
static inline unsigned symbols_in(int part)
{
    return part == MODE_PART ? SYMBOLS - TOKEN_SYMBOLS : TOKENS_PER_TX;
}

static inline Symbol *put_symbol(Symbol *out, Symbol symbol)
{
    *out = symbol;
    return out + 1;
}

/* Stores the symbol in any case, which needs no branch. */
static inline Symbol *put_symbol_if(bool is_coded, Symbol *out, Symbol symbol)
{
    *out = symbol;
    return out + is_coded;
}

static inline int leaf_of(int magnitude, bool is_negative, bool may_end)
{
    return magnitude << LEAF_MAGNITUDE_SHIFT | is_negative * LEAF_NEGATIVE | may_end * LEAF_MAY_END;
}

/* From the symbol of leaf 0 in some set to that of another leaf. */
static inline Symbol with_leaf(unsigned symbol, unsigned leaf)
{
    return (Symbol)(symbol + leaf * COEF_SETS_PER_TX);
}

static inline int token_of(int magnitude)
{
    if (magnitude < extra_bits[0][SMALLEST_MAGNITUDE])
        return magnitude;
    /* The categories start at 3 plus each power of two. */
    return imin(TOKEN_CAT1 + 30 - __builtin_clz((unsigned)magnitude - 3), TOKEN_CAT6);
}

/* Writes a nonzero, even component of a vector's difference as several symbols: its sign and class,
 * its integer bits and its fraction. Axis 0 is the row. */
enum { MAX_COMPONENT_SYMBOLS = MV_CLASSES - MV_LOW_BITS + 2 };
static inline Symbol *put_mv_component_parts(Symbol *out, int axis, int difference)
{
    enum { LEADING_ONE = 1 << MV_LOW_BITS };
    const int offset = abs(difference) - 1, pels = offset >> 3;
    const int mv_class = 31 - __builtin_clz((unsigned)pels | 1);
    const int low_bits = imin(pels, LEADING_ONE + pels % LEADING_ONE);
    out = put_symbol(out, SYMBOL(mv[axis].mv_class[difference < 0][mv_class]));
    out = put_symbol(out, SYMBOL(mv[axis].low_bits[low_bits]));
    for (int bit = MV_LOW_BITS; bit < mv_class; bit++)
        out = put_symbol(out, SYMBOL(mv[axis].high_bit[bit][pels >> bit & 1]));
    return put_symbol(out, SYMBOL(mv[axis].fraction[imin(pels, 2)][offset >> 1 & 3]));
}
