"""Which files a path or a caller's file object stands for."""

import gc
import io
import mmap
import os
from collections.abc import Iterator
from contextlib import suppress

from vp9gpu import _system

_MOST_WRAPPERS = 6


def absolute(path: str | os.PathLike[str]) -> str:
    """The same file after a change of directory.

    Unlike `os.path.abspath` it leaves `link/..` to the system, which follows the link first.
    """
    name = os.fsdecode(path)
    with suppress(FileNotFoundError):  # The working directory is gone, so opening will fail.
        return os.path.join(os.getcwd(), name)
    return name


def shown(path: str | os.PathLike[str]) -> str:
    """A file's name, safe to print on one line."""
    name = str(path)
    return name if name.isprintable() else repr(name)


class FixedPath:
    """A path that the system gets as absolute, and that prints as it was given."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._given, self._absolute = os.fsdecode(path), absolute(path)

    def __fspath__(self) -> str:
        return self._absolute

    def __str__(self) -> str:
        return self._given


def files_behind(file: object, method: str, depth: int = _MOST_WRAPPERS) -> Iterator[io.FileIO]:
    """The open files that an object reads or writes through, by the name of that `method`.

    A member of a zip or tar archive has no descriptor, so this follows what each wrapper holds.
    """
    if isinstance(file, io.FileIO):
        if not file.closed and (file.readable() if method == "read" else file.writable()):
            yield file
    elif depth:
        for held in gc.get_referents(file):
            for inner in list(held.values()) if type(held) is dict else [held]:
                if not isinstance(inner, type) and hasattr(inner, method):
                    yield from files_behind(inner, method, depth - 1)


def mapped_files(file: object) -> list[os.stat_result]:
    """A memory map does not tell its descriptor, so these are all the open files of its size."""
    found = []
    if isinstance(file, mmap.mmap):
        for descriptor in _system.open_descriptors():
            with suppress(OSError):
                if (status := os.fstat(descriptor)).st_size == file.size():
                    found.append(status)
    return found


def reserve_standard_descriptors() -> None:
    """A file that took the number of a closed stdout or stderr would get the process's text.

    The null device takes each. Reading a closed stdin, or writing a closed stdout, still fails.
    """
    for descriptor, mode in enumerate((os.O_WRONLY, os.O_RDONLY, os.O_WRONLY)):
        try:
            os.fstat(descriptor)
        except OSError:
            os.open(os.devnull, mode)  # It gets the lowest free number.
