"""At the default preset, only live anchors search GOLDEN while blocks do not choose it."""

from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
import scenes
from round_trip import fixed, payloads, round_trip, written_frames

from vp9gpu._control.presets import PRESETS
from vp9gpu._stages.stages import Stages
from vp9gpu._vp9.records import const

WIDTH, HEIGHT, FRAMES = 192, 64, 36
SETTLED = 20  # frames into a scene
GOLDEN_KINDS = (const.REF_GOLDEN, const.REF_GOLDEN_ALTREF)


def still(seed=0):
    return scenes.pan(WIDTH, HEIGHT, [(0, 0)] * FRAMES, seed)


def covered():
    """A still and noisy camera. After a while, something swings across its picture."""
    ground = scenes.window(scenes.texture(0), WIDTH, HEIGHT, 0, 0)
    thing, rng = scenes.window(scenes.texture(3), 64, HEIGHT, 0, 0), np.random.default_rng(0)
    frames = []
    for number in range(2 * FRAMES):
        luma, left = ground.copy(), 6 * (20 - abs(max(number - 24, 0) % 40 - 20))
        luma[:, left : left + 64] = thing
        noisy = np.clip(luma + rng.normal(0, 1, luma.shape), 0, 255)
        frames.append(scenes.planes(noisy.astype(np.uint8)))
    return frames


def golden_offers(frames, **settings):
    """Whether each frame but the anchors may use GOLDEN, by its number."""
    with (
        mock.patch.object(Stages, "code", autospec=True, side_effect=Stages.code) as code,
        written_frames(WIDTH, HEIGHT) as written,
    ):
        round_trip(frames, **fixed(30), **settings)
    offers = {}
    for frame, call in zip(written, code.call_args_list, strict=True):
        spec = call.args[1][0].plan.spec
        is_offered = any(spec.reference_mask >> kind & 1 for kind in GOLDEN_KINDS)
        assert is_offered or not np.isin(frame.units["reference"], GOLDEN_KINDS).any()
        if not spec.is_anchor:
            offers[spec.display_index] = is_offered
    return offers


@pytest.mark.parametrize(("speed", "is_offered"), [(6, True), (7, False)])
def test_a_still_picture_does_without_it(speed, is_offered):
    offers = golden_offers(still(), speed=speed)
    assert {own for number, own in offers.items() if number >= SETTLED} == {is_offered}


def test_a_new_scene_gets_it_again():
    offers = golden_offers(still() + still(seed=5), keyframe_max_distance=None)
    assert [offers[number] for number in (FRAMES - 2, FRAMES + 3, 2 * FRAMES - 2)] == [0, 1, 0]


def test_the_anchors_bring_it_back_for_a_background_that_is_uncovered():
    def size(share):
        with mock.patch.dict(PRESETS, {7: replace(PRESETS[7], least_golden_share=share)}):
            return sum(map(len, payloads(round_trip(covered(), **fixed(30)))))

    offers = golden_offers(covered())
    assert not offers[SETTLED + 1] and offers[max(offers)]
    always, on_anchors = size(0), size(2)
    assert on_anchors > 1.1 * always
    assert size(PRESETS[7].least_golden_share) - always < (on_anchors - always) / 4


def test_neither_timing_nor_an_unused_bitrate_changes_the_choice():
    streams = [
        payloads(round_trip(covered(), **fixed(30), max_delay=delay, bitrate_kbps=kbps))
        for delay, kbps in ((0, 10), (24, 10_000))
    ]
    assert streams[0] == streams[1]
