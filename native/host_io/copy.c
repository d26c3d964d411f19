#define _POSIX_C_SOURCE 200809L

#include <pthread.h>
#include <sched.h>
#include <string.h>
#include <time.h>

#include "api/copy.h"
#include "base/threads.h"
#include "base/util.h"

enum {
    WORKERS = 2,
    IDLE_SECONDS = 1,
    BYTES_AT_ONCE = 128 << 10,
    LEAST_SHARED_BYTES = 1 << 20, /* a shorter copy takes no longer than waking the workers */
};

typedef struct {
    const Copy *copy;
    size_t taken, done;
} Progress;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards these, and every `Progress` */
static pthread_cond_t is_shared = PTHREAD_COND_INITIALIZER;
static Progress *shared; /* has bytes that nobody has taken */
static int workers;

static void copy_range(const Copy *copy, size_t next, size_t end)
{
    size_t start = 0;
    for (const Rows *rows = copy->parts; next < end; rows++) {
        const size_t stop = start + rows->count * rows->bytes;
        while (next < smaller(stop, end)) {
            const size_t row = (next - start) / rows->bytes, column = (next - start) % rows->bytes;
            const size_t length = smaller(rows->bytes - column, end - next);
            const uint8_t *source = rows->first + (ptrdiff_t)row * rows->stride + column;
            memcpy(copy->target + next, source, length);
            next += length;
        }
        start = stop;
    }
}

/* Is called with the lock, and drops it meanwhile. */
static void copy_some(Progress *progress)
{
    const Copy *copy = progress->copy;
    const size_t start = progress->taken, end = smaller(start + BYTES_AT_ONCE, copy->bytes);
    progress->taken = end;
    if (end == copy->bytes && shared == progress)
        shared = NULL;
    pthread_mutex_unlock(&lock);
    copy_range(copy, start, end);
    pthread_mutex_lock(&lock);
    progress->done += end - start;
}

/* Is called with the lock. Returns false if the time ran out. */
static bool wait_for_work(void)
{
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += IDLE_SECONDS;
    return !pthread_cond_timedwait(&is_shared, &lock, &deadline);
}

static void *work(void *unused)
{
    pthread_mutex_lock(&lock);
    do {
        while (shared)
            copy_some(shared);
    } while (wait_for_work());
    workers--;
    pthread_mutex_unlock(&lock);
    return unused;
}

/* Should a worker fail to start, or have another copy, the caller does its part. */
static void share(Progress *progress)
{
    pthread_mutex_lock(&lock);
    for (pthread_t thread; workers < WORKERS && vp9c_start_thread(&thread, work, NULL); workers++)
        pthread_detach(thread);
    if (!shared)
        shared = progress;
    pthread_mutex_unlock(&lock);
    pthread_cond_broadcast(&is_shared);
}

void vp9c_copy(const Copy *copy)
{
    if (copy->bytes < LEAST_SHARED_BYTES) {
        copy_range(copy, 0, copy->bytes);
        return;
    }
    Progress progress = {.copy = copy};
    share(&progress);
    pthread_mutex_lock(&lock);
    while (progress.taken < copy->bytes)
        copy_some(&progress);
    while (progress.done < copy->bytes) { /* A worker's last bytes take less than a sleep would. */
        pthread_mutex_unlock(&lock);
        sched_yield();
        pthread_mutex_lock(&lock);
    }
    pthread_mutex_unlock(&lock);
}
