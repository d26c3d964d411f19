"""One thread for each device, which makes all of its streams' calls to OpenCL.

Callers only put messages on a queue, which is a single step, so a KeyboardInterrupt can leave
nothing half done. The thread runs while any stream is open. It stops after the last `atexit`
handler, so that nothing is inside a driver when the process ends.
"""

import atexit
import os
import threading
import time
import weakref
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

from vp9gpu._core.pipeline import ENQUEUE, Pipeline
from vp9gpu._errors import Error
from vp9gpu._native.handoff import Spinner
from vp9gpu._opencl.process import refuse_forked_child
from vp9gpu._opencl.queues import flush_together
from vp9gpu._opencl.runtime import OutOfMemoryError, Runtime, device_errors
from vp9gpu._stages.resources import DeviceResources
from vp9gpu._stages.settings import StageSettings, is_small
from vp9gpu._stages.stages import Stages
from vp9gpu._threads import Condition, Queue, Thread, cannot_wait, submitting, take

T = TypeVar("T")
Message = Callable[[], None]
"""Runs on the submitter's thread, and raises nothing."""

# The device is polled, as NVIDIA's own wait spins a core. Oversleeping adds 3% to a long wait.
_SHORTEST_POLL_S = 20e-6
_LONGEST_POLL_S = 2e-3
_POLL_SHARE = 1 / 32
# The longest spin-waits: while a frame is copied, while it is coded, and while its caller returns.
_COPY_S = 1e-3
_CODING_S = 10e-3
_RETURN_S = 200e-6
_MOST_KEPT_FOR_EACH = 7  # finished streams' stages, for each stream that is open


@dataclass(eq=False)
class Client:
    """A stream, as the submitter knows it. Only the submitter's thread changes it."""

    changed: Condition = field(default_factory=Condition)
    delivered: int = 0
    """Frames, the dropped ones too."""
    awaited: int = 0
    """The caller's one field: it need not be woken before so many frames are delivered."""
    failure: BaseException | None = None
    """Why the stream takes no more frames."""
    owner: weakref.ref[Any] | None = None


class Submitter:
    def __init__(self, runtime: Runtime) -> None:
        self._resources = DeviceResources(runtime)
        self._pid = os.getpid()
        self.inbox: Queue[Message] = Queue()
        """Call `wake` after putting a message here."""
        self._serving = threading.Lock()
        self._thread: Thread | None = None
        self._last_move = 0.0
        self.pipelines: dict[Client, Pipeline] = {}
        """Those that are open. Only for the thread."""
        self._most_small = 0  # of the small streams with look-ahead that were lately open at once
        self._is_gpu = runtime.device.is_gpu
        self._own_spinner, self._caller_spinner = Spinner(), Spinner()
        self._caller_spins = False

    @property
    def may_spin(self) -> bool:
        """A CPU device needs its cores, and several streams' callers would take too many."""
        return self._is_gpu and len(self.pipelines) == 1

    def expect_frame(self) -> None:
        """Has the thread awake by the time that the caller has copied a frame."""
        self.inbox.put(partial(self._own_spinner.spin, self._has_message, _COPY_S, None))
        self.wake()

    def spin_until(self, is_over: Callable[[], bool]) -> None:
        """For a caller whose stream will then have nothing to do. It may return before."""
        self._caller_spins = True
        self._caller_spinner.spin(is_over, _CODING_S, self._own_spinner)
        self._caller_spins = False

    def _has_message(self) -> bool:
        return not self.inbox.empty()

    def wake(self) -> None:
        """After `stop`, the last thread does the work itself, and any other goes no further."""
        self.inbox.notify()
        if _last_thread == threading.get_ident():
            self._finish_work()
        elif _last_thread is not None:
            threading.Event().wait()
        elif not self._serving.locked():  # A thread that leaves looks at the inbox once more.
            thread: Thread = Thread("vp9gpu-submit", lambda: self._run(thread))
            thread.start()

    def call(self, function: Callable[[], T]) -> T:
        """Runs a function on the thread, and waits for its result."""
        refuse_forked_child()
        if threading.get_ident() in submitting:
            raise cannot_wait()
        answer: SimpleQueue[tuple[Any, BaseException | None, Thread | None]] = SimpleQueue()
        self.inbox.put(partial(self._answer, function, answer.put))
        self.wake()
        result, error, leaving = take(answer)
        if leaving:
            leaving.join()
        if error:
            raise error
        return result  # type: ignore[no-any-return]

    def close_when_dropped(self, client: Client, owner: object) -> None:
        """Before the stream opens. `put` ignores the argument that it is called with."""
        callback: Any = partial(self.inbox.put, partial(self.abandon, client))
        client.owner = weakref.ref(owner, callback)

    def stop(self) -> None:
        """Ends the thread for good, and leaves the device and the writers with nothing to do."""
        if self._pid == os.getpid():
            self.inbox.put(lambda: None)
            self._serving.acquire()
            self._thread = None
            self._finish_work()
            with suppress(Error), device_errors():
                self._resources.trim(0)

    # All the rest runs on the thread.

    def _run(self, thread: Thread) -> None:
        if not self._serving.acquire(blocking=False):
            return
        submitting.add(threading.get_ident())
        try:
            self._thread = thread
            self._read_inbox()
            while self.pipelines and _last_thread is None:
                if busy := self._busy():
                    self._step(busy)
                elif self._caller_spins and self.inbox.empty():
                    self._own_spinner.spin(self._has_message, _RETURN_S, self._caller_spinner)
                self._read_inbox(waits=not busy)
        finally:
            submitting.remove(threading.get_ident())
            self._serving.release()
        if not self.inbox.empty():
            self.wake()

    def _finish_work(self) -> None:
        if threading.get_ident() in submitting:
            return
        submitting.add(threading.get_ident())
        try:
            while self._busy() or not self.inbox.empty():
                self._read_inbox()
                self._step(self._busy())
            with suppress(Error), device_errors():
                self._resources.wait_for_device()
        finally:
            submitting.remove(threading.get_ident())

    def _read_inbox(self, *, waits: bool = False) -> None:
        """Takes only the messages that are there now, so that a flood of them stops no stream."""
        if count := self.inbox.qsize() or waits:
            for _ in range(count):
                self.inbox.get()()
                if not self.pipelines:
                    break  # The caller may be waiting for the thread to end.
            self._last_move = time.monotonic()

    def _answer(self, function: Callable[[], Any], reply: Callable[[Any], None]) -> None:
        result = error = None
        try:
            with device_errors():
                result = function()
        except BaseException as raised:
            error = raised
        reply((result, error, None if self.pipelines else self._thread))

    def _busy(self) -> dict[Client, Pipeline]:
        return {client: own for client, own in self.pipelines.items() if not own.is_idle}

    def _step(self, busy: dict[Client, Pipeline]) -> None:
        try:
            if self._advance(busy):
                self._last_move = time.monotonic()
            elif self.inbox.empty():
                self._wait(self._busy().values())
        except Exception as error:  # Were the thread to end, their callers would wait for ever.
            for client in busy:
                self._fail(client, error)

    def _wait(self, busy: Collection[Pipeline]) -> None:
        if not busy or (len(self.pipelines) == 1 and any(own.wait_for_news() for own in busy)):
            return
        idle = time.monotonic() - self._last_move
        seconds = min(max(_POLL_SHARE * idle, _SHORTEST_POLL_S), _LONGEST_POLL_S)
        if not any(pipeline.wait_for_writer(seconds) for pipeline in busy):
            self.inbox.wait(seconds)

    def _advance(self, busy: dict[Client, Pipeline]) -> bool:
        """Lets every stream do what it can, and then launches the frames that they have planned."""
        moved, coders = False, {}
        for client, pipeline in busy.items():
            try:
                moved |= pipeline.advance()
            except Exception as error:
                self._fail(client, error)
            for coder in pipeline.stages.coders:
                coders[coder] = pipeline
        self._flush(busy)
        due = [
            (coder, pipeline)
            for coder, pipeline in coders.items()
            if not coder.waits_for_more(moved, pipeline.stages.coders)
        ]
        for coder, pipeline in due:
            try:
                started = time.perf_counter()
                if coder.launch():
                    moved = True
                    pipeline.host_seconds[ENQUEUE] += time.perf_counter() - started
            except Exception as error:
                for client, own in self._busy().items():
                    if coder in own.stages.coders:
                        self._fail(client, error)
        return moved

    def _flush(self, busy: dict[Client, Pipeline]) -> None:
        """The callers of all those streams can work meanwhile."""
        clients = {pipeline.stages.queue: client for client, pipeline in busy.items()}
        if due := [queue for queue in clients if queue.commands]:
            for queue, error in flush_together(due).items():
                self._fail(clients[queue], error)

    def open(
        self, client: Client, settings: StageSettings, make: Callable[[Stages], Pipeline]
    ) -> Pipeline:
        with _stream_errors(settings):
            if not self.pipelines and not _kept_stages:
                self._resources.close_unlike(settings)
            stages = self._resources.open(settings, sum(_kept_stages))
        try:
            self.pipelines[client] = make(stages)
        except BaseException:
            self._resources.close(stages)
            raise
        self._most_small = max(self._most_small, self._count_small())
        return self.pipelines[client]

    def close(self, client: Client, cause: BaseException | None = None) -> None:
        if (pipeline := self.pipelines.pop(client, None)) is None:
            return
        client.owner, client.failure = None, cause or Error("the encoder is closed")
        try:
            pipeline.close()  # Its writer reads the stages' sub-frames.
            stages, settings = pipeline.stages, pipeline.stages.settings
            is_wanted = _kept_stages or _is_small_clip(settings)
            if is_kept := is_wanted and pipeline.is_drained and not cause and not stages.clock:
                self._resources.keep(stages)
            else:
                self._resources.close(stages)
            # To open and close costs as much as a short clip, and a loop may write many.
            least = bool(is_kept) and self._resources.takes_little(stages)
            self._resources.trim(sum(_kept_stages) or max(self._likely_to_open(), least))
        finally:
            client.changed.notify(None)

    def _likely_to_open(self) -> int:
        """Threads that write small clips side by side will each open another."""
        count, small = len(self.pipelines), self._count_small()
        self._most_small = min(self._most_small, small + _MOST_KEPT_FOR_EACH * count)
        return max(self._most_small - small, count)

    def _count_small(self) -> int:
        return sum(_is_small_clip(each.stages.settings) for each in self.pipelines.values())

    def abandon(self, client: Client, cause: BaseException | None = None) -> None:
        """Closes a stream with nobody to tell if that fails."""
        with suppress(Exception):
            self.close(client, cause)

    def _fail(self, client: Client, error: Exception) -> None:
        if (pipeline := self.pipelines.get(client)) is None:
            return
        try:
            with _stream_errors(pipeline.stages.settings):
                raise error
        except Exception as cause:
            self.abandon(client, cause)

    def trim(self) -> None:
        self._resources.trim(sum(_kept_stages))


def _is_small_clip(settings: StageSettings) -> bool:
    return bool(settings.lookahead) and is_small(settings.geometry)


@contextmanager
def _stream_errors(settings: StageSettings) -> Iterator[None]:
    """Most of a look-ahead stream's memory is the frames that it holds back."""
    try:
        with device_errors():
            yield
    except OutOfMemoryError as error:
        if not settings.lookahead:
            raise
        raise OutOfMemoryError(error.detail, error.owner, "lower lookahead") from error.__cause__


_submitters: dict[Runtime, Submitter] = {}
_kept_stages: list[int] = []
_last_thread: int | None = None
"""The thread that ends the program, once it has stopped the submitters."""


def submitter_for(runtime: Runtime) -> Submitter:
    return _submitters.get(runtime) or _submitters.setdefault(runtime, Submitter(runtime))


class _StopAtExit:
    """`atexit` lets go of its handlers' arguments after it has called the last handler."""

    def __del__(self) -> None:
        global _last_thread
        _last_thread = threading.get_ident()
        for submitter in list(_submitters.values()):
            submitter.stop()


atexit.register(id, _StopAtExit())


@contextmanager
def reusing_stages(count: int) -> Iterator[None]:
    """Meanwhile each device keeps the stages of so many finished streams, for streams like them.

    Allocating and freeing a stream's memory takes a quarter of the time of a short clip.
    """
    _kept_stages.append(count)
    try:
        yield
    finally:
        _kept_stages.remove(count)
        for submitter in list(_submitters.values()):
            submitter.call(submitter.trim)
