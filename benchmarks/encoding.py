"""Runs vp9gpu in this process, or in a pool of processes that share the device."""

from __future__ import annotations

import multiprocessing
from collections.abc import Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import vp9gpu
from benchmarks.clips import Planes

MAX_DELAY = 12  # frames in flight where only throughput matters; it never changes the bytes


def packets(encoder: vp9gpu.Encoder, frames: Iterable[Planes]) -> Iterator[vp9gpu.Packet]:
    for frame in frames:
        yield from encoder.encode(frame)
    yield from encoder.flush()


def encode_frames(config: vp9gpu.Config, frames: Iterable[Planes]) -> Iterator[vp9gpu.Packet]:
    with vp9gpu.Encoder(config) as encoder:
        yield from packets(encoder, frames)


def device_name(settings: dict[str, Any]) -> str:
    with vp9gpu.Encoder(vp9gpu.Config(width=64, height=64, **settings)) as encoder:
        return encoder.device.name


def worker_pool(workers: int) -> ProcessPoolExecutor:
    """Workers are spawned, since OpenCL does not survive a fork."""
    return ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"))


def describe(error: BaseException) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())
