/* The choice between portable code and AVX2. cffi reads this file too, for the tests. */
#pragma once

#include <stdbool.h>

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

bool vp9w_has_avx2(void);

/* Whether it has, and VP9GPU_PORTABLE=1 does not rule it out. */
bool vp9w_may_use_avx2(void);
