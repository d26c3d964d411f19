#include "syntax/mv_refs.h"

enum { NEIGHBOURS = 8, CANDIDATE_BLOCKS = NEIGHBOURS + 1 };
enum { NO_MV = 1 }; /* real ones are even */
/* In eighth-pels: a unit, and how far past the grid a candidate may displace its block. */
enum { MV_UNIT = 8 * UNIT_SIZE, MV_BORDER = 8 * 16 };

/* The reference of each of a block's two vectors. REF_INTRA stands for none. */
static const uint8_t ref_frames_of[REF_KINDS][2] = {
    [REF_LAST] = {REF_LAST},
    [REF_GOLDEN] = {REF_GOLDEN},
    [REF_ALTREF] = {REF_ALTREF},
    [REF_LAST_ALTREF] = {REF_LAST, REF_ALTREF},
    [REF_GOLDEN_ALTREF] = {REF_GOLDEN, REF_ALTREF},
};

/* The vectors of NEARESTMV and NEARMV for one of a block's references. */
typedef struct {
    uint32_t mv[2];
    int count;
} MvList;

/* The blocks that candidates come from: the neighbours, then the previous frame's. */
static inline const CodedBlock *candidate_block(const CurrentBlock *current, int index)
{
    const CodedBlock *coded = current->coded;
    if (index == NEIGHBOURS)
        return current->window->frame->use_prev_frame_mvs
                   ? block_at(current->window->frame->previous, coded->mi_row, coded->mi_col)
                   : &no_block;
    const int8_t *offset = mv_ref_blocks[coded->block.size][index];
    return neighbour(current, offset[0], offset[1]);
}

/* Returns whether the search is over: the list is full, or starts with `wanted`. */
static inline bool add_mv_ref(MvList *list, uint32_t mv, uint32_t wanted)
{
    if (list->count == 0) {
        *list = (MvList){{mv}, 1};
        return mv == wanted;
    }
    if (mv == list->mv[0])
        return false;
    list->mv[1] = mv;
    list->count = 2;
    return true;
}

/* The specification's process of this name, before clamping. It may stop early at `wanted`. */
static inline MvList find_mv_refs(const CurrentBlock *current, int ref_frame, uint32_t wanted)
{
    MvList list = {.count = 0};
    const Block *blocks[CANDIDATE_BLOCKS];
#pragma GCC unroll 9
    for (int i = 0; i < CANDIDATE_BLOCKS; i++) {
        blocks[i] = &candidate_block(current, i)->block;
        const uint8_t *its_ref = ref_frames_of[blocks[i]->reference];
        const int ref_list = its_ref[1] == ref_frame;
        if (its_ref[ref_list] == ref_frame && add_mv_ref(&list, blocks[i]->mv[ref_list], wanted))
            return list;
    }

    const bool has_sign_bias = current->window->frame->header.altref_sign_bias;
    for (int i = 0; i < CANDIDATE_BLOCKS; i++)
        for (int ref_list = 0; ref_list < 2; ref_list++) {
            int its_ref = ref_frames_of[blocks[i]->reference][ref_list];
            uint32_t mv = blocks[i]->mv[ref_list];
            if (its_ref == REF_INTRA || its_ref == ref_frame ||
                (ref_list && mv == blocks[i]->mv[0]))
                continue;
            if (has_sign_bias && (its_ref == REF_ALTREF) != (ref_frame == REF_ALTREF))
                mv = make_mv(-mv_row(mv), -mv_column(mv));
            if (add_mv_ref(&list, mv, wanted))
                return list;
        }
    return list;
}

static int clamp_component(int value, int position, int length, int grid_length)
{
    return iclamp(value, -position * MV_UNIT - MV_BORDER,
                  (grid_length - length - position) * MV_UNIT + MV_BORDER);
}

static inline uint32_t clamp_vector(const CurrentBlock *current, uint32_t mv)
{
    const CodedBlock *coded = current->coded;
    const Layout *layout = current->window->frame->layout;
    const int size = coded->block.size;
    return make_mv(clamp_component(mv_row(mv), coded->mi_row, num_8x8_blocks_high_lookup[size],
                                   layout->units_high),
                   clamp_component(mv_column(mv), coded->mi_col, num_8x8_blocks_wide_lookup[size],
                                   layout->units_wide));
}

/* Most candidates are too short to displace any block of their superblock past the border. */
static inline bool may_need_clamping(const CurrentBlock *current, const MvList *list)
{
    typedef int16_t Components __attribute__((vector_size(sizeof list->mv)));
    const int16_t safe = (int16_t)imin(current->window->margin * MV_UNIT + MV_BORDER, INT16_MAX);
    const Components components = (Components)(list->mv[0] | (uint64_t)list->mv[1] << 32);
    return (uint64_t)((components > safe) | (components < (int16_t)-safe));
}

static inline MvList find_clamped_mv_refs(const CurrentBlock *current, int ref_list,
                                          uint32_t wanted)
{
    MvList list =
        find_mv_refs(current, ref_frames_of[current->coded->block.reference][ref_list], wanted);
    if (may_need_clamping(current, &list))
        for (int i = 0; i < 2; i++)
            list.mv[i] = clamp_vector(current, list.mv[i]);
    return list;
}

static int first_mode_of(bool is_nearest, bool is_near, bool is_zero)
{
    const int fitting = is_nearest << NEARESTMV | is_near << NEARMV | is_zero << ZEROMV;
    return __builtin_ctz((unsigned)fitting | 1 << NEWMV);
}

InterMode vp9w_find_inter_mode(const CurrentBlock *current)
{
    const uint32_t *mv = current->coded->block.mv;
    if (is_compound(current->coded->block.reference)) {
        MvList lists[2];
        for (int ref_list = 0; ref_list < 2; ref_list++)
            lists[ref_list] = find_clamped_mv_refs(current, ref_list, NO_MV);
        return (InterMode){first_mode_of(mv[0] == lists[0].mv[0] && mv[1] == lists[1].mv[0],
                                         mv[0] == lists[0].mv[1] && mv[1] == lists[1].mv[1],
                                         !(mv[0] | mv[1])),
                           {lists[0].mv[0], lists[1].mv[0]}};
    }
    /* A vector that comes first in the list needs no second candidate: it is either NEARESTMV's, or
     * so far out that clamping keeps it from being NEARMV's too. */
    const MvList list = find_clamped_mv_refs(current, 0, mv[0]);
    return (InterMode){first_mode_of(mv[0] == list.mv[0], mv[0] == list.mv[1], !mv[0]),
                       {list.mv[0]}};
}

int vp9w_inter_mode_context(const CurrentBlock *current)
{
    return counter_to_context[context_of(current, candidate_block(current, 0)).mode_counter +
                              context_of(current, candidate_block(current, 1)).mode_counter];
}
