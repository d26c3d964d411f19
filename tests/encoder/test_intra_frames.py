"""From preset 7 on, a frame that few lean on tries intra blocks only where they may pay."""

import itertools
from unittest import mock

import numpy as np
import pytest
import scenes
from round_trip import encode, fixed

from vp9gpu._stages.stages import Stages

SIZE, FRAMES = (128, 64), 17


def steady():
    surface = scenes.texture(0)
    return [scenes.planes(scenes.window(surface, *SIZE, 0, 0))] * FRAMES


def flickering():
    """A flat quarter changes its level, which no motion predicts."""
    frames = []
    for index, (luma, _, _) in enumerate(steady()):
        own = luma.copy()
        own[:32, :64] = 100 + 4 * (index % 3)
        frames.append(scenes.planes(own))
    return frames


def plans_of(frames, **settings):
    with mock.patch.object(Stages, "code", autospec=True, side_effect=Stages.code) as code:
        encode(frames, **fixed(30), **settings)
    return [each.plan for call in code.call_args_list for each in call.args[1]]


@pytest.mark.parametrize(
    ("frames", "settings", "is_tried"),
    [
        (steady, {}, False),
        (flickering, {}, True),
        (steady, {"speed": 6}, True),
        (steady, {"content": "screen"}, True),
        (steady, {"speed": 9}, False),
        (flickering, {"speed": 9}, True),
    ],
)
def test_live(frames, settings, is_tried):
    plans = plans_of(frames(), **settings)
    assert plans[1].has_intra, "it opens the scene"
    by_kind = {(plan.spec.is_anchor, plan.has_intra) for plan in plans[6:]}
    assert by_kind == {(True, is_tried or settings.get("speed") != 9), (False, is_tried)}


@pytest.mark.parametrize(("gain", "is_tried"), [(0.05, False), (0.07, True)])
def test_with_look_ahead(gain, is_tried):
    with mock.patch("vp9gpu._control.plan.Difficulty.intra_gain", gain):
        plans = plans_of(scenes.moving(*SIZE, FRAMES), lookahead=20)
    by_level = {(plan.spec.level, plan.has_intra) for plan in plans}
    assert by_level == {(0, True), (1, True), (2, True), (3, is_tried), (4, False)}


def test_frames_of_one_height_try_intra_blocks_together():
    """Or else they would part in their launch, and each part take a whole result buffer."""
    frames = scenes.moving(*SIZE, FRAMES)
    gains = itertools.cycle((0.2, 0, 0))
    with mock.patch("vp9gpu._control.plan.Difficulty.intra_gain", property(lambda _: next(gains))):
        plans = plans_of(frames, lookahead=20)
    assert [plan.has_intra for plan in plans if plan.spec.level == 3] == [True] * 4


@pytest.mark.parametrize("speed", [7, 8, 9])
@pytest.mark.parametrize("lookahead", [0, 20])
def test_every_frame_of_a_fade_tries_intra_blocks(speed, lookahead):
    ground = scenes.window(scenes.texture(0, 4), 192, 64, 0, 0)
    scene = np.vstack([np.full((64, 192), 150), ground])
    frames = [scenes.planes((scene * (8 + n) // 32).astype(np.uint8)) for n in range(FRAMES)]
    assert all(plan.has_intra for plan in plans_of(frames, speed=speed, lookahead=lookahead))
