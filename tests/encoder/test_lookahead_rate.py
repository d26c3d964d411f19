"""Rate control with look-ahead, judged from the packets alone."""

import media
import numpy as np
import pytest
import scenes
from round_trip import encode, encoder_for, feed, fixed, payloads, round_trip

from vp9gpu._control.lookahead import planner
from vp9gpu._control.rate.coefficient_model import LEAF, Scales
from vp9gpu._control.rate.lookahead import LookaheadRate

WIDTH, HEIGHT, FPS = 64, 64, 15
AHEAD = {"fps": FPS, "lookahead": 24, "max_delay": 32}
CBR = {"rate_control": "cbr", "buffer_ms": 1000, "buffer_initial_ms": 500, "buffer_optimal_ms": 600}
ORDINARY = scenes.moving(WIDTH, HEIGHT, 20 * FPS)
HARD = scenes.moving(WIDTH, HEIGHT, 60, seed=5, grain=10)


def bits(packets):
    return np.array([8 * len(packet.data) for packet in packets])


def kbps(packets):
    return bits(packets).mean() * FPS / 1000


@pytest.fixture
def as_in_a_long_stream(monkeypatch):
    """Only its last group is steered frame by frame."""
    monkeypatch.setattr(planner, "_SHORT_STREAM", 0)


@pytest.mark.usefixtures("as_in_a_long_stream")
def test_vbr_holds_its_rate_when_the_scenes_grow_harder():
    frames = ORDINARY[:100] + ORDINARY[:1] * 80 + HARD + HARD[::-1]
    assert kbps(encode(frames, bitrate_kbps=30, **AHEAD)) == pytest.approx(30, rel=0.03)


@pytest.mark.parametrize("settings", [{"bitrate_kbps": 5}, {"bitrate_kbps": 200}, CBR])
def test_rate_control_counts_every_byte_of_the_packets(settings, monkeypatch):
    """At low rates, indices and the packets that show hidden frames are a twentieth of them."""
    counted, enter = [], LookaheadRate._enter

    def noted(rate, planned, own, spent):
        counted.append(spent)
        enter(rate, planned, own, spent)

    monkeypatch.setattr(LookaheadRate, "_enter", noted)
    packets = encode(ORDINARY[:90], speed=9, **settings, **AHEAD)
    whole = 82 if settings is CBR else 81  # the frames before the last group
    assert len(counted) >= whole
    assert sum(counted[:whole]) == bits(packets[:whole]).sum()


def test_the_scales_follow_a_scene_on_which_the_model_errs_in_another_way(monkeypatch):
    scales, commit = [], LookaheadRate.commit

    def noted(rate):
        scales.append(rate._learnt.values(0)[LEAF])
        commit(rate)

    def learn(learnt, kind, forecast, bits):
        true_learn(learnt, kind, 1000, 1000 if len(scales) < 10 else 2000)

    true_learn = Scales.learn
    monkeypatch.setattr(Scales, "learn", learn)
    monkeypatch.setattr(LookaheadRate, "commit", noted)
    encode(ORDINARY, bitrate_kbps=30, speed=9, **AHEAD)
    assert scales[5] == pytest.approx(1) and scales[-1] > 1.85


def test_vbr_spends_more_on_a_harder_scene():
    packets = encode(ORDINARY[:1] * 45 + HARD[:45] + ORDINARY[:1] * 30, bitrate_kbps=40, **AHEAD)
    assert kbps(packets[45:90]) > 1.25 * 40 > 2.5 * kbps(packets[:45])


def test_vbr_borrows_from_an_easy_scene_that_only_the_default_lookahead_sees():
    frames = ORDINARY[:110] + ORDINARY[109:110] * 110
    settings = {"fps": FPS, "bitrate_kbps": 20, "speed": 9}
    near, far = (encode(frames, lookahead=length, **settings) for length in (65, "auto"))
    assert kbps(far) == pytest.approx(20, rel=0.03)
    assert kbps(far[:50]) > 1.3 * kbps(near[:50])


@pytest.mark.usefixtures("as_in_a_long_stream")
@pytest.mark.parametrize(("rate", "easy_frames"), [(20, 32), (60, 32), (60, 33), (20, 35)])
def test_the_ending_makes_up_for_a_wrong_forecast_just_before_it(rate, easy_frames):
    frames = HARD + HARD[:5] + ORDINARY[:easy_frames]
    assert kbps(encode(frames, bitrate_kbps=rate, speed=9, **AHEAD)) == pytest.approx(
        rate, rel=0.01
    )


@pytest.mark.usefixtures("as_in_a_long_stream")
@pytest.mark.parametrize(
    ("rate", "ending"), [(15, HARD[:16]), (20, HARD[:16]), (15, scenes.noise(WIDTH, HEIGHT, 16))]
)
def test_a_last_group_that_is_far_harder_than_forecast_keeps_the_rate(rate, ending):
    frames = ORDINARY[:1] * 161 + ending
    assert kbps(encode(frames, bitrate_kbps=rate, speed=9, **AHEAD)) < 1.03 * rate


@pytest.mark.usefixtures("as_in_a_long_stream")
@pytest.mark.parametrize("settings", [{"bitrate_kbps": 8}, {"bitrate_kbps": 3, "crf": 5}])
def test_the_rate_holds_where_one_group_lasts_many_seconds(settings):
    packets = round_trip(HARD[:33] + ORDINARY[:35], fps=2, lookahead=65, speed=9, **settings)
    assert 2 * bits(packets).mean() / 1000 == pytest.approx(settings["bitrate_kbps"], rel=0.015)


@pytest.mark.parametrize("rate", [20, 100])
def test_a_short_clip_lands_near_its_rate(rate):
    packets = round_trip(ORDINARY[:45], bitrate_kbps=rate, **AHEAD)
    assert kbps(packets) == pytest.approx(rate, rel=0.03)


@pytest.mark.parametrize(("count", "rate"), [(30, 30), (30, 120), (70, 30), (70, 120)])
def test_a_clip_of_one_or_two_groups_keeps_the_rate_that_was_asked_for(count, rate):
    frames = (HARD + ORDINARY)[:count]
    packets = round_trip(frames, bitrate_kbps=rate, fps=FPS, lookahead="auto", speed=9)
    assert kbps(packets) == pytest.approx(rate, rel=0.03)


def test_only_upper_frames_are_measured_for_that_and_none_for_the_default_rate(monkeypatch):
    reviewed, review = set(), LookaheadRate.review

    def noted(rate, written, size):
        reviewed.add(rate._planning.window.group.frames[len(written)].spec.display_index)
        return review(rate, written, size)

    monkeypatch.setattr(LookaheadRate, "review", noted)
    encode(ORDINARY[:33], fps=FPS, lookahead="auto", speed=9)
    assert reviewed == {0}
    encode(ORDINARY[:33], fps=FPS, lookahead="auto", speed=9, bitrate_kbps=30)
    assert reviewed == set(range(0, 33, 4))


def test_the_rate_is_a_ceiling_on_constant_quality():
    frames, settings = ORDINARY[:60], {"cq_level": 30, **AHEAD}
    free = encode(frames, rate_control="q", **settings)
    high, low = (
        encode(frames, rate_control="cq", bitrate_kbps=share * kbps(free), **settings)
        for share in (3, 0.5)
    )
    assert kbps(high) == pytest.approx(kbps(free), rel=0.02)
    assert kbps(low) == pytest.approx(kbps(free) / 2, rel=0.1)


@pytest.mark.parametrize(("rate", "quantizer"), [(2, 40), (5000, 20)])
def test_the_quantiser_keeps_its_bounds(rate, quantizer):
    packets = encode(ORDINARY[:20], bitrate_kbps=rate, min_q=20, max_q=40, **AHEAD)
    assert {packet.quantizer for packet in packets} == {quantizer}


def test_lambda_rises_past_the_coarsest_quantiser():
    frames = scenes.noise(WIDTH, HEIGHT, 12)
    coarsest = kbps(encode(frames, **fixed(63), **AHEAD))
    assert kbps(encode(frames, bitrate_kbps=1, **AHEAD)) < 0.8 * coarsest


def test_the_rate_is_per_second_whatever_the_frames_times():
    with encoder_for(ORDINARY, bitrate_kbps=30, **AHEAD) as encoder:
        packets = [p for n, f in enumerate(ORDINARY[:60]) for p in encoder.encode(f, pts=3 * n)]
        packets += encoder.flush()
    assert kbps(packets) / 3 == pytest.approx(30, rel=0.1)


def test_new_settings_take_effect_without_a_key_frame():
    settings = AHEAD | {"lookahead": 9}  # Groups of 8 end where the settings change.
    with encoder_for(ORDINARY, rate_control="q", cq_level=10, **settings) as encoder:
        packets = feed(encoder, ORDINARY[:17])
        encoder.reconfigure(rate_control="vbr", bitrate_kbps=15)
        packets += feed(encoder, ORDINARY[17:65])
        encoder.reconfigure(bitrate_kbps=60)
        packets += feed(encoder, ORDINARY[65:113])
        encoder.reconfigure(**fixed(50))
        packets += feed(encoder, ORDINARY[113:120]) + encoder.flush()
    assert [packet.frame_number for packet in packets if packet.is_keyframe] == [0]
    assert kbps(packets[17:65]) == pytest.approx(15, rel=0.3)
    assert kbps(packets[65:113]) == pytest.approx(60, rel=0.3)
    assert {packet.quantizer for packet in packets[113:]} == {50}


def upset(event):
    white, still = scenes.flat(WIDTH, HEIGHT, [255]), ORDINARY[:1] * 20
    return {
        "cuts": ORDINARY[:20] + HARD[:10] + ORDINARY[200:203] + HARD[20:30],
        "flashes": ORDINARY[:10] + white + ORDINARY[11:20] + (white + HARD[:1]) * 6,
        "noise after a still": still + scenes.noise(WIDTH, HEIGHT, 20),
        "detail after black": scenes.flat(WIDTH, HEIGHT, [0] * 20) + HARD[:20],
    }[event]


@pytest.mark.parametrize("event", ["cuts", "flashes", "noise after a still", "detail after black"])
def test_cbr_never_empties_its_buffer(event):
    rate, level, levels = 25, CBR["buffer_initial_ms"], []
    packets = round_trip(upset(event), bitrate_kbps=rate, **CBR, **AHEAD)
    for size in bits(packets):
        level = min(level + 1000 / FPS - size / rate, CBR["buffer_ms"])
        levels.append(level)
    assert min(levels) >= 0
    assert [packet.buffer_ms for packet in packets] == pytest.approx(levels)


def test_cbr_holds_its_rate():
    packets = encode(ORDINARY[:120], bitrate_kbps=40, **CBR, **AHEAD)
    assert kbps(packets) == pytest.approx(40, rel=0.05)


def test_packets_keep_their_caps():
    frames, mean = upset("cuts"), 40_000 / FPS
    free = bits(encode(frames, bitrate_kbps=40, **AHEAD))
    caps = {"max_intra_rate_pct": 200, "max_inter_rate_pct": 300}
    packets = round_trip(frames, bitrate_kbps=40, **caps, **AHEAD)
    is_key = np.array([packet.is_keyframe for packet in packets])
    assert bits(packets)[is_key].max() <= 2 * mean < free[is_key].max()
    assert bits(packets)[~is_key].max() <= 3 * mean < free[~is_key].max()


@pytest.mark.parametrize(
    "settings", [{"rate_control": "q", "cq_level": 0}, {"bitrate_kbps": 50, "max_q": 8}], ids=str
)
def test_a_target_level_outranks_the_mode(settings):
    frames = scenes.noise(WIDTH, HEIGHT, 40)
    sizes = bits(round_trip(frames, level=10, **settings, **AHEAD | {"fps": 60}))
    means = np.cumsum(sizes) / np.arange(1, len(sizes) + 1) * 60 / 1000
    assert 0.6 * 200 < means[29:].max() <= 200


def test_a_levels_limit_on_frames_is_none_on_packets(caplog):
    frames = scenes.flat(128, 96, [0] * 14) + scenes.noise(128, 96, 6)
    packets = encode(frames, level=10, bitrate_kbps=200, **AHEAD | {"fps": 5})
    assert bits(packets).max() > 400_000 / 4
    assert not media.notices(caplog)


@pytest.mark.parametrize("settings", [{}, CBR, {"fps": 5}], ids=["vbr", "cbr", "slow"])
def test_the_bytes_do_not_depend_on_the_delay(settings):
    prompt, late = (
        encode(upset("cuts"), bitrate_kbps=25, **AHEAD | settings | {"max_delay": delay})
        for delay in (0, 64)
    )
    assert payloads(prompt) == payloads(late)


def test_solving_a_still_last_group_again_does_not_lower_its_step_further(monkeypatch):
    """On a screen, a much finer step takes a hundred times the forecast."""
    bases, review = [], LookaheadRate.review

    def noted(rate, written, size):
        steps = review(rate, written, size)
        if rate._planning.window.group.span.start == 65:
            bases.append(rate.base)
        return steps

    monkeypatch.setattr(LookaheadRate, "review", noted)
    encode(HARD + HARD[48:49] * 16, bitrate_kbps=60, speed=9, **AHEAD)
    assert len(bases) > 3
    assert min(bases) > 0.8 * bases[0]
