"""The IVF container: a 32-byte header, then each packet behind its size and timestamp."""

import struct
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import accumulate

from vp9gpu._config import Config, tick_of
from vp9gpu._media.files import OutputFile
from vp9gpu._media.video import InputFrame
from vp9gpu._packet import WithAlpha

_FILE_HEADER = struct.Struct("<4sHH4sHHIIII")
_FRAME_HEADER = struct.Struct("<Iq")


def file_header(width: int, height: int, timebase: Fraction, frames: int) -> bytes:
    rate, scale = timebase.denominator, timebase.numerator
    return _FILE_HEADER.pack(
        b"DKIF", 0, _FILE_HEADER.size, b"VP90", width, height, rate, scale, frames, 0
    )


def frame_record(data: bytes, pts: int) -> bytes:
    return _FRAME_HEADER.pack(len(data), pts) + data


class IvfSink:
    """Writes each packet at once. On a pipe, the header's frame count stays 0."""

    def __init__(self, file: OutputFile, config: Config) -> None:
        self._file = file
        self._config = config
        self._frames = 0

    def _header(self) -> bytes:
        config = self._config
        return file_header(config.width, config.height, tick_of(config), self._frames)

    def note(self, frame: InputFrame) -> None:
        """IVF holds nothing but the packets."""

    def write(self, data: bytes, pts: int, is_keyframe: bool, alpha: bytes | None) -> None:
        self._write([frame_record(data, pts)])

    def write_all(self, packets: Sequence[WithAlpha]) -> Iterator[WithAlpha]:
        """In one call to the system, since each hands the GIL over and so holds up the encoder."""
        before = self._frames
        try:
            self._write([frame_record(packet.data, packet.pts) for packet, _ in packets])
        finally:
            yield from packets[: self._frames - before]

    def _write(self, records: list[bytes]) -> None:
        if not self._frames:
            self._file.open()
            self._file.playable_bytes = _FILE_HEADER.size + len(records[0])
            self._file.write(self._header())
        start = self._file.written
        try:
            self._file.write(b"".join(records))
        finally:  # Those that a full disk has taken whole count too.
            ends = list(accumulate(map(len, records)))
            self._frames += bisect_right(ends, self._file.written - start)

    def close(self) -> None:
        try:
            if self._frames and self._file.seekable():
                end = self._file.tell()
                self._file.seek(0)
                self._file.write(self._header())
                self._file.seek(end)
        finally:
            self._file.finish()
