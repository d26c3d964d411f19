"""The file that PyAV's muxer writes to."""

import os
import sys
from collections.abc import Callable
from itertools import groupby
from typing import Any

from vp9gpu._media.files import OutputFile
from vp9gpu._output.boxes import BOX_HEADER_BYTES
from vp9gpu._output.index_move import IndexMove

_MARK_BYTES = 32


class Spool:
    """Collects the muxer's writes and seeks until `drain` passes them on.

    PyAV swallows a `KeyboardInterrupt` that is raised in a file's method. Signal handlers run only
    in Python code, so `write` is a built-in method. The muxer seeks only as it starts and ends.
    """

    def __init__(self, file: OutputFile) -> None:
        self._file = file
        self._steps: list[Any] = []  # bytes to write, and positions to seek to
        self._position = self._size = 0  # before those steps
        self._is_torn = False
        self._move: IndexMove | None = None
        self._steps_before_move = 0
        self._mark = self._tail = b""
        self._frame_bytes = 0
        self.write = self._steps.append
        self.seekable = file.seekable

    def await_frame(self, data: bytes, more_bytes: int) -> None:
        """The file plays once it holds this frame and so many bytes more, or its whole fragment.

        Only the muxer knows what comes before: codecs' headers, tags, and sound that starts first.
        """
        self._mark, self._frame_bytes = data[:_MARK_BYTES], len(data) + more_bytes
        self._file.playable_bytes = sys.maxsize

    def _look_for_frame(self, data: bytes, position: int) -> None:
        seen = self._tail + data
        if (place := seen.find(self._mark)) >= 0:
            size, header = self._frame_bytes, seen[max(place - BOX_HEADER_BYTES, 0) : place]
            if header.endswith(b"mdat"):  # A fragment's sound lies after all of its frames.
                size = int.from_bytes(header[:4], "big") - BOX_HEADER_BYTES
            self._file.playable_bytes = position - len(self._tail) + place + size
            self._mark = b""
        self._tail = seen[-_MARK_BYTES - BOX_HEADER_BYTES :]

    def drain(self) -> None:
        """After a drain that did not end, a file gets all of it again.

        A pipe gets nothing more, as it may be stalled.
        """
        self._divert()
        if not self._steps or (self._is_torn and not self._file.seekable()):
            return
        if self._is_torn:
            self._file.seek(self._position)
        self._is_torn = True
        position = self._position
        for kind, run in groupby(self._steps, type):
            if kind is int:
                position = list(run)[-1]
                self._file.seek(position)
            else:
                data = b"".join(run)
                if self._mark:
                    self._look_for_frame(data, position)
                self._file.write(data)
                position += len(data)
        self._position, self._size = self._after_steps()
        self._steps[:], self._is_torn, self._steps_before_move = [], False, 0

    def discard(self) -> None:
        self._steps.clear()
        self._move = None

    def open_to_read(self, url: str, flags: int, options: dict[str, str]) -> Any:
        """The muxer reads its file as it ends, to shift the frames. From here on it rehearses."""
        size = self._after_steps()[1]
        self._move, self._steps_before_move = IndexMove(self._file, size), len(self._steps)
        return _Zeros(size, self._divert)

    def _divert(self) -> None:
        """The rehearsal's writes go to the move, and not to the file."""
        if self._move is None:
            return
        rehearsed = self._steps[self._steps_before_move :]
        del self._steps[self._steps_before_move :]
        position = self.tell()
        for step in rehearsed:
            if isinstance(step, bytes):
                self._move.note(position, step)
            position = step if isinstance(step, int) else position + len(step)
        self._steps.append(position)

    def move_index(self, *, is_mp4: bool) -> None:
        """Does what the muxer has rehearsed, once that has ended."""
        if move := self._move:
            self.drain()
            self._move = None
            move.run(is_mp4=is_mp4)

    def _after_steps(self) -> tuple[int, int]:
        position, size = self._position, self._size
        for step in self._steps:
            position = step if isinstance(step, int) else position + len(step)
            size = max(size, position)
        return position, size

    def tell(self) -> int:
        return self._after_steps()[0]

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position, size = self._after_steps()
        offset += {os.SEEK_SET: 0, os.SEEK_CUR: position, os.SEEK_END: size}[whence]
        self._steps.append(offset)
        return offset


class _Zeros:
    """Stands in for the file. `on_read` keeps what the muxer writes back from piling up."""

    def __init__(self, size: int, on_read: Callable[[], None]) -> None:
        self._size, self._on_read = size, on_read
        self._position = 0

    def read(self, size: int) -> bytes:
        self._on_read()
        size = min(size, self._size - self._position)
        self._position += size
        return bytes(size)

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position
