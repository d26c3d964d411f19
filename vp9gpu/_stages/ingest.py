"""The first stage: from a staged frame to a picture on the device."""

from collections import deque
from itertools import cycle
from math import prod

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from vp9gpu._frames.layout import FrameLayout
from vp9gpu._frames.notices import note_clipping
from vp9gpu._opencl.launches import Launcher, StageClock
from vp9gpu._opencl.queues import CommandQueue, Event
from vp9gpu._opencl.runtime import Runtime, pinned
from vp9gpu._stages.conversion import Conversion, ingest_program
from vp9gpu._stages.pictures import Picture
from vp9gpu._stages.settings import StageSettings
from vp9gpu._stages.staging import Loan, Staged, StagingPool

_KEPT_CONVERSIONS = 4
_GROUP_FRAMES = 33  # With look-ahead, the device takes so many in a burst.


class Ingest:
    """Gathers frames, so that one copy and one launch serve several."""

    def __init__(
        self,
        runtime: Runtime,
        queue: CommandQueue,
        spare_queue: cl.CommandQueue,
        arena: cl.Buffer,
        settings: StageSettings,
        clock: StageClock | None,
    ) -> None:
        self._runtime, self._arena, self._settings, self._clock = runtime, arena, settings, clock
        self._queue, self._spare_queue = queue, spare_queue
        self._program = ingest_program(runtime, settings.geometry.pixel_format)
        self._conversions: dict[FrameLayout, Conversion] = {}
        self._conversion: Conversion  # of the frames gathered
        self._gathered: list[Picture] = []
        self._uncopied: list[Staged] = []  # the last of those, side by side in one loan
        self._copies: deque[tuple[Event, Loan]] = deque()
        self._clip_flags: dict[FrameLayout, NDArray[np.uint8]] = {}
        self._clip_reads: deque[tuple[Event, NDArray[np.uint8]]] = deque()
        self._has_clipped = False
        # Pictures are not freed before they are filled, so no more conversions can be under way.
        shape = settings.source_pictures, settings.searches_at_once
        self._offsets = cycle(self.allocate(8 * prod(shape)).view(np.uint64).reshape(shape))
        self.staging = StagingPool(min(settings.lookahead // 2, _GROUP_FRAMES))

    def allocate(self, nbytes: int) -> NDArray[np.uint8]:
        """Memory for a staging buffer. Mapping blocks, so it must not wait behind kernels."""
        return pinned(self._runtime, self._spare_queue, nbytes)

    def upload(self, staged: Staged, picture: Picture) -> None:
        """By the next `convert`, the work that fills the picture and its small copy is enqueued."""
        gathered, layout, loan = self._gathered, staged.layout, staged.loan
        if gathered and layout is not self._conversion.layout and layout != self._conversion.layout:
            self.convert()
        if not gathered:
            self._conversion = self._conversions.get(layout) or self._prepare(layout)
        elif self._uncopied:
            last = self._uncopied[-1]
            if last.loan is not loan or last.start + self._conversion.spacing != staged.start:
                self._copy()
        gathered.append(picture)
        self._uncopied.append(staged)
        if len(gathered) == self._conversion.capacity:
            self.convert()
        elif staged.is_last:
            self._copy()  # A reader may be waiting for the buffer.

    def _copy(self) -> None:
        frames, conversion = self._uncopied, self._conversion
        first, last = frames[0], frames[-1]
        assert first.loan
        data = first.loan.memory[first.start : last.start + last.layout.nbytes]
        offset = (len(self._gathered) - len(frames)) * conversion.spacing
        self._queue.write(conversion.frame, data.data, offset)
        self._copies.append((copy := self._queue.event(), first.loan))
        if self._clock:
            self._clock.note("upload", copy)
        while frames:
            frames.pop().loan = None

    def convert(self) -> None:
        """Enqueues what is left to do for the frames gathered."""
        if not self._gathered:
            return
        if self._uncopied:
            self._copy()
        conversion = self._conversion
        offsets = next(self._offsets)[: len(self._gathered)]
        offsets[:] = [picture.offset for picture in self._gathered]
        self._queue.write(conversion.addresses, offsets.data)
        for launch in conversion.launches:
            launch(len(self._gathered))
        self._gathered.clear()
        if conversion.clipped is not None and not self._has_clipped:
            flag = self._clip_flags[conversion.layout]
            self._queue.read(conversion.clipped, flag.data)
            self._clip_reads.append((self._queue.event(), flag))

    @property
    def is_idle(self) -> bool:
        return not self._copies

    def poll(self) -> None:
        """Gives back the staging buffers that the device has copied."""
        while self._copies and self._copies[0][0].is_done():
            self._copies.popleft()
        if self._clip_reads:
            self._note_clipping()

    def _note_clipping(self) -> None:
        while self._clip_reads and self._clip_reads[0][0].is_done():
            if self._clip_reads.popleft()[1][0] and not self._has_clipped:
                self._has_clipped = True
                note_clipping()

    def _prepare(self, layout: FrameLayout) -> Conversion:
        # A source may change its size again and again, and must not fill the device.
        if len(self._conversions) == _KEPT_CONVERSIONS:
            self._queue.flush()  # Its commands may name the kernels and buffers that go.
            oldest = next(iter(self._conversions))
            del self._conversions[oldest]
            self._clip_flags.pop(oldest, None)
        launcher = Launcher(self._program, self._queue, self._clock)
        conversion = Conversion(self._runtime, launcher, self._arena, layout, self._settings)
        if conversion.clipped is not None:
            self._clip_flags[layout] = self.allocate(1)
        self._conversions[layout] = conversion
        return conversion

    def reset(self) -> None:
        """For another stream. An error or a stalled reader may keep the last one's loans."""
        self.poll()
        self.staging = self.staging.successor()
        if self._has_clipped:  # Its flags are set, and the next stream gets a notice of its own.
            self._has_clipped = False
            self._conversions.clear()
            self._clip_flags.clear()

    def resize(self, settings: StageSettings) -> None:
        self._settings = settings
        self._conversions.clear()
        self._clip_flags.clear()

    def close(self) -> None:
        self.staging.close()
        self._queue.finish()
        self._uncopied.clear()
        self._copies.clear()
        self._clip_reads.clear()
        self._clip_flags.clear()
        self._conversions.clear()
        self._gathered.clear()
