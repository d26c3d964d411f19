/* The order of the stages, and the tasks that each falls into.
 *
 *     gather (slices) -> choose -> tokenise (slices) -> inherit -> model (parts)
 *         -> code (headers, rates and slices) -> assemble
 *
 * A stage's tasks may run at once. Choose takes frames in order, and so do inherit and model
 * together. The other stages run for any number of frames at once. */
#pragma once

#include "stages/model.h"
#include "stages/segmentation.h"

typedef enum { GATHER, CHOOSE, TOKENISE, INHERIT, MODEL, CODE, ASSEMBLE, FINISHED } Stage;

/* What passes from frame to frame. The two share nothing, and may be at different frames. */
typedef struct {
    StoredSegments segments;
    StoredContexts contexts;
} Stream;

int vp9w_task_count(const WriterFrame *frame, Stage stage);

/* Whether a frame cannot start `stage` while the frame before it is at `previous_stage`. */
bool vp9w_must_wait(Stage stage, Stage previous_stage);

void vp9w_run_task(Stream *stream, WriterFrame *frame, Stage stage, int task);
