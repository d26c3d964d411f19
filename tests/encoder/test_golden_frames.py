"""At the default preset, a large live picture uses GOLDEN only while coding errors last."""

from unittest import mock

import numpy as np
import pytest
import scenes
from round_trip import fixed, payloads, round_trip, written_frames

from vp9gpu._stages.stages import Stages
from vp9gpu._vp9.records import const

WIDTH, HEIGHT, FRAMES = 128, 64, 24
SETTLED = 14  # the first frame whose GOLDEN always differs from its other references
GOLDEN_KINDS = (const.REF_GOLDEN, const.REF_GOLDEN_ALTREF)


def still():
    return scenes.pan(WIDTH, HEIGHT, [(0, 0)] * FRAMES)


def grainy():
    return scenes.moving(WIDTH, HEIGHT, FRAMES, grain=6)


def is_large(large=True):
    return mock.patch("vp9gpu._control.live_planner._LARGE_SAMPLES", WIDTH * HEIGHT + (not large))


def golden_offers(frames, **settings):
    """Whether each frame may use GOLDEN. None does against its plan."""
    with (
        mock.patch.object(Stages, "code", autospec=True, side_effect=Stages.code) as code,
        written_frames(WIDTH, HEIGHT) as written,
    ):
        round_trip(frames, **fixed(20), **settings)
    masks = [call.args[1][0].plan.spec.reference_mask for call in code.call_args_list]
    offers = [any(mask >> kind & 1 for kind in GOLDEN_KINDS) for mask in masks]
    for frame, is_offered in zip(written, offers, strict=True):
        assert is_offered or not np.isin(frame.units["reference"], GOLDEN_KINDS).any()
    return offers


@pytest.mark.parametrize(
    ("frames", "large", "speed", "is_offered"),
    [
        (grainy, True, 7, False),
        (still, True, 7, True),
        (grainy, False, 7, True),
        (grainy, True, 6, True),
    ],
)
def test_where_it_is_offered(frames, large, speed, is_offered):
    with is_large(large):
        assert set(golden_offers(frames(), speed=speed)[SETTLED:]) == {is_offered}


def test_it_returns_when_the_picture_comes_to_rest():
    frames = grainy()
    frames += frames[-1:] * FRAMES
    with is_large():
        offers = golden_offers(frames)
        assert (offers[FRAMES - 1], offers[-1]) == (False, True)
        prompt, delayed = (round_trip(frames, max_delay=delay) for delay in (0, 24))
    assert payloads(prompt) == payloads(delayed)
