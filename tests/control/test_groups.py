"""Cuts and flashes, told apart by the motion search's sums."""

import numpy as np
import pytest

from vp9gpu import Config
from vp9gpu._control.lookahead.groups import Grouping
from vp9gpu._control.lookahead.planner import longest_group
from vp9gpu._control.lookahead.presets import lookahead_preset
from vp9gpu._control.plan import Difficulty
from vp9gpu._vp9.records import record_dtype

SAMPLES = 4096
CALM = (2, 14)
"""For each sample: what motion leaves, and the detail."""


def key_frames(frames):
    grouping, found = Grouping(SAMPLES, 16), []
    for moved, intra in (SAMPLES * np.array(frames)).tolist():
        sums = np.zeros(1, record_dtype("ProposalSums"))
        sums["intra"] = intra
        difficulty = Difficulty(sums.tobytes(), moved=moved, intra=intra, best=min(moved, intra))
        grouping.add(Config(width=64, height=64), 1 / 30, False, difficulty)
    while grouping.start < len(frames):
        span, is_key = grouping.next_group(len(frames))
        found += [span[0]] * is_key
    return found


@pytest.mark.parametrize(
    ("event", "keys"),
    [
        pytest.param([(40, 0), (107, 14)], [0], id="a flash"),
        pytest.param([(1, 0), (107, 14)], [0], id="a flash that motion predicts"),
        pytest.param([CALM, (60, 14)], [0, 6], id="a cut to a scene with like detail"),
        pytest.param([(1, 0), (107, 30)], [0, 6], id="a cut through a flat frame"),
    ],
)
def test_only_a_cut_gets_a_key_frame(event, keys):
    assert key_frames([CALM] * 5 + event + [(2, event[-1][1])] * 4) == keys


@pytest.mark.parametrize(
    ("settings", "frames"),
    [
        ({"lookahead": 1}, 1),
        ({"lookahead": 10}, 9),
        ({"lookahead": 25}, 16),
        ({"lookahead": 49}, 24),
        ({}, 32),
        ({"lookahead": 250}, 32),
        ({"rate_control": "cbr"}, 16),
        ({"width": 3840, "height": 2160}, 16),
        ({"level": 1}, 32),
        ({"level": 40}, 16),
        ({"level": 41}, 15),
        ({"level": 51}, 10),
    ],
)
def test_a_long_group_needs_sight_and_slots(settings, frames):
    config = Config(**{"width": 1920, "height": 1080, "lookahead": 65} | settings)
    assert longest_group(lookahead_preset(config), config) == frames
