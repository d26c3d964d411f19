"""Codes frames on the device. One launch takes all that are ready, of any streams and sizes."""

import time
from collections import deque
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

import pyopencl as cl

from vp9gpu._control.presets import Preset
from vp9gpu._errors import DeviceError
from vp9gpu._opencl.fence import Fence
from vp9gpu._opencl.launches import Launcher, StageClock
from vp9gpu._opencl.queues import CommandQueue, Event
from vp9gpu._opencl.runtime import Runtime
from vp9gpu._stages.coding_launches import CodingLaunches
from vp9gpu._stages.frame_params import FrameKind, Job, fill_kind, fill_params, kind_of
from vp9gpu._stages.job_table import JobTable, table_buffer
from vp9gpu._stages.packing import Packer
from vp9gpu._stages.schedules import Coverage
from vp9gpu._stages.settings import LAUNCH_SUPERBLOCKS
from vp9gpu._stages.sub_frames import SubFrameLayout
from vp9gpu._vp9.pixel_format import PixelFormat
from vp9gpu._vp9.records import const

_MOST_JOBS, _MOST_LARGE_JOBS = 128, 64
_MOST_COVERED = 4 * LAUNCH_SUPERBLOCKS  # with the superblocks that smaller frames lack
# A launch starts only once the one so many before it has been packed. Where there are several
# streams, their frames gather meanwhile.
_LAUNCHES_IN_FLIGHT, _SHARED_LAUNCHES_IN_FLIGHT = 4, 2
_MANY_STREAMS = 10  # as in a batch, whose processes take turns on the device
_SERIALS = (1 << 28) - 1


class Role(Enum):
    """Which of a stream's frames a coder takes. Coders run side by side."""

    LOWER = auto()
    """All that no other takes."""
    UPPER = auto()
    KEY = auto()


# How long small frames with look-ahead may wait for others. Their launches cost the host the most,
# and the device as long for a few as for many.
_GATHERING_S = {Role.LOWER: 0.08, Role.UPPER: 0.2, Role.KEY: 0.5}


class CoderSettings(NamedTuple):
    """What streams must have in common to share launches."""

    arena: cl.Buffer
    pixel_format: PixelFormat
    is_small: bool
    side_octave: int
    """Of the picture's longer side. Far smaller ones would leave most work-groups idle."""
    presets: tuple[Preset, ...]
    groups_may_wait: bool
    program: cl.Program
    clock: StageClock | None
    has_lookahead: bool
    """Other queues then have long launches under way, which this one's events must not wait for."""
    lone_jobs: int = 0
    """If no second stream fits the arena: the most frames that the one has for a launch."""
    role: Role = Role.LOWER


class _Ready(NamedTuple):
    kind: FrameKind
    jobs: Sequence[Job]
    superblocks: int
    after: Collection[Job]


@dataclass(slots=True)
class _Table:
    jobs: JobTable
    kinds: list[FrameKind | None]
    """Which each record was last filled for."""
    mapped: Event | None = None


def _needs_picture(job: Job) -> bool:
    buffer = job.results.buffer
    return bool(job.plan.spec.refresh_mask or buffer.errors or buffer.pictures)


class Coder:
    def __init__(self, runtime: Runtime, settings: CoderSettings, coverage: Coverage) -> None:
        self._runtime, self._settings, clock = runtime, settings, settings.clock
        self.queues = [CommandQueue(runtime.queue(clock is not None)) for _ in range(2)]
        self._queue, self._pack_queue = self.queues
        self._new_event, self._new_pack_event = (
            Fence(runtime, queue) if settings.has_lookahead else queue.event
            for queue in self.queues
        )
        self._arena, self._bit_depth = settings.arena, settings.pixel_format.bit_depth
        most = _MOST_JOBS if settings.is_small else _MOST_LARGE_JOBS
        self._most_jobs = most = min(settings.lone_jobs or most, most)
        self._jobs = jobs = table_buffer(runtime, "FrameParams", most)
        self._tables = deque(
            _Table(JobTable(runtime, self._queue, "FrameParams", most, jobs), [None] * most)
            for _ in range(_LAUNCHES_IN_FLIGHT)
        )
        self._launches = self._launches_for(coverage)
        self._waiting: dict[object, deque[_Ready]] = {}  # by stream, the longest waiting first
        self._streams: set[object] = set()
        self._gathers = settings.has_lookahead and settings.is_small
        self._gathering_s = _GATHERING_S[settings.role]
        self._waiting_since = 0.0
        self._serial = 0
        self._packed: list[Event] = []  # The last pack reads the job table and the workspaces.

    def _launches_for(self, coverage: Coverage) -> CodingLaunches:
        settings = self._settings
        launcher = Launcher(settings.program, self._queue, settings.clock)
        shared = self._jobs, self._arena
        return CodingLaunches(
            self._runtime, launcher, *shared, coverage, settings.pixel_format, settings.presets
        )

    def cover(self, coverage: Coverage) -> None:
        """Before it takes frames of another size."""
        if (union := self._launches.coverage.union(coverage)) != self._launches.coverage:
            self._launches = self._launches_for(union)
            self._most_jobs = min(self._most_jobs, _MOST_COVERED // union.sbs)

    def packer(self, layout: SubFrameLayout) -> Packer:
        """For one stream's results."""
        launcher = Launcher(self._settings.program, self._pack_queue, self._settings.clock)
        return Packer(launcher, self._jobs, self._arena, layout)

    def add(self, stream: object, jobs: Sequence[Job], after: Collection[Job] = ()) -> None:
        """Takes jobs that need nothing of each other, are of one kind, and share a result buffer.
        They run after the stream's earlier ones, and `after` those of another coder."""
        assert len(jobs) <= len(self._tables[0].kinds)
        self._streams.add(stream)
        if not self._waiting:
            self._waiting_since = time.monotonic()
        ready = _Ready(
            kind_of(jobs[0].plan), jobs, len(jobs) * jobs[0].workspace.geometry.sbs, after
        )
        self._waiting.setdefault(stream, deque()).append(ready)

    def waits_for_more(self, is_host_busy: bool, coders: Iterable["Coder"]) -> bool:
        """Whether to put the launch off, for more streams to share. That is only while the host
        has other work or, if they are many, one of their `coders` is running."""
        if not (self._gathers and self._waiting and len(self._streams) > 1):
            return False
        if time.monotonic() > self._waiting_since + self._gathering_s:
            return False
        heads = [own[0] for own in self._waiting.values()]
        if sum(len(each.jobs) for each in heads) >= self._most_jobs:
            return False
        if sum(each.superblocks for each in heads) >= LAUNCH_SUPERBLOCKS:
            return False
        has_many = len(self._streams) >= _MANY_STREAMS
        return is_host_busy or (has_many and any(coder.is_running for coder in coders))

    @property
    def is_running(self) -> bool:
        with suppress(DeviceError):  # The streams learn of it when they poll.
            return bool((mapped := self._tables[-1].mapped) and not mapped.is_done())
        return False

    def launch(self) -> bool:
        """Starts the next launch if it can, and returns whether it did."""
        if not self._waiting:
            return False
        table = self._tables[0]
        earlier = self._tables[-_SHARED_LAUNCHES_IN_FLIGHT] if len(self._streams) > 1 else table
        if earlier.mapped and not earlier.mapped.is_done():
            return False
        if not (ready := self._gather()):
            return False
        kind, jobs, _, after = ready
        self._serial = self._serial % _SERIALS + 1
        for index, job in enumerate(jobs):
            params = table.jobs.jobs[index]
            if table.kinds[index] is not kind:
                table.kinds[index] = kind
                fill_kind(params, kind)
            fill_params(params, table.jobs.job_bytes[index], job, self._serial, self._bit_depth)
        awaited = [job.finished for job in after] + [job.filtered for job in jobs]
        unused = const.MAX_SUPERBLOCKS - jobs[-1].workspace.geometry.sbs
        self._queue.wait_for({*self._packed, *filter(None, awaited)})
        table.jobs.upload(len(jobs), unused)
        self._launches.codings[kind](len(jobs))
        settled = self._new_event()
        for job in jobs:
            job.settled = job.finished = settled
        if any(map(_needs_picture, jobs)):
            self._finish_pictures(kind, jobs)
        self._queue.flush()
        packed, table.mapped = self._pack(jobs, settled)
        self._packed = [packed]
        self._tables.rotate(-1)
        return True

    def _gather(self) -> _Ready | None:
        """The oldest jobs that can be launched, and those of their kind that other streams have."""
        if len(self._waiting) == 1:
            ((stream, waiting),) = self._waiting.items()
            if len(waiting) == 1 and not waiting[0].after:
                return self._waiting.pop(stream)[0]
        kind, superblocks = None, 0
        jobs: list[Job] = []
        after: list[Job] = []
        for stream, waiting in list(self._waiting.items()):
            ready = waiting[0]
            if ready.after and not all(job.finished for job in ready.after):
                continue
            kind = kind or ready.kind
            fits = (
                len(jobs) + len(ready.jobs) <= self._most_jobs
                and superblocks + ready.superblocks <= LAUNCH_SUPERBLOCKS
            )
            if not jobs or (fits and ready.kind == kind):
                superblocks += ready.superblocks
                jobs += waiting.popleft().jobs
                after += ready.after
                del self._waiting[stream]
                if waiting:
                    self._waiting[stream] = waiting
        return kind and _Ready(kind, jobs, superblocks, after)

    def _pack(self, jobs: Sequence[Job], settled: Event) -> tuple[Event, Event]:
        """Returns the last launch and the last map. All launches go before all maps, since a card
        takes a while to turn from kernels to copies and back."""
        buffers, after = [], [settled]
        for index, job in enumerate(jobs):
            if not (results := job.results).index:  # The others go with the first of their buffer.
                buffers.append(buffer := results.buffer)
                results.pool.packer.pack(buffer.sub_frames, index, buffer.users, after)
                after = []
        packed = self._new_pack_event()
        for buffer in buffers:
            buffer.map(self._pack_queue)
        mapped = self._pack_queue.event()
        self._pack_queue.flush()
        for buffer in buffers:
            buffer.events.append(mapped)
        return packed, mapped

    def _finish_pictures(self, kind: FrameKind, jobs: Sequence[Job]) -> None:
        """Makes references of them. A recode overwrites its picture, so nothing waits for that."""
        launches, count = self._launches, len(jobs)
        (launches.finish_lossless if kind.is_lossless else launches.finish_lossy)(count)
        if any(job.results.buffer.errors for job in jobs):
            launches.measure_error(count)
        finished = self._new_event()
        for job in jobs:
            buffer, job.finished = job.results.buffer, finished
            if buffer.errors or buffer.pictures:
                places = job.workspace.record.errors, job.target.offset
                job.finished = buffer.copy_extras(
                    job.results.index, self._queue, self._arena, *places
                )

    def forget(self, stream: object) -> None:
        """Drops a stream's waiting jobs, and expects no more of it."""
        self._streams.discard(stream)
        self._waiting.pop(stream, None)
