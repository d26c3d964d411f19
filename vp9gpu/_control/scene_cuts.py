"""Where scenes begin, and where key frames are due."""

from vp9gpu._config import Config
from vp9gpu._control.plan import Difficulty

# At a cut, motion leaves this share of the picture's detail, plus a margin for each sample that a
# fade does not reach, and several times as much as in the recent frames.
_DETAIL_SHARE = 0.8
_MARGIN = 2.0
_JUMP = 2.5
_RECENT_DECAY = 0.7  # a frame
_LEAST_KEY_DISTANCE = 2


class SceneCuts:
    """Judges each frame by its motion search against the one before."""

    def __init__(self, samples: int) -> None:
        self._margin = _MARGIN * samples
        self._recent = 0.0

    def is_cut(self, difficulty: Difficulty) -> bool:
        """Takes every frame, in order."""
        recent, self._recent = self._recent, max(difficulty.moved, _RECENT_DECAY * self._recent)
        return difficulty.moved > max(
            _DETAIL_SHARE * difficulty.intra + self._margin, _JUMP * recent
        )


def is_key_due(config: Config, distance: int, is_cut: bool) -> bool:
    """For a frame `distance` after the last key frame, or at 0 for a stream's first."""
    if distance == 0 or config.keyframe_max_distance is None:
        return distance == 0
    return distance >= config.keyframe_max_distance or (
        is_cut and distance >= max(config.keyframe_min_distance, _LEAST_KEY_DISTANCE)
    )
