"""A series of launches in one call. `native/api/launch.h` says why."""

from collections.abc import Iterable

from vp9gpu._native._bitstream import ffi, lib

Size = tuple[int, int, int]


class LaunchList:
    def __init__(self, enqueue: int, launches: Iterable[tuple[int, int, Size, Size]]) -> None:
        """Each launch has the handles of its queue and kernel, and its global and local size."""
        self._enqueue, self._launches = enqueue, ffi.new("KernelLaunch[]", list(launches))
        self._event = ffi.new("uintptr_t *")

    def __call__(self) -> tuple[int, int]:
        """Returns OpenCL's status, and if that is 0 the handle of the last launch's event."""
        status = lib.vp9c_launch(self._enqueue, self._launches, len(self._launches), self._event)
        return status, self._event[0]
