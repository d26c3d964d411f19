/* The two steps that carry state from frame to frame, and so take frames one at a time, in order.
 * They share no state, and may run at once for different frames. */
#pragma once

#include "frame.h"
#include "header.h"
#include "segments.h"

typedef struct {
    StoredSegments segments; /* vp9w_plan_frame's; the rest is vp9w_model_frame's */

    bool has_key_frame, follows_key;
    FrameContext contexts[FRAME_CONTEXTS]; /* as decoders hold them */
    /* The same, but adapted by every frame and reset by key frames alone. They follow the real
     * statistics even where the format does not adapt. */
    FrameContext statistics[FRAME_CONTEXTS];

    /* Working space. The symbols' counts are 0 between frames. */
    SymbolCounts symbol_counts;
    Tally tallies[SYMBOLS];
    Counts counts;
    Chance chances[2 * sizeof(Model)];
} Stream;

/* Makes the frame-wide choices, once the blocks are gathered. */
void vp9w_plan_frame(Stream *stream, Frame *frame);

/* Settles the frame's probabilities, writes its headers and adapts, once its symbols are counted.
 * It must see failed frames too. */
void vp9w_model_frame(Stream *stream, Frame *frame);
