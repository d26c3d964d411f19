"""Quantiser steps, which rate control works in, and their indices in the format.

Planners see every stream as if it had 8 bits: a step of the format counts for half as much with
each further bit. A quantiser's step still depends on the depth, since the finer ones grow less.
"""

import functools
from bisect import bisect_left

from vp9gpu._vp9.pixel_format import BIT_DEPTHS
from vp9gpu._vp9.tables import table

QINDEX_OF_QUANTIZER: list[int] = table("quantizer_to_qindex").tolist()
MAX_QINDEX = 255


@functools.cache
def coded_steps(qindex: int, bit_depth: int) -> tuple[int, int]:
    """The format's own, for DC and AC."""
    place = BIT_DEPTHS.index(bit_depth), qindex
    return int(table("dc_qlookup")[place]), int(table("ac_qlookup")[place])


AC_STEPS: dict[int, list[float]] = {
    depth: (steps / (1 << depth - 8)).tolist()
    for depth, steps in zip(BIT_DEPTHS, table("ac_qlookup"), strict=True)
}
"""By bit depth and index."""
LARGEST_STEP = AC_STEPS[8][MAX_QINDEX]
"""No depth has a larger one."""


def lossy_qindex(quantizer: int) -> int:
    """The index for a quantiser of 0 to 63. Index 0 would switch the frame to lossless mode."""
    return QINDEX_OF_QUANTIZER[quantizer] or 1


def step_of(quantizer: int, bit_depth: int) -> float:
    return AC_STEPS[bit_depth][lossy_qindex(quantizer)]


def quantizer_of(qindex: int) -> int:
    return 0 if qindex <= 1 else bisect_left(QINDEX_OF_QUANTIZER, qindex)


def qindex_of(step: float, bit_depth: int, least: int, most: int) -> int:
    """The first index whose AC step reaches `step`, within bounds."""
    return bisect_left(AC_STEPS[bit_depth], step, min(least, most), most)
