"""Queues that keep their commands until a flush, and then give the driver all of them at once."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from functools import cache
from typing import Any

import pyopencl as cl

from vp9gpu._errors import DeviceError
from vp9gpu._native import commands
from vp9gpu._opencl.loader import function_address
from vp9gpu._opencl.runtime import failure

_STATUSES: Any = cl.status_code


@cache
def _driver() -> commands.Driver:
    return commands.Driver(function_address)


class Event:
    """The end of a command. To use it flushes its queue, if that still keeps the command."""

    __slots__ = ("_is_done", "_queue", "made")

    def __init__(self, queue: "CommandQueue") -> None:
        self._queue, self._is_done = queue, False
        self.made: cl.Event | None = None
        """The driver's, from the flush on."""

    def driver_event(self) -> cl.Event:
        if self.made is None:
            self._queue.flush()
        if self.made is None:
            raise DeviceError("the OpenCL device failed: it refused an earlier command")
        return self.made

    def is_done(self) -> bool:
        """If so, the host and any queue see what the command wrote. Raises if it failed."""
        if not self._is_done:
            status = _driver().poll(self.driver_event().int_ptr)
            if status < 0:
                raise failure(status, f"a command ended with status {status}")
            self._is_done = not status
        return self._is_done

    def wait(self) -> None:
        """The driver's own wait, which keeps a core busy on NVIDIA. Ask `is_done` how it ended."""
        with suppress(cl.Error):
            self.driver_event().wait()


class CommandQueue:
    """It is in order. A command's kernel and buffers must live until the flush, and the memory
    of a write or a read until that has ended."""

    def __init__(self, queue: cl.CommandQueue) -> None:
        self.direct = queue
        """What goes to it comes before the commands that are still kept."""
        self.commands: list[commands.Command] = []
        self._events: list[Event] = []
        self._awaited: list[cl.Event] = []  # whose handles the commands hold

    def write(self, buffer: cl.Buffer, memory: memoryview, offset: int = 0) -> None:
        self.commands.append(commands.write(buffer.int_ptr, offset, memory))

    def read(self, buffer: cl.Buffer, memory: memoryview, offset: int = 0) -> None:
        self.commands.append(commands.read(buffer.int_ptr, offset, memory))

    def wait_for(self, events: Iterable[Event]) -> None:
        """Holds back the launch or the write that is added next."""
        if awaited := [event.driver_event() for event in events]:
            self._awaited += awaited
            self.commands.append(commands.awaiting([event.int_ptr for event in awaited]))

    def event(self) -> Event:
        """Of the launch, copy or map that has just been added."""
        if self.commands[-1] is not commands.EVENT:
            self.commands.append(commands.EVENT)
            self._events.append(Event(self))
        return self._events[-1]

    def flush(self) -> None:
        if self.commands and (errors := flush_together([self])):
            raise errors[self]

    def finish(self) -> None:
        try:
            self.flush()
        finally:
            self.direct.finish()

    def as_list(self) -> commands.CommandList:
        return commands.command_list(self.direct.int_ptr, self.commands, len(self._events))

    def note_flushed(self, handles: Sequence[int]) -> None:
        for event, handle in zip(self._events, handles, strict=True):
            if handle:
                event.made = cl.Event.from_int_ptr(handle, False)
        self.commands, self._events, self._awaited = [], [], []


def flush_together(queues: list[CommandQueue]) -> dict[CommandQueue, DeviceError]:
    """Lets go of the GIL once for all. Returns the errors of those that the driver refused."""
    lists, errors = [queue.as_list() for queue in queues], {}
    for queue, own, status in zip(queues, lists, _driver().enqueue(lists), strict=True):
        queue.note_flushed(own[-1])
        if status:
            name = _STATUSES.to_string(status, "%d")
            errors[queue] = failure(status, f"a command was refused: {name}")
    return errors


def finish_all(queues: Iterable[CommandQueue]) -> None:
    """Each, whatever the others raise."""
    with ExitStack() as stack:
        for queue in queues:
            stack.callback(queue.finish)
