"""The source pictures that a look-ahead stream holds, and which of them are on the device.

Once searched, a picture is needed there when its group's costs are estimated, and when that group
is filtered and coded. If the device has too few places, it is evicted meanwhile.
"""

from collections.abc import Collection, Iterable, Iterator

from vp9gpu._control.lookahead.plan import GroupFrame
from vp9gpu._control.lookahead.planner import LookaheadPlanner
from vp9gpu._stages.lookahead import Related
from vp9gpu._stages.pictures import Picture
from vp9gpu._stages.sources import SourcePool


class SourceWindow:
    def __init__(self, pool: SourcePool, planner: LookaheadPlanner) -> None:
        self._pool, self._planner = pool, planner
        self._pictures: dict[int, Picture] = {}  # by display index
        self.end = 0
        """How many frames have been added."""
        self._last_anchor = -1
        self._needed: Collection[int] = ()

    def add(self, picture: Picture) -> None:
        """The next frame's, once it has been searched against the one before."""
        self._pictures[self.end] = picture
        self.end += 1

    def __getitem__(self, index: int) -> Picture:
        return self._pictures[index]

    def of(self, frame: GroupFrame) -> Picture:
        return self._pictures[frame.spec.display_index]

    def related(self, frame: GroupFrame, distances: Iterable[int]) -> Related:
        index, pictures = frame.spec.display_index, self._pictures
        return Related(pictures[index], {each: pictures[index + each] for each in distances})

    def release(self, frame: GroupFrame) -> None:
        """An anchor's goes with the next anchor, whose group is searched against it."""
        index = frame.spec.display_index
        if frame.spec.is_anchor:
            index, self._last_anchor = self._last_anchor, index
        if index >= 0:
            self._pool.release(self._pictures.pop(index))

    def make_room(self, arrivals: int) -> None:
        """For so many new frames, as far as the pool has pictures for them."""
        pool = self._pool
        if (lacking := min(arrivals, pool.free_pictures) - pool.free_places) > 0:
            for picture in self._evictable()[-lacking:]:
                pool.evict(picture)

    def make_resident(self, indices: range) -> Iterator[bool]:
        """Enqueues the return of those frames, which then stay until the next call. Yields False
        while it waits for their eviction to end, or for the coders to free a place."""
        pool, self._needed = self._pool, indices
        wanted = [each for each in map(self._pictures.get, indices) if each in pool.evicted]
        while not all(map(pool.can_restore, wanted)):
            yield False
        while wanted:
            evictable = self._evictable()
            while wanted and (pool.free_places or evictable):
                if not pool.free_places:
                    pool.evict(evictable.pop())
                pool.restore(wanted.pop())
            if wanted:
                yield False

    def _evictable(self) -> list[Picture]:
        """The one that will be needed last comes last. Frames that are in no group yet are needed
        first. The newest frame stays for the next one's search."""
        planner, evicted = self._planner, self._pool.evicted
        laid_out, newest = planner.grouping.start, self.end - 1
        order = (*range(laid_out, newest), *range(planner.start, min(laid_out, newest)))
        pictures = (self._pictures[index] for index in order if index not in self._needed)
        return [picture for picture in pictures if picture not in evicted]
