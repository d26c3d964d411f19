"""All that differs between Linux, macOS and Windows. The C's counterpart is `base/system.h`."""

import errno
import io
import os
import select
import signal
import stat
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

HAS_ICD_FILES = sys.platform == "linux"
"""Elsewhere OpenCL comes with the graphics driver, and needs no setting up."""
CLOSED_PIPE_ERRNO = errno.EINVAL if sys.platform == "win32" else errno.EPIPE
SHELL_EXPANDS_WILDCARDS = sys.platform != "win32"


def open_descriptors() -> list[int]:
    """Empty where the system does not list them."""
    return [int(name) for name in os.listdir("/dev/fd")] if os.path.isdir("/dev/fd") else []


if sys.platform == "win32":
    import ctypes
    import msvcrt

    C_LIBRARY: str | None = "ucrtbase.dll"
    CUDA_LIBRARY = "nvcuda.dll"
    OPENCL_LIBRARY: str | None = "OpenCL.dll"
    HANG_UP = signal.SIGBREAK
    KILLED_STATUSES: tuple[int, ...] = (0xC000013A,)  # by Ctrl-C

    _LOCKED_BYTE = 2**31 - 2  # A lock also bars reading, so it lies where no data does.
    _PIPE_POLL_SECONDS = 0.001

    def user_caches() -> str:
        return os.environ.get("LOCALAPPDATA") or os.path.expanduser("~/.cache")

    def user_id() -> int:
        return 0

    def is_private_folder(status: os.stat_result) -> bool:
        """Of one in the temporary folder, which is the user's own."""
        return stat.S_ISDIR(status.st_mode)

    def after_fork(function: Callable[[], None]) -> None:
        """There is no fork."""

    def sharpen_timers() -> None:
        """Or the shortest wait between two polls of a device would be 16 ms."""
        ctypes.WinDLL("winmm").timeBeginPeriod(1)

    def interrupt(main_thread: int) -> None:
        signal.raise_signal(signal.SIGINT)

    def is_appending(file: Any) -> bool:
        return "a" in file.mode

    def await_pipe(file: Any, *, to_write: bool, seconds: float | None = None) -> None:
        time.sleep(_PIPE_POLL_SECONDS)

    def poke_fifo(path: str) -> None:
        raise OSError(errno.ENOTSUP, "no open waits for a writer")

    def sync(path: Path) -> None:
        with path.open("r+b") as file:
            os.fsync(file.fileno())

    def lock(file: IO[bytes] | io.FileIO, *, shared: bool = False, wait: bool = True) -> None:
        file.seek(_LOCKED_BYTE)
        try:
            msvcrt.locking(file.fileno(), msvcrt.LK_LOCK if wait else msvcrt.LK_NBLCK, 1)
        except PermissionError as error:
            raise BlockingIOError(errno.EAGAIN, "it is locked") from error

    def remove_locked(file: io.FileIO) -> None:
        file.close()  # An open file cannot be removed, so this spares one that another has opened.
        with suppress(OSError):
            os.unlink(file.name)

else:
    import fcntl

    C_LIBRARY: str | None = None
    CUDA_LIBRARY = "libcuda.so.1"
    OPENCL_LIBRARY: str | None = None  # A library that was linked with it leads there.
    HANG_UP = signal.SIGHUP
    KILLED_STATUSES = (-signal.SIGHUP, -signal.SIGINT, -signal.SIGKILL, -signal.SIGTERM)

    def user_caches() -> str:
        return os.path.expanduser("~/Library/Caches" if sys.platform == "darwin" else "~/.cache")

    def user_id() -> int:
        return os.getuid()

    def is_private_folder(status: os.stat_result) -> bool:
        return status.st_uid == os.getuid() and status.st_mode & 0o170777 == stat.S_IFDIR | 0o700

    def after_fork(function: Callable[[], None]) -> None:
        os.register_at_fork(after_in_child=function)

    def sharpen_timers() -> None:
        """They are fine as they are."""

    def interrupt(main_thread: int) -> None:
        signal.pthread_kill(main_thread, signal.SIGINT)

    def is_appending(file: Any) -> bool:
        return bool(fcntl.fcntl(file, fcntl.F_GETFL) & os.O_APPEND)

    def await_pipe(file: Any, *, to_write: bool, seconds: float | None = None) -> None:
        """Waits for a non-blocking one, and may return early."""
        select.select([] if to_write else [file], [file] if to_write else [], [], seconds)

    def poke_fifo(path: str) -> None:
        """Opens it as a writer for a moment. Fails if it has no reader."""
        os.close(os.open(path, os.O_WRONLY | os.O_NONBLOCK))

    def sync(path: Path) -> None:
        with path.open("rb") as file:
            os.fsync(file.fileno())

    def lock(file: IO[bytes] | io.FileIO, *, shared: bool = False, wait: bool = True) -> None:
        """Until it is closed; its position may change. Without `wait`, `BlockingIOError` means
        that another has the lock. Any other `OSError` means that the file system has none."""
        fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB * (not wait))

    def remove_locked(file: io.FileIO) -> None:
        """Closes it too."""
        with file, suppress(OSError):
            os.unlink(file.name)


if sys.platform == "linux":
    _OPEN_FILES = "/proc/self/fd"  # A chroot or a sandbox may lack it.

    def usable_cores() -> int:
        return len(os.sched_getaffinity(0))

    def path_of_open_file(descriptor: int) -> str | None:
        return f"{_OPEN_FILES}/{descriptor}" if os.path.isdir(_OPEN_FILES) else None

    def enlarge_pipe(file: Any, nbytes: int) -> None:
        with suppress(OSError):  # A user's quota of pipe memory may be spent.
            fcntl.fcntl(file, fcntl.F_SETPIPE_SZ, nbytes)

    def set_attribute(path: Path, name: str, value: bytes) -> None:
        os.setxattr(path, name, value)

    def get_attribute(path: Path, name: str) -> bytes:
        return os.getxattr(path, name)

else:

    def usable_cores() -> int:
        return os.cpu_count() or 1

    def path_of_open_file(descriptor: int) -> str | None:
        return None

    def enlarge_pipe(file: Any, nbytes: int) -> None:
        """Only its maker can."""

    def set_attribute(path: Path, name: str, value: bytes) -> None:
        raise OSError(errno.ENOTSUP, "Python has no extended attributes here")

    def get_attribute(path: Path, name: str) -> bytes:
        raise OSError(errno.ENOTSUP, "Python has no extended attributes here")
