#include "host_io/sharing.h"

#include "base/system.h"
#include "base/util.h"

enum {
    LEAST_WORKERS = 4,
    MOST_WORKERS = 7,
    WORKER_BYTES = 3 << 20, /* a longer job gets a worker for each such share */
    IDLE_SECONDS = 1,
    BYTES_AT_ONCE = 128 << 10,
    LEAST_SHARED_BYTES = 1 << 20, /* a shorter job takes no longer than waking the workers */
    SPIN_NS = 200000, /* a worker's last bytes take less than this, unless a disk holds them up */
};

typedef struct {
    Move *move;
    const void *job;
    size_t bytes, taken, done;
    uint32_t flags;
} Progress;

static bool has_condition;
static Mutex lock = UNLOCKED; /* guards these, and every `Progress` */
static Condition is_shared;
static Progress *shared; /* has bytes that nobody has taken */
static int workers;

/* Is called with the lock, and drops it meanwhile. */
static void move_some(Progress *progress)
{
    const size_t start = progress->taken, end = smaller(start + BYTES_AT_ONCE, progress->bytes);
    progress->taken = end;
    if (end == progress->bytes && shared == progress)
        shared = NULL;
    vp9c_unlock(&lock);
    const uint32_t flags = progress->move(progress->job, start, end);
    vp9c_spin_then_lock(&lock);
    progress->flags |= flags;
    progress->done += end - start;
}

/* Is called with the lock. Returns false if the time ran out. */
static bool wait_for_work(void)
{
    const int64_t deadline = vp9c_nanoseconds() + (int64_t)IDLE_SECONDS * NS_PER_SECOND;
    return vp9c_wait_until(&is_shared, &lock, deadline);
}

static void *work(void *unused)
{
    vp9c_lock(&lock);
    do {
        while (shared)
            move_some(shared);
    } while (wait_for_work());
    workers--;
    vp9c_unlock(&lock);
    return unused;
}

/* Should a worker fail to start, or have another job, the caller does its part. */
static void share(Progress *progress)
{
    const size_t shares = smaller(progress->bytes / WORKER_BYTES, MOST_WORKERS);
    const int wanted = imax((int)shares, LEAST_WORKERS);
    vp9c_lock(&lock);
    for (Thread thread; workers < wanted && vp9c_start_thread(&thread, work, NULL); workers++)
        vp9c_detach_thread(thread);
    if (!shared)
        shared = progress;
    vp9c_unlock(&lock);
    vp9c_wake_all(&is_shared);
}

/* Is called with the lock. */
static void await_workers(const Progress *progress)
{
    const int64_t spin_end = vp9c_nanoseconds() + SPIN_NS;
    while (progress->done < progress->bytes) {
        const int64_t now = vp9c_nanoseconds();
        if (now > spin_end) {
            vp9c_wait_until(&is_shared, &lock, now + SPIN_NS);
        } else {
            vp9c_unlock(&lock);
            vp9c_yield();
            vp9c_spin_then_lock(&lock);
        }
    }
}

static void init_condition(void) { has_condition = vp9c_init_condition(&is_shared); }

uint32_t vp9c_share(Move *move, const void *job, size_t bytes)
{
    static Once once = NOT_YET;
    vp9c_once(&once, init_condition);
    if (bytes < LEAST_SHARED_BYTES || !has_condition)
        return move(job, 0, bytes);
    Progress progress = {.move = move, .job = job, .bytes = bytes};
    share(&progress);
    vp9c_spin_then_lock(&lock);
    while (progress.taken < bytes)
        move_some(&progress);
    await_workers(&progress);
    vp9c_unlock(&lock);
    return progress.flags;
}
