"""The base step that spends a rate over the window and a horizon beyond it.

Frames beyond the window are taken to be like the recent ones and those in it.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vp9gpu._config import Config
from vp9gpu._control.exact import clamp
from vp9gpu._control.rate.coefficient_model import KEY, KINDS, POINTS, Curves, bits_at, step_for

HORIZON_S = 20.0
_SHORT_HORIZON_S = 1.5  # where a buffer or a level must be kept
# A window leaves no more debt or credit than the stream's end could make up: so many seconds, and
# this share of the time so far. In cbr and cq, the debt is a share of the buffer's goal instead.
_MOST_DEBT_S = 0.8
_MOST_CREDIT_S = 1.2
_DRIFT_SHARE = 0.01
_BUFFER_DEBT_SHARE = 0.6
_MEMORY_HORIZONS = 3
# Of a key frame's bits, the share that is repaid after it. The rest is saved up before.
_KEY_DEBT = 0.8
# On a screen, a key frame takes seconds' worth of bits. This share of what is not yet repaid counts
# as no debt. The larger it is, the further over a stream runs that ends just after one.
_KEY_ALLOWANCE = 0.27
_FIRST_INTER_SHARE = 0.1  # of a key frame's bits: a guess until an inter frame is in sight
_MOST_UNDERSHOOT_PCT = 90
# At a stream's end, the base step changes by these factors at most. The stream may stay short by
# the first share and run over by the second: bits spent on its last frames buy little.
_CLOSING_RANGE = (0.3, 3.0)
_FORGIVEN_SHARES = (0.01, 0.005)
# It may also go on falling from the last one, slowly: a still picture takes more than is forecast.
_HALVING_S = 3
# A coarse ending shows, so the step grows by more than this only to keep within that share.
_GENTLE_GROWTH, _MOST_OVER_SHARE = 1.2, 0.015


@dataclass(slots=True)
class Stretch:
    """Some frames, added up."""

    bits: NDArray[np.float64]
    """[kind][base step], before any learnt scale."""
    seconds: float = 0
    keys: float = 0

    def plus(self, other: "Stretch", own_share: float = 1) -> "Stretch":
        return Stretch(
            own_share * self.bits + other.bits,
            own_share * self.seconds + other.seconds,
            own_share * self.keys + other.keys,
        )


def scaled_total(bits: NDArray[np.float64], scales: list[float]) -> Curves:
    total = np.zeros(POINTS)
    for kind in KINDS:
        total += scales[kind] * bits[kind]
    return total


def horizon_seconds(is_short: bool) -> float:
    return _SHORT_HORIZON_S if is_short else HORIZON_S


class Outlook(NamedTuple):
    """Forecasts by the base step."""

    window: Curves
    window_seconds: float
    beyond: Curves
    horizon_seconds: float
    unpaid_key: Curves
    """What the frames beyond the window have yet to repay of its last key frame."""
    is_closed: bool


class Steering:
    def __init__(self) -> None:
        self._past = Stretch(np.zeros((len(KINDS), POINTS)))
        self.elapsed = 0.0
        self._base = 0.0  # of the group being planned, which may be solved several times
        self._last_base = self._last_seconds = 0.0

    def note_planned(self, group: Stretch, is_short: bool) -> float:
        """Returns the share of the past that is still remembered."""
        memory = _MEMORY_HORIZONS * horizon_seconds(is_short)
        share = memory / (memory + group.seconds)
        self._past = self._past.plus(group, share)
        self.elapsed += group.seconds
        self._last_base, self._last_seconds = self._base, group.seconds
        return share

    def beyond(
        self, window: Stretch, scales: list[float], config: Config, since_key: int, is_short: bool
    ) -> tuple[Curves, Curves]:
        """The bits over the horizon, and `Outlook.unpaid_key`.

        `since_key` counts frames, up to the window's end.
        """
        seen, horizon = self._past.plus(window), horizon_seconds(is_short)
        key = scales[KEY] * seen.bits[KEY] / seen.keys if seen.keys else np.zeros(POINTS)
        inter = scaled_total(seen.bits, [scales[kind] * (kind != KEY) for kind in KINDS])
        keys = max(seen.keys - 1, 0) * horizon / seen.seconds
        if not inter[0] and config.keyframe_max_distance not in (0, 1):
            inter = _FIRST_INTER_SHARE * seen.keys * key
        repaying = frames = horizon * float(config.fps)
        if config.keyframe_max_distance is not None:
            interval = max(config.keyframe_max_distance, 1)
            due, repaying = frames / interval, min(frames, interval)
            keys = max(keys, due) + min(due, 1) * (since_key / interval - _KEY_DEBT)
        return inter * (horizon / seen.seconds) + keys * key, max(1 - since_key / repaying, 0) * key

    def base(
        self, outlook: Outlook, config: Config, bit_rate: float, credit: float, goal: float
    ) -> float:
        """`credit` is the bits not yet spent, and `goal` the buffer's, both in seconds."""
        window, seconds = outlook.window, outlook.window_seconds
        least = 1 - min(config.undershoot_pct, _MOST_UNDERSHOOT_PCT) / 100
        most = 1 + config.overshoot_pct / 100
        span = seconds + outlook.horizon_seconds
        share = clamp(1 + credit / span, least, most)
        drift = _DRIFT_SHARE * (self.elapsed + seconds)
        steady = step_for(window + outlook.beyond, bit_rate * span * share)
        debt = _BUFFER_DEBT_SHARE * goal
        if config.rate_control == "vbr":
            unpaid = bits_at(outlook.unpaid_key, steady) / bit_rate
            debt = _MOST_DEBT_S + drift + _KEY_ALLOWANCE * unpaid
        fewest = min(seconds + credit - _MOST_CREDIT_S - drift, most * seconds)
        allowed = max(seconds + credit + debt, least * seconds)
        base = clamp(
            steady, step_for(window, bit_rate * allowed), step_for(window, bit_rate * fewest)
        )
        if outlook.is_closed:
            left, whole = bit_rate * (seconds + credit), bit_rate * (self.elapsed + seconds)
            base = self._at_the_end(window, base, left, whole)
        self._base = base
        return base

    def _at_the_end(self, window: Curves, base: float, left: float, whole: float) -> float:
        """`base` reckons with frames that will not come, and so may lie far from the last one."""
        last = self._last_base or base
        under, over = (share * whole for share in _FORGIVEN_SHARES)
        if bits_at(window, base) < left - under:
            fallen = last / (1 + self._last_seconds / _HALVING_S)
            return max(step_for(window, left - under), min(_CLOSING_RANGE[0] * base, fallen))
        wanted = closing_base(window, base, left - under, left + over)
        needed = closing_base(window, base, left - under, left + _MOST_OVER_SHARE * whole)
        return min(wanted, max(needed, _GENTLE_GROWTH * base, last))


def closing_base(rest: Curves, base: float, least: float, most: float) -> float:
    """The nearest to `base` at which the rest of a stream takes so many bits."""
    forecast = bits_at(rest, base)
    if least <= forecast <= most:
        return base
    wanted = step_for(rest, clamp(forecast, least, most))
    return clamp(wanted, _CLOSING_RANGE[0] * base, _CLOSING_RANGE[1] * base)
