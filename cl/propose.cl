/* The proposal search: whole-sample motion of the source against the previous source.
 *
 * It needs no reconstruction, so it runs on its own queue while earlier frames are coded. */

#define SHRINK (SB_SIZE / SMALL_SB)
#define POSITION_BITS 13
#define WINDOW 8       /* a fine search covers WINDOW x WINDOW vectors around a centre */
#define MAX_CENTRES 5
#define FINE_BITS 9    /* that number a vector among those of all windows */
#define QUADRANT (SB_SIZE / 2)

/* A small picture is the superblocks' luma, shrunk, with one spare row before and after. */
INLINE int small_offset(const __global Geometry *geometry, int2 at)
{
    return (at.y + 1) * geometry->sbs_wide * SMALL_SB + at.x;
}

INLINE uchar shrunk_sample(const __global Geometry *geometry, const __global uchar *source, int2 at)
{
    const __global uchar *samples =
        source + geometry->origin[0] + SHRINK * (at.y * geometry->stride + at.x);
    uint pairs = 0;
    for (int y = 0; y < SHRINK; y++) {
        const uint word = *(const __global uint *)(samples + y * geometry->stride);
        pairs += (word & 0x00ff00ffu) + (word >> 8 & 0x00ff00ffu);
    }
    return ((pairs & 0xffffu) + (pairs >> 16) + 8) >> 4;
}

/* Shrinks the source into `small`, and tries every vector within `reach` small samples on every
 * other row. A work-group owns a superblock; a work-item owns one small sample, then a share of the
 * vectors. Writes COARSE_NODES vectors a superblock, in full-size samples. */
__kernel GROUP_SIZE(PROPOSE_GROUP)
void propose_coarse(const __global Geometry *geometry, const __global uchar *source,
                    __global uchar *small, const __global uchar *earlier_small,
                    __global int2 *coarse, int reach)
{
    __local uint best[COARSE_NODES];
    __local uint4 rows[SMALL_SB];
    const int item = get_local_id(0), sb = get_group_id(0), stride = geometry->sbs_wide * SMALL_SB;
    const int2 origin = raster_position(sb, geometry->sbs_wide) * SMALL_SB;
    const int2 limit = ((int2)(geometry->sbs_wide, geometry->sbs_high) - 1) * SMALL_SB;
    const int2 least = max(-origin, (int2)(-reach));
    const int2 span = min(limit - origin, (int2)reach) - least + 1;
    const int2 own = origin + raster_position(item, SMALL_SB);
    small[small_offset(geometry, own)] = ((__local uchar *)rows)[item] =
        shrunk_sample(geometry, source, own);
    if (item < COARSE_NODES)
        best[item] = UINT_MAX;
    LOCAL_BARRIER();

    uint whole = UINT_MAX;
    uint4 quadrants = UINT_MAX;
    for (int position = item; position < span.x * span.y; position += PROPOSE_GROUP) {
        const int2 mv = raster_position(position, span.x) + least;
        const __global uchar *moved = earlier_small + small_offset(geometry, origin + mv);
        uint2 sums[2] = {(uint2)0, (uint2)0};
        UNROLL for (int y = 0; y < SMALL_SB; y += 2)
            sums[y / 8] = add_sad16(sums[y / 8], rows[y], load16(moved + y * stride));
        const uint length = (abs(mv.x) + abs(mv.y) + 1) / 2;
        const uint4 costs = (uint4)(sums[0], sums[1]) + length;
        quadrants = min(quadrants, costs << POSITION_BITS | (uint)position);
        const uint total = costs.x + costs.y + costs.z + costs.w - 2 * length;
        whole = min(whole, total << POSITION_BITS | position);
    }
    atomic_min(&best[0], whole);
    atomic_min(&best[1], quadrants.x);
    atomic_min(&best[2], quadrants.y);
    atomic_min(&best[3], quadrants.z);
    atomic_min(&best[4], quadrants.w);
    LOCAL_BARRIER();

    if (item < COARSE_NODES) {
        const int position = best[item] & ((1 << POSITION_BITS) - 1);
        coarse[sb * COARSE_NODES + item] = (raster_position(position, span.x) + least) * SHRINK;
    }
}

/* Centre `index` for a quadrant: the superblock's coarse vector, the quadrant's, zero, and those
 * of the quadrants beside it in the next superblocks. It keeps the whole window in the border. */
INLINE int2 fine_centre(const __global Geometry *geometry, const __global int2 *coarse, int2 sb,
                        int quadrant, int index)
{
    const int2 sbs = (int2)(geometry->sbs_wide, geometry->sbs_high), side = z_position(quadrant);
    const int2 across = index == 3 ? (int2)(1, 0) : index == 4 ? (int2)(0, 1) : (int2)0;
    const int2 from = clamp(sb + across * (2 * side - 1), (int2)0, sbs - 1);
    const int node = index == 0 ? 0 : 1 + z_index(side ^ across);
    const int2 centre =
        index == 2 ? (int2)0 : coarse[(from.y * sbs.x + from.x) * COARSE_NODES + node];
    const int slack = PICTURE_BORDER - 2 * WINDOW;
    const int2 origin = sb * SB_SIZE + (index == 0 ? (int2)0 : side * QUADRANT);
    return clamp(centre, -slack - origin,
                 sbs * SB_SIZE - (index == 0 ? SB_SIZE : QUADRANT) + slack - origin);
}

/* SADs of the four units of a 16x16 block. */
INLINE uint4 unit_sads(const __global uchar *block, const __global uchar *moved, int stride)
{
    uint2 sums[2] = {(uint2)0, (uint2)0};
    UNROLL for (int y = 0; y < 16; y++)
        sums[y / 8] = add_sad16(sums[y / 8], *(const __global uint4 *)(block + y * stride),
                                load16(moved + y * stride));
    return (uint4)(sums[0], sums[1]);
}

/* The sum over a 16x16 block's units of their distance from their own mean. */
INLINE uint flatness_sad(const __global uchar *block, int stride)
{
    uint2 sads = 0;
    for (int top = 0; top < 16; top += 8) {
        const __global uchar *rows = block + top * stride;
        uint2 sums = 0;
        for (int y = 0; y < 8; y++)
            sums = add_sad16(sums, *(const __global uint4 *)(rows + y * stride), (uint4)0);
        const uint2 means = ((sums + 32) >> 6) * 0x01010101u;
        for (int y = 0; y < 8; y++)
            sads = add_sad16(sads, *(const __global uint4 *)(rows + y * stride), means.xxyy);
    }
    return sads.x + sads.y;
}

/* A vector's number, under a small cost for being neither zero nor the superblock's motion. */
INLINE uint ranked_vector(const __local int2 *centres, int index, int spot)
{
    const int2 mv = centres[index] + raster_position(spot, WINDOW) - WINDOW / 2;
    const uint2 stray = abs(mv - centres[0]);
    const uint bias = mv.x || mv.y ? 4 * (1 + min(stray.x + stray.y, 8u)) : 0;
    return bias << FINE_BITS | (index * WINDOW * WINDOW + spot);
}

INLINE bool is_new_centre(const __local int2 *centres, int index)
{
    bool is_new = true;
    for (int earlier = 0; earlier < index; earlier++) {
        const uint2 distance = abs(centres[earlier] - centres[index]);
        is_new &= distance.x + distance.y != 0;
    }
    return is_new;
}

/* Searches the full-size pictures around up to MAX_CENTRES centres for each 32x32 quadrant, and
 * sums 8x8 SADs into every larger block. A work-group owns a superblock; a work-item owns one
 * quadrant and one vector of each window. The result goes to the band's sub-buffer, for the host,
 * and to `proposals`, the whole frame's copy, for the motion search. */
__kernel GROUP_SIZE(PROPOSE_GROUP)
void propose_fine(const __global Geometry *geometry, const __global uchar *source,
                  const __global uchar *earlier, const __global int2 *coarse,
                  __global Proposal *proposals, const __global int *band_starts,
                  __global ProposalSums *band0, __global ProposalSums *band1,
                  __global ProposalSums *band2, __global ProposalSums *band3, int centre_count)
{
    __local uint best[NODES], whole_sads[WINDOW * WINDOW], totals[3];
    __local int2 centres[4][MAX_CENTRES];
    const BandPlace place = band_place(band_starts);
    const int item = get_local_id(0), sb = place.sb, stride = geometry->stride;
    const int quadrant = item / (WINDOW * WINDOW), spot = item % (WINDOW * WINDOW);
    const int2 at = raster_position(sb, geometry->sbs_wide);
    const int sb_offset = geometry->origin[0] + SB_SIZE * (at.y * stride + at.x);
    if (item < NODES)
        best[item] = UINT_MAX;
    if (item < WINDOW * WINDOW)
        whole_sads[item] = 0;
    if (item < 3)
        totals[item] = 0;
    if (spot < MAX_CENTRES)
        centres[quadrant][spot] = fine_centre(geometry, coarse, at, quadrant, spot);
    LOCAL_BARRIER();

    const int2 shift = raster_position(spot, WINDOW) - WINDOW / 2;
    uint sums[MAX_CENTRES] = {0};
    for (int block = 4 * quadrant; block < 4 * quadrant + 4; block++) {
        const int2 corner = z_position(block) * 16;
        const int offset = sb_offset + corner.y * stride + corner.x;
        uint4 best_units = UINT_MAX;
        uint best_block = UINT_MAX;
        for (int index = 0; index < centre_count; index++) {
            if (!is_new_centre(centres[quadrant], index))
                continue;
            const int2 mv = centres[quadrant][index] + shift;
            const uint4 sads =
                unit_sads(source + offset, earlier + offset + mv.y * stride + mv.x, stride);
            const uint sad = sads.x + sads.y + sads.z + sads.w;
            const uint base = ranked_vector(centres[quadrant], index, spot);
            best_units = min(best_units, (sads << FINE_BITS) + base);
            best_block = min(best_block, (sad << FINE_BITS) + base);
            UNROLL for (int i = 0; i < MAX_CENTRES; i++)
                sums[i] += i == index ? sad : 0;
        }
        __local uint *units = &best[first_node(3) + 4 * block];
        atomic_min(units, best_units.x);
        atomic_min(units + 1, best_units.y);
        atomic_min(units + 2, best_units.z);
        atomic_min(units + 3, best_units.w);
        atomic_min(&best[first_node(2) + block], best_block);
    }
    uint best_quadrant = UINT_MAX;
    UNROLL for (int index = 0; index < MAX_CENTRES;
                index++) if (index < centre_count && is_new_centre(centres[quadrant], index))
        best_quadrant =
            min(best_quadrant,
                (sums[index] << FINE_BITS) + ranked_vector(centres[quadrant], index, spot));
    atomic_min(&best[1 + quadrant], best_quadrant);
    atomic_add(&whole_sads[spot], sums[0]);
    LOCAL_BARRIER();

    if (item < WINDOW * WINDOW)
        atomic_min(&best[0], (whole_sads[item] << FINE_BITS) + ranked_vector(centres[0], 0, item));
    const int2 corner = z_position(item % 16) * 16;
    if (item < 16 && is_within(at * SB_SIZE + corner, (int2)(geometry->width, geometry->height))) {
        const int offset = sb_offset + corner.y * stride + corner.x;
        const uint moved_sad = best[first_node(2) + item] >> FINE_BITS;
        const uint intra_sad = flatness_sad(source + offset, stride);
        atomic_add(&totals[0], moved_sad);
        atomic_add(&totals[1], intra_sad);
        atomic_add(&totals[2], min(moved_sad, intra_sad));
    }
    LOCAL_BARRIER();

    const size_t section_bytes =
        (place.end - place.first) * (sizeof(ProposalSums) + sizeof(Proposal));
    __global ProposalSums *band =
        (__global ProposalSums *)((__global uchar *)BAND_OF(place, band0, band1, band2, band3)
                                  + band_starts[SECTION_AMONG_STARTS] * section_bytes);
    __global Proposal *own =
        (__global Proposal *)(band + place.end - place.first) + sb - place.first;
    if (item < NODES) {
        const int owner = item < first_node(2) ? max(item - 1, 0)
            : item < first_node(3) ? (item - first_node(2)) / 4 : (item - first_node(3)) / 16;
        const int position = best[item] & ((1 << FINE_BITS) - 1);
        const int2 mv = centres[owner][position / (WINDOW * WINDOW)]
            + raster_position(position % (WINDOW * WINDOW), WINDOW) - WINDOW / 2;
        own->mv[item] = proposals[sb].mv[item] = pack_mv(mv * 8);
    }
    if (item == 0) {
        const ProposalSums sums = {totals[0], totals[1], totals[2]};
        band[sb - place.first] = sums;
    }
}
