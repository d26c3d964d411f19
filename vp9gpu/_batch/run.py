"""`encode_many`: hands each job's tasks to the workers, and gathers the results."""

from __future__ import annotations

import math
import os
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, field
from functools import partial
from numbers import Real
from queue import SimpleQueue
from typing import Any

from tqdm import tqdm

from vp9gpu._batch import tasks
from vp9gpu._batch.jobs import BatchJob, BatchResult, FileName
from vp9gpu._batch.order import Order
from vp9gpu._batch.outputs import check_claims, is_done
from vp9gpu._batch.placement import DeviceName, usable
from vp9gpu._batch.workers import Cluster, Outcome, Task, Threads, Workers
from vp9gpu._config import checked_integer
from vp9gpu._errors import ConfigError, Error, InputError
from vp9gpu._session.options import Options
from vp9gpu._threads import Call, Queue, take

DEFAULT_STREAMS = 4
MAX_STREAMS = 256
_STOP_POLL_SECONDS = 0.1
_BAR = "{percentage:3.0f}%|{bar}| {n:.1f}/{total} jobs [{elapsed}<{remaining}]"


def encode_many(
    jobs: Iterable[BatchJob | tuple[FileName, FileName]],
    *,
    devices: Sequence[DeviceName] | None = None,
    streams: int | None = None,
    chunk_seconds: float | None = None,
    client: Any = None,
    overwrite: bool = False,
    progress: bool = False,
    on_result: Callable[[BatchResult], None] | None = None,
    stop: threading.Event | None = None,
    **settings: Any,
) -> list[BatchResult]:
    """Encodes files side by side, and returns a result for each job, in the jobs' order.

    A job is a `BatchJob` or a pair of paths, and `settings` are keywords of `encode`. A job that
    fails says why in its result. An error is raised only for what concerns the whole batch, such
    as two jobs with one output, and then nothing has been encoded.

    Args:
        devices: Indices or names. By default all GPUs; on a cluster, those of each worker.
        streams: Jobs or chunks at once on each device. On a cluster, each thread runs one.
        chunk_seconds: Cuts longer inputs into chunks, which are encoded side by side.
        client: A Dask client, or a scheduler's address. Its workers must see the same files.
        overwrite: Also runs the jobs whose outputs are there and no older than their inputs.
        progress: Shows a bar on stderr.
        on_result: Called in this thread as each job ends.
        stop: Set it from another thread or a signal handler to cancel the unfinished jobs.
    """
    checked = [_checked_job(job) for job in jobs]
    options = Options(**settings)
    names = _checked_devices(devices, options)
    _check_chunk_seconds(chunk_seconds)
    check_claims(checked)
    order_for = partial(Order, keywords=settings, devices=names, chunk_seconds=chunk_seconds)

    def run(
        report: Callable[[BatchResult], None], is_abandoned: Callable[[], bool]
    ) -> list[BatchResult]:
        def is_stopped() -> bool:
            return is_abandoned() or (stop is not None and stop.is_set())

        workers = _workers(client, streams, names, options)
        with (
            _Bar(total=len(checked), disable=not progress, leave=False, bar_format=_BAR) as bar,
            closing(_Batch(checked, workers, bar, report)) as batch,
        ):
            for number, job in enumerate(checked):
                if not overwrite and is_done(job):
                    batch.end(number, status="skipped")
                elif not is_stopped():
                    batch.start(number, order_for)
            batch.wait(is_stopped)
        return batch.results

    return _run_on_a_thread(run, on_result)


def _run_on_a_thread(
    run: Callable[[Callable[[BatchResult], None], Callable[[], bool]], list[BatchResult]],
    on_result: Callable[[BatchResult], None] | None,
) -> list[BatchResult]:
    """No interrupt lands in an executor, in Dask or in the tidying up. Each result comes back to
    this thread, and the batch waits until `on_result` has had it."""
    reports: SimpleQueue[BatchResult | None] = SimpleQueue()
    answers: SimpleQueue[None] = SimpleQueue()
    is_abandoned = False

    def report(result: BatchResult) -> None:
        if on_result and not is_abandoned:
            reports.put(result)
            answers.get()

    def run_to_the_end() -> list[BatchResult]:
        try:
            return run(report, lambda: is_abandoned)
        finally:
            reports.put(None)

    batch = Call("vp9gpu-batch", run_to_the_end)
    try:
        batch.start()
        while (result := take(reports)) is not None and on_result:
            on_result(result)
            answers.put(None)
        return batch.result()
    except BaseException:
        is_abandoned = True
        answers.put(None)
        batch.join()
        raise


class _Bar(tqdm):  # type: ignore[type-arg]
    monitor_interval = 0  # Or tqdm would start a thread that never ends.


def _checked_job(job: object) -> BatchJob:
    given = BatchJob(*job) if isinstance(job, tuple | list) and len(job) == 2 else job
    if not isinstance(given, BatchJob) or not all(
        isinstance(path, str | os.PathLike) and "\0" not in os.fspath(path)
        for path in (given.source, given.destination)
    ):
        raise ConfigError(f"a job is {job!r}, but must be a BatchJob or a pair of paths")
    return given


def _checked_devices(devices: Sequence[DeviceName] | None, options: Options) -> list[DeviceName]:
    single = options.settings.base.device
    if devices is None:
        return [] if single is None else [single]
    if isinstance(devices, str) or not isinstance(devices, Sequence) or not devices:
        raise ConfigError(f"devices is {devices!r}, but must be a list of indices or names")
    if single is not None:
        raise ConfigError("give either device or devices")
    return list(devices)


def _check_chunk_seconds(seconds: object) -> None:
    if seconds is not None and not (isinstance(seconds, Real) and 0 < float(seconds) < math.inf):
        raise ConfigError(f"chunk_seconds is {seconds!r}, but must be a positive number")


def _workers(
    client: Any, streams: int | None, devices: Sequence[DeviceName], options: Options
) -> Workers:
    if client is None:
        each = DEFAULT_STREAMS if streams is None else streams
        each = checked_integer("streams", each, 1, MAX_STREAMS)
        return Threads(each * len(usable(devices, options.settings.base.require_gpu)))
    if streams is not None:
        raise ConfigError("streams cannot be set for a cluster, where each thread runs one")
    return Cluster(client)


@dataclass
class _Open:
    """A job that has started."""

    order: Order
    running: int = 0
    pieces: list[tasks.Piece] = field(default_factory=list)
    errors: list[BaseException] = field(default_factory=list)
    chunks: int = 0
    """While its chunks are being encoded, how many there are."""
    shown: float = 0
    """Its share that the bar shows as done."""


class _Batch:
    """A job is one task, or else a task that cuts it, one for each chunk and one that joins them.

    Earlier jobs go first, so that outputs appear steadily and few chunks wait on the disk.
    """

    def __init__(
        self,
        jobs: Sequence[BatchJob],
        workers: Workers,
        bar: tqdm[Any],
        on_result: Callable[[BatchResult], None],
    ) -> None:
        self._jobs = jobs
        self._workers = workers
        self._bar = bar
        self._on_result = on_result
        self._open: dict[int, _Open] = {}
        self._ended: Queue[tuple[int, Outcome]] = Queue()
        self._is_closed = False
        self.results = [_result(job, status="cancelled") for job in jobs]

    def start(self, number: int, order_for: Callable[[BatchJob], Order]) -> None:
        try:
            order = order_for(self._jobs[number])
        except ConfigError as error:
            self.end(number, status="failed", error=_describe(error))
        else:
            self._open[number] = _Open(order)
            self._submit(number, partial(tasks.begin, order))

    def wait(self, is_stopped: Callable[[], bool]) -> None:
        while self._open and not is_stopped():
            if self._ended.wait(_STOP_POLL_SECONDS):
                self._advance(*self._ended.get())
        if self._open:
            self._close_workers()
            self._record_last_outputs()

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
            job.order.scratch.remove()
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
            self._workers.close()

    def close(self) -> None:
        try:
            self._close_workers()
        finally:
            for job in self._open.values():
                job.order.scratch.remove()


def _result(job: BatchJob, **fields: Any) -> BatchResult:
    source, destination = os.fspath(job.source), os.fspath(job.destination)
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
