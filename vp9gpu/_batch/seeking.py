"""Starting in the middle of a compressed input, without decoding what comes before."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple, cast

import av

from vp9gpu._config import Config
from vp9gpu._errors import InputError
from vp9gpu._input.decoded import MAX_REORDERING, DecodedSource
from vp9gpu._input.demuxer import Demuxer
from vp9gpu._input.integrity import Integrity
from vp9gpu._media.files import reason
from vp9gpu._media.video import Span


class Stamp(NamedTuple):
    """A frame's time in the input, and its time and duration in the output."""

    source_pts: int
    pts: int
    duration: int | None


@dataclass(frozen=True)
class Timeline:
    """The frames to encode, as the input's packets list them."""

    stamps: list[Stamp]
    key_pts: list[int]
    """The input's key frames, in its own time."""
    is_whole: bool
    """Whether the stamps go on to the input's end."""


class SeekingSource(DecodedSource):
    """Where packets and frames do not match one to one, its methods raise `InputError`."""

    _entry_limit: int | None = None
    _is_chunk = False

    def _packets_of(self, indices: Collection[int]) -> Iterator[av.Packet[Any]]:
        """Some streams from their start, through a reader of its own. Raises if any are missing."""
        try:
            with closing(Demuxer(self._file)) as demuxer:
                video = demuxer.container.streams[self._video.index]
                integrity = Integrity(demuxer.reader, demuxer.head, cast(av.VideoStream, video))
                demuxer.observers.append(integrity.note)
                yield from (p for p in demuxer.packets() if p.stream_index in indices)
                if integrity.is_cut(self.info.fps):
                    raise EOFError
                if integrity.first_hole(0, None):
                    raise InputError(f"{self._file.name} is damaged")
        except EOFError:
            raise InputError(f"{self._file.name} is cut short") from None
        except av.FFmpegError as error:
            raise self._file.error(error) from error

    def timeline(self, config: Config) -> Timeline:
        """Reads every video packet, and decodes none."""
        name, start = self._file.name, self._first.pts
        if start is None or self._container.format.name == "avi":
            raise InputError(f"{name} has no timestamps to seek by")
        stored, keys = [], []
        for packet in self._packets_of([self._video.index]):
            if packet.pts is None or packet.is_corrupt:
                raise InputError(f"{name} has a frame that is damaged or has no timestamp")
            if packet.is_keyframe:
                keys.append(packet.pts)
            if not packet.is_discard:
                stored.append((packet.pts, self._true_duration(packet.duration) or 0))
        shown = sorted(stored)
        if any(a[0] == b[0] for a, b in itertools.pairwise(shown)) or any(
            early > late for early, late in zip(stored, shown[MAX_REORDERING:], strict=False)
        ):
            raise InputError(f"{name} has timestamps that repeat or jump back")
        pairs = itertools.pairwise(float(self._seconds(pts)) for pts, _ in shown)
        if self._skipped_jumps or any(self._jumps.is_jump(*pair) for pair in pairs):
            raise InputError(f"{name} has timestamps that jump")
        shown = [entry for entry in shown if entry[0] >= start]
        retimer = self._retimer(config)
        stamps = [
            Stamp(pts, *retimer.place(pts, ticks)) for pts, ticks in shown[: self._span.length]
        ]
        return Timeline(stamps, sorted(keys), len(stamps) == len(shown))

    def narrow(self, stamps: Sequence[Stamp], entries: Sequence[int]) -> None:
        """Makes `frames` yield just these frames.

        `entries` are times to seek to, the best first: some formats land after the time asked for.
        Without any, decoding goes on from where it is.
        """
        start, self._is_chunk = stamps[0].source_pts, True
        frames: Iterator[av.VideoFrame] = itertools.chain([self._first], self._decoded)
        if entries:
            frames = self._decode_from(entries, start)
        frames = itertools.dropwhile(lambda f: f.pts is not None and f.pts < start, frames)
        self._decoded = self._checked(frames, stamps)
        self._first = next(self._decoded)
        self._span = Span(0, len(stamps))

    def _decode_from(self, entries: Sequence[int], start: int) -> Iterator[av.VideoFrame]:
        self._entry_limit = start
        for entry in entries:
            try:
                self._demuxer.seek(entry, self._video)
            except av.FFmpegError as error:
                raise InputError(f"cannot seek in {self._file.name}: {reason(error)}") from error
            self._decoder.restart()
            frames = self._decode()
            if (first := next(frames, None)) is not None:
                return itertools.chain([first], frames)
        raise InputError(f"seeking in {self._file.name} does not find its key frames")

    def _demux(self) -> Iterator[av.Packet[Any]]:
        """After a seek: from the first key frame on, or nothing if that comes too late."""
        packets = super()._demux()
        if self._entry_limit is not None:
            index = self._video.index
            key = next((p for p in packets if p.stream_index == index and p.is_keyframe), None)
            if key is None or key.pts is None or key.pts > self._entry_limit:
                return
            yield key
        yield from packets

    def _finish(self, limit: int | None, seconds: Fraction) -> None:
        """A chunk has been held against its stamps, and those against the input's length."""
        if not self._is_chunk:
            super()._finish(limit, seconds)

    def _checked(
        self, frames: Iterator[av.VideoFrame], stamps: Sequence[Stamp]
    ) -> Iterator[av.VideoFrame]:
        for stamp in stamps:
            frame = next(frames, None)
            if frame is None or frame.pts != stamp.source_pts:
                raise InputError(f"{self._file.name} decodes to other frames than its packets list")
            yield frame

    def audio(self, config: Config) -> Iterator[av.Packet[Any]]:
        """The audio and the subtitles alone, in the output's time."""
        tracks = self._tracks
        if tracks.streams:
            retimer = self._retimer(config)
            tracks.begin(lambda: self._soundtrack(retimer))
            for waiting in tracks.waiting.values():
                waiting.clear()
            for packet in self._packets_of(tracks.waiting):
                tracks.waiting[packet.stream_index].append(packet)
                yield from tracks.take(retimer.origin, is_last=True)
