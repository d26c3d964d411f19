"""The bytes at either end: a path or a caller's file object, on a disk or a pipe."""

import errno
import io
import math
import os
import stat
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import PurePath
from typing import IO, Any, TypeAlias, TypeVar, cast

from vp9gpu import _system
from vp9gpu._errors import InputError, OutputError
from vp9gpu._media import playlists
from vp9gpu._media.paths import (
    FixedPath,
    absolute,
    files_behind,
    mapped_files,
    reserve_standard_descriptors,
    shown,
)
from vp9gpu._native._bitstream import ffi, lib
from vp9gpu._threads import Call

T = TypeVar("T")
File: TypeAlias = str | os.PathLike[str] | IO[bytes] | io.RawIOBase | io.BufferedIOBase

PIPE_BYTES = 1 << 20
_ABANDON_READ_SECONDS = 0.1


def _path_of(file: File) -> str | None:
    return os.fsdecode(file) if isinstance(file, str | os.PathLike) else None


def _name_and_suffix(file: File, role: str) -> tuple[str, str]:
    """The name is for messages, and may be quoted. The suffix is in lower case."""
    name = str(file) if isinstance(file, FixedPath) else _path_of(file)
    name = name or getattr(file, "name", None)
    if not isinstance(name, str):
        return f"the {role}", ""
    return shown(name), PurePath(name).suffix.lower()


def _descriptor_of(file: object) -> int | None:
    """The descriptor that holds exactly this object's bytes. A GzipFile's, say, does not."""
    raw = getattr(file, "raw", file)
    return raw.fileno() if isinstance(raw, io.FileIO) and not raw.closed else None


def _is_builtin(file: object) -> bool:
    """Whether it is as `open` makes it. A subclass may count or change what is read."""
    is_buffered = type(file) in (io.BufferedReader, io.BufferedRandom)
    return type(cast(io.BufferedReader, file).raw if is_buffered else file) is io.FileIO


def _status_of(file: File) -> os.stat_result | None:
    target = _path_of(file) or _descriptor_of(file)
    try:
        return None if target is None else os.stat(target)
    except (OSError, ValueError):
        return None


def _statuses_behind(file: File, method: str) -> list[os.stat_result]:
    """Of a path, or of every file that an object wraps."""
    files = [file] if _path_of(file) is not None else files_behind(file, method)
    statuses = [status for each in files if (status := _status_of(each))]
    return statuses + mapped_files(file)


def _can_go_back(file: Any) -> bool:
    """A GzipFile calls itself seekable, but only skips forwards when it writes."""
    position = file.tell()
    try:
        file.seek(0, os.SEEK_END)
    except (OSError, ValueError):
        return False
    file.seek(position)
    return True


def _is_seekable(file: Any) -> bool:
    """Python on Windows calls a pipe seekable."""
    is_pipe = (status := _status_of(file)) and stat.S_ISFIFO(status.st_mode)
    return bool(hasattr(file, "seekable") and file.seekable() and not is_pipe)


def reason(error: Exception) -> str:
    """The cause alone, without the number and file name that Python and PyAV add."""
    return str(getattr(error, "strerror", None) or error)


class InputFile:
    """Bytes to read. Nothing is taken from a pipe before it is needed, and `peek` loses none."""

    def __init__(self, file: File) -> None:
        self.path = _path_of(file)
        self.name, self.suffix = _name_and_suffix(file, "input")
        #: The real paths of other files that the job reads, which count among its parts.
        self.companions: set[str] = set()
        self._peeked = b""
        if self.path is not None:
            try:
                file = io.FileIO(self.path)
            except (OSError, ValueError) as error:
                raise self.error(error) from error
            self.path = absolute(self.path)
        elif isinstance(file, io.TextIOBase) or not hasattr(file, "read"):
            raise InputError(f"{self.name} must be a path or a file open for reading bytes")
        elif getattr(file, "closed", False):
            raise InputError(f"cannot read {self.name}: it is closed")
        self._file = cast(io.RawIOBase, file)
        self.status = _status_of(file)
        self.is_live = not _is_seekable(file)
        self._origin = 0 if self.is_live else self._file.tell()
        mode = self.status.st_mode if self.status else 0
        #: Whether it is a pipe or a device, whose frames may still be in the making.
        self.is_stream = self.is_live or bool(mode and not stat.S_ISREG(mode))
        #: Set for a regular file, which several threads may read at once.
        self.descriptor = self._file.fileno() if stat.S_ISREG(mode) and _is_builtin(file) else None
        is_pipe = stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)
        is_plain_pipe = is_pipe and _is_builtin(file) and self._file.readable()
        self._relay = ffi.new("Relay *") if is_plain_pipe else None
        self.is_stopped = False
        #: A buffered pipe is read through its buffer until that is empty, and past it afterwards.
        self._buffered = None if is_plain_pipe and hasattr(file, "raw") else 0
        if stat.S_ISFIFO(mode):
            _system.enlarge_pipe(self._file, PIPE_BYTES)

    def reads_from(self, file: object) -> bool:
        return self._file is file

    def statuses(self) -> list[os.stat_result]:
        """Of the files that its bytes come from."""
        return _statuses_behind(self._file, "read")

    def parts(self) -> set[str]:
        """If it is a playlist, the real paths that it names. Call it before the first read."""
        listing = partial(playlists.parts, self.path or self.name, self.peek)
        return self.companions | (self.on_a_thread(listing) if self.is_live else listing())

    def on_a_thread(self, read: Callable[[], T]) -> T:
        """Calls a function that reads, and stops it if the caller is interrupted.

        A signal may fail to end the caller's own wait for a pipe, and PyAV swallows an interrupt
        in the Python that it calls.
        """
        reading = Call("vp9gpu-read", read)
        try:
            reading.start()
            return reading.result()
        except BaseException:
            reading.join(self.stop_reading())
            raise

    def error(self, cause: Exception) -> InputError:
        return InputError(f"cannot read {self.name}: {reason(cause)}")

    @property
    def offset(self) -> int:
        """Where the next unread byte lies in a seekable file."""
        return self._file.tell() - len(self._peeked)

    def peek(self, size: int) -> bytes:
        """The next `size` bytes, or fewer at the end, left for the next read."""
        head = self.take(size)
        self._peeked = head + self._peeked
        return head

    def take(self, size: int) -> bytes:
        """The next `size` bytes, or fewer at the end."""
        data = b""
        while len(data) < size and (more := self.read(size - len(data))):
            data += more
        return data

    def take_line(self, limit: int) -> bytes:
        line = bytearray()
        while len(line) < limit and not line.endswith(b"\n") and (byte := self.read(1)):
            line += byte
        return bytes(line)

    def fill(self, buffer: memoryview) -> int:
        """Fills `buffer` unless the input ends first, and returns the number of bytes read."""
        filled = 0
        while filled < len(buffer):
            if self._peeked or self._buffered != 0 or not hasattr(self._file, "readinto"):
                data = self.read(len(buffer) - filled)
                count = len(data)
                buffer[filled : filled + count] = data
            else:
                count = self._call(self._read_into, buffer[filled:])
            if not count:
                break
            filled += count
        return filled

    def _read_into(self, buffer: memoryview, least: int | None = None) -> int | None:
        if self.is_stopped:
            return 0
        if self._relay is None:
            return self._file.readinto(buffer)
        target, size = ffi.from_buffer(buffer), len(buffer)
        while True:
            count: int = lib.vp9c_read_pipe(
                self._relay, self._file.fileno(), target, least or size, size
            )
            if count or self._relay.has_ended:
                return count
            if (code := self._relay.error) not in (errno.EINTR, errno.EAGAIN):
                raise OSError(code, os.strerror(code))

    def read(self, size: int) -> bytes:
        """At most `size` bytes, and none only at the end."""
        if self._peeked:
            data, self._peeked = self._peeked[:size], self._peeked[size:]
            return data
        if self.is_stopped or not size:
            return b""
        if self._relay is None:
            return bytes(self._call(getattr(self._file, "read1", self._file.read), size))
        if self._buffered is None:
            self._buffered = len(self._call(cast(io.BufferedReader, self._file).peek, 1))
        if self._buffered:
            data = bytes(self._call(self._file.read, min(size, self._buffered)))
            self._buffered -= len(data)
            return data
        buffer = memoryview(bytearray(size))
        return bytes(buffer[: self._call(partial(self._read_into, least=1), buffer)])

    def _call(self, read: Any, argument: int | memoryview) -> Any:
        try:
            while (result := read(argument)) is None:  # The parent left the pipe non-blocking.
                _system.await_pipe(self._file, to_write=False, seconds=_ABANDON_READ_SECONDS)
                if self.is_stopped:  # What comes from now on is the caller's.
                    return b"" if isinstance(argument, int) else 0
        except (OSError, EOFError, ValueError) as error:
            raise self.error(error) from error
        return result

    def seekable(self) -> bool:
        return not self.is_live

    def tell(self) -> int:
        return self.offset - self._origin

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if whence != os.SEEK_END:
            offset += self._origin if whence == os.SEEK_SET else self.offset
        self._file.seek(offset, os.SEEK_END if whence == os.SEEK_END else os.SEEK_SET)
        self._peeked = b""
        return self.tell()

    def rewind(self) -> None:
        """Makes a seekable input start again, once nothing reads it."""
        self.is_stopped = False
        self.seek(0)

    def stop_reading(self) -> float | None:
        """Makes the input end here. Returns how long to wait for a thread that is reading.

        There is a limit only where nothing can end a read that has begun.
        """
        self.is_stopped = True
        if self._relay is not None:
            self._relay.has_ended = True
        return _ABANDON_READ_SECONDS if self.is_live and self._relay is None else None

    def close(self) -> None:
        self.stop_reading()
        if self.path is not None:
            self._file.close()


def files_among(paths: Iterable[str], source: InputFile, parts: Iterable[str]) -> list[str]:
    """Those of the paths that are the input or one of its `parts`, under whatever name."""
    statuses = [*source.statuses(), *filter(None, map(_status_of, parts))]
    inputs = {(each.st_dev, each.st_ino) for each in statuses if each.st_ino}
    return [
        path for path in paths if (own := _status_of(path)) and (own.st_dev, own.st_ino) in inputs
    ]


class OutputFile:
    """Bytes to write. A path is checked at once, but not touched before `open`."""

    def __init__(self, file: File) -> None:
        reserve_standard_descriptors()
        self.path = _path_of(file)
        self.name, self.suffix = _name_and_suffix(file, "output")
        #: A file that ends before so many bytes does not play. Its container sets this.
        self.playable_bytes: float = 0
        self.written = 0
        """All bytes so far, with those of a write that failed half-way."""
        self._status = _status_of(file)
        self._file = cast(io.RawIOBase, file)
        self._origin = 0
        self._seekable = False
        if self.path is not None:
            self._check_path(self.path)
            folder, name = os.path.split(self.path)
            self.path = os.path.join(os.path.realpath(folder), name)
        elif isinstance(file, io.TextIOBase) or not hasattr(file, "write"):
            raise OutputError(f"{self.name} must be a path or a file open for writing bytes")
        elif getattr(file, "closed", False):
            raise OutputError(f"cannot write {self.name}: it is closed")
        #: Whether it is a pipe or a device, whose reader may be waiting.
        self.is_stream = (
            not stat.S_ISREG(self._status.st_mode)
            if self._status
            else self.path is None and not _is_seekable(file)
        )

    def _check_path(self, path: str) -> None:
        folder = os.path.dirname(path) or os.curdir
        if "\0" in path:
            raise OutputError(f"cannot write {self.name}: a path cannot hold a null character")
        if not path or os.path.isdir(path):
            raise OutputError(f"cannot write {self.name}: it must name a file, not a folder")
        if not os.path.isdir(folder):
            raise OutputError(f"cannot write {self.name}: its folder does not exist")
        if not os.access(path if self._status else folder, os.W_OK):
            raise OutputError(f"cannot write {self.name}: permission denied")

    def refuse_to_overwrite(self, source: InputFile) -> None:
        """Raises if both are one file, under whatever names, links and wrappers."""
        if source.reads_from(self._file) or self._is_among(source.statuses()):
            raise OutputError(f"{self.name} is also the input; choose another output")

    def refuse_to_overwrite_parts(self, source: InputFile) -> None:
        """Raises if the input is a playlist that names this file. It waits for a pipe's start."""
        parts = source.parts()
        statuses = [status for part in parts if (status := _status_of(part))]
        if (self.path and os.path.realpath(self.path) in parts) or self._is_among(statuses):
            raise OutputError(f"{self.name} is a part of the input; choose another output")

    def _is_among(self, inputs: list[os.stat_result]) -> bool:
        return any(
            ours.st_ino and os.path.samestat(ours, theirs)  # On Windows, all pipes have 0.
            for ours in _statuses_behind(self.path or self._file, "write")
            if not stat.S_ISSOCK(ours.st_mode) and not stat.S_ISCHR(ours.st_mode)  # Both ways.
            for theirs in inputs
        )

    def error(self, cause: Exception) -> OutputError:
        is_pipe = self._status and stat.S_ISFIFO(self._status.st_mode)
        closed = isinstance(cause, BrokenPipeError) or (
            is_pipe and getattr(cause, "errno", None) == _system.CLOSED_PIPE_ERRNO
        )
        why = "the program reading it has closed the pipe" if closed else reason(cause)
        return OutputError(f"cannot write {self.name}: {why}")

    def _failed_write(self, cause: Exception) -> OutputError:
        error = self.error(cause)
        if self.is_stream or self.written >= self.playable_bytes:
            return error
        why = ", as it lacks its index" if self.playable_bytes == math.inf else ""
        return OutputError(f"{error}; what was written will not play{why}")

    def open(self) -> None:
        try:
            if self.path is not None:
                self._file = io.FileIO(self.path, "w")
            appends = _descriptor_of(self._file) is not None and _system.is_appending(self._file)
            self._seekable = not appends and _is_seekable(self._file) and _can_go_back(self._file)
            self._origin = self._file.tell() if self._seekable else 0
        except (OSError, ValueError) as error:
            raise self.error(error) from error

    def write(self, data: bytes) -> None:
        """Writes all of `data`, and leaves none of it in a buffer."""
        rest = data
        try:
            while rest:
                count = self._file.write(rest)
                if count is None and isinstance(self._file, io.FileIO):  # A non-blocking pipe.
                    _system.await_pipe(self._file, to_write=True)
                else:
                    count = len(rest) if count is None else count
                    rest, self.written = rest[count:], self.written + count
            if hasattr(self._file, "flush"):
                self._file.flush()
        except (OSError, ValueError, TypeError) as error:  # The last is a text file's.
            raise self._failed_write(error) from error

    def seekable(self) -> bool:
        return self._seekable

    def tell(self) -> int:
        try:
            return self._file.tell() - self._origin
        except (OSError, ValueError) as error:
            raise self._failed_write(error) from error

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        try:
            self._file.seek(offset + (self._origin if whence == os.SEEK_SET else 0), whence)
        except (OSError, ValueError) as error:
            raise self._failed_write(error) from error
        return self.tell()

    def truncate(self, size: int) -> None:
        try:
            self._file.truncate(self._origin + size)
        except (OSError, ValueError, AttributeError) as error:  # A file object need not have it.
            raise self.error(error) from error

    def size_on_disk(self) -> int | None:
        """From where the output starts. A file object that is no regular file has none."""
        status = _status_of(self._file)
        return status.st_size - self._origin if status and stat.S_ISREG(status.st_mode) else None

    def _own_path(self) -> str | None:
        """A name by which a regular file can be read, though it is open only for writing."""
        if (descriptor := _descriptor_of(self._file)) is None:
            return None
        name = self.path or getattr(self._file, "name", "")
        path = _system.path_of_open_file(descriptor) or _path_of(name)
        if path and os.path.isfile(path):
            # Only trying tells: Windows lets no one open its temporary files again.
            with suppress(OSError), io.FileIO(path) as again:
                return path if os.path.sameopenfile(again.fileno(), descriptor) else None
        return None

    def can_read_back(self) -> bool:
        is_readable = hasattr(self._file, "readable") and self._file.readable()
        return self._seekable and not self.is_stream and bool(is_readable or self._own_path())

    def read_at(self, position: int, size: int) -> bytes:
        """What has been written there. The next write goes where it would have gone."""
        try:
            if path := self._own_path():
                with open(path, "rb") as file:
                    file.seek(self._origin + position)
                    return file.read(size)
            before = self._file.tell()
            self._file.seek(self._origin + position)
            data = self._file.read(size) or b""
            self._file.seek(before)
        except (OSError, ValueError) as error:
            raise self._failed_write(error) from error
        return data

    def finish(self) -> None:
        """Closes a file that `open` created. A caller's file object stays open."""
        self._seekable = False
        if self.path is not None and isinstance(self._file, io.FileIO):
            try:
                self._file.close()
            except OSError as error:
                raise self.error(error) from error
