/* How the tasks of a wavefront learn each other's progress.
 *
 * On devices known to allow it, work-groups wait for each other inside one launch. They take their
 * task by ticket, from a list in which every task comes after those that it waits for; so whatever
 * a running group waits for is running too. Each task has a progress word: the frame's serial
 * number above PROGRESS_BITS flags, which saves clearing the words. Samples that cross groups are
 * accessed as volatile.
 *
 * Elsewhere each launch takes one step, an anti-diagonal. Rounds may come first: launches of all
 * tasks, in which each goes as far as its neighbours' progress in earlier rounds allows. Most
 * chains are short, so a few rounds leave the steps little to do. */
#pragma once

#include "base/frame.h"
#include "base/intrinsics.h"
#include "base/platform.h"
#include "shared/kernel_records.h"

#define PROGRESS_BITS 4
STATIC_ASSERT(iterations_have_flags, MAX_ITERATIONS <= PROGRESS_BITS);

/* For one work-item of each of so many groups. The last rewinds the counter for the next launch. */
INLINE int take_ticket(volatile __global uint *counter, uint groups)
{
    const uint ticket = atomic_inc(counter);
    if (ticket == groups - 1)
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

/* What a task noted in the last of so many rounds, or 0 if there was none. */
INLINE uint progress_after(const volatile __global uint *progress, int task, int rounds)
{
    return rounds ? progress[PROGRESS_WORDS * task + (rounds - 1) % PROGRESS_WORDS] : 0;
}

/* For one work-item of every task, in every round. Nobody reads this word in the same round. */
INLINE void note_progress(volatile __global uint *progress, int task, int round, uint value)
{
    progress[PROGRESS_WORDS * task + round % PROGRESS_WORDS] = value;
}
