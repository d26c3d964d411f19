"""The pinned host memory in which frames wait for the device."""

import threading
import weakref
from collections.abc import Callable
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from vp9gpu._errors import InputError
from vp9gpu._frames.layout import FrameLayout
from vp9gpu._opencl.process import refuse_forked_child
from vp9gpu._threads import Condition

BUFFERS = 20
SPARE_BUFFERS = 2
"""With this many not on loan, the next frame can be written while the device copies the last."""

Allocator = Callable[[int], NDArray[np.uint8]]


class StagingBuffer:
    def __init__(self) -> None:
        self.memory: NDArray[np.uint8] = np.empty(0, np.uint8)
        self.loan: weakref.ref[Staged] | None = None
        self.is_uploading = False

    @property
    def is_free(self) -> bool:
        return self.loan is None or self.loan() is None


class Staged:
    """The loan of a staging buffer for one frame, whose samples go in the flat array `data`.

    Encoding the frame ends the loan, and so does dropping the last reference.
    """

    __slots__ = ("__weakref__", "_owner", "buffer", "layout")

    def __init__(self, layout: FrameLayout, buffer: StagingBuffer) -> None:
        self.buffer = buffer
        self.layout = layout
        self._owner: Staged | None = None

    @property
    def data(self) -> NDArray[np.uint8]:
        return self.buffer.memory[: self.layout.nbytes]

    def share(self) -> "Staged":
        """The same memory for one of several streams. This loan lasts until all are dropped."""
        shared = Staged(self.layout, StagingBuffer())
        shared.buffer.memory, shared.buffer.loan = self.buffer.memory, weakref.ref(shared)
        shared._owner = self
        return shared


class Staging(Protocol):
    """What lends readers their memory."""

    def acquire(self, layout: FrameLayout) -> Staged: ...


class StagingPool:
    """Up to BUFFERS buffers. Loans make it grow, and a slow device does not. Thread-safe."""

    def __init__(self) -> None:
        self._buffers: list[StagingBuffer] = []
        self._lending = threading.Lock()
        self._changed = Condition()
        self._is_closed = False

    def lend(self, layout: FrameLayout, allocate: Allocator) -> Staged:
        """Blocks until a buffer is free. One assignment takes it, so no interrupt can lose it."""
        refuse_forked_child()
        with self._lending:
            buffer = self._changed.wait_for(self._free_buffer)
            staged = Staged(layout, buffer)
            buffer.is_uploading = False
            buffer.loan = weakref.ref(staged, self._changed.notify)
        if buffer.memory.size < layout.nbytes:
            buffer.memory = allocate(layout.nbytes)
        return staged

    def _free_buffer(self) -> StagingBuffer | None:
        if self._is_closed:
            raise InputError("the encoder is closed, and takes no more frames")
        spare = [each for each in self._buffers if each.is_uploading or each.is_free]
        if len(self._buffers) < BUFFERS and len(spare) < SPARE_BUFFERS:
            self._buffers.append(StagingBuffer())
            return self._buffers[-1]
        return next(iter([each for each in spare if each.is_free]), None)

    def end_loan(self, staged: Staged) -> None:
        """The frame belongs to the stream from now on, until `give_back`."""
        buffer = staged.buffer
        if buffer.is_uploading or buffer.loan is None or buffer.loan() is not staged:
            raise InputError("this frame's memory was given back: a staged frame is encoded once")
        buffer.is_uploading = True

    def give_back(self, staged: Staged) -> None:
        """Once the device has copied the frame."""
        staged.buffer.loan = None
        self._changed.notify(None)

    def close(self) -> None:
        """`lend` raises from now on, in waiting threads too. A loan keeps its memory."""
        self._is_closed, self._buffers = True, []
        self._changed.notify(None)
