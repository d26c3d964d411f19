/* Copies a caller's frame into pinned memory without the GIL, on several threads if it is long.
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
    bool finds_bits; /* in words of 16 bits, of which every row has a whole number */
} Copy;

/* Returns when all is copied: with `finds_bits` the bits that are set in any word, and else 0.
 * The process's other threads end after a second without work. */
uint16_t vp9c_copy(const Copy *copy);
