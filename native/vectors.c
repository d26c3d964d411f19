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

/* The vectors of NEARESTMV and NEARMV for one half of its prediction. */
typedef struct {
    uint32_t mv[2];
    int count;
} Candidates;

/* The blocks that candidates come from: the neighbours, then the previous frame's. */
static inline const CodedBlock *source(const Site *site, int index)
{
    const CodedBlock *coded = site->coded;
    if (index == NEIGHBOURS)
        return site->window->frame->use_prev_frame_mvs
                   ? block_at(site->window->frame->previous, coded->row, coded->column)
                   : &no_block;
    const int8_t *offset = mv_ref_blocks[coded->block.size][index];
    return neighbour(site, offset[0], offset[1]);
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

static inline Candidates search(const Site *site, int reference, uint32_t enough)
{
    Candidates list = {.count = 0};
    const Block *sources[SOURCES];
#pragma GCC unroll 9
    for (int i = 0; i < SOURCES; i++) {
        sources[i] = &source(site, i)->block;
        const uint8_t *its = references_of[sources[i]->reference];
        const int half = its[1] == reference;
        if (its[half] == reference && offer(&list, sources[i]->mv[half], enough))
            return list;
    }

    const bool has_sign_bias = site->window->frame->header.altref_sign_bias;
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

static inline uint32_t clamp_vector(const Site *site, uint32_t mv)
{
    const CodedBlock *coded = site->coded;
    const Layout *layout = site->window->frame->layout;
    const int size = coded->block.size;
    return make_mv(clamp_component(mv_row(mv), coded->row, num_8x8_blocks_high_lookup[size],
                                   layout->units_high),
                   clamp_component(mv_column(mv), coded->column, num_8x8_blocks_wide_lookup[size],
                                   layout->units_wide));
}

/* Most candidates are too short to displace any block of their superblock past the border. */
static inline bool may_need_clamping(const Site *site, const Candidates *list)
{
    typedef int16_t Components __attribute__((vector_size(sizeof list->mv)));
    const int16_t safe = (int16_t)imin(site->window->margin * MV_UNIT + MV_BORDER, INT16_MAX);
    const Components components = (Components)(list->mv[0] | (uint64_t)list->mv[1] << 32);
    return (uint64_t)((components > safe) | (components < (int16_t)-safe));
}

static inline Candidates find_candidates(const Site *site, int half, uint32_t enough)
{
    Candidates list = search(site, references_of[site->coded->block.reference][half], enough);
    if (may_need_clamping(site, &list))
        for (int i = 0; i < 2; i++)
            list.mv[i] = clamp_vector(site, list.mv[i]);
    return list;
}

static int first_mode_of(bool is_nearest, bool is_near, bool is_zero)
{
    const int fitting = is_nearest << NEARESTMV | is_near << NEARMV | is_zero << ZEROMV;
    return __builtin_ctz((unsigned)fitting | 1 << NEWMV);
}

InterMode vp9w_name_inter_mode(const Site *site)
{
    const uint32_t *mv = site->coded->block.mv;
    if (is_compound(site->coded->block.reference)) {
        Candidates lists[2];
        for (int half = 0; half < 2; half++)
            lists[half] = find_candidates(site, half, NO_VECTOR);
        return (InterMode){first_mode_of(mv[0] == lists[0].mv[0] && mv[1] == lists[1].mv[0],
                                         mv[0] == lists[0].mv[1] && mv[1] == lists[1].mv[1],
                                         !(mv[0] | mv[1])),
                           {lists[0].mv[0], lists[1].mv[0]}};
    }
    /* A vector that comes first in the list needs no second candidate: it is either NEARESTMV's,
     * or so far out that clamping keeps it from being NEARMV's too. */
    const Candidates list = find_candidates(site, 0, mv[0]);
    return (InterMode){first_mode_of(mv[0] == list.mv[0], mv[0] == list.mv[1], !mv[0]),
                       {list.mv[0]}};
}

int vp9w_inter_mode_context(const Site *site)
{
    return counter_to_context[outcome_of(site, source(site, 0)).mode_weight +
                              outcome_of(site, source(site, 1)).mode_weight];
}

Symbol *vp9w_put_component_in_parts(Symbol *out, int axis, int difference)
{
    enum { LEADING_ONE = 1 << MV_LOW_BITS };
    const int offset = abs(difference) - 1, pels = offset >> 3;
    const int class = 31 - __builtin_clz((unsigned)pels | 1);
    const int low_bits = imin(pels, LEADING_ONE + pels % LEADING_ONE);
    out = put_symbol(out, SYMBOL(mv[axis].class[difference < 0][class]));
    out = put_symbol(out, SYMBOL(mv[axis].low_bits[low_bits]));
    for (int bit = MV_LOW_BITS; bit < class; bit++)
        out = put_symbol(out, SYMBOL(mv[axis].high_bit[bit][pels >> bit & 1]));
    return put_symbol(out, SYMBOL(mv[axis].fraction[imin(pels, 2)][offset >> 1 & 3]));
}

static inline Symbol *put_component(Symbol *out, int axis, int difference)
{
    const unsigned index = (unsigned)(SHORT_MV + difference / 2);
    return index <= 2 * SHORT_MV ? put_symbol(out, SYMBOL(mv[axis].whole[index]))
                                 : vp9w_put_component_in_parts(out, axis, difference);
}

Symbol *vp9w_put_vector(Symbol *out, uint32_t mv, uint32_t nearest)
{
    const int rows = mv_row(mv) - mv_row(nearest), columns = mv_column(mv) - mv_column(nearest);
    if (abs(rows) > MAX_MV_DIFFERENCE || abs(columns) > MAX_MV_DIFFERENCE)
        return NULL;
    out = put_symbol(out, SYMBOL(mv_joint[2 * !!rows + !!columns]));
    return put_component(put_component(out, 0, rows), 1, columns);
}
