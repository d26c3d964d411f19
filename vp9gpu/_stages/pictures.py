"""Pictures in an arena."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field

from vp9gpu._opencl.arena import Divider, aligned
from vp9gpu._vp9.geometry import Geometry


@dataclass(slots=True, eq=False)
class Picture:
    """It is laid out as `Geometry` says."""

    offset: int
    motion: dict[int, int] = field(default_factory=dict)
    """A source's motion fields: their offsets, by the signed distance to the picture searched."""


class PicturePool:
    @staticmethod
    def nbytes(geometry: Geometry, pictures: int) -> int:
        return pictures * aligned(geometry.picture_bytes)

    def __init__(self, memory: Divider, geometry: Geometry, pictures: int) -> None:
        self.pictures: Sequence[Picture] = [
            Picture(memory.take(geometry.picture_bytes)) for _ in range(pictures)
        ]
        self._free = deque(self.pictures)

    @property
    def available(self) -> int:
        return len(self._free)

    def take(self) -> Picture:
        """The one that has been free the longest."""
        return self._free.popleft()

    def release(self, picture: Picture) -> None:
        self._free.append(picture)
