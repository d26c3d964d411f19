/* Two Python threads that take turns hand off here, where neither holds the GIL. So neither has to
 * be woken, which in a virtual machine takes as long as a frame's planning.
 *
 * cffi reads this file too, without its preprocessor lines. */
#pragma once

#include <stdint.h>

/* Adds one to the other thread's counter, unless that is NULL. Then waits awake while its own is
 * still `seen`, until the time is up. */
void vp9c_hand_off(uint32_t *other, const uint32_t *own, uint32_t seen, int64_t timeout_ns);
