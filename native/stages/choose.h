/* The choose stage: the frame-wide choices that change no pixel. It takes frames in order. */
#pragma once

#include "frame/frame.h"
#include "stages/segmentation.h"

/* The frame's blocks must be gathered. */
void vp9w_make_choices(StoredSegments *segments, WriterFrame *frame);
