"""One launch codes several frames, and none of them notices."""

import math
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import reduce
from unittest import mock

import pytest
import scenes
from round_trip import SPEEDS, assert_same_planes, encode, encoder_for, fixed, payloads
from sharing import close_kept_stages, encode_in_step, guarded_arena
from stage_rig import open_stages, polled, uploaded

from vp9gpu import Config
from vp9gpu._control.level import geometry_of
from vp9gpu._core.live import live_settings
from vp9gpu._core.submitter import Submitter, reusing_stages
from vp9gpu._native.writer import BitstreamWriter
from vp9gpu._opencl.launches import Launch
from vp9gpu._opencl.runtime import runtime_for
from vp9gpu._stages.coder import Coder, Role
from vp9gpu._stages.job_table import JobTable
from vp9gpu._stages.motion import Search
from vp9gpu._stages.schedules import Coverage
from vp9gpu._stages.stages import Planned, Stages

SIZE = (136, 72)
CAPPED = {"rate_control": "cbr", "max_intra_rate_pct": 150, "max_inter_rate_pct": 110}
each_schedule = pytest.mark.parametrize("schedule", ["wait", "steps"])


def assert_as_alone(streams, found):
    for number, ((frames, keys, settings), packets) in enumerate(zip(streams, found, strict=True)):
        alone = encode(frames, keys, **settings)
        assert payloads(packets) == payloads(alone), f"stream {number}"
        for own, expected in zip(packets, alone, strict=True):
            assert own.squared_error == expected.squared_error
            if expected.reconstruction:
                assert_same_planes(own.reconstruction, expected.reconstruction, f"stream {number}")


def unlike_streams(**common):
    def moving(seed, count=9):
        return scenes.moving(*SIZE, count, seed)

    streams = [
        (moving(0), (), fixed(8) | {"psnr": True}),
        (moving(1), {3}, fixed(55) | {"sharpness": 5, "reconstruction": True}),
        (moving(2, 4) + scenes.noise(*SIZE, 2) + moving(3, 3), (), CAPPED | {"bitrate_kbps": 90}),
        (moving(4), range(9), {"aq_mode": 1, "bitrate_kbps": 900}),
        (scenes.screen(*SIZE, 7), (), {"temporal_layers": 3, "aq_mode": 3}),
        (moving(5, 3), (), {"lossless": True}),
    ]
    return [(frames, keys, settings | common) for frames, keys, settings in streams]


@each_schedule
@pytest.mark.parametrize(("speed", "max_delay"), [(SPEEDS[0], 0), (Config.speed, 12), (9, 0)])
def test_unlike_streams_keep_their_bytes(monkeypatch, schedule, speed, max_delay):
    streams = unlike_streams(speed=speed, max_delay=max_delay)
    with monkeypatch.context() as patch, guarded_arena(32 << 20):
        patch.setenv("VP9GPU_SCHEDULE", schedule)
        found, launches = encode_in_step(streams)
    assert_as_alone(streams, found)

    assert all(len({job.stream for job in jobs}) == len(jobs) for jobs in launches)
    assert sum(not job.is_recode for jobs in launches for job in jobs) == sum(map(len, found))
    assert max(map(len, launches)) == len(streams) - 1, "all but the lossless one"
    for is_key in (True, False):
        own = [jobs for jobs in launches if jobs[0].is_key == is_key]
        assert any(len({job.step for job in jobs}) >= 3 for jobs in own), f"{is_key=}"
        assert any(len({job.is_recode for job in jobs}) == 2 for jobs in own), f"{is_key=}"


@each_schedule
def test_more_streams_than_a_table_holds(monkeypatch, schedule):
    monkeypatch.setattr("vp9gpu._stages.coder._MOST_JOBS", 6)
    streams = [(scenes.moving(70, 20, 3, n), (), fixed(7 * n + 4)) for n in range(8)]
    with monkeypatch.context() as patch, guarded_arena(48 << 20):
        patch.setenv("VP9GPU_SCHEDULE", schedule)
        found, launches = encode_in_step(streams)
    assert_as_alone(streams, found)
    assert len(launches[0]) == max(map(len, launches)) == 6


def test_streams_come_to_share_launches_in_the_devices_own_arenas():
    streams = [(scenes.moving(70, 20, 3, n), (), fixed(30)) for n in range(8)]
    found, launches = encode_in_step(streams)
    assert_as_alone(streams, found)
    assert max(map(len, launches)) >= 4


@pytest.mark.parametrize("schedule", ["wait", "steps", None])
@pytest.mark.parametrize(
    ("own", "sizes"),
    [
        ({"speed": 7}, [(70, 20), (20, 136), (136, 72), (64, 64), (3, 5)]),
        ({"speed": 5, "tile_columns": 1}, [(200, 8), (520, 70), (66, 130), (600, 24)]),
        ({"speed": 1, "lookahead": 4, "tile_columns": 1}, [(530, 24), (70, 70), (20, 130)]),
    ],
    ids=["one tile column", "unlike tile columns", "look-ahead"],
)
def test_streams_of_unlike_sizes_share_launches(monkeypatch, schedule, own, sizes):
    settings = fixed(30) | own | {"psnr": True, "reconstruction": True}
    streams = [(scenes.moving(*size, 3, n), (), settings) for n, size in enumerate(sizes)]
    with monkeypatch.context() as patch, guarded_arena(48 << 20):
        if schedule:
            patch.setenv("VP9GPU_SCHEDULE", schedule)
        found, launches = encode_in_step(streams)
    assert_as_alone(streams, found)
    assert [len(jobs) for jobs in launches] == [len(sizes)] * 3
    geometries = (geometry_of(Config(width=w, height=h, **own)) for w, h in sizes)
    coverage = reduce(Coverage.union, map(Coverage.of, geometries))
    assert coverage.log2_tile_columns == (None if "tile_columns" in own else 0)


@each_schedule
def test_larger_streams_may_join_while_frames_are_on_the_device(monkeypatch, schedule):
    settings = fixed(30) | {"max_delay": 12, "tile_columns": 1}
    clips = [scenes.moving(*size, 8) for size in [(64, 64), (70, 140), (520, 20)]]
    expected = [payloads(encode(frames, **settings)) for frames in clips]
    monkeypatch.setenv("VP9GPU_SCHEDULE", schedule)
    with guarded_arena(48 << 20), ExitStack() as stack:
        begun = []
        for frames in clips:
            encoder = stack.enter_context(encoder_for(frames, **settings))
            begun.append((encoder, [p for frame in frames[:6] for p in encoder.encode(frame)]))
        for (encoder, packets), frames in zip(begun, clips, strict=True):
            packets += [p for frame in frames[6:] for p in encoder.encode(frame)] + encoder.flush()
    assert [payloads(packets) for _, packets in begun] == expected


def test_a_wide_and_a_tall_stream_leave_a_launch_fewer_frames(monkeypatch):
    monkeypatch.setattr("vp9gpu._stages.coder._MOST_COVERED", 2 * 3 * 3)
    streams = [(scenes.moving(*size, 1), (), fixed(30)) for size in [(130, 8), (8, 130)] * 2]
    with guarded_arena(16 << 20):
        found, launches = encode_in_step(streams)
    assert_as_alone(streams, found)
    assert [len(jobs) for jobs in launches] == [2, 2]


def test_streams_of_other_presets_or_far_other_sizes_get_launches_of_their_own():
    shapes = [((70, 20), 7), ((70, 20), 9), ((20, 1030), 7)] * 2
    streams = [
        (scenes.moving(*size, 2, n), (), fixed(30) | {"speed": speed})
        for n, (size, speed) in enumerate(shapes)
    ]
    with guarded_arena(16 << 20):
        found, launches = encode_in_step(streams)
    assert_as_alone(streams, found)
    assert [len(jobs) for jobs in launches] == [2] * 6


@each_schedule
def test_several_frames_of_one_stream(monkeypatch, schedule):
    """Key frames need nothing of each other. Their plans come from coding them one by one."""
    frames = scenes.moving(*SIZE, 3)
    settings = {"keyframe_max_distance": 1, "reconstruction": True, **fixed(20)}
    with mock.patch.object(Stages, "code", autospec=True, side_effect=Stages.code) as code:
        expected = encode(frames, **settings)
    plans = [call.args[1][0].plan for call in code.call_args_list]

    monkeypatch.setenv("VP9GPU_SCHEDULE", schedule)
    config = Config(width=SIZE[0], height=SIZE[1], **settings)
    at_once = replace(live_settings(config), frames_at_once=3, searches_at_once=3)
    with (
        guarded_arena(8 << 20),
        open_stages(runtime_for(config), at_once) as stages,
        closing(BitstreamWriter(at_once.geometry, 1, 1)) as writer,
    ):
        sources = [uploaded(stages, frame) for frame in frames]
        stages.motion.start([Search(s, s, stages.sources.add_field(s, 0)) for s in sources])
        polled(stages.motion.poll)
        jobs = stages.code(list(map(Planned, plans, sources, sources)))
        with mock.patch.object(
            JobTable, "upload", autospec=True, side_effect=JobTable.upload
        ) as upload:
            assert stages.coders[0].launch()
        assert [call.args[1] for call in upload.call_args_list] == [3]
        for job, packet in zip(jobs, expected, strict=True):
            writer.submit(job.plan.header, polled(job.results.poll))
            assert writer.collect() == packet.data
            assert_same_planes(job.results.reconstruction(), packet.reconstruction, "together")


@pytest.mark.parametrize("lookahead", [0, 12])
def test_launches_of_large_pictures_take_fewer_of_them_for_the_same_bytes(monkeypatch, lookahead):
    streams = [(scenes.moving(*SIZE, 10, n), (), fixed(30)) for n in range(3)]
    settings = {"lookahead": lookahead, "max_delay": 12, **fixed(30)}
    expected, most, launch = payloads(encode(streams[0][0], **settings)), {}, Launch.command_for

    def noted(self, jobs):
        name = self._kernel.function_name
        most[name] = max(most.get(name, 0), jobs)
        return launch(self, jobs)

    monkeypatch.setattr(Launch, "command_for", noted)
    for module in ("settings", "coder"):
        monkeypatch.setattr(f"vp9gpu._stages.{module}.LAUNCH_SUPERBLOCKS", 2 * 6)
    monkeypatch.setattr("vp9gpu._core.lookahead_settings._FRAMES_AT_ONCE", 2)
    assert payloads(encode(streams[0][0], **settings)) == expected
    with guarded_arena(48 << 20):
        encode_in_step(streams)
    assert most["decide"] == most.get("estimate_costs", 2) == 2
    assert most["propose_fine"] <= 2


@pytest.mark.parametrize("are_many", [False, True])
def test_small_frames_wait_for_others_only_while_there_is_other_work(monkeypatch, are_many):
    streams = [scenes.moving(40, 24, 30, seed) for seed in range(3)]
    settings = {"lookahead": 12, "max_delay": 64, **fixed(30)}
    expected = [payloads(encode(frames, **settings)) for frames in streams]
    waits_for_more, advance, launch = Coder.waits_for_more, Submitter._advance, Coder.launch
    waits, put_off = [], set()

    def noted(coder, is_host_busy, coders):
        if answer := waits_for_more(coder, is_host_busy, coders):
            waits.append(is_host_busy)
            put_off.add(coder)
        return answer

    def next_round(*arguments):
        put_off.clear()
        return advance(*arguments)

    def checked_launch(coder):
        assert coder not in put_off
        return launch(coder)

    monkeypatch.setattr("vp9gpu._stages.coder._GATHERING_S", dict.fromkeys(Role, math.inf))
    monkeypatch.setattr("vp9gpu._stages.coder._MANY_STREAMS", 2 if are_many else 4)
    monkeypatch.setattr(Coder, "waits_for_more", noted)
    monkeypatch.setattr(Coder, "launch", checked_launch)
    monkeypatch.setattr(Submitter, "_advance", next_round)
    close_kept_stages()
    with reusing_stages(3), ThreadPoolExecutor(3) as pool:
        found = list(pool.map(lambda frames: payloads(encode(frames, **settings)), streams))
        assert found == expected
        assert set(waits) == ({True, False} if are_many else {True})
        waits.clear()
        assert payloads(encode(streams[0], **settings)) == expected[0]
        assert not waits, "a lone stream does not wait for those that have ended"
