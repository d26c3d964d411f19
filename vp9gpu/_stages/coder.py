"""Executes frame plans on the device, from the motion search to the loop filter."""

from collections import deque

import pyopencl as cl

from vp9gpu._config import Config
from vp9gpu._control.plan import FramePlan
from vp9gpu._control.presets import Preset
from vp9gpu._control.structure import SLOTS
from vp9gpu._opencl.launches import StageClock
from vp9gpu._opencl.runtime import Runtime, start_upload
from vp9gpu._stages.program import clear, zeroed_buffer
from vp9gpu._stages.proposer import Source
from vp9gpu._stages.results import Results
from vp9gpu._stages.sub_frames import BandLayout
from vp9gpu._stages.workspace import Buffers, Shared, Workspace
from vp9gpu._vp9.geometry import Geometry

_PICTURES = frozenset(range(SLOTS + 1))
_KEPT_UPLOADS = 4  # pyopencl waits for a copy when its event is dropped


class Coder:
    """Before a frame starts, the results of all but the previous frame must have been fetched."""

    def __init__(
        self,
        runtime: Runtime,
        geometry: Geometry,
        config: Config,
        preset: Preset,
        clock: StageClock | None,
    ) -> None:
        layout = BandLayout(runtime, geometry, config.sub_frames)
        shared = Shared(runtime, geometry, preset, layout, clock)
        self._queue, self._pack_queue, self._errors = shared.queue, shared.pack_queue, shared.errors
        even, odd = Buffers(shared), Buffers(shared)
        self._current, self._previous = Workspace(shared, even, odd), Workspace(shared, odd, even)
        self._pictures = [
            zeroed_buffer(runtime, self._queue, geometry.picture_bytes) for _ in _PICTURES
        ]
        self._slots = [0] * SLOTS  # indices into the pictures
        self._target = 1
        self._results = deque(
            Results(runtime, self._pack_queue, geometry, layout, config)
            for _ in range(preset.size_delay)
        )
        self._starts = 0
        self._uploads: deque[cl.Event] = deque(maxlen=_KEPT_UPLOADS)

    def start(self, plan: FramePlan, source: Source) -> Results:
        """Enqueues a frame up to its results. Until `finish`, it may be started anew."""
        work, pictures = self._current, self._pictures
        self._starts += 1
        kind = work.record.fill(plan, self._starts)
        self._uploads.append(start_upload(self._queue, work.buffers.frame, work.record.memory))
        work.source.bind(source.picture)
        work.proposals.bind(source.proposals)
        work.target.bind(pictures[self._target])
        for reference, slot in zip(work.references, plan.role.reference_slots, strict=True):
            reference.bind(pictures[self._slots[slot]])
        for launch in work.codings[kind]:
            launch()
        settled = [work.settle()]
        self._queue.flush()

        results = self._results[0]
        results.bands.lend(work.bands)
        for pack in work.packs:
            pack(settled)
        results.map()
        self._pack_queue.flush()
        return results

    def finish(self, plan: FramePlan, results: Results) -> None:
        """Filters the frame last started and makes it a reference."""
        work, queue = self._current, self._queue
        if plan.header.filter_level:
            for launch in work.filters:
                launch()
        work.extend_borders()
        if results.errors is not None:
            work.measure_error()
            results.events.append(
                cl.enqueue_copy(queue, results.errors, self._errors, is_blocking=False)
            )
        if results.picture is not None:
            target = self._pictures[self._target]
            results.events.append(
                cl.enqueue_copy(queue, results.picture, target, is_blocking=False)
            )
        queue.flush()

        if plan.role.is_key:
            self._slots = [self._target] * SLOTS
        self._slots[plan.role.refreshed_slot] = self._target
        self._target = min(_PICTURES.difference(self._slots))
        self._current, self._previous = self._previous, work
        self._results.rotate(-1)

    def reset(self) -> None:
        """Forgets the motion of the stream so far; a key frame replaces all else."""
        for work in (self._current, self._previous):
            clear(self._queue, work.buffers.analyses)

    def close(self) -> None:
        for results in self._results:
            results.bands.unmap_all()
        self._pack_queue.finish()
        self._queue.finish()
