"""Makes streams share an arena and their launches, whatever the timing."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import NamedTuple
from unittest import mock

import numpy as np
import pyopencl as cl
from round_trip import encoder_for

from vp9gpu import Config
from vp9gpu._core.submitter import reusing_stages
from vp9gpu._opencl.arena import ALIGNMENT, Arenas, Block, Divider
from vp9gpu._opencl.runtime import device_buffer, runtime_for
from vp9gpu._stages.coder import Coder
from vp9gpu._stages.job_table import JobTable

GUARD = 0xA5
_ROOM_FOR_GUARDS = 256 * ALIGNMENT


def close_kept_stages():
    with reusing_stages(0):
        pass


@contextmanager
def guarded_arena(nbytes):
    """Streams opened meanwhile lie in one arena, with guard bytes after each picture, motion field
    and part of a workspace. They must be closed before the end, where the guards are checked."""
    close_kept_stages()
    runtime = runtime_for(Config(width=16, height=16))
    memory = np.full(nbytes, GUARD, np.uint8)
    arena, queue = device_buffer(runtime, memory), runtime.queue()
    take, clear, free, ends = Divider.take, Block.clear, Arenas.free, [ALIGNMENT]

    def allocate(arenas, size, expected=0):
        ends.append(ends[-1] + size + _ROOM_FOR_GUARDS)
        assert ends[-1] <= nbytes, "the test needs a larger arena"
        return Block(arena, *ends[-2:])

    def free_others(arenas, block):
        if block.arena is not arena:
            free(arenas, block)

    def clear_now(block, own_queue, after=()):
        clear(block, own_queue, after)
        own_queue.finish()

    def take_and_guard(divider, size):
        start = take(divider, size + ALIGNMENT)
        cl.enqueue_copy(queue, arena, memory[:ALIGNMENT], dst_offset=start + size)
        guards.append(slice(start + size, start + size + ALIGNMENT))
        return start

    guards = [slice(0, ALIGNMENT)]
    with (
        mock.patch.multiple(Arenas, allocate=allocate, free=free_others),
        mock.patch.object(Block, "clear", clear_now),
        mock.patch.object(Divider, "take", take_and_guard),
    ):
        yield
    assert len(guards) > 1
    cl.enqueue_copy(queue, memory, arena)
    for guard in guards:
        assert (memory[guard] == GUARD).all(), f"something wrote past its end at {guard.start}"


class Entry(NamedTuple):
    """A job in a table that went to the device."""

    stream: object
    is_recode: bool
    is_key: bool
    step: int


def encode_in_step(streams):
    """Encodes (frames, key frames, settings) side by side. The coder gets one job of every stream
    at a time. Returns each stream's packets, and each launch's entries."""
    add, launch, upload = Coder.add, Coder.launch, JobTable.upload
    held, owners, finished, launches = {}, {}, [], []

    def hold(coder, stream, jobs, after=()):
        held.setdefault(stream, []).append((coder, jobs, after))

    def launch_together(coder):
        if sum(map(bool, held.values())) + len(finished) == len(streams):
            for stream, waiting in held.items():
                if waiting:
                    own_coder, jobs, after = waiting.pop(0)
                    add(own_coder, stream, jobs, after)
                    for job in jobs:
                        place = (stream, job.plan.spec.coding_index)
                        owners[own_coder, job.target.offset] = (stream, place in coded)
                        coded.add(place)
        launching[:] = [coder]
        return launch(coder)

    def note_table(table, count, *rest):
        if hasattr(table.jobs[0], "workspace"):
            launches.append(
                [
                    Entry(*owners[launching[0], job.target], job.is_key, job.quantizers[0].step[1])
                    for job in table.jobs[0:count]
                ]
            )
        return upload(table, count, *rest)

    def run(encoder, stream):
        frames, keyframes, _ = stream
        try:
            packets = []
            for number, frame in enumerate(frames):
                packets += encoder.encode(frame, keyframe=number in keyframes)
            return packets + encoder.flush()
        finally:
            finished.append(encoder)

    coded, launching = set(), []
    with ExitStack() as stack:
        stack.enter_context(mock.patch.multiple(Coder, add=hold, launch=launch_together))
        stack.enter_context(mock.patch.object(JobTable, "upload", note_table))
        encoders = [stack.enter_context(encoder_for(own[0], **own[2])) for own in streams]
        with ThreadPoolExecutor(len(streams)) as pool:
            return list(pool.map(run, encoders, streams)), launches
