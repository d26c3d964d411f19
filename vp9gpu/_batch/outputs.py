"""Which job may write which file, and how a file appears only when it is whole."""

import hashlib
import os
import shutil
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from vp9gpu._batch.jobs import BatchJob, FileName
from vp9gpu._errors import ConfigError, OutputError
from vp9gpu._media.files import reason


def shown(path: FileName) -> str:
    """A file's name, safe to print on one line."""
    name = os.fspath(path)
    return name if name.isprintable() else repr(name)


def check_claims(jobs: Sequence[BatchJob]) -> None:
    """Raises if an output is also another output or any input, through whatever symbolic links."""
    sources = {os.path.realpath(job.source): job for job in jobs}
    owners: dict[str, BatchJob] = {}
    for job in jobs:
        path, name = os.path.realpath(job.destination), shown(job.destination)
        if path in sources:
            raise ConfigError(
                f"the output {name} would replace the input {shown(sources[path].source)}"
            )
        if path in owners:
            raise ConfigError(
                f"{shown(owners[path].source)} and {shown(job.source)} would both become {name}"
            )
        owners[path] = job


def is_done(job: BatchJob) -> bool:
    """Whether the output is there, and no older than the input."""
    try:
        source, output = os.stat(job.source), os.stat(job.destination)
    except OSError:
        return False
    is_filled = os.path.isfile(job.destination) and output.st_size > 0
    return is_filled and output.st_mtime_ns >= source.st_mtime_ns


class Scratch:
    """A hidden folder beside an output, for its unfinished files.

    Its name depends on the output's alone, so a rerun clears what a killed run has left.
    """

    def __init__(self, destination: FileName) -> None:
        self._name = shown(destination)
        self._target = Path(os.path.realpath(destination))
        digest = hashlib.sha256(os.fsencode(self._target.name)).hexdigest()
        self._folder = self._target.parent / f".vp9gpu-{digest[:16]}"

    def new_file(self) -> Path:
        """A name for one attempt alone: a worker that is given up for lost may still be writing."""
        with self.errors():
            if self._target.exists() and not self._target.is_file():
                raise OSError("it exists, and is not a regular file")
            self._folder.mkdir(parents=True, exist_ok=True)
        return self._folder / f"{uuid.uuid4().hex}.part"

    def publish(self, path: Path) -> None:
        with self.errors():
            with path.open("rb") as file:
                os.fsync(file.fileno())
            path.replace(self._target)

    def remove(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    @contextmanager
    def errors(self) -> Iterator[None]:
        try:
            yield
        except OutputError:
            raise
        except OSError as error:
            raise OutputError(f"cannot write {self._name}: {reason(error)}") from error
