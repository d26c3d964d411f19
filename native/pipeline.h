/* The threads that take frames through the stages.
 *
 *     gather (runs) -> plan -> tokenise (runs) -> inherit -> model (parts)
 *         -> code (headers, rates and runs) -> assemble
 *
 * Plan takes frames in order, and so do inherit and model together. The other stages run for any
 * number of frames at once.
 *
 * A frame gets as many workers as its size calls for. A prompt pipeline gives it many, and since
 * waking one can take longer than a stage, they stay up for a moment while the frame has more for
 * them. Otherwise it gets few, and none waits awake. With no frame to work on they sleep. */
#pragma once

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>

#include "frame.h"
#include "stream.h"

enum { MAX_THREADS = 64 };

typedef enum { GATHER, PLAN, TOKENISE, INHERIT, MODEL, CODE, ASSEMBLE, FINISHED } Stage;

typedef struct {
    Frame *frame;
    Stage stage;
    int jobs_taken, jobs_done; /* of that stage */
    int crew;                  /* the most workers that it may have at once */
} Progress;

typedef struct {
    struct Pipeline *pipeline;
    pthread_t thread;
    sem_t alarm; /* it sleeps on this */
} Worker;

typedef struct Pipeline {
    Stream *stream;
    bool is_prompt;
    Worker workers[MAX_THREADS];
    int thread_count;
    pthread_cond_t oldest_finished;
    atomic_uint news; /* changes whenever a frame enters a stage */

    pthread_mutex_t lock;      /* guards all below */
    Progress queue[MAX_WRITER_DEPTH]; /* oldest first */
    int length;
    /* The workers that nobody has called yet. The last has the warmest cache, and goes first. */
    Worker *sleepers[MAX_THREADS];
    int sleeping;
    int coming; /* idle workers that will look for a job without being called again */
    bool caller_waits, is_stopping;
} Pipeline;

/* If this fails, there is nothing to stop. */
bool vp9w_start_pipeline(Pipeline *pipeline, Stream *stream, int threads, bool prompt);

/* Waits only for the jobs that are running. */
void vp9w_stop_pipeline(Pipeline *pipeline);

void vp9w_push_frame(Pipeline *pipeline, Frame *frame);

/* Returns whether the oldest frame, of which there must be one, is finished. */
bool vp9w_wait_for_oldest(Pipeline *pipeline, int64_t timeout_ns);

/* Waits for the oldest frame, of which there must be one. */
Frame *vp9w_pop_frame(Pipeline *pipeline);
