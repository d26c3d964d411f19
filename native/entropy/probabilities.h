/* Every probability that a frame is coded with, each at a fixed index, and how they adapt. */
#pragma once

#include "base/vp9.h"

enum { COEF_MORE, COEF_NONZERO, COEF_ABOVE_ONE, COEF_NODES };
enum { TOKENS = TOKEN_CAT6 + 1, MV_CLASSES = 11, PARTITION_CONTEXTS = 16 };
enum { EXTRA_BIT_COUNT, SMALLEST_MAGNITUDE }; /* the columns of extra_bits */
enum { TAIL_NODES = 8, EVEN_ODDS = 128 };
/* A set is the probabilities of one token context: [tx size][chroma][inter][band][context],
 * flattened. */
enum {
    COEF_SETS_PER_KIND = COEF_BANDS * COEF_CONTEXTS,
    COEF_SETS_PER_TX = 2 * 2 * COEF_SETS_PER_KIND,
    COEF_SETS = TX_SIZES * COEF_SETS_PER_TX
};

/* The first set of a kind of transform block, counted among those of its size. */
static inline unsigned first_coef_set(bool is_chroma, bool is_inter)
{
    return (2u * is_chroma + is_inter) * COEF_SETS_PER_KIND;
}

/* Band 0 has only three contexts. */
static inline bool coef_set_exists(int set)
{
    int in_block = set % COEF_SETS_PER_KIND;
    return in_block < 3 || in_block >= COEF_CONTEXTS;
}

/* A frame context. From `skip` to `mv_fraction` it is in the order of the compressed header. */
typedef struct {
    uint8_t coef[COEF_SETS][COEF_NODES];
    uint8_t tx_size[TX_SIZES][2][TX_SIZES - 1];
    uint8_t skip[3];
    uint8_t inter_mode[7][INTER_MODES - 1];
    uint8_t filter[4][FILTERS - 1];
    uint8_t is_inter[4];
    uint8_t comp_mode[5];
    uint8_t single_ref[5][2];
    uint8_t comp_ref[5];
    uint8_t y_mode[4][INTRA_MODES - 1];
    uint8_t partition[16][PARTITIONS - 1];
    uint8_t mv_joint[3];
    struct {
        uint8_t sign, classes[10], class0_bit, bits[10];
    } mv[2];
    struct {
        uint8_t class0[2][3], other[3];
    } mv_fraction[2];
    uint8_t uv_mode[INTRA_MODES][INTRA_MODES - 1];
} FrameContext;

typedef struct {
    uint8_t tree[SEGMENTS - 1];
    uint8_t predicted[3];
} SegmentProbabilities;

/* A probability's index is its offset in here. */
typedef struct {
    FrameContext context;
    uint8_t tail[COEF_SETS][TAIL_NODES]; /* follows from each set's COEF_ABOVE_ONE */
    SegmentProbabilities segment;
    uint8_t constant[256]; /* each holds its own index */
} Model;

static const Model model_layout;
#define PROB_INDEX(member) ((unsigned)OFFSET_IN(model_layout, member))

static inline const uint8_t *probabilities_of(const Model *model) { return (const uint8_t *)model; }

/* The model falls into parts that share no probability but the constants: the coefficients of each
 * transform size, which is also the part's number, and then all the rest. */
enum { MODE_PART = TX_SIZES, MODEL_PARTS };

typedef struct {
    unsigned first, end;
} ProbRange;

/* The indices of a part's probabilities, as far as they lie in a frame context. */
static inline ProbRange prob_range_of(int part)
{
    const unsigned per_tx = COEF_SETS_PER_TX * COEF_NODES, first = (unsigned)part * per_tx;
    return (ProbRange){first, part == MODE_PART ? sizeof(FrameContext) : first + per_tx};
}

/* The zeros and ones coded with each probability. */
typedef struct {
    uint32_t of[sizeof(Model)][2];
} Counts;

void vp9w_default_context(FrameContext *context);

void vp9w_fill_constants(Model *model);

void vp9w_derive_tails(Model *model, int tx_size);

/* The probability that fits these counts best. They must not both be 0. */
static inline int ideal_probability(const uint32_t count[2])
{
    uint64_t total = (uint64_t)count[0] + count[1];
    return iclamp((int)((256 * (uint64_t)count[0] + total / 2) / total), 1, 255);
}

/* Backward adaptation of one part, in place. Key frames adapt only their coefficients. */
void vp9w_adapt(FrameContext *context, const Counts *counts, int part, bool is_key,
                bool follows_key);
