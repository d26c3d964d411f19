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

enum { RELAY_BYTES = 524288 };

typedef struct {
    uint8_t bytes[RELAY_BYTES];
    /* Nothing more is read once this is set: by the pipe's end, which another sender could undo, or
     * by any thread that is about to close the descriptor. */
    bool has_ended;
} Relay;

/* Returns how many bytes it read. It also stops early, without saying why, if a read fails. */
size_t vp9c_read_pipe(Relay *relay, int descriptor, uint8_t *target, size_t bytes);
