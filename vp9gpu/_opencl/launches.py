"""Launches, prepared once so that a frame costs little more than the driver's own calls."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import pyopencl as cl

from vp9gpu._native import commands
from vp9gpu._opencl.queues import CommandQueue, Event


@cache
def _remember_invokers() -> None:
    """For each kernel object pyopencl loads some Python from disk, which took half of the time to
    open a stream. It is the same for all kernels of one name and number of arguments."""
    from pyopencl import invoker  # This opens its cache, which must have been mended by now.

    load: Callable[..., object] = invoker.generate_enqueue_and_set_args
    known: dict[str, object] = {}

    def remembered(*arguments: object, **keywords: object) -> object:
        if (key := repr((arguments, keywords))) not in known:
            known[key] = load(*arguments, **keywords)
        return known[key]

    vars(invoker)["generate_enqueue_and_set_args"] = remembered


class StageClock:
    """Sums the device time of each stage's launches."""

    def __init__(self) -> None:
        self._events: list[tuple[str, Event]] = []
        self.totals_ms: dict[str, float] = defaultdict(float)

    def note(self, stage: str, event: Event) -> None:
        self._events.append((stage, event))

    def gather(self) -> None:
        """Adds up the launches that have finished."""
        running = []
        for stage, event in self._events:
            if event.is_done():
                profile = event.driver_event().profile
                self.totals_ms[stage] += (profile.end - profile.start) / 1e6
            else:
                running.append((stage, event))
        self._events = running


def _set_argument(kernel: Any, index: int, value: object) -> None:
    if type(value) is int:  # `set_arg` would throw and catch its way to this, in a launch's time.
        kernel._set_arg_buf(index, np.int32(value))  # noqa: SLF001
    else:
        kernel.set_arg(index, value)


class Variable:
    """An argument that changes from frame to frame, in all the launches prepared before."""

    def __init__(self) -> None:
        self.uses: list[tuple[CommandQueue, int, int]] = []
        """The queue, the kernel's handle and the argument's index."""
        self._value: cl.Buffer | int | None = None

    def bind(self, value: cl.Buffer | int) -> None:
        if value is self._value:
            return
        self._value = value
        for queue, kernel, index in self.uses:
            queue.commands.append(
                commands.int_argument(kernel, index, value)
                if isinstance(value, int)
                else commands.buffer_argument(kernel, index, value.int_ptr)
            )


class Launch:
    """It has a kernel of its own, whose arguments stay set."""

    def __init__(
        self,
        queue: CommandQueue,
        kernel: cl.Kernel,
        group: tuple[int, int],
        groups: tuple[int, int],
        arguments: tuple[Any, ...],
        note: Callable[[Event], None] | None,
    ) -> None:
        self.queue, self.note = queue, note
        self._kernel, self._group = kernel, (*group, 1)
        self._across, self._down = group[0] * groups[0], group[1] * groups[1]
        self._arguments = arguments  # which a kernel does not keep alive
        self._commands: dict[int, commands.Command] = {}
        for index, argument in enumerate(arguments):
            if isinstance(argument, Variable):
                argument.uses.append((queue, kernel.int_ptr, index))
            else:
                _set_argument(kernel, index, argument)

    def command_for(self, jobs: int) -> commands.Command:
        """Dimension 2 counts the jobs."""
        if jobs not in self._commands:
            size = self._across, self._down, jobs
            self._commands[jobs] = commands.launch(self._kernel.int_ptr, size, self._group)
        return self._commands[jobs]

    def __call__(self, jobs: int = 1) -> None:
        self.queue.commands.append(self.command_for(jobs))
        if self.note:
            self.note(self.queue.event())


class Series:
    """Launches that always follow each other on one queue, and so take Python a single step."""

    def __init__(self, launches: Sequence[Launch]) -> None:
        self._launches, self._queue = launches, launches[0].queue
        self._is_timed = any(launch.note for launch in launches)
        self._commands_for = cache(lambda jobs: [each.command_for(jobs) for each in launches])

    def __call__(self, jobs: int) -> None:
        if self._is_timed:
            for launch in self._launches:
                launch(jobs)
        else:
            self._queue.commands += self._commands_for(jobs)


class Launcher:
    """Prepares the launches of one program on one queue."""

    def __init__(self, program: cl.Program, queue: CommandQueue, clock: StageClock | None) -> None:
        _remember_invokers()
        self._program = program
        self.queue = queue
        self._clock = clock

    def of(self, program: cl.Program) -> "Launcher":
        """For another program, on the same queue."""
        return Launcher(program, self.queue, self._clock)

    def prepare(
        self,
        name: str,
        group: tuple[int, int],
        groups: tuple[int, int],
        *arguments: Any,
        stage: str = "",
    ) -> Launch:
        note = partial(self._clock.note, stage or name) if self._clock else None
        return Launch(self.queue, cl.Kernel(self._program, name), group, groups, arguments, note)
