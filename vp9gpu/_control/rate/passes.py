"""What a stream is given for each of two passes, and the frames that the second has yet to code."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from vp9gpu._control.exact import total
from vp9gpu._control.rate.coefficient_model import KINDS, POINTS, STATISTICS, Scales, Statistics
from vp9gpu._errors import InputError

_FRAMES_AT_ONCE = 1024


@dataclass(slots=True)
class FirstPass:
    """The stream only analyses its frames, and gives no packets."""

    groups: list[Statistics] = field(default_factory=list)

    def frames(self) -> Statistics:
        """In display order."""
        return np.concatenate([np.empty(0, STATISTICS), *self.groups])


@dataclass(slots=True)
class SecondPass:
    frames: Statistics
    origin: str
    """Names where they come from."""
    share: float = 1
    """Of the config's rate, that the stream aims at."""
    scales: Scales = field(default_factory=Scales)
    """The stream starts from them, and leaves in them what it learns."""
    change: tuple[float, float] = (0.75, math.inf)
    """The least and the most factor on the base step from group to group. A still picture takes far
    more at a much finer step than its forecast says."""
    has_lost_quality: bool = False
    """Whether the stream has made any group coarser than the config's level of quality."""

    def check(self, index: int, detail: int) -> None:
        if index >= len(self.frames):
            raise self.wrong_length("more")
        if detail != self.frames["detail"][index]:
            raise InputError(f"{self.origin} does not fit this input: frame {index} differs")

    def wrong_length(self, found: int | str) -> InputError:
        return InputError(
            f"{self.origin} does not fit this input: it has {len(self.frames)} frames, "
            f"and the input {found}"
        )


class Remainder:
    """The frames not yet planned. `add_up` gives some frames' bits, [kind][base step]."""

    def __init__(
        self,
        frames: Statistics,
        add_up: Callable[[Statistics], NDArray[np.int64]],
    ) -> None:
        self._frames, self._add_up = frames, add_up
        self._start = 0
        self.bits = np.zeros((len(KINDS), POINTS), np.int64)
        for first in range(0, len(frames), _FRAMES_AT_ONCE):
            self.bits += add_up(frames[first : first + _FRAMES_AT_ONCE])
        self.whole_seconds = total(frames["seconds"])

    def start_at(self, index: int) -> None:
        if index > self._start:
            self.bits -= self._add_up(self._frames[self._start : index])
            self._start = index
