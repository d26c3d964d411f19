"""The order in which a group's frames go to the two coders."""

import pytest

from vp9gpu._control.lookahead.pyramid import Pyramids
from vp9gpu._core.group_launches import launch_order


def group_of(length, slots=8):
    pyramids = Pyramids(slots)
    pyramids.key_group(0)
    return pyramids.group(range(1, 1 + length))


def test_the_lower_frames_of_a_whole_pyramid_go_depth_first():
    launches = launch_order(group_of(32).frames, at_once=4, most_upper=4)
    upper, lower = ([[f.spec.display_index for f in each] for each in own] for own in launches)
    assert upper == [[32], [16], [8, 24]]
    assert lower == [
        *([4, 12, 20, 28], [2, 6, 10, 14], [1, 3, 5, 7], [9, 11, 13, 15]),
        *([18, 22, 26, 30], [17, 19, 21, 23], [25, 27, 29, 31]),
    ]


@pytest.mark.parametrize("slots", [4, 6, 8])
@pytest.mark.parametrize(("at_once", "most_upper"), [(1, 0), (2, 2), (4, 4), (8, 4)])
def test_every_frame_goes_once_and_after_its_references(slots, at_once, most_upper):
    for length in range(1, 33):
        frames = group_of(length, slots).frames
        upper, lower = launch_order(frames, at_once, most_upper)
        launched = [0]
        for batch in (*upper, *lower):
            assert 1 <= len(batch) <= at_once
            assert all(r.coding_index in launched for f in batch for r in f.spec.references)
            launched += (frame.spec.coding_index for frame in batch)
        assert sorted(launched) == list(range(length + 1))
        assert sum(map(len, upper)) <= most_upper
        assert all(frame.spec.refresh_mask for batch in upper for frame in batch)
        assert at_once > 1 or launched == sorted(launched), "one by one, they go in coding order"
