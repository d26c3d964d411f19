"""The decoder's buffer, followed with true sizes where they are known and guesses for the rest."""

from collections import deque
from dataclasses import dataclass

from vp9gpu._config import Config, buffer_levels_ms, is_fixed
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
        initial, optimal = buffer_levels_ms(config)
        self._settled = self._bits(initial)
        move = clamp(optimal - initial, -_FIRST_MOVE_MS, _FIRST_MOVE_MS)
        self.goal = self._settled + self._bits(move)
        self._open: deque[Entry] = deque()
        self._config = config
        self.configure(config)

    def configure(self, config: Config) -> None:
        """A new rate keeps the level, measured in time, unless that no longer counts."""
        starts_anew, self._config = self._starts_anew(config), config
        change = 1000.0 * config.target_kbps / self.bit_rate
        self.bit_rate *= change
        self._settled *= change
        self.goal *= change
        for entry in self._open:
            entry.scale *= change
        self.size = self._bits(config.buffer_ms)
        self.optimum = self._bits(buffer_levels_ms(config)[1])
        if self.goal > self.size:
            self.goal = self.optimum
        if starts_anew:
            self.reset_to_goal()

    def _starts_anew(self, config: Config) -> bool:
        """Bits spent in `q` are no debt. Those of a fixed quantiser are, unless they ran the
        buffer dry: a caller may fix it for single frames, and still want the rate."""
        if self._config.rate_control == "q":
            return config.rate_control != "q"
        return is_fixed(self._config) and not is_fixed(config) and self.level < self.drop_level

    @property
    def drop_level(self) -> float:
        """It follows a goal that is still on its way up, or steering would aim below it."""
        percent = self._config.drop_frame_pct if self._config.rate_control == "cbr" else 0
        return min(self.goal, self.optimum) * percent / 100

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
        """Frames that have yet to settle count for nothing, whatever their sizes turn out."""
        self._settled = self.goal
        for entry in self._open:
            entry.scale = 0

    def add(self, seconds: float, bits: float) -> Entry:
        """Enters a frame, whose `bits` the caller may correct until it settles."""
        self._open.append(Entry(self._elapse(seconds), bits))
        return self._open[-1]

    def _elapse(self, seconds: float) -> float:
        """Moves the goal, and returns the bits gained."""
        gained = self.bit_rate * seconds
        drift = _GOAL_DRIFT * gained
        self.goal += clamp(self.optimum - self.goal, -drift, drift)
        return gained

    def settle_oldest(self) -> None:
        """Debt that the coarsest quantiser could not avoid is kept to one buffer's worth."""
        entry = self._open.popleft()
        self._settle(entry.gained_bits * entry.scale, entry.bits * entry.scale)

    def follow(self, seconds: float, bits: int) -> float:
        """For a buffer that holds no guesses: settles a frame, and returns the level in ms."""
        self._settle(self._elapse(seconds), bits)
        return 1000 * self._settled / self.bit_rate

    def _settle(self, gained_bits: float, bits: float) -> None:
        self._settled = clamp(self._settled + gained_bits - bits, -self.size, self.size)
