/* Starting the threads of the writer and of the frame copy. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

/* Returns whether it started. The thread takes no signals: they belong to the caller's threads,
 * whose system calls they are meant to interrupt. */
bool vp9c_start_thread(pthread_t *thread, void *(*run)(void *), void *argument);
