"""A frame's buffers on the device, and the launches that fill them in order."""

from typing import Any

import pyopencl as cl

from vp9gpu._control.presets import Preset
from vp9gpu._opencl.launches import Launch, Launcher, StageClock, Variable
from vp9gpu._opencl.runtime import Runtime, pinned
from vp9gpu._stages import schedules
from vp9gpu._stages.frame_params import (
    FRAME_KINDS,
    FrameKind,
    FrameRecord,
    intra_layers,
    record_bytes,
)
from vp9gpu._stages.program import device_buffer, main_program, scans, zeroed_buffer
from vp9gpu._stages.sub_frames import BandLayout
from vp9gpu._vp9.geometry import Geometry
from vp9gpu._vp9.records import const, record_dtype

_GROUP_SIZES = {
    "search": const.SEARCH_GROUP,
    "trial_matches": const.AREA_SIZE,
    "intra_search": const.INTRA_GROUP,
    "trial_intra": const.AREA_SIZE,
    "decide": const.DECIDE_GROUP,
    "predict": const.PREDICT_GROUP,
    "trial_blocks": const.AREA_SIZE,
    "reconstruct_inter": const.AREA_SIZE,
    "reconstruct_intra": const.AREA_SIZE,
    "settle": const.UNITS_PER_SB,
    "pack": const.PACK_GROUP,
    "loop_filter": const.FILTER_GROUP,
    "loop_filter_step": const.FILTER_GROUP,
    "extend_borders": const.BORDER_GROUP,
    "measure_error": const.MEASURE_GROUP,
}
_WAIT_FOR_NEIGHBOURS = -1


class Shared:
    """The queues and buffers that a stream's workspaces have in common."""

    def __init__(
        self,
        runtime: Runtime,
        geometry: Geometry,
        preset: Preset,
        layout: BandLayout,
        clock: StageClock | None,
    ) -> None:
        self.runtime, self.geometry, self.preset = runtime, geometry, preset
        self.queue, self.pack_queue = (runtime.queue(clock is not None) for _ in range(2))
        program = main_program(runtime, geometry.pixel_format)
        self.launcher = Launcher(program, self.queue, clock)
        self.pack_launcher = Launcher(program, self.pack_queue, clock)
        self.scans = device_buffer(runtime, scans())
        self.edges = self.per_superblock(2 * const.SB_EDGES_8X8)
        self.errors = self.per_superblock(4 * const.PLANES)
        self.tickets = zeroed_buffer(runtime, self.queue, 4)
        self.intra_progress = self.per_superblock(4 * const.AREAS_PER_SB)
        self.filter_progress = self.per_superblock(4 * const.FILTER_TASKS)
        self.decisions = schedules.decision_schedule(geometry, preset.phases)
        self.decision_order = device_buffer(runtime, self.decisions.order)
        self.intra = schedules.intra_schedule(geometry)
        self.intra_order = device_buffer(runtime, self.intra.order)
        self.layout = layout
        self.band_starts = layout.starts_for(0)

    def per_superblock(self, nbytes: int) -> cl.Buffer:
        return zeroed_buffer(self.runtime, self.queue, self.geometry.sbs * nbytes)


class Buffers:
    """What a frame leaves for its packing and for the next frame."""

    def __init__(self, shared: Shared) -> None:
        self.frame = zeroed_buffer(shared.runtime, shared.queue, record_bytes(shared.geometry))
        self.analyses = shared.per_superblock(record_dtype("Analysis").itemsize)
        self.blocks = shared.per_superblock(const.UNITS_PER_SB * record_dtype("Block").itemsize)
        self.levels = shared.per_superblock(2 * const.SB_SAMPLES)


class Workspace:
    """Serves every other frame. Its variables must be bound before any of its launches."""

    def __init__(self, shared: Shared, own: Buffers, previous: Buffers) -> None:
        self._shared, self.buffers, self._previous = shared, own, previous
        geometry = shared.geometry
        memory = pinned(shared.runtime, shared.queue, record_bytes(geometry))
        self.record = FrameRecord(memory, geometry, shared.preset)
        self.source, self.proposals, self.target = Variable(), Variable(), Variable()
        self.references = [Variable() for _ in range(const.REFERENCES)]
        self.bands = shared.layout.variables()

        self._searches, self._decisions = self._prepare_searches(), self._prepare_decisions()
        self._intra_searches = {
            count: self._prepare_intra_search(count)
            for count in {len(intra_layers(shared.preset, kind)) for kind in FRAME_KINDS}
        }
        self._predict, self._trial, self._inter = self._prepare_inter()
        self._intra = self._prepare_intra()
        self.codings = {kind: self._coding(kind) for kind in FRAME_KINDS}
        """For each kind of frame, the launches from its search to its reconstruction."""
        self.settle = self._prepare(
            "settle", geometry.sbs, 1, own.analyses, own.blocks, shared.edges
        )
        self.packs = self._prepare_packs()
        self.filters = self._prepare_filters()
        self.extend_borders = self._prepare_borders()
        self.measure_error = self._prepare(
            "measure_error", geometry.sbs, const.PLANES, self.source, self.target, shared.errors
        )

    def _coding(self, kind: FrameKind) -> list[Launch]:
        intra_search = self._intra_searches[len(intra_layers(self._shared.preset, kind))]
        if kind.is_key:
            return [*intra_search, *self._decisions, *self._intra]
        inter = [self._predict, *([] if kind.is_lossless else [self._trial]), self._inter]
        intra = self._intra if kind.has_intra else []
        return [*self._searches, *intra_search, *self._decisions, *inter, *intra]

    def _prepare(self, name: str, groups: int, layers: int, *arguments: Any) -> Launch:
        """Every kernel takes the frame's record first."""
        launcher = self._shared.pack_launcher if name == "pack" else self._shared.launcher
        group = (_GROUP_SIZES[name], 1)
        return launcher.prepare(name, group, (groups, layers), self.buffers.frame, *arguments)

    def _prepare_searches(self) -> list[Launch]:
        shared, analyses = self._shared, self.buffers.analyses
        sbs, preset, pictures = shared.geometry.sbs, shared.preset, (self.source, *self.references)
        inputs = (*pictures, self.proposals, self._previous.analyses, analyses)
        launches = [self._prepare("search", sbs, preset.references, *inputs)]
        if preset.calibrate:
            tiles, inputs = sbs * const.LUMA_AREAS, (shared.scans, *pictures, analyses)
            launches.append(self._prepare("trial_matches", tiles, preset.calibrate, *inputs))
        return launches

    def _prepare_intra_search(self, layers: int) -> list[Launch]:
        if not layers:
            return []
        sbs, inputs = self._shared.geometry.sbs, (self.source, self.buffers.analyses)
        return [
            self._prepare("intra_search", sbs, layers, *inputs),
            self._prepare(
                "trial_intra", sbs * const.LUMA_AREAS, layers, self._shared.scans, *inputs
            ),
        ]

    def _prepare_decisions(self) -> list[Launch]:
        shared, own = self._shared, self.buffers
        inputs = (self.source, *self.references, own.analyses, self._previous.blocks, own.blocks)
        return [
            self._prepare("decide", count, 1, *inputs, shared.decision_order, first)
            for first, count in shared.decisions.steps
        ]

    def _residual_inputs(self) -> tuple[object, ...]:
        own = self.buffers
        return self._shared.scans, self.source, self.target, own.blocks, own.analyses

    def _prepare_inter(self) -> tuple[Launch, Launch, Launch]:
        own, sbs, inputs = self.buffers, self._shared.geometry.sbs, self._residual_inputs()
        tiles = sbs * const.AREAS_PER_SB
        return (
            self._prepare("predict", sbs, 1, *self.references, own.blocks, self.target),
            self._prepare("trial_blocks", tiles, const.TX_SIZES, *inputs),
            self._prepare("reconstruct_inter", tiles, 1, *inputs, own.levels),
        )

    def _prepare_intra(self) -> list[Launch]:
        shared = self._shared
        steps = shared.intra.steps
        if shared.runtime.groups_may_wait:
            steps = [(_WAIT_FOR_NEIGHBOURS, shared.geometry.sbs * const.AREAS_PER_SB)]
        inputs = (*self._residual_inputs(), self.buffers.levels)
        wavefront = (shared.intra_order, shared.tickets, shared.intra_progress)
        return [
            self._prepare("reconstruct_intra", count, 1, *inputs, *wavefront, first)
            for first, count in steps
        ]

    def _prepare_packs(self) -> list[Launch]:
        own, shared = self.buffers, self._shared
        parts = zip(shared.layout.launches(self.bands), shared.band_starts, strict=True)
        return [
            self._prepare("pack", groups, 1, own.analyses, own.blocks, own.levels, starts, *bands)
            for (groups, bands), starts in parts
        ]

    def _prepare_filters(self) -> list[Launch]:
        shared, tasks = self._shared, const.FILTER_TASKS
        inputs = (shared.edges, self.target)
        if shared.runtime.groups_may_wait:
            groups, wavefront = (
                shared.geometry.sbs * tasks,
                (shared.tickets, shared.filter_progress),
            )
            return [self._prepare("loop_filter", groups, 1, *inputs, *wavefront)]
        return [
            self._prepare("loop_filter_step", rows, tasks, *inputs, step, first_row)
            for step, first_row, rows in schedules.filter_steps(shared.geometry)
        ]

    def _prepare_borders(self) -> Launch:
        geometry = self._shared.geometry
        items = geometry.height + 2 * const.PICTURE_BORDER * (geometry.stride // const.BORDER_RUN)
        groups = -(-items // const.BORDER_GROUP)
        return self._prepare("extend_borders", groups, const.PLANES, self.target)
