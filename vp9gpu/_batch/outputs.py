"""Which job may write which file, and how a file appears only when it is whole."""

import io
import os
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from vp9gpu import _system
from vp9gpu._batch import records
from vp9gpu._batch.jobs import BatchJob, FileName
from vp9gpu._errors import ConfigError, OutputError
from vp9gpu._media.files import reason
from vp9gpu._media.paths import shown
from vp9gpu._media.playlists import parts_of_file

_LOCK = "lock"


def check_claims(jobs: Sequence[BatchJob]) -> None:
    """Raises if an output is also another output or input, or a part of one, through any links."""
    sources = {part: part for job in jobs for part in parts_of_file(job.source)}
    sources |= {os.path.realpath(job.source): str(job.source) for job in jobs}
    owners: dict[str, BatchJob] = {}
    for job in jobs:
        path, name = os.path.realpath(job.destination), shown(job.destination)
        if path in sources:
            raise ConfigError(f"the output {name} would replace the input {shown(sources[path])}")
        if path in owners:
            raise ConfigError(
                f"{shown(owners[path].source)} and {shown(job.source)} would both become {name}"
            )
        owners[path] = job


class Scratch:
    """A hidden folder beside an output, for its unfinished files.

    Its name depends on the output's alone, so a rerun clears what a killed run has left. The batch
    that holds the lock in it has the output to itself.
    """

    def __init__(self, destination: FileName) -> None:
        self._name = shown(destination)
        self._target = Path(os.path.realpath(destination))
        self._folder = self._target.parent / f".vp9gpu-{records.digest(self._target)}"

    def claim(self) -> io.FileIO | None:
        """The lock, to be given to `release`, or None while another batch has it."""
        with self.errors():
            if not self._target.parent.exists():
                self._target.parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileExistsError):
                self._folder.mkdir()
            try:
                lock = io.FileIO(self._folder / _LOCK, "a")
            except FileNotFoundError:  # The other batch has just removed the folder.
                return None
        if not _take(lock):
            lock.close()
            return None
        for path in self._parts():
            with suppress(OSError):
                path.unlink()
        return lock

    def release(self, lock: io.FileIO) -> None:
        """Removes the folder. Once the lock's file is gone, another batch may make a new one."""
        for path in self._parts():
            with suppress(OSError):
                path.unlink()
        _system.remove_locked(lock)
        with suppress(OSError):
            self._folder.rmdir()

    @property
    def has_files(self) -> bool:
        return bool(self._parts())

    def _parts(self) -> list[Path]:
        with suppress(OSError):
            return list(self._folder.glob("*.part"))
        return []

    def new_file(self) -> Path:
        """A name for one attempt alone: a worker that is given up for lost may still be writing."""
        with self.errors():
            if self._target.exists() and not self._target.is_file():
                raise OSError("it exists, and is not a regular file")
            self._folder.mkdir(parents=True, exist_ok=True)
        return self._folder / f"{uuid.uuid4().hex}.part"

    def publish(self, path: Path, source: str, settings: dict[str, str]) -> None:
        with self.errors():
            record = records.Record(source, settings, path.stat().st_size)
            is_attached = records.attach(record, path)
            _system.sync(path)
            path.replace(self._target)
            if not is_attached:
                records.write_beside(record, self._target)

    @contextmanager
    def errors(self) -> Iterator[None]:
        """Names the output, and not its unfinished file."""
        try:
            yield
        except OSError as error:
            cause = error.__cause__ if isinstance(error, OutputError) else error
            if not isinstance(cause, OSError):
                raise
            raise OutputError(f"cannot write {self._name}: {reason(cause)}") from cause


def _take(lock: io.FileIO) -> bool:
    try:
        _system.lock(lock, wait=False)
        return os.path.samestat(os.fstat(lock.fileno()), os.stat(lock.name))
    except (BlockingIOError, FileNotFoundError):
        return False
    except OSError:  # The file system has no locks.
        return True
