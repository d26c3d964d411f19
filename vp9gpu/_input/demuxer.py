"""Opening an input with FFmpeg, and reading its packets up to an end that can be trusted."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from typing import Any, cast

import av

from vp9gpu._config import MAX_SIZE
from vp9gpu._errors import InputError
from vp9gpu._media.files import InputFile, reason

DECODER_OPTIONS = {"max_pixels": str(MAX_SIZE * MAX_SIZE)}
# Before version 19, PyAV refuses a file whose tags are not UTF-8 unless told otherwise.
_LENIENT_TAGS: dict[str, Any] = (
    {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
)
_HEAD_BYTES = 128
_MATROSKA_SEGMENT = re.compile(rb"\x1a\x45\xdf\xa3.*?\x18\x53\x80\x67\x01(.{7})", re.DOTALL)
_AVI = re.compile(rb"RIFF(.{4})AVI ", re.DOTALL)


class Demuxer:
    """FFmpeg ends a file that was cut between two packets without a word, so this measures it."""

    def __init__(self, file: InputFile) -> None:
        self._reader = _Reader(file)
        self._stated_length = _length_in_header(file.peek(_HEAD_BYTES))
        # With the prefix, a colon in a name is never taken for a protocol.
        is_plain = file.path is not None and file.descriptor is not None
        target: Any = f"file:{file.path}" if is_plain else self._reader
        options = DECODER_OPTIONS | {"pattern_type": "none"}
        try:
            opened = av.open(target, "r", options=options, **_LENIENT_TAGS)
        except av.FFmpegError as error:
            raise InputError(
                f"{file.name} is not video that FFmpeg can read ({reason(error)}); "
                "raw video needs its width and height"
            ) from error
        self.container = cast(av.container.InputContainer, opened)

    @property
    def is_cut(self) -> bool:
        """Whether the input is shorter than it says. Of a pipe, that is known only at its end."""
        length = self._reader.length
        return length is not None and length < max(self._stated_length, self._length_in_index())

    def _length_in_index(self) -> int:
        if "mp4" not in self.container.format.name:
            return 0
        indices = (stream.index_entries for stream in self.container.streams)
        lasts = (entries[len(entries) - 1] for entries in indices if len(entries))
        return max((last.pos + last.size for last in lasts), default=0)

    def packets(self) -> Iterator[av.Packet[Any]]:
        """Of every stream. Raises `EOFError` at the end of an input that was cut short."""
        damaged = None
        for packet in self.container.demux():
            if not packet.size:
                continue
            if damaged is not None:  # It was not the last one, so let the decoder conceal it.
                yield damaged
            damaged = packet if packet.is_corrupt else None
            if damaged is None:
                yield packet
        if damaged is not None or self.is_cut:
            raise EOFError


def _length_in_header(head: bytes) -> int:
    """In bytes, or 0 if the header does not tell, as when it was written to a pipe."""
    if (segment := _MATROSKA_SEGMENT.match(head)) and segment[1] != b"\xff" * 7:
        return segment.end() + int.from_bytes(segment[1])
    if (riff := _AVI.match(head)) and riff[1] != b"\xff" * 4:
        return riff.end(1) + int.from_bytes(riff[1], "little")
    return 0


class _Reader:
    """An input as PyAV reads it. Not for the main thread, as PyAV swallows interrupts here."""

    def __init__(self, file: InputFile) -> None:
        self._file = file
        self._count = 0
        self.name, self.seekable = file.name, file.seekable
        self.seek, self.tell = file.seek, file.tell
        self.length: int | None = None
        if not file.is_live:
            self.length = file.seek(0, os.SEEK_END)
            file.seek(0)

    def read(self, size: int) -> bytes:
        data = self._file.read(size)
        self._count += len(data)
        if not data and self.length is None:
            self.length = self._count
        return data
