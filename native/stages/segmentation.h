/* Choosing the cheapest way to give each block with coefficients its quantiser. */
#pragma once

#include "frame/frame.h"

/* One superblock of the segment map: for each id, a bit for each unit that has it. */
typedef struct {
    uint64_t units[SEGMENTS];
} SegmentMasks;

/* What decoders remember of segmentation. */
typedef struct {
    SegmentMasks *map; /* superblocks in raster order */
    /* Whether a map was sent since the last reset. The zeros that a reset leaves are never used,
     * since FFmpeg can keep an older map in their place. */
    bool has_map;
    int16_t qindex_deltas[SEGMENTS];
} StoredSegments;

/* Chooses the frame's segmentation, settles the ids of its skipped blocks, and brings `stored` up
 * to date unless the frame is only measured. */
void vp9w_choose_segmentation(WriterFrame *frame, const Usage *usage, StoredSegments *stored);
