"""Hands the frames of planned groups to the coders, in as few launches as their references allow.

A group's top levels are too few frames to fill the device, so a second coder runs them beside the
lower levels of the group before. The lower ones go depth first, which is nearly the order in which
the writer takes them, so that few results wait on the device.
"""

from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from vp9gpu._control.lookahead.plan import Group, GroupFrame, by_height
from vp9gpu._stages.frame_params import Job
from vp9gpu._stages.stages import Planned, Stages

_Batch = Sequence[GroupFrame]
"""The frames of one launch."""


@dataclass(slots=True)
class Coded:
    group: Group
    frame: GroupFrame
    planned: Planned
    job: Job | None = None
    """Once a coder has it."""


def _batches(levels: Iterable[Sequence[GroupFrame]], most: int) -> list[_Batch]:
    return [level[i : i + most] for level in levels for i in range(0, len(level), most)]


def _with_references(coding_index: int, left: dict[int, _Batch]) -> Iterator[_Batch]:
    """Takes a frame's batch out of those left, after those that hold the batch's references."""
    batch = left[coding_index]
    for frame in batch:
        del left[frame.spec.coding_index]
        for reference in frame.spec.references:
            if reference.coding_index in left:
                yield from _with_references(reference.coding_index, left)
    yield batch


def _depth_first(batches: Sequence[_Batch]) -> Iterator[_Batch]:
    left = {frame.spec.coding_index: batch for batch in batches for frame in batch}
    while left:
        yield from _with_references(min(left), left)


def launch_order(
    frames: Sequence[GroupFrame], at_once: int, most_upper: int
) -> tuple[list[_Batch], list[_Batch]]:
    """The launches of the upper and of the lower coder. The upper one gets only references."""
    lower, upper = deque(by_height(frames)), []
    while lower and len(lower[0]) <= most_upper and lower[0][0].spec.refresh_mask:
        most_upper -= len(lower[0])
        upper.append(lower.popleft())
    return _batches(upper, at_once), list(_depth_first(_batches(lower, at_once)))


class GroupLaunches:
    def __init__(self, stages: Stages) -> None:
        self._stages = stages
        self._waiting: deque[list[Coded] | Callable[[], None]] = deque()
        """The lower coder's launches, and what must follow them."""

    def add(self, group: Group, planned: Mapping[GroupFrame, Planned]) -> list[Coded]:
        """Takes a group's last frames, in coding order, and returns them so."""
        settings = self._stages.settings
        coded = {frame: Coded(group, frame, own) for frame, own in planned.items()}
        upper, lower = launch_order(list(coded), settings.frames_at_once, settings.upper_frames)
        for frames in upper:
            self._code([coded[frame] for frame in frames], is_upper=True)
        self._waiting += ([coded[frame] for frame in frames] for frames in lower)
        return list(coded.values())

    def then_release(self, coding_indices: Collection[int]) -> None:
        """Frees coded pictures once the coders have all frames added so far."""
        self._waiting.append(partial(self._stages.release_references, coding_indices))

    def cancel(self) -> None:
        """Drops the frames that no coder has yet."""
        self._waiting.clear()

    def advance(self, *, is_awaited: bool) -> bool:
        """Goes on as far as there is room for results. If a frame `is_awaited`, before which no
        room can come free, one launch is made without."""
        before = len(self._waiting)
        while self._waiting:
            if callable(step := self._waiting[0]):
                step()
            elif is_awaited or self._stages.has_room:
                self._code(step, is_upper=False)
                is_awaited = False
            else:
                break
            self._waiting.popleft()
        return len(self._waiting) != before

    def _code(self, frames: Sequence[Coded], *, is_upper: bool) -> None:
        jobs = self._stages.code([each.planned for each in frames], is_upper=is_upper)
        for coded, job in zip(frames, jobs, strict=True):
            coded.job = job
