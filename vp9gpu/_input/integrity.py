"""Holding the packets of an input against its own index and length.

FFmpeg ends a file that was cut between two packets without a word, and steps over holes.
"""

from __future__ import annotations

import bisect
import re
import struct
from array import array
from fractions import Fraction
from typing import Any, NamedTuple, Protocol

import av

from vp9gpu._media import matroska
from vp9gpu._media.video import DEFAULT_FPS

#: The header's facts that are read here lie within so many bytes.
HEAD_BYTES = 1024
#: A download that was given its full size first ends in zeros. So does a little padding.
TAIL_BYTES = 256
_MOST_PADDING_BYTES = 64 << 10
_DURATION_SLACK_SECONDS = 0.25

_MATROSKA_SEGMENT = re.compile(rb"\x1a\x45\xdf\xa3.{,120}?(?=\x18\x53\x80\x67)", re.DOTALL)
_AVI = re.compile(rb"RIFF(.{4})AVI ", re.DOTALL)
_FLV = re.compile(rb"FLV\x01.*?\0\x08filesize\0(.{8})", re.DOTALL)
# After the GUID of the file's properties come their size and the file's ID. The flag of a
# broadcast, whose size is not valid, comes 40 bytes after that size.
_ASF = re.compile(rb"\x30\x26\xb2\x75.*?\xa1\xdc\xab\x8c.{36}(.{8}).{40}(.)", re.DOTALL)
# The header's partition states where the footer starts.
_MXF = re.compile(
    rb"\x06\x0e\x2b\x34.{9}\x02..(?:[\0-\x7f]|\x83...|\x88.{8}).{24}(.{8})", re.DOTALL
)
_IVF = re.compile(rb"DKIF.{20}(?!\xff{4})(.{4})", re.DOTALL)


class Bytes(Protocol):
    length: int | None
    """Of a pipe, known only at its end."""

    def seekable(self) -> bool: ...

    def first_break(self, end: int) -> int | None: ...

    def ends_inside_an_element(self) -> bool: ...

    def tail(self) -> bytes: ...


class Hole(NamedTuple):
    frame: int
    """The first that is missing, from 1."""
    pts: int
    """Of the last frame before it."""


class Integrity:
    """Give it every packet from the input's start."""

    def __init__(self, data: Bytes, head: bytes, video: av.VideoStream) -> None:
        self._data, self._video = data, video
        self._container = container = video.container
        assert isinstance(container, av.container.InputContainer)
        self._format = container.format.name
        self._seconds = container.duration and container.duration / av.time_base
        self._stated_bytes = _length_in_header(head)
        self._stated_frames = int.from_bytes(ivf[1], "little") if (ivf := _IVF.match(head)) else 0
        self._indexed = len(video.index_entries) if self._format == "avi" and data.seekable() else 0
        self._positions, self._times, self._sizes = array("q"), array("q"), array("q")
        self._hole_in_pipe: Hole | None = None
        self._frames = self._end_byte = self._position = 0
        self._ends: dict[int, tuple[int, int]] = {}  # each stream's latest pts, and its duration

    @property
    def states_its_length(self) -> bool:
        return bool(self._stated_bytes or self._stated_frames) or "mp4" in self._format

    def note(self, packet: av.Packet[Any]) -> None:
        index, position, pts = packet.stream_index, packet.pos or 0, packet.pts or packet.dts or 0
        self._end_byte = max(self._end_byte, position + packet.size)
        if index == self._video.index:
            self._position = max(self._position, position)  # Not every packet knows its own.
            self._note_frame(pts, packet.size)
        own = (pts, packet.duration or 0)
        self._ends[index] = max(self._ends.get(index, own), own)

    def _note_frame(self, pts: int, size: int) -> None:
        """Of a pipe, which may never end, only the first hole is kept."""
        self._frames += 1
        if self._data.seekable():
            self._positions.append(self._position)
            self._times.append(pts)
            self._sizes.append(size)
        elif not self._hole_in_pipe and self._data.first_break(self._position) is not None:
            self._hole_in_pipe = Hole(self._frames, self._ends.get(self._video.index, (0,))[0])

    def _is_short(self) -> bool:
        """Whether the input has fewer bytes than it says."""
        length = self._data.length
        return length is not None and length < max(self._stated_bytes, self._length_in_index())

    def _length_in_index(self) -> int:
        if "mp4" not in self._format:
            return 0
        indices = (stream.index_entries for stream in self._container.streams)
        lasts = (entries[len(entries) - 1] for entries in indices if len(entries))
        return max((last.pos + last.size for last in lasts), default=0)

    def is_cut(self, fps: Fraction | None) -> bool:
        """Once the packets have ended: whether they did so too soon."""
        if self._is_short():
            return True
        frame_seconds = float(1 / (fps or DEFAULT_FPS))
        missing = (self._seconds or 0) - self._seconds_read(frame_seconds)
        ends_early = missing > frame_seconds / 2
        if self._stated_frames:  # Some muxers state the duration there.
            return self._frames < self._stated_frames and ends_early
        if ends_early and (self._data.first_break(self._stated_bytes) or 0) > self._position:
            return True  # A break before the last frame is a hole.
        if not self.ends_in_zeros() or ("mp4" in self._format and self._video.frames):
            return False
        if self._stated_bytes:
            return missing > _DURATION_SLACK_SECONDS
        # FFmpeg finds such a file's duration from the packets that are left.
        length = self._data.length or 0
        return length - self._end_byte > min(_MOST_PADDING_BYTES, length // 10)

    def lacks_its_end(self) -> bool:
        """For an input that states no length. A transport stream is made to be cut anywhere."""
        if self._format == "gif" and self._data.first_break(self._data.length or 0) is not None:
            return True
        return self._format != "mpegts" and self._data.ends_inside_an_element()

    def _seconds_read(self, frame_seconds: float) -> float:
        ends = [0.0]
        for index, (pts, duration) in self._ends.items():
            tick = float(self._container.streams[index].time_base or 0)
            least = frame_seconds if index == self._video.index else 0
            ends.append(pts * tick + max(duration * tick, least))
        return max(ends)

    def ends_in_zeros(self) -> bool:
        """After its last packet."""
        unread = (self._data.length or 0) - self._end_byte
        return unread >= TAIL_BYTES and self._data.tail() == bytes(TAIL_BYTES)

    def first_hole(self, skip: int, frames: int | None) -> Hole | None:
        """Where packets are missing after the skipped ones, up to `frames` or the end."""
        if frames is None and self._format == "avi" and self._frames >= self._video.frames > 0:
            return None
        count = self._frames if frames is None else min(frames, self._frames)
        if not self._data.seekable():
            hole = self._hole_in_pipe
            return hole if hole and skip < hole.frame <= count else None
        before = count
        if self._indexed and (frames is not None or count < self._indexed):
            listed = zip(self._video.index_entries, self._sizes[:count], strict=False)
            wrong = (n for n, (entry, size) in enumerate(listed) if entry.size != size)
            before = next(wrong, count)
        elif count and (position := self._data.first_break(self._positions[count - 1])) is not None:
            before = bisect.bisect(self._positions, position)
        if not skip <= before < count:
            return None
        return Hole(before + 1, max(self._times[:before], default=0))


def _length_in_header(head: bytes) -> int:
    """In bytes, or 0 if the header does not tell, as when it was written to a pipe."""
    if found := _MATROSKA_SEGMENT.match(head):
        segment = matroska.element(head[found.end() :])
        return found.end() + segment.head_bytes + segment.size if segment and segment.size else 0
    if (riff := _AVI.match(head)) and riff[1] != b"\xff" * 4:
        return riff.end(1) + int.from_bytes(riff[1], "little")
    if (flv := _FLV.match(head)) and 0 < (size := struct.unpack(">d", flv[1])[0]) < 2**63:
        return int(size)
    if (asf := _ASF.match(head)) and not asf[2][0] & 1:
        return int.from_bytes(asf[1], "little")
    return int.from_bytes(mxf[1]) if (mxf := _MXF.match(head)) else 0
