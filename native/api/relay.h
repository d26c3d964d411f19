/* Reads a frame from a pipe without the GIL.
 *
 * Linux locks a pipe while it copies from it, and pinned memory is never in the cache. So the bytes
 * go through a small buffer that is, and the sender refills the pipe while they are copied on.
 *
 * cffi reads this file too, without its preprocessor lines. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { RELAY_BYTES = 524288, RELAY_POLL_MS = 20 };

typedef struct {
    uint8_t bytes[RELAY_BYTES];
    /* Nothing more is read once this is set: by the pipe's end, which another sender could undo, or
     * by any thread. */
    bool has_ended;
    int error; /* the `errno` of the last read that stopped early for another reason */
} Relay;

/* Reads from `least` to `most` bytes, and returns how many. It stops early at the end, at a
 * failure, at a signal, and with EAGAIN after `RELAY_POLL_MS` of silence. */
size_t vp9c_read_pipe(Relay *relay, int descriptor, uint8_t *target, size_t least, size_t most);
