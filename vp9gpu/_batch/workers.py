"""Where tasks run: on threads of this process, or on a Dask cluster."""

from __future__ import annotations

import itertools
import threading
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from queue import PriorityQueue
from typing import Any, Protocol, TypeAlias

from vp9gpu._batch.order import Order
from vp9gpu._core.submitter import reusing_stages
from vp9gpu._errors import ConfigError, Error, InputError
from vp9gpu._media.files import reason

Task: TypeAlias = Callable[[threading.Event | None], object]
Outcome: TypeAlias = Callable[[], object]
"""Returns a finished task's result, or raises its error."""

DASK_RETRIES = 2


class Workers(Protocol):
    most_jobs: int
    """How many to have started at once. Each holds a descriptor, and keeps other batches off."""

    def expect(self, orders: Sequence[Order]) -> None:
        """Before the first task: the jobs that are to run."""

    def submit(self, task: Task, rank: int, on_end: Callable[[Outcome], None]) -> None:
        """Tasks of lower rank start first. `on_end` is called from any thread."""

    def close(self) -> None:
        """Abandons the tasks that have not ended."""


def _attempt(task: Task, stop: threading.Event | None) -> object:
    """Returns the errors that would only happen again, so that nothing retries them."""
    try:
        return task(stop)
    except (InputError, ConfigError) as error:
        return type(error)(str(error))  # Without the traceback, which holds the job's buffers.


class Threads:
    def __init__(self, count: int) -> None:
        self._count, self.most_jobs = count, 2 * count
        self._unfinished: set[Future[object]] = set()
        self._reuse = ExitStack()
        self._reuse.enter_context(reusing_stages(count + 1))
        self._pool = ThreadPoolExecutor(count, "vp9gpu-stream")
        self._waiting: PriorityQueue[tuple[int, int, Task, Future[object]]] = PriorityQueue()
        self._serial = itertools.count()
        self._stop = threading.Event()

    @property
    def has_room(self) -> bool:
        """Whether a task would start at once."""
        return len(self._unfinished) < self._count

    def submit(self, task: Task, rank: int, on_end: Callable[[Outcome], None]) -> None:
        future: Future[object] = Future()
        self._unfinished.add(future)
        future.add_done_callback(self._unfinished.remove)
        future.add_done_callback(lambda ended: on_end(ended.result))
        self._waiting.put((rank, next(self._serial), task, future))
        self._pool.submit(self._run_most_urgent)

    def _run_most_urgent(self) -> None:
        *_, task, future = self._waiting.get()
        try:
            future.set_result(_attempt(task, self._stop))
        except BaseException as error:
            future.set_exception(error)

    def close(self) -> None:
        self._stop.set()
        self._pool.shutdown(cancel_futures=True)
        self._reuse.close()


class Cluster:
    """A Dask client, or a connection of its own to a scheduler's address."""

    most_jobs = 512

    def __init__(self, client: Any) -> None:
        self._is_own = isinstance(client, str)
        if not self._is_own and not hasattr(client, "scheduler_info"):
            raise ConfigError(f"client is {client!r}, but must be a Dask client or an address")
        self._client = _connect(client) if self._is_own else client
        self._futures: dict[str, Any] = {}

    def expect(self, orders: Sequence[Order]) -> None:
        """Its workers are there already."""

    def submit(self, task: Task, rank: int, on_end: Callable[[Outcome], None]) -> None:
        key = f"vp9gpu-{uuid.uuid4().hex}"
        self._futures[key] = future = self._client.submit(
            partial(_attempt, task, None), key=key, priority=-rank, retries=DASK_RETRIES
        )
        future.add_done_callback(lambda _: on_end(lambda: self._futures.pop(key).result()))

    def close(self) -> None:
        if self._is_own:
            self._client.close()
        elif self._futures:
            self._client.cancel(list(self._futures.values()))


def _connect(address: str) -> Any:
    try:
        import distributed
        from distributed.comm.addressing import resolve_address
    except ImportError as error:
        raise ConfigError("a scheduler needs Dask: pip install 'vp9gpu[dask]'") from error
    connect: Any = distributed.Client
    try:
        # A client that fails on its address is left half started, and holds up the exit.
        resolve_address(address)
        return connect(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise Error(f"cannot reach the Dask scheduler at {address}: {reason(error)}") from error
