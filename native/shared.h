/* The records and tables that the writer shares with the kernels and with Python. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "shared/bitstream_records.h" /* in cl/ */
#include "tables.h"                   /* build.py makes it from vp9gpu/_vp9/tables.json */

#define ALWAYS_INLINE inline __attribute__((always_inline))

/* AVX2_CPU marks the functions that run only where there is AVX2. TWIN calls either a portable
 * function or the one of the same name with _avx2 at its end. */
#ifdef __x86_64__
#define AVX2_CPU __attribute__((target("avx2,bmi,bmi2")))
#define TWIN(has_avx2, function, ...)                                                              \
    ((has_avx2) ? function##_avx2(__VA_ARGS__) : function(__VA_ARGS__))
#else
#define AVX2_CPU
#define TWIN(has_avx2, function, ...) ((void)(has_avx2), function(__VA_ARGS__))
#endif

/* The offset of a member whose subscripts may be known only at run time. C does not allow those in
 * offsetof, and clang 19 takes an unsigned one for signed there. Here they are ordinary subscripts.
 * The object is never read, and compilers leave it out. */
#define OFFSET_IN(object, member) ((const char *)&(object).member - (const char *)&(object))

enum { CACHE_LINE = 64 };

/* The bands come straight from the device, so none of them is in a cache, and they push all else
 * out. A function that only prefetches must be inlined, or GCC drops it as having no effect. */
static ALWAYS_INLINE void prefetch(const void *start, size_t size)
{
    for (size_t offset = 0; offset < size; offset += CACHE_LINE)
        __builtin_prefetch((const char *)start + offset);
}

static inline bool is_compound(int reference) { return reference >= REF_LAST_ALTREF; }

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
