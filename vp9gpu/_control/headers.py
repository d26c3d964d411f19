"""A frame's header, from its place in the stream and its quantiser steps."""

from collections.abc import Sequence

from vp9gpu._config import COLOR_SPACES, Config, pixel_format_of
from vp9gpu._control.plan import FrameSpec
from vp9gpu._vp9.frame_header import FrameHeader
from vp9gpu._vp9.quantizer import AC_STEPS, lossy_qindex, qindex_of

# The loop filter's level rises in a line with the quantiser step.
_FILTER_OFFSET = 2.8
_FILTER_SLOPE = 0.064
_MAX_FILTER_LEVEL = 63


def frame_header(
    spec: FrameSpec,
    config: Config,
    step: float,
    segment_steps: Sequence[float],
    *,
    context: int,
    altref_sign_bias: bool,
    error_resilient: bool,
) -> FrameHeader:
    depth = pixel_format_of(config).bit_depth
    least, most = lossy_qindex(config.min_q), lossy_qindex(config.max_q)
    qindex = 0 if config.lossless else qindex_of(step, depth, least, most)
    segment_qindex: tuple[int, ...] = ()
    if segment_steps:
        segment_qindex = tuple([qindex_of(own, depth, least, most) for own in segment_steps])
    return FrameHeader(
        is_key=spec.is_key,
        is_shown=spec.is_shown,
        qindex=qindex,
        filter_level=_filter_level(qindex, depth),
        sharpness=config.sharpness,
        reference_slots=tuple([reference.slot for reference in spec.references]) or (0, 0, 0),
        refresh_mask=spec.refresh_mask,
        altref_sign_bias=altref_sign_bias,
        context=context,
        error_resilient=error_resilient,
        frame_parallel=config.frame_parallel,
        segment_qindex=segment_qindex,
        color_space=COLOR_SPACES.index(config.color_space),
        full_range=config.color_range == "full",
    )


def _filter_level(qindex: int, bit_depth: int) -> int:
    level = int(_FILTER_OFFSET + _FILTER_SLOPE * AC_STEPS[bit_depth][qindex])
    return min(level, _MAX_FILTER_LEVEL) if qindex else 0
