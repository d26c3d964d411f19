/* What a block takes from its neighbours: reference vectors (specification, section 6.4.20) and the
 * contexts of its symbols. The decision prices blocks by these. The writer derives them again from
 * the final blocks, so a wrong guess here costs bits and nothing else. */
#pragma once

#include "base/blocks.h"
#include "base/frame.h"
#include "base/platform.h"
#include "generated/tables.h"
#include "shared/kernel_records.h"

#define REF_NONE 0xff /* outside the picture or the tile, or a candidate that is not tried */
#define MVREF_NEIGHBOURS 8
#define MVREF_REACH 3 /* those lie at most this many units above or to the left */
#define MV_BORDER 16  /* samples that a reference vector may take a block past the grid */

typedef struct __attribute__((aligned(16))) {
    uint mv[2], reference;
    uchar filter, inter_mode, size, unused;
} Motion;

typedef struct {
    uint nearest[REFERENCES], near[REFERENCES];
    uchar mode_context, filter_context, above_state, left_state;
} BlockContexts;

typedef struct { uint first, second; int count; } MvRefList;

INLINE Motion make_motion(int reference, uint mv, uint altref_mv, int filter)
{
    const Motion motion = {
        {mv, is_compound(reference) ? altref_mv : 0}, reference, filter, NEWMV, BLOCK_8X8};
    return motion;
}

INLINE Motion block_motion(const __global Block *block)
{
    const Motion motion = {{block->mv[0], block->mv[1]}, block->reference, block->filter,
                           block->inter_mode, block->size};
    return motion;
}

INLINE bool is_inter(Motion motion)
{
    return motion.reference != REF_INTRA && motion.reference != REF_NONE;
}

INLINE void add_mv_ref(MvRefList *list, bool is_offered, uint mv)
{
    const bool is_first = is_offered & (list->count == 0);
    const bool is_second = is_offered & (list->count == 1) & (mv != list->first);
    list->first = is_first ? mv : list->first;
    list->second = is_second ? mv : list->second;
    list->count += is_first | is_second;
}

INLINE void add_if_same_reference(MvRefList *list, Motion motion, int reference)
{
    const bool in_first = first_reference(motion.reference) == reference;
    const bool in_second =
        is_inter(motion) & is_compound(motion.reference) & (reference == REF_ALTREF);
    add_mv_ref(list, in_first | in_second, in_first ? motion.mv[0] : motion.mv[1]);
}

INLINE uint scale_mv(bool sign_bias, uint mv, int from, int to)
{
    return sign_bias & ((from == REF_ALTREF) != (to == REF_ALTREF)) ? pack_mv(-unpack_mv(mv)) : mv;
}

INLINE void add_if_other_reference(bool sign_bias, MvRefList *list, Motion motion, int reference)
{
    const int own = first_reference(motion.reference);
    const bool has_second =
        is_inter(motion) & is_compound(motion.reference) & (motion.mv[1] != motion.mv[0]);
    add_mv_ref(list, is_inter(motion) & (own != reference),
               scale_mv(sign_bias, motion.mv[0], own, reference));
    add_mv_ref(list, has_second & (reference != REF_ALTREF),
               scale_mv(sign_bias, motion.mv[1], REF_ALTREF, reference));
}

INLINE uint clamp_mv_ref(FramePointer frame, uint mv, int2 unit, int size)
{
    const int2 least = -(unit * UNIT_SIZE + MV_BORDER) * 8;
    const int2 most =
        ((grid_units(frame) - unit - block_units(size)) * UNIT_SIZE + MV_BORDER) * 8;
    return pack_mv(min(max(unpack_mv(mv), least), most));
}

/* NEAREST and NEAR for one reference. `around` ends with the previous frame's block. */
INLINE uint2 find_mv_refs(FramePointer frame, const __local Motion *around, int reference,
                          int2 unit, int size)
{
    MvRefList list = {0, 0, 0};
    UNROLL for (int i = 0; i <= MVREF_NEIGHBOURS; i++)
        add_if_same_reference(&list, around[i], reference);
    UNROLL for (int i = 0; i <= MVREF_NEIGHBOURS; i++)
        add_if_other_reference(frame->altref_sign_bias, &list, around[i], reference);
    return (uint2)(clamp_mv_ref(frame, list.first, unit, size),
                   clamp_mv_ref(frame, list.second, unit, size));
}

INLINE int mode_weight(Motion motion)
{
    return motion.reference == REF_NONE ? 0
        : motion.reference == REF_INTRA ? mode_2_counter[DC_PRED]
        : motion.inter_mode == ZEROMV   ? mode_2_counter[INTRA_MODES + ZEROMV]
        : motion.inter_mode == NEWMV    ? mode_2_counter[INTRA_MODES + NEWMV] : 0;
}

INLINE int neighbour_state(Motion motion)
{
    return motion.reference == REF_NONE ? 0 : motion.reference + 1;
}

INLINE int filter_context(Motion above, Motion left)
{
    const int a = is_inter(above) ? above.filter : FILTERS;
    const int b = is_inter(left) ? left.filter : FILTERS;
    return a == b || b == FILTERS ? a : a == FILTERS ? b : FILTERS;
}

INLINE int partition_context(Motion above, Motion left, int depth)
{
    const int level = DEPTHS - 1 - depth, units = SB_UNITS >> depth;
    return 4 * level + 2 * (left.reference != REF_NONE && block_units(left.size).y < units)
        + (above.reference != REF_NONE && block_units(above.size).x < units);
}
