"""A job as a worker gets it: absolute paths, and every setting."""

import dataclasses
import functools
import inspect
import logging
import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from fractions import Fraction
from pathlib import Path
from typing import Any, TypeVar

from vp9gpu._batch import records
from vp9gpu._batch.jobs import BatchJob
from vp9gpu._batch.outputs import Scratch
from vp9gpu._batch.placement import DeviceName, least_busy, usable
from vp9gpu._control.level import geometry_of
from vp9gpu._device import Device
from vp9gpu._errors import ConfigError
from vp9gpu._media.files import InputFile, OutputFile
from vp9gpu._media.paths import absolute, shown
from vp9gpu._media.video import Span
from vp9gpu._session.options import Opened, Options
from vp9gpu._session.settings import FROM_INPUT, Settings
from vp9gpu._stages.settings import is_small

T = TypeVar("T")

_CHANGE_NO_BYTE = frozenset(
    {"device", "require_gpu", "threads", "max_delay", "sub_frames"}
    | {"psnr", "reconstruction", "profile_stages"}
)

_quiet = threading.local()
# It stays, since removing a filter makes a thread that logs meanwhile skip another.
# It comes first, or a filter that drops repeats would take the job's own notice for one.
logging.getLogger("vp9gpu").filters.insert(0, lambda _: not getattr(_quiet, "is_on", False))


class Order:
    def __init__(
        self,
        job: BatchJob,
        keywords: Mapping[str, Any],
        devices: Sequence[DeviceName],
        chunk_seconds: float | None,
    ) -> None:
        self.source = absolute(job.source)
        self.destination = absolute(job.destination)
        self.scratch = Scratch(job.destination)
        self.keywords = {**keywords, **job.settings}
        self.options = Options(**self.keywords)
        self.chunk_seconds = chunk_seconds
        own = self.options.settings.base.device
        self._devices = devices if own is None else [own]
        self._real_source = os.path.realpath(self.source)
        self._recorded = _recorded_settings(
            self.keywords, self.options, self.destination, chunk_seconds
        )

    def is_done(self) -> bool:
        """Whether the output is there, is no older than the input, and records no other settings.

        Raises if it was made from another input, which this job must not be taken for.
        """
        try:
            source, output = os.stat(self.source), os.stat(self.destination)
        except OSError:
            return False
        is_filled = os.path.isfile(self.destination) and output.st_size > 0
        # A folder's time does not tell when its images were written.
        if not is_filled or os.path.isdir(self.source) or output.st_mtime_ns < source.st_mtime_ns:
            return False
        record = records.read(self.destination)
        if record and records.are_two_files(record.source, self.source):
            raise ConfigError(
                f"{shown(self.destination)} was made from {shown(record.source)}; "
                "choose another output, or overwrite it"
            )
        return record is None or record.settings == self._recorded

    def publish(self, path: Path) -> None:
        """Makes a finished file the output."""
        self.scratch.publish(path, self._real_source, self._recorded)

    def device(self) -> AbstractContextManager[Device]:
        """One of the devices of the process that calls this."""
        return least_busy(usable(self._devices, self.options.settings.base))

    def is_small_clip(self) -> bool:
        """Whether it is one piece of small pictures, from a file that any process can read.

        It leaves all errors and notices to the job itself.
        """
        is_same_file = os.path.realpath(self.source) == self._real_source  # unlike /dev/fd/3
        if self.chunk_seconds or not is_same_file or not os.path.isfile(self.source):
            return False
        with (
            suppress(Exception),
            _no_notices(),
            closing(_OpenedHere(self.source)) as file,
            self.options.open(file, "ivf") as opened,
        ):
            return is_small(geometry_of(opened.config))
        return False

    def container(self) -> str:
        """Needs the output's folder to exist."""
        return self.options.container_for(OutputFile(self.destination))

    @contextmanager
    def open(self, part: Span | None = None) -> Iterator[Opened]:
        """The whole job, or a `part` of its frames without their audio."""
        from vp9gpu._batch.seeking import SeekingSource

        with (
            closing(InputFile(self.source)) as file,
            self.options.open(file, self.container(), part, SeekingSource) as opened,
        ):
            yield opened


class _OpenedHere(InputFile):
    """Keeps its notices on the caller's thread. No read of a regular file needs stopping."""

    def on_a_thread(self, read: Callable[[], T]) -> T:
        return read()


@contextmanager
def _no_notices() -> Iterator[None]:
    """From this thread."""
    _quiet.is_on = True
    try:
        yield
    finally:
        _quiet.is_on = False


def _recorded_settings(
    keywords: Mapping[str, Any], options: Options, destination: str, chunk_seconds: float | None
) -> dict[str, str]:
    """Those that decide the bytes. Defaults are left out, so a new setting outdates no record."""
    values = {**keywords, **_fields(options.settings), "chunk_seconds": chunk_seconds}
    values |= {"start": options.edits.start or None, "end": options.edits.end}
    values |= {"audio_track": options.edits.audio_track, "audio_bitrate": options.sound.kbps}
    values |= {name: None for name in FROM_INPUT if keywords.get(name) is None}
    if values.get("container") == Path(destination).suffix.lower()[1:]:
        del values["container"]
    return {
        name: str(Fraction(value) if isinstance(value, float) else value)
        for name, value in sorted(values.items())
        if name not in _CHANGE_NO_BYTE and value != _defaults().get(name)
    }


def _fields(settings: Settings) -> dict[str, Any]:
    base = settings.base
    fields = {field.name: getattr(base, field.name) for field in dataclasses.fields(base)}
    return fields | {"lookahead": base.lookahead and settings.lookahead}


@functools.cache
def _defaults() -> dict[str, Any]:
    own = {name: each.default for name, each in inspect.signature(Options).parameters.items()}
    return own | _fields(Options().settings) | dict.fromkeys(FROM_INPUT)
