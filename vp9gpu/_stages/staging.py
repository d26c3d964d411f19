"""The pinned host memory in which frames wait for the device."""

import threading
import weakref
from collections.abc import Callable
from functools import partial
from queue import SimpleQueue
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from vp9gpu._errors import InputError
from vp9gpu._frames.layout import FrameLayout
from vp9gpu._opencl.process import refuse_forked_child

BUFFERS = 20
SPARE_BUFFERS = 2
"""With this many not on loan, the next frame can be written while the device copies the last."""

Allocator = Callable[[int], NDArray[np.uint8]]


class StagingBuffer:
    def __init__(self) -> None:
        self.memory: NDArray[np.uint8] = np.empty(0, np.uint8)
        self.loan: weakref.ref[Staged] | None = None


class Staged:
    """The loan of a staging buffer for one frame, whose samples go in the flat array `data`.

    Encoding the frame ends the loan, and so does dropping the last reference.
    """

    __slots__ = ("__weakref__", "buffer", "data", "layout")

    def __init__(self, layout: FrameLayout, buffer: StagingBuffer) -> None:
        self.buffer = buffer
        self.layout = layout
        self.data = buffer.memory[: layout.nbytes]


class Staging(Protocol):
    """What lends readers their memory."""

    def acquire(self, layout: FrameLayout) -> Staged: ...


class StagingPool:
    """Up to BUFFERS buffers. Loans make it grow, and a slow device does not. Thread-safe."""

    def __init__(self) -> None:
        self._buffers: list[StagingBuffer] = []
        self._uploading: set[StagingBuffer] = set()
        self._taking = threading.Lock()
        self._free: SimpleQueue[StagingBuffer | None] = SimpleQueue()  # None: the pool is closed
        self._is_closed = False

    def lend(self, layout: FrameLayout, allocate: Allocator) -> Staged:
        """Blocks until a buffer is free."""
        refuse_forked_child()
        with self._taking:
            spare = len(self._uploading) + self._free.qsize()
            if len(self._buffers) < BUFFERS and spare < SPARE_BUFFERS:
                self._buffers.append(StagingBuffer())
                self._free.put(self._buffers[-1])
            buffer = None if self._is_closed else self._free.get()
        if buffer is None:
            raise InputError("the encoder is closed, and takes no more frames")
        if buffer.memory.size < layout.nbytes:
            try:
                buffer.memory = allocate(layout.nbytes)
            except BaseException:
                self._free.put(buffer)
                raise
        staged = Staged(layout, buffer)
        # An interrupt inside a finaliser is lost, so this one runs no Python. `put` ignores the
        # argument that it is called with.
        give_back: Any = partial(self._free.put, buffer)
        buffer.loan = weakref.ref(staged, give_back)
        return staged

    def end_loan(self, staged: Staged) -> None:
        """The frame belongs to the stream from now on, until `give_back`."""
        buffer = staged.buffer
        if buffer.loan is None or buffer.loan() is not staged:
            raise InputError("this frame's memory was given back: a staged frame is encoded once")
        buffer.loan = None
        self._uploading.add(buffer)

    def give_back(self, staged: Staged) -> None:
        """Once the device has copied the frame."""
        self._free.put(staged.buffer)
        self._uploading.discard(staged.buffer)

    def close(self) -> None:
        """`lend` raises from now on, in waiting threads too."""
        self._is_closed = True
        self._free.put(None)
        for buffer in self._buffers:
            buffer.loan, buffer.memory = None, np.empty(0, np.uint8)
