"""The parts of the planner that need no device."""

import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vp9gpu import Config
from vp9gpu._control import exact
from vp9gpu._control.live_gop import LiveGop
from vp9gpu._control.presets import preset_for
from vp9gpu._control.rate.buffer import Buffer
from vp9gpu._control.references import SLOTS
from vp9gpu._vp9 import quantizer as steps
from vp9gpu._vp9.records import const

COMPOUND = 1 << const.REF_LAST_ALTREF | 1 << const.REF_GOLDEN_ALTREF
EVENTS = st.dictionaries(st.integers(1, 119), st.sampled_from(["key", "restart"]), max_size=8)


@given(st.floats(1e-300, 1e300))
def test_log2(value):
    assert exact.log2(value) == pytest.approx(math.log2(value), abs=1e-5)


@given(st.floats(-900, 900))
def test_exp2(value):
    assert exact.exp2(value) == pytest.approx(2**value, rel=1e-5, abs=0)


@given(st.floats(1e-6, 1e9), st.floats(-3, 3))
def test_power(base, exponent):
    assert exact.power(base, exponent) == pytest.approx(base**exponent, rel=5e-5, abs=0)


@given(st.lists(st.floats(1e-3, 900), min_size=1))
def test_arrays_give_the_very_values_of_single_numbers(values):
    assert exact.each_log2(np.array(values)).tolist() == list(map(exact.log2, values))
    assert exact.each_exp2(-np.array(values)).tolist() == [exact.exp2(-each) for each in values]


def test_a_total_is_added_up_from_first_to_last():
    assert exact.total(np.array([2.0**53] + [1] * 200)) == 2**53
    assert exact.total(np.array([1] * 200 + [2.0**53])) == 2**53 + 200


def test_clamp():
    assert [exact.clamp(value, 1, 3) for value in (0, 1, 2.5, 3, math.inf)] == [1, 1, 2.5, 3, 3]


def test_quantizers_map_to_lossy_indices_and_back():
    indices = [steps.lossy_qindex(quantizer) for quantizer in range(64)]
    assert (indices[0], indices[-1]) == (1, 255)
    assert [steps.quantizer_of(qindex) for qindex in indices] == list(range(64))


@pytest.mark.parametrize("depth", [8, 10, 12])
def test_a_step_gives_its_own_index_within_the_bounds(depth):
    own = steps.AC_STEPS[depth]
    assert [steps.qindex_of(step, depth, 0, 255) for step in own] == list(range(256))
    assert [steps.qindex_of(step, depth, 10, 200) for step in (0, 1e9)] == [10, 200]
    assert own[-1] == pytest.approx(steps.LARGEST_STEP, abs=0.1)


def buffer_config(rate=100, optimal_ms=600):
    levels = {"buffer_ms": 1000, "buffer_initial_ms": 500, "buffer_optimal_ms": optimal_ms}
    return Config(width=16, height=16, bitrate_kbps=rate, **levels)


def test_the_buffer_gains_time_and_loses_frames_within_its_size():
    buffer, levels = Buffer(buffer_config()), []
    for seconds, bits in ((0.1, 30_000), (5, 0), (0.1, 15_000), (0, 1e9)):
        buffer.add(seconds, bits)
        buffer.settle_oldest()
        levels.append(buffer.level)
    assert levels == pytest.approx([30_000, 100_000, 95_000, -100_000])


def test_a_guess_can_be_corrected_until_it_settles():
    buffer = Buffer(buffer_config())
    first, second = buffer.add(0.1, 1000), buffer.add(0.1, 2000)
    first.bits = 11_000
    buffer.settle_oldest()
    first.bits, second.bits = 0, 4000
    assert buffer.level == pytest.approx(50_000 + 20_000 - 11_000 - 4000)


def test_a_new_rate_keeps_the_level_in_time():
    buffer = Buffer(buffer_config())
    buffer.add(0.1, 20_000)
    buffer.settle_oldest()
    buffer.add(0.1, 15_000)
    buffer.configure(buffer_config(400))
    assert (buffer.level, buffer.size) == pytest.approx((4 * 35_000, 400_000))


@pytest.mark.parametrize("change", [0.1, 4])
def test_a_size_that_comes_after_a_new_rate_counts_at_the_old_one(change):
    buffer = Buffer(buffer_config())
    entry = buffer.add(0.1, 1000)
    buffer.configure(buffer_config(int(100 * change)))
    assert entry.bits == 1000  # A level's allowance reads it too.
    entry.bits = 15_000
    assert buffer.level == pytest.approx(change * 45_000)
    buffer.settle_oldest()
    assert buffer.level == pytest.approx(change * 45_000)


def test_frames_from_before_a_reset_count_for_nothing_as_they_settle():
    buffer = Buffer(buffer_config())
    entries = [buffer.add(0.1, 80_000) for _ in range(4)]
    buffer.reset_to_goal()
    for entry in entries:
        entry.bits = 120_000
        buffer.settle_oldest()
        assert buffer.level == buffer.goal


@pytest.mark.parametrize("unsteered", [{"rate_control": "q"}, {"min_q": 9, "max_q": 9}])
def test_steering_resumes_at_the_level_where_it_stopped(unsteered):
    buffer = Buffer(buffer_config())
    assert buffer.follow(0.1, 40_000) == pytest.approx(200)
    buffer.configure(replace(buffer_config(), **unsteered))
    assert buffer.follow(0.1, 90_000) == pytest.approx(-600)
    buffer.configure(buffer_config(400))
    assert buffer.follow(0.1, 0) == pytest.approx(300)


def test_the_goal_moves_to_the_optimum_and_stays():
    buffer, goals = Buffer(buffer_config(optimal_ms=900)), []
    for _ in range(600):
        buffer.add(0.1, 10_000)
        goals.append(buffer.goal)
    assert goals == sorted(goals)
    assert 50_000 <= goals[0] < goals[-1] == pytest.approx(90_000)


def gop_for(**settings):
    config = Config(width=16, height=16, **settings)
    return LiveGop(preset_for(config), config)


@given(
    st.integers(5, 9),
    st.integers(1, 3),
    st.booleans(),
    st.sampled_from(["default", "screen"]),
    st.sampled_from([(41, 6), (50, 4)]),
    EVENTS,
)
def test_the_live_pattern_suits_a_decoders_slots(speed, layers, resilient, content, limit, events):
    """The slots are followed as a decoder would: each holds a frame's number and layer."""
    level, slot_count = limit
    gop = gop_for(
        speed=speed, temporal_layers=layers, error_resilient=resilient, content=content, level=level
    )
    slots, searched = [None] * SLOTS, []
    for number in range(120):
        if events.get(number) == "restart":
            gop.restart_pattern()
        is_key = number == 0 or events.get(number) == "key"
        spec = gop.spec(2 * number, is_key)  # as if every other frame were dropped
        assert spec == gop.spec(2 * number, is_key)
        assert (spec.display_index, spec.coding_index, spec.is_shown) == (2 * number, number, True)
        previous = gop.previous_references(spec)
        gop.advance(spec)
        if is_key:
            assert (spec.temporal_layer, spec.refresh_mask) == (0, 0xFF)
            slots, searched = [(number, 0)] * SLOTS, []
            continue
        references = [slots[each.slot] for each in spec.references]
        assert [(each.coding_index, each.distance) for each in spec.references] == [
            (held, 2 * (held - number)) for held, _ in references
        ]
        used = [spec.reference_mask >> const.REF_LAST + index & 1 for index in range(3)]
        assert used[0]
        assert all(layer <= spec.temporal_layer for _, layer in references)
        if layers == 1:
            assert references[0][0] == number - 1
            assert spec.is_anchor or number not in events
        if resilient or layers > 1 or speed > 7:
            assert not spec.reference_mask & COMPOUND
        for reference, carried in zip(references, previous, strict=True):
            assert carried == const.NOT_SEARCHED or searched[carried] == reference
        searched = [
            each if is_used else None for each, is_used in zip(references, used, strict=True)
        ]
        assert spec.refresh_mask in {1 << slot for slot in range(slot_count)}
        slots[spec.refresh_mask.bit_length() - 1] = (number, spec.temporal_layer)


@given(st.integers(5, 9), st.integers(1, 3), st.integers(0, 119), EVENTS)
def test_four_slots_offer_the_same_pictures_as_six(speed, layers, change, events):
    """From the frame at which a higher frame rate raises the level, too."""
    six, four = (gop_for(speed=speed, temporal_layers=layers) for _ in range(2))
    for number in range(120):
        if number >= change:
            four.configure(Config(width=1920, height=1080, fps=120 if number == change else 30))
        offers = []
        for gop in (six, four):
            if events.get(number) == "restart":
                gop.restart_pattern()
            spec = gop.spec(number, number == 0 or events.get(number) == "key")
            gop.advance(spec)
            offers.append([spec.reference_mask, *(each.coding_index for each in spec.references)])
        assert offers[0] == offers[1]
        assert spec.is_key or number < change or spec.refresh_mask < 1 << 4
