"""Putting a finished file's index before its frames, so that it plays at every step.

FFmpeg would shift the frames over themselves, and a kill or a full disk would leave neither the
old file nor the new. So its muxer only rehearses that, and the file goes through these states.
Players pass over what is in brackets.

    head frames
    head frames room                    The file has its final length.
    head frames room (spare frames)
    head (frames room) spare frames     by one small write
    head (index frames) spare frames
    head index frames (spare frames)    by one small write
    head index frames

Plain MP4 does not play without its index, so the room and the spare frames each hold one too.
"""

import math

from vp9gpu._errors import OutputError
from vp9gpu._media.files import OutputFile
from vp9gpu._output.boxes import free_header, with_offsets_moved

#: Of an element that players pass over. No index is shorter.
_SKIP_BYTES = 16
_COPY_BYTES = 1 << 20


class IndexMove:
    """Of a file that ends at `end` without its index."""

    def __init__(self, file: OutputFile, end: int) -> None:
        self._file, self._end = file, end
        self._final_end: int | None = None
        self._writes: list[tuple[int, bytes]] = []

    def note(self, position: int, data: bytes) -> None:
        """Takes the muxer's writes: the frames in one run, the index, and its last touches."""
        if not self._writes and self._final_end in (None, position):
            self._final_end = position + len(data)
        else:
            self._writes.append((position, data))

    def run(self, *, is_mp4: bool) -> None:
        file, skip = self._file, free_header if is_mp4 else _void_header
        start, index, touches = self._rehearsed()
        size, final_end = self._end - start, self._end + len(index)
        is_moov = is_mp4 and index[4:8] == b"moov"
        playable_bytes = file.playable_bytes + len(index)

        room = with_offsets_moved(index, -len(index)) if is_moov else skip(len(index))
        self._put(self._end, room.ljust(len(index), b"\0"))  # A full disk stops the move here.
        spare = final_end + _SKIP_BYTES
        tail = with_offsets_moved(index, spare - start - len(index)) if is_moov else b""
        has_spare = self._add_spare(start, final_end, skip(_SKIP_BYTES + size + len(tail)), tail)
        file.playable_bytes = 0 if has_spare else math.inf
        if has_spare:
            self._put(start, skip(spare - start))
        self._copy(spare if has_spare else start, start + len(index), size)
        self._put(start + _SKIP_BYTES, index[_SKIP_BYTES:])
        self._put(start, index[:_SKIP_BYTES])
        if has_spare:
            file.truncate(final_end)
        file.playable_bytes = playable_bytes
        for position, data in touches:
            self._put(position, data)
            final_end = max(final_end, position + len(data))
        file.seek(final_end)

    def _rehearsed(self) -> tuple[int, bytes, list[tuple[int, bytes]]]:
        """Where the index goes, the index, and the writes outside it."""
        assert self._final_end is not None
        start = self._writes[0][0]
        index, touches = bytearray(self._final_end - self._end), []
        for position, data in self._writes:
            if 0 <= (place := position - start) < len(index):
                index[place : place + len(data)] = data
            else:
                touches.append((position, data))
        return start, bytes(index), touches

    def _add_spare(self, start: int, position: int, header: bytes, tail: bytes) -> bool:
        """Returns False where the disk has no room for it, or a kill would take the file along."""
        if self._file.size_on_disk() != position:  # Or the caller's own bytes follow.
            return False
        spare, size = position + len(header), self._end - start
        try:
            self._put(position, header)
            # Players would search an element that is cut short for frames.
            self._put(spare + size + len(tail) - 1, b"\0")
            self._copy(start, spare, size)
            self._put(spare + size, tail)
        except OutputError:
            self._file.truncate(position)
            return False
        return True

    def _copy(self, source: int, target: int, size: int) -> None:
        offsets = range(0, size, _COPY_BYTES)
        for offset in reversed(offsets) if source < target < source + size else offsets:
            data = self._file.read_at(source + offset, min(_COPY_BYTES, size - offset))
            self._put(target + offset, data)

    def _put(self, position: int, data: bytes) -> None:
        self._file.seek(position)
        self._file.write(data)


def _void_header(size: int) -> bytes:
    """Matroska's twin of `free_header`: an ID, a size of 8 bytes, and padding."""
    return (b"\xec\1" + (size - 9).to_bytes(7)).ljust(_SKIP_BYTES, b"\0")
