/* Copies a caller's frame into pinned memory without the GIL, with helper threads if it is long.
 * One core copies a 1080p frame no faster than the rest of the host's work takes.
 *
 * cffi reads this file too, without its preprocessor lines. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { MAX_COPIED_PARTS = 3 };

typedef struct {
    const uint8_t *first;
    ptrdiff_t stride;
    size_t count, bytes;
} Rows;

/* The parts' rows, laid end to end, fill `bytes` of the target. */
typedef struct {
    uint8_t *target;
    size_t bytes;
    Rows parts[MAX_COPIED_PARTS];
    size_t taken, done; /* start at 0 */
} Copy;

/* Sets the process's helpers to work on the copy, unless they have another. Never waits. */
bool vp9c_share(Copy *copy);

/* Does what is left of the copy. It must follow `vp9c_share` before any of the memory goes. */
void vp9c_finish(Copy *copy);
