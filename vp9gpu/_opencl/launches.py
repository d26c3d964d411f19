"""Launches, prepared once so that a frame costs little more than the driver's own calls."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import pyopencl as cl

from vp9gpu._native.launch import LaunchList, Size
from vp9gpu._opencl.loader import function_address
from vp9gpu._opencl.runtime import failure

_STATUSES: Any = cl.status_code
_Call = tuple[cl.CommandQueue, cl.Kernel, Size, Size]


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
        self._events: list[tuple[str, cl.Event]] = []
        self.totals_ms: dict[str, float] = defaultdict(float)

    def note(self, stage: str, event: cl.Event) -> None:
        self._events.append((stage, event))

    def gather(self) -> None:
        """Adds up the launches that have finished."""
        running = []
        for stage, event in self._events:
            if event.command_execution_status == cl.command_execution_status.COMPLETE:
                self.totals_ms[stage] += (event.profile.end - event.profile.start) / 1e6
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
        self.uses: list[tuple[cl.Kernel, int]] = []
        self._value: cl.Buffer | int | None = None

    def bind(self, value: cl.Buffer | int) -> None:
        if value is not self._value:
            self._value = value
            for kernel, index in self.uses:
                _set_argument(kernel, index, value)


class Launch:
    """It has a kernel of its own, whose arguments stay set."""

    def __init__(
        self,
        queue: cl.CommandQueue,
        kernel: cl.Kernel,
        group: tuple[int, int],
        groups: tuple[int, int],
        arguments: tuple[Any, ...],
        note: Callable[[cl.Event], None] | None,
    ) -> None:
        self._queue, self._kernel, self.note = queue, kernel, note
        self._group = (*group, 1)
        self._across, self._down = group[0] * groups[0], group[1] * groups[1]
        self._arguments = arguments  # which a kernel does not keep alive
        for index, argument in enumerate(arguments):
            if isinstance(argument, Variable):
                argument.uses.append((kernel, index))
            else:
                _set_argument(kernel, index, argument)

    def call_for(self, jobs: int) -> _Call:
        """The queue, the kernel and both sizes for so many jobs, which dimension 2 counts."""
        return self._queue, self._kernel, (self._across, self._down, jobs), self._group

    def __call__(self, jobs: int = 1, after: list[cl.Event] | None = None) -> cl.Event:
        event = cl.enqueue_nd_range_kernel(*self.call_for(jobs), None, after)
        if self.note:
            self.note(event)
        return event


class Series:
    """Launches that are always made one after another, which then takes no step of Python's."""

    def __init__(self, launches: Sequence[Launch]) -> None:
        self._launches = launches
        self._is_timed = any(launch.note for launch in launches)
        self._list_for = cache(partial(_launch_list, launches))

    def __call__(self, jobs: int) -> cl.Event:
        """Returns the last one's event."""
        if self._is_timed:
            return [launch(jobs) for launch in self._launches][-1]
        status, event = self._list_for(jobs)()
        if status:
            raise failure(status, f"a launch was refused: {_STATUSES.to_string(status, '%d')}")
        return cl.Event.from_int_ptr(event, retain=False)


def _launch_list(launches: Sequence[Launch], jobs: int) -> LaunchList:
    calls = (launch.call_for(jobs) for launch in launches)
    handles = ((queue.int_ptr, kernel.int_ptr, size, group) for queue, kernel, size, group in calls)
    return LaunchList(function_address("clEnqueueNDRangeKernel"), handles)


class Launcher:
    """Prepares the launches of one program on one queue."""

    def __init__(
        self, program: cl.Program, queue: cl.CommandQueue, clock: StageClock | None
    ) -> None:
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
