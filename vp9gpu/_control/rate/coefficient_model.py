"""Forecasts frames' sizes from the look-ahead's counts of large coefficients, and learns.

A curve holds bits at each point of a grid of steps, which rise by equal ratios. All arithmetic is
element by element, or sums integers, so that it comes out the same on every machine.
"""

import numpy as np
from numpy.typing import NDArray

from vp9gpu._control.exact import clamp, each_log2, exp2, log2
from vp9gpu._vp9.records import const

Curves = NDArray[np.float64]

KEY, ANCHOR, INNER, LEAF = KINDS = range(4)
RATIO_ONE = 1 << 16

_OCTAVES = 15
_POINTS_PER_OCTAVE = 4
_FINEST_STEP = const.FIRST_THRESHOLD / 2
POINTS = _OCTAVES * _POINTS_PER_OCTAVE + 1
_GRID = np.arange(POINTS, dtype=np.float64)

# What a coefficient adds, in tenths of a bit, for reaching 1/8, 1/4, 1/2 and all of the step, and
# then for each further doubling.
_WEIGHTS = (1, 3, 13, 15)
_DOUBLING_WEIGHT = 15
_HEADER_BITS = 150
_SUPERBLOCK_BITS = 2
_SCALE_RANGE = (1 / 8, 8)
_OTHER_KINDS_SHARE = 0.05  # the weight in a kind's scale of what all kinds have taught


STATISTICS = np.dtype(
    [
        ("kind", np.int64),
        ("seconds", np.float64),
        ("ratio", np.int64),  # of its step to the base step, in 1 / RATIO_ONE
        ("detail", np.int64),  # its `Difficulty.intra`
        ("coefficients", np.int64, const.THRESHOLDS),  # of its residual, that reach each threshold
    ]
)
"""What the analysis says of a frame."""
Statistics = NDArray[np.void]


def _weight_matrix() -> NDArray[np.int64]:
    """[threshold][octave of the step]. The first threshold stands in for those under it."""
    weights = np.zeros((const.THRESHOLDS, _OCTAVES + 1), np.int64)
    for octave in range(_OCTAVES + 1):
        first = octave - len(_WEIGHTS)
        for index, threshold in enumerate(range(first, const.THRESHOLDS)):
            weight = _WEIGHTS[index] if index < len(_WEIGHTS) else _DOUBLING_WEIGHT
            weights[max(threshold, 0), octave] += weight
    return weights


_WEIGHT_MATRIX = _weight_matrix()


def _place(step: float) -> float:
    return clamp(_POINTS_PER_OCTAVE * log2(step / _FINEST_STEP), 0, POINTS - 1)


def bits_at(curve: Curves, step: float) -> float:
    place = _place(step)
    index = min(int(place), POINTS - 2)
    finer, coarser = curve[index : index + 2].tolist()
    return float(finer + (coarser - finer) * (place - index))


def step_for(curve: Curves, bits: float) -> float:
    """The finest that needs no more, or else the end of the grid."""
    fits = curve <= bits
    index = int(fits.argmax())
    place = float(index if fits[index] else POINTS - 1)
    if index:
        finer, coarser = curve[index - 1 : index + 1].tolist()
        place -= (bits - coarser) / (finer - coarser)
    return _FINEST_STEP * exp2(place / _POINTS_PER_OCTAVE)


def size_curves(frames: Statistics, superblocks: int) -> Curves:
    """[frame][its own step], before any learnt scale."""
    curves = np.empty((len(frames), POINTS))
    stride = _POINTS_PER_OCTAVE
    curves[:, ::stride] = frames["coefficients"] @ _WEIGHT_MATRIX / 10 + 1
    while stride > 1:
        known = curves[:, ::stride]
        curves[:, stride // 2 :: stride] = np.sqrt(known[:, :-1] * known[:, 1:])
        stride //= 2
    return curves + (_HEADER_BITS + _SUPERBLOCK_BITS * superblocks)


def by_base(curves: Curves, frames: Statistics, steps: tuple[float, float]) -> Curves:
    """[frame][base step], for frames whose own steps stay within `steps`."""
    shifts = _POINTS_PER_OCTAVE * each_log2(frames["ratio"] / RATIO_ONE)
    places = np.minimum(np.maximum(_GRID + shifts[:, None], _place(steps[0])), _place(steps[1]))
    indices = places.astype(np.int64)
    rest = places - indices
    indices += POINTS * np.arange(len(curves))[:, None]
    finer = curves.take(indices)
    result: Curves = finer + (curves.take(indices + 1) - finer) * rest
    return result


def sum_by_kind(curves: Curves, frames: Statistics) -> NDArray[np.int64]:
    """[kind][step]"""
    is_kind = (frames["kind"] == np.array(KINDS)[:, None]).astype(np.int64)
    sums: NDArray[np.int64] = is_kind @ curves.astype(np.int64)
    return sums


class Scales:
    """True sizes over the curves', for each kind of frame."""

    def __init__(self) -> None:
        self._true = [0.0 for _ in KINDS]
        self._forecast = [0.0 for _ in KINDS]

    def learn(self, kind: int, forecast: float, bits: int) -> None:
        self._true[kind] += bits
        self._forecast[kind] += forecast

    def fade(self, share: float) -> None:
        self._true = [share * each for each in self._true]
        self._forecast = [share * each for each in self._forecast]

    def values(self, prior_bits: float) -> list[float]:
        """Frames that add up to much less than `prior_bits` teach little."""
        true = forecast = prior_bits
        for kind in KINDS:  # `sum` rounds differently from one Python to the next.
            true, forecast = true + self._true[kind], forecast + self._forecast[kind]
        share = _OTHER_KINDS_SHARE
        return [
            clamp((own + share * true) / (expected + share * forecast), *_SCALE_RANGE)
            for own, expected in zip(self._true, self._forecast, strict=True)
        ]


class Refinement:
    """An anchor that is finer than its references also pays for the detail that they lack."""

    def __init__(self) -> None:
        self._detail: Curves = np.ones(POINTS)  # the last key frame's curve
        self._held_bits = 1.0  # where on it the references lie

    def curve(self, anchor: Curves) -> Curves:
        inherited = np.maximum(1 - anchor / self._detail, 0)
        return np.maximum(self._detail - self._held_bits, 0) * inherited

    def note_coded(self, kind: int, curve: Curves, step: float) -> None:
        if kind == KEY:
            self._detail, self._held_bits = curve, 0
        bits = bits_at(self._detail, step)
        renewed = min(bits_at(curve, step) / bits, 1)
        self._held_bits = max(bits, self._held_bits + (bits - self._held_bits) * renewed)
