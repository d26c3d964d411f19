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
#include "lookahead/column_sads.h"
#include "shared/kernel_records.h"

#define QUADRANT (SB_SIZE / 2)
#define WINDOW COLUMN_VECTORS /* a fine search covers WINDOW x WINDOW vectors around a centre */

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
 * and those of the quadrants that touch it in the next superblock of its row and of its column.
 * Then come the guide's vector, and those of the quadrants beside it in its own superblock. */
enum {
    CENTRE_SB, CENTRE_QUADRANT, CENTRE_ZERO, CENTRE_IN_ROW, CENTRE_IN_COLUMN, CENTRE_GUIDED,
    CENTRE_OWN_ROW, CENTRE_OWN_COLUMN
};

/* The SADs of a small superblock's quadrants on every other row, for a column of vectors two rows
 * apart. No row past `last_row` is read. */
INLINE void small_sads(uint4 sads[COLUMN_VECTORS], const __local bytes16 *rows,
                       const __global uchar *moved, int stride, int last_row)
{
    uint2 halves[COLUMN_VECTORS][2];
    UNROLL for (int down = 0; down < COLUMN_VECTORS; down++)
        halves[down][0] = halves[down][1] = 0;
    UNROLL for (int row = 0; row < COLUMN_VECTORS + SMALL_SB / 2 - 1; row++) {
        const bytes16 other = load_bytes16(moved, min(2 * row, last_row) * stride);
        UNROLL for (int down = 0; down < COLUMN_VECTORS; down++) {
            const int y = 2 * (row - down);
            if (y >= 0 && y < SMALL_SB)
                halves[down][y / 8] = add_sad16(halves[down][y / 8], rows[y], other);
        }
    }
    UNROLL for (int down = 0; down < COLUMN_VECTORS; down++)
        sads[down] = (uint4)(halves[down][0], halves[down][1]);
}

/* Adds the vectors within `reach` of a superblock to its nodes' best. Work-items share the columns
 * of vectors, of which two interleave in each run of rows. */
INLINE void search_small(__local uint best[COARSE_NODES], const __local bytes16 *rows,
                         const __global Geometry *geometry, const __global uchar *reference,
                         int2 origin, int2 reach)
{
    enum { RUN = 2 * COLUMN_VECTORS };
    const int stride = geometry->sbs_wide * SMALL_SB;
    const int2 limit = ((int2)(geometry->sbs_wide, geometry->sbs_high) - 1) * SMALL_SB;
    const int2 least = max(-origin, -reach), most = min(limit - origin, reach);
    const int across = most.x - least.x + 1, runs = (most.y - least.y) / RUN + 1;
    uint whole = UINT_MAX;
    uint4 quadrants = UINT_MAX;
    for (int index = get_local_id(0); index < across * 2 * runs; index += PROPOSE_GROUP) {
        const int2 place = raster_position(index, across);
        const int2 top = least + (int2)(place.x, place.y / 2 * RUN + place.y % 2);
        uint4 sads[COLUMN_VECTORS];
        small_sads(sads, rows, reference + SMALL_OFFSET(geometry, origin + top), stride,
                   most.y - top.y + SMALL_SB - 2);
        UNROLL for (int down = 0; down < COLUMN_VECTORS; down++) {
            const int y = top.y + 2 * down;
            const uint length = (abs(top.x) + abs(y) + 1) / 2 << POSITION_BITS;
            const uint rank = length + (y + MAX_REACH) * COARSE_SPAN + top.x + MAX_REACH;
            const uint total = sum4(sads[down]);
            if (y <= most.y) {
                quadrants = min(quadrants, (sads[down] << POSITION_BITS) + rank);
                whole = min(whole, (total << POSITION_BITS) + rank + length);
            }
        }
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

    const int node = own_item();
    if (node < COARSE_NODES) {
        const int position = best[node] & ((1 << POSITION_BITS) - 1);
        const int2 mv = raster_position(position, COARSE_SPAN) - MAX_REACH;
        vstore2(mv * SHRINK, 0, field[sb].coarse[node]);
    }
}

/* The median of the guide's vectors in a quadrant's node, scaled, in whole samples. */
INLINE int2 guided_centre(const __global MotionJob *job, Arena arena, int sb, int node)
{
    const __global uint *mvs = IN_ARENA(SuperblockMotion, arena, job->guide)[sb].proposal.mv;
    const int2 a = unpack_mv(mvs[4 * node + 1]), b = unpack_mv(mvs[4 * node + 2]);
    const int2 c = unpack_mv(mvs[4 * node + 3]), d = unpack_mv(mvs[4 * node + 4]);
    const int2 twice_median = max(min(a, b), min(c, d)) + min(max(a, b), max(c, d));
    const int2 reach = MAX_REACH * SHRINK;
    return clamp((twice_median * job->guide_scale + 8) >> 4, -reach, reach);
}

/* One of a quadrant's centres, moved if need be to keep the whole window in the border. */
INLINE int2 fine_centre(const __global MotionJob *job, Arena arena, int2 sb, int quadrant,
                        int index)
{
    const __global SuperblockMotion *field = IN_ARENA(SuperblockMotion, arena, job->field);
    const int2 sbs = (int2)(job->geometry.sbs_wide, job->geometry.sbs_high);
    const int2 side = z_position(quadrant);
    const int2 across = (int2)(index == CENTRE_IN_ROW || index == CENTRE_OWN_ROW,
                               index == CENTRE_IN_COLUMN || index == CENTRE_OWN_COLUMN);
    const int2 from =
        index >= CENTRE_GUIDED ? sb : clamp(sb + across * (2 * side - 1), (int2)0, sbs - 1);
    const int node = index == CENTRE_SB ? 0 : 1 + z_index(side ^ across);
    int2 centre =
        index == CENTRE_ZERO ? (int2)0 : vload2(0, field[from.y * sbs.x + from.x].coarse[node]);
    if (index == CENTRE_GUIDED && job->guide_scale)
        centre = guided_centre(job, arena, sb.y * sbs.x + sb.x, node);
    const int slack = PICTURE_BORDER - 2 * WINDOW;
    const int2 origin = sb * SB_SIZE + (index == CENTRE_SB ? (int2)0 : side * QUADRANT);
    return clamp(centre, -slack - origin,
                 sbs * SB_SIZE - (index == CENTRE_SB ? SB_SIZE : QUADRANT) + slack - origin);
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
INLINE uint ranked_vector(const __local int2 *centres, int index, int2 place)
{
    const int2 mv = centres[index] + place - WINDOW / 2;
    const uint2 stray = abs(mv - centres[CENTRE_SB]);
    const uint bias = mv.x || mv.y ? STRAY_BIAS * (1 + min(stray.x + stray.y, MAX_STRAY)) : 0;
    return bias << FINE_BITS | ((index * WINDOW + place.y) * WINDOW + place.x);
}

INLINE bool is_new_centre(const __local int2 *centres, int index)
{
    bool is_new = true;
    UNROLL for (int other = 0; other < MAX_CENTRES - 1; other++)
        is_new &= (other >= index) | (centres[other].x != centres[index].x)
            | (centres[other].y != centres[index].y);
    return is_new;
}

typedef struct {
    MacroblockRows source[SB_MACROBLOCKS];
    int2 centres[4][MAX_CENTRES];
    uint quadrant_sads[4][MAX_CENTRES][WINDOW * WINDOW];
    uint best[NODES], totals[3];
} FineScratch;

#define MACROBLOCK_COLUMNS (SB_MACROBLOCKS * WINDOW)
STATIC_ASSERT(a_row_for_each_item, SB_MACROBLOCKS * MACROBLOCK_SIZE == PROPOSE_GROUP);

/* A work-item owns one row of a macroblock. */
INLINE void copy_source(__local FineScratch *scratch, const __global pixel *source, int stride)
{
    const int block = get_local_id(0) % SB_MACROBLOCKS, y = get_local_id(0) / SB_MACROBLOCKS;
    const int2 corner = z_position(block) * MACROBLOCK_SIZE;
    scratch->source[block].rows[y] = block_row(source + corner.x, corner.y + y, stride);
}

/* A work-item owns a macroblock and one column of the vectors of every other window. */
INLINE void search_windows(__local FineScratch *scratch, const __global pixel *reference,
                           int stride, int centre_count)
{
    const int item = get_local_id(0), x = item % WINDOW, block = item / WINDOW % SB_MACROBLOCKS;
    const __local int2 *centres = scratch->centres[block / 4];
    const int2 corner = z_position(block) * MACROBLOCK_SIZE;
    uint4 best_units = UINT_MAX;
    uint best_block = UINT_MAX;
    for (int index = item / MACROBLOCK_COLUMNS; index < centre_count;
         index += PROPOSE_GROUP / MACROBLOCK_COLUMNS) {
        if (!is_new_centre(centres, index))
            continue;
        const int2 top = corner + centres[index] + (int2)(x, 0) - WINDOW / 2;
        uint4 sads[WINDOW];
        macroblock_sads(sads, &scratch->source[block], reference + top.y * stride + top.x, stride);
        UNROLL for (int y = 0; y < WINDOW; y++) {
            const uint sad = sum4(sads[y]);
            const uint rank = ranked_vector(centres, index, (int2)(x, y));
            best_units = min(best_units, (sads[y] << FINE_BITS) + rank);
            best_block = min(best_block, (sad << FINE_BITS) + rank);
            atomic_add(&scratch->quadrant_sads[block / 4][index][y * WINDOW + x], sad);
        }
    }
    __local uint *units = &scratch->best[first_node(3) + 4 * block];
    atomic_min(units, best_units.x);
    atomic_min(units + 1, best_units.y);
    atomic_min(units + 2, best_units.z);
    atomic_min(units + 3, best_units.w);
    atomic_min(&scratch->best[first_node(2) + block], best_block);
}

/* A work-item owns a quadrant and one vector of each window. */
INLINE void choose_large_nodes(__local FineScratch *scratch, int centre_count)
{
    const int quadrant = get_local_id(0) / (WINDOW * WINDOW);
    const int spot = get_local_id(0) % (WINDOW * WINDOW);
    const int2 place = raster_position(spot, WINDOW);
    const __local int2 *centres = scratch->centres[quadrant];
    uint best = UINT_MAX;
    UNROLL for (int index = 0; index < MAX_CENTRES; index++)
        if (index < centre_count && is_new_centre(centres, index))
            best = min(best, (scratch->quadrant_sads[quadrant][index][spot] << FINE_BITS)
                                 + ranked_vector(centres, index, place));
    atomic_min(&scratch->best[1 + quadrant], best);
    if (quadrant == 0) {
        uint sad = 0;
        UNROLL for (int each = 0; each < 4; each++)
            sad += scratch->quadrant_sads[each][CENTRE_SB][spot];
        atomic_min(&scratch->best[0],
                   (sad << FINE_BITS) + ranked_vector(centres, CENTRE_SB, place));
    }
}

/* Searches the full-size pictures around up to MAX_CENTRES centres for each 32x32 quadrant, and
 * sums 8x8 SADs into every larger block. A work-group owns a superblock. propose_coarse must be
 * finished. */
__kernel GROUP_SIZE(PROPOSE_GROUP)
void propose_fine(const __global MotionJob *restrict jobs, Arena arena)
{
    __local FineScratch scratch;
    __local uint *best = scratch.best, *totals = scratch.totals;
    const __global MotionJob *job = OWN_JOB(jobs);
    const __global Geometry *geometry = &job->geometry;
    const __global pixel *source = IN_ARENA(pixel, arena, job->picture);
    const __global pixel *reference = IN_ARENA(pixel, arena, job->reference);
    __global SuperblockMotion *field = IN_ARENA(SuperblockMotion, arena, job->field);

    const int item = get_local_id(0), sb = get_group_id(0), stride = geometry->stride;
    const int quadrant = item / (WINDOW * WINDOW), spot = item % (WINDOW * WINDOW);
    const int2 at = raster_position(sb, geometry->sbs_wide);
    const int sb_offset = geometry->origin[0] + SB_SIZE * (at.y * stride + at.x);
    copy_source(&scratch, source + sb_offset, stride);
    if (item < NODES)
        best[item] = UINT_MAX;
    UNROLL for (int index = 0; index < MAX_CENTRES; index++)
        scratch.quadrant_sads[quadrant][index][spot] = 0;
    if (item < 3)
        totals[item] = 0;
    if (spot < MAX_CENTRES)
        scratch.centres[quadrant][spot] = fine_centre(job, arena, at, quadrant, spot);
    LOCAL_BARRIER();

    search_windows(&scratch, reference + sb_offset, stride, job->centres);
    LOCAL_BARRIER();

    choose_large_nodes(&scratch, job->centres);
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
        const int2 mv = scratch.centres[owner][position / (WINDOW * WINDOW)]
            + raster_position(position % (WINDOW * WINDOW), WINDOW) - WINDOW / 2;
        field[sb].proposal.mv[item] = pack_mv(mv * 8);
    }
    if (item == 0) {
        const ProposalSums sums = {totals[0], totals[1], totals[2]};
        field[sb].sums = sums;
    }
}

STATIC_ASSERT(totals_are_aligned, (sizeof(ProposalSums) + sizeof(Proposal)) % sizeof(ulong) == 0);

INLINE uint4 sums_of(const __global SuperblockMotion *motion)
{
    return (uint4)(motion->sums.moved, motion->sums.intra, motion->sums.best, 0);
}

/* Copies each job's motion field into its section of the sub-frames. A work-group owns a
 * superblock, and a work-item a vector. A sub-frame's first group also adds up its sums.
 * propose_fine must be finished. */
__kernel GROUP_SIZE(PACK_GROUP)
void pack_proposals(const __global MotionJob *restrict jobs, Arena arena,
                    const __global int *sub_frame_starts, __global uchar *sub_frame0,
                    __global uchar *sub_frame1, __global uchar *sub_frame2,
                    __global uchar *sub_frame3)
{
    __local uint4 item_sums[PACK_GROUP];
    const SubFramePlace place = sub_frame_place(sub_frame_starts);
    const __global SuperblockMotion *motion =
        IN_ARENA(SuperblockMotion, arena, OWN_JOB(jobs)->field) + place.sb;
    const int item = get_local_id(0), count = place.end - place.first, own = place.sb - place.first;
    const size_t section_bytes =
        sizeof(ProposalTotals) + count * (sizeof(ProposalSums) + sizeof(Proposal));
    __global uchar *section = SUB_FRAME_OF(place, sub_frame0, sub_frame1, sub_frame2, sub_frame3)
        + get_group_id(2) * section_bytes;
    __global ProposalSums *sums = (__global ProposalSums *)(section + sizeof(ProposalTotals));
    if (item < NODES)
        ((__global Proposal *)(sums + count))[own].mv[item] = motion->proposal.mv[item];
    if (item == 0)
        sums[own] = motion->sums;
    uint4 own_sums = 0;
    for (int each = item; each < (own ? 0 : count); each += PACK_GROUP)
        own_sums += sums_of(&motion[each]);
    item_sums[item] = own_sums;
    LOCAL_BARRIER();

    if (own + item == 0) {
        ulong4 total = 0;
        for (int each = 0; each < PACK_GROUP; each++)
            total += convert_ulong4(item_sums[each]);
        const ProposalTotals totals = {total.x, total.y, total.z};
        *(__global ProposalTotals *)section = totals;
    }
}
