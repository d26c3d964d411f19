"""Brings a coded frame's blocks and levels, and on request its picture, back to the host."""

import struct

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from vp9gpu._opencl.runtime import Runtime, has_ended, pinned, spin_until_done
from vp9gpu._packet import Planes
from vp9gpu._stages.settings import StageSettings
from vp9gpu._stages.sub_frames import SubFrameLayout, SubFrames
from vp9gpu._vp9.records import const, field_offset

_TOTALS = struct.Struct("<3I")  # levels_so_far, estimated_bits_so_far and filter_level
_TOTALS_AT = field_offset("Superblock", "levels_so_far")
_LEVEL_BYTES = 2
_FIRST_LEVELS = 512  # a superblock


class Results:
    """One frame's sub-frames. They are filled again only after the writer has finished with them.

    `spare_queue` holds no kernels, so a map that blocks does not wait long there.
    """

    def __init__(
        self,
        runtime: Runtime,
        spare_queue: cl.CommandQueue,
        layout: SubFrameLayout,
        settings: StageSettings,
    ) -> None:
        self._geometry = geometry = settings.geometry
        self._layout = layout
        self._spare_queue = spare_queue
        record = geometry.per_superblock.superblock_bytes
        most_levels = geometry.per_superblock.sb_samples
        self._totals_from_end = _TOTALS_AT - record
        self.sub_frames = SubFrames(
            runtime, spare_queue, layout, record + most_levels * _LEVEL_BYTES
        )
        self._record_bytes = [count * record for count in layout.superblocks]
        self._lengths = [
            count * (record + _FIRST_LEVELS * _LEVEL_BYTES) for count in layout.superblocks
        ]
        self.wants_errors = settings.psnr
        self.has_extras = settings.psnr or settings.reconstruction
        self._errors = self._picture = None
        if settings.psnr:
            self._errors = pinned(runtime, spare_queue, 8 * const.PLANES * geometry.sbs)
        if settings.reconstruction:
            self._picture = pinned(runtime, spare_queue, geometry.picture_bytes)
        self._events: list[cl.Event] = []  # none until the frame is launched
        self.estimated_bits = self.filter_level = 0

    def map(self, queue: cl.CommandQueue) -> cl.Event:
        """Maps as much of each sub-frame as frames have needed, which spares a round trip."""
        self._events = [self.sub_frames.map_all(self._lengths, queue)]
        return self._events[0]

    def copy_extras(
        self, queue: cl.CommandQueue, arena: cl.Buffer, errors_at: int, picture_at: int
    ) -> cl.Event | None:
        """Enqueues the copies of the squared errors and of the picture, and returns the last."""
        event = None
        for copy, offset in ((self._errors, errors_at), (self._picture, picture_at)):
            if copy is not None:
                event = cl.enqueue_copy(queue, copy, arena, src_offset=offset, is_blocking=False)
                self._events.append(event)
        return event

    def wait(self) -> bool:
        """Until `poll` has something to do. False if the frame is not on the device."""
        for event in self._events:
            spin_until_done(event)
        return bool(self._events)

    def poll(self) -> list[tuple[int, NDArray[np.uint8]]] | None:
        """Once, when the device is done: each sub-frame's rows and bytes, for the writer."""
        if not self._events or not all(map(has_ended, self._events)):
            return None
        self._events = []
        estimate, is_cut_short = 0, False
        views, back = self.sub_frames.views, self._totals_from_end
        for index, records in enumerate(self._record_bytes):
            levels, bits, self.filter_level = _TOTALS.unpack_from(views[index], records + back)
            estimate += bits
            used = records + levels * _LEVEL_BYTES
            if used > self._lengths[index]:
                self._lengths[index] = min(2 * used - records, self.sub_frames.sizes[index])
                is_cut_short = True
        if is_cut_short:
            self.sub_frames.unmap_all()
            self._events = [self.sub_frames.map_all(self._lengths)]
            self._spare_queue.flush()
            return None
        self.estimated_bits = estimate
        return list(zip(self._layout.rows, views, strict=True))

    def squared_error(self) -> tuple[int, ...] | None:
        if self._errors is None:
            return None
        by_plane = self._errors.view(np.int64).reshape(const.PLANES, -1)
        return tuple(by_plane.sum(axis=1).tolist())

    def reconstruction(self) -> Planes | None:
        if self._picture is None:
            return None
        y, u, v = self._geometry.planes(self._picture)
        return y.copy(), u.copy(), v.copy()
