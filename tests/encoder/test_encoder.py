"""`Encoder` as a caller sees it: packets, timestamps, key frames, layers and changes."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import numpy as np
import pyopencl as cl
import pytest
import scenes
from round_trip import (
    SPEEDS,
    assert_decodes,
    encode,
    encoder_for,
    feed,
    fixed,
    payloads,
    round_trip,
)

from vp9gpu import Config, ConfigError, Encoder, Error, InputError
from vp9gpu._core.stream import Stream
from vp9gpu._stages.staging import SPARE_BUFFERS

FRAMES = scenes.moving(48, 32, 24)


def keys(packets):
    found = [packet.frame_number for packet in packets if packet.is_keyframe]
    assert found == [packet.frame_number for packet in packets if not packet.data[0] & 4]
    return found


def with_cuts(*lengths):
    """Unrelated pans, one after another."""
    return [
        frame
        for seed, length in enumerate(lengths)
        for frame in scenes.pan(128, 64, [(x, 0) for x in range(length)], seed)
    ]


def test_each_call_returns_its_own_packet():
    with encoder_for(FRAMES) as encoder:
        for number, frame in enumerate(FRAMES[:8]):
            (packet,) = encoder.encode(frame)
            assert (packet.frame_number, packet.pts) == (number, number)
            assert packet.reconstruction is packet.psnr is packet.squared_error is None
        assert encoder.flush() == []


@pytest.mark.parametrize("is_crowded", [False, True])
@pytest.mark.parametrize("max_delay", [1, 3, 9, 11])
def test_packets_come_in_order_and_no_later_than_allowed(max_delay, is_crowded):
    packets = []
    with (
        encoder_for(FRAMES, max_delay=max_delay) as encoder,
        encoder_for(FRAMES, max_delay=12) as other,
    ):
        for count, frame in enumerate(FRAMES, 1):
            if is_crowded:
                other.encode(frame)
            packets += encoder.encode(frame)
            assert len(packets) >= count - max_delay
        packets += encoder.flush()
    assert [packet.frame_number for packet in packets] == list(range(len(FRAMES)))


@pytest.mark.parametrize("max_delay", [0, 2, 9])
def test_the_caller_may_reuse_a_frames_memory_at_once(max_delay):
    expected = payloads(encode(FRAMES))
    memory, packets = tuple(np.empty_like(plane) for plane in FRAMES[0]), []
    with encoder_for(FRAMES, max_delay=max_delay) as encoder:
        for frame in FRAMES:
            for target, plane in zip(memory, frame, strict=True):
                target[:] = plane
            packets += encoder.encode(memory)
        packets += encoder.flush()
    assert payloads(packets) == expected


def test_psnr_is_over_all_samples():
    for packet in round_trip(FRAMES[:2]):
        mean_error = sum(packet.squared_error) / (48 * 32 * 1.5)
        assert packet.psnr == pytest.approx(10 * np.log10(255**2 / mean_error))
    assert round_trip(FRAMES[:1], lossless=True)[0].psnr == 100


def test_stage_times_are_given_on_request():
    for profile_stages in (False, True):
        with encoder_for(FRAMES, profile_stages=profile_stages) as encoder:
            feed(encoder, FRAMES[:3])
            timed = {stage for stage, ms in encoder.stage_times().items() if ms > 0}
        stages = {"device: ingest", "device: decide", "host: plan", "host: write, all threads"}
        assert stages <= timed if profile_stages else not timed


def test_timestamps_are_kept_and_missing_ones_follow_on():
    given = [-3000, 0, np.int64(1), None, 1 << 40, None]
    with encoder_for(FRAMES, timebase=Fraction(1, 90000), max_delay=3) as encoder:
        packets = [packet for pts in given for packet in encoder.encode(FRAMES[0], pts=pts)]
        packets += encoder.flush()
    assert [packet.pts for packet in packets] == [-3000, 0, 1, 3001, 1 << 40, (1 << 40) + 3000]


def test_default_timestamps_do_not_drift_and_follow_the_frame_rate():
    with encoder_for(FRAMES, timebase=Fraction(1, 1000)) as encoder:
        packets = feed(encoder, FRAMES[:7])
        encoder.reconfigure(fps=10)
        packets += feed(encoder, FRAMES[:2])
    assert [packet.pts for packet in packets] == [0, 33, 67, 100, 133, 167, 200, 300, 400]


@pytest.mark.parametrize("is_taken", [False, True])
def test_an_interrupted_frame_uses_its_timestamp_only_if_it_was_taken(monkeypatch, is_taken):
    add = Stream.add

    def interrupted(*arguments):
        if is_taken:
            add(*arguments)
        raise KeyboardInterrupt

    with encoder_for(FRAMES) as encoder:
        packets = encoder.encode(FRAMES[0])
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(Stream, "add", interrupted)
            encoder.encode(FRAMES[1], pts=5)
        packets += encoder.encode(FRAMES[2], pts=None if is_taken else 5)
    stamps = [0, 5, 6] if is_taken else [0, 5]
    assert [(packet.frame_number, packet.pts) for packet in packets] == list(enumerate(stamps))


@pytest.mark.parametrize("pts", [1, 0, -5, 2.5, "2", True])
def test_a_bad_timestamp_is_refused_and_harmless(pts):
    with encoder_for(FRAMES) as encoder:
        packets = feed(encoder, FRAMES[:2])
        with pytest.raises(InputError, match="pts is"):
            encoder.encode(FRAMES[5], pts=pts)
        packets += feed(encoder, FRAMES[2:4])
    assert payloads(packets) == payloads(encode(FRAMES[:4]))
    assert [packet.pts for packet in packets] == [0, 1, 2, 3]


def test_bad_frames_are_refused_and_harmless():
    with encoder_for(FRAMES) as encoder:
        packets = feed(encoder, FRAMES[:2])
        for frame in [None, FRAMES[0][:1], np.zeros((32, 48, 7), np.uint8)] * 6:
            with pytest.raises(InputError):
                encoder.encode(frame)
        packets += feed(encoder, FRAMES[2:4])
    assert payloads(packets) == payloads(encode(FRAMES[:4]))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"bitrate": 100}, "bitrate is not a setting"),
        ({"bitrate_kbps": 0}, "bitrate_kbps"),
        ({"bitrate_kbps": 900, "min_q": 40, "max_q": 20}, "min_q"),
        ({"width": 9000}, "width"),
        ({"fps": "fast"}, "fps"),
        ({"timebase": Fraction(1, 1000)}, "timebase cannot change"),
        ({"bitrate_kbps": 900, "device": 0}, "device cannot change"),
    ],
)
def test_a_bad_change_is_refused_and_harmless(changes, cause):
    with encoder_for(FRAMES, max_delay=4) as encoder:
        config, packets = encoder.config, feed(encoder, FRAMES[:3])
        with pytest.raises(ConfigError, match=cause):
            encoder.reconfigure(**changes)
        assert encoder.config == config
        packets += feed(encoder, FRAMES[3:6]) + encoder.flush()
    assert payloads(packets) == payloads(encode(FRAMES[:6]))


def test_repeating_the_settings_changes_nothing():
    packets = []
    with encoder_for(FRAMES, bitrate_kbps=40) as encoder:
        for frame in FRAMES:
            encoder.reconfigure(bitrate_kbps=40, width=48, fps=30.0)
            packets += encoder.encode(frame)
    assert payloads(packets) == payloads(encode(FRAMES, bitrate_kbps=40))


def test_quantizer_bounds_hold_from_the_next_frame():
    with encoder_for(FRAMES, rate_control="cbr") as encoder:
        feed(encoder, FRAMES[:4])
        for least, most in ((50, 55), (2, 6), (30, 30)):
            encoder.reconfigure(min_q=least, max_q=most)
            packets = feed(encoder, FRAMES[4:10])
            assert all(least <= packet.quantizer <= most for packet in packets)
            assert not keys(packets)


@pytest.mark.parametrize("max_delay", [0, 6])
def test_a_new_size_or_preset_starts_with_a_key_frame_and_loses_nothing(max_delay):
    with encoder_for(FRAMES, reconstruction=True, max_delay=max_delay) as encoder:
        packets = feed(encoder, FRAMES[:4])
        encoder.reconfigure(width=71, height=90)
        packets += feed(encoder, scenes.moving(71, 90, 3))
        encoder.reconfigure(speed=9)
        encoder.reconfigure(width=48, height=32)
        packets += feed(encoder, FRAMES[:3]) + encoder.flush()
    assert [packet.pts for packet in packets] == list(range(10))
    assert keys(packets) == [0, 4, 7]
    assert packets[4].reconstruction[0].shape == (90, 71)
    assert_decodes(packets)


@pytest.mark.parametrize("speed", [5, 9])
@pytest.mark.parametrize(("layers", "pattern"), [(2, [0, 1]), (3, [0, 2, 1, 2])])
def test_lower_temporal_layers_decode_without_the_upper_ones(layers, pattern, speed):
    frames = scenes.moving(80, 72, 45)
    packets = round_trip(frames, {7}, temporal_layers=layers, speed=speed, aq_mode=3)
    expected = (pattern * 4)[:7] + (pattern * 20)[:38]
    assert [packet.temporal_layer for packet in packets] == expected
    for top in range(layers - 1):
        assert_decodes([packet for packet in packets if packet.temporal_layer <= top])


@pytest.mark.parametrize("layers", [2, 3])
def test_temporal_layers_stay_apart_when_frames_are_dropped(layers):
    settings = {"rate_control": "cbr", "bitrate_kbps": 10, "buffer_ms": 500, "drop_frame_pct": 80}
    packets = round_trip(scenes.noise(48, 32, 30), temporal_layers=layers, max_q=56, **settings)
    assert len(packets) < 30
    assert {packet.temporal_layer for packet in packets} == set(range(layers))
    for top in range(layers - 1):
        assert_decodes([packet for packet in packets if packet.temporal_layer <= top])


@pytest.mark.parametrize(
    ("distance", "requested", "expected"),
    [
        (8, (), [0, 8, 16]),
        (8, {3}, [0, 3, 11, 19]),
        (1, (), list(range(24))),
        (0, (), list(range(24))),
        (None, {20}, [0, 20]),
    ],
)
def test_key_frames_by_spacing_and_on_request(distance, requested, expected):
    assert keys(encode(FRAMES, requested, keyframe_max_distance=distance)) == expected


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, [0, 12, 20]),
        (fixed(30), [0, 12, 20]),
        ({"keyframe_min_distance": 10}, [0, 12]),
        ({"keyframe_min_distance": 15, "keyframe_max_distance": 15}, [0, 15]),
        ({"keyframe_max_distance": None}, [0]),
    ],
)
def test_key_frames_at_cuts(settings, expected):
    assert keys(encode(with_cuts(12, 8, 6), **settings)) == expected


def test_a_closed_encoder_says_so():
    with encoder_for(FRAMES, max_delay=9) as encoder:
        feed(encoder, FRAMES[:5])
    encoder.close()
    for call in (lambda: encoder.encode(FRAMES[0]), encoder.flush, encoder.reconfigure):
        with pytest.raises(Error, match="closed"):
            call()


def test_only_a_config_makes_an_encoder():
    with pytest.raises(ConfigError, match="Config"):
        Encoder({"width": 16, "height": 16})


@pytest.mark.parametrize("speed", [SPEEDS[0], SPEEDS[-1]])
def test_no_device_object_is_made_in_mid_stream(monkeypatch, speed):
    made = Counter()

    def counting(kind):
        class Counting(kind):
            def __init__(self, *arguments, **keywords):
                made[kind.__name__] += 1
                super().__init__(*arguments, **keywords)

        return Counting

    for name in ("Buffer", "Kernel", "CommandQueue", "Program"):
        monkeypatch.setattr(cl, name, counting(getattr(cl, name)))
    with encoder_for(FRAMES, speed=speed, max_delay=6, psnr=True, reconstruction=True) as encoder:
        feed(encoder, FRAMES[: SPARE_BUFFERS + 1])  # which allocate the staging buffers
        encoder.flush()
        assert made.keys() >= {"Buffer", "Kernel", "CommandQueue"}
        made.clear()
        feed(encoder, FRAMES[1:] + scenes.noise(48, 32, 2))
        encoder.reconfigure(bitrate_kbps=500, aq_mode=3)
        encoder.encode(FRAMES[0], keyframe=True)
        encoder.flush()
    assert not made


def test_threads_take_turns():
    def step(number):
        encoder.reconfigure(bitrate_kbps=100 + number, speed=8 + number // 12 % 2)
        return encoder.encode(FRAMES[0])

    config = Config(width=48, height=32, reconstruction=True)
    with Encoder(config) as encoder, ThreadPoolExecutor(3) as pool:
        packets = [packet for packets in pool.map(step, range(24)) for packet in packets]
    packets.sort(key=lambda packet: packet.frame_number)
    assert [packet.pts for packet in packets] == list(range(24))
    assert_decodes(packets)
