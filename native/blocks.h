/* Reading the blocks out of the sub-frames. */
#pragma once

#include "frame.h"

/* Checks that the sub-frames cover the picture, and notes where each superblock row lies. */
Status vp9w_locate_rows(Frame *frame, const SubFrame *sub_frames, size_t sub_frame_count);

/* Checks the run's blocks, and lists them in coding order. Levels are checked as they are read. */
void vp9w_gather_blocks(Frame *frame, Run *run);
