/* The proposal search: whole-sample motion of one source picture against any other.
 *
 * It needs no reconstruction, so it runs on its own queue while earlier frames are coded. It sees
 * the top eight bits of each sample. */

#include "base/arena.h"
#include "base/blocks.h"
#include "base/intrinsics.h"
#include "base/pixel.h"
#include "base/platform.h"
#include "base/small_picture.h"
#include "base/sub_frames.h"
#include "shared/kernel_records.h"

#define QUADRANT (SB_SIZE / 2)
#define WINDOW 8 /* a fine search covers WINDOW x WINDOW vectors around a centre */

/* A vector that is not zero costs STRAY_BIAS, and as much again for each sample that it lies from
 * the superblock's motion, up to MAX_STRAY. */
#define STRAY_BIAS 4
#define MAX_STRAY 8u

/* Past this cost, which is 4 for each sample compared, the coarse search looks further. */
#define POOR_COARSE_COST 512
#define REACH_OFF_AXIS 6

/* Both searches take the minimum of words that hold a cost above the number of its vector. */
#define POSITION_BITS 16
#define COARSE_SPAN (2 * MAX_REACH + 1)
#define FINE_BITS 9
#define MAX_COARSE_COST (SMALL_SB * SMALL_SB / 2 * UCHAR_MAX + 2 * MAX_REACH)
#define MAX_FINE_COST (SB_SIZE * SB_SIZE * UCHAR_MAX + STRAY_BIAS * (1 + MAX_STRAY))
STATIC_ASSERT(positions_fit, COARSE_SPAN * COARSE_SPAN <= 1 << POSITION_BITS);
STATIC_ASSERT(coarse_costs_fit, MAX_COARSE_COST <= UINT_MAX >> POSITION_BITS);
STATIC_ASSERT(fine_positions_fit, MAX_CENTRES * WINDOW * WINDOW <= 1 << FINE_BITS);
STATIC_ASSERT(fine_costs_fit, MAX_FINE_COST <= UINT_MAX >> FINE_BITS);

/* The centres of a quadrant's fine search: the superblock's coarse vector, the quadrant's, zero,
 * and those of the quadrants that touch it in the next superblock of its row and of its column. */
enum { CENTRE_SB, CENTRE_QUADRANT, CENTRE_ZERO, CENTRE_IN_ROW, CENTRE_IN_COLUMN };

/* Adds the vectors within `reach` of a superblock to its nodes' best. Work-items share them. */
INLINE void search_small(__local uint best[COARSE_NODES], const __local bytes16 *rows,
                         const __global Geometry *geometry, const __global uchar *reference,
                         int2 origin, int2 reach)
{
    const int stride = geometry->sbs_wide * SMALL_SB;
    const int2 limit = ((int2)(geometry->sbs_wide, geometry->sbs_high) - 1) * SMALL_SB;
    const int2 least = max(-origin, -reach), span = min(limit - origin, reach) - least + 1;
    uint whole = UINT_MAX;
    uint4 quadrants = UINT_MAX;
    for (int index = get_local_id(0); index < span.x * span.y; index += PROPOSE_GROUP) {
        const int2 mv = raster_position(index, span.x) + least;
        const __global uchar *moved = reference + SMALL_OFFSET(geometry, origin + mv);
        uint2 sums[2] = {(uint2)0, (uint2)0};
        UNROLL for (int y = 0; y < SMALL_SB; y += 2)
            sums[y / 8] = add_sad16(sums[y / 8], rows[y], load_bytes16(moved + y * stride));
        const uint length = (abs(mv.x) + abs(mv.y) + 1) / 2;
        const uint position = (mv.y + MAX_REACH) * COARSE_SPAN + mv.x + MAX_REACH;
        const uint4 costs = (uint4)(sums[0], sums[1]) + length;
        quadrants = min(quadrants, costs << POSITION_BITS | position);
        const uint total = costs.x + costs.y + costs.z + costs.w - 2 * length;
        whole = min(whole, total << POSITION_BITS | position);
    }
    atomic_min(&best[0], whole);
    atomic_min(&best[1], quadrants.x);
    atomic_min(&best[2], quadrants.y);
    atomic_min(&best[3], quadrants.z);
    atomic_min(&best[4], quadrants.w);
}

/* Tries every vector within the job's reach on the small pictures, on every other row, and then
 * further along the axes if none fits. A work-group owns a superblock; a work-item owns one small
 * sample, then a share of the vectors. Neither reach may pass MAX_REACH. */
__kernel GROUP_SIZE(PROPOSE_GROUP)
void propose_coarse(const __global MotionJob *restrict jobs, Arena arena)
{
    __local uint best[COARSE_NODES];
    __local bytes16 rows[SMALL_SB];
    const __global MotionJob *job = OWN_JOB(jobs);
    const __global Geometry *geometry = &job->geometry;
    const __global uchar *picture = IN_ARENA(uchar, arena, job->picture);
    const __global uchar *reference = IN_ARENA(uchar, arena, job->reference);
    __global SuperblockMotion *field = IN_ARENA(SuperblockMotion, arena, job->field);

    const int item = get_local_id(0), sb = get_group_id(0);
    const int2 origin = raster_position(sb, geometry->sbs_wide) * SMALL_SB;
    ((__local uchar *)rows)[item] =
        picture[SMALL_OFFSET(geometry, origin + raster_position(item, SMALL_SB))];
    if (item < COARSE_NODES)
        best[item] = UINT_MAX;
    LOCAL_BARRIER();

    search_small(best, rows, geometry, reference, origin, (int2)job->reach);
    LOCAL_BARRIER();
    const int axes = job->long_reach && best[0] >> POSITION_BITS > POOR_COARSE_COST ? 2 : 0;
    LOCAL_BARRIER();

    for (int axis = 0; axis < axes; axis++) {
        const int2 reach = (int2)(job->long_reach, REACH_OFF_AXIS);
        search_small(best, rows, geometry, reference, origin, axis ? reach.yx : reach);
    }
    LOCAL_BARRIER();

    if (item < COARSE_NODES) {
        const int position = best[item] & ((1 << POSITION_BITS) - 1);
        const int2 mv = raster_position(position, COARSE_SPAN) - MAX_REACH;
        vstore2(mv * SHRINK, 0, field[sb].coarse[item]);
    }
}

/* One of a quadrant's centres, moved if need be to keep the whole window in the border. */
INLINE int2 fine_centre(const __global Geometry *geometry, const __global SuperblockMotion *field,
                        int2 sb, int quadrant, int index)
{
    const int2 sbs = (int2)(geometry->sbs_wide, geometry->sbs_high), side = z_position(quadrant);
    const int2 across = index == CENTRE_IN_ROW ? (int2)(1, 0)
        : index == CENTRE_IN_COLUMN ? (int2)(0, 1) : (int2)0;
    const int2 from = clamp(sb + across * (2 * side - 1), (int2)0, sbs - 1);
    const int node = index == CENTRE_SB ? 0 : 1 + z_index(side ^ across);
    const int2 centre =
        index == CENTRE_ZERO ? (int2)0 : vload2(0, field[from.y * sbs.x + from.x].coarse[node]);
    const int slack = PICTURE_BORDER - 2 * WINDOW;
    const int2 origin = sb * SB_SIZE + (index == CENTRE_SB ? (int2)0 : side * QUADRANT);
    return clamp(centre, -slack - origin,
                 sbs * SB_SIZE - (index == CENTRE_SB ? SB_SIZE : QUADRANT) + slack - origin);
}

INLINE bytes16 block_row(const __global pixel *block, int y, int stride)
{
    return top_bytes(*(const __global pixel16 *)(block + y * stride));
}

/* SADs of the four units of a 16x16 block. */
INLINE uint4 unit_sads(const __global pixel *block, const __global pixel *moved, int stride)
{
    uint2 sums[2] = {(uint2)0, (uint2)0};
    UNROLL for (int y = 0; y < 16; y++)
        sums[y / 8] = add_sad16(sums[y / 8], block_row(block, y, stride),
                                top_bytes(load16(moved + y * stride)));
    return (uint4)(sums[0], sums[1]);
}

/* The sum over a 16x16 block's units of their distance from their own mean. */
INLINE uint flatness_sad(const __global pixel *block, int stride)
{
    uint2 sads = 0;
    for (int top = 0; top < 16; top += 8) {
        const __global pixel *rows = block + top * stride;
        uint2 sums = 0;
        for (int y = 0; y < 8; y++)
            sums = add_sad16(sums, block_row(rows, y, stride), (bytes16)0);
        const uint2 mean = (sums + 32) >> 6;
        const uint2 flat = mean * 0x01010101u;
        for (int y = 0; y < 8; y++)
            sads = add_sad16(sads, block_row(rows, y, stride), flat.xxyy);
    }
    return sads.x + sads.y;
}

/* A vector's number, under a small cost for being neither zero nor the superblock's motion. */
INLINE uint ranked_vector(const __local int2 *centres, int index, int spot)
{
    const int2 mv = centres[index] + raster_position(spot, WINDOW) - WINDOW / 2;
    const uint2 stray = abs(mv - centres[CENTRE_SB]);
    const uint bias = mv.x || mv.y ? STRAY_BIAS * (1 + min(stray.x + stray.y, MAX_STRAY)) : 0;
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
 * quadrant and one vector of each window. propose_coarse must be finished. */
__kernel GROUP_SIZE(PROPOSE_GROUP)
void propose_fine(const __global MotionJob *restrict jobs, Arena arena)
{
    __local uint best[NODES], whole_sads[WINDOW * WINDOW], totals[3];
    __local int2 centres[4][MAX_CENTRES];
    const __global MotionJob *job = OWN_JOB(jobs);
    const __global Geometry *geometry = &job->geometry;
    const __global pixel *source = IN_ARENA(pixel, arena, job->picture);
    const __global pixel *reference = IN_ARENA(pixel, arena, job->reference);
    __global SuperblockMotion *field = IN_ARENA(SuperblockMotion, arena, job->field);
    const int centre_count = job->centres;

    const int item = get_local_id(0), sb = get_group_id(0), stride = geometry->stride;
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
        centres[quadrant][spot] = fine_centre(geometry, field, at, quadrant, spot);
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
                unit_sads(source + offset, reference + offset + mv.y * stride + mv.x, stride);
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
    UNROLL for (int index = 0; index < MAX_CENTRES; index++) {
        if (index >= centre_count || !is_new_centre(centres[quadrant], index))
            continue;
        const uint base = ranked_vector(centres[quadrant], index, spot);
        best_quadrant = min(best_quadrant, (sums[index] << FINE_BITS) + base);
    }
    atomic_min(&best[1 + quadrant], best_quadrant);
    atomic_add(&whole_sads[spot], sums[CENTRE_SB]);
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

    if (item < NODES) {
        const int owner = item < first_node(2) ? max(item - 1, 0)
            : item < first_node(3) ? (item - first_node(2)) / 4 : (item - first_node(3)) / 16;
        const int position = best[item] & ((1 << FINE_BITS) - 1);
        const int2 mv = centres[owner][position / (WINDOW * WINDOW)]
            + raster_position(position % (WINDOW * WINDOW), WINDOW) - WINDOW / 2;
        field[sb].proposal.mv[item] = pack_mv(mv * 8);
    }
    if (item == 0) {
        const ProposalSums sums = {totals[0], totals[1], totals[2]};
        field[sb].sums = sums;
    }
}

/* Copies each job's motion field into its section of the sub-frames. A work-group owns a
 * superblock, and a work-item a vector. propose_fine must be finished. */
__kernel GROUP_SIZE(PACK_GROUP)
void pack_proposals(const __global MotionJob *restrict jobs, Arena arena,
                    const __global int *sub_frame_starts, __global uchar *sub_frame0,
                    __global uchar *sub_frame1, __global uchar *sub_frame2,
                    __global uchar *sub_frame3)
{
    const SubFramePlace place = sub_frame_place(sub_frame_starts);
    const __global SuperblockMotion *motion =
        IN_ARENA(SuperblockMotion, arena, OWN_JOB(jobs)->field) + place.sb;
    const int item = get_local_id(0), count = place.end - place.first, own = place.sb - place.first;
    __global uchar *section = SUB_FRAME_OF(place, sub_frame0, sub_frame1, sub_frame2, sub_frame3)
        + get_group_id(2) * count * (sizeof(ProposalSums) + sizeof(Proposal));
    __global ProposalSums *sums = (__global ProposalSums *)section;
    if (item < NODES)
        ((__global Proposal *)(sums + count))[own].mv[item] = motion->proposal.mv[item];
    if (item == 0)
        sums[own] = motion->sums;
}
