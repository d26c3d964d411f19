"""Threads and waits that a KeyboardInterrupt cannot leave half done.

Python runs a signal's handler on the main thread only: where a function starts, where a loop goes
round, and in or after a call to C. What `threading` writes in Python (`Thread.start` and `join`,
`Condition`, `Semaphore`) can be cut at any of those, and an exception in a finaliser is lost. So
the main thread uses only `with` on a lock and what is here, and finalisers are C functions.

A signal that comes just before a wait does not end it, so every long wait wakes now and then.
"""

import _thread
import importlib
import math
import os
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from types import ModuleType
from typing import Generic, TypeVar

from vp9gpu._errors import Error

T = TypeVar("T")

_WAKE_SECONDS = 0.1
_EXIT_POLL_SECONDS = 0.0001

submitting: set[int] = set()
"""The threads that are doing a submitter's work."""


def may_wait() -> bool:
    """False in a `__del__` that holds up a submitter, or runs once Python has stopped threads."""
    return _thread.get_ident() not in submitting and not sys.is_finalizing()


def cannot_wait() -> Error:
    return Error(
        "this __del__ runs where it cannot wait for vp9gpu's threads: flush and close before the "
        "object is dropped"
    )


def checked(lock: "threading.RLock") -> "threading.RLock":
    """The lock, unless waiting for it might never end."""
    if not may_wait():
        if not lock.acquire(blocking=False):
            raise cannot_wait()
        lock.release()
    return lock


class Thread:
    """A daemon thread. A bare one, on which no handler runs, starts, joins and frees it."""

    def __init__(self, name: str, target: Callable[[], object]) -> None:
        self._name = name
        self._targets = [target]
        self._running = threading.Lock()
        self._running.acquire()
        self._working = threading.Lock()
        self._working.acquire()
        self._started_in: int | None = None
        self._ident: int | None = None
        self.has_ended = False

    def start(self) -> None:
        """Does nothing the second time."""
        if self._started_in is None:
            if sys.is_finalizing():
                raise cannot_wait()
            self._started_in = os.getpid()
            try:
                _thread.start_new_thread(self._supervise, ())
            except RuntimeError:
                self._started_in = None
                raise

    def _supervise(self) -> None:
        try:
            thread = threading.Thread(target=self._run, name=self._name, daemon=True)
            thread.start()
            # Before Python 3.13, `join` would leave this thread in `threading.enumerate` for good.
            self._working.acquire()
            while thread.is_alive():
                time.sleep(_EXIT_POLL_SECONDS)
            del thread
        except RuntimeError:  # The system has no thread to spare.
            self._run()
        finally:
            self.has_ended = True
            self._running.release()

    def _run(self) -> None:
        self._ident = _thread.get_ident()
        try:
            self._targets.pop()()
        finally:
            self._ident = None
            self._working.release()

    @property
    def is_current(self) -> bool:
        return self._ident == _thread.get_ident()

    def join(self, timeout: float | None = None) -> None:
        """Returns at once if it has not started, not in this process, or unless `may_wait`."""
        if self._started_in != os.getpid() or not may_wait():
            return
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        while not self.has_ended and time.monotonic() < deadline:
            if self._running.acquire(timeout=_WAKE_SECONDS):
                self._running.release()


class Call(Thread, Generic[T]):
    """A thread that keeps what its function returns or raises."""

    def __init__(self, name: str, function: Callable[[], T]) -> None:
        super().__init__(name, lambda: self._call(function))
        self._results: list[T] = []
        self._errors: list[BaseException] = []

    def _call(self, function: Callable[[], T]) -> None:
        try:
            self._results.append(function())
        except BaseException as error:
            self._errors.append(error)

    def result(self) -> T:
        """Waits for it. Only one caller gets it."""
        self.join()
        if self._errors:
            raise self._errors.pop()
        return self._results.pop()


def uninterrupted(function: Callable[[], T]) -> T:
    """Calls a function where no signal handler runs. An interrupt is raised once it has ended."""
    if _thread.get_ident() != threading.main_thread().ident or sys.is_finalizing():
        return function()
    thread = Call("vp9gpu-call", function)
    try:
        thread.start()
        return thread.result()
    finally:
        thread.join()


def import_whole(name: str) -> ModuleType:
    """NumPy and others cannot be imported again after an interrupt in their import."""
    if name not in sys.modules:
        uninterrupted(lambda: importlib.import_module(name))
    return importlib.import_module(name)


def take(queue: SimpleQueue[T]) -> T:
    """Waits for the next item."""
    while True:
        try:
            return queue.get(timeout=_WAKE_SECONDS)
        except Empty:
            continue


class Condition:
    """Lets one thread at a time wait for a state that others change, and then `notify`."""

    def __init__(self) -> None:
        self._notices: SimpleQueue[object] = SimpleQueue()
        self.notify: Callable[[object], None] = self._notices.put
        """Ignores its argument, and can be the callback of a weak reference."""

    def wait_for(self, predicate: Callable[[], T | None]) -> T:
        """Returns the predicate's first true value."""
        with suppress(Empty):
            for _ in range(self._notices.qsize()):
                self._notices.get_nowait()
        while not (value := predicate()):
            if not may_wait():
                raise cannot_wait()
            take(self._notices)
        self.notify(None)  # This may be a signal handler's wait, inside another.
        return value


class Queue(SimpleQueue[T]):
    """For one reader that waits with a time limit.

    `SimpleQueue.get` waits for ever if its timeout runs out while the thread is held up inside it.
    """

    def __init__(self) -> None:
        self._wakeup = threading.Lock()

    def notify(self) -> None:
        """Ends a `wait`, which `put` alone does not."""
        if self._wakeup.locked():
            with suppress(RuntimeError):
                self._wakeup.release()

    def wait(self, seconds: float) -> bool:
        """Returns whether there is an item."""
        self._wakeup.acquire(blocking=False)
        if self.empty():
            self._wakeup.acquire(timeout=seconds)
        return not self.empty()
