"""Rate control, judged from the packets' sizes and timestamps alone."""

import itertools
from fractions import Fraction

import numpy as np
import pytest
import scenes
from round_trip import encode, encoder_for, feed, payloads, round_trip

WIDTH, HEIGHT, FPS = 128, 64, 30
LIVE = {
    "rate_control": "cbr",
    "buffer_ms": 1000,
    "buffer_initial_ms": 500,
    "buffer_optimal_ms": 600,
    "keyframe_max_distance": 3000,
}
STEADY = LIVE | {"max_intra_rate_pct": 300}  # leaves no debt from the first frame to repay
LONG_BUFFER = {"buffer_ms": 6000, "buffer_optimal_ms": 5000}
ORDINARY = scenes.moving(WIDTH, HEIGHT, 20 * FPS)


def kbps(packets, seconds):
    return sum(len(packet.data) for packet in packets) * 8 / 1000 / seconds


def buffer_levels(packets, target_kbps, tick=1 / FPS):
    """A decoder's buffer, in milliseconds, after each packet of a `LIVE` stream."""
    level, levels, last = LIVE["buffer_initial_ms"], [], packets[0].pts - 1 / FPS / tick
    for packet in packets:
        level += 1000 * (packet.pts - last) * tick - 8 * len(packet.data) / target_kbps
        level, last = min(level, LIVE["buffer_ms"]), packet.pts
        levels.append(level)
    return levels


def upset(event):
    other = scenes.moving(WIDTH, HEIGHT, 40, seed=5, grain=10)
    white, still = scenes.flat(WIDTH, HEIGHT, [255]), ORDINARY[:1] * 45
    return {
        "cuts": ORDINARY[:20] + other[:10] + ORDINARY[200:203] + other[20:],
        "dissolve": ORDINARY[:20] + scenes.dissolve(ORDINARY[20:40], other[:20]) + other[20:],
        "flashes": ORDINARY[:20] + white + ORDINARY[21:30] + (white + other[:1]) * 8,
        "noise after a still": still + scenes.noise(WIDTH, HEIGHT, 30) + still[:10],
        "detail after black": scenes.flat(WIDTH, HEIGHT, [0] * 45) + other,
    }[event]


@pytest.mark.parametrize("settings", [{}, {"speed": 9, "keyframe_max_distance": None}], ids=str)
@pytest.mark.parametrize(
    "event", ["cuts", "dissolve", "flashes", "noise after a still", "detail after black"]
)
def test_the_buffer_never_empties(event, settings):
    frames, rate = upset(event), 150
    packets = encode(frames, bitrate_kbps=rate, **LIVE | settings)
    levels = buffer_levels(packets, rate)
    assert len(packets) == len(frames)
    assert min(levels) >= 0
    assert [packet.buffer_ms for packet in packets] == pytest.approx(levels)


@pytest.mark.parametrize(
    ("settings", "tolerance"),
    [(LIVE, 0.02), (LIVE | {"temporal_layers": 3, "aq_mode": 3}, 0.02), ({}, 0.05)],
    ids=["cbr", "cbr with layers", "vbr"],
)
def test_the_rate_over_twenty_seconds(settings, tolerance):
    packets = encode(ORDINARY, bitrate_kbps=100, speed=9, max_delay=8, **settings)
    assert kbps(packets, 20) == pytest.approx(100, rel=tolerance)


@pytest.mark.parametrize("mode", ["cbr", "vbr"])
def test_the_rate_holds_with_two_cuts_a_second(mode):
    shots = (scenes.moving(WIDTH, HEIGHT, 15, seed=seed) for seed in range(40))
    packets = encode([*itertools.chain(*shots)], bitrate_kbps=60, rate_control=mode, speed=9)
    assert sum(packet.is_keyframe for packet in packets) >= 20
    assert kbps(packets, 20) == pytest.approx(60, rel=0.02)


def test_the_reported_buffer_recovers_from_any_debt():
    with encoder_for(ORDINARY, bitrate_kbps=60, max_q=5, speed=9, **LIVE) as encoder:
        owed = feed(encoder, scenes.noise(WIDTH, HEIGHT, 10))[-1].buffer_ms
        encoder.reconfigure(max_q=63)
        assert owed == -LIVE["buffer_ms"] and feed(encoder, ORDINARY[:150])[-1].buffer_ms > 0


@pytest.mark.parametrize("rates", [(60, 240), (240, 60)], ids=str)
def test_a_fourfold_step_settles_within_a_second(rates):
    with encoder_for(ORDINARY, bitrate_kbps=rates[0], **STEADY) as encoder:
        feed(encoder, ORDINARY[:60])
        encoder.reconfigure(bitrate_kbps=rates[1])
        packets = feed(encoder, ORDINARY[60:122])
    assert not any(packet.is_keyframe for packet in packets)
    assert min(packet.buffer_ms for packet in packets) >= 0
    assert kbps(packets[FPS:], 32 / FPS) == pytest.approx(rates[1], rel=0.12)


@pytest.mark.parametrize("speed", [7, 9])
def test_frames_from_before_a_step_down_leave_no_debt(speed):
    settings = STEADY | {"speed": speed, "drop_frame_pct": 30}
    with encoder_for(ORDINARY, bitrate_kbps=600, **settings) as encoder:
        feed(encoder, ORDINARY[:30])
        encoder.reconfigure(bitrate_kbps=60)
        assert len(feed(encoder, ORDINARY[30:50])) == 20


each_unsteered = pytest.mark.parametrize(
    "unsteered", [{"rate_control": "q", "cq_level": 2}, {"min_q": 2, "max_q": 2}]
)


@pytest.mark.parametrize("rate", [10, 200])
@each_unsteered
def test_frames_that_had_no_rate_leave_no_debt(unsteered, rate):
    settings = LIVE | {"speed": 9, "drop_frame_pct": 30} | unsteered
    with encoder_for(ORDINARY, bitrate_kbps=10, **settings) as encoder:
        feed(encoder, ORDINARY[:20])
        encoder.reconfigure(rate_control="cbr", bitrate_kbps=rate, min_q=0, max_q=63)
        packets = feed(encoder, ORDINARY[20:50])
    assert len(packets) == 30
    assert kbps(packets, 30 / FPS) == pytest.approx(rate, rel=0.25)
    assert min(packet.buffer_ms for packet in packets) > 0


@each_unsteered
def test_frames_that_had_no_rate_leave_no_debt_with_look_ahead(unsteered):
    settings = LIVE | {"speed": 9, "lookahead": 16} | unsteered
    with encoder_for(ORDINARY, bitrate_kbps=30, **settings) as encoder:
        packets = feed(encoder, ORDINARY[:40])
        encoder.reconfigure(rate_control="cbr", min_q=0, max_q=63)
        packets = (packets + feed(encoder, ORDINARY[40:72]) + encoder.flush())[40:]
    assert kbps(packets, 32 / FPS) == pytest.approx(30, rel=0.25)
    assert min(packet.buffer_ms for packet in packets) > 0


def test_new_settings_keep_the_debt_of_a_quantiser_that_stays_fixed():
    settings = LIVE | {"speed": 9, "drop_frame_pct": 30, "min_q": 2, "max_q": 2}
    with encoder_for(ORDINARY, bitrate_kbps=10, **settings) as encoder:
        packets = feed(encoder, ORDINARY[:10])
        for frame, rate in zip(ORDINARY[10:20], itertools.cycle([11, 10])):
            encoder.reconfigure(bitrate_kbps=rate)
            packets += encoder.encode(frame)
    assert [packet.frame_number for packet in packets] == list(range(0, 20, 2))


@pytest.mark.parametrize("frames", [45, 46, 47])
def test_a_longer_buffer_that_begins_inside_a_group_is_not_spent(frames):
    settings = LIVE | {"speed": 9, "lookahead": 16, "rate_control": "q", "cq_level": 10}
    with encoder_for(ORDINARY, bitrate_kbps=30, **settings) as encoder:
        packets = feed(encoder, ORDINARY[:frames])
        encoder.reconfigure(rate_control="cbr", buffer_initial_ms=4000, **LONG_BUFFER)
        packets += feed(encoder, ORDINARY[frames : frames + 90]) + encoder.flush()
    assert kbps(packets[frames:], 90 / FPS) == pytest.approx(30, rel=0.25)


def test_a_buffer_that_starts_under_the_drop_level_is_steered_clear_of_it():
    settings = STEADY | LONG_BUFFER | {"speed": 9, "drop_frame_pct": 30, "buffer_initial_ms": 1000}
    packets = encode(ORDINARY[:180], bitrate_kbps=100, **settings)
    assert [packet.frame_number for packet in packets[-120:]] == list(range(60, 180))
    assert packets[-1].buffer_ms > 2000  # Frames are dropped under 1500.


@pytest.mark.parametrize(("mode", "count"), [("cbr", 5), ("vbr", 10)])
def test_only_cbr_drops_frames(mode, count):
    settings = LIVE | {"rate_control": mode, "speed": 9, "drop_frame_pct": 30, "max_q": 4}
    assert len(encode(ORDINARY[:10], bitrate_kbps=10, **settings)) == count


def test_a_new_frame_rate_keeps_the_bitrate():
    with encoder_for(ORDINARY, bitrate_kbps=100, timebase=Fraction(1, 90000), **STEADY) as encoder:
        feed(encoder, ORDINARY[:30])
        encoder.reconfigure(fps=10)
        packets = feed(encoder, ORDINARY[30:60])
    assert not any(packet.is_keyframe for packet in packets)
    assert kbps(packets[10:], 2) == pytest.approx(100, rel=0.12)


@pytest.mark.parametrize(
    "gaps_ms", [[100], [10, 20, 15], [5, 120, 33, 60, 8, 200, 16], [1] * 6 + [227]], ids=str
)
def test_timestamps_count_for_more_than_the_frame_rate(gaps_ms):
    stamps = np.cumsum(list(itertools.islice(itertools.cycle(gaps_ms), 140)))
    settings = STEADY | {"bitrate_kbps": 120, "speed": 9, "timebase": Fraction(1, 1000)}
    with encoder_for(ORDINARY, **settings) as encoder:
        packets = [encoder.encode(ORDINARY[n], pts=pts)[0] for n, pts in enumerate(stamps)]
    assert min(buffer_levels(packets, 120, tick=1 / 1000)) >= 0
    assert kbps(packets[56:], (stamps[-1] - stamps[55]) / 1000) == pytest.approx(120, rel=0.12)


@pytest.mark.parametrize("mode", ["cbr", "vbr"])
@pytest.mark.parametrize("percent", [150, 400])
def test_key_frames_keep_to_their_cap(mode, percent):
    settings = {"bitrate_kbps": 80, "rate_control": mode, "keyframe_max_distance": 16}
    cap = 80_000 / 8 / FPS * percent / 100
    assert len(encode(ORDINARY[:1], **settings)[0].data) > cap
    packets = encode(upset("cuts"), {5}, max_intra_rate_pct=percent, **settings)
    sizes = [len(packet.data) for packet in packets if packet.is_keyframe]
    assert len(sizes) >= 4
    assert cap / 2 < max(sizes) <= cap


def test_inter_frames_keep_to_their_cap():
    settings = LIVE | {"bitrate_kbps": 100, "keyframe_max_distance": None}
    cap = 100_000 / 8 / FPS * 1.5
    free, capped = (encode(upset("cuts"), max_inter_rate_pct=p, **settings) for p in (0, 150))
    assert max(map(len, payloads(capped[1:]))) <= cap < max(map(len, payloads(free[1:])))


def test_constant_quality_ignores_the_bitrate_and_follows_its_level():
    def stream(level, rate):
        return encode(ORDINARY[:12], rate_control="q", cq_level=level, bitrate_kbps=rate)

    fine, coarse = stream(10, 20), stream(40, 20)
    assert payloads(stream(10, 5000)) == payloads(fine)
    assert kbps(coarse, 1) < kbps(fine, 1) / 2
    assert np.median([packet.quantizer for packet in coarse]) == pytest.approx(40, abs=6)


def test_constrained_quality_stops_at_its_level_or_at_the_bitrate():
    def rate_of(**settings):
        return kbps(encode(ORDINARY[:150], speed=9, **settings), 5)

    free = rate_of(rate_control="q", cq_level=12)
    assert rate_of(rate_control="cq", cq_level=12, bitrate_kbps=10 * free) == pytest.approx(
        free, rel=0.05
    )
    assert rate_of(rate_control="cq", cq_level=12, bitrate_kbps=free / 3) == pytest.approx(
        free / 3, rel=0.15
    )


@pytest.mark.parametrize(("rate", "quantizer"), [(1, 40), (50_000, 20)])
def test_quantizer_bounds_win_over_the_bitrate(rate, quantizer):
    packets = encode(ORDINARY[:12], bitrate_kbps=rate, min_q=20, max_q=40, **LIVE)
    assert {packet.quantizer for packet in packets[4:]} == {quantizer}
    assert all(20 <= packet.quantizer <= 40 for packet in packets)


def test_frames_are_dropped_only_on_request_and_keep_the_buffer_from_emptying():
    frames, settings = ORDINARY[:90], LIVE | {"max_q": 30, "speed": 9}
    rate = 0.7 * kbps(encode(frames, min_q=30, **settings), 3)
    kept = encode(frames, bitrate_kbps=rate, **settings)
    assert len(kept) == len(frames)
    assert min(buffer_levels(kept, rate)) < 0
    packets = round_trip(frames, {61}, bitrate_kbps=rate, drop_frame_pct=70, **settings)
    assert len(frames) / 3 < len(packets) < len(frames)
    assert all(packet.pts == packet.frame_number for packet in packets)
    assert 61 in [packet.frame_number for packet in packets if packet.is_keyframe]
    assert min(buffer_levels(packets, rate)) >= 0


def test_no_frame_is_dropped_while_the_rate_suffices():
    assert len(encode(ORDINARY[:45], bitrate_kbps=150, drop_frame_pct=30, **LIVE)) == 45


def test_small_changes_of_rate_keep_the_measured_frame_interval():
    packets = []
    with encoder_for(ORDINARY, bitrate_kbps=60, speed=9, **STEADY) as encoder:
        for number, frame in enumerate(ORDINARY[:100]):
            encoder.reconfigure(bitrate_kbps=60 + number % 2)
            packets += encoder.encode(frame, pts=3 * number)
    assert kbps(packets[40:], 6) == pytest.approx(60, rel=0.08)


@pytest.mark.parametrize(
    "before", [{}, LIVE | {"rate_control": "q"}, LIVE | {"min_q": 2, "max_q": 2}], ids=str
)
def test_the_rate_holds_after_a_longer_buffer_or_none(before):
    with encoder_for(ORDINARY, bitrate_kbps=60, speed=9, cq_level=2, **before) as encoder:
        feed(encoder, ORDINARY[:40])
        encoder.reconfigure(min_q=0, max_q=63, **STEADY)
        packets = feed(encoder, ORDINARY[40:250])
    assert kbps(packets[90:], 4) == pytest.approx(60, rel=0.1)


def test_a_pause_does_not_make_the_buffer_larger():
    settings = LIVE | {"bitrate_kbps": 60, "speed": 9, "buffer_ms": 100}
    with encoder_for(ORDINARY, **settings) as encoder:
        feed(encoder, ORDINARY[:10])
        (packet,) = encoder.encode(ORDINARY[10], pts=300, keyframe=True)
    assert 8 * len(packet.data) / 60 <= 100 + 1000 / FPS


def test_dropped_frames_count_towards_the_key_frame_distance():
    settings = LIVE | {"keyframe_max_distance": 20, "max_q": 30, "drop_frame_pct": 50}
    packets = encode(ORDINARY[:61], bitrate_kbps=5, speed=9, **settings)
    assert len(packets) < 50
    assert [packet.frame_number for packet in packets if packet.is_keyframe] == [0, 20, 40, 60]


def test_a_frame_rate_too_high_for_the_timebase_gets_a_notice(caplog):
    with encoder_for(ORDINARY, speed=9) as encoder:
        encoder.reconfigure(fps=15)
        assert "timebase" not in caplog.text
        encoder.reconfigure(fps=60)
    assert "finer timebase" in caplog.text
