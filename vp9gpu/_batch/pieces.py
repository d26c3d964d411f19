"""A chunk's packets, kept in a file until all chunks are there."""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from vp9gpu._media.video import InputFrame
from vp9gpu._output.sinks import Sink

# pts, duration (0: unknown), whether a key frame, and the sizes of the data and the alpha.
_HEADER = struct.Struct("<qq?II")


class Stored(NamedTuple):
    data: bytes
    pts: int
    duration: int | None
    is_keyframe: bool
    alpha: bytes | None


class PieceSink(Sink):
    """Takes the packets from the requested key frame on, and discards those of the warm-up."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._durations: dict[int, int] = {}
        self.first: InputFrame | None = None
        self.last: InputFrame | None = None
        self.payload_bytes = 0

    def note(self, frame: InputFrame) -> None:
        if frame.keyframe or self.first:
            self.last = frame._replace(picture=None, alpha=None)
            self.first = self.first or self.last
            self._durations[frame.pts] = frame.duration or 0

    def keeps(self, pts: int) -> bool:
        return pts in self._durations

    def write(self, data: bytes, pts: int, is_keyframe: bool, alpha: bytes | None) -> None:
        if self.keeps(pts):
            alpha = alpha or b""
            header = _HEADER.pack(pts, self._durations[pts], is_keyframe, len(data), len(alpha))
            self._file.write(header + data + alpha)
            self.payload_bytes += len(data) + len(alpha)

    def close(self) -> None:
        """The file's owner closes it."""


def read_piece(path: Path) -> Iterator[Stored]:
    with path.open("rb") as file:
        while header := file.read(_HEADER.size):
            pts, duration, is_keyframe, size, alpha_size = _HEADER.unpack(header)
            data, alpha = file.read(size), file.read(alpha_size)
            yield Stored(data, pts, duration or None, is_keyframe, alpha or None)
