/* Hands a frame's results over to the writer. */

#include "base/arena.h"
#include "base/blocks.h"
#include "base/frame.h"
#include "base/pixel.h"
#include "base/platform.h"
#include "base/sub_frames.h"
#include "shared/kernel_records.h"

#define ITEM_CELLS (SB_CELLS / PACK_GROUP)

/* Copies blocks and levels into their sub-frame. Dimension 2 counts the frames that share it: the
 * records of all come first, and then the levels of all. From a frame's own records on, that is
 * the layout of bitstream_records.h, with a gap before its first level.
 *
 * A work-group owns a superblock, and a work-item counts ITEM_CELLS of its cells. settle must be
 * finished. */
__kernel GROUP_SIZE(PACK_GROUP)
void pack(FramePointer restrict jobs, Arena arena, int first_job,
          const __global int *sub_frame_starts,
          __global Superblock *sub_frame0, __global Superblock *sub_frame1,
          __global Superblock *sub_frame2, __global Superblock *sub_frame3)
{
    __local uint first_level, estimated_bits;
    __local ushort item_levels[PACK_GROUP], starts[SB_CELLS];
    FramePointer first_frame = &jobs[first_job];
    FramePointer frame = OWN_JOB(first_frame);
    const __global Analysis *analyses = IN_ARENA(Analysis, arena, frame->workspace.analyses);
    const __global Block *blocks = IN_ARENA(Block, arena, frame->workspace.blocks);
    const __global quantised *levels = IN_ARENA(quantised, arena, frame->workspace.levels);

    const SubFramePlace place = sub_frame_place(sub_frame_starts);
    const int item = get_local_id(0), sb = place.sb;
    const size_t record_bytes = (size_t)(place.end - place.first) * SUPERBLOCK_BYTES;
    __global uchar *records = get_group_id(2) * record_bytes
        + (__global uchar *)SUB_FRAME_OF(place, sub_frame0, sub_frame1, sub_frame2, sub_frame3);
    const __global Analysis *analysis = &analyses[sb];
    __global Superblock *out =
        (__global Superblock *)(records + (sb - place.first) * SUPERBLOCK_BYTES);
    uint own_starts[ITEM_CELLS], own_levels = 0;
    UNROLL for (int i = 0; i < ITEM_CELLS; i++) {
        const ushort eob = analysis->eobs[ITEM_CELLS * item + i];
        out->eobs[ITEM_CELLS * item + i] = eob;
        own_starts[i] = own_levels;
        own_levels += eob;
    }
    item_levels[item] = own_levels;
    if (item == 0) {
        first_level = (get_num_groups(2) - 1 - get_group_id(2)) * record_bytes / sizeof(quantised);
        estimated_bits = 0;
    }
    LOCAL_BARRIER();

    for (FramePointer other = first_frame; other < frame; other++) {
        const __global Analysis *its = IN_ARENA(Analysis, arena, other->workspace.analyses);
        for (int each = place.first + item; each < place.end; each += PACK_GROUP)
            atomic_add(&first_level, its[each].level_count);
    }
    for (int earlier = place.first + item; earlier < sb; earlier += PACK_GROUP) {
        atomic_add(&first_level, analyses[earlier].level_count);
        atomic_add(&estimated_bits, analyses[earlier].estimated_bits);
    }
    uint start = 0;
    for (int other = 0; other < item && analysis->level_count; other++)
        start += item_levels[other];
    UNROLL for (int i = 0; i < ITEM_CELLS; i++)
        starts[ITEM_CELLS * item + i] = start + own_starts[i];
    const int2 unit = sb_position(frame, sb) * SB_UNITS + raster_position(item, SB_UNITS);
    if (item < UNITS_PER_SB && is_within(unit, grid_units(frame)))
        out->blocks[item] = blocks[unit_index(frame, unit)];
    LOCAL_BARRIER();

    __global quantised *packed = (__global quantised *)(records + record_bytes) + first_level;
    for (int index = item; index < analysis->level_count; index += PACK_GROUP) {
        int cell = 0;
        for (int step = SB_CELLS > 512 ? 512 : 256; step; step /= 2)
            if (cell + step < SB_CELLS && starts[cell + step] <= index)
                cell += step;
        packed[index] = levels[(size_t)sb * SB_SAMPLES + 16 * cell + index - starts[cell]];
    }
    if (item == 0) {
        out->first_level = first_level;
        out->filter_level = filter_level(frame, arena);
        out->levels_so_far = first_level + analysis->level_count;
        out->estimated_bits_so_far = estimated_bits + analysis->estimated_bits;
    }
}
