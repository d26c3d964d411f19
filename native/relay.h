/* Reads a frame from a pipe without the GIL.
 *
 * Linux locks a pipe while it copies from it, and a pinned slot is never in the cache. So the bytes
 * go through a small buffer that is, and the sender refills the pipe while they are copied on.
 *
 * cffi reads this file too, without its preprocessor lines. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { RELAY_BYTES = 524288 };

/* Returns how many bytes it read. It stops early, without saying why, at any read that gives none.
 * `relay` has room for RELAY_BYTES. */
size_t vp9c_read_pipe(int descriptor, uint8_t *relay, uint8_t *target, size_t bytes);
