"""The pinned host memory in which frames wait for the device.

A buffer is lent for a run of frames. They lie evenly spaced, so that one copy takes several.
"""

import threading
import weakref
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from vp9gpu._errors import InputError
from vp9gpu._frames.layout import FrameLayout
from vp9gpu._opencl.arena import aligned
from vp9gpu._opencl.process import refuse_forked_child
from vp9gpu._threads import Condition

BUFFERS = 20
SPARE_BUFFERS = 2
"""With this many not on loan, the next frame can be written while the device copies the last."""
_RUN_BYTES = 12 << 20
_MOST_BYTES = 8 * _RUN_BYTES

Allocator = Callable[[int], NDArray[np.uint8]]


def run_length(frame_bytes: int, most: int) -> int:
    """How many frames of this size to handle at once."""
    return min(max(_RUN_BYTES // frame_bytes, 1), most)


@dataclass(slots=True, weakref_slot=True, eq=False)
class Loan:
    """Of a buffer. It ends with its last reference."""

    memory: NDArray[np.uint8]
    unposted: int
    """How many of its frames have yet to be given to the stream."""


@dataclass(slots=True, eq=False)
class Staged:
    """One frame's part of a loan. Its samples go in the flat array `data`."""

    layout: FrameLayout
    data: NDArray[np.uint8]
    loan: Loan | None
    """None once the copy to the device holds it."""
    start: int
    """In the loan's memory."""
    is_shared: bool = False
    is_posted: bool = False
    is_last: bool = False
    """Whether its copy should wait for no other frame of its loan."""

    def share(self) -> "Staged":
        """The same memory for one of several streams."""
        return Staged(self.layout, self.data, self.loan, self.start, is_shared=True)

    def post(self) -> None:
        """The frame belongs to the stream from now on."""
        if self.is_posted or not self.loan:
            raise InputError("this frame's memory was given back: a staged frame is encoded once")
        self.is_posted = True
        if not self.is_shared:
            self.loan.unposted -= 1
        self.is_last = self.is_shared or not self.loan.unposted


class Staging(Protocol):
    """What lends readers their memory."""

    def acquire(self, layout: FrameLayout) -> Staged: ...

    def acquire_run(self, layout: FrameLayout, count: int) -> list[Staged]: ...


@dataclass(slots=True, eq=False)
class _Buffer:
    memory: NDArray[np.uint8]
    loan: Callable[[], Loan | None] = lambda: None


class StagingPool:
    """Up to BUFFERS buffers. Loans make it grow, and a slow device does not. Thread-safe."""

    def __init__(self, spare_frames: int = 0) -> None:
        """So many frames may wait for a device that takes them in bursts."""
        self._spare_frames = spare_frames
        self._buffers: list[_Buffer] = []
        self._lending = threading.Lock()
        self._changed = Condition()
        self._is_closed = False
        self._registered: dict[int, ExitStack] = {}  # by the `id` of memory that each keeps alive

    def is_registered(self, memory: NDArray[np.uint8]) -> bool:
        return id(memory) in self._registered

    def register(self, memory: NDArray[np.uint8], context: AbstractContextManager[None]) -> None:
        """Makes a buffer known to another library while the pool has it. Only for the thread
        that closes the pool."""
        self._unregister_dropped()
        if not self.is_registered(memory):  # A caller that was interrupted asks again.
            (stack := ExitStack()).enter_context(context)
            self._registered[id(memory)] = stack

    def _unregister_dropped(self) -> None:
        for key in self._registered.keys() - {id(buffer.memory) for buffer in self._buffers}:
            self._registered.pop(key).close()

    def lend(self, layout: FrameLayout, allocate: Allocator, count: int = 1) -> list[Staged]:
        """Blocks until a buffer is free. One assignment takes it, so no interrupt can lose it."""
        refuse_forked_child()
        nbytes, spacing = layout.nbytes, aligned(layout.nbytes)
        fitting = _MOST_BYTES // (count * nbytes)
        most = BUFFERS if count == 1 else min(fitting, BUFFERS)
        spare = max(min(self._spare_frames // count, fitting), SPARE_BUFFERS)
        with self._lending:
            buffer = self._changed.wait_for(lambda: self._free_buffer(most, spare))
            loan = Loan(buffer.memory, count)
            buffer.loan = weakref.ref(loan, self._changed.notify)
        if loan.memory.size < count * spacing:
            loan.memory = buffer.memory = allocate(count * spacing)
        return [
            Staged(layout, loan.memory[start : start + nbytes], loan, start)
            for start in range(0, count * spacing, spacing)
        ]

    def _free_buffer(self, most_buffers: int, most_spare: int) -> _Buffer | None:
        if self._is_closed:
            raise InputError("the encoder is closed, and takes no more frames")
        free, spare = None, 0
        for buffer in self._buffers:
            loan = buffer.loan()
            if not loan:
                free = free or buffer
            spare += not loan or not loan.unposted
        if len(self._buffers) < most_buffers and spare < most_spare:
            self._buffers.append(free := _Buffer(np.empty(0, np.uint8)))
        return free

    def successor(self) -> "StagingPool":
        """Closes the pool, and gives a new one the buffers that are not on loan, unregistered."""
        pool = StagingPool(self._spare_frames)
        if self._lending.acquire(blocking=False):  # Or else a thread may be taking any of them.
            self._is_closed = True
            pool._buffers = [buffer for buffer in self._buffers if not buffer.loan()]
            self._lending.release()
        self.close()
        return pool

    def close(self) -> None:
        """`lend` raises from now on, in waiting threads too. A loan keeps its memory."""
        self._is_closed, self._buffers = True, []
        self._changed.notify(None)
        self._unregister_dropped()
