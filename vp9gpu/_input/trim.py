"""Finding a start and an end in a compressed input, with as little decoding as can be."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from typing import Any

import av

from vp9gpu._input.decoder import fraction
from vp9gpu._input.demuxer import Demuxer
from vp9gpu._input.edits import ROUNDING_SECONDS, Edits
from vp9gpu._input.jumps import Jumps
from vp9gpu._media.video import DEFAULT_FPS

# Others have no index, or times that may start again. Their packets are read, but not decoded.
_SEEKABLE = ("mp4", "matroska")
# Sound, and a subtitle that is still showing, lie before the start in the file.
_SEEK_MARGIN_SECONDS = 10
#: An audio decoder settles in this time.
_PRE_ROLL_SECONDS = 0.5
# AVI's packets tell only when they are decoded.
_AVI_REORDERING_SECONDS = 1


class Trim:
    """Times count from the input's start, and go on where its timestamps start again."""

    def __init__(self, edits: Edits, demuxer: Demuxer, video: av.VideoStream) -> None:
        self._edits, self._demuxer, self._video = edits, demuxer, video
        self._format = demuxer.container.format.name
        self._tick = fraction(video.time_base) or Fraction(0)
        zero = Fraction(demuxer.container.start_time or 0, av.time_base)
        # Before 0 lies what the input hides, unless its pictures start there too.
        self._zero = max(zero, min((video.start_time or 0) * self._tick, Fraction(0)))
        self._step = 1 / (edits.fps or fraction(video.guessed_rate) or DEFAULT_FPS)
        self._next = self._now = Fraction(0)
        self.passed = 0
        """The video packets that were read, and not decoded."""

    @property
    def start(self) -> Fraction:
        """By the input's timestamps."""
        return self._zero + self._edits.start

    def seek(self) -> None:
        """Before any packet is read."""
        is_indexed = any(name in self._format for name in _SEEKABLE)
        is_far = self._edits.start > _SEEK_MARGIN_SECONDS
        if is_indexed and is_far and self._demuxer.reader.seekable():
            pts = math.floor((self.start - _SEEK_MARGIN_SECONDS) / self._tick)
            with suppress(av.FFmpegError):
                self._demuxer.seek(pts, self._video)

    def from_key_frame(self, packets: Iterator[av.Packet[Any]]) -> Iterator[av.Packet[Any]]:
        """Drops the video before the last key frame that is no later than the start."""
        is_avi, jumps = self._format == "avi", Jumps(self._format)
        start = float(self.start) - is_avi * _AVI_REORDERING_SECONDS
        held: list[av.Packet[Any]] = []
        last = None
        for packet in packets:
            held.append(packet)
            if packet.stream_index != self._video.index:
                continue
            if (pts := packet.dts if is_avi else packet.pts) is None:
                break
            seconds = float(pts * self._tick)
            decoded = seconds if packet.dts is None else float(packet.dts * self._tick)
            if seconds > start or (last is not None and jumps.is_jump(last, decoded)):
                break
            last = None if packet.dts is None else decoded
            if packet.is_keyframe:
                self.passed += sum(p.stream_index == packet.stream_index for p in held) - 1
                held = [each for each in held[:-1] if self._is_needed(each)] + [packet]
        yield from held
        yield from packets

    def _is_needed(self, packet: av.Packet[Any]) -> bool:
        if packet.stream_index == self._video.index or packet.pts is None:
            return False
        end = (packet.pts + (packet.duration or 0)) * float(packet.time_base)
        return end > self.start - _PRE_ROLL_SECONDS

    def follow(self, frame: av.VideoFrame, restarts: bool) -> None:
        """Give it each frame once, in order."""
        if restarts:
            self._zero = (frame.pts or 0) * self._tick - self._next
        self._now = self._next if frame.pts is None else frame.pts * self._tick - self._zero
        is_timed = frame.pts is not None and frame.duration
        self._next = self._now + (frame.duration * self._tick if is_timed else self._step)

    @property
    def lateness(self) -> Fraction:
        """The seconds from the start to the latest frame."""
        return self._now - self._edits.start

    @property
    def has_started(self) -> bool:
        return not self._edits.start or self.lateness >= -ROUNDING_SECONDS

    @property
    def has_ended(self) -> bool:
        return self._edits.end is not None and self._now >= self._edits.end - ROUNDING_SECONDS

    def seconds(self) -> Fraction | None:
        """About how long the part is."""
        total = self._demuxer.container.duration
        ends = [self._edits.end, total and Fraction(total, av.time_base)]
        end = min(filter(None, ends), default=None)
        return None if end is None else max(end - self._edits.start, Fraction(0))
