"""Sub-frames: runs of superblock rows, each in a sub-buffer that is mapped on its own."""

from collections.abc import Sequence

import numpy as np
import pyopencl as cl

from vp9gpu._native.commands import Mapping
from vp9gpu._opencl.launches import Variable
from vp9gpu._opencl.queues import CommandQueue
from vp9gpu._opencl.runtime import Runtime, device_buffer
from vp9gpu._vp9.geometry import Geometry

_PER_LAUNCH = 4


def place_sub_frames(sizes: Sequence[int], alignment: int) -> tuple[list[int], int]:
    """Each sub-frame's offset in the parent buffer, and the parent's size."""
    offsets, end = [], 0
    for size in sizes:
        offsets.append(end)
        end += -(-size // alignment) * alignment
    return offsets, end


class SubFrameLayout:
    """How a frame is cut into sub-frames, and those into launches (cl/base/sub_frames.h)."""

    def __init__(self, runtime: Runtime, geometry: Geometry, count: int) -> None:
        self.rows = [len(rows) for rows in geometry.sub_frames(count)]
        self.superblocks = [rows * geometry.sbs_wide for rows in self.rows]
        starts = np.cumsum([0, *self.superblocks, *[0] * _PER_LAUNCH], dtype=np.int32)
        runs = (
            starts[first : first + _PER_LAUNCH + 1]
            for first in range(0, len(self.rows), _PER_LAUNCH)
        )
        self._launches = [(int(run[-1] - run[0]), device_buffer(runtime, run)) for run in runs]

    def sizes(self, superblock_bytes: int) -> list[int]:
        return [count * superblock_bytes for count in self.superblocks]

    def variables(self) -> list[Variable]:
        """One for each sub-frame, which `SubFrames.lend` binds."""
        return [Variable() for _ in self.rows]

    def launches(self, sub_frames: Sequence[Variable]) -> list[tuple[int, list[object]]]:
        """For each launch: its work-groups, and as its last arguments `starts` and sub-frames."""
        padded = [*sub_frames, *[None] * _PER_LAUNCH]
        return [
            (groups, [starts, *padded[_PER_LAUNCH * index : _PER_LAUNCH * (index + 1)]])
            for index, (groups, starts) in enumerate(self._launches)
        ]


class SubFrames:
    """Kernels get the sub-buffers, never the parent, and only while they are unmapped."""

    def __init__(self, runtime: Runtime, sizes: Sequence[int]) -> None:
        self.sizes = sizes
        offsets, total = place_sub_frames(self.sizes, runtime.alignment)
        flags = cl.mem_flags.READ_WRITE | cl.mem_flags.ALLOC_HOST_PTR
        self._parent = cl.Buffer(runtime.context, flags, total)
        self.buffers = [
            self._parent.get_sub_region(offset, size)
            for offset, size in zip(offsets, self.sizes, strict=True)
        ]
        self._mappings = [Mapping(buffer.int_ptr) for buffer in self.buffers]
        self._unmaps = [mapping.unmap for mapping in self._mappings]
        self._lengths: Sequence[int] = ()  # while they are mapped

    def lend(self, variables: Sequence[Variable], queue: CommandQueue) -> None:
        """Unmaps the sub-frames, and makes them the ones that launches write."""
        self.unmap_all(queue)
        for variable, buffer in zip(variables, self.buffers, strict=True):
            variable.bind(buffer)

    def map_all(self, lengths: Sequence[int], queue: CommandQueue) -> None:
        """Maps the start of each sub-frame.

        NVIDIA's driver blocks unless a sub-frame was last mapped at this same length.
        """
        queue.commands += map(Mapping.map, self._mappings, lengths)
        self._lengths = tuple(lengths)

    def views(self) -> list[memoryview]:
        """The sub-frames' bytes, from the end of the maps until they are unmapped."""
        return list(map(Mapping.view, self._mappings, self._lengths))

    def unmap_all(self, queue: CommandQueue) -> None:
        if self._lengths:
            queue.commands += self._unmaps
            self._lengths = ()
