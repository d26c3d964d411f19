"""Matroska's elements, and the facts of a stream that FFmpeg tells only by writing them there."""

from __future__ import annotations

import io
from contextlib import suppress
from typing import NamedTuple

import av
from av.stream import Stream

SEGMENT, CLUSTER = 0x18538067, 0x1F43B675
TRACKS, TRACK_ENTRY, VIDEO, COLOUR = 0x1654AE6B, 0xAE, 0xE0, 0x55B0
CODEC_DELAY = 0x56AA
CROP = (0x54CC, 0x54BB, 0x54DD, 0x54AA)  # left, top, right and bottom
_SITING = (0x55B7, 0x55B8)  # across and down: 1 is on the first luma sample, and 2 half-way
_SITING_NAMES = {(1, 2): "left", (2, 2): "center", (1, 1): "topleft", (2, 1): "top"}
#: An element's ID and size take at most this.
HEAD_BYTES = 12
_WAY_TO_A_TRACKS_FACTS = (SEGMENT, TRACKS, TRACK_ENTRY, VIDEO, COLOUR)
#: All that may stand in a file, a segment or a cluster.
OUTER_IDS = frozenset(
    {0x1A45DFA3, 0x114D9B74, 0x1549A966, 0x1654AE6B, 0x1C53BB6B, 0x1941A469, 0x1043A770, 0x1254C367}
    | {0xE7, 0xA7, 0xAB, 0xA3, 0xA0, 0xAF, 0x5854, 0xEC, 0xBF}
)


class Element(NamedTuple):
    id: int
    head_bytes: int
    size: int | None
    """Of its content. A muxer that cannot seek leaves it unknown."""


def element(head: bytes) -> Element | None:
    """The one that starts with these bytes, if any can."""
    id_bytes = 9 - head[0].bit_length() if head else 0
    if not 0 < id_bytes <= 4 or len(head) <= id_bytes:
        return None
    size_bytes = 9 - head[id_bytes].bit_length()
    end, unknown = id_bytes + size_bytes, (1 << 7 * size_bytes) - 1
    if size_bytes > 8 or len(head) < end:
        return None
    size = int.from_bytes(head[id_bytes:end]) & unknown
    return Element(int.from_bytes(head[:id_bytes]), end, None if size == unknown else size)


def track_numbers(stream: Stream) -> dict[int, int]:
    """By ID, the numbers in the header that FFmpeg writes for a copy of the stream.

    PyAV has no other way to a stream's crop, chroma siting or codec delay. It is empty for a
    codec that Matroska cannot hold.
    """
    file = io.BytesIO()
    with suppress(av.FFmpegError, ValueError), av.open(file, "w", "matroska") as trial:
        trial.add_stream_from_template(stream, opaque=True)
        trial.start_encoding()
    data, position, numbers = file.getvalue(), 0, {}
    while found := element(data[position : position + HEAD_BYTES]):
        position += found.head_bytes
        if found.id not in _WAY_TO_A_TRACKS_FACTS and found.size:
            if found.size <= 8:
                numbers[found.id] = int.from_bytes(data[position : position + found.size])
            position += found.size
    return numbers


def chroma_siting(numbers: dict[int, int]) -> str:
    """FFmpeg's name for it, from a track's numbers."""
    across, down = (numbers.get(each, 0) for each in _SITING)
    return _SITING_NAMES.get((across, down), "unspecified")
