#define _POSIX_C_SOURCE 200809L

#include "base/threads.h"

#include <signal.h>

/* The writer keeps its working space on the stack, and needs more than some systems' default. */
enum { STACK_SIZE = 2 << 20 };

bool vp9c_start_thread(pthread_t *thread, void *(*run)(void *), void *argument)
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
