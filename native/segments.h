/* Choosing the cheapest way to give each block with coefficients its quantiser. */
#pragma once

#include "frame.h"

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

/* Fills the frame's plan of segmentation, settles the ids of its skipped blocks, and brings
 * `stored` up to date unless the frame is a trial. */
void vp9w_plan_segments(Frame *frame, const Usage *usage, StoredSegments *stored);

/* Writes the id of a block, in a frame that updates the map. */
Symbol *vp9w_put_segment(Symbol *out, const Frame *frame, const CodedBlock *coded,
                         const CodedBlock *above, const CodedBlock *left);
