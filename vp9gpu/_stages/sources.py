"""Source pictures and their motion fields, on the device or evicted to the host.

A resident picture has a place in the arena, for itself, its small copy and its first fields. One
copy thus moves them all. Copies go on the queue of ingest and the searches, which orders them.
"""

from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vp9gpu._opencl.arena import Divider, aligned
from vp9gpu._opencl.queues import CommandQueue, Event
from vp9gpu._stages.pictures import Picture
from vp9gpu._stages.settings import StageSettings
from vp9gpu._vp9.records import record_dtype


class _Evicted(NamedTuple):
    memory: NDArray[np.uint8]
    filled: Event


def _field_bytes(settings: StageSettings) -> int:
    return settings.geometry.sbs * record_dtype("SuperblockMotion").itemsize


def _parts_of_place(settings: StageSettings) -> list[int]:
    """In bytes."""
    picture = settings.geometry.picture_bytes + settings.geometry.small_picture_bytes
    return [picture, *[_field_bytes(settings)] * settings.own_fields]


class SourcePool:
    @staticmethod
    def nbytes(settings: StageSettings) -> int:
        places = settings.resident_sources * sum(map(aligned, _parts_of_place(settings)))
        return places + settings.shared_fields * aligned(_field_bytes(settings))

    def __init__(
        self,
        memory: Divider,
        settings: StageSettings,
        queue: CommandQueue,
        allocate: Callable[[int], NDArray[np.uint8]],
    ) -> None:
        """`allocate` gives pinned memory, as more pictures are evicted at once than ever before."""
        self._arena, self._queue, self._allocate = memory.arena, queue, allocate
        parts = _parts_of_place(settings)
        places = [list(map(memory.take, parts)) for _ in range(settings.resident_sources)]
        start, *fields = places[0]
        self._field_steps = [offset - start for offset in fields]  # from a picture to its own
        self._place_bytes = self._field_steps[-1] + parts[-1]
        self._free_places = deque(place[0] for place in places)
        self._free_fields = [memory.take(parts[-1]) for _ in range(settings.shared_fields)]
        self.pictures: Sequence[Picture] = [Picture(0) for _ in range(settings.source_pictures)]
        self._free = deque(self.pictures)
        self.evicted: dict[Picture, _Evicted] = {}
        """Their offsets mean nothing until they are restored."""
        self._free_memory: list[NDArray[np.uint8]] = []

    @property
    def free_pictures(self) -> int:
        return len(self._free)

    @property
    def free_places(self) -> int:
        return len(self._free_places)

    @property
    def available(self) -> int:
        """How many pictures can be taken. Each needs a place."""
        return min(len(self._free), len(self._free_places))

    def take(self) -> Picture:
        """In the place that has been free the longest."""
        picture = self._free.popleft()
        picture.offset = self._free_places.popleft()
        return picture

    def add_field(self, picture: Picture, distance: int) -> int:
        """Gives a resident picture a motion field, for a search to fill."""
        count = len(picture.motion)
        is_own = count < len(self._field_steps)
        offset = picture.offset + self._field_steps[count] if is_own else self._free_fields.pop()
        picture.motion[distance] = offset
        return offset

    def keep_fields(self, picture: Picture, count: int) -> None:
        """Takes back all but the picture's first motion fields."""
        while len(picture.motion) > count:
            _, offset = picture.motion.popitem()
            if len(picture.motion) >= len(self._field_steps):
                self._free_fields.append(offset)

    def evict(self, picture: Picture) -> None:
        """Frees its place. No other queue may be using it, and it must have no shared field."""
        assert len(picture.motion) <= len(self._field_steps)
        memory = self._free_memory.pop() if self._free_memory else self._allocate(self._place_bytes)
        self._queue.read(self._arena, memory.data, picture.offset)
        self.evicted[picture] = _Evicted(memory, self._queue.event())
        self._free_places.append(picture.offset)

    def can_restore(self, picture: Picture) -> bool:
        """A driver may read an upload's memory as soon as it is enqueued."""
        return self.evicted[picture].filled.is_done()

    def restore(self, picture: Picture) -> None:
        """Brings an evicted picture back, into a free place."""
        picture.offset, memory = self._free_places.popleft(), self.evicted.pop(picture).memory
        for distance, own in zip(picture.motion, self._field_steps, strict=False):
            picture.motion[distance] = picture.offset + own
        self._queue.write(self._arena, memory.data, picture.offset)
        self._free_memory.append(memory)

    def release(self, picture: Picture) -> None:
        """Takes back a picture and its motion fields."""
        self.keep_fields(picture, 0)
        if picture in self.evicted:
            self._free_memory.append(self.evicted.pop(picture).memory)
        else:
            self._free_places.append(picture.offset)
        self._free.append(picture)

    def release_all(self) -> None:
        free = set(self._free)
        for picture in self.pictures:
            if picture not in free:
                self.release(picture)

    def close(self) -> None:
        """Frees the host's memory, once the queue has finished."""
        self._free_memory.clear()
        self.evicted.clear()
