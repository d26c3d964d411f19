#include "api/launch.h"

typedef int32_t (*Enqueue)(void *queue, void *kernel, uint32_t dimensions, const size_t *offset,
                           const size_t *global_size, const size_t *local_size,
                           uint32_t awaited_count, void *const *awaited, uintptr_t *event);

int32_t vp9c_launch(uintptr_t enqueue, const KernelLaunch *launches, size_t count, uintptr_t *event)
{
    int32_t status = 0;
    for (size_t i = 0; i < count && !status; i++) {
        const KernelLaunch *own = &launches[i];
        status = ((Enqueue)enqueue)((void *)own->queue, (void *)own->kernel, LAUNCH_DIMENSIONS,
                                    NULL, own->global_size, own->local_size, 0, NULL,
                                    i == count - 1 ? event : NULL);
    }
    return status;
}
