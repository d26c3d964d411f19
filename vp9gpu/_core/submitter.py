"""One thread for each device, which makes all of its streams' calls to OpenCL.

Callers only put messages on a queue and take answers from another, and either is a single step.
A KeyboardInterrupt can therefore leave nothing half done, and no thread is inside a driver at exit.
The thread runs while any stream is open.
"""

import os
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from vp9gpu._core.pipeline import ENQUEUE, Pipeline
from vp9gpu._errors import Error
from vp9gpu._opencl.process import refuse_forked_child
from vp9gpu._opencl.runtime import Runtime, device_errors
from vp9gpu._stages.resources import DeviceResources
from vp9gpu._stages.settings import StageSettings
from vp9gpu._stages.stages import Stages
from vp9gpu._threads import Thread

T = TypeVar("T")

# The device is polled, as NVIDIA's own wait spins a core. Oversleeping adds 3% to a long wait.
_SHORTEST_POLL_S = 20e-6
_LONGEST_POLL_S = 2e-3
_POLL_SHARE = 1 / 32


@dataclass(eq=False)
class Client:
    """A stream, as the submitter knows it. Only the submitter's thread changes it."""

    on_end: Callable[[BaseException], None]
    """Told why the stream takes no more frames."""
    pipeline: Pipeline | None = None
    failure: BaseException | None = None
    owner: weakref.ref[Any] | None = None


class Submitter:
    def __init__(self, runtime: Runtime) -> None:
        self._resources = DeviceResources(runtime)
        self.inbox: SimpleQueue[Callable[[], None]] = SimpleQueue()
        """What is put here runs on the thread, provided that a stream is open."""
        self._serving = threading.Lock()
        self._pipelines: dict[Client, Pipeline] = {}
        self._farewells: list[Callable[[], None]] = []
        self._is_exiting = False
        # Finalisers run at exit in reverse order, so every `Writer` has finished before this.
        weakref.finalize(self, self._exit, os.getpid())

    def call(self, function: Callable[[], T]) -> T:
        """Runs a function on the thread, and waits for its result."""
        refuse_forked_child()
        answer: SimpleQueue[tuple[Any, BaseException | None, threading.Thread | None]]
        answer = SimpleQueue()
        is_daemon = threading.current_thread().daemon
        self.inbox.put(partial(self._answer, function, is_daemon, answer.put))
        self._wake()
        result, error, ended = answer.get()
        if ended:
            ended.join()
        if error:
            raise error
        return result  # type: ignore[no-any-return]

    def _wake(self) -> None:
        """A thread that is leaving looks at the inbox once more, after its lock is free."""
        if not self._serving.locked():
            Thread("vp9gpu-submit", self._run)

    def _answer(self, function: Callable[[], Any], is_daemon: bool, reply: Any) -> None:
        result = error = None
        try:
            if self._is_exiting and is_daemon:
                raise SystemExit  # which ends a thread without a word
            with device_errors():
                result = function()
        except BaseException as raised:
            error = raised
        if self._pipelines:
            reply((result, error, None))
        else:
            self._farewells.append(partial(reply, (result, error, threading.current_thread())))

    def _run(self) -> None:
        if self.inbox.empty() or not self._serving.acquire(blocking=False):
            return
        try:
            self._serve()
        finally:
            farewells, self._farewells = self._farewells, []
            self._serving.release()
            for farewell in farewells:
                farewell()
            if not self.inbox.empty():
                self._wake()

    def _serve(self) -> None:
        last_move = time.monotonic()
        with suppress(Empty):
            self.inbox.get_nowait()()
        while self._pipelines:
            if not self.inbox.empty():
                self.inbox.get()()
            elif not self._advance():
                idle = time.monotonic() - last_move
                if not self._sleep(min(max(_POLL_SHARE * idle, _SHORTEST_POLL_S), _LONGEST_POLL_S)):
                    continue
            last_move = time.monotonic()

    def _advance(self) -> bool:
        """Lets every stream do what it can, and then launches the frames that they have planned."""
        moved = False
        busy = [pair for pair in self._pipelines.items() if not pair[1].is_drained]
        for client, pipeline in busy:
            try:
                moved |= pipeline.advance()
            except Exception as error:
                self._fail(client, error)
        for coder, pipeline in {own.stages.coder: own for _, own in busy}.items():
            try:
                started = time.perf_counter()
                moved |= coder.launch()
                pipeline.host_seconds[ENQUEUE] += time.perf_counter() - started
            except Exception as error:
                for client, own in list(self._pipelines.items()):
                    if own.stages.coder is coder:
                        self._fail(client, error)
        return moved

    def _sleep(self, seconds: float) -> bool:
        """Returns whether a message came."""
        busy = [pipeline for pipeline in self._pipelines.values() if not pipeline.is_drained]
        if any(pipeline.wait_for_writer(seconds) for pipeline in busy):
            return False
        with suppress(Empty):  # Or `get` never returns if its time runs out as it starts.
            self.inbox.get_nowait()()
            return True
        if busy:
            time.sleep(seconds)  # SimpleQueue.get can hang for ever on so short a timeout.
            return False
        self.inbox.get()()
        return True

    def open(
        self, client: Client, settings: StageSettings, make: Callable[[Stages], Pipeline]
    ) -> Pipeline:
        """On the thread, like `close`."""
        stages = self._resources.open(settings)
        try:
            self._pipelines[client] = client.pipeline = make(stages)
        except BaseException:
            self._resources.close(stages)
            raise
        return client.pipeline

    def close(self, client: Client, cause: BaseException | None = None) -> None:
        if (pipeline := self._pipelines.pop(client, None)) is None:
            return
        client.pipeline = client.owner = None
        client.failure = cause or Error("the encoder is closed")
        try:
            pipeline.close()
            if _kept_stages and pipeline.is_drained and not cause and not pipeline.stages.clock:
                self._resources.keep(pipeline.stages)
                self.trim()
            else:
                self._resources.close(pipeline.stages)
        finally:
            client.on_end(client.failure)

    def abandon(self, client: Client) -> None:
        """Closes a stream for which nobody waits."""
        with suppress(Error), device_errors():
            self.close(client)

    def _fail(self, client: Client, error: BaseException) -> None:
        """The first failure names the cause."""
        try:
            with device_errors():
                raise error
        except BaseException as cause:
            with suppress(Error), device_errors():
                self.close(client, cause)

    def trim(self) -> None:
        self._resources.trim(sum(_kept_stages))

    def _exit(self, pid: int) -> None:
        def close_all() -> None:
            self._is_exiting = True
            for client in list(self._pipelines):
                self._fail(client, Exiting("the encoder is closed, as the program is ending"))

        if os.getpid() == pid:
            self.call(close_all)


class Exiting(Error):
    """Ends the streams that are still open when the program ends."""


_submitters: dict[Runtime, Submitter] = {}
_submitters_lock = threading.Lock()
_kept_stages: list[int] = []


def submitter_for(runtime: Runtime) -> Submitter:
    with _submitters_lock:
        if runtime not in _submitters:
            _submitters[runtime] = Submitter(runtime)
        return _submitters[runtime]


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
