"""Copying a caller's arrays into a slot, on the caller's thread or beside it."""

import functools
import threading
from collections.abc import Callable, Sequence
from queue import SimpleQueue

import numpy as np

from vp9gpu._gpu.ingest_arrays import Plane

Copy = Callable[[Plane, Sequence[Plane]], None]

_LEAST_HELPED_BYTES = 1 << 20  # a shorter copy takes no longer than waking the helper
_helper_in_use = threading.Lock()


def copy_arrays(target: Plane, arrays: Sequence[Plane]) -> None:
    """Lays the arrays end to end. NumPy releases the GIL meanwhile."""
    start = 0
    for array in arrays:
        end = start + array.size
        _copy(target[start:end].reshape(array.shape), array)
        start = end


def _copy(target: Plane, source: Plane) -> None:
    if source.ndim == 3 and source.strides[1:] != target.strides[1:]:
        # In one call, NumPy's innermost loop would cover only a pixel.
        for channel in range(source.shape[2]):
            target[..., channel] = source[..., channel]
    else:
        np.copyto(target, source)


def copy_halves(target: Plane, arrays: Sequence[Plane]) -> None:
    """Shares a long copy with the helper thread."""
    first, *others = arrays
    rows = min(len(first) * target.size // (2 * first.size), len(first))
    head, tail = first[:rows], first[rows:]
    own = functools.partial(copy_arrays, target, [head])
    if not _try_beside(own, target[head.size :], [tail, *others]):
        copy_arrays(target, arrays)


def copy_during(work: Callable[[], None], target: Plane, arrays: Sequence[Plane]) -> None:
    """Leaves a long copy to the helper thread, and does `work` meanwhile but not otherwise."""
    if not _try_beside(work, target, arrays):
        copy_arrays(target, arrays)


def _try_beside(work: Callable[[], None], target: Plane, arrays: Sequence[Plane]) -> bool:
    """Does both the work and the copy, or neither if the copy is short or the helper busy."""
    if target.size < _LEAST_HELPED_BYTES or not _helper_in_use.acquire(blocking=False):
        return False
    job = _Job(target, arrays)
    try:
        _helper().put(job)
        try:
            work()
            job.wait()
        finally:
            job.wait()  # Even after an interrupt, the slot must not be lent again before this.
    finally:
        _helper_in_use.release()
    if job.error:
        raise job.error
    return True


class _Job:
    def __init__(self, target: Plane, arrays: Sequence[Plane]) -> None:
        self._target, self._arrays = target, arrays
        self._unfinished = threading.Lock()
        self._unfinished.acquire()
        self.error: Exception | None = None

    def do(self) -> None:
        try:
            copy_arrays(self._target, self._arrays)
        except Exception as error:
            self.error = error
        self._unfinished.release()

    def wait(self) -> None:
        with self._unfinished:
            pass


@functools.cache
def _helper() -> SimpleQueue[_Job]:
    """An executor would refuse the work of threads that outlive the main one."""
    jobs: SimpleQueue[_Job] = SimpleQueue()

    def serve() -> None:
        while True:
            jobs.get().do()

    threading.Thread(target=serve, name="vp9gpu-copy", daemon=True).start()
    return jobs
