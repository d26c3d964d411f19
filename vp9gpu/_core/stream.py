"""The caller's end of a stream. Its pipeline runs on the device's submitter."""

import threading
import weakref
from collections.abc import Callable
from functools import partial
from queue import SimpleQueue
from typing import Any, NoReturn, TypeVar

from vp9gpu._config import Config
from vp9gpu._core.live import LivePipeline, live_settings
from vp9gpu._core.lookahead import LookaheadPipeline, lookahead_settings
from vp9gpu._core.pipeline import Arrival, Pipeline
from vp9gpu._core.submitter import Client, Exiting, submitter_for
from vp9gpu._frames.layout import FrameLayout
from vp9gpu._opencl.runtime import Runtime
from vp9gpu._packet import Packet
from vp9gpu._stages.staging import Staged

T = TypeVar("T")


class Stream:
    """Any thread may `acquire`, and one at a time may do the rest. Dropping it closes it."""

    def __init__(self, runtime: Runtime, config: Config) -> None:
        self._submitter = submitter = submitter_for(runtime)
        self._outbox: SimpleQueue[Packet | BaseException | None] = SimpleQueue()
        self._client = client = Client(on_end=self._outbox.put)
        self._given = self._returned = 0
        # An interrupt inside a finaliser is lost, so this one runs no Python. `put` ignores the
        # argument that it is called with.
        on_drop: Any = partial(submitter.inbox.put, partial(submitter.abandon, client))
        client.owner = weakref.ref(self, on_drop)
        kind, settings = (
            (LookaheadPipeline, lookahead_settings)
            if config.lookahead
            else (LivePipeline, live_settings)
        )
        make = partial(kind, config=config, deliver=self._outbox.put)
        try:
            pipeline = submitter.call(partial(submitter.open, client, settings(config), make))
        except BaseException:
            self.close()
            raise
        self._staging = pipeline.stages.ingest.staging

    def acquire(self, layout: FrameLayout) -> Staged:
        """Memory for the caller to fill with a frame of any size. Blocks while none is free."""
        try:
            return self._staging.lend(layout, self._allocate)
        except Exception:
            if self._client.failure:
                self._raise(self._client.failure)
            raise

    def _allocate(self, nbytes: int) -> Any:
        return self.call(lambda pipeline: pipeline.stages.ingest.allocate(nbytes))

    def add(self, staged: Staged, arrival: Arrival) -> None:
        self._staging.end_loan(staged)
        self._given += 1
        self._submitter.inbox.put(partial(_add, self._client, staged, arrival))

    def packets(self, most_pending: int) -> list[Packet]:
        """Those that are ready, after waiting until at most so many frames are left."""
        packets = []
        while self._given - self._returned > most_pending or not self._outbox.empty():
            item = self._outbox.get()
            if isinstance(item, BaseException):
                self._outbox.put(item)
                self._raise(item)
            self._returned += 1
            if item:
                packets.append(item)
        return packets

    def call(self, function: Callable[[Pipeline], T]) -> T:
        """Runs a function of the pipeline on the submitter, after all that was added."""
        return self._submitter.call(partial(_with_pipeline, self._client, function))

    def close(self) -> None:
        self._submitter.call(partial(self._submitter.close, self._client))

    @staticmethod
    def _raise(failure: BaseException) -> NoReturn:
        if isinstance(failure, Exiting) and threading.current_thread().daemon:
            raise SystemExit  # which ends a thread without a word
        raise failure


def _add(client: Client, staged: Staged, arrival: Arrival) -> None:
    if client.pipeline:
        client.pipeline.add(staged, arrival)


def _with_pipeline(client: Client, function: Callable[[Pipeline], T]) -> T:
    if client.pipeline is None:
        assert client.failure
        raise client.failure
    return function(client.pipeline)
