"""Brings coded frames' blocks and levels, and on request their pictures, back to the host."""

import struct
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from vp9gpu._opencl.queues import CommandQueue, Event
from vp9gpu._opencl.runtime import Runtime, pinned
from vp9gpu._packet import Planes
from vp9gpu._stages.packing import Packer
from vp9gpu._stages.settings import StageSettings
from vp9gpu._stages.sub_frames import SubFrameLayout, SubFrames
from vp9gpu._vp9.records import const, field_offset

_TOTALS = struct.Struct("<3I")  # far quicker than NumPy
_TOTALS_AT = field_offset("Superblock", "levels_so_far")
assert field_offset("Superblock", "estimated_bits_so_far") == _TOTALS_AT + 4
assert field_offset("Superblock", "filter_level") == _TOTALS_AT + 8
_LEVEL_BYTES = 2
# What is mapped at first, for each superblock. To map more can block for several frames' time.
_FIRST_LEVELS, _FIRST_LOOKAHEAD_LEVELS = 512, 2048

Parts = list[tuple[int, memoryview]]
"""Each sub-frame's rows, and its bytes from one frame's records on."""


class _Place(NamedTuple):
    """Of one frame's records in a sub-frame, in bytes."""

    rows: int
    start: int
    totals: int
    end: int


class _Fetched(NamedTuple):
    parts: Parts
    estimated_bits: int
    filter_level: int


class ResultBuffer:
    """The sub-frames of one stream's frames in one launch, laid out as cl/encode/pack.cl says.
    They are filled again only after the writer has finished with all those frames.

    `spare_queue` holds no kernels, so a map that blocks does not wait long there.
    """

    def __init__(
        self,
        runtime: Runtime,
        spare_queue: CommandQueue,
        layout: SubFrameLayout,
        settings: StageSettings,
        capacity: int,
    ) -> None:
        geometry = settings.geometry
        self.capacity = capacity
        self._spare_queue = spare_queue
        record = geometry.per_superblock.superblock_bytes
        most = record + geometry.per_superblock.sb_samples * _LEVEL_BYTES
        self.sub_frames = SubFrames(runtime, layout.sizes(capacity * most))
        self._places: list[list[_Place]] = [[] for _ in range(capacity)]
        for rows, count in zip(layout.rows, layout.superblocks, strict=True):
            for index, places in enumerate(self._places):
                start, end = index * count * record, (index + 1) * count * record
                places.append(_Place(rows, start, end - record + _TOTALS_AT, end))
        levels = _FIRST_LOOKAHEAD_LEVELS if settings.lookahead else _FIRST_LEVELS
        self._lengths = layout.sizes(capacity * (record + levels * _LEVEL_BYTES))

        def for_each_frame(nbytes: int) -> list[NDArray[np.uint8]]:
            memory = pinned(runtime, spare_queue.direct, capacity * nbytes)
            return list(memory.reshape(capacity, -1))

        self.errors = for_each_frame(8 * const.PLANES * geometry.sbs) if settings.psnr else []
        self.pictures = for_each_frame(geometry.picture_bytes) if settings.reconstruction else []
        self.events: list[Event] = []
        """Of the maps and the copies, from the frames' launch until they are fetched."""
        self._count = 0
        self.fetched: list[_Fetched] = []
        self.users = 0
        """How many of its frames have not been released."""

    def map_once(self) -> None:
        """NVIDIA's driver blocks in the first map, which must not wait behind kernels."""
        self.sub_frames.map_all(self._lengths, self._spare_queue)
        self._spare_queue.finish()

    def expect(self, count: int) -> None:
        """Forgets the last frames, for so many that are about to be coded."""
        self._count = self.users = count
        self.fetched = []

    def map(self, queue: CommandQueue) -> None:
        """Maps as much of each sub-frame as frames have needed, which spares a round trip."""
        self.sub_frames.map_all(self._lengths, queue)

    def copy_extras(
        self, index: int, queue: CommandQueue, arena: cl.Buffer, errors_at: int, picture_at: int
    ) -> Event:
        """Enqueues the copies of a frame's squared errors and picture, and returns the last."""
        for own, offset in ((self.errors, errors_at), (self.pictures, picture_at)):
            if own:
                queue.read(arena, own[index].data, offset)
        self.events.append(queue.event())
        return self.events[-1]

    def wait(self) -> bool:
        """Until `fetch` has something to do. False if the frames are not on the device."""
        for event in self.events:
            event.wait()
        return bool(self.events)

    def fetch(self) -> bool:
        """Fills `fetched` if the device is done."""
        if not self.events or not all(map(Event.is_done, self.events)):
            return False
        self.events = []
        fetched, is_cut_short, views = [], False, self.sub_frames.views()
        for places in self._places[: self._count]:
            parts, estimate = [], 0
            for view, (rows, start, totals, end) in zip(views, places, strict=True):
                levels, bits, filter_level = _TOTALS.unpack_from(view, totals)
                estimate += bits
                parts.append((rows, view[start:]))
                if end + levels * _LEVEL_BYTES > len(view):
                    is_cut_short = True
            fetched.append(_Fetched(parts, estimate, filter_level))
        if is_cut_short:
            self._map_more(views)
            return False
        self.fetched = fetched
        return True

    def _map_more(self, views: list[memoryview]) -> None:
        """Twice the levels that end with the last frame's."""
        for index, (_, _, totals, end) in enumerate(self._places[self._count - 1]):
            level_bytes = _TOTALS.unpack_from(views[index], totals)[0] * _LEVEL_BYTES
            if end + level_bytes > self._lengths[index]:
                self._lengths[index] = min(end + 2 * level_bytes, self.sub_frames.sizes[index])
        self.sub_frames.unmap_all(self._spare_queue)
        self.map(self._spare_queue)
        self.events = [self._spare_queue.event()]
        self._spare_queue.flush()


@dataclass(slots=True)
class Results:
    """One frame's. All but `poll` and `wait` are for after `poll` has returned its parts."""

    pool: "ResultPool"
    buffer: ResultBuffer
    index: int

    def release(self) -> None:
        self.pool.release(self.buffer)

    def poll(self) -> Parts | None:
        """What the writer needs, once the device is done."""
        buffer = self.buffer
        return buffer.fetched[self.index].parts if buffer.fetched or buffer.fetch() else None

    def wait(self) -> bool:
        return self.buffer.wait()

    @property
    def estimated_bits(self) -> int:
        return self.buffer.fetched[self.index].estimated_bits

    @property
    def filter_level(self) -> int:
        return self.buffer.fetched[self.index].filter_level

    def squared_error(self) -> tuple[int, ...] | None:
        if not self.buffer.errors:
            return None
        by_plane = self.buffer.errors[self.index].view(np.int64).reshape(const.PLANES, -1)
        return tuple(by_plane.sum(axis=1).tolist())

    def reconstruction(self) -> Planes | None:
        if not self.buffer.pictures:
            return None
        y, u, v = self.pool.geometry.planes(self.buffer.pictures[self.index])
        return y.copy(), u.copy(), v.copy()


class ResultPool:
    """One coder's buffers for one stream. Live, all are made at once. With look-ahead the groups'
    shapes decide how many are needed, so the pool grows."""

    def __init__(
        self,
        runtime: Runtime,
        spare_queue: CommandQueue,
        packer: Packer,
        settings: StageSettings,
        least_capacity: int,
    ) -> None:
        self.geometry = settings.geometry
        self.packer, self._least_capacity = packer, least_capacity
        self._spare_queue = spare_queue
        self._make = partial(ResultBuffer, runtime, spare_queue, packer.layout, settings)
        self._all = [] if settings.lookahead else [self._make(1) for _ in range(settings.results)]
        self._free: list[list[ResultBuffer]] = [[] for _ in range(settings.frames_at_once + 1)]
        """By capacity."""
        self._free[1] += self._all
        self.in_use = 0
        """How many frames the buffers that are not free could hold."""

    def take(self, count: int) -> list[Results]:
        """For frames that share a launch."""
        capacity = min(1 << (count - 1).bit_length(), len(self._free) - 1)
        capacity = max(capacity, self._least_capacity)
        if self._free[capacity]:
            buffer = self._free[capacity].pop()
        else:
            self._all.append(buffer := self._make(capacity))
            buffer.map_once()
        buffer.expect(count)
        self.in_use += capacity
        return [Results(self, buffer, index) for index in range(count)]

    def release(self, buffer: ResultBuffer) -> None:
        """For one of its frames."""
        buffer.users -= 1
        if not buffer.users:
            self._free[buffer.capacity].append(buffer)
            self.in_use -= buffer.capacity

    def close(self) -> None:
        for buffer in self._all:
            buffer.sub_frames.unmap_all(self._spare_queue)
