"""The caller's end of a stream. Its pipeline runs on the device's submitter."""

import threading
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np

from vp9gpu._config import Config
from vp9gpu._core.live import LEAST_FULL_DELAY, LivePipeline, live_settings
from vp9gpu._core.lookahead import LookaheadPipeline
from vp9gpu._core.lookahead_settings import lookahead_settings
from vp9gpu._core.pipeline import Arrival, Pipeline
from vp9gpu._core.submitter import Client, Submitter, submitter_for
from vp9gpu._frames.copy import copy_arrays
from vp9gpu._frames.downloads import Download
from vp9gpu._frames.layout import FrameLayout, Picture
from vp9gpu._opencl.runtime import Runtime
from vp9gpu._packet import Packet
from vp9gpu._stages.settings import for_short_stream
from vp9gpu._stages.staging import Staged, StagingPool, run_length
from vp9gpu._threads import submitting

T = TypeVar("T")

_MOST_AT_ONCE = 8


class Stream:
    """Any thread may `acquire`, and one at a time may do the rest. Dropping it closes it.

    The submitter appends each packet to `packets`. An interrupt leaves the stream whole.
    """

    def __init__(
        self,
        runtime: Runtime,
        config: Config,
        packets: list[Packet],
        most_frames: int | None = None,
    ) -> None:
        self._submitter = submitter = submitter_for(runtime)
        self._client = client = Client()
        self.added = 0
        self._unused: list[Staged] = []  # of the latest run, the next one last
        self._full = (config.lookahead or 0) + LEAST_FULL_DELAY
        # The garbage collector passes over arrays, so this one outlasts any owner's `__del__`.
        self._lifetime = np.empty(0)
        submitter.close_when_dropped(client, self._lifetime)
        try:
            opening = partial(_open, submitter, client, config, packets, most_frames)
            self._staging, self._most_at_once = submitter.call(opening)
        except BaseException:
            self.close()
            raise

    @property
    def failure(self) -> BaseException | None:
        return self._client.failure

    def acquire(self, layout: FrameLayout) -> Staged:
        """Memory for the caller to fill with a frame of any size. Blocks while none is free."""
        try:
            staged = self._unused.pop()
        except IndexError:
            staged = None
        if staged and not self._client.failure and staged.layout == layout:
            return staged
        staged, self._unused = None, []  # The old loan must not last through the wait.
        first, *rest = self.acquire_run(layout, run_length(layout.nbytes, self._most_at_once))
        self._unused = rest[::-1]
        return first

    def acquire_run(self, layout: FrameLayout, count: int) -> list[Staged]:
        """The same for several frames, which go to the device together."""
        try:
            return self._staging.lend(layout, self._allocate, count)
        except Exception:
            self._raise_failure()
            raise

    def _allocate(self, nbytes: int) -> Any:
        return self.call(lambda pipeline: pipeline.stages.ingest.allocate(nbytes))

    def fill(
        self, staged: Staged, picture: Picture, depth: int | None, download: Download | None
    ) -> None:
        """Copies a caller's frame, and refuses it if a sample has more bits than `depth`.

        With a `download`, the picture is that of its blank.
        """
        try:
            if download and download.is_laid_out_as(picture.arrays):
                self._download(download, staged)
                return
            if download:
                download.fill_blank()
            copy_arrays(staged.data, picture.arrays, depth)
        except BaseException:
            staged.loan = None  # A caller that keeps the error must not keep the buffer with it.
            raise

    def _download(self, download: Download, staged: Staged) -> None:
        assert staged.loan
        memory, pool = staged.loan.memory, self._staging
        if not pool.is_registered(memory):
            context = download.registration(memory)
            self.call(lambda _: pool.register(memory, context))
        download.fill(staged.data)

    def expect_frame(self) -> None:
        """Before a frame is copied whose packet will be waited for."""
        if self._submitter.may_spin:
            self._submitter.expect_frame()

    def spin_for_packet(self) -> None:
        """Before `wait`, where each packet is wanted at once."""
        if self._submitter.may_spin:
            self._submitter.spin_until(lambda: self._client.delivered >= self.added)

    def add(self, staged: Staged, arrival: Arrival) -> None:
        staged.post()
        message = partial(_add, self._submitter, self._client, staged, arrival)
        self.added += 1  # No call comes between these two lines, so no interrupt does.
        self._submitter.inbox.put(message)
        self._submitter.wake()

    def wait(self, most_pending: int) -> None:
        """Until at most so many frames are left.

        Each time that the caller wakes, it holds up the submitter. So if it must wait, it waits for
        several frames, as far as the pipeline stays full.
        """
        client, due = self._client, self.added - most_pending
        if client.delivered < due:
            client.awaited = due = due + min(max(most_pending - self._full, 0) // 2, _MOST_AT_ONCE)
            client.changed.wait_for(lambda: client.failure or client.delivered >= due)
        if client.failure:
            self._raise_failure()

    def call(self, function: Callable[[Pipeline], T]) -> T:
        """Runs a function of the pipeline on the submitter, after all that was added."""
        submitter, client = self._submitter, self._client
        return submitter.call(partial(_with_pipeline, submitter, client, function))

    def close(self) -> None:
        self._unused = []
        if threading.get_ident() in submitting:  # The garbage collector has run a `__del__` there.
            self._submitter.inbox.put(partial(self._submitter.abandon, self._client))
            self._submitter.wake()
        else:
            self._submitter.call(partial(self._submitter.close, self._client))

    def _raise_failure(self) -> None:
        if failure := self._client.failure:
            raise failure from failure.__cause__


# These run on the submitter. They must not hold the `Stream`, or dropping it would not close it.


def _open(
    submitter: Submitter,
    client: Client,
    config: Config,
    packets: list[Packet],
    most_frames: int | None,
) -> tuple[StagingPool, int]:
    def deliver(packet: Packet | None) -> None:
        if packet:
            packets.append(packet)
        client.delivered += 1
        if client.delivered >= client.awaited:
            client.changed.notify(None)

    kind, settings = (
        (LookaheadPipeline, for_short_stream(lookahead_settings(config), most_frames))
        if config.lookahead
        else (LivePipeline, live_settings(config))
    )
    make = partial(kind, config=config, deliver=deliver)
    return submitter.open(client, settings, make).stages.ingest.staging, settings.searches_at_once


def _add(submitter: Submitter, client: Client, staged: Staged, arrival: Arrival) -> None:
    if pipeline := submitter.pipelines.get(client):
        pipeline.add(staged, arrival)


def _with_pipeline(submitter: Submitter, client: Client, function: Callable[[Pipeline], T]) -> T:
    if client.failure:
        raise client.failure
    return function(submitter.pipelines[client])
