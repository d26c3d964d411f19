"""The pinned host memory in which frames wait for the device."""

import queue
import threading
from contextlib import suppress

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from vp9gpu._errors import DeviceError, InputError
from vp9gpu._frames.layout import FrameLayout
from vp9gpu._opencl.process import refuse_forked_child
from vp9gpu._opencl.runtime import Runtime, pinned, start_upload, wait

SLOTS = 20
#: With this many not on loan, the next frame can be written while the device copies the last.
SPARE_SLOTS = 2


class Slot:
    """Pinned memory, and the last copy to the device that reads it."""

    def __init__(self) -> None:
        self.memory: NDArray[np.uint8] = np.empty(0, np.uint8)
        self.copy: cl.Event | None = None


class Staged:
    """The loan of a slot for one frame, whose samples go in the flat array `data`.

    Uploading the frame ends the loan. So does `release`, or dropping the last reference.
    """

    __slots__ = ("_returns", "_slot", "data", "layout")

    def __init__(
        self, layout: FrameLayout, slot: Slot, returns: "queue.SimpleQueue[Slot | None]"
    ) -> None:
        self._slot: Slot | None = slot
        self._returns = returns
        self.layout = layout
        self.data = slot.memory[: layout.nbytes]

    def copy_to(self, command_queue: cl.CommandQueue, buffer: cl.Buffer) -> cl.Event:
        """Enqueues the copy and ends the loan."""
        if self._slot is None:
            raise InputError("this frame's memory was given back: a staged frame is encoded once")
        copy = start_upload(command_queue, buffer, self.data)
        self._slot.copy = copy
        self.release()
        return copy

    def release(self) -> None:
        slot, self._slot = self._slot, None
        if slot is not None:
            self._returns.put(slot)

    __del__ = release


class SlotPool:
    """Up to SLOTS slots. Loans make it grow, and a slow device does not. Thread-safe."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        # Mapping blocks, so it must not wait behind a stream's kernels.
        self._map_queue = runtime.queue()
        self._count = 0
        self._growth = threading.Lock()
        # SimpleQueue.put is safe in a finaliser. None wakes the waiters when the pool closes.
        self._returns: queue.SimpleQueue[Slot | None] = queue.SimpleQueue()
        self._closed = False

    def lend(self, layout: FrameLayout) -> Staged:
        """Blocks while every slot is on loan, and until the device has copied the one it takes."""
        refuse_forked_child()
        slot = self._take()
        if slot is None or self._closed:
            self._returns.put(None)
            raise InputError("the encoder is closed, and takes no more frames")
        try:
            if slot.copy is not None:
                wait(slot.copy)
                slot.copy = None
            if slot.memory.size < layout.nbytes:
                slot.memory = pinned(self._runtime, self._map_queue, layout.nbytes)
        except BaseException:
            self._returns.put(slot)
            raise
        return Staged(layout, slot, self._returns)

    def _take(self) -> Slot | None:
        with self._growth:
            if self._count < SLOTS:
                if self._returns.qsize() >= SPARE_SLOTS:
                    return self._returns.get()  # under the lock, so that nobody else counts on it
                self._count += 1
                return Slot()
        return self._returns.get()

    def close(self) -> None:
        """Wakes the threads that wait for a slot, and frees the slots that are not on loan."""
        refuse_forked_child()
        self._closed = True
        returned = []
        with suppress(queue.Empty):
            while True:
                returned.append(self._returns.get_nowait())
        self._returns.put(None)
        for slot in returned:
            # A failed copy has been reported to whoever needed its picture.
            with suppress(DeviceError):
                if slot is not None and slot.copy is not None:
                    wait(slot.copy)
