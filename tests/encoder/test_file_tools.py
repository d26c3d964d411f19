"""Tools that only some presets have, switched on in a small live stream."""

from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
import scenes
from round_trip import fixed, payloads, round_trip, written_frames

from vp9gpu import Config
from vp9gpu._control.presets import ALL_TOOLS, PRESETS, PRUNING_RATE, preset_for
from vp9gpu._vp9.records import const

SPEED = 5
WIDTH, HEIGHT = 187, 125
QUANTIZERS = (12, 28, 44)
KEY_FRAMES = {
    "camera": scenes.moving(WIDTH, HEIGHT, 1, grain=1),
    "text": scenes.screen(WIDTH, HEIGHT, 1),
}


def coded_with(frames, quantizer, **tools):
    with mock.patch.dict(PRESETS, {SPEED: replace(ALL_TOOLS, **tools)}):
        return round_trip(frames, speed=SPEED, **fixed(quantizer))


def size_ratio(frames, tools, others):
    """Of the stream with `tools` to that with `others`, at equal quality."""

    def point(quantizer, own):
        packets = coded_with(frames, quantizer, **own)
        size = sum(len(packet.data) for packet in packets)
        return np.mean([packet.psnr for packet in packets]), np.log2(size)

    curves = [np.transpose([point(q, own) for q in QUANTIZERS[::-1]]) for own in (tools, others)]
    shared = np.linspace(max(db.min() for db, _ in curves), min(db.max() for db, _ in curves))
    own, other = (np.interp(shared, *points).mean() for points in curves)
    return 2 ** (own - other)


@pytest.mark.parametrize("quantizer", QUANTIZERS)
@pytest.mark.parametrize("scene", KEY_FRAMES)
def test_the_searched_filter_level_leaves_less_error(scene, quantizer):
    """Nothing else in a key frame depends on the level."""
    frames = KEY_FRAMES[scene]
    (plain,), (searched,) = (
        coded_with(frames, quantizer, filter_search=on) for on in (False, True)
    )
    assert sum(searched.squared_error) < sum(plain.squared_error)


def test_deciding_intra_by_real_transforms_makes_a_key_frame_cheaper_and_more_phases_more_so():
    frames = KEY_FRAMES["camera"]
    assert size_ratio(frames, {"intra_phases": 3}, {}) < 0.88
    assert size_ratio(frames, {"intra_phases": 8}, {"intra_phases": 3}) < 1


def test_it_makes_the_intra_regions_of_an_inter_frame_cheaper():
    """Half of the second picture is new. The first is flat, and so costs next to nothing."""
    flat = [np.full_like(plane, 128) for plane in KEY_FRAMES["camera"][0]]
    mixed = [plane.copy() for plane in KEY_FRAMES["camera"][0]]
    for plane in mixed:
        plane[:, : plane.shape[1] // 2] = 128
    assert [packet.is_keyframe for packet in coded_with([flat, mixed], 28)] == [True, False]
    assert size_ratio([flat, mixed], {"intra_phases": 3}, {}) < 0.95


@pytest.mark.parametrize("tools", [{}, {"intra_phases": 3}])
def test_white_squares_on_black_get_transforms_that_do_not_overflow(tools):
    rows, columns = np.indices((128, 128)) // 32
    grey = np.full((64, 64), 128, np.uint8)
    (packet,) = coded_with([((rows + columns).astype(np.uint8) % 2 * 255, grey, grey)], 20, **tools)
    assert packet.psnr > 40


def test_two_phases_are_too_few_for_it():
    with pytest.raises(ValueError, match="intra_phases is 2"):
        replace(ALL_TOOLS, intra_phases=2)


def test_levels_chosen_twice_from_nearest_rounding_make_a_key_frame_cheaper():
    assert size_ratio(KEY_FRAMES["text"], {"level_passes": 2, "rounding": 0.5}, {}) < 0.98


def test_more_rounds_of_variations_find_cheaper_motion():
    frames = scenes.moving(WIDTH, HEIGHT, 6, grain=1)
    coarse = {"search_steps": ((), ())}
    assert size_ratio(frames, coarse | {"variation_rounds": 3}, coarse) < 0.995


def test_early_variations_gain_most_of_what_a_round_of_other_filters_does():
    frames, none = scenes.moving(WIDTH, HEIGHT, 12, grain=2), {"variations": (0, 0, 0)}
    early = size_ratio(frames, none | {"early_variations": (True,) * 3}, none)
    late = size_ratio(frames, {"variations": (2, 2, 2)}, none)
    assert late < 0.99
    assert 1 - early > 0.7 * (1 - late)


def test_the_penalty_for_4x4_transforms_makes_them_rarer_in_inter_blocks():
    def count(penalty):
        with written_frames(WIDTH, HEIGHT) as written:
            coded_with(scenes.moving(WIDTH, HEIGHT, 4, grain=2), 12, tx_4x4_penalty=penalty)
        units = np.concatenate([frame.units.ravel() for frame in written])
        is_coded_inter = (units["reference"] != const.REF_INTRA) & (units["skip"] == 0)
        return np.count_nonzero(is_coded_inter & (units["tx_size"] == const.TX_4X4))

    assert count(0) > count(PRESETS[7].tx_4x4_penalty) > count(1 << 24) == 0


def test_a_second_pass_of_the_decision_finds_cheaper_motion():
    frames = scenes.moving(WIDTH, HEIGHT, 12, grain=1)
    assert size_ratio(frames, {"passes": 2, "phases": 1}, {"phases": 1}) < 0.995


def test_real_trials_of_the_finalists_find_cheaper_motion_than_the_model():
    frames = scenes.moving(WIDTH, HEIGHT, 6, grain=2)
    assert size_ratio(frames, {"passes": 2, "finalists": 8}, {"passes": 2}) < 0.995


@pytest.mark.parametrize("decide_depth", [2, 3])
def test_pruning_by_a_rate_that_no_block_undercuts_changes_nothing(decide_depth):
    frames = scenes.moving(WIDTH, HEIGHT, 6, grain=1)
    unpruned, safe, reckless = (
        payloads(coded_with(frames, 20, decide_depth=decide_depth, least_part_rate=rate))
        for rate in (0, 1, 100 * PRUNING_RATE)
    )
    assert unpruned == safe != reckless


def test_pruning_at_the_presets_rate_costs_next_to_nothing():
    frames = scenes.moving(WIDTH, HEIGHT, 6, grain=1)
    assert size_ratio(frames, {"least_part_rate": PRUNING_RATE}, {}) < 1.005


@pytest.mark.parametrize("name", ["passes", "iterations"])
def test_pruning_is_refused_where_a_frame_is_decided_again(name):
    with pytest.raises(ValueError, match="least_part_rate"):
        replace(ALL_TOOLS, least_part_rate=PRUNING_RATE, **{name: 2})


def test_large_live_pictures_have_tools_of_their_own_at_the_default_preset(monkeypatch):
    def is_usual(width, height, speed):
        return preset_for(Config(width=width, height=height, speed=speed)) is PRESETS[speed]

    assert is_usual(2560, 1600, 7) and is_usual(3840, 2160, 6) and not is_usual(3840, 2160, 7)
    frames = scenes.moving(WIDTH, HEIGHT, 8)
    usual = round_trip(frames, **fixed(28))
    monkeypatch.setattr("vp9gpu._control.presets._LARGE_SAMPLES", WIDTH * HEIGHT)
    large = round_trip(frames, **fixed(28))
    assert payloads(large) != payloads(usual)
    assert np.mean([a.psnr - b.psnr for a, b in zip(usual, large, strict=True)]) < 0.1
