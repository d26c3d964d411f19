#ifndef __APPLE__ /* There it would hide what macOS has in place of POSIX's functions. */
#define _POSIX_C_SOURCE 200809L
#endif
#define _FILE_OFFSET_BITS 64

#include "base/system.h"

#include <stdlib.h>

/* The writer keeps its working space on the stack, and needs more than some systems' default. */
enum { STACK_SIZE = 2 << 20 };

#ifdef _WIN32
#define WIN32_LEAN_AND_MEAN
#include <io.h>
#include <limits.h>
#include <malloc.h>
#include <process.h>
#include <windows.h>

enum { NS_PER_MS = 1000000 };

int64_t vp9c_nanoseconds(void)
{
    LARGE_INTEGER now, frequency;
    QueryPerformanceCounter(&now);
    QueryPerformanceFrequency(&frequency);
    const int64_t ticks = now.QuadPart, per_second = frequency.QuadPart;
    return ticks / per_second * NS_PER_SECOND + ticks % per_second * NS_PER_SECOND / per_second;
}

typedef struct {
    void *(*run)(void *);
    void *argument;
} Start;

static unsigned __stdcall run_thread(void *allocated)
{
    const Start start = *(Start *)allocated;
    free(allocated);
    start.run(start.argument);
    return 0;
}

bool vp9c_start_thread(Thread *thread, void *(*run)(void *), void *argument)
{
    Start *start = malloc(sizeof *start);
    if (!start)
        return false;
    *start = (Start){run, argument};
    *thread = (Thread)_beginthreadex(NULL, STACK_SIZE, run_thread, start,
                                     STACK_SIZE_PARAM_IS_A_RESERVATION, NULL);
    if (!*thread)
        free(start);
    return *thread;
}

void vp9c_join_thread(Thread thread)
{
    WaitForSingleObject(thread, INFINITE);
    CloseHandle(thread);
}

void vp9c_detach_thread(Thread thread) { CloseHandle(thread); }
void vp9c_yield(void) { SwitchToThread(); }

void vp9c_once(Once *once, void (*run)(void))
{
    BOOL is_first;
    if (InitOnceBeginInitialize((INIT_ONCE *)once, 0, &is_first, NULL) && is_first) {
        run();
        InitOnceComplete((INIT_ONCE *)once, 0, NULL);
    }
}

bool vp9c_try_lock(Mutex *mutex) { return TryAcquireSRWLockExclusive((SRWLOCK *)mutex); }
void vp9c_lock(Mutex *mutex) { AcquireSRWLockExclusive((SRWLOCK *)mutex); }
void vp9c_unlock(Mutex *mutex) { ReleaseSRWLockExclusive((SRWLOCK *)mutex); }
void vp9c_destroy_mutex(Mutex *mutex) { (void)mutex; }

bool vp9c_init_condition(Condition *condition)
{
    InitializeConditionVariable((CONDITION_VARIABLE *)condition);
    return true;
}

bool vp9c_wait_until(Condition *condition, Mutex *mutex, int64_t deadline)
{
    const int64_t left = deadline - vp9c_nanoseconds(), ms = left / NS_PER_MS + 1;
    return left > 0 && SleepConditionVariableSRW((CONDITION_VARIABLE *)condition, (SRWLOCK *)mutex,
                                                 ms < INFINITE ? (DWORD)ms : INFINITE, 0);
}

void vp9c_wake_all(Condition *condition)
{
    WakeAllConditionVariable((CONDITION_VARIABLE *)condition);
}

void vp9c_destroy_condition(Condition *condition) { (void)condition; }

bool vp9c_init_semaphore(Semaphore *semaphore)
{
    return (*semaphore = CreateSemaphoreW(NULL, 0, LONG_MAX, NULL));
}

void vp9c_post(Semaphore *semaphore) { ReleaseSemaphore(*semaphore, 1, NULL); }
void vp9c_await_post(Semaphore *semaphore) { WaitForSingleObject(*semaphore, INFINITE); }
void vp9c_destroy_semaphore(Semaphore *semaphore) { CloseHandle(*semaphore); }

void *vp9c_alloc_aligned(size_t alignment, size_t size) { return _aligned_malloc(size, alignment); }
void vp9c_free_aligned(void *memory) { _aligned_free(memory); }

/* Nothing waits for a pipe here but a read, which cannot be given up. So this looks again and
 * again: at once while a sender is likely to be writing, and then every millisecond. */
int vp9c_poll_pipe(int descriptor, int milliseconds)
{
    const HANDLE pipe = (HANDLE)_get_osfhandle(descriptor);
    const int64_t start = vp9c_nanoseconds();
    DWORD waiting;
    while (PeekNamedPipe(pipe, NULL, 0, NULL, &waiting, NULL) && !waiting) {
        const int64_t waited_ms = (vp9c_nanoseconds() - start) / NS_PER_MS;
        if (waited_ms >= milliseconds)
            return 0;
        Sleep(waited_ms > 0);
    }
    return 1; /* After a failure, the read tells the pipe's end from an error. */
}

ptrdiff_t vp9c_read(int descriptor, void *target, size_t most)
{
    return _read(descriptor, target, most < INT_MAX ? (unsigned)most : INT_MAX);
}

bool vp9c_read_at(int descriptor, void *target, size_t bytes, int64_t offset)
{
    (void)descriptor, (void)target, (void)bytes, (void)offset;
    return false;
}

#else
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <time.h>
#include <unistd.h>

int64_t vp9c_nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

bool vp9c_start_thread(Thread *thread, void *(*run)(void *), void *argument)
{
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes))
        return false;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const bool has_started = !pthread_attr_setstacksize(&attributes, STACK_SIZE) &&
                             !pthread_create(thread, &attributes, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return has_started;
}

void vp9c_join_thread(Thread thread) { pthread_join(thread, NULL); }
void vp9c_detach_thread(Thread thread) { pthread_detach(thread); }
void vp9c_yield(void) { sched_yield(); }

void vp9c_once(Once *once, void (*run)(void)) { pthread_once(once, run); }

bool vp9c_try_lock(Mutex *mutex) { return !pthread_mutex_trylock(mutex); }
void vp9c_lock(Mutex *mutex) { pthread_mutex_lock(mutex); }
void vp9c_unlock(Mutex *mutex) { pthread_mutex_unlock(mutex); }
void vp9c_destroy_mutex(Mutex *mutex) { pthread_mutex_destroy(mutex); }

#ifdef __APPLE__ /* It has no condition on the monotonic clock, and no unnamed POSIX semaphore. */
bool vp9c_init_condition(Condition *condition) { return !pthread_cond_init(condition, NULL); }

static bool timed_wait(Condition *condition, Mutex *mutex, int64_t deadline)
{
    const int64_t left = deadline - vp9c_nanoseconds();
    const struct timespec span = {left / NS_PER_SECOND, left % NS_PER_SECOND};
    return left > 0 && !pthread_cond_timedwait_relative_np(condition, mutex, &span);
}

bool vp9c_init_semaphore(Semaphore *semaphore)
{
    return (*semaphore = dispatch_semaphore_create(0));
}

void vp9c_post(Semaphore *semaphore) { dispatch_semaphore_signal(*semaphore); }

void vp9c_await_post(Semaphore *semaphore)
{
    dispatch_semaphore_wait(*semaphore, DISPATCH_TIME_FOREVER);
}

void vp9c_destroy_semaphore(Semaphore *semaphore) { dispatch_release(*semaphore); }
#else
bool vp9c_init_condition(Condition *condition)
{
    pthread_condattr_t attributes;
    if (pthread_condattr_init(&attributes))
        return false;
    const bool is_made = !pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC) &&
                         !pthread_cond_init(condition, &attributes);
    pthread_condattr_destroy(&attributes);
    return is_made;
}

static bool timed_wait(Condition *condition, Mutex *mutex, int64_t deadline)
{
    const struct timespec end = {deadline / NS_PER_SECOND, deadline % NS_PER_SECOND};
    return !pthread_cond_timedwait(condition, mutex, &end);
}

bool vp9c_init_semaphore(Semaphore *semaphore) { return !sem_init(semaphore, 0, 0); }
void vp9c_post(Semaphore *semaphore) { sem_post(semaphore); }

void vp9c_await_post(Semaphore *semaphore)
{
    while (sem_wait(semaphore)) {} /* a signal interrupted it */
}

void vp9c_destroy_semaphore(Semaphore *semaphore) { sem_destroy(semaphore); }
#endif

bool vp9c_wait_until(Condition *condition, Mutex *mutex, int64_t deadline)
{
    return deadline == NO_DEADLINE ? !pthread_cond_wait(condition, mutex)
                                   : timed_wait(condition, mutex, deadline);
}

void vp9c_wake_all(Condition *condition) { pthread_cond_broadcast(condition); }
void vp9c_destroy_condition(Condition *condition) { pthread_cond_destroy(condition); }

void *vp9c_alloc_aligned(size_t alignment, size_t size)
{
    void *memory;
    return posix_memalign(&memory, alignment < sizeof memory ? sizeof memory : alignment, size)
               ? NULL
               : memory;
}

void vp9c_free_aligned(void *memory) { free(memory); }

int vp9c_poll_pipe(int descriptor, int milliseconds)
{
    return poll(&(struct pollfd){descriptor, POLLIN, 0}, 1, milliseconds);
}

ptrdiff_t vp9c_read(int descriptor, void *target, size_t most)
{
    return read(descriptor, target, most);
}

bool vp9c_read_at(int descriptor, void *target, size_t bytes, int64_t offset)
{
    return pread(descriptor, target, bytes, offset) == (ptrdiff_t)bytes;
}
#endif
