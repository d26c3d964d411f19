#include <string.h>

#include "api/copy.h"
#include "base/system.h"
#include "base/util.h"

enum {
    LEAST_WORKERS = 2,
    MOST_WORKERS = 7,
    WORKER_BYTES = 3 << 20, /* a longer copy gets a worker for each such share */
    IDLE_SECONDS = 1,
    BYTES_AT_ONCE = 128 << 10,
    LEAST_SHARED_BYTES = 1 << 20, /* a shorter copy takes no longer than waking the workers */
};

typedef struct {
    const Copy *copy;
    size_t taken, done;
    uint16_t bits;
} Progress;

static bool has_condition;
static Mutex lock = UNLOCKED; /* guards these, and every `Progress` */
static Condition is_shared;
static Progress *shared; /* has bytes that nobody has taken */
static int workers;

/* A caller's words need not be aligned. */
static uint16_t bits_in(const uint8_t *words, size_t bytes)
{
    uint16_t bits = 0;
    for (size_t i = 0; i < bytes / sizeof bits; i++) {
        uint16_t word;
        memcpy(&word, words + i * sizeof word, sizeof word);
        bits |= word;
    }
    return bits;
}

static uint16_t copy_range(const Copy *copy, size_t next, size_t end)
{
    uint16_t bits = 0;
    size_t start = 0;
    for (const Rows *rows = copy->parts; next < end; rows++) {
        const size_t stop = start + rows->count * rows->bytes;
        while (next < smaller(stop, end)) {
            const size_t row = (next - start) / rows->bytes, column = (next - start) % rows->bytes;
            const size_t length = smaller(rows->bytes - column, end - next);
            const uint8_t *source = rows->first + (ptrdiff_t)row * rows->stride + column;
            memcpy(copy->target + next, source, length);
            if (copy->finds_bits) /* The source is in the cache now. */
                bits |= bits_in(source, length);
            next += length;
        }
        start = stop;
    }
    return bits;
}

/* Is called with the lock, and drops it meanwhile. */
static void copy_some(Progress *progress)
{
    const Copy *copy = progress->copy;
    const size_t start = progress->taken, end = smaller(start + BYTES_AT_ONCE, copy->bytes);
    progress->taken = end;
    if (end == copy->bytes && shared == progress)
        shared = NULL;
    vp9c_unlock(&lock);
    const uint16_t bits = copy_range(copy, start, end);
    vp9c_lock(&lock);
    progress->bits |= bits;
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
            copy_some(shared);
    } while (wait_for_work());
    workers--;
    vp9c_unlock(&lock);
    return unused;
}

/* Should a worker fail to start, or have another copy, the caller does its part. */
static void share(Progress *progress)
{
    const size_t shares = smaller(progress->copy->bytes / WORKER_BYTES, MOST_WORKERS);
    const int wanted = imax((int)shares, LEAST_WORKERS);
    vp9c_lock(&lock);
    for (Thread thread; workers < wanted && vp9c_start_thread(&thread, work, NULL); workers++)
        vp9c_detach_thread(thread);
    if (!shared)
        shared = progress;
    vp9c_unlock(&lock);
    vp9c_wake_all(&is_shared);
}

static void init_condition(void) { has_condition = vp9c_init_condition(&is_shared); }

uint16_t vp9c_copy(const Copy *copy)
{
    static Once once = NOT_YET;
    vp9c_once(&once, init_condition);
    if (copy->bytes < LEAST_SHARED_BYTES || !has_condition)
        return copy_range(copy, 0, copy->bytes);
    Progress progress = {.copy = copy};
    share(&progress);
    vp9c_lock(&lock);
    while (progress.taken < copy->bytes)
        copy_some(&progress);
    while (progress.done < copy->bytes) { /* A worker's last bytes take less than a sleep would. */
        vp9c_unlock(&lock);
        vp9c_yield();
        vp9c_lock(&lock);
    }
    vp9c_unlock(&lock);
    return progress.bits;
}
