"""From each superblock's importance to its lambda and its segment."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vp9gpu._control.exact import clamp, exp2
from vp9gpu._control.plan import Quantizer
from vp9gpu._vp9.records import const

OCTAVE = 1 << const.OCTAVE_SHIFT
_LAMBDA_OCTAVES = 0.16  # of step, from one lambda to the next
_LAMBDAS_PER_SEGMENT = 3
_MIDDLE = const.MAX_QUANTIZERS // 2
_SPATIAL_STRENGTH = 0.5
_LEAST_SEGMENT_SPREAD = 0.2
_FACTORS = {offset: exp2(offset * _LAMBDA_OCTAVES) for offset in range(-2 * _MIDDLE, 2 * _MIDDLE)}


@dataclass(slots=True)
class FrameQuantizers:
    step: float
    segment_steps: tuple[float, ...]
    quantizers: list[Quantizer]


class LambdaMap(NamedTuple):
    """A frame's superblocks, each by how many lambdas it lies from the frame's own."""

    offsets: range
    indices: NDArray[np.uint8]
    """Into `offsets`."""
    spread: float
    """Their mean distance from the frame's step, in octaves."""


def lambda_maps(octaves: NDArray[np.uint32], means: NDArray[np.float64]) -> list[LambdaMap]:
    """`octaves` are log2 of the importance, by frame and superblock."""
    slope = _SPATIAL_STRENGTH / _LAMBDA_OCTAVES
    places = (slope * means + _MIDDLE + 0.5)[:, None] - octaves * (slope / OCTAVE)
    indices = places.clip(0, const.MAX_QUANTIZERS - 1).astype(np.uint8)
    least, most = indices.min(axis=1), indices.max(axis=1).tolist()
    distances = np.abs(indices.view(np.int8) - np.int8(_MIDDLE)).sum(axis=1).tolist()
    indices -= least[:, None]
    return [
        LambdaMap(range(low - _MIDDLE, high + 1 - _MIDDLE), own, total / len(own) * _LAMBDA_OCTAVES)
        for low, high, own, total in zip(least.tolist(), most, indices, distances, strict=True)
    ]


def frame_quantizers(
    lambdas: LambdaMap, step: float, bounds: tuple[float, float], may_segment: bool
) -> FrameQuantizers:
    """`step` is for the superblocks' mean importance."""

    def step_at(offset: int) -> float:
        return clamp(step * _FACTORS[offset], *bounds)

    offsets = lambdas.offsets
    segments = [0] * len(offsets)
    segment_steps: tuple[float, ...] = ()
    if may_segment and lambdas.spread >= _LEAST_SEGMENT_SPREAD:
        centres = [round(offset / _LAMBDAS_PER_SEGMENT) for offset in offsets]
        distinct = sorted(set(centres))
        segments = [distinct.index(centre) for centre in centres]
        segment_steps = tuple(step_at(centre * _LAMBDAS_PER_SEGMENT) for centre in distinct)
    quantizers = list(map(Quantizer, segments, map(step_at, offsets)))
    return FrameQuantizers(step_at(0), segment_steps, quantizers)
