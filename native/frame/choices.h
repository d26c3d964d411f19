/* The frame-wide choices that change no pixel. */
#pragma once

#include "entropy/probabilities.h"

typedef enum { SINGLE_REFERENCE, COMPOUND_REFERENCE, REFERENCE_MODE_SELECT } ReferenceMode;

typedef struct {
    bool enabled, update_map, temporal, update_data;
    int16_t qindex_deltas[SEGMENTS];
    SegmentProbabilities probabilities;
} Segmentation;

typedef struct {
    bool switchable_filter;
    int filter; /* the only one, or else the commonest */
    ReferenceMode reference_mode;
    Segmentation segmentation;
} FrameChoices;
