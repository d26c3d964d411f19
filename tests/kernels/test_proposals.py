"""The proposal search, on pictures whose motion is known."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
import scenes
from round_trip import SPEEDS
from vp9gpu._stages.proposer import Proposer
from writer_frames import z_order

from vp9gpu import Config
from vp9gpu._control.plan import BEST, INTRA, MOVED
from vp9gpu._control.presets import preset_for
from vp9gpu._opencl.runtime import runtime_for
from vp9gpu._vp9.geometry import Geometry
from vp9gpu._vp9.records import const, record_dtype

WIDTH, HEIGHT = 256, 192
PROPOSAL, SUMS = record_dtype("Proposal"), record_dtype("ProposalSums")
FIRST_16X16 = 1 + 4
MOST_BIAS = 36  # that a block's sum carries against a vector which strays


def search(frames, reach=None, **settings):
    """The last frame's vectors and sums, by superblock row and column, and its difficulty."""
    height, width = frames[0][0].shape
    config, geometry = Config(width=width, height=height, **settings), Geometry(width, height)
    preset, vectors, sums = preset_for(config), [], []
    preset = replace(preset, reach=reach or preset.reach)
    with closing(Proposer(runtime_for(config), geometry, config, preset, 2, 1, None)) as proposer:
        for frame in frames:
            source = proposer.start(proposer.ingest.stage(frame))
            difficulty = source.difficulty()
        for band in source.sheet.bands.views:
            count = band.size // (SUMS.itemsize + PROPOSAL.itemsize)
            head, tail = np.split(band.copy(), [count * SUMS.itemsize])
            sums.append(head.view(SUMS).reshape(-1, geometry.sbs_wide))
            vectors.append(tail.view(PROPOSAL).reshape(-1, geometry.sbs_wide)["mv"])
    return np.concatenate(vectors), np.concatenate(sums), difficulty


def sads(differences, side):
    """The sum of the magnitudes in each square."""
    return np.abs(differences).reshape(len(differences) // side, side, -1, side).sum(axis=(1, 3))


def predicted(luma, vectors):
    """The picture that the vectors of the 16x16 blocks make of `luma`."""
    y, x = np.indices(luma.shape)
    nodes = FIRST_16X16 + np.vectorize(z_order)(y // 16 % 4, x // 16 % 4)
    down, across = vectors[y // 64, x // 64, nodes, None].view(np.int16).transpose(2, 0, 1) // 8
    return luma[np.clip(y + down, 0, HEIGHT - 1), np.clip(x + across, 0, WIDTH - 1)]


@pytest.mark.parametrize("speed", [SPEEDS[0], Config.speed, SPEEDS[-1]])
@pytest.mark.parametrize(
    ("x", "y"), [(0, 0), (1, -1), (128, 0), (0, -128), (-128, 128), (127, -126), (-37, 66)]
)
def test_known_motion_is_found_wherever_its_origin_is_in_the_picture(x, y, speed):
    frames = scenes.pan(WIDTH, HEIGHT, [(0, 0), (x, y)], period=512)
    vectors, sums, _ = search(frames, speed=speed)
    tops, lefts = 64 * np.indices(sums.shape) + np.array([y, x])[:, None, None]
    seen = (tops >= 0) & (tops <= HEIGHT - 64) & (lefts >= 0) & (lefts <= WIDTH - 64)
    assert {*vectors[seen].ravel().tolist()} == {(8 * x & 0xFFFF) << 16 | 8 * y & 0xFFFF}
    still = sads(frames[1][0].astype(int) - frames[0][0], 64)
    assert (sums["moved"] <= still / 10)[seen].all()


def test_motion_is_found_at_the_end_of_the_longest_reach():
    x = y = 4 * const.MAX_REACH
    frames = scenes.pan(x + 68, y + 68, [(0, 0), (x, y)], period=2048)
    vectors, _, _ = search(frames, reach=const.MAX_REACH)
    assert {*vectors[0, 0].tolist()} == {8 * x << 16 | 8 * y}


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
    for name, column in (("moved", MOVED), ("intra", INTRA), ("best", BEST)):
        np.testing.assert_array_equal(difficulty.by_superblock[:, column], sums[name].ravel())
        assert getattr(difficulty, name) == sums[name].sum()
    assert (sums["moved"] < sads(now - before, 64)).all()
