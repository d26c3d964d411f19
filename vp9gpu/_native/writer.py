"""The C bitstream writer, as Python sees it. `native/api/writer.h` states the rules in full."""

import os
import weakref
from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vp9gpu import _system
from vp9gpu._errors import BitstreamError
from vp9gpu._native._bitstream import ffi, lib
from vp9gpu._vp9.frame_header import FrameHeader
from vp9gpu._vp9.geometry import Geometry
from vp9gpu._vp9.records import record_dtype

# Each sub-frame's superblock rows, and its bytes as `bitstream_records.h` lays them out.
SubFrames = Sequence[tuple[int, memoryview]]

_HEADER_POINTER = ffi.typeof("FrameHeader *")
_RATES_POINTER = ffi.typeof("Rates *")
_SUB_FRAME_ARRAY = ffi.typeof("SubFrame[]")
_BYTE_ARRAY = ffi.typeof("char[]")
_RATES_SIZE = ffi.sizeof("Rates")
_LONGEST_WAIT_SECONDS = 1e9  # its nanoseconds fit in 64 bits


class BitstreamWriter:
    """Turns sub-frames of block decisions into VP9 frames, up to `depth` at a time, on C threads.

    A `prompt` writer spends CPU time to finish each frame soon. The bytes are the same either way.
    """

    def __init__(
        self, geometry: Geometry, threads: int | None, depth: int, *, prompt: bool = True
    ) -> None:
        if any(ffi.sizeof(name) != record_dtype(name).itemsize for name in ("Superblock", "Rates")):
            raise BitstreamError("cl/shared/ has changed since the C was built: reinstall vp9gpu")
        if threads is None:
            cores = _system.usable_cores()
            threads = cores - cores // 4  # the rest feed the device and read the input
        opened = ffi.new("Writer **")
        if status := lib.vp9w_open(opened, _c_settings(geometry, threads, depth, prompt)):
            raise _error(status)
        self._opened = [opened[0]]  # until it is closed
        self.work_ms = 0.0
        """What its threads have spent on the frames collected."""
        self.references: list[int] = []
        """How many blocks of the last one have each REF_*."""
        self._in_flight: deque[list[Any]] = deque()  # keeps the buffers that C is reading
        self._pid = os.getpid()
        self._finaliser = weakref.finalize(self, _close, self._opened, self._in_flight, self._pid)
        self._finaliser.atexit = False  # Another thread may be using it then.

    def submit(
        self, header: FrameHeader, sub_frames: SubFrames, *, measure_only: bool = False
    ) -> None:
        """Starts a frame and returns at once. The sub-frames must not change until it is collected.

        With `measure_only`, the stream goes on as if it had never seen the frame, which must be
        the only one in flight.
        """
        writer, c_header = self._writer, _c_header(header)
        c_sub_frames, buffers = _c_sub_frames(sub_frames)
        self._in_flight.append(buffers)
        status = lib.vp9w_submit(writer, c_header, c_sub_frames, len(c_sub_frames), measure_only)
        if status:
            self._in_flight.pop()
            raise _error(status)

    def expect(self) -> None:
        """Wakes an idle prompt writer's threads, for a frame that is about to be submitted."""
        lib.vp9w_expect(self._writer)

    def ready(self) -> bool:
        """Whether `collect` would return a frame without waiting."""
        return bool(lib.vp9w_ready(self._writer))

    def wait(self, seconds: float) -> bool:
        """Like `ready`, but waits without the GIL until that is so, for `seconds` at most.

        With no frame in flight it returns False at once.
        """
        nanoseconds = int(1e9 * min(max(seconds, 0), _LONGEST_WAIT_SECONDS))
        return bool(lib.vp9w_wait(self._writer, nanoseconds))

    def collect(self, rates: memoryview | NDArray[np.void] | None = None) -> bytes:
        """Waits for the oldest frame, and fills `rates` as they stand after it."""
        writer = self._writer
        if not lib.vp9w_ready(writer):
            self.wait(_LONGEST_WAIT_SECONDS)  # `vp9w_collect` would wait with the GIL.
        result = lib.vp9w_collect(writer, _c_rates(rates))
        if result.status != lib.VP9W_NO_FRAME:
            self._in_flight.popleft()
        if result.status:
            raise _error(result.status, result.x, result.y)
        self.work_ms += result.work_ns / 1e6
        self.references = ffi.unpack(result.references, lib.REF_KINDS)
        return bytes(ffi.buffer(result.data, result.size))

    def close(self) -> None:
        """Drops the frames in flight and ends the threads."""
        self._finaliser.detach()  # Calling it does nothing once the program has begun to end.
        _close(self._opened, self._in_flight, self._pid)

    @property
    def _writer(self) -> Any:
        if not self._opened:
            raise BitstreamError("the bitstream writer is closed")
        return self._opened[0]


def default_rates(is_key: bool) -> NDArray[np.void]:
    """A `Rates` record, of shape (), from the format's default probabilities."""
    rates = np.zeros((), record_dtype("Rates"))
    lib.vp9w_default_rates(is_key, _c_rates(rates))
    return rates


def _close(opened: list[Any], in_flight: deque[list[Any]], owner_pid: int) -> None:
    # A forked child has none of the threads, and would wait for them for ever.
    if opened and os.getpid() == owner_pid:
        lib.vp9w_close(opened.pop())
    opened.clear()
    in_flight.clear()


def _error(status: int, x: int = 0, y: int = 0) -> BitstreamError:
    place = f" (block at x={x}, y={y})" if status >= lib.VP9W_BAD_PARTITION else ""
    reason = ffi.string(lib.vp9w_describe(status)).decode()
    return BitstreamError(f"cannot write the bitstream: {reason}{place}")


def _c_settings(geometry: Geometry, threads: int, depth: int, prompt: bool) -> Any:
    fields = {
        "width": geometry.width,
        "height": geometry.height,
        "log2_tile_columns": geometry.log2_tile_columns,
        "pixel_format": vars(geometry.pixel_format),
        "threads": threads,
        "depth": depth,
        "prompt": prompt,
    }
    try:
        return ffi.new("WriterSettings *", fields)
    except OverflowError:
        raise _error(lib.VP9W_BAD_SETTINGS) from None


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


def _c_sub_frames(sub_frames: SubFrames) -> tuple[Any, list[Any]]:
    """The array of `SubFrame`, and the buffers that must outlive its use."""
    fields = [(ffi.from_buffer(_BYTE_ARRAY, data), data.nbytes, rows) for rows, data in sub_frames]
    return ffi.new(_SUB_FRAME_ARRAY, fields), fields


def _c_rates(rates: memoryview | NDArray[np.void] | None) -> Any:
    if rates is None:
        return ffi.NULL
    if rates.nbytes != _RATES_SIZE:
        raise BitstreamError(f"rates must hold {_RATES_SIZE} bytes, not {rates.nbytes}")
    return ffi.from_buffer(_RATES_POINTER, rates, require_writable=True)
