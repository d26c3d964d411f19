"""Opening an input with FFmpeg, and reading its packets."""

from __future__ import annotations

import os
import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, cast

import av
from av.stream import Stream

from vp9gpu._config import MAX_SIZE
from vp9gpu._errors import InputError
from vp9gpu._input.integrity import HEAD_BYTES, TAIL_BYTES
from vp9gpu._input.structure import Structure
from vp9gpu._input.vorbis_times import VorbisTimes
from vp9gpu._media import playlists
from vp9gpu._media.files import InputFile, reason

DECODER_OPTIONS = {"max_pixels": str(MAX_SIZE * MAX_SIZE)}
# Before version 19, PyAV refuses a file whose tags are not UTF-8 unless told otherwise.
_LENIENT_TAGS: dict[str, Any] = (
    {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
)
# In these formats a stream can start anywhere. The search for such streams keeps no packets.
_OPEN_ENDED = ("mpeg", "mpegts", "flv")
_SEARCH_OPTIONS = {
    "probesize": str(256 << 20),
    "analyzeduration": str(24 * 3600 * av.time_base),
    "fflags": "+nobuffer",
    "scan_all_pmts": "1",
}
_MP4 = re.compile(rb"....ftyp(qt  |iso|mp4|M4V|3g|avc1|XAVC|MSNV)", re.DOTALL)
_ANIMATED_WEBP = re.compile(rb"RIFF....WEBPVP8X.*?ANIM", re.DOTALL)


def open_container(target: Any, options: dict[str, str]) -> av.container.InputContainer:
    options = options | DECODER_OPTIONS | {"pattern_type": "none"}
    opened = av.open(target, "r", options=options, **_LENIENT_TAGS)
    return cast(av.container.InputContainer, opened)


class Demuxer:
    def __init__(self, file: InputFile) -> None:
        self._file = file
        self.reader = Reader(file)
        self.head = self.reader.head
        self.missing_parts = playlists.missing_parts(file.path) if file.path else []
        try:
            self.container = self._open(self.reader, {})
        except av.FFmpegError as error:
            raise InputError(f"{file.name} {self._why_unreadable(error)}") from error
        self.observers: list[Callable[[av.Packet[Any]], None]] = []
        """Each is given every packet, as soon as it is read."""
        self._held: deque[av.Packet[Any]] = deque()
        self._failure: Exception | None = None
        self._vorbis_times = VorbisTimes(self.container)
        self._packets = self._read()

    def _open(self, reader: Reader, options: dict[str, str]) -> av.container.InputContainer:
        # With the prefix, a colon in a name is never taken for a protocol.
        is_plain = self._file.path is not None and self._file.descriptor is not None
        target: Any = f"file:{self._file.path}" if is_plain else reader
        return open_container(target, options)

    def _why_unreadable(self, error: av.FFmpegError) -> str:
        if self.missing_parts:
            return f"lacks its part {self.missing_parts[0]!r}"
        if playlists.is_playlist(self.head):
            return f"is a playlist that FFmpeg cannot read ({reason(error)}); {playlists.RULE}"
        if _MP4.match(self.head) and b"moov" not in self.head:
            return "is an MP4 without a readable index: it is cut short, or was never finished"
        return (
            f"is not video that FFmpeg can read ({reason(error)}); "
            "raw video needs its width and height"
        )

    @property
    def is_animated_webp(self) -> bool:
        return bool(_ANIMATED_WEBP.match(self.head))

    @contextmanager
    def late_streams(self) -> Iterator[Sequence[Stream]]:
        """Those of a file that start too late for `container`, which never gives their packets."""
        searched = None
        if self.container.format.name in _OPEN_ENDED and not self._file.is_stream:
            with suppress(av.FFmpegError):
                searched = self._open(Reader(self._file), _SEARCH_OPTIONS)
        if searched is None:
            yield ()
            return
        with searched:
            yield list(searched.streams)[len(self.container.streams) :]

    def has_met_late_audio(self) -> bool:
        """Whether audio has started in an input that had none. PyAV then lacks its stream."""
        try:
            self.container.streams.best("audio")
        except IndexError:
            return not self.container.streams.audio
        return False

    def _read(self, *, is_at_start: bool = True) -> Iterator[av.Packet[Any]]:
        # After the last packet, PyAV may look for a stream that started late, and not find it.
        with suppress(IndexError):
            for packet in self._vorbis_times.demux(is_at_start=is_at_start):
                if packet.size:
                    yield packet

    def read_ahead(self) -> bool:
        """Reads a packet for `packets` to give later. Returns False at the end."""
        try:
            packet = next(self._packets, None)
        except av.FFmpegError as error:
            self._failure, packet = error, None
        if packet is None:
            return False
        for observer in self.observers:
            observer(packet)
        self._held.append(packet)
        return True

    def packets(self) -> Iterator[av.Packet[Any]]:
        """Of every stream. Raises `EOFError` if the input ends inside one."""
        damaged = None
        while self._held or self.read_ahead():
            packet = self._held.popleft()
            if damaged is not None:  # It was not the last one, so let the decoder conceal it.
                yield damaged
            damaged = packet if packet.is_corrupt else None
            if damaged is None:
                yield packet
        if self._failure is not None or damaged is not None:
            raise self._failure or EOFError

    def close(self) -> None:
        """Also drops the packets, which would keep their stream's decoder and its threads."""
        self.container.close()
        self._held.clear()
        self._packets, self._failure = iter(()), None

    def seek(self, pts: int, stream: Stream) -> None:
        """Ends the work of the observers."""
        self.container.seek(pts, stream=stream)
        self.observers.clear()
        self._held.clear()
        self._packets, self._failure = self._read(is_at_start=False), None


class Reader:
    """An input as PyAV reads it. Not for the main thread, as PyAV swallows interrupts here.

    Several can take turns on one file, each from its own position.
    """

    def __init__(self, file: InputFile) -> None:
        self._file = file
        self._position = 0
        self._tail = b""
        self.name = file.name
        self.length = None if file.is_live else file.seek(0, os.SEEK_END)
        self.head = file.peek(HEAD_BYTES) if file.is_live else self.read_at(0, HEAD_BYTES)
        self._structure = Structure(self.head)

    def seekable(self) -> bool:
        return self._file.seekable()

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self.length or 0)[whence]
        return self._position

    def read(self, size: int) -> bytes:
        if self.seekable():
            data = self.read_at(self._position, size)
        else:
            data = self._file.read(size)
            self._tail = (self._tail + data[-TAIL_BYTES:])[-TAIL_BYTES:]
            self._structure.follow(data, self._position)
        self._position += len(data)
        if not data and self.length is None:
            self.length = self._position
        return data

    def read_at(self, position: int, size: int) -> bytes:
        if self._file.tell() != position:
            self._file.seek(position)
        return self._file.take(size)

    def first_break(self, end: int) -> int | None:
        """A position before `end` at which the container does not go on as it should."""
        if self.seekable():
            self._structure.read_to(end, self.read_at)
        return self._structure.first_break(end)

    def ends_inside_an_element(self) -> bool:
        length = self.length or 0
        return self.first_break(length) is None and self._structure.overruns(length)

    def tail(self) -> bytes:
        """The last bytes, once the input has ended."""
        if self.seekable():
            return self.read_at(max((self.length or 0) - TAIL_BYTES, 0), TAIL_BYTES)
        return self._tail
