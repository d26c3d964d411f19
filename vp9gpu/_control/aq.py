"""Adaptive quantisation: which superblocks deserve a finer quantiser than their frame's."""

import numpy as np
from numpy.typing import NDArray

from vp9gpu._control.exact import exp2, log2, power
from vp9gpu._control.plan import Difficulty

_SEGMENTS = 4
_ORDINARY = 1
_SEGMENT_OCTAVES = 0.5
SEGMENT_RATIOS = tuple(exp2(_SEGMENT_OCTAVES * (_ORDINARY - index)) for index in range(_SEGMENTS))
"""Of each segment's step to the frame's."""

_STRENGTH = 0.4  # octaves of step for each octave of a coding error's life
_SURVIVAL = 0.97  # the most of an error that is trusted to reach the next frame
_HYSTERESIS = 0.7  # segments; every change of segment costs bits in the segment map
_COARSE_BIAS = 0.08  # segments
_REFRESH_PERIOD = 10
# The mean coding error of a sample, fitted: a power of the step, or less where the picture is flat.
_ERROR_SCALE, _ERROR_POWER = 0.25, 0.4
_ERROR_FLOOR, _ERROR_PER_DETAIL = 0.03, 0.28
_ONE = 256  # octaves are integers in this unit, so that sums are exact
_LOG2 = np.array([round(_ONE * log2(max(sixteenths, 1) / 16)) for sixteenths in range(1024)])


class AdaptiveQuantization:
    """Follows how long each superblock's coding error will live on in later frames.

    An error lasts where motion predicts the source much better than the quantiser can code it. With
    no look-ahead, the last frame stands in for the next ones.
    """

    def __init__(self, samples: NDArray[np.int64]) -> None:
        self._weights = 1 / samples
        self.forget()

    def forget(self) -> None:
        self._octaves: NDArray[np.int64] = np.zeros(len(self._weights), np.int64)
        self._segments: NDArray[np.uint8] = np.full(len(self._weights), _ORDINARY, np.uint8)
        self.mean_octaves = 0.0
        """log2 of how many frames an error lasts, over the picture."""

    def update(self, difficulty: Difficulty, step: float) -> None:
        sums = difficulty.by_superblock
        change, detail = sums["moved"] * self._weights, sums["intra"] * self._weights
        error = np.minimum(
            _ERROR_FLOOR + _ERROR_PER_DETAIL * detail, _ERROR_SCALE * power(step, _ERROR_POWER)
        )
        error *= error
        change *= change
        lives = (error + change) / ((1 - _SURVIVAL) * error + change)
        self._octaves = _LOG2[(16 * lives).astype(np.int64)]
        self.mean_octaves = int(self._octaves.sum()) / (_ONE * len(lives))

    def lasting_map(self) -> NDArray[np.uint8] | None:
        """Finer steps where errors last longest. None if that is nowhere in particular."""
        slope = _STRENGTH / _SEGMENT_OCTAVES
        places = self._octaves * (slope / _ONE) + (
            _ORDINARY - _COARSE_BIAS - slope * self.mean_octaves
        )
        moves = np.abs(places - self._segments) > _HYSTERESIS
        self._segments = np.where(moves, _nearest_segments(places), self._segments)
        return self._segments if (self._segments != _ORDINARY).any() else None

    def variance_map(self, difficulty: Difficulty) -> NDArray[np.uint8]:
        """Finer steps for flat areas, where errors show, and coarser ones for busy areas."""
        detail = difficulty.by_superblock["intra"] * self._weights
        activity = _LOG2[np.minimum(16 + 16 * detail, len(_LOG2) - 1).astype(np.int64)]
        return _nearest_segments(
            _ORDINARY + (int(activity.sum()) / len(activity) - activity) / _ONE
        )

    def cyclic_refresh_map(self, count: int) -> NDArray[np.uint8]:
        """A run of superblocks that sweeps the picture refines those in it that will last."""
        total = len(self._weights)
        in_sweep = np.arange(total) * _REFRESH_PERIOD // total == count % _REFRESH_PERIOD
        refreshed = in_sweep & (self._octaves >= _ONE // 2)
        return np.where(refreshed, _SEGMENTS - 1, _ORDINARY).astype(np.uint8)


def _nearest_segments(places: NDArray[np.float64]) -> NDArray[np.uint8]:
    return np.minimum(np.maximum(places + 0.5, 0), _SEGMENTS - 1).astype(np.uint8)
