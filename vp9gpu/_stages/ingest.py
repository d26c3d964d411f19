"""The first stage: from a staged frame to a picture on the device."""

from collections import deque

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from vp9gpu._frames.layout import FrameLayout
from vp9gpu._opencl.launches import Launcher, StageClock
from vp9gpu._opencl.runtime import Runtime, is_done, pinned, start_upload
from vp9gpu._stages.conversion import Conversion, ingest_program
from vp9gpu._stages.pictures import Picture
from vp9gpu._stages.settings import StageSettings
from vp9gpu._stages.staging import Staged, StagingPool

_KEPT_CONVERSIONS = 4


class Ingest:
    def __init__(
        self,
        runtime: Runtime,
        queue: cl.CommandQueue,
        spare_queue: cl.CommandQueue,
        arena: cl.Buffer,
        settings: StageSettings,
        clock: StageClock | None,
    ) -> None:
        self._runtime, self._arena, self._settings, self._clock = runtime, arena, settings, clock
        self._queue, self._spare_queue = queue, spare_queue
        self._program = ingest_program(runtime, settings.geometry.pixel_format)
        self._conversions: dict[FrameLayout, Conversion] = {}
        self._copies: deque[tuple[cl.Event, Staged]] = deque()
        self.staging = StagingPool()

    def allocate(self, nbytes: int) -> NDArray[np.uint8]:
        """Memory for a staging buffer. Mapping blocks, so it must not wait behind kernels."""
        return pinned(self._runtime, self._spare_queue, nbytes)

    def upload(self, staged: Staged, picture: Picture) -> None:
        """Enqueues the work that fills every byte of the picture, and its small copy."""
        conversion = self._conversions.get(staged.layout) or self._prepare(staged.layout)
        copy = start_upload(self._queue, conversion.frame, staged.data)
        self._copies.append((copy, staged))
        if self._clock:
            self._clock.note("upload", copy)
        conversion.address.bind(picture.address)
        for launch in conversion.launches:
            launch()
        self._queue.flush()

    @property
    def is_idle(self) -> bool:
        return not self._copies

    def poll(self) -> None:
        """Gives back the staging buffers that the device has copied."""
        while self._copies and is_done(self._copies[0][0]):
            self.staging.give_back(self._copies.popleft()[1])

    def _prepare(self, layout: FrameLayout) -> Conversion:
        # A source may change its size again and again, and must not fill the device.
        if len(self._conversions) == _KEPT_CONVERSIONS:
            del self._conversions[next(iter(self._conversions))]
        launcher = Launcher(self._program, self._queue, self._clock)
        conversion = Conversion(self._runtime, launcher, self._arena, layout, self._settings)
        self._conversions[layout] = conversion
        return conversion

    def close(self) -> None:
        self.staging.close()
        self._queue.finish()
        self._copies.clear()
        self._conversions.clear()
