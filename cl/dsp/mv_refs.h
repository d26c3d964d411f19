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

/* The vectors that a block's neighbours offer for one reference, in the order in which they count:
 * one from each that has that reference, and then two from each for its other references. The
 * last neighbour is the previous frame's block. */
#define OFFERING_NEIGHBOURS (MVREF_NEIGHBOURS + 1)
#define NO_MV 0x80008000u
typedef struct __attribute__((aligned(16))) {
    uint same[OFFERING_NEIGHBOURS], other[OFFERING_NEIGHBOURS][2];
} MvOffers;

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

INLINE Motion kept_motion(const __global NodeMotion *kept)
{
    return make_motion(kept->reference, kept->mv[0], kept->mv[1], kept->filter);
}

INLINE void keep_motion(__global NodeMotion *kept, Motion motion)
{
    kept->mv[0] = motion.mv[0];
    kept->mv[1] = motion.mv[1];
    kept->reference = motion.reference;
    kept->filter = motion.filter;
}

INLINE bool is_inter(Motion motion)
{
    return motion.reference != REF_INTRA && motion.reference != REF_NONE;
}

INLINE bool predicts_alike(Motion a, Motion b)
{
    return !((a.reference ^ b.reference) | (a.mv[0] ^ b.mv[0]) | (a.mv[1] ^ b.mv[1])
             | (a.filter ^ b.filter));
}

INLINE uint negated_mv(bool sign_bias, uint mv) { return sign_bias ? pack_mv(-unpack_mv(mv)) : mv; }

/* Sets what one neighbour offers for each reference. */
INLINE void offer_mvs(__local MvOffers offers[REFERENCES], int neighbour, Motion motion,
                      bool sign_bias)
{
    const int own = first_reference(motion.reference);
    const bool is_pair = is_inter(motion) & is_compound(motion.reference);
    const uint first = is_inter(motion) ? motion.mv[0] : NO_MV;
    const uint first_negated = is_inter(motion) ? negated_mv(sign_bias, motion.mv[0]) : NO_MV;
    const uint second_negated =
        is_pair & (motion.mv[1] != motion.mv[0]) ? negated_mv(sign_bias, motion.mv[1]) : NO_MV;
    UNROLL for (int reference = REF_LAST; reference <= REF_ALTREF; reference++) {
        __local MvOffers *to = &offers[reference - REF_LAST];
        const bool is_altref = reference == REF_ALTREF;
        to->same[neighbour] = own == reference ? first : is_pair & is_altref ? motion.mv[1] : NO_MV;
        to->other[neighbour][0] =
            own == reference ? NO_MV : (own == REF_ALTREF) != is_altref ? first_negated : first;
        to->other[neighbour][1] = is_altref ? NO_MV : second_negated;
    }
}

INLINE uint clamp_mv_ref(FramePointer frame, uint mv, int2 unit, int size)
{
    const int2 least = -(unit * UNIT_SIZE + MV_BORDER) * 8;
    const int2 most =
        ((grid_units(frame) - unit - block_units(size)) * UNIT_SIZE + MV_BORDER) * 8;
    return pack_mv(min(max(unpack_mv(mv), least), most));
}

/* Keeps the first two different vectors. */
INLINE uint2 with_offer(uint2 list, uint mv)
{
    list.x = list.x == NO_MV ? mv : list.x;
    list.y = (list.y == NO_MV) & (mv != list.x) ? mv : list.y;
    return list;
}

/* NEAREST and NEAR. */
INLINE uint2 find_mv_refs(FramePointer frame, const __local MvOffers *offers, int2 unit, int size)
{
    uint2 list = NO_MV;
    UNROLL for (int i = 0; i < OFFERING_NEIGHBOURS; i++)
        list = with_offer(list, offers->same[i]);
    UNROLL for (int i = 0; i < OFFERING_NEIGHBOURS; i++)
        list = with_offer(with_offer(list, offers->other[i][0]), offers->other[i][1]);
    return (uint2)(clamp_mv_ref(frame, list.x == NO_MV ? 0 : list.x, unit, size),
                   clamp_mv_ref(frame, list.y == NO_MV ? 0 : list.y, unit, size));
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
