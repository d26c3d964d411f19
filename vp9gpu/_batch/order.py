"""A job as a worker gets it: absolute paths, and every setting."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from typing import Any

from vp9gpu._batch.jobs import BatchJob
from vp9gpu._batch.outputs import Scratch
from vp9gpu._batch.placement import DeviceName, least_busy, usable
from vp9gpu._device import Device
from vp9gpu._media.files import InputFile, OutputFile
from vp9gpu._media.video import Span
from vp9gpu._session.options import Opened, Options


class Order:
    def __init__(
        self,
        job: BatchJob,
        keywords: Mapping[str, Any],
        devices: Sequence[DeviceName],
        chunk_seconds: float | None,
    ) -> None:
        self.source = os.path.join(os.getcwd(), job.source)
        self.destination = os.path.join(os.getcwd(), job.destination)
        self.scratch = Scratch(job.destination)
        self.keywords = {**keywords, **job.settings}
        self.options = Options(**self.keywords)
        self.chunk_seconds = chunk_seconds
        own = self.options.settings.base.device
        self._devices = devices if own is None else [own]

    def device(self) -> AbstractContextManager[Device]:
        """One of the devices of the process that calls this."""
        return least_busy(usable(self._devices, self.options.settings.base.require_gpu))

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
