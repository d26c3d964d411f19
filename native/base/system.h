/* All that the C needs of the operating system: Linux, macOS or Windows. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A Mutex starts as UNLOCKED and a Once as NOT_YET. The others have functions that make them. */
#ifdef _WIN32
/* These stand for SRWLOCK and the like, whose header would bring thousands of names. */
typedef struct {
    void *word;
} Mutex, Condition, Once;
typedef void *Semaphore, *Thread;
#define UNLOCKED {0}
#define NOT_YET {0}
#else
#include <pthread.h>
typedef pthread_mutex_t Mutex;
typedef pthread_cond_t Condition;
typedef pthread_once_t Once;
typedef pthread_t Thread;
#define UNLOCKED PTHREAD_MUTEX_INITIALIZER
#define NOT_YET PTHREAD_ONCE_INIT
#ifdef __APPLE__
#include <dispatch/dispatch.h>
typedef dispatch_semaphore_t Semaphore;
#else
#include <semaphore.h>
typedef sem_t Semaphore;
#endif
#endif

enum { NS_PER_SECOND = 1000000000 };
#define NO_DEADLINE INT64_MAX

/* On a clock that nobody can set. Deadlines are on it too. */
int64_t vp9c_nanoseconds(void);

/* Returns whether it started. The thread takes no signals: they belong to the caller's threads,
 * whose system calls they are meant to interrupt. It must be joined or detached. */
bool vp9c_start_thread(Thread *thread, void *(*run)(void *), void *argument);
void vp9c_join_thread(Thread thread);
void vp9c_detach_thread(Thread thread);
void vp9c_yield(void);

void vp9c_once(Once *once, void (*run)(void));

bool vp9c_try_lock(Mutex *mutex);
void vp9c_lock(Mutex *mutex);
void vp9c_unlock(Mutex *mutex);
void vp9c_destroy_mutex(Mutex *mutex);

/* For a mutex that is never held for long, where sleeping would cost a wake-up. */
static inline void vp9c_spin_then_lock(Mutex *mutex)
{
    enum { TRIES = 200 };
    for (int i = 0; i < TRIES; i++) {
        if (vp9c_try_lock(mutex))
            return;
        vp9c_yield(); /* Each try takes the mutex's cache line from its holder. */
    }
    vp9c_lock(mutex);
}

bool vp9c_init_condition(Condition *condition);
/* Returns false once the deadline has passed. It may also return for no reason. */
bool vp9c_wait_until(Condition *condition, Mutex *mutex, int64_t deadline);
void vp9c_wake_all(Condition *condition);
void vp9c_destroy_condition(Condition *condition);

bool vp9c_init_semaphore(Semaphore *semaphore);
void vp9c_post(Semaphore *semaphore);
void vp9c_await_post(Semaphore *semaphore);
void vp9c_destroy_semaphore(Semaphore *semaphore);

void *vp9c_alloc_aligned(size_t alignment, size_t size);
void vp9c_free_aligned(void *memory);

/* Whether a read would not block: 1, or 0 if it still would after so long, or -1 with `errno`. */
int vp9c_poll_pipe(int descriptor, int milliseconds);
/* Returns how many bytes it read, or -1 with `errno`. */
ptrdiff_t vp9c_read(int descriptor, void *target, size_t most);
/* Whether it got all those bytes of a file, whose position stays where it is. Windows has no such
 * read, so there it never does. */
bool vp9c_read_at(int descriptor, void *target, size_t bytes, int64_t offset);
