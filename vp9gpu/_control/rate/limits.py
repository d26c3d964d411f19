"""What a target level allows a stream to spend, whatever its mode of rate control."""

import logging
from collections import deque
from dataclasses import dataclass

from vp9gpu._config import Config
from vp9gpu._control.level import raw_frame_bits
from vp9gpu._control.rate.buffer import Entry
from vp9gpu._vp9.levels import CPB_FRAMES, LEVELS, Level

_log = logging.getLogger("vp9gpu")

# The first key frame may borrow so much of the rate. Later frames repay it with a share of their
# own, so a stream keeps its mean wherever it ends after half a second.
_LOAN_S = 0.25
_REPAID_SHARE = 0.5
_MOST_SAVED_S = 2.0  # so that a long still picture does not pay for a long burst


@dataclass(frozen=True)
class RateLimits:
    level: Level
    max_mean_frame_bits: float
    """Over the shown frames, which keeps the least compression ratio."""
    max_frame_bits: float
    """Of each coded frame. So any run of them fits the CPB, across the joins of chunks too."""

    def gain(self, seconds: float) -> float:
        """The bits that a shown frame earns, so long after the one before."""
        return min(1000 * self.level.max_kbps * seconds, self.max_mean_frame_bits)


def rate_limits(config: Config) -> RateLimits | None:
    """None unless the config names a level. They outrank `max_q`, and every other setting."""
    if config.level not in LEVELS:
        return None
    level = LEVELS[config.level]
    return RateLimits(
        level=level,
        max_mean_frame_bits=raw_frame_bits(config) / level.min_compression_ratio,
        max_frame_bits=1000 * level.max_cpb_kbits / CPB_FRAMES,
    )


class Allowance:
    """The bits earned and not yet spent. While there are any, the stream keeps its level's mean."""

    def __init__(self, limits: RateLimits, frame_seconds: float) -> None:
        self.limits = limits
        bit_rate = limits.gain(frame_seconds) / frame_seconds
        self._settled = self._loan = _LOAN_S * bit_rate
        self._most = _MOST_SAVED_S * bit_rate
        self._open: deque[tuple[float, Entry]] = deque()
        self.may_warn = True

    def _net_gain(self, seconds: float) -> float:
        gain = self.limits.gain(seconds)
        return gain - min(_REPAID_SHARE * gain, self._loan)

    def room(self, seconds: float) -> float:
        """For the next frame. It is negative while a debt lasts."""
        saved = self._settled
        for gain, entry in self._open:
            saved = min(saved + gain - entry.bits, self._most)
        return saved + self._net_gain(seconds)

    def add(self, seconds: float, entry: Entry) -> None:
        """Enters a frame, whose `bits` the caller may correct until it settles."""
        gain = self._net_gain(seconds)
        self._loan -= self.limits.gain(seconds) - gain
        self._open.append((gain, entry))

    def settle(self, entry: Entry, display_index: int, largest: int | None = None) -> None:
        """Takes packets in order once their sizes are true, and passes over those not entered.

        `largest` is the size of the largest frame in a packet of several.
        """
        if not self._open or self._open[0][1] is not entry:
            return
        gain, _ = self._open.popleft()
        self._settled = min(self._settled + gain - entry.bits, self._most)
        is_over = self._settled < 0 or (largest or entry.bits) > self.limits.max_frame_bits
        if is_over and self.may_warn:
            self.may_warn = False
            _log.warning(
                "frame %d needs more bits than %s leaves it", display_index, self.limits.level
            )
