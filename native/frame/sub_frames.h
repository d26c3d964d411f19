/* Where a frame's superblocks and levels lie in the caller's memory. */
#pragma once

#include "frame/layout.h"

/* One row of superblocks. */
typedef struct {
    const uint8_t *superblocks;
    const int16_t *levels; /* of the whole sub-frame */
    size_t level_count;
} SuperblockRow;

typedef struct {
    SuperblockRow rows[MAX_SBS];
    size_t level_count; /* roughly, and only to judge the work by */
} FrameInput;

static inline const Superblock *superblock_in(const SuperblockRow *row, const Layout *layout,
                                              int column)
{
    return (const Superblock *)(row->superblocks + (size_t)column * layout->superblock_bytes);
}

/* Checks that the sub-frames cover the picture, and notes where each superblock row lies. */
Status vp9w_locate_rows(FrameInput *input, const Layout *layout, const SubFrame *sub_frames,
                        size_t count);
