"""One frame's plan, from the base step and the importance of its superblocks."""

import math
from collections.abc import Mapping

from vp9gpu._config import Config, pixel_format_of
from vp9gpu._control.exact import Floats, each_exp2
from vp9gpu._control.headers import frame_header
from vp9gpu._control.lookahead.groups import SeenFrame
from vp9gpu._control.lookahead.plan import ByHeight, Group, GroupFrame, inner_by_height
from vp9gpu._control.lookahead.quantizers import LambdaMap, frame_quantizers
from vp9gpu._control.plan import FramePlan, Rates
from vp9gpu._control.presets import Preset
from vp9gpu._vp9.quantizer import step_of
from vp9gpu._vp9.records import const

CONTEXTS = ByHeight(key=0, anchor=0, inner=(3, 2, 1))
"""Frames of like height share their probabilities."""
STEP_OCTAVES = ByHeight(key=0.0, anchor=0.0, inner=(0.0, 0.1, 0.2, 0.3))
"""Of a frame's step over the base step, before its importance counts."""

_STRENGTH = 0.5  # octaves of step for each octave of importance
_GOLDEN_KINDS = 1 << const.REF_GOLDEN | 1 << const.REF_GOLDEN_ALTREF


def step_ratios(step_octaves: Floats, mean_octaves: Floats) -> Floats:
    """Of frames' steps to the base step."""
    return each_exp2(step_octaves - _STRENGTH * mean_octaves)


def intra_gains(group: Group, seen: Mapping[int, SeenFrame]) -> dict[int, float]:
    """The mean for each height. Its frames share launches, so all try intra blocks or none."""
    gains = {}
    for level in inner_by_height(group.frames):
        own = (seen[frame.spec.display_index].difficulty.intra_gain for frame in level)
        gains[level[0].height] = math.fsum(own) / len(level)
    return gains


def frame_plan(
    frame: GroupFrame,
    lambdas: LambdaMap,
    step: float,
    config: Config,
    preset: Preset,
    rates: Rates | None,
    intra_gain: float,
) -> FramePlan:
    """`step` is the frame's own, which the config's bounds may still change."""
    spec, depth = frame.spec, pixel_format_of(config).bit_depth
    bounds = step_of(config.min_q, depth), step_of(config.max_q, depth)
    may_segment = spec.is_anchor and config.aq_mode != 0 and not config.lossless
    own = frame_quantizers(lambdas, step, bounds, may_segment)
    if preset.references < const.REFERENCES:
        spec.reference_mask &= ~_GOLDEN_KINDS
    return FramePlan(
        spec=spec,
        header=frame_header(
            spec,
            config,
            own.step,
            own.segment_steps,
            context=CONTEXTS.of(frame),
            altref_sign_bias=True,
            error_resilient=False,
        ),
        preset=preset,
        quantizers=own.quantizers,
        quantizer_map=lambdas.indices,
        rates=rates,
        has_intra=spec.is_anchor or intra_gain >= preset.least_intra_gain,
        use_prev_frame_mvs=False,
        previous_references=(const.NOT_SEARCHED,) * len(spec.references),
        static_threshold=config.static_threshold,
        scales_proposals=True,
    )
