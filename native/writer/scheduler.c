#include "writer/scheduler.h"

#include <string.h>

enum { SPIN_NS = 200000 };

/* A superblock takes about as long to write as this many levels. A worker's share is counted in
 * levels too: a millisecond or two of work, or in a prompt scheduler a few wake-ups' worth. */
enum { LEVELS_PER_SB = 40, LEVELS_PER_WORKER = 60000, PROMPT_LEVELS_PER_WORKER = 4000 };

static void lock(Scheduler *scheduler) { vp9c_spin_then_lock(&scheduler->lock); }
static void unlock(Scheduler *scheduler) { vp9c_unlock(&scheduler->lock); }

static void post_unlocked(Scheduler *scheduler, Semaphore *semaphore)
{
    unlock(scheduler);
    vp9c_post(semaphore);
    lock(scheduler);
}

static void wait_unlocked(Scheduler *scheduler, Semaphore *semaphore)
{
    unlock(scheduler);
    vp9c_await_post(semaphore);
    lock(scheduler);
}

static int open_tasks(const Scheduler *scheduler, const FrameProgress *progress)
{
    const Stage stage = progress->stage;
    if (progress > scheduler->queue && vp9w_must_wait(stage, progress[-1].stage))
        return 0;
    const int running = progress->tasks_taken - progress->tasks_done;
    /* These stages are too short to wake many workers for, unless they then stay awake. */
    const bool is_short = (stage == GATHER || stage == MODEL) && !scheduler->is_prompt;
    const int max_workers = is_short ? (progress->max_workers + 1) / 2 : progress->max_workers;
    return imin(vp9w_task_count(progress->frame, progress->stage) - progress->tasks_taken,
                max_workers - running);
}

static int all_open_tasks(const Scheduler *scheduler)
{
    int tasks = 0;
    for (int i = 0; i < scheduler->length; i++)
        tasks += open_tasks(scheduler, &scheduler->queue[i]);
    return tasks;
}

/* Whether a prompt frame will soon have tasks for more workers than are awake. */
static bool is_worth_spinning(const Scheduler *scheduler)
{
    if (!scheduler->is_prompt || scheduler->length == 0)
        return scheduler->idle_awake < scheduler->expected_workers;
    const FrameProgress *newest = &scheduler->queue[scheduler->length - 1];
    return newest->stage < CODE && scheduler->idle_awake < newest->max_workers - 1;
}

static void finish_task(Scheduler *scheduler, WriterFrame *frame)
{
    FrameProgress *progress = scheduler->queue;
    while (progress->frame != frame)
        progress++;
    if (++progress->tasks_done < vp9w_task_count(progress->frame, progress->stage))
        return;

    *progress = (FrameProgress){
        .frame = frame, .stage = progress->stage + 1, .max_workers = progress->max_workers};
    scheduler->stage_changes++;
    if (scheduler->caller_waits && scheduler->queue[0].stage == FINISHED) {
        scheduler->caller_waits = false;
        unlock(scheduler);
        vp9c_wake_all(&scheduler->oldest_finished);
        lock(scheduler);
    }
}

/* A worker stays with the frame that is in its cache. Else the oldest goes first. */
static FrameProgress *next_frame_for(Scheduler *scheduler, const WriterFrame *last)
{
    FrameProgress *chosen = NULL;
    for (FrameProgress *progress = scheduler->queue;
         progress < scheduler->queue + scheduler->length; progress++)
        if (open_tasks(scheduler, progress) && (!chosen || progress->frame == last))
            chosen = progress;
    return chosen;
}

/* Returns the frame that it worked on. */
static const WriterFrame *do_next_task(Scheduler *scheduler, const WriterFrame *last)
{
    FrameProgress *progress = next_frame_for(scheduler, last);
    WriterFrame *frame = progress->frame;
    const Stage stage = progress->stage;
    const int task = progress->tasks_taken++;
    unlock(scheduler);
    const int64_t start = vp9c_nanoseconds();
    vp9w_run_task(scheduler->stream, frame, stage, task);
    const int64_t end = vp9c_nanoseconds();
    lock(scheduler);
    frame->work_ns += end - start;
    finish_task(scheduler, frame);
    return frame;
}

static void wake_worker(Scheduler *scheduler)
{
    scheduler->idle_awake++;
    post_unlocked(scheduler, &scheduler->sleepers[--scheduler->sleeping]->wake_up);
}

static void sleep_until_woken(Scheduler *scheduler, Worker *worker)
{
    scheduler->sleepers[scheduler->sleeping++] = worker;
    wait_unlocked(scheduler, &worker->wake_up);
    scheduler->idle_awake--;
}

/* Waits awake, giving way to any other thread. Returns whether any frame has changed stage. */
static bool spin_until(Scheduler *scheduler, int64_t deadline)
{
    const unsigned seen = scheduler->stage_changes;
    unlock(scheduler);
    while (scheduler->stage_changes == seen && vp9c_nanoseconds() < deadline)
        vp9c_yield();
    lock(scheduler);
    return scheduler->stage_changes != seen;
}

/* A worker's wait between stages. A frame that does not come in time is expected no longer. */
static bool spin(Scheduler *scheduler)
{
    scheduler->idle_awake++;
    const bool has_news = spin_until(scheduler, vp9c_nanoseconds() + SPIN_NS);
    scheduler->idle_awake--;
    if (!has_news)
        scheduler->expected_workers = 0;
    return has_news;
}

/* A worker wakes others while there are more tasks than workers awake, then takes one itself. */
static void *run_worker(void *argument)
{
    Worker *worker = argument;
    Scheduler *scheduler = worker->scheduler;
    const WriterFrame *last = NULL;
    lock(scheduler);
    while (!scheduler->is_stopping) {
        const int tasks = all_open_tasks(scheduler);
        const int wanted = imax(tasks, scheduler->expected_workers);
        if (scheduler->sleeping && wanted > 1 + scheduler->idle_awake)
            wake_worker(scheduler);
        else if (tasks)
            last = do_next_task(scheduler, last);
        else if (!is_worth_spinning(scheduler) || !spin(scheduler))
            sleep_until_woken(scheduler, worker);
    }
    unlock(scheduler);
    return NULL;
}

static bool start_worker(Scheduler *scheduler, Worker *worker)
{
    worker->scheduler = scheduler;
    if (!vp9c_init_semaphore(&worker->wake_up))
        return false;
    if (vp9c_start_thread(&worker->thread, run_worker, worker))
        return true;
    vp9c_destroy_semaphore(&worker->wake_up);
    return false;
}

bool vp9w_start_scheduler(Scheduler *scheduler, Stream *stream, int threads, bool prompt)
{
    *scheduler = (Scheduler){.stream = stream, .is_prompt = prompt, .lock = UNLOCKED};
    if (!vp9c_init_condition(&scheduler->oldest_finished))
        return false;
    while (scheduler->thread_count < threads &&
           start_worker(scheduler, &scheduler->workers[scheduler->thread_count]))
        scheduler->thread_count++;
    if (scheduler->thread_count == threads)
        return true;
    vp9w_stop_scheduler(scheduler);
    return false;
}

void vp9w_stop_scheduler(Scheduler *scheduler)
{
    lock(scheduler);
    scheduler->is_stopping = true;
    scheduler->stage_changes++;
    while (scheduler->sleeping)
        wake_worker(scheduler);
    unlock(scheduler);
    for (int i = 0; i < scheduler->thread_count; i++)
        vp9c_join_thread(scheduler->workers[i].thread);
    for (int i = 0; i < scheduler->thread_count; i++)
        vp9c_destroy_semaphore(&scheduler->workers[i].wake_up);
    vp9c_destroy_condition(&scheduler->oldest_finished);
    vp9c_destroy_mutex(&scheduler->lock);
}

static int max_workers_for(const Scheduler *scheduler, const WriterFrame *frame)
{
    const size_t superblocks = superblock_count(frame->layout);
    const size_t share = scheduler->is_prompt ? PROMPT_LEVELS_PER_WORKER : LEVELS_PER_WORKER;
    const size_t max_workers = 1 + (frame->input.level_count + superblocks * LEVELS_PER_SB) / share;
    return max_workers < MAX_THREADS ? (int)max_workers : MAX_THREADS;
}

/* The caller's time is the scarcest, so it wakes one worker at most. */
static void wake_first_worker(Scheduler *scheduler)
{
    if (scheduler->sleeping && !scheduler->idle_awake)
        wake_worker(scheduler);
}

void vp9w_expect_frame(Scheduler *scheduler)
{
    lock(scheduler);
    if (scheduler->is_prompt && scheduler->length == 0) {
        scheduler->expected_workers = scheduler->last_max_workers;
        wake_first_worker(scheduler);
    }
    unlock(scheduler);
}

void vp9w_push_frame(Scheduler *scheduler, WriterFrame *frame)
{
    const FrameProgress progress = {
        .frame = frame, .stage = GATHER, .max_workers = max_workers_for(scheduler, frame)};
    lock(scheduler);
    scheduler->queue[scheduler->length++] = progress;
    scheduler->stage_changes++;
    scheduler->last_max_workers = progress.max_workers;
    scheduler->expected_workers = 0;
    wake_first_worker(scheduler);
    unlock(scheduler);
}

/* Is called with the lock. */
static void sleep_until_finished(Scheduler *scheduler, int64_t deadline)
{
    for (bool has_time = true; has_time && scheduler->queue[0].stage != FINISHED;) {
        scheduler->caller_waits = true;
        has_time = vp9c_wait_until(&scheduler->oldest_finished, &scheduler->lock, deadline);
    }
    scheduler->caller_waits = false;
}

static int64_t time_after(int64_t duration_ns)
{
    const int64_t now = vp9c_nanoseconds();
    return duration_ns < NO_DEADLINE - now ? now + duration_ns : NO_DEADLINE;
}

bool vp9w_wait_for_oldest(Scheduler *scheduler, int64_t timeout_ns)
{
    lock(scheduler);
    if (timeout_ns > 0 && scheduler->is_prompt) {
        const int64_t deadline = time_after(timeout_ns);
        while (scheduler->queue[0].stage != FINISHED && spin_until(scheduler, deadline)) {}
    } else if (timeout_ns > 0) {
        sleep_until_finished(scheduler, time_after(timeout_ns));
    }
    const bool is_finished = scheduler->queue[0].stage == FINISHED;
    unlock(scheduler);
    return is_finished;
}

WriterFrame *vp9w_pop_frame(Scheduler *scheduler)
{
    lock(scheduler);
    sleep_until_finished(scheduler, NO_DEADLINE);
    WriterFrame *frame = scheduler->queue[0].frame;
    scheduler->length--;
    memmove(scheduler->queue, scheduler->queue + 1,
            (size_t)scheduler->length * sizeof(FrameProgress));
    unlock(scheduler);
    return frame;
}
