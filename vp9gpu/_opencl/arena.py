"""Device memory in a few large buffers, so that a launch can reach the frames of many streams.

OpenCL 1.2 has no arrays of buffers. Kernels get one arena, and find all else by its offset.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyopencl as cl

from vp9gpu._opencl.queues import CommandQueue, Event
from vp9gpu._opencl.runtime import OutOfMemoryError, Runtime

ALIGNMENT = 512
_MOST_GROWN_BYTES = 1 << 30  # an arena is larger only for one block, or those expected
# Streams share launches only within an arena, so arenas grow fast while that costs little.
_FAST_GROWTH, _LITTLE_BYTES = 8, 1 << 28
_FILL_BYTES = 1 << 28  # NVIDIA's driver never ends a fill of 2 GiB


def aligned(nbytes: int) -> int:
    return -(-nbytes // ALIGNMENT) * ALIGNMENT


@dataclass(frozen=True, eq=False)
class Block:
    """A range of an arena."""

    arena: cl.Buffer
    start: int
    end: int

    @property
    def is_whole_arena(self) -> bool:
        return self.end - self.start == int(self.arena.size)

    def clear(self, queue: CommandQueue, after: Iterable[Event] = ()) -> None:
        queue.flush()
        zero, awaited = np.zeros(1, np.uint32), [event.driver_event() for event in after]
        for start in range(self.start, self.end, _FILL_BYTES):
            size = min(self.end - start, _FILL_BYTES)
            cl.enqueue_fill_buffer(queue.direct, self.arena, zero, start, size, awaited)


class Divider:
    """Hands out a block's bytes from its start on."""

    def __init__(self, block: Block) -> None:
        self.arena = block.arena
        self._next, self._end = block.start, block.end

    def take(self, nbytes: int) -> int:
        """The offset, in the arena, of the next `nbytes`."""
        start, self._next = self._next, self._next + aligned(nbytes)
        assert self._next <= self._end
        return start


class Arenas:
    """A device's arenas. New ones grow with those held, up to a cap, and an empty one is freed."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._blocks: dict[cl.Buffer, list[Block]] = {}

    def allocate(self, nbytes: int, expected: int = 0) -> Block:
        """A new arena has room for `expected` such blocks, so that they share launches."""
        nbytes, largest = aligned(nbytes), self._runtime.largest_buffer_bytes
        if nbytes > largest:
            raise OutOfMemoryError(
                f"the stream needs {nbytes >> 20} MiB in one buffer; the most is {largest >> 20}"
            )
        for arena, blocks in self._blocks.items():
            ends = [0, *(block.end for block in blocks)]
            limits = [*(block.start for block in blocks), arena.size]
            for index, (start, limit) in enumerate(zip(ends, limits, strict=True)):
                if limit - start >= nbytes:
                    blocks.insert(index, Block(arena, start, start + nbytes))
                    return blocks[index]
        held = sum(arena.size for arena in self._blocks)
        grown = min(max(held, min(_FAST_GROWTH * held, _LITTLE_BYTES)), _MOST_GROWN_BYTES)
        most = min(self.most_spare_bytes, largest)
        size = max(min(max(grown, expected * nbytes), most) // nbytes, 1) * nbytes
        arena = cl.Buffer(self._runtime.context, cl.mem_flags.READ_WRITE, size)
        self._blocks[arena] = [Block(arena, 0, nbytes)]
        return self._blocks[arena][0]

    @property
    def most_spare_bytes(self) -> int:
        """What no stream has asked for must not exhaust a small card."""
        return self._runtime.device.memory_bytes // 16

    def free(self, block: Block) -> None:
        """No command may still be using the block."""
        blocks = self._blocks[block.arena]
        blocks.remove(block)
        if not blocks:
            del self._blocks[block.arena]
