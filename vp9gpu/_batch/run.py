"""`encode_many`: checks a batch, and runs it on a thread of its own."""

from __future__ import annotations

import math
import os
import sys
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from functools import partial
from numbers import Real
from queue import SimpleQueue
from typing import Any

from tqdm import tqdm

from vp9gpu import _system
from vp9gpu._batch.children import ThreadsAndChildren
from vp9gpu._batch.jobs import BatchJob, BatchResult, FileName
from vp9gpu._batch.order import Order
from vp9gpu._batch.outputs import check_claims
from vp9gpu._batch.placement import DeviceName, usable
from vp9gpu._batch.scheduling import Batch
from vp9gpu._batch.workers import Cluster, Workers
from vp9gpu._config import checked_integer
from vp9gpu._device import Device
from vp9gpu._errors import ConfigError
from vp9gpu._media.paths import FixedPath, reserve_standard_descriptors
from vp9gpu._session.options import Options
from vp9gpu._threads import Call, take

DEFAULT_STREAMS = 4
_MOST_DEFAULT_STREAMS = 12
_BYTES_A_STREAM = 8 << 30  # ample for 2160p with look-ahead
MAX_STREAMS = 256
_MOST_DEFAULT_PROCESSES, MAX_PROCESSES = 6, 64
_BYTES_A_PROCESS = 8 << 30  # ample for a driver's context and its small streams, at any depth
_CORES_A_PROCESS = 2
_JOBS_A_PROCESS = 32  # which outlast its start
_BAR = "{percentage:3.0f}%|{bar}| {n:.1f}/{total} jobs [{elapsed}<{remaining}]"


def encode_many(
    jobs: Iterable[BatchJob | tuple[FileName, FileName]],
    *,
    devices: Sequence[DeviceName] | None = None,
    streams: int | None = None,
    processes: int | None = None,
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
        processes: The most that share a batch of small clips. By default up to six for a long
            batch on a GPU, or 1 if `streams` is given, which counts in each.
        chunk_seconds: Cuts longer inputs into chunks, which are encoded side by side.
        client: A Dask client, or a scheduler's address. Its workers must see the same files.
        overwrite: Also runs the jobs that are done: those whose outputs are there, are no older
            than their inputs, and were made with the same settings.
        progress: Shows a bar on stderr.
        on_result: Called in this thread as each job ends.
        stop: Set it from another thread or a signal handler to cancel the unfinished jobs.
    """
    checked = [_checked_job(job) for job in jobs]
    options = Options(**settings)
    names = _checked_devices(devices, options)
    _check_chunk_seconds(chunk_seconds)
    check_claims(checked)
    reserve_standard_descriptors()
    has_bar = progress and sys.stderr is not None
    order_for = partial(Order, keywords=settings, devices=names, chunk_seconds=chunk_seconds)

    def run(
        report: Callable[[BatchResult], None], is_abandoned: Callable[[], bool]
    ) -> list[BatchResult]:
        def is_stopped() -> bool:
            return is_abandoned() or (stop is not None and stop.is_set())

        workers = _workers(client, streams, processes, names, options)
        with (
            _Bar(total=len(checked), disable=not has_bar, leave=False, bar_format=_BAR) as bar,
            closing(Batch(checked, workers, bar, report, overwrite=overwrite)) as batch,
        ):
            batch.run(order_for, is_stopped)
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
    return BatchJob(FixedPath(given.source), FixedPath(given.destination), given.settings)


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


def _default_streams(device: Device) -> int:
    """Small clips need many to fill their launches, and large ones need the memory."""
    fitting = device.memory_bytes // _BYTES_A_STREAM if device.is_gpu else 0
    return min(max(fitting, DEFAULT_STREAMS), _MOST_DEFAULT_STREAMS)


def _default_processes(devices: Sequence[Device], jobs: int) -> int:
    """One process's Python cannot fill a GPU with small clips."""
    fitting = min(each.memory_bytes // _BYTES_A_PROCESS if each.is_gpu else 1 for each in devices)
    cores = _system.usable_cores() // _CORES_A_PROCESS
    return min(jobs // _JOBS_A_PROCESS, cores, fitting, _MOST_DEFAULT_PROCESSES)


def _workers(
    client: Any,
    streams: int | None,
    processes: int | None,
    devices: Sequence[DeviceName],
    options: Options,
) -> Workers:
    if client is not None:
        if streams is not None:
            raise ConfigError("streams cannot be set for a cluster, where each thread runs one")
        if processes is not None:
            raise ConfigError("processes cannot be set for a cluster, which has its own")
        return Cluster(client)
    if processes is not None:
        processes = checked_integer("processes", processes, 1, MAX_PROCESSES)
    if streams is not None:
        streams, processes = checked_integer("streams", streams, 1, MAX_STREAMS), processes or 1
    chosen = usable(devices, options.settings.base)
    default = min(map(_default_streams, chosen))
    # Processes take turns on a GPU, so each must fill its launches by itself.
    return ThreadsAndChildren(
        (streams or default) * len(chosen),
        (streams or 2 * default) * len(chosen),
        lambda jobs: processes or _default_processes(chosen, jobs),
    )
