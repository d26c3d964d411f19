"""The scale of constant quality, which follows libvpx's."""

from functools import cache
from itertools import pairwise

from vp9gpu._vp9.quantizer import step_of

# By level, the base step over that level's own at which PSNR equals two-pass libvpx's. It falls,
# since libvpx sets its anchors further apart from other frames the coarser the level is.
_RATIOS = {0: 1.15, 10: 1.27, 24: 1.29, 51: 0.9, 57: 0.85, 63: 1.0}


@cache
def base_step(level: int, bit_depth: int) -> float:
    """That of a frame which no other leans on, at a level from 0 to 63."""
    below, above = next(pair for pair in pairwise(_RATIOS) if level <= pair[1])
    share = (level - below) / (above - below)
    ratio = _RATIOS[below] + share * (_RATIOS[above] - _RATIOS[below])
    return ratio * step_of(level, bit_depth)
