"""Bands of proposals. Mapping one costs as much as a launch, so a few frames may share them."""

from collections.abc import Sequence

import numpy as np
import pyopencl as cl

from vp9gpu._control.plan import Difficulty
from vp9gpu._opencl.launches import Variable
from vp9gpu._opencl.runtime import Runtime, wait
from vp9gpu._stages.sub_frames import BandLayout, Bands
from vp9gpu._vp9.records import record_dtype

_SUMS_BYTES = record_dtype("ProposalSums").itemsize
_SUPERBLOCK_BYTES = _SUMS_BYTES + record_dtype("Proposal").itemsize


class Sheet:
    """Bands with a section for each of `frames` successive frames."""

    def __init__(
        self, runtime: Runtime, queue: cl.CommandQueue, layout: BandLayout, frames: int
    ) -> None:
        self._frames = frames
        self.bands = Bands(runtime, queue, layout, frames * _SUPERBLOCK_BYTES)
        self._sums_bytes = [count * _SUMS_BYTES for count in layout.superblocks]
        self._ones = np.ones(sum(layout.superblocks), np.int64)
        self._sections_used = 0
        self._mapped: cl.Event | None = None
        self._difficulties: list[Difficulty] = []

    @property
    def is_open(self) -> bool:
        """Whether it takes another frame."""
        return self._mapped is None

    def reopen(self, variables: Sequence[Variable]) -> None:
        self.bands.lend(variables)
        self._sections_used, self._mapped, self._difficulties = 0, None, []

    def take_section(self) -> int:
        self._sections_used += 1
        return self._sections_used - 1

    def map_if_full(self) -> None:
        if self._sections_used == self._frames:
            self._mapped = self.bands.map_all(self.bands.sizes)

    def difficulty(self, section: int) -> Difficulty:
        """Waits for the searches. A sheet that is still open takes no more frames after this."""
        if not self._difficulties:
            self._mapped = self._mapped or self.bands.map_all(self.bands.sizes)
            wait(self._mapped)
            self._difficulties = self._read()
        return self._difficulties[section]

    def _read(self) -> list[Difficulty]:
        used = self._sections_used
        bands = zip(self.bands.views, self._sums_bytes, strict=True)
        heads = [view.reshape(self._frames, -1)[:used, :length] for view, length in bands]
        sums = np.concatenate(heads, axis=1).view(np.uint32).reshape(used, -1, 3)
        totals = (self._ones @ sums).tolist()
        return [Difficulty(own, *total) for own, total in zip(sums, totals, strict=True)]
