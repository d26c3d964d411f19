"""Cutting a long input into chunks that can be encoded in any order, on any machine."""

import bisect
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

from vp9gpu._batch.seeking import SeekingSource, Stamp
from vp9gpu._config import Config, is_steered
from vp9gpu._media.video import Span
from vp9gpu._session.options import Opened

#: Before its own frames, a live chunk codes this much of the one before and discards the packets.
#: Rate control then knows the scene at the chunk's key frame, as it would in one piece.
WARM_UP_SECONDS = Fraction(1, 2)
_SEEK_ATTEMPTS = 3


@dataclass(frozen=True)
class Chunk:
    """Frames are counted from the first that the job encodes."""

    start: int
    """The first frame of the warm-up."""
    key: int
    """The first frame that is kept."""
    span: Span
    """How to open the input."""
    stamps: Sequence[Stamp] = ()
    """Of a compressed input: every frame from `start` on."""
    entries: Sequence[int] = ()
    """Of a compressed input: the key frames to seek to, the nearest first."""
    ends_input: bool = False


def chunk_frames(seconds: float, config: Config) -> int:
    """A whole number of key-frame intervals, where one fits, so that chunks add no key frames."""
    frames = max(round(seconds * config.fps), 1)
    interval = config.keyframe_max_distance
    return round(frames / interval) * interval if interval and interval < frames else frames


def cut(opened: Opened, span: Span, seconds: float) -> list[Chunk]:
    """Raises `InputError` with the reason, if the input cannot be cut."""
    video, config = opened.video, opened.config
    length = chunk_frames(seconds, config)
    if not isinstance(video, SeekingSource):
        total = video.info.frames or 0
        # The last chunk reads on to the end, where a file may turn out to be cut short.
        return [
            Chunk(
                start, key, Span(span.skip + start, span.skip + end if end < total else span.limit)
            )
            for start, key, end in _bounds(total, length, config)
        ]
    timeline = video.timeline(config)
    chunks = []
    for start, key, end in _bounds(len(timeline.stamps), length, config):
        stamps = timeline.stamps[start:end]
        passed = bisect.bisect_right(timeline.key_pts, stamps[0].source_pts)
        entries = timeline.key_pts[max(passed - _SEEK_ATTEMPTS, 0) : passed][::-1]
        ends_input = timeline.is_whole and end == len(timeline.stamps)
        opening = Span(span.skip)  # The stream's description comes from the job's first frame.
        chunks.append(Chunk(start, key, opening, stamps, entries if passed > 1 else (), ends_input))
    return chunks


def _bounds(total: int, length: int, config: Config) -> list[tuple[int, int, int]]:
    needs_warm_up = is_steered(config) and not config.lookahead
    warm_up = min(round(WARM_UP_SECONDS * config.fps), length) if needs_warm_up else 0
    return [
        (max(key - warm_up, 0), key, min(key + length, total)) for key in range(0, total, length)
    ]
