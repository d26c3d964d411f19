"""An input's frame rate, from its timestamps. What its header states is often a guess."""

from __future__ import annotations

import itertools
import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import av

from vp9gpu._input.timestamps import TOLERANCE_SECONDS

# The packets that are measured wait in memory.
_FILE_FRAMES = 2000
_MOST_BYTES = 64 << 20
# FFmpeg has read about this much of a pipe already, if it had to guess the rate.
_PIPE_FRAMES = 32
_PIPE_SECONDS = 5
# A header that states more is likely to name its clock.
_FASTEST_CREDIBLE = 240
# The rate is that of runs of frames, which evens out jitter and bursts. A run is idle, and does
# not count, if it takes over twice as long as the quickest tenth.
_RUN_FRAMES = 16
_IDLE_FACTOR = 2
_REGULAR_SHARE = 0.8
_NEAR = 0.02


@dataclass(frozen=True)
class FrameRate:
    fps: Fraction | None
    is_even: bool = True
    """Whether every frame lies where that rate puts it."""
    guesses: tuple[Fraction, ...] = ()
    """The header's rates that have turned out wrong."""

    def is_guess(self, seconds: Fraction) -> bool:
        """Whether FFmpeg has made up a frame's duration, or some muxer before it."""
        if self.fps is None or (self.is_even and not self.guesses):
            return False
        return seconds * self.fps < 0.5 or any(
            abs(seconds - 1 / guess) <= TOLERANCE_SECONDS for guess in self.guesses
        )


class Survey:
    """Collects the times of a stream's first packets, after those that are skipped."""

    def __init__(self, stream: av.VideoStream, skip: int, *, is_live: bool) -> None:
        self._stream = stream
        self._to_skip = skip
        self._is_live = is_live
        self._is_vp8 = stream.codec_context.name == "vp8"
        self._tick = float(stream.time_base or 0)
        self._stated = [
            Fraction(rate.numerator, rate.denominator)
            for rate in (stream.guessed_rate, stream.average_rate)
            if rate
        ]
        self._times: list[float] = []
        self._frames = self._bytes = 0
        self._is_indexed = 0 < stream.frames == len(stream.index_entries)
        if self._is_indexed:
            entries = (entry for entry in stream.index_entries if not entry.is_discard)
            self._times = [e.timestamp * self._tick for e in itertools.islice(entries, skip, None)]
        # Nobody should wait for a pipe that states a likely rate.
        self.is_done = self._is_indexed or (is_live and self._is_credible())

    def _is_credible(self) -> bool:
        rates = self._stated
        return len(rates) == 2 and _is_near(*rates) and rates[0] <= _FASTEST_CREDIBLE

    def note(self, packet: av.Packet[Any]) -> None:
        """Takes a packet of any stream."""
        if self.is_done:
            return
        is_frame = packet.stream_index == self._stream.index and self._is_shown(packet)
        if self._to_skip:
            self._to_skip -= is_frame
            return
        self._bytes += packet.size
        self._frames += is_frame
        if is_frame and packet.dts is not None:  # Unlike pts, it rises however frames are stored.
            self._times.append(packet.dts * self._tick)
        self.is_done = (
            self._frames >= (_PIPE_FRAMES if self._is_live else _FILE_FRAMES)
            or self._bytes >= _MOST_BYTES
            or self._is_idle_pipe()
        )

    def _is_shown(self, packet: av.Packet[Any]) -> bool:
        """VP8 gives a hidden frame a packet of its own."""
        return not packet.is_discard and not (self._is_vp8 and not memoryview(packet)[0] & 0x10)

    def _is_idle_pipe(self) -> bool:
        times = self._times
        return self._is_live and bool(times) and times[-1] - times[0] >= _PIPE_SECONDS

    def frame_rate(
        self, first: av.VideoFrame, is_jump: Callable[[float, float], bool]
    ) -> FrameRate:
        stated = self._stated
        steps = [b - a for a, b in itertools.pairwise(self._times) if not is_jump(a, b)]
        if first.pts is None:
            return FrameRate(stated[0] if stated else None)
        if not self._is_indexed and self._is_idle_pipe():  # Its pace is still to come.
            is_likely = len(stated) == 2 and 1 < stated[1] <= _FASTEST_CREDIBLE
            return FrameRate(stated[1] if is_likely else None, is_even=False)
        if (measured := _busy_rate(steps)) is None:
            rates = [rate for rate in stated if rate <= _FASTEST_CREDIBLE]
            is_even = len(rates) < 2 or abs(rates[0] / rates[1] - 1) < 0.001
            return FrameRate(rates[0] if rates else None, is_even)
        if first.interlaced_frame and any(_is_near(measured / 2, rate) for rate in stated):
            measured /= 2  # Each field has a packet.
            steps = [a + b for a, b in zip(steps[::2], steps[1::2], strict=False)]
        return _settled(measured, steps, stated)


def filtered_rate(times: Sequence[Fraction], tick: Fraction, before: Fraction) -> FrameRate:
    """Of a filter graph's first frames. It tends to be the graph's tick, or a part of `before`."""
    steps = [float(b - a) for a, b in itertools.pairwise(times)]
    if (measured := _busy_rate(steps)) is None:
        return FrameRate(1 / tick if 1 / tick <= _FASTEST_CREDIBLE else before)
    part = Fraction(measured / before).limit_denominator(10) or 1
    return _settled(measured, steps, [1 / tick, before * part])


def _busy_rate(steps: Sequence[float]) -> float | None:
    """The mean rate of the stretches that are not idle."""
    length = min(max(len(steps) // 4, 2), _RUN_FRAMES, len(steps))
    times = list(itertools.accumulate(steps, initial=0.0))
    runs = sorted(b - a for a, b in zip(times, times[length:], strict=False) if b > a)
    if not runs:
        return None
    busy = [run for run in runs if run <= _IDLE_FACTOR * runs[len(runs) // 10]]
    mean = math.fsum(busy) / len(busy) / length
    median = statistics.median(steps)
    regular = [step for step in steps if abs(step - median) <= TOLERANCE_SECONDS]
    if len(regular) >= _REGULAR_SHARE * len(steps) and median <= mean <= _IDLE_FACTOR * median:
        mean = math.fsum(regular) / len(regular)  # A few dropped frames change no rate.
    return 1 / mean


def _settled(measured: float, steps: Sequence[float], stated: Sequence[Fraction]) -> FrameRate:
    """Prefers a rate that the frames keep to, and then one that is stated or usual."""
    whole = Fraction(max(round(measured), 1))
    rounded = Fraction(f"{measured:.4g}")
    rates = [*stated, whole, whole * Fraction(1000, 1001), rounded]
    even = next((rate for rate in rates if _keeps_to(steps, rate)), None)
    usual = [rate for rate in stated if rate.denominator in (1, 1001)]
    fps = even or next((rate for rate in (*usual, whole) if _is_near(measured, rate)), rounded)
    return FrameRate(fps, even is not None, tuple(r for r in stated if not _is_near(r, fps)))


def _keeps_to(steps: Sequence[float], rate: Fraction) -> bool:
    step = float(1 / rate)
    tolerance = min(TOLERANCE_SECONDS, step / 2)
    times = enumerate(itertools.accumulate(steps), 1)
    return all(abs(time - number * step) <= tolerance for number, time in times)


def _is_near(rate: float | Fraction, other: Fraction) -> bool:
    return abs(float(rate / other) - 1) <= _NEAR
