"""What the caller wants changed of an input: its start and end, its pictures, and its tracks."""

import math
import re
from dataclasses import dataclass
from datetime import timedelta
from fractions import Fraction
from numbers import Integral, Real

from vp9gpu._errors import ConfigError, InputError
from vp9gpu._input import filter_syntax
from vp9gpu._media.video import DEFAULT_FPS, Span

_TIME = re.compile(r"(?:(?:(\d{1,6}):(?=[0-5]?\d:))?(\d{1,6}):(?=[0-5]?\d\b))?(\d{1,9}(?:\.\d+)?)")
#: Many containers round times to milliseconds, and so do people.
ROUNDING_SECONDS = Fraction(1, 2000)


@dataclass(frozen=True)
class Edits:
    start: Fraction = Fraction(0)
    end: Fraction | None = None
    filters: str | None = None
    fps: Fraction | None = None
    """The rate that the caller gives the input."""
    audio_track: int | str | None = None
    subtitles: bool = False
    chapters: bool = False

    @property
    def trims(self) -> bool:
        return bool(self.start or self.end)

    def nothing_left(self, name: str) -> InputError:
        end = "on" if self.end is None else f"to {float(self.end):g} s"
        return InputError(f"{name} has no frame to encode from {float(self.start):g} s {end}")

    def in_frames(self, name: str, span: Span, fps: Fraction | None, total: int | None) -> Span:
        """Of evenly timed frames, those to encode. `span` counts from the start."""
        if not self.trims:
            return span

        def frames_before(seconds: Fraction) -> int:
            return math.ceil((seconds - ROUNDING_SECONDS) * (fps or self.fps or DEFAULT_FPS))

        first = max(frames_before(self.start), 0)
        limits = [] if span.limit is None else [first + span.limit]
        limits += [] if self.end is None else [frames_before(self.end)]
        if first + span.skip >= min(*limits, math.inf, math.inf if total is None else total):
            raise self.nothing_left(name)
        return Span(first + span.skip, min(limits, default=None))


def checked_times(start: object, end: object) -> tuple[Fraction, Fraction | None]:
    first = Fraction(0) if start is None else _seconds("start", start)
    last = None if end is None else _seconds("end", end)
    if last is not None and last <= first:
        raise ConfigError(f"end is {end!r}, but must be after the start, {start or 0}")
    return first, last


def _seconds(name: str, value: object) -> Fraction:
    number = value.total_seconds() if isinstance(value, timedelta) else value
    if isinstance(number, str) and (match := _TIME.fullmatch(number)):
        return int(match[1] or 0) * 3600 + int(match[2] or 0) * 60 + Fraction(match[3])
    if isinstance(number, Real) and not isinstance(number, bool) and 0 <= float(number) < 1e9:
        return Fraction(str(number))
    raise ConfigError(f"{name} is {value!r}, but must be a time such as 80.5, 1:05 or 1:02:03.5")


def checked_filters(filters: object) -> str | None:
    if filters is None:
        return None
    if not isinstance(filters, str):
        raise ConfigError(f"filters is {filters!r}, but must be a filter graph, such as 'hflip'")
    filter_syntax.parse(filters)
    return filters


def checked_audio_track(track: object) -> int | str | None:
    if track is None:
        return None
    if isinstance(track, Integral) and not isinstance(track, bool) and int(track) >= 1:
        return int(track)
    if isinstance(track, str) and re.fullmatch(r"[A-Za-z]{2,3}", track):
        return track.lower()
    raise ConfigError(
        f"audio_track is {track!r}, but must be a number from 1, a language such as eng, or all"
    )
