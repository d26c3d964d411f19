/* Makes a series of launches that Python has prepared. pyopencl would ask the driver for an event
 * for each, which slows both the host and the device, and would hold the GIL meanwhile.
 *
 * cffi reads this file too, without its preprocessor lines. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { LAUNCH_DIMENSIONS = 3 };

typedef struct {
    uintptr_t queue, kernel;
    size_t global_size[LAUNCH_DIMENSIONS], local_size[LAUNCH_DIMENSIONS];
} KernelLaunch;

/* `enqueue` is the address of clEnqueueNDRangeKernel. The last launch gets the `event`, which the
 * caller must release. It stops at the first failure, and returns OpenCL's status. */
int32_t vp9c_launch(uintptr_t enqueue, const KernelLaunch *launches, size_t count,
                    uintptr_t *event);
