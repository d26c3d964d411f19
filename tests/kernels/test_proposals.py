"""The proposal search, on pictures whose motion is known."""

from dataclasses import replace
from typing import NamedTuple
from unittest import mock

import numpy as np
import pyopencl as cl
import pytest
import scenes
from round_trip import SPEEDS
from stage_rig import open_stages, polled, uploaded
from writer_frames import z_order

from vp9gpu import Config
from vp9gpu._control.plan import Difficulty
from vp9gpu._core.live import live_settings
from vp9gpu._core.lookahead_settings import lookahead_settings
from vp9gpu._opencl.runtime import runtime_for
from vp9gpu._stages.motion import Search
from vp9gpu._stages.sub_frames import SubFrames
from vp9gpu._vp9.records import const, record_dtype

WIDTH, HEIGHT = 256, 192
PROPOSAL, SUMS, MOTION = map(record_dtype, ("Proposal", "ProposalSums", "SuperblockMotion"))
TOTALS = record_dtype("ProposalTotals")
FIRST_16X16 = 1 + 4
MOST_BIAS = 36  # that a block's sum carries against a vector which strays


class Found(NamedTuple):
    """Vectors and sums are by superblock row and column."""

    vectors: np.ndarray
    sums: np.ndarray
    difficulty: Difficulty


def search(frames, **settings):
    """Of the second frame against the first."""
    return search_pairs(frames, [(1, 0)], **settings)[0]


def search_pairs(frames, pairs, tools=None, between=0, spare_jobs=0, **settings):
    """Searches each pair's first frame against its second, all in one launch."""
    height, width = frames[0][0].shape
    config = Config(width=width, height=height, **settings)
    runtime, live = runtime_for(config), live_settings(config)
    stage_settings = replace(
        live,
        presets=(replace(live.presets[0], **tools or {}),),
        source_pictures=len(frames),
        resident_sources=len(frames),
        shared_fields=len(pairs),
        searches_at_once=len(pairs) + spare_jobs,
    )
    with open_stages(runtime, stage_settings) as stages:
        pictures = [uploaded(stages, frame) for frame in frames]
        fields = [stages.sources.add_field(pictures[own], other - own) for own, other in pairs]
        map_all = SubFrames.map_all
        with mock.patch.object(SubFrames, "map_all", autospec=True, side_effect=map_all) as spy:
            stages.motion.start(
                [
                    Search(pictures[own], pictures[other], field, between)
                    for (own, other), field in zip(pairs, fields, strict=True)
                ]
            )
        difficulties = polled(stages.motion.poll)
        found = []
        for job, (field, difficulty) in enumerate(zip(fields, difficulties, strict=True)):
            vectors, sums = section(spy.call_args.args[0], job, stages.motion.capacity)
            motion = np.empty(live.geometry.sbs, MOTION)
            cl.enqueue_copy(runtime.queue(), motion, stages.block.arena, src_offset=field)
            np.testing.assert_array_equal(motion["proposal"]["mv"], vectors)
            np.testing.assert_array_equal(motion["sums"], sums)
            shape = (live.geometry.sbs_high, live.geometry.sbs_wide)
            found.append(Found(vectors.reshape(*shape, -1), sums.reshape(shape), difficulty))
        return found


def section(sub_frames, job, capacity):
    """Copies of one job's vectors and sums, from all the sub-frames."""
    vectors, sums = [], []
    for view in sub_frames.views():
        own = np.asarray(view).reshape(capacity, -1)[job, TOTALS.itemsize :]
        head, tail = np.split(
            own, [own.size // (SUMS.itemsize + PROPOSAL.itemsize) * SUMS.itemsize]
        )
        sums.append(head.view(SUMS))
        vectors.append(tail.view(PROPOSAL)["mv"])
    return np.concatenate(vectors), np.concatenate(sums)


def sads(differences, side):
    """The sum of the magnitudes in each square."""
    return np.abs(differences).reshape(len(differences) // side, side, -1, side).sum(axis=(1, 3))


def predicted(luma, vectors):
    """The picture that the vectors of the 16x16 blocks make of `luma`."""
    y, x = np.indices(luma.shape)
    nodes = FIRST_16X16 + np.vectorize(z_order)(y // 16 % 4, x // 16 % 4)
    down, across = vectors[y // 64, x // 64, nodes, None].view(np.int16).transpose(2, 0, 1) // 8
    return luma[np.clip(y + down, 0, HEIGHT - 1), np.clip(x + across, 0, WIDTH - 1)]


def assert_motion(vectors, x, y):
    """Of the superblocks whose origin is in the picture. Returns which those are."""
    tops, lefts = 64 * np.indices(vectors.shape[:2]) + np.array([y, x])[:, None, None]
    seen = (tops >= 0) & (tops <= HEIGHT - 64) & (lefts >= 0) & (lefts <= WIDTH - 64)
    assert {*vectors[seen].ravel().tolist()} == {(8 * x & 0xFFFF) << 16 | 8 * y & 0xFFFF}
    return seen


@pytest.mark.parametrize("speed", [SPEEDS[0], Config.speed, SPEEDS[-1]])
@pytest.mark.parametrize(
    ("x", "y"), [(0, 0), (1, -1), (128, 0), (0, -128), (-128, 128), (127, -126), (-37, 66)]
)
def test_known_motion_is_found_wherever_its_origin_is_in_the_picture(x, y, speed):
    frames = scenes.pan(WIDTH, HEIGHT, [(0, 0), (x, y)], period=512)
    vectors, sums, _ = search(frames, speed=speed)
    seen = assert_motion(vectors, x, y)
    still = sads(frames[1][0].astype(int) - frames[0][0], 64)
    assert (sums["moved"] <= still / 10)[seen].all()


@pytest.mark.parametrize(("sub_frames", "spare_jobs"), [(1, 0), (2, 3), (3, 0)])
def test_one_launch_searches_any_pictures_against_each_other(sub_frames, spare_jobs):
    corners = np.array([(0, 0), (9, -2), (30, 14), (-41, 40), (70, -33)])
    frames = scenes.pan(WIDTH, HEIGHT, corners, period=512)
    pairs = [(1, 0), (0, 1), (4, 0), (0, 4), (2, 4), (2, 0), (3, 3)]
    together = search_pairs(frames, pairs, sub_frames=sub_frames, spare_jobs=spare_jobs)
    for (own, other), found in zip(pairs, together, strict=True):
        assert_motion(found.vectors, *(corners[own] - corners[other]).tolist())
        alone = search([frames[other], frames[own]])
        np.testing.assert_array_equal(found.vectors, alone.vectors)
        np.testing.assert_array_equal(found.difficulty.by_superblock, alone.sums.ravel())
        for name in ("moved", "intra", "best"):
            assert getattr(found.difficulty, name) == alone.sums[name].sum()


def test_motion_is_found_at_the_end_of_the_longest_reach():
    x = y = 4 * const.MAX_REACH
    frames = scenes.pan(x + 68, y + 68, [(0, 0), (x, y)], period=2048)
    vectors, _, _ = search(frames, tools={"reach": const.MAX_REACH})
    assert {*vectors[0, 0].tolist()} == {8 * x << 16 | 8 * y}


def finds_jump(x, y, between=0, **tools):
    """Whether all blocks of a superblock that stays in view get the vector."""
    frames = scenes.pan(abs(x) // 64 * 64 + 128, abs(y) // 64 * 64 + 128, [(0, 0), (x, y)], 0, 1024)
    vectors = search(frames, tools=tools, between=between).vectors[-(y < 0), -(x < 0)]
    return {*vectors.tolist()} == {(8 * x & 0xFFFF) << 16 | 8 * y & 0xFFFF}


@pytest.mark.parametrize(("x", "y"), [(301, 0), (-506, 19), (-10, 402)])
def test_the_long_reach_finds_a_fast_pan(x, y):
    assert finds_jump(x, y, reach=24, long_reach=const.MAX_REACH)
    assert not finds_jump(x, y, reach=24)


def test_the_reach_grows_with_the_frames_between_up_to_its_limit():
    tools = {"reach": 24, "reach_growth": 4}
    assert [finds_jump(158, -157, between, **tools) for between in (0, 4)] == [False, True]
    assert not finds_jump(158, -157, 4, most_reach=30, **tools)


def last_against_first(frames, guide_scale=0, is_exhaustive=False):
    """With look-ahead's kernels and a short reach: each superblock's macroblocks' vectors."""
    config = Config(width=WIDTH, height=HEIGHT, lookahead=4)
    settings = lookahead_settings(config)
    short = replace(settings.presets[0], reach=8, reach_growth=0, long_reach=0)
    runtime = runtime_for(config)
    with open_stages(runtime, replace(settings, presets=(short,))) as stages:
        first, *_, before, last = (uploaded(stages, frame) for frame in frames)
        guide, field = (stages.sources.add_field(last, distance) for distance in (-1, -2))
        for each in (
            Search(last, before, guide),
            Search(last, first, field, guide=(guide, guide_scale), is_exhaustive=is_exhaustive),
        ):
            stages.motion.start([each])
            polled(stages.motion.poll)
        motion = np.empty(settings.geometry.sbs, MOTION)
        cl.enqueue_copy(runtime.queue(), motion, stages.block.arena, src_offset=field)
    return motion["proposal"]["mv"][:, FIRST_16X16 : FIRST_16X16 + 16]


@pytest.mark.parametrize(("guide_scale", "is_found"), [(5, True), (0, False), (-5, False)])
def test_steady_motion_beyond_the_reach_is_found_from_the_frame_before(guide_scale, is_found):
    frames = scenes.pan(WIDTH, HEIGHT, [(0, 0), (84, 52), (105, 65)], period=512)
    vectors = last_against_first(frames, guide_scale)[0]
    assert (vectors == 8 * 105 << 16 | 8 * 65).all() == is_found


@pytest.mark.parametrize("is_exhaustive", [False, True])
def test_the_exhaustive_search_finds_a_macroblock_that_has_moved_alone(is_exhaustive):
    (before,) = scenes.noise(WIDTH, HEIGHT, 1)
    after = tuple(plane.copy() for plane in before)
    after[0][:16, :16] = before[0][99:115, 121:137]
    vectors = last_against_first([before, before, after], is_exhaustive=is_exhaustive).ravel()
    assert (vectors[0] == 8 * 121 << 16 | 8 * 99) == is_exhaustive
    assert not vectors[1:].any()


@pytest.mark.parametrize("sub_frames", [1, 2, 3])
def test_the_sums_for_rate_control(sub_frames):
    frames = scenes.moving(WIDTH, HEIGHT, 2)
    vectors, sums, difficulty = search(frames, sub_frames=sub_frames)
    before, now = (frame[0].astype(int) for frame in frames)
    units = now.reshape(HEIGHT // 8, 8, WIDTH // 8, 8)
    means = (units.sum(axis=(1, 3), keepdims=True) + 32) // 64
    moved = sads(now - predicted(before, vectors), 16)
    intra = sads((units - means).reshape(now.shape), 16)
    np.testing.assert_array_equal(sums["intra"], sads(intra, 4))
    for name, ceiling in (("moved", np.inf), ("best", intra)):
        least, most = (sads(np.minimum(moved + bias, ceiling), 4) for bias in (0, MOST_BIAS))
        assert ((least <= sums[name]) & (sums[name] <= most)).all(), name
    np.testing.assert_array_equal(difficulty.by_superblock, sums.ravel())
    for name in ("moved", "intra", "best"):
        assert getattr(difficulty, name) == sums[name].sum()
    assert (sums["moved"] < sads(now - before, 64)).all()


def test_the_totals_of_more_superblocks_than_a_work_group_has_items():
    frames = scenes.noise(64 * (const.PACK_GROUP // 2 + 3), 128, 2)
    _, sums, difficulty = search(frames, sub_frames=1)
    for name in ("moved", "intra", "best"):
        assert getattr(difficulty, name) == sums[name].sum() > 0
