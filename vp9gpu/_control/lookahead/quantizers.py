"""From each superblock's importance to its lambda and its segment."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from vp9gpu._control.exact import clamp, exp2
from vp9gpu._control.plan import Quantizer
from vp9gpu._vp9.records import const

_ONE = 1 << const.OCTAVE_SHIFT
_LAMBDA_OCTAVES = 0.16  # of step, from one lambda to the next
_LAMBDAS_PER_SEGMENT = 3
_MIDDLE = const.MAX_QUANTIZERS // 2
_SPATIAL_STRENGTH = 0.5
_LEAST_SEGMENT_SPREAD = 0.2  # the superblocks' mean distance from the frame's step, in octaves


@dataclass(slots=True)
class FrameQuantizers:
    step: float
    segment_steps: tuple[float, ...]
    quantizers: list[Quantizer]
    map: NDArray[np.uint8] | None


def mean_octaves(octaves: NDArray[np.uint32]) -> float:
    return int(octaves.sum(dtype=np.int64)) / (_ONE * len(octaves))


@cache
def _factor(offset: int) -> float:
    return exp2(offset * _LAMBDA_OCTAVES)


def _spread(counts: list[int]) -> float:
    """`counts` has how many superblocks take each lambda."""
    distances = sum(count * abs(index - _MIDDLE) for index, count in enumerate(counts))
    return distances / sum(counts) * _LAMBDA_OCTAVES


def frame_quantizers(
    octaves: NDArray[np.uint32],
    step: float,
    lambda_ratio: float,
    bounds: tuple[float, float],
    may_segment: bool,
) -> FrameQuantizers:
    """`octaves` are log2 of the superblocks' importance, and `step` is for their mean."""
    slope = _SPATIAL_STRENGTH / _LAMBDA_OCTAVES
    places = (slope * mean_octaves(octaves) + _MIDDLE + 0.5) - octaves * (slope / _ONE)
    indices = np.minimum(np.maximum(places, 0), const.MAX_QUANTIZERS - 1).astype(np.uint8)
    counts = np.bincount(indices).tolist()
    least = next(index for index, count in enumerate(counts) if count)
    offsets = range(least - _MIDDLE, len(counts) - _MIDDLE)

    def step_at(offset: int) -> float:
        return clamp(step * _factor(offset), *bounds)

    segments = [0] * len(offsets)
    segment_steps: tuple[float, ...] = ()
    if may_segment and _spread(counts) >= _LEAST_SEGMENT_SPREAD:
        centres = [round(offset / _LAMBDAS_PER_SEGMENT) for offset in offsets]
        distinct = sorted(set(centres))
        segments = [distinct.index(centre) for centre in centres]
        segment_steps = tuple(step_at(centre * _LAMBDAS_PER_SEGMENT) for centre in distinct)
    quantizers = [
        Quantizer(segment, lambda_ratio * step_at(offset))
        for segment, offset in zip(segments, offsets, strict=True)
    ]
    return FrameQuantizers(step_at(0), segment_steps, quantizers, indices - least)
