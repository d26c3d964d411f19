/* Every symbol that a tile can hold. A symbol is a value together with its context, and stands for
 * up to MAX_PATH bins. */
#pragma once

#include "probabilities.h"

enum { MV_CLASSES = 11, PARTITION_CONTEXTS = 16 };

/* A level's leaf is four times its magnitude, plus two if it is negative, plus one if the levels
 * could have ended before it. A large level takes several symbols instead: LEAF_MORE where it
 * applies, the leaf of its category, and fixed bits. */
enum { LEAF_MAY_END = 1, LEAF_NEGATIVE = 2, LEAF_MAGNITUDE_SHIFT = 2 };
enum { LARGE_LEVEL = 7, FIRST_LARGE_TOKEN = TOKEN_CAT1 + 1 };
enum { LEAF_END = 2, LEAF_MORE = 3 }; /* in place of minus zero */
enum { LEAF_LARGE = LARGE_LEVEL << LEAF_MAGNITUDE_SHIFT };
enum { LEAVES = LEAF_LARGE + TOKEN_CAT6 - FIRST_LARGE_TOKEN + 1 };

/* Symbols are counted in whole groups. With room for a few more leaves, each transform size's
 * tokens start a group. */
enum { COUNT_GROUP = 64, LEAF_ROOM = 36 };
enum { TOKENS_PER_TX = LEAF_ROOM * COEF_SETS_PER_TX, TOKEN_SYMBOLS = TX_SIZES * TOKENS_PER_TX };
_Static_assert(LEAF_ROOM - LEAVES >= 0 && TOKENS_PER_TX % COUNT_GROUP == 0, "the room must fit");

/* A component of a vector's difference takes one symbol up to so many quarter-pels. */
enum { SHORT_MV = 16 };

/* So many of the bits of a vector's whole samples share a symbol. */
enum { MV_LOW_BITS = 4 };

/* A symbol is its offset in here. Contexts come before the value, except in tokens, where the
 * other order keeps the common ones together. */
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
        char class[2][MV_CLASSES];    /* [sign] */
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
