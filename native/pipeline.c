#define _POSIX_C_SOURCE 200809L

#include "pipeline.h"

#include <sched.h>
#include <string.h>
#include <time.h>

#include "blocks.h"
#include "compressed_header.h"
#include "header.h"
#include "packet.h"
#include "rates.h"
#include "threads.h"
#include "tokenise.h"

enum { LINGER_NS = 200000, LOCK_TRIES = 200, NS_PER_SECOND = 1000000000 };

/* A superblock takes about as long to write as this many levels. A worker's share is counted in
 * levels too: a millisecond or two of work, or in a prompt pipeline a few wake-ups' worth. */
enum { LEVELS_PER_SB = 40, SHARE = 60000, PROMPT_SHARE = 4000 };

/* The lock is never held for long, and sleeping on it would cost a wake-up. */
static void lock(Pipeline *pipeline)
{
    for (int i = 0; i < LOCK_TRIES; i++)
        if (!pthread_mutex_trylock(&pipeline->lock))
            return;
    pthread_mutex_lock(&pipeline->lock);
}

static void unlock(Pipeline *pipeline) { pthread_mutex_unlock(&pipeline->lock); }

static void post_unlocked(Pipeline *pipeline, sem_t *semaphore)
{
    unlock(pipeline);
    sem_post(semaphore);
    lock(pipeline);
}

static void wait_unlocked(Pipeline *pipeline, sem_t *semaphore)
{
    unlock(pipeline);
    while (sem_wait(semaphore)) {} /* a signal interrupted it */
    lock(pipeline);
}

/* The jobs of the code stage. */
enum { HEADERS_JOB, RATES_JOB, FIRST_RUN_JOB };

static int job_count(const Progress *progress)
{
    const int runs = progress->frame->layout->run_count;
    const int counts[] = {
        [GATHER] = runs,       [PLAN] = 1,
        [TOKENISE] = runs,     [INHERIT] = 1,
        [MODEL] = MODEL_PARTS, [CODE] = FIRST_RUN_JOB + runs,
        [ASSEMBLE] = 1,        [FINISHED] = 0,
    };
    return counts[progress->stage];
}

static bool must_wait(Stage stage, Stage of_frame_before)
{
    return (stage == PLAN && of_frame_before <= PLAN) ||
           (stage == INHERIT && of_frame_before <= MODEL);
}

static int jobs_open(const Pipeline *pipeline, const Progress *progress)
{
    const Stage stage = progress->stage;
    if (progress > pipeline->queue && must_wait(stage, progress[-1].stage))
        return 0;
    const int running = progress->jobs_taken - progress->jobs_done;
    /* These are too short to be worth calling much help for, unless the help stays up. */
    const bool is_short = (stage == GATHER || stage == MODEL) && !pipeline->is_prompt;
    const int crew = is_short ? (progress->crew + 1) / 2 : progress->crew;
    return imin(job_count(progress) - progress->jobs_taken, crew - running);
}

static int all_jobs_open(const Pipeline *pipeline)
{
    int jobs = 0;
    for (int i = 0; i < pipeline->length; i++)
        jobs += jobs_open(pipeline, &pipeline->queue[i]);
    return jobs;
}

/* Whether a prompt frame will soon have jobs for more workers than are on their way. */
static bool is_worth_lingering(const Pipeline *pipeline)
{
    if (!pipeline->is_prompt || pipeline->length == 0)
        return false;
    const Progress *newest = &pipeline->queue[pipeline->length - 1];
    return newest->stage < CODE && pipeline->coming < newest->crew - 1;
}

static void run_code_job(Frame *frame, int job)
{
    if (job == HEADERS_JOB) {
        vp9w_write_compressed_header(frame);
        vp9w_write_uncompressed_header(frame);
    } else if (job == RATES_JOB) {
        vp9w_fill_rates(&frame->rates, frame->lookups, &frame->statistics, frame->header.altref_sign_bias);
    } else {
        vp9w_code_run(frame, &frame->runs[job - FIRST_RUN_JOB]);
    }
}

static void run_job(Stream *stream, Frame *frame, Stage stage, int job)
{
    if (stage == PLAN)
        vp9w_plan_frame(stream, frame);
    else if (stage == INHERIT)
        vp9w_inherit_model(stream, frame);
    else if (frame->fault.status)
        return;
    else if (stage == GATHER)
        vp9w_gather_blocks(frame, &frame->runs[job]);
    else if (stage == TOKENISE)
        vp9w_tokenise_run(frame, &frame->runs[job]);
    else if (stage == MODEL)
        vp9w_model_part(stream, frame, job);
    else if (stage == CODE)
        run_code_job(frame, job);
    else
        vp9w_assemble_packet(frame);
}

static void finish_job(Pipeline *pipeline, Frame *frame)
{
    Progress *progress = pipeline->queue;
    while (progress->frame != frame)
        progress++;
    if (++progress->jobs_done < job_count(progress))
        return;

    *progress = (Progress){.frame = frame, .stage = progress->stage + 1, .crew = progress->crew};
    pipeline->news++;
    if (pipeline->caller_waits && pipeline->queue[0].stage == FINISHED) {
        pipeline->caller_waits = false;
        unlock(pipeline);
        pthread_cond_signal(&pipeline->oldest_finished);
        lock(pipeline);
    }
}

/* A worker stays with the frame that is in its cache. Else the oldest goes first. */
static Progress *choose_frame(Pipeline *pipeline, const Frame *last)
{
    Progress *chosen = NULL;
    for (Progress *progress = pipeline->queue; progress < pipeline->queue + pipeline->length;
         progress++)
        if (jobs_open(pipeline, progress) && (!chosen || progress->frame == last))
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
static const Frame *do_next_job(Pipeline *pipeline, const Frame *last)
{
    Progress *progress = choose_frame(pipeline, last);
    Frame *frame = progress->frame;
    const Stage stage = progress->stage;
    const int job = progress->jobs_taken++;
    unlock(pipeline);
    const int64_t start = nanoseconds();
    run_job(pipeline->stream, frame, stage, job);
    const int64_t end = nanoseconds();
    lock(pipeline);
    frame->work_ns += end - start;
    finish_job(pipeline, frame);
    return frame;
}

static void call_worker(Pipeline *pipeline)
{
    pipeline->coming++;
    post_unlocked(pipeline, &pipeline->sleepers[--pipeline->sleeping]->alarm);
}

static void sleep_until_called(Pipeline *pipeline, Worker *worker)
{
    pipeline->sleepers[pipeline->sleeping++] = worker;
    wait_unlocked(pipeline, &worker->alarm);
    pipeline->coming--;
}

/* Waits awake for a moment, giving way to any other thread. Returns whether there is news. */
static bool linger(Pipeline *pipeline)
{
    const unsigned seen = pipeline->news;
    pipeline->coming++;
    unlock(pipeline);
    const int64_t deadline = nanoseconds() + LINGER_NS;
    while (pipeline->news == seen && nanoseconds() < deadline)
        sched_yield();
    lock(pipeline);
    pipeline->coming--;
    return pipeline->news != seen;
}

/* Workers that wake up join in calling the rest. Whoever ends a stage goes straight on. */
static void *work(void *argument)
{
    Worker *worker = argument;
    Pipeline *pipeline = worker->pipeline;
    const Frame *last = NULL;
    lock(pipeline);
    while (!pipeline->is_stopping) {
        const int jobs = all_jobs_open(pipeline);
        if (pipeline->sleeping && jobs > 1 + pipeline->coming)
            call_worker(pipeline);
        else if (jobs)
            last = do_next_job(pipeline, last);
        else if (!is_worth_lingering(pipeline) || !linger(pipeline))
            sleep_until_called(pipeline, worker);
    }
    unlock(pipeline);
    return NULL;
}

static bool start_worker(Pipeline *pipeline, Worker *worker)
{
    worker->pipeline = pipeline;
    if (sem_init(&worker->alarm, 0, 0))
        return false;
    if (vp9c_start_thread(&worker->thread, work, worker))
        return true;
    sem_destroy(&worker->alarm);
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

bool vp9w_start_pipeline(Pipeline *pipeline, Stream *stream, int threads, bool prompt)
{
    *pipeline =
        (Pipeline){.stream = stream, .is_prompt = prompt, .lock = PTHREAD_MUTEX_INITIALIZER};
    if (!init_condition(&pipeline->oldest_finished))
        return false;
    while (pipeline->thread_count < threads &&
           start_worker(pipeline, &pipeline->workers[pipeline->thread_count]))
        pipeline->thread_count++;
    if (pipeline->thread_count == threads)
        return true;
    vp9w_stop_pipeline(pipeline);
    return false;
}

void vp9w_stop_pipeline(Pipeline *pipeline)
{
    lock(pipeline);
    pipeline->is_stopping = true;
    pipeline->news++;
    while (pipeline->sleeping)
        call_worker(pipeline);
    unlock(pipeline);
    for (int i = 0; i < pipeline->thread_count; i++)
        pthread_join(pipeline->workers[i].thread, NULL);
    for (int i = 0; i < pipeline->thread_count; i++)
        sem_destroy(&pipeline->workers[i].alarm);
    pthread_cond_destroy(&pipeline->oldest_finished);
    pthread_mutex_destroy(&pipeline->lock);
}

static int crew_for(const Pipeline *pipeline, const Frame *frame)
{
    const size_t superblocks = (size_t)(frame->layout->sbs_wide * frame->layout->sbs_high);
    const size_t share = pipeline->is_prompt ? PROMPT_SHARE : SHARE;
    const size_t crew = 1 + (frame->level_count + superblocks * LEVELS_PER_SB) / share;
    return crew < MAX_THREADS ? (int)crew : MAX_THREADS;
}

void vp9w_push_frame(Pipeline *pipeline, Frame *frame)
{
    const Progress progress = {.frame = frame, .stage = GATHER, .crew = crew_for(pipeline, frame)};
    lock(pipeline);
    pipeline->queue[pipeline->length++] = progress;
    pipeline->news++;
    /* The caller's time is the scarcest, so it calls one worker at most. */
    if (pipeline->sleeping && !pipeline->coming)
        call_worker(pipeline);
    unlock(pipeline);
}

static struct timespec time_after(int64_t duration_ns)
{
    const int64_t ns = nanoseconds() + duration_ns % NS_PER_SECOND;
    return (struct timespec){.tv_sec = ns / NS_PER_SECOND + duration_ns / NS_PER_SECOND,
                             .tv_nsec = ns % NS_PER_SECOND};
}

/* Is called with the lock. Without a deadline it waits for as long as it takes. */
static void sleep_until_finished(Pipeline *pipeline, const struct timespec *deadline)
{
    pthread_cond_t *finished = &pipeline->oldest_finished;
    for (int error = 0; !error && pipeline->queue[0].stage != FINISHED;) {
        pipeline->caller_waits = true;
        error = deadline ? pthread_cond_timedwait(finished, &pipeline->lock, deadline)
                         : pthread_cond_wait(finished, &pipeline->lock);
    }
    pipeline->caller_waits = false;
}

bool vp9w_wait_for_oldest(Pipeline *pipeline, int64_t timeout_ns)
{
    lock(pipeline);
    if (timeout_ns > 0) {
        const struct timespec deadline = time_after(timeout_ns);
        sleep_until_finished(pipeline, &deadline);
    }
    const bool is_finished = pipeline->queue[0].stage == FINISHED;
    unlock(pipeline);
    return is_finished;
}

Frame *vp9w_pop_frame(Pipeline *pipeline)
{
    lock(pipeline);
    sleep_until_finished(pipeline, NULL);
    Frame *frame = pipeline->queue[0].frame;
    pipeline->length--;
    memmove(pipeline->queue, pipeline->queue + 1, (size_t)pipeline->length * sizeof(Progress));
    unlock(pipeline);
    return frame;
}
