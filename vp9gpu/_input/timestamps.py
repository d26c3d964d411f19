"""An input's timestamps as the encoder's: from 0, always rising, and in its time base."""

import logging
from fractions import Fraction

from vp9gpu._config import Config, tick_of
from vp9gpu._media.video import frame_ticks, nearest

#: Timestamps that were rounded to milliseconds are this close to their true times.
TOLERANCE_SECONDS = 0.002

logger = logging.getLogger("vp9gpu")


class Retimer:
    """Places frames in time. Without a `timebase`, they follow each other at the nominal rate.

    `start` and `origin` are the seconds in the input of the first frame, and of 0 in the output.
    """

    def __init__(
        self,
        name: str,
        timebase: Fraction | None,
        start: Fraction,
        origin: Fraction,
        config: Config,
    ) -> None:
        self._name = name
        self._tick = tick_of(config)
        self._nominal = frame_ticks(config)
        self._scale = None if timebase is None else timebase / self._tick
        # The origin gives way, so that the first frame lies on a tick and keeps its sound.
        self._first = self._end = nearest(1, (start - origin) / self._tick)
        self._offset = self._first - start / self._tick
        self._count = 0
        self._last = -1
        self._timebase = timebase
        self._latest_exact: Fraction | None = None
        self._has_warned = False

    @property
    def origin(self) -> Fraction:
        """It moves wherever the input's time starts again."""
        return -self._offset * self._tick

    @property
    def end_seconds(self) -> Fraction:
        return self._end * self._tick

    def restart(self, seconds: Fraction) -> None:
        """Makes the next frame, at `seconds` in the input, follow on from the last."""
        self._offset = self._next() - seconds / self._tick

    def _next(self) -> int:
        return self._end if self._scale else self._first + nearest(self._count, self._nominal)

    def place(self, pts: int | None, duration: int | None) -> tuple[int, int | None]:
        """The next frame's pts, and its duration if the input states one."""
        if self._scale is None:
            placed, duration = self._next(), None
        else:
            placed = self._next() if pts is None else self._follow(pts * self._scale)
            duration = max(nearest(duration, self._scale), 1) if duration else None
        self._count += 1
        self._last = placed
        self._end = placed + (duration or max(nearest(1, self._nominal), 1))
        return placed, duration

    def _follow(self, ticks: Fraction) -> int:
        exact = ticks + self._offset
        placed = max(nearest(1, exact), self._last + 1)
        latest = self._latest_exact
        if abs(placed - exact) * self._tick > TOLERANCE_SECONDS and not self._has_warned:
            self._has_warned = True
            self._warn(rises=latest is None or exact > latest)
        self._latest_exact = exact if latest is None else max(exact, latest)
        return placed

    def _warn(self, *, rises: bool) -> None:
        cause, advice = "repeat or step back", ""
        if rises and self._timebase and self._timebase < self._tick:
            cause = f"a time base of {self._tick} cannot hold"
            advice = f". Its own, {self._timebase}, keeps them"
        logger.warning(
            "%s has timestamps that %s; moving them to the next free tick, from frame %d on%s",
            *(self._name, cause, self._count + 1, advice),
        )
