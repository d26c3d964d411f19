"""Sub-frames: one sub-buffer for each band of superblock rows, each mapped on its own."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np
import pyopencl as cl

from vp9gpu._gpu.geometry import Geometry
from vp9gpu._gpu.kernels import device_buffer
from vp9gpu._gpu.runtime import Runtime

_BYTE = np.dtype(np.uint8)
_READ: Any = cl.map_flags.READ
_PER_LAUNCH = 4


def place_bands(sizes: Sequence[int], alignment: int) -> tuple[list[int], int]:
    """Each band's offset in the parent buffer, and the parent's size."""
    offsets, end = [], 0
    for size in sizes:
        offsets.append(end)
        end += -(-size // alignment) * alignment
    return offsets, end


class BandLayout:
    """How a frame is cut into bands, and those into launches as cl/bands.h describes."""

    def __init__(self, runtime: Runtime, geometry: Geometry, count: int) -> None:
        self.rows = [len(rows) for rows in geometry.bands(count)]
        self.superblocks = [rows * geometry.sbs_wide for rows in self.rows]
        starts = np.cumsum([0, *self.superblocks, *[0] * _PER_LAUNCH], dtype=np.int32)
        self._runtime = runtime
        self._runs = [
            starts[first : first + _PER_LAUNCH + 1]
            for first in range(0, len(self.rows), _PER_LAUNCH)
        ]
        self.groups = [int(run[-1] - run[0]) for run in self._runs]
        """Of each launch."""

    def starts_for(self, section: int) -> list[cl.Buffer]:
        """Each launch's `starts`."""
        return [
            device_buffer(self._runtime, np.append(run, np.int32(section))) for run in self._runs
        ]


class Bands:
    """Kernels get the sub-buffers, never the parent, and only while they are unmapped."""

    def __init__(
        self, runtime: Runtime, queue: cl.CommandQueue, layout: BandLayout, superblock_bytes: int
    ) -> None:
        self.sizes = [count * superblock_bytes for count in layout.superblocks]
        offsets, total = place_bands(self.sizes, runtime.alignment)
        flags = cl.mem_flags.READ_WRITE | cl.mem_flags.ALLOC_HOST_PTR
        self._parent = cl.Buffer(runtime.context, flags, total)
        self._queue = queue
        self.buffers = [
            self._parent.get_sub_region(offset, size)
            for offset, size in zip(offsets, self.sizes, strict=True)
        ]
        padded = [*self.buffers, *[None] * _PER_LAUNCH]
        self.launches = [
            (groups, padded[_PER_LAUNCH * index : _PER_LAUNCH * (index + 1)])
            for index, groups in enumerate(layout.groups)
        ]
        """For each launch, its work-groups and its bands."""
        self.views: dict[int, Any] = {}
        """The mapped bands, by index, as arrays of bytes."""

    def map(self, index: int, nbytes: int) -> cl.Event:
        """Maps the start of a band, anew if it is mapped. The view is valid after the event.

        NVIDIA's driver blocks unless the band was last mapped at this same length.
        """
        if index in self.views:
            self.views.pop(index).base.release(self._queue)
        # A tuple would make pyopencl throw and catch in C++, which takes longer than the rest.
        shape: Any = nbytes
        self.views[index], event = cl.enqueue_map_buffer(
            self._queue, self.buffers[index], _READ, 0, shape, _BYTE, is_blocking=False
        )
        return cast("cl.Event", event)

    def map_all(self, lengths: Sequence[int]) -> cl.Event:
        """Returns the last band's event, which on an in-order queue stands for all."""
        for index, nbytes in enumerate(lengths):
            event = self.map(index, nbytes)
        return event

    def unmap_all(self) -> None:
        for view in self.views.values():
            view.base.release(self._queue)
        self.views.clear()
