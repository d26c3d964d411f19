/* Small tools that know nothing of VP9. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#define ALWAYS_INLINE inline __attribute__((always_inline))

/* The offset of a member whose subscripts may be known only at run time. C does not allow those in
 * offsetof, and clang 19 takes an unsigned one for signed there. Here they are ordinary subscripts,
 * and the object is never read. GCC folds its address away as an integer, but not as a pointer. */
#define OFFSET_IN(object, member) ((uintptr_t)(&(object).member) - (uintptr_t)(&(object)))

enum { CACHE_LINE = 64 };

/* The sub-frames come straight from the device, so none of them is in a cache, and they push all
 * else out. A function that only prefetches must be inlined, or GCC drops it as having no
 * effect. */
static ALWAYS_INLINE void prefetch(const void *start, size_t size)
{
    for (size_t offset = 0; offset < size; offset += CACHE_LINE)
        __builtin_prefetch((const char *)start + offset);
}

/* For conditions that no branch predictor can learn. */
static inline int pick(bool condition, int yes, int no) { return no ^ ((yes ^ no) & -condition); }

static inline uint64_t in_every_byte(int byte)
{
    return UINT64_C(0x0101010101010101) * (unsigned)byte;
}

static inline size_t smaller(size_t a, size_t b) { return a < b ? a : b; }
static inline int imin(int a, int b) { return a < b ? a : b; }
static inline int imax(int a, int b) { return a > b ? a : b; }
static inline int iclamp(int value, int low, int high) { return imin(imax(value, low), high); }

static inline void add_counts(uint32_t *restrict totals, const uint32_t *restrict counts,
                              size_t length)
{
    for (size_t i = 0; i < length; i++)
        totals[i] += counts[i];
}
