"""Which frames a reference is filtered with, and how strongly."""

import functools

from vp9gpu._control.exact import exp2, power
from vp9gpu._control.lookahead.plan import ByHeight, FilterStrength, GroupFrame
from vp9gpu._vp9.records import const

# At the usual base step, a neighbour's weight halves with each such squared error of a sample.
_USUAL_STEP = 200
_HALVING_ERROR = ByHeight(key=18.0, anchor=18.0, inner=(18.0,))
_STEP_POWER = 2.0
_CHROMA_SHARE = 1.0
_FULL_WEIGHT = 256
_WEIGHTS_PER_HALVING = 12


def neighbours(frame: GroupFrame, reach: int, scene: range) -> list[int]:
    """Their distances. `scene` has the display indices of those that may be used."""
    index = frame.spec.display_index
    return [each for each in range(-reach, reach + 1) if each and index + each in scene]


def filter_strength(frame: GroupFrame, base: float) -> FilterStrength:
    error = _HALVING_ERROR.of(frame) * power(base / _USUAL_STEP, _STEP_POWER) / _WEIGHTS_PER_HALVING
    return FilterStrength((error, _CHROMA_SHARE * error), _weights(_FULL_WEIGHT))


@functools.cache
def _weights(full: int) -> tuple[int, ...]:
    indices = range(const.FILTER_WEIGHTS - 1)
    return (*(round(full * exp2(-index / _WEIGHTS_PER_HALVING)) for index in indices), 0)
