"""The stages that only look-ahead has: costs, their propagation, and the temporal filter.

They share the queue of the motion search, and so follow the searches enqueued before them.
`estimate` must wait for `can_estimate`, `propagate` for the last one to end, and `filter` for
`can_filter`.
"""

from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vp9gpu._control.lookahead.plan import CostModel, FilterStrength
from vp9gpu._opencl.arena import Divider, aligned
from vp9gpu._opencl.fence import Fence
from vp9gpu._opencl.launches import Launcher, StageClock, Variable
from vp9gpu._opencl.queues import CommandQueue, Event
from vp9gpu._opencl.runtime import Runtime
from vp9gpu._stages.job_table import JobTable
from vp9gpu._stages.pictures import Picture, PicturePool
from vp9gpu._stages.program import lookahead_program
from vp9gpu._stages.settings import StageSettings, jobs_at_once
from vp9gpu._stages.sources import SourcePool
from vp9gpu._stages.sub_frames import SubFrameLayout, SubFrames
from vp9gpu._vp9.geometry import Geometry
from vp9gpu._vp9.records import const, record_dtype

_SUMMARY = record_dtype("SuperblockSummary")
_COSTS_BYTES = record_dtype("SuperblockCosts").itemsize
_SHARE_ONE = 256
_UNIT_SAMPLES = const.UNIT_SIZE**2
_LIMIT_ONE = 1 << 20
_LEAST_LIMIT = 8  # keeps the kernel's products within 32 bits
_ERROR_ONE = 1 << 16


class Related(NamedTuple):
    """A source picture, and others by their distance, against which it has been searched."""

    picture: Picture
    others: dict[int, Picture]


class Filtered(NamedTuple):
    picture: Picture
    done: Event


class LookaheadStages:
    @staticmethod
    def nbytes(settings: StageSettings) -> int:
        costs = settings.source_pictures * aligned(settings.geometry.sbs * _COSTS_BYTES)
        return costs + PicturePool.nbytes(settings.geometry, settings.filtered_pictures)

    def __init__(
        self,
        runtime: Runtime,
        queue: CommandQueue,
        memory: Divider,
        sources: SourcePool,
        layout: SubFrameLayout,
        settings: StageSettings,
        clock: StageClock | None,
    ) -> None:
        geometry, self._queue = settings.geometry, queue
        self._capacity = capacity = settings.lookahead
        self._costs = {each: memory.take(geometry.sbs * _COSTS_BYTES) for each in sources.pictures}
        self._jobs: dict[Picture, bytes] = {}  # with which its costs were estimated
        self.filtered = PicturePool(memory, geometry, settings.filtered_pictures)
        self._estimates, self._propagations, self._filters = (
            JobTable(runtime, queue, "CostJob", capacity),
            JobTable(runtime, queue, "CostJob", capacity),
            JobTable(runtime, queue, "FilterJob", max(settings.filtered_pictures, 1)),
        )
        self.resize(geometry)
        self._summaries = SubFrames(runtime, layout.sizes(capacity * _SUMMARY.itemsize))
        self._uploaded: Event | None = None  # the estimates' table
        self._analysed: Event
        self._fence = Fence(runtime, queue)
        self._filtered: Event | None = None

        launcher = Launcher(lookahead_program(runtime, geometry.pixel_format), queue, clock)
        arena, sbs = memory.arena, (geometry.sbs, 1)
        self._first, self._sub_frames = Variable(), layout.variables()
        self._estimates_at_once = jobs_at_once(geometry, capacity)
        estimated = (self._estimates.buffer, arena, self._first)
        self._estimate = launcher.prepare("estimate_costs", (const.COSTS_GROUP, 1), sbs, *estimated)
        blocks_8x8 = geometry.per_superblock.sb_samples // const.UNIT_SIZE**2
        parts = (geometry.sbs, blocks_8x8 // const.TEMPORAL_GROUP)
        self._filter = launcher.prepare(
            "temporal_filter", (const.TEMPORAL_GROUP, 1), parts, self._filters.buffer, arena
        )
        group, shared = (const.SB_MACROBLOCKS, 1), (self._propagations.buffer, arena)
        self._clear = launcher.prepare("clear_importance", group, sbs, *shared, stage="propagate")
        self._propagate = launcher.prepare("propagate", group, sbs, *shared, self._first)
        self._packs = [
            launcher.prepare("pack_summaries", group, (groups, 1), *shared, *own, stage="propagate")
            for groups, own in layout.launches(self._sub_frames)
        ]

    def resize(self, geometry: Geometry) -> None:
        self._estimates.set_geometry(geometry)  # The jobs of propagation are copies of these.
        self._filters.set_geometry(geometry)

    def has_analysed(self) -> bool:
        """Whether `summaries` are ready, and any queue may use the searches enqueued before."""
        return self._analysed.is_done()

    def can_estimate(self) -> bool:
        return self._uploaded is None or self._uploaded.is_done()

    def estimate(self, pictures: Sequence[Related], model: CostModel) -> None:
        """The pictures' costs, each against its past and future reference."""
        for index, related in enumerate(pictures):
            self._fill(self._estimates.jobs[index], related, model)
            self._jobs[related.picture] = bytes(self._estimates.job_bytes[index])
        self._estimates.upload(len(pictures))
        self._uploaded = self._queue.event()
        for first in range(0, len(pictures), self._estimates_at_once):
            self._first.bind(first)
            self._estimate(min(len(pictures) - first, self._estimates_at_once))

    def propagate(
        self, levels: Sequence[Sequence[Picture]], last_gain: float, last: Picture
    ) -> None:
        """Passes importance through `levels` in their order. That of `last` gets a gain.

        It reads only costs, which stay on the device when their pictures are evicted.
        """
        window = list(chain.from_iterable(levels))
        self._propagations.replace_first(map(self._jobs.__getitem__, window))
        self._propagations.jobs[window.index(last)].gain = round(_SHARE_ONE * last_gain)
        self._propagations.upload(len(window))
        self._clear(len(window))
        first = 0
        for level in levels:
            self._first.bind(first)
            self._propagate(len(level))
            first += len(level)
        self._summaries.lend(self._sub_frames, self._queue)
        for pack in self._packs:
            pack(len(window))
        self._summaries.map_all(self._summaries.sizes, self._queue)
        self._analysed = self._queue.event()

    def _fill(self, job: Any, related: Related, model: CostModel) -> None:
        picture, others = related
        job.picture, job.costs = picture.offset, self._costs[picture]
        job.references = [other.offset for other in others.values()]
        job.reference_costs = [self._costs[other] for other in others.values()]
        job.fields = [picture.motion[distance] for distance in others]
        job.reference_count = len(others)
        job.water_level = model.water_level
        job.innovation_scale = round(_SHARE_ONE * model.innovation_scale)
        job.compound_share = round(_SHARE_ONE * model.compound_share)
        job.gain = _SHARE_ONE

    def summaries(self, count: int) -> NDArray[np.void]:
        """[picture][superblock], for the first pictures in the order of `propagate`'s levels."""
        views = self._summaries.views()
        parts = [np.asarray(view).reshape(self._capacity, -1)[:count] for view in views]
        return np.concatenate(parts, axis=1).view(_SUMMARY)

    def can_filter(self, count: int) -> bool:
        is_over = self._filtered is None or self._filtered.is_done()
        return is_over and self.filtered.available >= count

    def filter(self, pictures: Sequence[tuple[Related, FilterStrength]]) -> list[Filtered]:
        """The pictures go back to `filtered` after use."""
        if not pictures:
            return []
        targets = [self.filtered.take() for _ in pictures]
        for index, ((picture, others), strength) in enumerate(pictures):
            job = self._filters.jobs[index]
            job.picture, job.target = picture.offset, targets[index].offset
            job.neighbours = [other.offset for other in others.values()]
            job.fields = [picture.motion[distance] for distance in others]
            job.neighbour_count = len(others)
            job.inverse_error = round(_ERROR_ONE / (_UNIT_SAMPLES * strength.error_step))
            job.inverse_limit = round(_LIMIT_ONE / max(strength.limit, _LEAST_LIMIT))
            job.weights = strength.weights
            job.nearness = [strength.nearness[abs(distance) - 1] for distance in others]
        self._filters.upload(len(pictures))
        self._filter(len(pictures))
        self._filtered = done = self._fence()
        self._queue.flush()  # The device filters while the host plans.
        return [Filtered(target, done) for target in targets]

    def close(self) -> None:
        self._summaries.unmap_all(self._queue)
