"""The table through which the kernels of one launch find their frames."""

from collections.abc import Iterable

import numpy as np
import pyopencl as cl

from vp9gpu._opencl.queues import CommandQueue
from vp9gpu._opencl.runtime import Runtime, pinned
from vp9gpu._vp9.geometry import Geometry
from vp9gpu._vp9.records import record_dtype, records_in


def table_buffer(runtime: Runtime, record: str, capacity: int) -> cl.Buffer:
    nbytes = capacity * record_dtype(record).itemsize
    return cl.Buffer(runtime.context, cl.mem_flags.READ_ONLY, nbytes)


class JobTable:
    """Records in pinned memory, which must not change before their upload has finished."""

    def __init__(
        self,
        runtime: Runtime,
        queue: CommandQueue,
        record: str,
        capacity: int,
        buffer: cl.Buffer | None = None,
    ) -> None:
        """Tables of one queue may share a `buffer`."""
        self._queue = queue
        self._dtype = record_dtype(record)
        size = self._dtype.itemsize
        memory = pinned(runtime, queue.direct, capacity * size)
        memory.fill(0)
        self._memory = memory.data
        self.jobs = list(records_in(record, memory))
        self.job_bytes = [row.data for row in memory.reshape(capacity, -1)]
        self.buffer = buffer or table_buffer(runtime, record, capacity)

    def set_geometry(self, geometry: Geometry) -> None:
        """In every job."""
        np.frombuffer(self._memory, self._dtype)["geometry"] = geometry.record()

    def replace_first(self, jobs: Iterable[bytes]) -> None:
        data = b"".join(jobs)
        self._memory[: len(data)] = data

    def upload(self, count: int, unused_bytes: int = 0) -> None:
        """Enqueues the copy of the first jobs, less so many bytes at the end of the last."""
        self._queue.write(self.buffer, self._memory[: count * self._dtype.itemsize - unused_bytes])
