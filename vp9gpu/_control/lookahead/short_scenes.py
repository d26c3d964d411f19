"""Joins scenes of a few frames each into one group, so that they share their launches.

A scene runs from one key frame to the next. It needs nothing of the others.
"""

from collections import deque
from collections.abc import Callable

from vp9gpu._config import Config
from vp9gpu._control.lookahead.plan import Group

_SHORT_SCENE = 8
_MOST_SUPERBLOCKS = 128  # of a picture whose joined groups may be long


def most_joined(longest_group: int, config: Config, superblocks: int) -> int:
    """The frames of a joined group. All may be references, where only half of another group's are.

    That much more memory goes only to small pictures whose scenes will all be short.
    """
    distance = config.keyframe_max_distance
    are_short = distance is not None and distance <= _SHORT_SCENE
    return longest_group if are_short and superblocks <= _MOST_SUPERBLOCKS else longest_group // 2


def most_filtered(joined: int) -> int:
    """Of so many frames. Scenes of three have the most: their key frame and their anchor."""
    return 2 * joined // 3


def join_short_scenes(
    window: deque[Group], most_frames: int, may_join: Callable[[Group], bool]
) -> None:
    """Replaces the window's first scenes, if two or more fit. Each must have ended in sight, and
    have no more than one group after its key frame."""
    ends: list[int] = []
    stop = window[0].span.start + most_frames
    for index, group in enumerate(window):
        if group.is_key:
            ends.append(index)
        elif not ends or index > ends[-1] + 1:
            break
        if group.span.stop > stop or not may_join(group):
            break
    if len(ends) > 2:
        groups = [window.popleft() for _ in range(ends[-1])]
        frames = [frame for group in groups for frame in group.frames]
        span = range(groups[0].span.start, groups[-1].span.stop)
        window.appendleft(Group(frames, span, groups[-1].held))
