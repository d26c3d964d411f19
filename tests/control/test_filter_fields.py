"""The temporal filter of any group fits the motion fields that its stream has."""

import pytest

from vp9gpu import Config
from vp9gpu._control.lookahead.plan import Group
from vp9gpu._control.lookahead.planner import longest_group
from vp9gpu._control.lookahead.presets import lookahead_preset
from vp9gpu._control.lookahead.pyramid import Pyramids
from vp9gpu._control.lookahead.short_scenes import most_joined
from vp9gpu._control.lookahead.temporal_filter import neighbours
from vp9gpu._core.lookahead_settings import lookahead_settings
from vp9gpu._core.pipeline import PREVIOUS


@pytest.mark.parametrize("speed", [5, 7, 9])
@pytest.mark.parametrize("keys", [None, 8])
@pytest.mark.parametrize("slots", [4, 8])
def test_plain_and_joined_groups(speed, keys, slots):
    for lookahead in (1, 2, 3, 5, 9, 17, 24, 40, 65):
        settings = {"speed": speed, "lookahead": lookahead, "keyframe_max_distance": keys}
        check(Config(width=64, height=64, **settings), slots)


def check(config, slots):
    settings, preset = lookahead_settings(config), lookahead_preset(config)
    longest = longest_group(preset, config)

    def shared_fields(group, stop):
        filtered = neighbours(group, stop, preset.filter_reach).items()
        counts = (len({PREVIOUS, *frame.neighbours, *others}) for frame, others in filtered)
        return sum(max(count - settings.own_fields, 0) for count in counts)

    by_scene = {1: 0}
    for length in range(1, longest + 1):
        pyramids = Pyramids(slots)
        key, group = pyramids.key_group(0), pyramids.group(range(1, length + 1))
        assert max(shared_fields(each, 99) for each in (key, group)) <= settings.shared_fields
        scene = Group(key.frames + group.frames, range(length + 1), ())
        by_scene[length + 1] = shared_fields(scene, length + 1)
    most = [0]  # for joined scenes of so many frames in all
    for frames in range(1, most_joined(longest, config, 1) + 1):
        most.append(max(most[frames - last] + by_scene[last] for last in range(1, frames + 1)))
    assert most[-1] <= settings.shared_fields
