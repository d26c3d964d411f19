#include "base/cpu.h"

#include <stdlib.h>
#include <string.h>

bool vp9w_has_avx2(void)
{
#ifdef __x86_64__
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") &&
           __builtin_cpu_supports("bmi2");
#else
    return false;
#endif
}

bool vp9w_may_use_avx2(void)
{
    const char *portable = getenv("VP9GPU_PORTABLE");
    return vp9w_has_avx2() && !(portable && !strcmp(portable, "1"));
}
