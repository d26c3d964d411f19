"""Quantiser steps, which rate control works in, and their indices in the format."""

from bisect import bisect_left

from vp9gpu._vp9.tables import table

AC_STEPS: list[int] = table("ac_qlookup").tolist()
DC_STEPS: list[int] = table("dc_qlookup").tolist()
QINDEX_OF_QUANTIZER: list[int] = table("quantizer_to_qindex").tolist()
MAX_QINDEX = 255


def lossy_qindex(quantizer: int) -> int:
    """The index for a quantiser of 0 to 63. Index 0 would switch the frame to lossless mode."""
    return max(QINDEX_OF_QUANTIZER[quantizer], 1)


def quantizer_of(qindex: int) -> int:
    return 0 if qindex <= 1 else bisect_left(QINDEX_OF_QUANTIZER, qindex)


def qindex_of(step: float, least: int, most: int) -> int:
    """The first index whose AC step reaches `step`, within bounds."""
    return min(max(bisect_left(AC_STEPS, step), least), most)
