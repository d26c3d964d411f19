/* The threads that run the stages' tasks.
 *
 * A frame gets as many workers as its size calls for. A prompt scheduler gives it many, and since
 * waking one can take longer than a stage, they spin for a moment before and between the frame's
 * stages, as does the caller that waits for it. Otherwise it gets few, and none spins. With no
 * frame to work on or to expect, all sleep. */
#pragma once

#include <stdatomic.h>

#include "base/system.h"
#include "writer/tasks.h"

enum { MAX_THREADS = 64 };

typedef struct {
    WriterFrame *frame;
    Stage stage;
    int tasks_taken, tasks_done; /* of that stage */
    int max_workers;             /* at once */
} FrameProgress;

typedef struct {
    struct Scheduler *scheduler;
    Thread thread;
    Semaphore wake_up; /* it sleeps on this */
} Worker;

typedef struct Scheduler {
    Stream *stream;
    bool is_prompt;
    Worker workers[MAX_THREADS];
    int thread_count;
    Condition oldest_finished;
    atomic_uint stage_changes; /* changes whenever a frame enters a stage */

    Mutex lock;                            /* guards all below */
    FrameProgress queue[MAX_WRITER_DEPTH]; /* oldest first */
    int length;
    /* The workers that nobody has woken yet. The last has the warmest cache, and goes first. */
    Worker *sleepers[MAX_THREADS];
    int sleeping;
    int idle_awake; /* idle workers that will look for a task without being woken */
    int last_max_workers, expected_workers; /* of the frame before, and of one that is expected */
    bool caller_waits, is_stopping;
} Scheduler;

/* If this fails, there is nothing to stop. */
bool vp9w_start_scheduler(Scheduler *scheduler, Stream *stream, int threads, bool prompt);

/* Waits only for the tasks that are running. */
void vp9w_stop_scheduler(Scheduler *scheduler);

void vp9w_expect_frame(Scheduler *scheduler);

void vp9w_push_frame(Scheduler *scheduler, WriterFrame *frame);

/* Returns whether the oldest frame, of which there must be one, is finished. */
bool vp9w_wait_for_oldest(Scheduler *scheduler, int64_t timeout_ns);

/* Waits for the oldest frame, of which there must be one. */
WriterFrame *vp9w_pop_frame(Scheduler *scheduler);
