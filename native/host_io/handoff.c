#include "api/handoff.h"
#include "base/system.h"

void vp9c_hand_off(uint32_t *other, const uint32_t *own, uint32_t seen, int64_t timeout_ns)
{
    const int64_t deadline = vp9c_nanoseconds() + timeout_ns;
    if (other)
        __atomic_fetch_add(other, 1, __ATOMIC_RELAXED);
    while (__atomic_load_n(own, __ATOMIC_RELAXED) == seen && vp9c_nanoseconds() < deadline)
        vp9c_yield();
}
