/* Integers for squares and products of coefficients, which pass 32 bits at depths above 8. */
#pragma once

#include "base/pixel.h"
#include "base/platform.h"

/* A WideSum, in local memory, takes up to 64 terms from any work-items. */
#if BIT_DEPTH == 8
typedef int wide;
typedef uint uwide;
typedef uint4 uwide4;
#define WIDE_MAX INT_MAX
#define convert_uwide4 convert_uint4

typedef uint WideSum;
INLINE void clear_sum(__local WideSum *sum) { *sum = 0; }
INLINE void add_to_sum(__local WideSum *sum, uwide term) { atomic_add(sum, term); }
INLINE uwide value_of_sum(const __local WideSum *sum) { return *sum; }
#else
typedef long wide;
typedef ulong uwide;
typedef ulong4 uwide4;
#define WIDE_MAX LONG_MAX
#define convert_uwide4 convert_ulong4

/* OpenCL 1.2 has no atomics of 64 bits, so the terms' low and high bits are summed apart. */
#define LOW_SUM_BITS 26
typedef struct { uint low, high; } WideSum;
INLINE void clear_sum(__local WideSum *sum) { sum->low = sum->high = 0; }

INLINE void add_to_sum(__local WideSum *sum, uwide term)
{
    atomic_add(&sum->low, (uint)term & ((1u << LOW_SUM_BITS) - 1));
    if (term >> LOW_SUM_BITS)
        atomic_add(&sum->high, (uint)(term >> LOW_SUM_BITS));
}

INLINE uwide value_of_sum(const __local WideSum *sum)
{
    return ((uwide)sum->high << LOW_SUM_BITS) + sum->low;
}
#endif
