#define _POSIX_C_SOURCE 200809L

#include "writer/scheduler.h"

#include <sched.h>
#include <string.h>
#include <time.h>

#include "base/threads.h"

enum { SPIN_NS = 200000, LOCK_TRIES = 200, NS_PER_SECOND = 1000000000 };

/* A superblock takes about as long to write as this many levels. A worker's share is counted in
 * levels too: a millisecond or two of work, or in a prompt scheduler a few wake-ups' worth. */
enum { LEVELS_PER_SB = 40, LEVELS_PER_WORKER = 60000, PROMPT_LEVELS_PER_WORKER = 4000 };

/* The lock is never held for long, and sleeping on it would cost a wake-up. */
static void lock(Scheduler *scheduler)
{
    for (int i = 0; i < LOCK_TRIES; i++)
        if (!pthread_mutex_trylock(&scheduler->lock))
            return;
    pthread_mutex_lock(&scheduler->lock);
}

static void unlock(Scheduler *scheduler) { pthread_mutex_unlock(&scheduler->lock); }

static void post_unlocked(Scheduler *scheduler, sem_t *semaphore)
{
    unlock(scheduler);
    sem_post(semaphore);
    lock(scheduler);
}

static void wait_unlocked(Scheduler *scheduler, sem_t *semaphore)
{
    unlock(scheduler);
    while (sem_wait(semaphore)) {} /* a signal interrupted it */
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
        pthread_cond_signal(&scheduler->oldest_finished);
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

static int64_t nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

/* Returns the frame that it worked on. */
static const WriterFrame *do_next_task(Scheduler *scheduler, const WriterFrame *last)
{
    FrameProgress *progress = next_frame_for(scheduler, last);
    WriterFrame *frame = progress->frame;
    const Stage stage = progress->stage;
    const int task = progress->tasks_taken++;
    unlock(scheduler);
    const int64_t start = nanoseconds();
    vp9w_run_task(scheduler->stream, frame, stage, task);
    const int64_t end = nanoseconds();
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
    while (scheduler->stage_changes == seen && nanoseconds() < deadline)
        sched_yield();
    lock(scheduler);
    return scheduler->stage_changes != seen;
}

/* A worker's wait between stages. A frame that does not come in time is expected no longer. */
static bool spin(Scheduler *scheduler)
{
    scheduler->idle_awake++;
    const bool has_news = spin_until(scheduler, nanoseconds() + SPIN_NS);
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
    if (sem_init(&worker->wake_up, 0, 0))
        return false;
    if (vp9c_start_thread(&worker->thread, run_worker, worker))
        return true;
    sem_destroy(&worker->wake_up);
    return false;
}

/* Its deadlines are on the clock of nanoseconds(), which nobody can set. */
static bool init_condition(pthread_cond_t *condition)
{
    pthread_condattr_t attributes;
    if (pthread_condattr_init(&attributes))
        return false;
    const bool is_made = !pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC) &&
                         !pthread_cond_init(condition, &attributes);
    pthread_condattr_destroy(&attributes);
    return is_made;
}

bool vp9w_start_scheduler(Scheduler *scheduler, Stream *stream, int threads, bool prompt)
{
    *scheduler =
        (Scheduler){.stream = stream, .is_prompt = prompt, .lock = PTHREAD_MUTEX_INITIALIZER};
    if (!init_condition(&scheduler->oldest_finished))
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
        pthread_join(scheduler->workers[i].thread, NULL);
    for (int i = 0; i < scheduler->thread_count; i++)
        sem_destroy(&scheduler->workers[i].wake_up);
    pthread_cond_destroy(&scheduler->oldest_finished);
    pthread_mutex_destroy(&scheduler->lock);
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

static struct timespec time_after(int64_t duration_ns)
{
    const int64_t ns = nanoseconds() + duration_ns % NS_PER_SECOND;
    return (struct timespec){.tv_sec = ns / NS_PER_SECOND + duration_ns / NS_PER_SECOND,
                             .tv_nsec = ns % NS_PER_SECOND};
}

/* Is called with the lock. Without a deadline it waits for as long as it takes. */
static void sleep_until_finished(Scheduler *scheduler, const struct timespec *deadline)
{
    pthread_cond_t *finished = &scheduler->oldest_finished;
    for (int error = 0; !error && scheduler->queue[0].stage != FINISHED;) {
        scheduler->caller_waits = true;
        error = deadline ? pthread_cond_timedwait(finished, &scheduler->lock, deadline)
                         : pthread_cond_wait(finished, &scheduler->lock);
    }
    scheduler->caller_waits = false;
}

bool vp9w_wait_for_oldest(Scheduler *scheduler, int64_t timeout_ns)
{
    lock(scheduler);
    if (timeout_ns > 0 && scheduler->is_prompt) {
        const int64_t deadline = nanoseconds() + timeout_ns;
        while (scheduler->queue[0].stage != FINISHED && spin_until(scheduler, deadline)) {}
    } else if (timeout_ns > 0) {
        const struct timespec deadline = time_after(timeout_ns);
        sleep_until_finished(scheduler, &deadline);
    }
    const bool is_finished = scheduler->queue[0].stage == FINISHED;
    unlock(scheduler);
    return is_finished;
}

WriterFrame *vp9w_pop_frame(Scheduler *scheduler)
{
    lock(scheduler);
    sleep_until_finished(scheduler, NULL);
    WriterFrame *frame = scheduler->queue[0].frame;
    scheduler->length--;
    memmove(scheduler->queue, scheduler->queue + 1,
            (size_t)scheduler->length * sizeof(FrameProgress));
    unlock(scheduler);
    return frame;
}
