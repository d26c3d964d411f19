"""Executes frame plans on the device, from the motion search to the loop filter."""

from dataclasses import dataclass

import pyopencl as cl

from vp9gpu._config import Config
from vp9gpu._control.plan import FramePlan
from vp9gpu._control.presets import Preset
from vp9gpu._control.structure import SLOTS
from vp9gpu._gpu import schedules
from vp9gpu._gpu.bands import BandLayout
from vp9gpu._gpu.frame_record import FrameRecord, intra_layers, record_bytes
from vp9gpu._gpu.geometry import Geometry
from vp9gpu._gpu.kernels import Kernel, StageClock, clear, device_buffer, scans, zeroed_buffer
from vp9gpu._gpu.proposer import Source
from vp9gpu._gpu.results import Results
from vp9gpu._gpu.runtime import Runtime, pinned
from vp9gpu._native.records import const, record_dtype

_GROUP_SIZES = {
    "search": const.SEARCH_GROUP,
    "trial_matches": const.TILE,
    "intra_search": const.INTRA_GROUP,
    "trial_intra": const.TILE,
    "decide": const.DECIDE_GROUP,
    "predict": const.PREDICT_GROUP,
    "trial_blocks": const.TILE,
    "reconstruct_inter": const.TILE,
    "reconstruct_intra": const.TILE,
    "settle": const.UNITS_PER_SB,
    "pack": const.PACK_GROUP,
    "loop_filter": const.FILTER_GROUP,
    "loop_filter_step": const.FILTER_GROUP,
    "extend_borders": const.BORDER_GROUP,
    "measure_error": const.MEASURE_GROUP,
}
_PICTURES = frozenset(range(SLOTS + 1))
_WAIT_FOR_NEIGHBOURS = -1


@dataclass(frozen=True)
class _Workspace:
    """What a frame leaves for its packing and for the next frame. Two take turns."""

    record: FrameRecord
    frame: cl.Buffer
    analyses: cl.Buffer
    blocks: cl.Buffer
    levels: cl.Buffer
    kernels: dict[str, Kernel]
    """Its own, so that most of their arguments stay set."""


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
        self._geometry = geometry
        self._preset = preset
        self._may_wait = runtime.groups_may_wait
        self._queue = queue = runtime.queue(clock is not None)
        self._pack_queue = runtime.queue(clock is not None)

        def kernels() -> dict[str, Kernel]:
            return {
                name: Kernel(
                    runtime, self._pack_queue if name == "pack" else queue, clock, name, size
                )
                for name, size in _GROUP_SIZES.items()
            }

        def per_superblock(nbytes: int) -> cl.Buffer:
            return zeroed_buffer(runtime, queue, geometry.sbs * nbytes)

        self._current, self._previous = (
            _Workspace(
                FrameRecord(pinned(runtime, queue, record_bytes(geometry)), geometry, preset),
                zeroed_buffer(runtime, queue, record_bytes(geometry)),
                per_superblock(record_dtype("Analysis").itemsize),
                per_superblock(const.UNITS_PER_SB * record_dtype("Block").itemsize),
                per_superblock(2 * const.SB_SAMPLES),
                kernels(),
            )
            for _ in range(2)
        )
        self._pictures = [zeroed_buffer(runtime, queue, geometry.picture_bytes) for _ in _PICTURES]
        self._slots = [0] * SLOTS  # indices into the pictures
        self._target = 1
        self._scans = device_buffer(runtime, scans())
        self._edges = per_superblock(2 * const.SB_EDGE_CELLS)
        self._errors = per_superblock(4 * const.PLANES)
        self._tickets = zeroed_buffer(runtime, queue, 4)
        self._intra_progress = per_superblock(4 * const.TILES_PER_SB)
        self._filter_progress = per_superblock(4 * const.FILTER_TASKS)
        self._decisions = schedules.decision_schedule(geometry, preset.phases)
        self._decision_order = device_buffer(runtime, self._decisions.order)
        self._intra = schedules.intra_schedule(geometry)
        self._intra_order = device_buffer(runtime, self._intra.order)
        self._filter_steps = schedules.filter_steps(geometry)
        layout = BandLayout(runtime, geometry, config.sub_frames)
        self._band_starts = layout.starts_for(0)
        self._results = [
            Results(runtime, self._pack_queue, geometry, layout, config)
            for _ in range(preset.size_delay)
        ]
        self._launches = 0
        self._frames = 0
        self._copies: list[cl.Event] = []

    def start(self, plan: FramePlan, source: Source) -> Results:
        """Enqueues a frame up to its results. Until `finish`, it may be started anew."""
        work, queue = self._current, self._queue
        self._launches += 1
        work.record.fill(plan, self._launches)
        # pyopencl waits for a copy when its event is dropped, so the last few are kept.
        upload = cl.enqueue_copy(queue, work.frame, work.record.memory, is_blocking=False)
        self._copies = [*self._copies[-3:], upload]
        references = [self._pictures[self._slots[slot]] for slot in plan.role.reference_slots]
        self._decide(plan, source, references)
        self._reconstruct(plan, source, references)
        settled = work.kernels["settle"](
            self._geometry.sbs, 1, (work.frame, work.analyses, work.blocks, self._edges)
        )
        queue.flush()
        return self._pack_bands(settled)

    def _decide(self, plan: FramePlan, source: Source, references: list[cl.Buffer]) -> None:
        work, previous = self._current, self._previous
        kernels, sbs = work.kernels, self._geometry.sbs
        frame, analyses, picture = work.frame, work.analyses, source.picture
        if not plan.role.is_key:
            inputs = (frame, picture, *references, source.proposals, previous.analyses, analyses)
            kernels["search"](sbs, self._preset.references, inputs)
            if self._preset.calibrate:
                inputs = (frame, self._scans, picture, *references, analyses)
                kernels["trial_matches"](sbs * const.LUMA_TILES, self._preset.calibrate, inputs)
        if layers := len(intra_layers(self._preset, plan)):
            kernels["intra_search"](sbs, layers, (frame, picture, analyses))
            kernels["trial_intra"](
                sbs * const.LUMA_TILES, layers, (frame, self._scans, picture, analyses)
            )
        inputs = (
            frame,
            picture,
            *references,
            analyses,
            previous.blocks,
            work.blocks,
            self._decision_order,
        )
        for first, count in self._decisions.steps:
            kernels["decide"](count, 1, inputs, first)

    def _reconstruct(self, plan: FramePlan, source: Source, references: list[cl.Buffer]) -> None:
        kernels, sbs, work = self._current.kernels, self._geometry.sbs, self._current
        target, tiles = self._pictures[self._target], sbs * const.TILES_PER_SB
        inputs: tuple[cl.Buffer, ...] = (
            work.frame,
            self._scans,
            source.picture,
            target,
            work.blocks,
            work.analyses,
        )
        if not plan.role.is_key:
            kernels["predict"](sbs, 1, (work.frame, *references, work.blocks, target))
            if plan.header.qindex:
                kernels["trial_blocks"](tiles, const.TX_SIZES, inputs)
            kernels["reconstruct_inter"](tiles, 1, (*inputs, work.levels))
        if not plan.has_intra:
            return
        inputs += (work.levels, self._intra_order, self._tickets, self._intra_progress)
        steps = [(_WAIT_FOR_NEIGHBOURS, tiles)] if self._may_wait else self._intra.steps
        for first, count in steps:
            kernels["reconstruct_intra"](count, 1, inputs, first)

    def _pack_bands(self, settled: cl.Event) -> Results:
        work = self._current
        results = self._results[self._frames % len(self._results)]
        results.bands.unmap_all()
        for (groups, bands), starts in zip(results.bands.launches, self._band_starts, strict=True):
            work.kernels["pack"](
                groups,
                1,
                (work.frame, work.analyses, work.blocks, work.levels, starts, *bands),
                after=[settled],
            )
        results.map()
        self._pack_queue.flush()
        return results

    def finish(self, plan: FramePlan, source: Source, results: Results) -> None:
        """Filters the frame last started and makes it a reference."""
        kernels, geometry, frame = self._current.kernels, self._geometry, self._current.frame
        target = self._pictures[self._target]
        if plan.header.filter_level and self._may_wait:
            inputs = (frame, self._edges, target, self._tickets, self._filter_progress)
            kernels["loop_filter"](geometry.sbs * const.FILTER_TASKS, 1, inputs)
        elif plan.header.filter_level:
            for step, first_row, rows in self._filter_steps:
                kernels["loop_filter_step"](
                    rows, const.FILTER_TASKS, (frame, self._edges, target), step, first_row
                )
        border_items = geometry.height + 2 * const.PICTURE_BORDER * (
            geometry.stride // const.BORDER_RUN
        )
        kernels["extend_borders"](
            -(-border_items // const.BORDER_GROUP), const.PLANES, (frame, target)
        )
        if results.errors is not None:
            kernels["measure_error"](
                geometry.sbs, const.PLANES, (frame, source.picture, target, self._errors)
            )
            results.events.append(
                cl.enqueue_copy(self._queue, results.errors, self._errors, is_blocking=False)
            )
        if results.picture is not None:
            results.events.append(
                cl.enqueue_copy(self._queue, results.picture, target, is_blocking=False)
            )
        self._queue.flush()

        if plan.role.is_key:
            self._slots = [self._target] * SLOTS
        self._slots[plan.role.refreshed_slot] = self._target
        self._target = min(_PICTURES.difference(self._slots))
        self._current, self._previous = self._previous, self._current
        self._frames += 1

    def reset(self) -> None:
        """Forgets the motion of the stream so far; a key frame replaces all else."""
        for work in (self._current, self._previous):
            clear(self._queue, work.analyses)

    def close(self) -> None:
        for results in self._results:
            results.bands.unmap_all()
        self._pack_queue.finish()
        self._queue.finish()
