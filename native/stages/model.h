/* The inherit and model stages, which carry the probabilities from frame to frame. Together they
 * take one frame at a time, in order. */
#pragma once

#include "frame/frame.h"

typedef struct {
    bool has_key_frame, follows_key;
    FrameContext contexts[FRAME_CONTEXTS]; /* as decoders hold them */
    /* The same, but adapted by every frame and reset by key frames alone. They follow the real
     * statistics even where the format does not adapt. */
    FrameContext statistics[FRAME_CONTEXTS];
} StoredContexts;

/* Hands the frame the probabilities that it starts from, once it is tokenised and the frame before
 * is modelled. It must see failed frames too. After this, the frame cannot fail. */
void vp9w_inherit_model(StoredContexts *stored, WriterFrame *frame);

/* Settles one part of the frame's probabilities, resolves its symbols into bools, and adapts it for
 * later frames. A frame's parts may run at once. */
void vp9w_model_part(StoredContexts *stored, WriterFrame *frame, int part);
