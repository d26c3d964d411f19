#include "writer/tasks.h"

#include "entropy/rates.h"
#include "stages/assemble.h"
#include "stages/choose.h"
#include "stages/code.h"
#include "stages/gather.h"
#include "stages/tokenise.h"
#include "syntax/compressed_header.h"
#include "syntax/uncompressed_header.h"

/* The tasks of the code stage. */
enum { HEADERS_TASK, RATES_TASK, FIRST_SLICE_TASK };

int vp9w_task_count(const WriterFrame *frame, Stage stage)
{
    const int slices = frame->layout->slice_count;
    const int counts[] = {
        [GATHER] = slices, [CHOOSE] = 1,          [TOKENISE] = slices,
        [INHERIT] = 1,     [MODEL] = MODEL_PARTS, [CODE] = FIRST_SLICE_TASK + slices,
        [ASSEMBLE] = 1,    [FINISHED] = 0,
    };
    return counts[stage];
}

bool vp9w_must_wait(Stage stage, Stage previous_stage)
{
    return (stage == CHOOSE && previous_stage <= CHOOSE) ||
           (stage == INHERIT && previous_stage <= MODEL);
}

static void run_code_task(WriterFrame *frame, int task)
{
    if (task == HEADERS_TASK) {
        vp9w_write_compressed_header(frame);
        vp9w_write_uncompressed_header(frame);
    } else if (task == RATES_TASK) {
        vp9w_fill_rates(&frame->rates, frame->tables, &frame->statistics,
                        frame->header.altref_sign_bias);
    } else {
        vp9w_code_slice(frame, frame->largest_first[task - FIRST_SLICE_TASK]);
    }
}

void vp9w_run_task(Stream *stream, WriterFrame *frame, Stage stage, int task)
{
    if (stage == CHOOSE)
        vp9w_make_choices(&stream->segments, frame);
    else if (stage == INHERIT)
        vp9w_inherit_model(&stream->contexts, frame);
    else if (frame->fault.status)
        return;
    else if (stage == GATHER)
        vp9w_gather_blocks(frame, &frame->slices[task]);
    else if (stage == TOKENISE)
        vp9w_tokenise_slice(frame, frame->largest_first[task]);
    else if (stage == MODEL)
        vp9w_model_part(&stream->contexts, frame, task);
    else if (stage == CODE)
        run_code_task(frame, task);
    else
        vp9w_assemble_packet(frame);
}
