"""Which frames a reference is filtered with, and how strongly."""

from vp9gpu._control.exact import exp2, power
from vp9gpu._control.lookahead.plan import FilterStrength, GroupFrame
from vp9gpu._vp9.records import const

# At the usual base step, a neighbour's weight halves with each such squared error of a sample.
_USUAL_STEP = 200
_HALVING_ERROR = 32.0
_STEP_POWER = 1.5
_LIMIT = 1.2 * _USUAL_STEP  # of a Hadamard coefficient's difference from the frame's own
_FULL_WEIGHT = 256
_WEIGHTS_PER_HALVING = 12
_WEIGHTS = (
    *(
        round(_FULL_WEIGHT * exp2(-index / _WEIGHTS_PER_HALVING))
        for index in range(const.FILTER_WEIGHTS - 1)
    ),
    0,
)


def neighbours(frame: GroupFrame, reach: int, scene: range) -> list[int]:
    """Their distances. `scene` has the display indices of those that may be used."""
    index = frame.spec.display_index
    return [each for each in range(-reach, reach + 1) if each and index + each in scene]


def filter_strength(base: float, reach: int) -> FilterStrength:
    """A neighbour counts for less as fewer frames around it are predicted from this one."""
    growth = power(base / _USUAL_STEP, _STEP_POWER / 2)
    error_step = _HALVING_ERROR * growth * growth / _WEIGHTS_PER_HALVING
    nearness = tuple(_FULL_WEIGHT * left // reach for left in range(reach, 0, -1))
    return FilterStrength(_LIMIT * growth, error_step, _WEIGHTS, nearness)
