"""Threads that fetch frames before the encoder asks for them."""

import itertools
import math
import time
import weakref
from collections.abc import Callable, Generator
from functools import partial
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

from vp9gpu._media.files import InputFile
from vp9gpu._threads import Queue, Thread, take

T = TypeVar("T")

#: Reads under way or waiting. They hold fewer staging buffers than there may be, so that a
#: reader waits only while the device copies one, and never for the thread that encodes.
DEPTH = 5
IDLE_SECONDS = 0.1
FAST_GAP_SECONDS = 0.005


class _Reader(Generic[T]):
    """A thread that answers requests in order. It also ends when this is dropped.

    An executor would do, but it costs a lock and a condition for each frame, and at exit it waits
    for a thread that may be blocked on a silent pipe.
    """

    def __init__(self, read: Callable[[int], T | None]) -> None:
        self.requests: SimpleQueue[Any] = SimpleQueue()  # Anything but an index ends it.
        self.results: Queue[T | BaseException | None] = Queue()
        self.is_cancelled = False
        owner = weakref.ref(self, self.requests.put)
        self.thread = Thread(
            "vp9gpu-read", partial(_serve, owner, read, self.requests, self.results)
        )

    def cancel(self) -> None:
        self.is_cancelled = True
        self.requests.put(None)


def _serve(
    owner: weakref.ref[_Reader[T]],
    read: Callable[[int], T | None],
    requests: SimpleQueue[Any],
    results: Queue[T | BaseException | None],
) -> None:
    while isinstance(index := requests.get(), int) and not getattr(owner(), "is_cancelled", True):
        result: T | BaseException | None
        try:
            result = read(index)
        except BaseException as error:
            result = error
        results.put(result)
        results.notify()
        if result is None or isinstance(result, BaseException):
            return


def read_ahead(
    file: InputFile,
    read: Callable[[int], T | None],
    count: int | None,
    *,
    threads: int = 1,
    depth: int = DEPTH,
) -> Generator[T | None, None, None]:
    """Yields `read(0)`, `read(1)` and so on, until one returns `None` or `count` are done.

    If the file is live, it yields `None` as soon as the results pause, and then every
    `IDLE_SECONDS`. What `read` raises is raised here, in its turn. The file is not read afterwards.
    """
    readers = [_Reader(read) for _ in range(threads)]
    pauses = PauseDetector()
    indices = itertools.islice(itertools.count(), count)
    try:
        for reader in readers:
            reader.thread.start()
        for index in itertools.islice(indices, depth):
            readers[index % threads].requests.put(index)
        for reader in itertools.islice(itertools.cycle(readers), count):
            while file.is_live and not pauses.wait(reader.results):
                yield None
            result = take(reader.results)
            if isinstance(result, BaseException):
                raise result
            if result is None:
                return
            yield result
            if (wanted := next(indices, None)) is not None:
                readers[wanted % threads].requests.put(wanted)
    finally:
        for reader in readers:
            reader.cancel()
        timeout = file.stop_reading()
        for reader in readers:
            reader.thread.join(timeout)


class PauseDetector:
    """Tells a pause in a live source from the gaps between the frames of a fast one.

    At a pause the encoder empties its pipeline, which it can do some 200 times a second.
    """

    def __init__(self) -> None:
        self._is_fast = self._is_paused = False
        self._last_time = -math.inf

    def wait(self, queue: Queue[Any]) -> bool:
        """True once the queue has an item. False at a pause, and every `IDLE_SECONDS` in it."""
        was_ready = not self._is_paused and not queue.empty()
        seconds = IDLE_SECONDS if self._is_paused else FAST_GAP_SECONDS * self._is_fast
        self._is_paused = not (was_ready or queue.wait(seconds))
        if not self._is_paused:
            before, self._last_time = self._last_time, time.monotonic()
            self._is_fast = was_ready or self._last_time - before < FAST_GAP_SECONDS
        return not self._is_paused
