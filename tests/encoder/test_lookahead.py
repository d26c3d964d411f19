"""With look-ahead, streams decode to their reconstruction, and depend only on their input."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pyopencl as cl
import pytest
import scenes
from round_trip import (
    SPEEDS,
    assert_decodes,
    assert_same_planes,
    encode,
    encoder_for,
    feed,
    fixed,
    payloads,
    round_trip,
    written_frames,
)

from vp9gpu._core.submitter import reusing_stages
from vp9gpu._stages.coder import Coder
from vp9gpu._stages.lookahead import LookaheadStages

QUALITY = {"rate_control": "q", "cq_level": 30}


def keys(packets):
    return [packet.frame_number for packet in packets if packet.is_keyframe]


def with_cuts(width, height, lengths):
    return [
        frame
        for seed, length in enumerate(lengths)
        for frame in scenes.moving(width, height, length, seed)
    ]


@pytest.mark.parametrize(("width", "height"), [(1, 1), (1, 70), (70, 1), (7, 9), (65, 49)])
def test_small_and_odd_sizes(width, height):
    packets = round_trip(scenes.moving(width, height, 9, seed=width), lookahead=8, **fixed(16))
    assert min(packet.psnr for packet in packets) > 28


@pytest.mark.parametrize("speed", [0, 2, *SPEEDS])
def test_each_preset_on_two_schedules(speed, monkeypatch):
    frames, streams = scenes.moving(131, 69, 10), []
    for schedule in ("wait", "steps"):
        monkeypatch.setenv("VP9GPU_SCHEDULE", schedule)
        packets = round_trip(frames, lookahead=12, speed=speed, **fixed(20))
        assert min(packet.psnr for packet in packets) > 30
        streams.append(payloads(packets))
    assert streams[0] == streams[1]


@pytest.mark.parametrize("seed", range(16))
def test_random_sizes_and_settings(seed):
    rng = np.random.RandomState(seed)
    width, height = rng.randint(1, 100, 2)
    frames = with_cuts(width, height, rng.randint(1, 12, 3))
    keyframes, flushes = (set(rng.randint(len(frames), size=rng.randint(3))) for _ in range(2))
    packets = round_trip(
        frames,
        keyframes,
        flushes,
        lookahead=[1, 2, 3, 4, 7, 12, 18, 65][seed % 8],
        max_delay=[0, 1, 64][rng.randint(3)],
        speed=rng.randint(10),
        rate_control=["vbr", "cbr", "cq", "q"][rng.randint(4)],
        bitrate_kbps=10 << rng.randint(7),
        cq_level=rng.randint(64),
        aq_mode=[None, 0, 1, 3][rng.randint(4)],
        sharpness=rng.randint(8),
        frame_parallel=rng.randint(4) == 0,
        content=["default", "screen"][rng.randint(2)],
        static_threshold=[0, 0, 100, 5000][rng.randint(4)],
        keyframe_max_distance=[None, 0, 1, 2, 5, 128, 128, 128][rng.randint(8)],
        level=[None, 41, 50][rng.randint(3)],
    )
    assert keyframes <= set(keys(packets))


@pytest.mark.parametrize("fps", [30, 100_000, 200_000], ids=["level 1", "level 4.1", "level 5"])
def test_whole_groups_in_eight_six_and_four_slots(fps):
    with written_frames(40, 24) as written:
        packets = round_trip(scenes.moving(40, 24, 70), lookahead=20, fps=fps, **QUALITY)
    assert not all(frame.header.is_shown for frame in written)
    assert any(len(packet.data) == 1 for packet in packets), "a frame is shown from its slot"


@pytest.mark.parametrize(
    ("level", "lookahead", "hiding"), [(40, 20, [1, 5, 11, 21]), (51, 20, [1]), (40, 4, [])]
)
def test_a_target_level_keeps_hidden_frames_apart(level, lookahead, hiding):
    """Level 4 wants four shown frames between two, and 5.1 ten. `hiding` are their packets."""
    frames = scenes.moving(24, 16, 26)
    packets = round_trip(frames, {20}, lookahead=lookahead, level=level, **QUALITY)
    markers = {each.frame_number: each.data[-1] for each in packets if each.data[-1] >> 5 == 6}
    frame_counts = {number: 1 + marker % 8 for number, marker in markers.items()}
    assert frame_counts == dict.fromkeys(hiding, 2)


def test_tile_columns():
    round_trip(scenes.moving(520, 66, 5), lookahead=8, tile_columns=1, **QUALITY)


@pytest.mark.parametrize(("width", "height"), [(1, 1), (75, 67)])
def test_lossless_is_exact(width, height):
    frames = scenes.moving(width, height, 7) + scenes.chequers(width, height, (1, 8))
    for packet, frame in zip(round_trip(frames, lookahead=12, lossless=True), frames, strict=True):
        assert_same_planes(packet.reconstruction, frame, f"frame {packet.frame_number}")


@pytest.mark.parametrize("quantizer", [0, 63])
def test_extremes(quantizer):
    frames = scenes.chequers(72, 40, (16, 4, 1)) + scenes.noise(72, 40, 3)
    frames += scenes.flat(72, 40, [0, 255, 0, 0, 0])
    round_trip(frames, lookahead=16, keyframe_max_distance=None, **fixed(quantizer))


def test_joining_at_each_key_frame():
    packets = round_trip(scenes.moving(40, 24, 20), {1, 9, 10}, lookahead=16)
    assert keys(packets) == [0, 1, 9, 10]
    for start in (1, 9, 10):
        assert_decodes(packets[start:])


@pytest.mark.parametrize(("lookahead", "max_delay"), [(1, 0), (2, 0), (5, 0), (5, 3), (18, 0)])
def test_one_packet_for_each_frame_in_order_and_in_time(lookahead, max_delay):
    frames, packets = scenes.moving(16, 16, 40), []
    stamps = np.cumsum(np.random.RandomState(0).randint(1, 4, len(frames))).tolist()
    with encoder_for(frames, lookahead=lookahead, max_delay=max_delay) as encoder:
        for count, (frame, pts) in enumerate(zip(frames, stamps, strict=True), 1):
            packets += encoder.encode(frame, pts=pts)
            assert count - len(packets) <= lookahead + max_delay
        packets += encoder.flush()
        assert encoder.flush() == []
    assert [(packet.frame_number, packet.pts) for packet in packets] == list(enumerate(stamps))


@pytest.mark.parametrize("lookahead", [1, 2, 3, 6, 17, 19, 33, 250])
def test_no_pool_runs_dry(lookahead):
    """Runs of key frames and of flushes make the shortest groups, and the rest the longest."""
    frames = scenes.moving(8, 8, 110)
    keyframes, flushes = {*range(40, 48), 50, 52, 55}, {60, 61, 62, 64, 67}
    packets = encode(frames, keyframes, flushes, lookahead=lookahead, max_delay=1024, **QUALITY)
    assert [packet.frame_number for packet in packets] == list(range(len(frames)))


@pytest.mark.parametrize(("distance", "most"), [(1, 16), (2, 16), (3, 10), (8, 2)])
@pytest.mark.parametrize("settings", [QUALITY, {"bitrate_kbps": 40, "level": 50}, {"speed": 9}])
def test_short_scenes_share_launches_unless_frames_have_a_cap(
    distance, most, settings, monkeypatch
):
    add, keys_at_once = Coder.add, []

    def noting(coder, stream, jobs, after=()):
        keys_at_once.append(sum(job.plan.spec.is_key for job in jobs))
        add(coder, stream, jobs, after)

    monkeypatch.setattr(Coder, "add", noting)
    frames = scenes.moving(24, 16, 75)
    packets = round_trip(frames, lookahead=65, keyframe_max_distance=distance, **settings)
    assert keys(packets) == list(range(0, len(frames), distance))
    assert max(keys_at_once) == (1 if "level" in settings else most)


@pytest.mark.parametrize("length", [3, 5, 13, 16, 29])
def test_no_pool_runs_dry_where_scenes_outgrow_their_first_limit(length):
    frames = scenes.moving(8, 8, 100)
    with encoder_for(frames, lookahead=65, keyframe_max_distance=2, speed=5, **QUALITY) as encoder:
        encoder.reconfigure(keyframe_max_distance=None)
        packets = [
            packet
            for index, frame in enumerate(frames)
            for packet in encoder.encode(frame, keyframe=index % 32 % length == 0)
        ]
        packets += encoder.flush()
    assert keys(packets) == [index for index in range(100) if index % 32 % length == 0]


def test_a_scenes_last_frame_is_not_filtered_unless_others_lean_on_it():
    frames = scenes.moving(40, 24, 6, grain=8)
    real = LookaheadStages.filter
    with mock.patch.object(LookaheadStages, "filter", autospec=True, side_effect=real) as filtering:
        encode(frames, {2}, lookahead=16, **QUALITY)
    groups = [call.args[1] for call in filtering.call_args_list]
    distances = [[list(related.others) for related, _ in group] for group in groups]
    assert distances == [[[1]], [], [[1, 2, 3]], [[-2, -1]]]


def test_a_new_size_or_mode_loses_no_frame():
    frames, packets = scenes.moving(40, 24, 30), []
    changes = {5: {"cq_level": 50}, 11: {"speed": 9}, 17: {"lookahead": 0}, 22: {"lookahead": 4}}
    with encoder_for(frames, lookahead=8, reconstruction=True, **QUALITY) as encoder:
        for number, frame in enumerate(frames):
            encoder.reconfigure(**changes.get(number, {}))
            packets += encoder.encode(frame)
        packets += encoder.flush()
    assert [packet.frame_number for packet in packets] == list(range(len(frames)))
    assert keys(packets) == [0, 11, 17, 22]
    assert_decodes(packets)


class Clip:
    def __init__(self, frames, **settings):
        self.frames, self.settings = frames, settings
        self.expected = self.encode()

    def encode(self, **changes):
        return payloads(encode(self.frames, **self.settings | changes))


@pytest.fixture(scope="module")
def long():
    """Enough groups for the delayed feedback, and a cut."""
    return Clip(with_cuts(40, 40, (25, 11)), lookahead=7, bitrate_kbps=40)


@pytest.fixture(scope="module")
def tall():
    return Clip(scenes.moving(66, 200, 7), lookahead=12, sub_frames=1, **QUALITY)


@pytest.mark.parametrize(("max_delay", "threads"), [(1, 1), (5, 3), (64, 8)])
def test_any_delay_and_threads(long, max_delay, threads):
    assert long.encode(max_delay=max_delay, threads=threads) == long.expected


@pytest.mark.parametrize("sub_frames", [3, 16])
def test_any_sub_frames(tall, sub_frames):
    assert tall.encode(sub_frames=sub_frames) == tall.expected


@pytest.mark.parametrize("sub_frames", [2, 4])
def test_frames_that_share_sub_frames_may_outgrow_the_first_map(monkeypatch, sub_frames):
    frames, settings = scenes.noise(40, 72, 10), {"lookahead": 12, "lossless": True}
    monkeypatch.setattr("vp9gpu._core.lookahead_settings._FRAMES_AT_ONCE", 1)
    alone = Clip(frames, **settings)
    monkeypatch.undo()
    assert alone.encode(sub_frames=sub_frames) == alone.expected


@pytest.mark.parametrize(
    ("variable", "value"),
    [("VP9GPU_SCHEDULE", "wait"), ("VP9GPU_SCHEDULE", "steps"), ("VP9GPU_PORTABLE", "1")],
)
def test_schedules_and_portable_twins(tall, monkeypatch, variable, value):
    monkeypatch.setenv(variable, value)
    assert tall.encode() == tall.expected


def test_measuring_changes_nothing(long):
    assert long.encode(psnr=True, reconstruction=True, profile_stages=True) == long.expected


def test_frames_that_come_unevenly(long):
    rng, packets = np.random.RandomState(0), []
    with encoder_for(long.frames, max_delay=64, **long.settings) as encoder:
        for frame in long.frames:
            packets += encoder.encode(frame)
            time.sleep(0.1 * (rng.randint(5) == 0))
        assert payloads(packets + encoder.flush()) == long.expected


def test_cutting_the_intra_decision_into_short_launches_changes_no_byte(monkeypatch):
    whole = Clip(scenes.moving(200, 136, 1), lookahead=2, **QUALITY)
    monkeypatch.setattr("vp9gpu._stages.coding_launches._INTRA_SUPERBLOCKS", 3)
    assert whole.encode() == whole.expected


@pytest.mark.parametrize("late", [0, 1, 2])
def test_any_coder_may_run_late(late, monkeypatch):
    """Its launches wait on the device until the other coders' have had time to run."""
    frames = scenes.moving(40, 40, 42)
    settings = {"lookahead": 10, "max_delay": 64, "keyframe_max_distance": 19, **QUALITY}
    monkeypatch.setattr("vp9gpu._core.lookahead_settings._MOST_UPPER_FRAMES", 0)
    alone = Clip(frames, **settings)
    monkeypatch.undo()
    add, gates = Coder.add, []

    def add_behind_gate(coder, stream, jobs, after=()):
        if coder is stream.coders[late]:
            gate = cl.UserEvent(coder._queue.direct.context)
            cl.enqueue_barrier(coder._queue.direct, [gate])
            gates.append(threading.Timer(0.1, gate.set_status, [0]))
            gates[-1].start()
        add(coder, stream, jobs, after)

    monkeypatch.setattr(Coder, "add", add_behind_gate)
    assert alone.encode() == alone.expected
    for timer in gates:
        timer.join()
    assert len(gates) >= 3


def test_beside_other_streams(long, tall):
    other = Clip(scenes.moving(40, 40, 20, seed=9), **long.settings)
    clips = [long, other, tall, Clip(long.frames[:12]), long]
    with ThreadPoolExecutor(len(clips)) as pool:
        streams = list(pool.map(lambda clip: clip.encode(max_delay=64), clips))
    assert streams == [clip.expected for clip in clips]


def test_in_the_stages_of_a_finished_or_abandoned_stream(long):
    others = scenes.noise(40, 40, 6) + scenes.moving(40, 40, 15, seed=9)
    with reusing_stages(1):
        encode(others, **long.settings)
        assert long.encode() == long.expected
        with encoder_for(others, **long.settings) as encoder:
            feed(encoder, others)
        assert long.encode() == long.expected


@pytest.mark.parametrize("lookahead", [1, 4, 48])
def test_key_frames_land_on_cuts(lookahead):
    packets = encode(with_cuts(64, 48, (7, 17, 5)), lookahead=lookahead, **QUALITY)
    assert keys(packets) == [0, 7, 24]


FLASHES = {
    "white": lambda luma: np.full_like(luma, 235),
    "black": lambda luma: np.full_like(luma, 16),
    "brightened": lambda luma: np.minimum(luma.astype(int) + 90, 255).astype(np.uint8),
}


@pytest.mark.parametrize("lookahead", [1, 4, 48])
@pytest.mark.parametrize("flash", FLASHES)
def test_a_flash_is_no_cut(flash, lookahead):
    frames = scenes.moving(64, 48, 26)
    for number in (1, 9, 16, 22):
        luma, *chroma = frames[number]
        frames[number] = (FLASHES[flash](luma), *chroma)
    assert keys(encode(frames, lookahead=lookahead, **QUALITY)) == [0]
    assert 9 in keys(encode(frames[:10], **QUALITY)), "live, it is one"


@pytest.mark.parametrize("distance", [1, 6, 17])
def test_equal_distances_fix_the_spacing(distance):
    spacing = {"keyframe_min_distance": distance, "keyframe_max_distance": distance}
    packets = encode(with_cuts(64, 48, (7, 9, 4)), lookahead=24, **spacing, **QUALITY)
    assert keys(packets) == list(range(0, 20, distance))


def test_screen_content_is_recognised_and_a_camera_is_not():
    def is_coded_as_screen(frames):
        default, screen = (
            payloads(encode(frames, lookahead=8, speed=9, content=content, **QUALITY))
            for content in ("default", "screen")
        )
        return default == screen

    camera = scenes.moving(192, 320, 8)
    assert is_coded_as_screen(scenes.screen(192, 320, 8))
    assert not is_coded_as_screen(camera)
    assert not is_coded_as_screen([frame for frame in camera[:3] for _ in range(3)][1:])
