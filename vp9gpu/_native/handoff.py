"""Spin-waits between two threads that take turns. `native/api/handoff.h` says why."""

from collections.abc import Callable

from vp9gpu._native._bitstream import ffi, lib


class Spinner:
    """One of the two. Its waits may end early or late, so a wait that sleeps must follow."""

    def __init__(self) -> None:
        self.counter = ffi.new("uint32_t *")

    def spin(self, is_over: Callable[[], bool], seconds: float, other: "Spinner | None") -> None:
        """Ends the other's wait, and waits until that one does the same, unless `is_over`."""
        seen = self.counter[0]
        nanoseconds = 0 if is_over() else round(1e9 * seconds)
        lib.vp9c_hand_off(other.counter if other else ffi.NULL, self.counter, seen, nanoseconds)
