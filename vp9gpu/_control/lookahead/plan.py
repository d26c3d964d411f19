"""What passes between the look-ahead's planner and its stages."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, filterfalse, groupby
from operator import attrgetter
from typing import Generic, NamedTuple, TypeVar

from vp9gpu._control.plan import FrameSpec

T = TypeVar("T")


@dataclass(slots=True, eq=False)
class GroupFrame:
    spec: FrameSpec
    height: int
    """How many levels of its group lean on it; 0 for a leaf."""
    neighbours: tuple[int, ...]
    """The distances of its nearest past and future reference, as far as it has them."""
    then_shown: list[tuple[int, int]]
    """The hidden frames that are shown after it: the display index and the slot of each."""


class ByHeight(NamedTuple, Generic[T]):
    """A setting for each kind of frame."""

    key: T
    anchor: T
    inner: tuple[T, ...]
    """For the other frames of a group, from the leaves up. The last entry repeats."""

    def of(self, frame: GroupFrame) -> T:
        key, anchor, inner = self
        if frame.spec.level:
            return inner[frame.height] if frame.height < len(inner) else inner[-1]
        return key if frame.spec.is_key else anchor


@dataclass(slots=True, eq=False)
class Group:
    """Frames that are planned together. The last of them, the anchor, is coded first.

    A key frame is a group of its own. A joined group has several short scenes, one after another.
    """

    frames: list[GroupFrame]
    """In coding order."""
    span: range
    """Their display indices."""
    held: tuple[int, ...]
    """The coding indices of the frames that later groups may refer to."""

    @property
    def is_key(self) -> bool:
        """Whether it starts with a key frame."""
        return self.frames[0].spec.is_key

    @property
    def is_joined(self) -> bool:
        return self.is_key and len(self.frames) > 1


# These keys and filters take a window's frames through no Python.
_HEIGHT, _IS_KEY, _IS_INNER = map(attrgetter, ("height", "spec.is_key", "spec.level"))


def frames_of(groups: Iterable[Group]) -> list[GroupFrame]:
    return list(chain.from_iterable(map(attrgetter("frames"), groups)))


def anchors_of(frames: Sequence[GroupFrame]) -> list[GroupFrame]:
    """With the key frames."""
    return list(filterfalse(_IS_INNER, frames))


def inner_by_height(frames: Sequence[GroupFrame]) -> list[list[GroupFrame]]:
    """The other frames, the highest first."""
    inner = sorted(filter(_IS_INNER, frames), key=_HEIGHT, reverse=True)
    return [list(alike) for _, alike in groupby(inner, _HEIGHT)]


def by_height(frames: Sequence[GroupFrame]) -> list[list[GroupFrame]]:
    """Key frames, anchors, and then the highest first. In a group, each needs only those before."""
    anchors = sorted(anchors_of(frames), key=_IS_KEY, reverse=True)
    return [list(alike) for _, alike in groupby(anchors, _IS_KEY)] + inner_by_height(frames)


class CostModel(NamedTuple):
    """The fields of the same names in the `CostJob` record."""

    water_level: int
    innovation_scale: float
    compound_share: float


class FilterStrength(NamedTuple):
    limit: float
    """The size from which a Hadamard coefficient of a difference is left out."""
    error_step: float
    """The squared error of a sample from one of the `weights` of a neighbour to the next."""
    weights: tuple[int, ...]
    nearness: tuple[int, ...]
    """A factor on a neighbour's weight, in 1/256, from the nearest one outwards."""
