"""The first stage: from a caller's or a reader's frame to a picture on the device."""

from collections.abc import Callable

import pyopencl as cl

from vp9gpu._config import Config
from vp9gpu._frames.arrays import recognise
from vp9gpu._frames.copy import copy_arrays
from vp9gpu._frames.layout import FrameLayout
from vp9gpu._opencl.launches import Launcher, StageClock
from vp9gpu._opencl.runtime import Runtime, as_device_error
from vp9gpu._stages.conversion import Conversion, ingest_program
from vp9gpu._stages.staging import SlotPool, Staged
from vp9gpu._vp9.geometry import Geometry

__all__ = ["Ingest", "Staged"]

_KEPT_CONVERSIONS = 4


class Ingest:
    """One stream's input. Any thread may `stage` or `acquire`; one at a time may `upload`."""

    def __init__(
        self,
        runtime: Runtime,
        geometry: Geometry,
        config: Config,
        queue: cl.CommandQueue,
        clock: StageClock | None = None,
    ) -> None:
        self._runtime = runtime
        self._geometry = geometry
        self._config = config
        self._queue = queue
        self._clock = clock
        self._pool = SlotPool(runtime)
        self._conversions: dict[FrameLayout, Conversion] = {}
        self._program = ingest_program(runtime, geometry.pixel_format)

    def stage(
        self, frame: object, format: str | None = None, meanwhile: Callable[[], None] | None = None
    ) -> Staged:
        """Copies a frame of the stream's size, after which the caller may reuse its memory."""
        layout, arrays = recognise(frame, format, self._config)
        staged = self.acquire(layout)
        copy_arrays(staged.data, arrays, meanwhile)
        return staged

    def acquire(self, layout: FrameLayout) -> Staged:
        """A slot for the caller to fill with a frame of any size. Blocks while none is free."""
        try:
            return self._pool.lend(layout)
        except cl.Error as error:
            raise as_device_error(error) from error

    def upload(self, staged: Staged, picture: cl.Buffer) -> None:
        """Enqueues the work that fills every byte of `picture`, and gives the slot back."""
        try:
            conversion = self._conversions.get(staged.layout) or self._prepare(staged.layout)
            copy = staged.copy_to(self._queue, conversion.frame)
            if self._clock:
                self._clock.note("upload", copy)
            conversion.picture.bind(picture)
            for launch in conversion.launches:
                launch()
        except cl.Error as error:
            raise as_device_error(error) from error

    def _prepare(self, layout: FrameLayout) -> Conversion:
        # A source may change its size again and again, and must not fill the device.
        if len(self._conversions) == _KEPT_CONVERSIONS:
            del self._conversions[next(iter(self._conversions))]
        launcher = Launcher(self._program, self._queue, self._clock)
        conversion = Conversion(self._runtime, launcher, layout, self._geometry, self._config)
        self._conversions[layout] = conversion
        return conversion

    def close(self) -> None:
        """Waits for the copies under way. `acquire` raises from now on, in waiting threads too."""
        self._pool.close()
        self._conversions.clear()
