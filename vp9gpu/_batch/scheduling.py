"""Hands each job's tasks to the workers, and gathers the results."""

from __future__ import annotations

import io
import logging
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any

from tqdm import tqdm

from vp9gpu._batch import fifos, tasks
from vp9gpu._batch.jobs import BatchJob, BatchResult
from vp9gpu._batch.order import Order
from vp9gpu._batch.workers import Outcome, Task, Workers
from vp9gpu._errors import ConfigError, Error, InputError, OutputError
from vp9gpu._media.paths import shown
from vp9gpu._threads import Call, Queue

_POLL_SECONDS = 0.1

logger = logging.getLogger("vp9gpu")


@dataclass
class _Open:
    """A job that has started."""

    order: Order
    lock: io.FileIO
    running: int = 0
    pieces: list[tasks.Piece] = field(default_factory=list)
    errors: list[BaseException] = field(default_factory=list)
    chunks: int = 0
    """While its chunks are being encoded, how many there are."""
    shown: float = 0
    """Its share that the bar shows as done."""
    is_given_up: bool = False
    """Whether its FIFO has been waited for long enough."""


class Batch:
    """A job is one task, or else a task that cuts it, one for each chunk and one that joins them.

    Earlier jobs go first, so that outputs appear steadily and few chunks wait on the disk.
    """

    def __init__(
        self,
        jobs: Sequence[BatchJob],
        workers: Workers,
        bar: tqdm[Any],
        on_result: Callable[[BatchResult], None],
        *,
        overwrite: bool,
    ) -> None:
        self._jobs = jobs
        self._workers = workers
        self._bar = bar
        self._on_result = on_result
        self._overwrite = overwrite
        self._waiting: deque[tuple[int, Order]] = deque()
        self._taken: list[tuple[int, Order]] = []  # by another batch
        self._has_explained_wait = False
        self._busy_at = time.monotonic()
        self._open: dict[int, _Open] = {}
        self._ended: Queue[tuple[int, Outcome]] = Queue()
        self._is_closed = False
        self.results = [_result(job, status="cancelled") for job in jobs]

    def run(self, order_for: Callable[[BatchJob], Order], is_stopped: Callable[[], bool]) -> None:
        for number, job in enumerate(self._jobs):
            try:
                order = order_for(job)
                is_done = not self._overwrite and order.is_done()
            except ConfigError as error:
                self.end(number, status="failed", error=_describe(error))
                continue
            if is_done:
                self.end(number, status="skipped")
            else:
                self._waiting.append((number, order))
        self._workers.expect([order for _, order in self._waiting])
        while (self._open or self._waiting or self._taken) and not is_stopped():
            self._start_waiting()
            if (self._open or self._taken) and self._ended.wait(_POLL_SECONDS):
                self._advance(*self._ended.get())
            else:
                self._give_up_on_fifos()
        if self._open:
            self._close_workers()
            self._record_last_outputs()

    def _start_waiting(self) -> None:
        self._waiting.extendleft(reversed(self._taken))
        self._taken.clear()
        while self._waiting and len(self._open) < self._workers.most_jobs:
            self._start(*self._waiting.popleft())
        if self._taken and not self._open and not self._has_explained_wait:
            self._has_explained_wait = True
            name = shown(self._jobs[self._taken[0][0]].destination)
            logger.warning("another batch is making %s; waiting for it", name)

    def _start(self, number: int, order: Order) -> None:
        try:
            if (lock := order.scratch.claim()) is None:
                self._taken.append((number, order))
                return
            self._open[number] = _Open(order, lock)
            is_done = not self._overwrite and order.is_done()  # by another batch, meanwhile
        except (ConfigError, OutputError) as error:
            self.end(number, status="failed", error=_describe(error))
            return
        if is_done:
            self.end(number, status="skipped")
        else:
            self._submit(number, tasks.Begin(order))

    def _give_up_on_fifos(self) -> None:
        """While any job writes, the program that feeds it may still come to the others."""
        if time.monotonic() - self._busy_at < fifos.PATIENCE_SECONDS:
            return
        if any(job.order.scratch.has_files for job in self._open.values()):
            self._busy_at = time.monotonic()
            return
        for job in self._open.values():
            job.is_given_up |= fifos.end_wait(job.order.source)

    def _submit(self, number: int, task: Task) -> None:
        self._open[number].running += 1
        try:
            self._workers.submit(task, number, partial(self._note_end, number))
        except Exception as error:  # The cluster has gone.
            self._note_end(number, partial(Error, _describe(error)))

    def _note_end(self, number: int, outcome: Outcome) -> None:
        self._ended.put((number, outcome))
        self._ended.notify()

    def _advance(self, number: int, outcome: Outcome) -> None:
        job, value = self._open[number], _value(outcome)
        job.running -= 1
        if not job.is_given_up:
            self._busy_at = time.monotonic()
        elif isinstance(value, InputError) and str(value).endswith(" is empty"):
            value = InputError(f"no program writes to the FIFO {shown(job.order.source)}")
        if isinstance(value, tasks.Encoded):
            self._end_done(number, value)
            return
        if isinstance(value, list):
            job.chunks = len(value)
            for chunk in value:
                self._submit(number, partial(tasks.encode_chunk, job.order, chunk))
        elif isinstance(value, tasks.Piece):
            job.pieces.append(value)
            self._show(job, len(job.pieces) / (job.chunks + 1))
        elif isinstance(value, BaseException):
            job.errors.append(value)
        if not job.running:
            self._follow_up(number, job)

    def _follow_up(self, number: int, job: _Open) -> None:
        """Decides what comes next for a job whose tasks have all ended."""
        errors, job.errors = job.errors, []
        was_cut, job.chunks = job.chunks > 0, 0
        unreadable = [error for error in errors if isinstance(error, InputError)]
        if not errors:
            pieces = sorted(job.pieces, key=lambda piece: piece.start_pts)
            self._submit(number, partial(tasks.join, job.order, pieces))
        elif was_cut and unreadable:
            # Read from its start, the input either works or shows what is really wrong with it.
            tasks.note_one_piece(unreadable[0])
            self._submit(number, partial(tasks.encode_whole, job.order))
        else:
            self.end(number, status="failed", error=_describe(errors[0]))

    def _record_last_outputs(self) -> None:
        """Of the jobs that ended while the others were being cancelled."""
        while not self._ended.empty():
            number, outcome = self._ended.get()
            if isinstance(value := _value(outcome), tasks.Encoded):
                self._end_done(number, value)

    def _end_done(self, number: int, encoded: tasks.Encoded) -> None:
        kbps = encoded.payload_bytes * 8 / 1000 / encoded.duration
        self.end(number, status="done", bitrate_kbps=kbps, **asdict(encoded))

    def end(self, number: int, **fields: Any) -> None:
        self.results[number] = result = _result(self._jobs[number], **fields)
        if job := self._open.pop(number, None):
            job.order.scratch.release(job.lock)
            self._show(job, 1)
        else:
            self._bar.update()
        self._on_result(result)

    def _show(self, job: _Open, share: float) -> None:
        # Rounding must not carry the bar past its end.
        self._bar.update(min(share - job.shown, len(self._jobs) - self._bar.n))
        job.shown = share

    def _close_workers(self) -> None:
        if not self._is_closed:
            self._is_closed = True
            closing = Call("vp9gpu-batch", self._workers.close)
            closing.start()
            while not closing.has_ended:
                closing.join(_POLL_SECONDS)
                for job in self._open.values():
                    fifos.end_wait(job.order.source)
            closing.result()

    def close(self) -> None:
        try:
            self._close_workers()
        finally:
            for job in self._open.values():
                job.order.scratch.release(job.lock)


def _result(job: BatchJob, **fields: Any) -> BatchResult:
    source, destination = str(job.source), str(job.destination)
    return BatchResult(source=source, destination=destination, **fields)


def _value(outcome: Outcome) -> object:
    """A task's result or its error: whatever goes wrong in one job, the others go on."""
    try:
        return outcome()
    except Exception as error:
        return error


def _describe(error: BaseException) -> str:
    text = " ".join(str(error).splitlines())
    return text if isinstance(error, Error) else f"{type(error).__name__}: {text}"
