/* What a block inherits from its neighbours: candidate vectors (specification, section 6.4.20) and
 * the contexts of its symbols. The decision prices blocks by these. The writer derives them again
 * from the final blocks, so a wrong guess here costs bits and nothing else. */

#define REF_NONE 0xff /* outside the picture or the tile, or an unused slot */
#define MARGIN 3      /* candidates lie at most this many units above or to the left */
#define FIELD_SIDE (SB_UNITS + MARGIN)
#define NEIGHBOURS 8
#define NEW_MV_WEIGHT 13 /* a new vector also serves the blocks that inherit it */
#define MV_OVERHANG 16 /* samples that a candidate may take a block past the grid */

typedef struct __attribute__((aligned(16))) {
    uint mv[2], reference;
    uchar filter, inter_mode, size, unused;
} Motion;

typedef struct {
    uint nearest[REFERENCES], near[REFERENCES];
    uchar mode_context, filter_context, above_state, left_state;
} Inheritance;

typedef struct { uint first, second; int count; } MvList;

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

INLINE void list_mv(MvList *list, bool is_offered, uint mv)
{
    const bool is_first = is_offered & (list->count == 0);
    const bool is_second = is_offered & (list->count == 1) & (mv != list->first);
    list->first = is_first ? mv : list->first;
    list->second = is_second ? mv : list->second;
    list->count += is_first | is_second;
}

INLINE void list_same_reference(MvList *list, Motion motion, int reference)
{
    const bool in_first = first_reference(motion.reference) == reference;
    const bool in_second =
        is_inter(motion) & is_compound(motion.reference) & (reference == REF_ALTREF);
    list_mv(list, in_first | in_second, in_first ? motion.mv[0] : motion.mv[1]);
}

INLINE uint turned_mv(bool altref_sign_bias, uint mv, int from, int to)
{
    return altref_sign_bias & ((from == REF_ALTREF) != (to == REF_ALTREF)) ? pack_mv(-unpack_mv(mv)) : mv;
}

INLINE void list_other_references(bool altref_sign_bias, MvList *list, Motion motion, int reference)
{
    const int own = first_reference(motion.reference);
    const bool has_second =
        is_inter(motion) & is_compound(motion.reference) & (motion.mv[1] != motion.mv[0]);
    list_mv(list, is_inter(motion) & (own != reference),
            turned_mv(altref_sign_bias, motion.mv[0], own, reference));
    list_mv(list, has_second & (reference != REF_ALTREF),
            turned_mv(altref_sign_bias, motion.mv[1], REF_ALTREF, reference));
}

INLINE uint clamp_candidate(FramePointer frame, uint mv, int2 unit, int size)
{
    const int2 least = -(unit * UNIT_SIZE + MV_OVERHANG) * 8;
    const int2 most =
        ((grid_units(frame) - unit - block_units(size)) * UNIT_SIZE + MV_OVERHANG) * 8;
    return pack_mv(min(max(unpack_mv(mv), least), most));
}

/* NEAREST and NEAR for one reference. `around` ends with the previous frame's block. */
INLINE uint2 candidate_mvs(FramePointer frame, const __local Motion *around, int reference,
                           int2 unit, int size)
{
    MvList list = {0, 0, 0};
    UNROLL for (int i = 0; i <= NEIGHBOURS; i++)
        list_same_reference(&list, around[i], reference);
    UNROLL for (int i = 0; i <= NEIGHBOURS; i++)
        list_other_references(frame->altref_sign_bias, &list, around[i], reference);
    return (uint2)(clamp_candidate(frame, list.first, unit, size),
                   clamp_candidate(frame, list.second, unit, size));
}

INLINE int mode_weight(Motion motion)
{
    return motion.reference == REF_NONE ? 0
        : motion.reference == REF_INTRA ? mode_2_counter[DC_PRED]
        : motion.inter_mode == ZEROMV   ? mode_2_counter[INTRA_MODES + ZEROMV]
        : motion.inter_mode == NEWMV    ? mode_2_counter[INTRA_MODES + NEWMV]
                                        : 0;
}

INLINE int neighbour_state(Motion motion)
{
    return motion.reference == REF_NONE ? 0 : motion.reference + 1;
}

INLINE int filter_context(Motion above, Motion left)
{
    const int a = is_inter(above) ? above.filter : FILTERS,
              b = is_inter(left) ? left.filter : FILTERS;
    return a == b || b == FILTERS ? a : a == FILTERS ? b : FILTERS;
}

INLINE int partition_context(Motion above, Motion left, int depth)
{
    const int level = DEPTHS - 1 - depth, units = SB_UNITS >> depth;
    return 4 * level + 2 * (left.reference != REF_NONE && block_units(left.size).y < units)
        + (above.reference != REF_NONE && block_units(above.size).x < units);
}

/* The cheapest way to name a motion's vectors, as rate << 2 | mode. */
INLINE uint name_vectors(FramePointer frame, const __local Inheritance *inherited, Motion motion)
{
    const __global ushort *rates = frame->rates.inter_mode[inherited->mode_context];
    const int own = first_reference(motion.reference) - REF_LAST, fixed = REF_ALTREF - REF_LAST;
    const bool single = !is_compound(motion.reference);
    uint difference = mv_rate(frame, unpack_mv(motion.mv[0]) - unpack_mv(inherited->nearest[own]));
    if (!single)
        difference +=
            mv_rate(frame, unpack_mv(motion.mv[1]) - unpack_mv(inherited->nearest[fixed]));
    uint best = ((rates[NEWMV] + difference) * NEW_MV_WEIGHT >> WEIGHT_SHIFT) << 2 | NEWMV;
    if (motion.mv[0] == inherited->nearest[own]
        && (single || motion.mv[1] == inherited->nearest[fixed]))
        best = min(best, (uint)rates[NEARESTMV] << 2 | NEARESTMV);
    if (motion.mv[0] == inherited->near[own] && (single || motion.mv[1] == inherited->near[fixed]))
        best = min(best, (uint)rates[NEARMV] << 2 | NEARMV);
    if (!(motion.mv[0] | motion.mv[1]))
        best = min(best, (uint)rates[ZEROMV] << 2 | ZEROMV);
    return best;
}
