"""Predicts a frame's size from the proposal search's sums and the quantiser step, and learns."""

from dataclasses import dataclass
from math import sqrt

from vp9gpu._control.exact import clamp, power
from vp9gpu._control.plan import FrameSpec

_FIRST_SCALES = (14.0, 34.0)  # of ordinary frames and of anchors
_FIRST_DETAIL_SCALE = 4.4
_SCALE_RANGE = 64.0  # how far learning may move a scale either way
_ERROR_RANGE = (0.1, 10)  # of one frame's size to its forecast: no more than this is learnt


@dataclass(slots=True)
class Complexity:
    """What there is to code in a frame, in summed absolute luma differences."""

    new: float
    """That motion does not predict."""
    inherited: float
    """Detail that the references bring, as well as they were coded."""


@dataclass(slots=True)
class Forecast:
    """Bits for what is new, and for detail: all of a key frame's, else what references lack."""

    is_anchor: bool
    bits: float
    new_share: float
    scale: float
    detail_scale: float
    refining_bits: float = 0
    """What the detail would take as in a key frame. Steps too small to code any teach a far lower
    scale, which a larger step then belies."""


def _new_factor(step: float) -> float:
    """The step to the power of -5/4."""
    return 1 / (step * sqrt(sqrt(step)))


def _detail_factor(step: float) -> float:
    """The step to the power of -7/8."""
    return sqrt(sqrt(sqrt(step))) / step


class SizeModel:
    """Sizes fall as a power of the step. Each kind of frame has a scale, and so has detail."""

    def __init__(self) -> None:
        self._scales = list(_FIRST_SCALES)
        self._detail_scale = self._key_scale = _FIRST_DETAIL_SCALE
        self._frames_learnt = [0, 0]
        self._detail_step = 1.0

    def forecast(self, spec: FrameSpec, complexity: Complexity, step: float) -> Forecast:
        scale = self._scales[spec.is_anchor]
        if spec.is_key:
            bits = self._key_scale * (complexity.new + complexity.inherited) * _detail_factor(step)
            return Forecast(True, bits, 0, scale, self._key_scale)
        new_bits, detail = scale * complexity.new * _new_factor(step), 0.0
        if step < self._detail_step:
            detail = complexity.inherited * (
                _detail_factor(step) - _detail_factor(self._detail_step)
            )
        bits = new_bits + self._detail_scale * detail
        refining = self._key_scale * detail
        return Forecast(spec.is_anchor, bits, new_bits / bits, scale, self._detail_scale, refining)

    def steady_step(self, period: int, anchor_ratio: float, new: float, bits: float) -> float:
        """The base step at which a period of frames averages `bits` a frame."""
        ordinary, anchor = self._scales
        total = (period - 1) * ordinary + anchor * _new_factor(anchor_ratio)
        return power(total * new / (period * bits), 4 / 5)

    def note_coded(self, spec: FrameSpec, complexity: Complexity, step: float) -> None:
        """Follows how finely the references hold the picture's detail."""
        if spec.is_key or step < self._detail_step:
            self._detail_step = step
        elif spec.is_anchor:
            renewed = complexity.new / (complexity.new + complexity.inherited)
            self._detail_step += (step - self._detail_step) * renewed

    def open_scene(self) -> None:
        """A still picture teaches scales far too small for whatever follows it."""
        self._scales = [
            max(pair[0], pair[1] / 2) for pair in zip(self._scales, _FIRST_SCALES, strict=True)
        ]
        self.forget()

    def forget(self) -> None:
        """Makes the next sizes count for more than the earlier ones."""
        self._frames_learnt = [0, 0]

    def learn(self, forecast: Forecast, bits: float, least_weight: float) -> None:
        """Each term takes the blame for the error by its share of the forecast."""
        error, share, kind = (bits or 1) / forecast.bits, forecast.new_share, forecast.is_anchor
        if share == 0:
            self._key_scale = _bounded(forecast.detail_scale * error, _FIRST_DETAIL_SCALE)
            self._detail_scale = self._key_scale
        elif share < 1:
            weight = (1 - share) * (1 if share < 0.5 else 0.5)
            change = power(error * forecast.detail_scale / self._detail_scale, weight)
            self._detail_scale = _bounded(self._detail_scale * change, _FIRST_DETAIL_SCALE)
        weight = share * share * max(least_weight, 1 / (1 + self._frames_learnt[kind]))
        change = 1 + weight * (
            clamp(error * forecast.scale / self._scales[kind], *_ERROR_RANGE) - 1
        )
        self._frames_learnt[kind] += share >= 0.5
        for each in (0, 1):
            if each == kind or self._frames_learnt[each] == 0:
                self._scales[each] = _bounded(self._scales[each] * change, _FIRST_SCALES[each])


def _bounded(scale: float, first: float) -> float:
    return clamp(scale, first / _SCALE_RANGE, first * _SCALE_RANGE)
