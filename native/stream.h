/* The steps that carry state from frame to frame, and so take frames one at a time, in order.
 * Planning shares no state with the other two, and may be at a later frame than they are. */
#pragma once

#include "frame.h"
#include "segments.h"

typedef struct {
    StoredSegments segments; /* vp9w_plan_frame's alone */

    bool has_key_frame, follows_key;
    FrameContext contexts[FRAME_CONTEXTS]; /* as decoders hold them */
    /* The same, but adapted by every frame and reset by key frames alone. They follow the real
     * statistics even where the format does not adapt. */
    FrameContext statistics[FRAME_CONTEXTS];
} Stream;

/* Makes the frame-wide choices, once the blocks are gathered. */
void vp9w_plan_frame(Stream *stream, Frame *frame);

/* Hands the frame the probabilities that it starts from, once it is tokenised and the frame before
 * is modelled. It must see failed frames too. After this, the frame cannot fail. */
void vp9w_inherit_model(Stream *stream, Frame *frame);

/* Settles one part of the frame's probabilities, spells its symbols, and adapts it for later
 * frames. A frame's parts may run at once. */
void vp9w_model_part(Stream *stream, Frame *frame, int part);
