"""The decoder's buffer, followed with true sizes where they are known and guesses for the rest."""

from collections import deque
from dataclasses import dataclass

from vp9gpu._config import Config, buffer_levels_ms, is_steered
from vp9gpu._control.exact import clamp

# The goal moves from the initial level to the optimum slowly enough to keep the mean rate true.
_FIRST_MOVE_MS = 150
_GOAL_DRIFT = 0.005  # of the rate


@dataclass(slots=True)
class Entry:
    """One frame's effect on the buffer."""

    gained_bits: float
    bits: float
    scale: float = 1.0
    """The rate in force, over the rate that it was coded at; 0 once its bits are forgiven."""


class Buffer:
    """Levels are in bits. A frame first gains its time's worth, then loses its size."""

    def __init__(self, config: Config) -> None:
        self.bit_rate = 1000.0 * config.target_kbps
        self._open: deque[Entry] = deque()
        self._is_steered = is_steered(config)
        self._stopped_at: tuple[float, float] | None = None  # steering's level and goal, in seconds
        self._start(config)
        self.configure(config)

    def _start(self, config: Config) -> None:
        initial, optimal = buffer_levels_ms(config)
        self._reset(self._bits(initial))
        move = clamp(optimal - initial, -_FIRST_MOVE_MS, _FIRST_MOVE_MS)
        self.goal = self._settled + self._bits(move)

    def configure(self, config: Config) -> None:
        """A new rate keeps the level, measured in time."""
        change = 1000.0 * config.target_kbps / self.bit_rate
        self.bit_rate *= change
        self._settled *= change
        self.goal *= change
        for entry in self._open:
            entry.scale *= change
        self.size = self._bits(config.buffer_ms)
        self.optimum = self._bits(buffer_levels_ms(config)[1])
        if is_steered(config) != self._is_steered:
            self._switch_steering(config)
        if self.goal > self.size:
            self.goal = self.optimum

    def _switch_steering(self, config: Config) -> None:
        """Bits spent without steering are no debt, so it resumes where it stopped."""
        self._is_steered = not self._is_steered
        if not self._is_steered:
            self._stopped_at = self.level / self.bit_rate, self.goal / self.bit_rate
        elif self._stopped_at:
            level, self.goal = (seconds * self.bit_rate for seconds in self._stopped_at)
            self._reset(level)
        else:
            self._start(config)

    def _bits(self, milliseconds: float) -> float:
        return self.bit_rate * milliseconds / 1000

    @property
    def level(self) -> float:
        level, size = self._settled, self.size
        for entry in self._open:
            level += (entry.gained_bits - entry.bits) * entry.scale
            if level > size:
                level = size
        return level

    def reset_to_goal(self) -> None:
        self._reset(self.goal)

    def _reset(self, level: float) -> None:
        """Frames that have yet to settle count for nothing, whatever their sizes turn out."""
        self._settled = level
        for entry in self._open:
            entry.scale = 0

    def add(self, seconds: float, bits: float) -> Entry:
        """Enters a frame, whose `bits` the caller may correct until it settles."""
        gained = self.bit_rate * seconds
        drift = _GOAL_DRIFT * gained
        self.goal += clamp(self.optimum - self.goal, -drift, drift)
        self._open.append(Entry(gained, bits))
        return self._open[-1]

    def settle_oldest(self) -> None:
        """Debt that the coarsest quantiser could not avoid is kept to one buffer's worth."""
        entry = self._open.popleft()
        self._settle(entry.gained_bits * entry.scale, entry.bits * entry.scale)

    def follow(self, seconds: float, bits: int) -> float:
        """For a buffer that holds no guesses: settles a frame, and returns the level in ms."""
        self._settle(self.bit_rate * seconds, bits)
        return 1000 * self._settled / self.bit_rate

    def _settle(self, gained_bits: float, bits: float) -> None:
        self._settled = clamp(self._settled + gained_bits - bits, -self.size, self.size)
