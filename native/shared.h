/* The records and tables that the writer shares with the kernels and with Python. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* build.py makes these from vp9gpu/_native/tables.json and cl/records.h. */
#include "tables.h"
#include "writer_records.h"

#define ALWAYS_INLINE inline __attribute__((always_inline))

/* AVX2_CPU marks the functions that run only where there is AVX2. TWIN chooses between a portable
 * function and the one of the same name with _avx2 at its end. */
#ifdef __x86_64__
#define AVX2_CPU __attribute__((target("avx2,bmi,bmi2")))
#define TWIN(has_avx2, function) ((has_avx2) ? function##_avx2 : function)
#else
#define AVX2_CPU
#define TWIN(has_avx2, function) ((void)(has_avx2), function)
#endif

enum { CACHE_LINE = 64 };

/* The bands come straight from the device, so none of them is in a cache. */
static inline void prefetch(const void *start, size_t size)
{
    for (size_t offset = 0; offset < size; offset += CACHE_LINE)
        __builtin_prefetch((const char *)start + offset);
}

static inline bool is_compound(int reference) { return reference >= REF_LAST_ALTREF; }

static inline int imin(int a, int b) { return a < b ? a : b; }
static inline int imax(int a, int b) { return a > b ? a : b; }
static inline int iclamp(int value, int low, int high) { return imin(imax(value, low), high); }
