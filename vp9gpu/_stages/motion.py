"""The motion search between source pictures, which proposes vectors and tells how hard a frame is.

It needs no reconstruction, so it runs on a queue of its own while earlier frames are coded.
"""

import struct
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import pyopencl as cl

from vp9gpu._control.plan import Difficulty
from vp9gpu._opencl.launches import Launcher, Series, StageClock
from vp9gpu._opencl.queues import CommandQueue, Event
from vp9gpu._opencl.runtime import Runtime
from vp9gpu._stages.job_table import JobTable, table_buffer
from vp9gpu._stages.pictures import Picture
from vp9gpu._stages.program import lookahead_program, main_program
from vp9gpu._stages.settings import StageSettings
from vp9gpu._stages.sub_frames import SubFrameLayout, SubFrames
from vp9gpu._vp9.geometry import Geometry
from vp9gpu._vp9.records import const, record_dtype

_TOTALS = struct.Struct("<3Q")  # far quicker than NumPy
assert record_dtype("ProposalTotals").names == ("moved", "intra", "best")
_SUMS_BYTES, _PROPOSAL_BYTES = (
    record_dtype(name).itemsize for name in ("ProposalSums", "Proposal")
)
_LAUNCHES_IN_FLIGHT = 3
_EXHAUSTIVE = 4  # macroblocks of each superblock, which keeps that launch as short as the others
_GROUP = (const.PROPOSE_GROUP, 1)


class Search(NamedTuple):
    """Of one picture against any other."""

    picture: Picture
    reference: Picture
    field: int
    """The offset of the motion field to fill."""
    between: int = 0
    """How many frames lie between the two."""
    guide: tuple[int, int] = (0, 0)
    """The offset of a finished field of the picture, and the scale for its vectors."""
    is_exhaustive: bool = False


class _Launched(NamedTuple):
    table: JobTable
    sub_frames: SubFrames
    searches: int
    """Whose sums were mapped."""
    done: Event
    """The map, or else the upload: the table is then free, and the queue keeps the order."""


class MotionSearch:
    """Mapping a sub-frame costs as much as a launch, so the searches of a launch share them."""

    def __init__(
        self,
        runtime: Runtime,
        queue: CommandQueue,
        arena: cl.Buffer,
        layout: SubFrameLayout,
        settings: StageSettings,
        clock: StageClock | None,
    ) -> None:
        geometry, preset = settings.geometry, settings.presets[0]
        self._queue, self._preset = queue, preset
        self.capacity = capacity = settings.searches_at_once
        self._sums_bytes = layout.sizes(_SUMS_BYTES)
        self._section_bytes = [
            _TOTALS.size + each for each in layout.sizes(_SUMS_BYTES + _PROPOSAL_BYTES)
        ]
        jobs = table_buffer(runtime, "MotionJob", capacity)
        self._idle = [
            (
                JobTable(runtime, queue, "MotionJob", capacity, buffer=jobs),
                SubFrames(runtime, [capacity * each for each in self._section_bytes]),
            )
            for _ in range(_LAUNCHES_IN_FLIGHT)
        ]
        self._tables = [table for table, _ in self._idle]
        self.resize(geometry)
        for table in self._tables:
            for job in table.jobs:
                job.long_reach, job.centres = preset.long_reach, preset.centres
        self._launched: deque[_Launched] = deque()

        launcher = Launcher(main_program(runtime, geometry.pixel_format), queue, clock)
        self._sub_frames, shared = layout.variables(), (jobs, arena)
        usual = [
            launcher.prepare(name, _GROUP, (geometry.sbs, 1), *shared)
            for name in ("propose_coarse", "propose_fine")
        ]
        exhaustive = list(usual)
        if settings.lookahead:
            own = Launcher(lookahead_program(runtime, geometry.pixel_format), queue, clock)
            exhaustive += [
                own.prepare("propose_exhaustive", _GROUP, (geometry.sbs, _EXHAUSTIVE), *shared, at)
                for at in range(0, const.SB_MACROBLOCKS, _EXHAUSTIVE)
            ]
            refine = own.prepare("refine", (const.SEARCH_GROUP, 1), (geometry.sbs, 1), *shared)
            usual.append(refine)
            exhaustive.append(refine)
        self._usual, self._exhaustive = Series(usual), Series(exhaustive)
        self._packs = [
            launcher.prepare("pack_proposals", (const.PACK_GROUP, 1), (groups, 1), *shared, *own)
            for groups, own in layout.launches(self._sub_frames)
        ]

    def resize(self, geometry: Geometry) -> None:
        for table in self._tables:
            table.set_geometry(geometry)

    @property
    def has_room(self) -> bool:
        return bool(self._idle)

    def start(self, searches: Sequence[Search], *, wants_sums: bool = True) -> None:
        """Enqueues up to `capacity` searches as one launch. It needs `has_room`."""
        (table, sub_frames), preset = self._idle.pop(), self._preset
        for job, search in zip(table.jobs, searches, strict=False):
            job.picture, job.reference = search.picture.offset, search.reference.offset
            job.field = search.field
            job.guide, job.guide_scale = search.guide
            job.reach = min(preset.reach + preset.reach_growth * search.between, preset.most_reach)
            job.exhaustive_reach = search.is_exhaustive * preset.exhaustive_reach
        table.upload(len(searches))
        done = None if wants_sums else self._queue.event()
        is_exhaustive = any(search.is_exhaustive for search in searches)
        (self._exhaustive if is_exhaustive else self._usual)(len(searches))
        if wants_sums:
            sub_frames.lend(self._sub_frames, self._queue)
            for pack in self._packs:
                pack(len(searches))
            sub_frames.map_all(sub_frames.sizes, self._queue)
        done = done or self._queue.event()
        self._launched.append(_Launched(table, sub_frames, wants_sums * len(searches), done))

    def wait(self) -> bool:
        """Until the oldest launch has finished. False if there is none."""
        if self._launched:
            self._launched[0].done.wait()
        return bool(self._launched)

    def unmap_idle(self) -> None:
        """Spares the next `start` that work."""
        for _, sub_frames in self._idle:
            sub_frames.unmap_all(self._queue)
        self._queue.flush()

    def poll(self) -> list[Difficulty]:
        """The sums of the oldest launch if it has any and has finished, after which any queue may
        use its pictures and fields."""
        if not self._launched or not self._launched[0].done.is_done():
            return []
        table, sub_frames, count, _ = self._launched.popleft()
        self._idle.append((table, sub_frames))
        views = sub_frames.views() if count else []
        return [self._difficulty(views, job) for job in range(count)]

    def _difficulty(self, views: list[memoryview], job: int) -> Difficulty:
        sums, moved, intra, best = b"", 0, 0, 0
        for view, stride, length in zip(views, self._section_bytes, self._sums_bytes, strict=True):
            start = job * stride + _TOTALS.size
            own = _TOTALS.unpack_from(view, job * stride)
            moved, intra, best = moved + own[0], intra + own[1], best + own[2]
            sums += view[start : start + length]
        return Difficulty(sums, moved, intra, best)

    def close(self) -> None:
        self.unmap_idle()
        for launched in self._launched:
            launched.sub_frames.unmap_all(self._queue)
