/* Work-groups that wait for each other inside one launch, on devices known to allow it.
 *
 * Groups take their task by ticket, from a list in which every task comes after those that it waits
 * for; so whatever a running group waits for is running too. Each task has a progress word: the
 * frame's serial number above PROGRESS_BITS flags, which saves clearing the words. Samples
 * that cross groups are accessed as volatile. */
#pragma once

#include "base/frame.h"
#include "base/intrinsics.h"
#include "base/platform.h"
#include "shared/kernel_records.h"

#define PROGRESS_BITS 4
STATIC_ASSERT(iterations_have_flags, MAX_ITERATIONS <= PROGRESS_BITS);

/* For one work-item of each group. The last ticket rewinds the counter for the next launch. */
INLINE int take_ticket(volatile __global uint *counter)
{
    const uint ticket = atomic_inc(counter);
    if (ticket == get_num_groups(0) - 1)
        atomic_xchg(counter, 0);
    return ticket;
}

INLINE void await_progress(FramePointer frame, const volatile __global uint *progress, uint flags)
{
    const uint wanted = frame->serial << PROGRESS_BITS | flags;
    while ((*progress & (UINT_MAX << PROGRESS_BITS | flags)) != wanted)
        relax();
    acquire(progress);
}

/* For one work-item, after a barrier. `flags` must include all that the task has set before. */
INLINE void publish_progress(FramePointer frame, volatile __global uint *progress, uint flags)
{
    store_release(progress, frame->serial << PROGRESS_BITS | flags);
}
