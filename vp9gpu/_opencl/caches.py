"""Finding damaged files in the kernel caches, before anything loads them.

PoCL aborts the process on one. It compiles a missing file again, so removing it is the cure.
"""

import atexit
import json
import logging
import os
import sqlite3
import struct
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from vp9gpu._errors import DeviceError
from vp9gpu._opencl.process import cache_folder

_CHECKSUMS = "vp9gpu.json"  # in the folder of each of our programs
_LAST_USE = "last_accessed"  # PoCL touches it in the folder of a program that it builds

_log = logging.getLogger("vp9gpu")


def pocl_folder() -> Path:
    return Path(os.environ.get("POCL_CACHE_DIR") or cache_folder().parent / "pocl/kcache")


def pyopencl_folder() -> Path:
    """Holds the code that pyopencl generates to call kernels, for any driver."""
    return cache_folder().parent / "pytools"


def mend_pyopencl() -> None:
    for path in pyopencl_folder().glob("*pyopencl-invoker*.sqlite"):
        try:
            with closing(sqlite3.connect(f"{path.as_uri()}?mode=rw", uri=True)) as database:
                is_whole = database.execute("PRAGMA quick_check").fetchall() == [("ok",)]
        except sqlite3.DatabaseError as error:
            is_whole = isinstance(error, sqlite3.OperationalError)  # It is busy, or gone.
        if not is_whole:
            _remove([path], pyopencl_folder())


@contextmanager
def mended_pocl(record: Path) -> Iterator[None]:
    """For one build. `record` keeps which of PoCL's folders are its own, to spare it the rest."""
    root = pocl_folder()
    names = _json(record, list)

    def last_uses() -> dict[Path, int]:
        folders = [root / str(name) for name in names] or root.glob("??/*")
        return {folder: _last_use(folder) for folder in folders}

    before = last_uses()
    damaged = {folder: list(_damaged(folder)) for folder in before}
    _remove([path for paths in damaged.values() for path in paths], root)
    for folder, paths in damaged.items():
        if paths:
            _write_checksums(folder)  # The new files may differ from the old.
    yield
    own = [folder for folder, time in last_uses().items() if time != before.get(folder, 0)]
    with suppress(OSError):
        record.write_text(json.dumps([str(folder.relative_to(root)) for folder in own]))
    for folder in own:
        atexit.register(_write_checksums, folder)  # Each kernel is compiled at its first launch.


def _last_use(folder: Path) -> int:
    try:
        return (folder / _LAST_USE).stat().st_mtime_ns
    except OSError:
        return 0


def _json(path: Path, kind: type) -> Any:
    with suppress(OSError, ValueError):
        if isinstance(value := json.loads(path.read_bytes()), kind):
            return value
    return kind()


def _contents(folder: Path) -> Iterator[tuple[str, bytes]]:
    with suppress(OSError):
        for path in (*folder.glob("program.bc"), *folder.glob("*/*/*.so")):
            yield str(path.relative_to(folder)), path.read_bytes()


def _damaged(folder: Path) -> Iterator[Path]:
    """A file has no checksum if its process never reached its exit, as when the power failed."""
    checksums = _json(folder / _CHECKSUMS, dict)
    for name, data in _contents(folder):
        if not _is_whole(data) or (name in checksums and checksums[name] != zlib.crc32(data)):
            yield folder / name


def _is_whole(data: bytes) -> bool:
    """Whether an ELF library or LLVM's bitcode is as long as its own structure says."""
    with suppress(struct.error):
        if data.startswith(b"\x7fELF\x02"):
            table, entry_bytes, entries = struct.unpack_from("=40xQ10xHH", data)
            end = table + entry_bytes * entries
            return end <= len(data) and any(data[end - entry_bytes : end])
        if data.startswith(b"BC\xc0\xde"):
            position, blocks = 4, 0
            while position < len(data) and (words := struct.unpack_from("<4xI", data, position)[0]):
                position, blocks = position + 8 + 4 * words, blocks + 1
            return position == len(data) and blocks > 1
    return data.startswith(b"\x7fELF\x01")


def _write_checksums(folder: Path) -> None:
    checksums = {name: zlib.crc32(data) for name, data in _contents(folder)}
    if checksums != _json(folder / _CHECKSUMS, dict):
        with suppress(OSError):
            (folder / _CHECKSUMS).write_text(json.dumps(checksums))


def _remove(paths: list[Path], cache: Path) -> None:
    try:
        for path in paths:
            path.unlink(missing_ok=True)
    except OSError as error:
        raise DeviceError(f"the kernel cache is damaged: delete {cache}") from error
    if paths:
        _log.warning("the kernel cache in %s is damaged; building those files again", cache)
