"""Following a container from element to element, to find where it breaks off.

FFmpeg searches for the next element that it can read, and tells nobody what it has passed over.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Generator
from functools import partial
from typing import TypeAlias

from vp9gpu._media import matroska

#: Yields the position and the size of what it must see next, and is sent those bytes. The
#: positions rise. It returns if the bytes are not what should stand there.
_Walk: TypeAlias = Generator[tuple[int, int], bytes, None]

_READ_BYTES = 16 << 10
_NEVER = (1 << 63, 1)
_FLV_TAG = re.compile(rb"[\x08\x09\x0f\x12](...)....\0\0\0", re.DOTALL)
_RIFF_ID = re.compile(rb"[\w ]{4}")
_RIFF_OF_FRAMES = re.compile(rb"RIFF|LIST....(movi|rec )", re.DOTALL)
_MXF_KEY = b"\x06\x0e\x2b\x34"
# The GUID of the file's properties, and 92 bytes from its start the size of each data packet.
_ASF_PACKET_SIZE = re.compile(rb"\xa1\xdc\xab\x8c.{88}(.{4})", re.DOTALL)
_ASF_DATA_HEAD_BYTES = 50
_ASF_PACKET_START = b"\x82\0\0"
_OGG_HEAD_BYTES = 27
_GIF_HEAD_BYTES = 13
# Video CDs put a few zeros between packs.
_MPEG_START_CODE = re.compile(rb"\0{2,24}\x01([\xb9-\xff])")
# A shorter hole shows in the counters of the packets around it, which FFmpeg checks.
_TS_STRIDE = 8


class Structure:
    """Of the container that starts with `head`. An unknown one never breaks."""

    def __init__(self, head: bytes) -> None:
        self._walk = _walk_for(head)
        self._position, self._size = next(self._walk)
        self._held = b""
        self._is_broken = False

    def follow(self, data: bytes, start: int) -> None:
        """Takes the input's next bytes, which lie at `start`."""
        data, start = self._held + data, start - len(self._held)
        while not self._is_broken and (offset := self._position - start) + self._size <= len(data):
            try:
                self._position, self._size = self._walk.send(data[offset : offset + self._size])
            except StopIteration:
                self._is_broken = True
        self._held = b"" if self._is_broken else data[self._position - start :]

    def read_to(self, end: int, read_at: Callable[[int, int], bytes]) -> None:
        """For an input that can seek, of which it reads only the parts that it needs."""
        while not self._is_broken and self._position < end:
            start = self._position + len(self._held)
            if not (data := read_at(start, _READ_BYTES)):
                return
            self.follow(data, start)

    def first_break(self, end: int) -> int | None:
        """A position before `end` where an element should start, and none does."""
        return self._position if self._is_broken and self._position < end else None

    def overruns(self, length: int) -> bool:
        """Once all of an input has been followed: whether its last element lacks its end."""
        return length < self._position < _NEVER[0]


def _matroska() -> _Walk:
    position = 0
    while found := matroska.element((yield position, matroska.HEAD_BYTES)):
        if found.id in (matroska.SEGMENT, matroska.CLUSTER):
            position += found.head_bytes
        elif found.id in matroska.OUTER_IDS and found.size is not None:
            position += found.head_bytes + found.size
        else:
            return


def _flv() -> _Walk:
    position = 13  # After the header and after each tag come four bytes.
    while tag := _FLV_TAG.match((yield position, 11)):
        position += tag.end() + int.from_bytes(tag[1]) + 4


def _avi() -> _Walk:
    position = 0
    while _RIFF_ID.match(chunk := (yield position, 12)):
        size = int.from_bytes(chunk[4:8], "little")
        position += 12 if _RIFF_OF_FRAMES.match(chunk) else 8 + size + size % 2


def _mxf() -> _Walk:
    position = 0
    while (head := (yield position, 25)).startswith(_MXF_KEY):
        length_bytes = head[16] - 0x80
        size = int.from_bytes(head[17 : 17 + length_bytes]) if length_bytes > 0 else head[16]
        position += 17 + max(length_bytes, 0) + size


def _asf(head: bytes) -> _Walk:
    """Its data packets are of one size, and nearly always start with error correction."""
    start = int.from_bytes(head[16:24], "little")
    data = yield start, _ASF_DATA_HEAD_BYTES + len(_ASF_PACKET_START)
    found = _ASF_PACKET_SIZE.search(head)
    if found and (size := int.from_bytes(found[1], "little")) and data.endswith(_ASF_PACKET_START):
        end = start + int.from_bytes(data[16:24], "little")
        first = start + _ASF_DATA_HEAD_BYTES
        for position in range(first, end if end > first else _NEVER[0], size):  # or a broadcast
            if (yield position, len(_ASF_PACKET_START)) != _ASF_PACKET_START:
                return
    yield _NEVER


def _ogg() -> _Walk:
    position = 0
    while (head := (yield position, _OGG_HEAD_BYTES)).startswith(b"OggS"):
        sizes = yield position + _OGG_HEAD_BYTES, head[-1]
        position += _OGG_HEAD_BYTES + len(sizes) + sum(sizes)


def _gif() -> _Walk:
    position = _GIF_HEAD_BYTES + _palette_bytes((yield 10, 1)[0])
    while (kind := (yield position, 1)) in (b"!", b","):
        # An extension has a label. A picture has a place, perhaps a palette, and a code size.
        position += 2 if kind == b"!" else 11 + _palette_bytes((yield position + 9, 1)[0])
        while size := (yield position, 1)[0]:
            position += 1 + size
        position += 1
    if kind == b";":
        yield _NEVER


def _palette_bytes(flags: int) -> int:
    return 3 * (2 << flags % 8) if flags & 0x80 else 0


def _programme_stream() -> _Walk:
    position = 0
    while code := _MPEG_START_CODE.match(head := (yield position, 40)):
        position += code.end()
        rest = head[code.end() :]
        if code[1] == b"\xba":  # A pack, of MPEG-2 or of MPEG-1.
            position += 10 + rest[9] % 8 if rest[0] >> 6 == 1 else 8
        elif code[1] != b"\xb9":  # Only the end code has no length.
            position += 2 + int.from_bytes(rest[:2])


def _transport_stream(position: int, packet_bytes: int) -> _Walk:
    while (yield position, 1) == b"G":
        position += _TS_STRIDE * packet_bytes


def _unknown() -> _Walk:
    yield _NEVER


def _walk_for(head: bytes) -> _Walk:
    walks: dict[bytes, Callable[[], _Walk]] = {
        rb"\x1a\x45\xdf\xa3": _matroska,
        rb"FLV\x01": _flv,
        rb"RIFF....AVI ": _avi,
        re.escape(_MXF_KEY): _mxf,
        rb"\x30\x26\xb2\x75": partial(_asf, head),
        rb"OggS": _ogg,
        rb"GIF8": _gif,
        rb"\0\0\x01\xba": _programme_stream,
        rb"(G.{187}){4}": partial(_transport_stream, 0, 188),
        rb"(.{4}G.{187}){4}": partial(_transport_stream, 4, 192),
    }
    found = (walk for signature, walk in walks.items() if re.match(signature, head, re.DOTALL))
    return next(found, _unknown)()
