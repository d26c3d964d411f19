"""Which frames a reference is filtered with, and how strongly."""

import functools
from bisect import bisect_right

from vp9gpu._control.exact import exp2, power
from vp9gpu._control.lookahead.plan import ByHeight, FilterStrength, Group, GroupFrame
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


def neighbours(group: Group, stop: int, reach: ByHeight[int]) -> dict[GroupFrame, list[int]]:
    """The frames that are filtered, and the distances of those that they are filtered with.

    Those lie in their own scene, from the group's first frame on and before `stop`.
    """
    keys = [frame.spec.display_index for frame in group.frames if frame.spec.is_key]
    bounds, found = [group.span.start, *keys, stop], {}
    for frame in group.frames:
        if most := reach.of(frame):
            index = frame.spec.display_index
            scene = bisect_right(bounds, index)
            first, end = bounds[scene - 1] - index, bounds[scene] - index
            if frame.height or end > 1:  # Or else nothing is predicted from it.
                found[frame] = [at for at in range(max(first, -most), min(end, most + 1)) if at]
    return found


@functools.lru_cache(maxsize=64)
def filter_strength(base: float, reach: int) -> FilterStrength:
    """A neighbour counts for less as fewer frames around it are predicted from this one."""
    growth = power(base / _USUAL_STEP, _STEP_POWER / 2)
    error_step = _HALVING_ERROR * growth * growth / _WEIGHTS_PER_HALVING
    nearness = tuple(_FULL_WEIGHT * left // reach for left in range(reach, 0, -1))
    return FilterStrength(_LIMIT * growth, error_step, _WEIGHTS, nearness)
