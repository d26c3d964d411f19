"""Lists of OpenCL commands, as C takes them. `native/api/commands.h` describes each."""

from collections.abc import Callable, Sequence
from typing import Any

from vp9gpu._native._bitstream import ffi, lib

Command = tuple[int, int, int, int, Any]
"""The record's fields. The last keeps its memory alive."""
CommandList = tuple[int, Any, int, Sequence[int]]
"""The same. The last gets the handles of its events: 0 for any that a failure leaves out."""
Size = tuple[int, int, int]

EVENT: Command = (lib.COMMAND_EVENT, 0, 0, 0, ffi.NULL)
_LISTS, _COMMANDS = ffi.typeof("CommandList[]"), ffi.typeof("Command[]")
_HANDLES, _BYTES = ffi.typeof("uintptr_t[]"), ffi.typeof("char[]")


def awaiting(events: list[int]) -> Command:
    return lib.COMMAND_AWAIT, 0, 0, len(events), ffi.new(_HANDLES, events)


def buffer_argument(kernel: int, index: int, buffer: int) -> Command:
    return lib.COMMAND_ARGUMENT, kernel, index, ffi.sizeof("void *"), ffi.new(_HANDLES, [buffer])


def int_argument(kernel: int, index: int, value: int) -> Command:
    return lib.COMMAND_ARGUMENT, kernel, index, ffi.sizeof("int32_t"), ffi.new("int32_t *", value)


def launch(kernel: int, size: Size, group: Size) -> Command:
    return lib.COMMAND_LAUNCH, kernel, 0, 0, ffi.new("LaunchSizes *", (size, group))


def write(buffer: int, offset: int, memory: memoryview) -> Command:
    return lib.COMMAND_WRITE, buffer, offset, memory.nbytes, ffi.from_buffer(_BYTES, memory)


def read(buffer: int, offset: int, memory: memoryview) -> Command:
    return lib.COMMAND_READ, buffer, offset, memory.nbytes, ffi.from_buffer(_BYTES, memory, True)


def copy(buffer: int, offset: int, nbytes: int) -> Command:
    return lib.COMMAND_COPY, buffer, offset, nbytes, ffi.NULL


def command_list(queue: int, commands: list[Command], events: int) -> CommandList:
    return queue, ffi.new(_COMMANDS, commands), len(commands), ffi.new(_HANDLES, events)


class Mapping:
    """Of one buffer's first bytes."""

    def __init__(self, buffer: int) -> None:
        self._buffer, self._pointer = buffer, ffi.new("void **")
        self.unmap: Command = (lib.COMMAND_UNMAP, buffer, 0, 0, self._pointer)
        """It does nothing to a buffer that is not mapped."""

    def map(self, nbytes: int) -> Command:
        return lib.COMMAND_MAP, self._buffer, 0, nbytes, self._pointer

    def view(self, nbytes: int) -> memoryview:
        """From the end of the map until the unmap. It does not keep the buffer alive."""
        return memoryview(ffi.buffer(self._pointer[0], nbytes))


class Driver:
    def __init__(self, address_of: Callable[[str], int]) -> None:
        """`address_of` finds one of OpenCL's functions by its name."""
        names = (name for name, _ in ffi.typeof("Driver").fields)
        self._functions = ffi.new("Driver *", list(map(address_of, names)))

    def enqueue(self, lists: list[CommandList]) -> list[int]:
        """Returns OpenCL's status for each."""
        records = ffi.new(_LISTS, lists)
        lib.vp9c_enqueue(self._functions, records, len(lists))
        return [record.status for record in records]

    def poll(self, event: int) -> int:
        """Its status, which is 0 once it is complete and below that if it has failed."""
        return lib.vp9c_poll_event(self._functions, event)  # type: ignore[no-any-return]
