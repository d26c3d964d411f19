"""The table through which the kernels of one launch find their frames."""

import pyopencl as cl

from vp9gpu._opencl.runtime import Runtime, pinned, start_upload
from vp9gpu._vp9.records import record_dtype, records_in


class JobTable:
    """Records in pinned memory, which must not change before their upload has finished."""

    def __init__(
        self, runtime: Runtime, queue: cl.CommandQueue, record: str, capacity: int
    ) -> None:
        self._queue = queue
        self._record_bytes = record_dtype(record).itemsize
        self.memory = pinned(runtime, queue, capacity * self._record_bytes)
        self.memory.fill(0)
        self.jobs = records_in(record, self.memory)
        self.job_bytes = [row.data for row in self.memory.reshape(capacity, -1)]
        self.buffer = cl.Buffer(runtime.context, cl.mem_flags.READ_ONLY, self.memory.size)
        self._upload: cl.Event | None = None  # pyopencl waits for a copy when its event is dropped

    def upload(self, count: int, unused_bytes: int = 0) -> None:
        """Enqueues the copy of the first jobs, short of the last one's unused end."""
        used = self.memory[: count * self._record_bytes - unused_bytes]
        self._upload = start_upload(self._queue, self.buffer, used)
