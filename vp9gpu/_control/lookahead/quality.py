"""The scale of constant quality, which follows libvpx's."""

from vp9gpu._vp9.quantizer import AC_STEPS, lossy_qindex

_RATIO = 1.15


def base_step(level: int) -> float:
    """That of a frame which no other leans on, at a level from 0 to 63."""
    return _RATIO * AC_STEPS[lossy_qindex(level)]
