"""What an output was made from. The record travels with the file, so a kill cannot part them."""

import hashlib
import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from vp9gpu import _system
from vp9gpu._batch.jobs import FileName

_ATTRIBUTE = "user.vp9gpu"


class Record(NamedTuple):
    source: str
    """The input's real path."""
    settings: dict[str, str]
    size: int
    """The output's. With another, some other program has rewritten the file."""


def attach(record: Record, path: Path) -> bool:
    """As an extended attribute. Returns False where the file system keeps none."""
    try:
        _system.set_attribute(path, _ATTRIBUTE, _encoded(record))
    except OSError:
        return False
    return True


def write_beside(record: Record, path: Path) -> None:
    _beside(path).write_bytes(_encoded(record))


def read(output: FileName) -> Record | None:
    path = Path(os.path.realpath(output))
    with suppress(OSError, ValueError, LookupError, TypeError):
        try:
            stored = json.loads(_system.get_attribute(path, _ATTRIBUTE))
        except OSError:
            stored = json.loads(_beside(path).read_bytes())
        return _checked(stored, path)
    return None


def restore(stored: Any, output: Path) -> None:
    """Gives an output the record that was kept elsewhere, if a copy has lost its own."""
    path = Path(os.path.realpath(output))
    with suppress(OSError, LookupError, TypeError, ValueError):
        if not read(path) and (record := _checked(stored, path)) and not attach(record, path):
            write_beside(record, path)


def _checked(stored: Any, path: Path) -> Record | None:
    record = Record(os.fspath(stored["source"]), dict(stored["settings"]), stored["size"])
    return record if record.size == path.stat().st_size else None


def are_two_files(first: FileName, second: FileName) -> bool:
    """An input that is gone may have become the other."""
    return os.path.exists(first) and os.path.exists(second) and not os.path.samefile(first, second)


def digest(path: Path) -> str:
    """Stands for a file's name in the hidden names beside it, as that may be of any length."""
    return hashlib.sha256(os.fsencode(path.name)).hexdigest()[:16]


def _beside(path: Path) -> Path:
    return path.with_name(f".vp9gpu-{digest(path)}.json")


def _encoded(record: Record) -> bytes:
    return json.dumps(record._asdict()).encode()
