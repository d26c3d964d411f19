#include "vectors.h"

enum { NEIGHBOURS = 8, SOURCES = NEIGHBOURS + 1, MAX_MV_DIFFERENCE = 16384 };
enum { NO_VECTOR = 1 }; /* real ones are even */
/* In eighth-pels: a unit, and how far past the grid a candidate may displace its block. */
enum { MV_UNIT = 8 * UNIT_SIZE, MV_BORDER = 8 * 16 };

/* The reference of each of a block's two vectors. REF_INTRA stands for none. */
static const uint8_t references_of[REF_KINDS][2] = {
    [REF_LAST] = {REF_LAST},
    [REF_GOLDEN] = {REF_GOLDEN},
    [REF_ALTREF] = {REF_ALTREF},
    [REF_LAST_ALTREF] = {REF_LAST, REF_ALTREF},
    [REF_GOLDEN_ALTREF] = {REF_GOLDEN, REF_ALTREF},
};

/* The block whose mode is being named. */
typedef struct {
    const Frame *frame;
    const Run *run;
    const CodedBlock *coded;
    const Block *closest[2]; /* its first two sources */
} Subject;

/* The vectors of NEARESTMV and NEARMV for one half of its prediction. */
typedef struct {
    uint32_t mv[2];
    int count;
} Candidates;

/* Stands in for a source that is not there: like an intra block, it has no vector. */
static const Block no_source = {.reference = REF_INTRA};

/* The blocks that candidates come from: the neighbours, then the previous frame's. */
static inline const Block *source(const Subject *subject, int index)
{
    const Frame *frame = subject->frame;
    const Run *run = subject->run;
    const CodedBlock *coded = subject->coded;
    if (index == NEIGHBOURS)
        return frame->header.error_resilient
                   ? &no_source
                   : &block_at(frame->previous, coded->row, coded->column)->block;
    const int8_t *offset = mv_ref_blocks[coded->block.size][index];
    const int row = coded->row + offset[0], column = coded->column + offset[1];
    const bool is_inside =
        (unsigned)row < (unsigned)frame->layout->units_high &&
        (unsigned)(column - run->first_column) < (unsigned)(run->end_column - run->first_column);
    return is_inside ? &block_at(frame, row, column)->block : &no_source;
}

/* Returns whether the search is over: the list is full, or starts with `enough`. */
static inline bool offer(Candidates *list, uint32_t mv, uint32_t enough)
{
    if (list->count == 0) {
        *list = (Candidates){{mv}, 1};
        return mv == enough;
    }
    if (mv == list->mv[0])
        return false;
    list->mv[1] = mv;
    list->count = 2;
    return true;
}

static inline Candidates search(const Subject *subject, int reference, uint32_t enough)
{
    Candidates list = {.count = 0};
    const Block *sources[SOURCES];
#pragma GCC unroll 9
    for (int i = 0; i < SOURCES; i++) {
        sources[i] = i < 2 ? subject->closest[i] : source(subject, i);
        const uint8_t *its = references_of[sources[i]->reference];
        const int half = its[1] == reference;
        if (its[half] == reference && offer(&list, sources[i]->mv[half], enough))
            return list;
    }

    const bool has_sign_bias = subject->frame->header.compound;
    for (int i = 0; i < SOURCES; i++)
        for (int half = 0; half < 2; half++) {
            int its = references_of[sources[i]->reference][half];
            uint32_t mv = sources[i]->mv[half];
            if (its == REF_INTRA || its == reference || (half && mv == sources[i]->mv[0]))
                continue;
            if (has_sign_bias && (its == REF_ALTREF) != (reference == REF_ALTREF))
                mv = make_mv(-mv_row(mv), -mv_column(mv));
            if (offer(&list, mv, enough))
                return list;
        }
    return list;
}

static int clamp_component(int value, int position, int length, int grid_length)
{
    return iclamp(value, -position * MV_UNIT - MV_BORDER,
                  (grid_length - length - position) * MV_UNIT + MV_BORDER);
}

static inline uint32_t clamp_vector(const Subject *subject, uint32_t mv)
{
    const CodedBlock *coded = subject->coded;
    const Layout *layout = subject->frame->layout;
    const int size = coded->block.size;
    return make_mv(clamp_component(mv_row(mv), coded->row, num_8x8_blocks_high_lookup[size],
                                   layout->units_high),
                   clamp_component(mv_column(mv), coded->column, num_8x8_blocks_wide_lookup[size],
                                   layout->units_wide));
}

/* Leaves the context out. */
static InterMode name_mode(const Subject *subject)
{
    const Block *block = &subject->coded->block;
    const bool compound = is_compound(block->reference);
    InterMode named = {.nearest = {0}};
    bool is_nearest = true, is_near = true;
    for (int half = 0; half <= compound; half++) {
        /* A single vector that comes first in the list needs no second candidate: it is either
         * NEARESTMV's, or so far out that clamping keeps it from being NEARMV's too. */
        const uint32_t mv = block->mv[half];
        const Candidates list =
            search(subject, references_of[block->reference][half], compound ? NO_VECTOR : mv);
        named.nearest[half] = clamp_vector(subject, list.mv[0]);
        is_nearest &= mv == named.nearest[half];
        is_near &= mv == clamp_vector(subject, list.mv[1]);
    }
    named.mode = is_nearest                    ? NEARESTMV
                 : is_near                     ? NEARMV
                 : block->mv[0] | block->mv[1] ? NEWMV
                                               : ZEROMV;
    return named;
}

static inline Subject subject_of(const Frame *frame, const Run *run, const CodedBlock *coded)
{
    Subject subject = {frame, run, coded, {NULL}};
    for (int i = 0; i < 2; i++)
        subject.closest[i] = source(&subject, i);
    return subject;
}

/* The run above may not have named its modes yet, so those are worked out again. */
static int inter_mode_of(const Frame *frame, const Run *run, const CodedBlock *coded)
{
    if (coded->row >= run->first_row)
        return coded->block.inter_mode;
    const Subject subject = subject_of(frame, run, coded);
    return name_mode(&subject).mode;
}

static int mode_context(const Subject *subject)
{
    _Static_assert(offsetof(CodedBlock, block) == 0, "a source must lead to its CodedBlock");
    int counter = 0;
    for (int i = 0; i < 2; i++) {
        const Block *other = subject->closest[i];
        if (other->reference != REF_INTRA)
            counter += mode_2_counter[INTRA_MODES + inter_mode_of(subject->frame, subject->run,
                                                                  (const CodedBlock *)other)];
        else if (other != &no_source)
            counter += mode_2_counter[DC_PRED];
    }
    return counter_to_context[counter];
}

InterMode vp9w_name_inter_mode(const Frame *frame, const Run *run, const CodedBlock *coded)
{
    const Subject subject = subject_of(frame, run, coded);
    InterMode named = name_mode(&subject);
    named.context = mode_context(&subject);
    return named;
}

Symbol *vp9w_put_vector_component(Symbol *out, int axis, int difference)
{
    enum { LEADING_ONE = 1 << MV_LOW_BITS };
    const int offset = imax(abs(difference) - 1, 0), pels = offset >> 3;
    const int class = 31 - __builtin_clz((unsigned)pels | 1);
    const int low_bits = imin(pels, LEADING_ONE + pels % LEADING_ONE);
    Symbol *end = put_symbol(out, SYMBOL(mv[axis].class[difference < 0][class]));
    end = put_symbol(end, SYMBOL(mv[axis].low_bits[low_bits]));
    for (int bit = MV_LOW_BITS; bit < class; bit++)
        end = put_symbol(end, SYMBOL(mv[axis].high_bit[bit][pels >> bit & 1]));
    end = put_symbol(end, SYMBOL(mv[axis].fraction[imin(pels, 2)][offset >> 1 & 3]));
    return out + ((end - out) & -(difference != 0));
}

Symbol *vp9w_put_vector(Symbol *out, uint32_t mv, uint32_t nearest)
{
    const int rows = mv_row(mv) - mv_row(nearest), columns = mv_column(mv) - mv_column(nearest);
    if (abs(rows) > MAX_MV_DIFFERENCE || abs(columns) > MAX_MV_DIFFERENCE)
        return NULL;
    out = put_symbol(out, SYMBOL(mv_joint[2 * !!rows + !!columns]));
    out = vp9w_put_vector_component(out, 0, rows);
    return vp9w_put_vector_component(out, 1, columns);
}
