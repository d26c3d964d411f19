"""Pictures in an arena, and the motion fields that belong to them."""

from collections import deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from vp9gpu._opencl.arena import Divider, aligned
from vp9gpu._vp9.geometry import Geometry
from vp9gpu._vp9.records import record_dtype


@dataclass(slots=True, eq=False)
class Picture:
    offset: int
    motion: dict[int, int] = field(default_factory=dict)
    """The offsets of its motion fields, by the signed distance to the picture searched."""


class PicturePool:
    """A picture is laid out as `Geometry` says. Those of a pool with motion fields are searched,
    and have room for their small copy at the end."""

    @staticmethod
    def nbytes(geometry: Geometry, pictures: int, fields: int = 0) -> int:
        picture, field = _picture_bytes(geometry, bool(fields)), _field_bytes(geometry)
        return pictures * aligned(picture) + fields * aligned(field)

    def __init__(self, memory: Divider, geometry: Geometry, pictures: int, fields: int = 0) -> None:
        picture_bytes = _picture_bytes(geometry, bool(fields))
        self._all = [Picture(memory.take(picture_bytes)) for _ in range(pictures)]
        self._free = deque(self._all)
        self._free_fields = [memory.take(_field_bytes(geometry)) for _ in range(fields)]

    @property
    def available(self) -> int:
        return len(self._free)

    @property
    def pictures(self) -> Sequence[Picture]:
        return self._all

    def take(self) -> Picture:
        """The one that has been free the longest."""
        return self._free.popleft()

    def add_field(self, picture: Picture, distance: int) -> int:
        """Gives the picture a motion field, for a search to fill."""
        picture.motion[distance] = self._free_fields.pop()
        return picture.motion[distance]

    def keep_fields(self, picture: Picture, distances: Collection[int]) -> None:
        """Takes back the picture's other motion fields."""
        for distance in [each for each in picture.motion if each not in distances]:
            self._free_fields.append(picture.motion.pop(distance))

    def release(self, picture: Picture) -> None:
        """Takes back a picture and its motion fields."""
        if picture.motion:
            self._free_fields += picture.motion.values()
            picture.motion.clear()
        self._free.append(picture)

    def release_all(self) -> None:
        self._free.clear()
        for picture in self._all:
            self.release(picture)


def _picture_bytes(geometry: Geometry, is_searched: bool) -> int:
    return geometry.picture_bytes + is_searched * geometry.small_picture_bytes


def _field_bytes(geometry: Geometry) -> int:
    return geometry.sbs * record_dtype("SuperblockMotion").itemsize
