"""The C bitstream writer, as Python sees it. `native/writer.h` states the rules in full."""

import os
import weakref
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vp9gpu._errors import BitstreamError
from vp9gpu._native._bitstream import ffi, lib
from vp9gpu._vp9.records import record_dtype

# Each band's superblock rows, and its bytes as `bitstream_records.h` lays them out.
Bands = Sequence[tuple[int, NDArray[np.uint8]]]

_HEADER_POINTER = ffi.typeof("FrameHeader *")
_RATES_POINTER = ffi.typeof("Rates *")
_BAND_ARRAY = ffi.typeof("Band[]")
_BYTE_ARRAY = ffi.typeof("char[]")
_RATES_SIZE = ffi.sizeof("Rates")


@dataclass
class FrameHeader:
    """All that the writer is told about a frame, apart from its blocks."""

    is_key: bool
    qindex: int  # 0 is lossless
    filter_level: int
    sharpness: int = 0
    reference_slots: tuple[int, ...] = (0, 1, 2)  # LAST, GOLDEN, ALTREF
    refresh_mask: int = 1  # a key frame refreshes every slot
    compound: bool = False  # gives ALTREF the opposite sign bias; never with error_resilient
    context: int = 0
    error_resilient: bool = False
    frame_parallel: bool = False
    segment_qindex: tuple[int, ...] = ()  # absolute, 1 to 255; empty turns segmentation off
    color_space: int = 0
    full_range: bool = False


class BitstreamWriter:
    """Turns bands of block decisions into VP9 frames, up to `depth` at a time, on C threads.

    A `prompt` writer spends CPU time to finish each frame soon. The bytes are the same either way.
    """

    def __init__(
        self,
        width: int,
        height: int,
        log2_tile_columns: int,
        threads: int | None,
        depth: int,
        *,
        prompt: bool = True,
    ) -> None:
        if any(ffi.sizeof(name) != record_dtype(name).itemsize for name in ("Superblock", "Rates")):
            raise BitstreamError("cl/shared/ has changed since the C was built: reinstall vp9gpu")
        if threads is None:
            cores = len(os.sched_getaffinity(0))
            threads = cores - cores // 4  # the rest feed the device and read the input
        opened = ffi.new("Writer **")
        _check(lib.vp9w_open(opened, width, height, log2_tile_columns, threads, depth, prompt))
        self._opened = opened[0]
        self.work_ms = 0.0
        """What its threads have spent on the frames collected or measured."""
        self._in_flight: deque[list[Any]] = deque()  # keeps the memory that C is reading alive
        self._close = weakref.finalize(self, _close, self._opened, self._in_flight, os.getpid())

    def submit(self, header: FrameHeader, bands: Bands) -> None:
        """Starts a frame and returns at once. The bands must not change until it is collected."""
        writer, c_header = self._writer, _c_header(header)
        c_bands, buffers = _c_bands(bands)
        self._in_flight.append(buffers)
        status = lib.vp9w_submit(writer, c_header, c_bands, len(c_bands))
        if status != lib.VP9W_OK:
            self._in_flight.pop()
        _check(status)

    def ready(self) -> bool:
        """Whether `collect` would return a frame without waiting."""
        return bool(lib.vp9w_ready(self._writer))

    def collect(self, rates: NDArray[Any] | None = None) -> bytes:
        """Waits for the oldest frame, and fills `rates` as they stand after it."""
        result = lib.vp9w_collect(self._writer, _c_rates(rates))
        if result.status != lib.VP9W_NO_FRAME:
            self._in_flight.popleft()
        self._account(result)
        return bytes(ffi.buffer(result.data, result.size))

    def measure(self, header: FrameHeader, bands: Bands, rates: NDArray[Any] | None = None) -> int:
        """The size that the frame would have. Changes no state, and needs nothing in flight."""
        c_bands, _buffers = _c_bands(bands)
        result = lib.vp9w_measure(
            self._writer, _c_header(header), c_bands, len(c_bands), _c_rates(rates)
        )
        self._account(result)
        return int(result.size)

    def _account(self, result: Any) -> None:
        _check(result.status, result.x, result.y)
        self.work_ms += result.work_ns / 1e6

    def close(self) -> None:
        """Drops the frames in flight and ends the threads."""
        self._close()

    @property
    def _writer(self) -> Any:
        if not self._close.alive:
            raise BitstreamError("the bitstream writer is closed")
        return self._opened


def default_rates(is_key: bool) -> NDArray[np.void]:
    """A `Rates` record, of shape (), from the format's default probabilities."""
    rates = np.zeros((), record_dtype("Rates"))
    lib.vp9w_default_rates(is_key, _c_rates(rates))
    return rates


def _close(writer: Any, in_flight: deque[list[Any]], owner_pid: int) -> None:
    # A forked child has none of the threads, and would wait for them for ever.
    if os.getpid() == owner_pid:
        lib.vp9w_close(writer)
    in_flight.clear()


def _check(status: int, x: int = 0, y: int = 0) -> None:
    if status != lib.VP9W_OK:
        raise _error(status, x, y)


def _error(status: int, x: int = 0, y: int = 0) -> BitstreamError:
    place = f" (block at x={x}, y={y})" if status >= lib.VP9W_BAD_PARTITION else ""
    reason = ffi.string(lib.vp9w_describe(status)).decode()
    return BitstreamError(f"cannot write the bitstream: {reason}{place}")


def _c_header(header: FrameHeader) -> Any:
    # cffi would fill a short array with zeros, and raises its own errors for what does not fit.
    if len(header.reference_slots) == lib.REFERENCES:
        try:
            c_header = ffi.new(_HEADER_POINTER, vars(header))
        except (IndexError, OverflowError):
            raise _error(lib.VP9W_BAD_HEADER) from None
        c_header.segment_count = len(header.segment_qindex)
        return c_header
    raise _error(lib.VP9W_BAD_HEADER)


def _c_bands(bands: Bands) -> tuple[Any, list[Any]]:
    """The array of `Band`, and the buffers that must outlive its use."""
    fields = [(ffi.from_buffer(_BYTE_ARRAY, data), data.nbytes, rows) for rows, data in bands]
    return ffi.new(_BAND_ARRAY, fields), fields


def _c_rates(rates: NDArray[Any] | None) -> Any:
    if rates is None:
        return ffi.NULL
    if rates.nbytes != _RATES_SIZE:
        raise BitstreamError(f"rates must hold {_RATES_SIZE} bytes, not {rates.nbytes}")
    return ffi.from_buffer(_RATES_POINTER, rates, require_writable=True)
