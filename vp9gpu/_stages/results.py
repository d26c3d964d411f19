"""Brings a coded frame's blocks and levels, and on request its pictures, back to the host."""

import struct

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from vp9gpu._config import Config
from vp9gpu._opencl.runtime import Runtime, pinned, wait
from vp9gpu._opencl.turns import out_of_turn
from vp9gpu._packet import Planes
from vp9gpu._stages.sub_frames import BandLayout, Bands
from vp9gpu._vp9.geometry import Geometry
from vp9gpu._vp9.records import const, record_dtype

_SUPERBLOCK = record_dtype("Superblock")
_LEVEL_BYTES = 2
_FIRST_LEVELS = 512  # a superblock
_TOTALS = struct.Struct("II")  # the last two fields of a band's last Superblock


class Results:
    """One frame's bands. They are filled again only after the writer has finished with them."""

    def __init__(
        self,
        runtime: Runtime,
        queue: cl.CommandQueue,
        geometry: Geometry,
        layout: BandLayout,
        config: Config,
    ) -> None:
        self._geometry = geometry
        self._layout = layout
        self.bands = Bands(
            runtime, queue, layout, _SUPERBLOCK.itemsize + const.SB_SAMPLES * _LEVEL_BYTES
        )
        self._record_bytes = [count * _SUPERBLOCK.itemsize for count in layout.superblocks]
        self._lengths = [
            count * (_SUPERBLOCK.itemsize + _FIRST_LEVELS * _LEVEL_BYTES)
            for count in layout.superblocks
        ]
        self.errors = (
            pinned(runtime, queue, 4 * const.PLANES * geometry.sbs) if config.psnr else None
        )
        self.picture = (
            pinned(runtime, queue, geometry.picture_bytes) if config.reconstruction else None
        )
        self.events: list[cl.Event] = []
        """The last command, on each queue, that the frame's results wait for."""
        self.estimated_bits = 0

    def map(self) -> None:
        """Maps as much of each band as frames have needed, which spares a round trip to ask."""
        self.events = [self.bands.map_all(self._lengths)]

    def fetch(self) -> list[tuple[int, NDArray[np.uint8]]]:
        """Waits for the device. Returns each band's rows and bytes, as the writer takes them."""
        for event in self.events:
            wait(event)
        estimate, is_cut_short = 0, False
        for index, records in enumerate(self._record_bytes):
            levels, bits = _TOTALS.unpack_from(self.bands.views[index], records - _TOTALS.size)
            estimate += bits
            used = records + levels * _LEVEL_BYTES
            if used > self._lengths[index]:
                self._lengths[index] = min(2 * used - records, self.bands.sizes[index])
                is_cut_short = True
        if is_cut_short:
            self.bands.unmap_all()
            wait(out_of_turn(self.bands.map_all, self._lengths))
        self.estimated_bits = estimate
        return list(zip(self._layout.rows, self.bands.views, strict=True))

    def squared_error(self) -> tuple[int, ...] | None:
        if self.errors is None:
            return None
        by_plane = self.errors.view(np.uint32).reshape(const.PLANES, -1)
        return tuple(by_plane.sum(axis=1, dtype=np.int64).tolist())

    def reconstruction(self) -> Planes | None:
        if self.picture is None:
            return None
        y, u, v = self._geometry.planes(self.picture)
        return y.copy(), u.copy(), v.copy()
