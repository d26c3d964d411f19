"""The settings and the order of propagation. cl/lookahead/propagate.cl has the model."""

from collections import defaultdict
from collections.abc import Sequence

from vp9gpu._control.lookahead.plan import (
    CostModel,
    Group,
    GroupFrame,
    anchors_of,
    frames_of,
    inner_by_height,
)

LAST_GAIN = 5.0
"""On the importance of the last anchor in sight, for the frames beyond it."""

_WATER_LEVEL = 0.03  # of the squared base step
_LEAST_WATER_LEVEL = 64
_INNOVATION_SCALE = 0.2
_COMPOUND_SHARE = 0.5


def cost_model(base: float) -> CostModel:
    level = max(round(_WATER_LEVEL * base * base), _LEAST_WATER_LEVEL)
    return CostModel(level, _INNOVATION_SCALE, _COMPOUND_SHARE)


def propagation_order(groups: Sequence[Group]) -> list[list[GroupFrame]]:
    """The frames, in sets that only frames of the sets before refer to."""
    frames = frames_of(groups)
    anchors: dict[int, list[GroupFrame]] = defaultdict(list)  # by how many follow in their scene
    following = 0
    for frame in reversed(anchors_of(frames)):
        anchors[following].append(frame)
        following = 0 if frame.spec.is_key else following + 1
    return [*reversed(inner_by_height(frames)), *anchors.values()]
