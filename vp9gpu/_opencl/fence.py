"""Events for queues that run side by side.

NVIDIA's driver ends a kernel's event, or a marker's, only after all kernels that any queue was
given before it. A copy's event waits for its own queue alone.
"""

import numpy as np

from vp9gpu._native import commands
from vp9gpu._opencl.queues import CommandQueue, Event
from vp9gpu._opencl.runtime import Runtime, device_buffer

_BYTES = 4


class Fence:
    def __init__(self, runtime: Runtime, queue: CommandQueue) -> None:
        self._queue, self._buffer = queue, device_buffer(runtime, np.zeros(2 * _BYTES, np.uint8))
        self._copy = commands.copy(self._buffer.int_ptr, _BYTES, _BYTES)

    def __call__(self) -> Event:
        """Ends once the queue has done all that it has been given."""
        self._queue.commands.append(self._copy)
        return self._queue.event()
