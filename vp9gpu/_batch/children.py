"""More processes for a batch of small clips, whose Python takes longer than their pixels.

A child is `vp9gpu._batch.child`. It only ever says that a job is done. Any other job, be it large
or broken, comes back and runs in this process, which tells what is wrong with it.
"""

from __future__ import annotations

import itertools
import logging
import os
import pickle
import subprocess
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import IO, NamedTuple
from weakref import WeakSet

from vp9gpu import _system
from vp9gpu._batch.order import Order
from vp9gpu._batch.tasks import Begin, Encoded
from vp9gpu._batch.workers import Outcome, Task, Threads
from vp9gpu._errors import Error
from vp9gpu._interpreter import child_command, child_environment, has_interpreter
from vp9gpu._threads import Thread

GREETING = b"vp9gpu child\n"
"""A child's messages follow it. Whatever starts Python may print before."""

logger = logging.getLogger("vp9gpu")


class Request(NamedTuple):
    serial: int
    order: bytes
    """Pickled by itself, so that a child outlives one that it cannot load."""


class Reply(NamedTuple):
    serial: int
    encoded: Encoded | None


class Notice(NamedTuple):
    level: int
    text: str


_stdins: WeakSet[IO[bytes]] = WeakSet()


def _let_go_of_stdins() -> None:
    """While a fork of this process held a child's stdin, that would not end."""
    for stdin in _stdins:
        if not stdin.closed:
            with open(os.devnull, "wb") as null:
                os.dup2(null.fileno(), stdin.fileno(), inheritable=False)
    _stdins.clear()


_system.after_fork(_let_go_of_stdins)


class _Child:
    """Its stdin has `Request`s, and ends to cancel them. Its stdout has the other two messages."""

    def __init__(self, streams: int) -> None:
        # In a session of its own, as this process decides what a signal means.
        self._process = subprocess.Popen(
            child_command("vp9gpu._batch.child", str(streams)),
            env=child_environment(),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        assert self._process.stdin and self._process.stdout
        self._requests, self._replies = self._process.stdin, self._process.stdout
        _stdins.add(self._requests)
        self._streams, self._serials = streams, itertools.count()
        self._lock = threading.Lock()
        self._due: dict[int, Callable[[Encoded | None], None]] = {}
        self._is_open = True
        self._reader = Thread("vp9gpu-child", self._read)
        self._reader.start()

    @property
    def load(self) -> int:
        """How many jobs it has."""
        return len(self._due)

    def offer(self, order: Order, on_end: Callable[[Encoded | None], None]) -> bool:
        """Whether it takes the job."""
        with self._lock:
            if not self._is_open or len(self._due) == self._streams:
                return False
            try:
                request = pickle.dumps(Request(serial := next(self._serials), pickle.dumps(order)))
            except Exception:  # A setting may be of any class.
                return False
            self._due[serial] = on_end
        with suppress(OSError):  # It has died, and `_read` gives the job back.
            self._requests.write(request)
            self._requests.flush()
        return True

    def _read(self) -> None:
        try:
            with self._replies, suppress(EOFError):
                self._take_messages()
        except Exception:  # Its jobs must come back, whatever has gone wrong.
            self._process.kill()
        with self._lock:
            has_died, self._is_open = self._is_open, False
        status = self._process.wait()
        if has_died:
            logger.warning(
                "a process of the batch ended with status %d; others do its jobs", status
            )
            for on_end in self._due.values():
                on_end(None)

    def _take_messages(self) -> None:
        has_greeted = any(line.endswith(GREETING) for line in self._replies)
        while has_greeted:
            match pickle.load(self._replies):
                case Notice(level, text):
                    logger.log(level, "%s", text)
                case Reply(serial, encoded):
                    self._due.pop(serial)(encoded)

    def cancel(self) -> None:
        with self._lock:
            self._is_open = False
        with suppress(OSError):
            self._requests.close()
        if not self._due:
            self._process.kill()  # Freeing its device's memory piece by piece takes a second.

    def join(self) -> None:
        self._reader.join()


class ThreadsAndChildren:
    """`count_for` is how many processes to have, this one included, for so many jobs."""

    def __init__(self, streams: int, child_streams: int, count_for: Callable[[int], int]) -> None:
        self._threads, self._count_for = Threads(streams), count_for
        self._streams, self._child_streams = streams, child_streams
        self.most_jobs = self._threads.most_jobs
        self._children: list[_Child] = []
        self._unbegun = 0  # of the jobs expected
        self._is_closed = False

    def expect(self, orders: Sequence[Order]) -> None:
        """Starts the children if the first, the middle or the last job is one for them."""
        self._unbegun = len(orders)
        count = min(self._count_for(len(orders)), len(orders))
        if count < 2 or not has_interpreter():
            return
        if any(orders[index].is_small_clip() for index in (0, len(orders) // 2, -1)):
            try:
                while len(self._children) < count - 1:
                    self._children.append(_Child(self._child_streams))
                    self.most_jobs = self._streams + len(self._children) * self._child_streams
            except OSError as error:
                logger.warning("cannot start a process for the batch: %s", error.strerror)

    def submit(self, task: Task, rank: int, on_end: Callable[[Outcome], None]) -> None:
        here = partial(self._threads.submit, task, rank, on_end)

        def on_reply(encoded: Encoded | None) -> None:
            if encoded:
                on_end(lambda: encoded)
            elif not self._is_closed:
                try:
                    here()
                except RuntimeError as error:  # Python is ending, or has no thread to spare.
                    on_end(partial(Error, str(error)))
            self._end_idle_children()

        if not (isinstance(task, Begin) and self._hand_out(task.order, on_reply)):
            here()
        self._unbegun -= isinstance(task, Begin)
        self._end_idle_children()

    def _hand_out(self, order: Order, on_reply: Callable[[Encoded | None], None]) -> bool:
        """Whether a child takes the job. This process comes first, since it has no start to wait
        for. It keeps FIFOs in their order, in which one program may be feeding them."""
        if not self._children or self._threads.has_room or not os.path.isfile(order.source):
            return False
        by_load = sorted(self._children, key=lambda child: child.load)
        return any(child.offer(order, on_reply) for child in by_load)

    def _end_idle_children(self) -> None:
        """A driver takes a while to free a process's memory, and other jobs can run meanwhile."""
        for child in self._children:
            if not (self._unbegun or child.load):
                child.cancel()

    def close(self) -> None:
        self._is_closed = True
        for child in self._children:
            child.cancel()
        self._threads.close()
        for child in self._children:
            child.join()
