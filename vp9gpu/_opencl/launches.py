"""Launches, prepared once so that a frame costs little more than the driver's own calls."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pyopencl as cl

Launch = Callable[..., cl.Event]
"""Enqueues its work. It may be given a list of events to wait for."""


class StageClock:
    """Sums the device time of each stage's launches."""

    def __init__(self) -> None:
        self._events: list[tuple[str, cl.Event]] = []
        self.totals_ms: dict[str, float] = defaultdict(float)

    def note(self, stage: str, event: cl.Event) -> cl.Event:
        self._events.append((stage, event))
        return event

    def gather(self) -> None:
        """Adds up the launches that have finished."""
        running = []
        for stage, event in self._events:
            if event.command_execution_status == cl.command_execution_status.COMPLETE:
                self.totals_ms[stage] += (event.profile.end - event.profile.start) / 1e6
            else:
                running.append((stage, event))
        self._events = running


class Variable:
    """A buffer that changes from frame to frame, in all the launches prepared before."""

    def __init__(self) -> None:
        self.uses: list[tuple[Callable[[int, Any], None], int]] = []
        self._buffer: cl.Buffer | None = None

    def bind(self, buffer: cl.Buffer) -> None:
        if buffer is not self._buffer:
            self._buffer = buffer
            for set_argument, index in self.uses:
                set_argument(index, buffer)


class Launcher:
    """Prepares launches on one queue, and keeps their arguments alive, which kernels do not."""

    def __init__(
        self, program: cl.Program, queue: cl.CommandQueue, clock: StageClock | None
    ) -> None:
        self._program = program
        self._queue = queue
        self._clock = clock
        self._arguments: list[tuple[Any, ...]] = []

    def prepare(
        self,
        name: str,
        group: tuple[int, int],
        groups: tuple[int, int],
        *arguments: Any,
        stage: str = "",
    ) -> Launch:
        """Each launch has a kernel of its own, as setting an integer takes a launch's time."""
        kernel = cl.Kernel(self._program, name)
        self._arguments.append(arguments)
        for index, argument in enumerate(arguments):
            if isinstance(argument, Variable):
                argument.uses.append((kernel.set_arg, index))
            else:
                kernel.set_arg(index, np.int32(argument) if type(argument) is int else argument)
        size = (group[0] * groups[0], group[1] * groups[1])
        launch = partial(cl.enqueue_nd_range_kernel, self._queue, kernel, size, group, None)
        clock = self._clock
        return launch if clock is None else lambda *after: clock.note(stage or name, launch(*after))
