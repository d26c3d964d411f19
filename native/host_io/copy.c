#define _POSIX_C_SOURCE 200809L

#include <pthread.h>
#include <sched.h>
#include <string.h>

#include "api/copy.h"
#include "base/threads.h"
#include "base/util.h"

enum { HELPERS = 2, PIECE_BYTES = 128 << 10 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards `shared`, `taken` and `done` */
static pthread_cond_t is_shared = PTHREAD_COND_INITIALIZER;
static Copy *shared; /* has pieces that nobody has taken */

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
static void copy_piece(Copy *copy)
{
    const size_t start = copy->taken, end = smaller(start + PIECE_BYTES, copy->bytes);
    copy->taken = end;
    if (end == copy->bytes && shared == copy)
        shared = NULL;
    pthread_mutex_unlock(&lock);
    copy_range(copy, start, end);
    pthread_mutex_lock(&lock);
    copy->done += end - start;
}

static void *help(void *unused)
{
    pthread_mutex_lock(&lock);
    for (;;) {
        if (shared)
            copy_piece(shared);
        else
            pthread_cond_wait(&is_shared, &lock);
    }
    return unused;
}

/* Should a thread fail to start, callers do its part. */
static void start_helpers(void)
{
    for (int i = 0; i < HELPERS; i++)
        vp9c_start_thread(&(pthread_t){0}, help, NULL);
}

bool vp9c_share(Copy *copy)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_helpers);
    pthread_mutex_lock(&lock);
    const bool is_accepted = !shared && copy->taken < copy->bytes;
    if (is_accepted)
        shared = copy;
    pthread_mutex_unlock(&lock);
    if (is_accepted)
        pthread_cond_broadcast(&is_shared);
    return is_accepted;
}

void vp9c_finish(Copy *copy)
{
    pthread_mutex_lock(&lock);
    while (copy->taken < copy->bytes)
        copy_piece(copy);
    while (copy->done < copy->bytes) { /* A helper's last piece ends sooner than a sleep would. */
        pthread_mutex_unlock(&lock);
        sched_yield();
        pthread_mutex_lock(&lock);
    }
    pthread_mutex_unlock(&lock);
}
