"""Threads that fetch frames before the encoder asks for them."""

import itertools
import math
import time
from collections.abc import Callable, Generator
from queue import Empty, SimpleQueue
from typing import Generic, TypeVar

from vp9gpu._threads import Thread

T = TypeVar("T")

#: Reads under way or waiting. They hold fewer frames than there are staging buffers, so that a
#: reader waits only while the device copies one, and never for the thread that encodes.
DEPTH = 5
IDLE_SECONDS = 0.1
FAST_GAP_SECONDS = 0.005


class Lane(Generic[T]):
    """A thread that answers requests in order.

    An executor would do, but it costs a lock and a condition for each frame, and at exit it waits
    for a thread that may be blocked on a silent pipe.
    """

    def __init__(self, read: Callable[[int], T | None]) -> None:
        self.requests: SimpleQueue[int | None] = SimpleQueue()
        self.results: SimpleQueue[T | Exception | None] = SimpleQueue()
        self._cancelled = False
        self._thread = Thread("vp9gpu-read", lambda: self._serve(read))

    def _serve(self, read: Callable[[int], T | None]) -> None:
        while (index := self.requests.get()) is not None and not self._cancelled:
            try:
                result = read(index)
            except Exception as error:
                self.results.put(error)
                return
            self.results.put(result)
            if result is None:
                return

    def cancel(self) -> None:
        self._cancelled = True
        self.requests.put(None)

    def join(self, timeout: float | None) -> None:
        self._thread.join(timeout)


def read_ahead(
    read: Callable[[int], T | None],
    count: int | None,
    *,
    threads: int = 1,
    depth: int = DEPTH,
    live: bool = False,
) -> Generator[T | None, None, None]:
    """Yields `read(0)`, `read(1)` and so on, until one returns `None` or `count` are done.

    With `live`, it yields `None` as soon as the results pause, and then every
    `IDLE_SECONDS`. What `read` raises is raised here, in its turn.
    """
    lanes = [Lane(read) for _ in range(threads)]
    pace = Pace()
    indices = itertools.islice(itertools.count(), count)
    try:
        for index in itertools.islice(indices, depth):
            lanes[index % threads].requests.put(index)
        for lane in itertools.islice(itertools.cycle(lanes), count):
            if live:
                result = yield from pace.wait_for(lane.results)
            else:
                result = lane.results.get()
            if isinstance(result, Exception):
                raise result
            if result is None:
                return
            yield result
            if (wanted := next(indices, None)) is not None:
                lanes[wanted % threads].requests.put(wanted)
    finally:
        for lane in lanes:
            lane.cancel()
        for lane in lanes:
            lane.join(IDLE_SECONDS if live else None)


class Pace:
    """Tells a pause in a live source from the gaps between the frames of a fast one.

    At a pause the encoder empties its pipeline, which it can do some 200 times a second.
    """

    def __init__(self) -> None:
        self._is_fast = False
        self._last_time = -math.inf

    def wait_for(self, queue: SimpleQueue[T]) -> Generator[None, None, T]:
        """Returns the queue's next item, yielding `None` during a pause."""
        was_ready, timeout = not queue.empty(), FAST_GAP_SECONDS if self._is_fast else 0
        while True:
            try:
                item = queue.get(timeout=timeout)
            except Empty:
                timeout = IDLE_SECONDS
                yield None
            else:
                before, self._last_time = self._last_time, time.monotonic()
                self._is_fast = was_ready or self._last_time - before < FAST_GAP_SECONDS
                return item
