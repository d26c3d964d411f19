"""The first stage on its own, which needs only the small program."""

import threading

import numpy as np
import pyopencl as cl

from vp9gpu._config import Config
from vp9gpu._core.live import live_settings
from vp9gpu._frames.arrays import recognise
from vp9gpu._frames.copy import copy_arrays
from vp9gpu._opencl.arena import ALIGNMENT, aligned
from vp9gpu._opencl.queues import CommandQueue
from vp9gpu._opencl.runtime import device_buffer, runtime_for
from vp9gpu._stages.ingest import Ingest
from vp9gpu._stages.pictures import Picture
from vp9gpu._vp9.records import const

GUARD = 0xA5
SHRINK = const.SB_SIZE // const.SMALL_SB


class Rig:
    """An Ingest with pictures between guard bytes, and a check of everything that it writes."""

    def __init__(self, width, height, pictures=1, **settings):
        self.config = Config(width=width, height=height, **settings)
        self.runtime = runtime = runtime_for(self.config)
        self.queue = runtime.queue()
        self._own_queue, self._turn = CommandQueue(self.queue), threading.Lock()
        settings = live_settings(self.config)
        self.geometry = geometry = settings.geometry
        self._span = aligned(geometry.picture_bytes + geometry.small_picture_bytes) + 2 * ALIGNMENT
        self._arena = device_buffer(runtime, np.full(pictures * self._span, GUARD, np.uint8))
        self.pictures = list(map(Picture, range(ALIGNMENT, self._arena.size, self._span)))
        self.ingest = Ingest(runtime, self._own_queue, runtime.queue(), self._arena, settings, None)

    def acquire(self, layout):
        return self.ingest.staging.lend(layout, self.ingest.allocate)[0]

    def stage(self, frame, format=None):
        layout, arrays = recognise(frame, format, self.config)
        staged = self.acquire(layout)
        copy_arrays(staged.data, arrays)
        return staged

    def upload(self, staged, picture):
        staged.post()
        with self._turn:
            self.ingest.upload(staged, picture)
            self._own_queue.flush()

    def poll(self):
        """Another thread may be uploading."""
        with self._turn:
            self.ingest.poll()

    def read(self, picture):
        """Its planes. Its guard bytes are then laid over it, for the next upload."""
        self.ingest.convert()
        self._own_queue.flush()
        geometry, start = self.geometry, picture.offset - ALIGNMENT
        found, expected = np.empty(self._span, np.uint8), np.full(self._span, GUARD, np.uint8)
        cl.enqueue_copy(self.queue, found, self._arena, src_offset=start)
        cl.enqueue_copy(self.queue, self._arena, expected, dst_offset=start)
        self.ingest.poll()
        planes = geometry.planes(found[ALIGNMENT:][: geometry.picture_bytes])
        small = shrunk(geometry, planes[0])
        expected[ALIGNMENT:][: geometry.picture_bytes] = padded(geometry, planes)
        expected[ALIGNMENT + geometry.picture_bytes + small.shape[1] :][: small.size] = small.flat
        np.testing.assert_array_equal(found, expected)
        return planes

    def planes(self, frame, format=None):
        return self.uploaded(self.stage(frame, format))

    def uploaded(self, staged):
        self.upload(staged, self.pictures[0])
        return self.read(self.pictures[0])

    def resized(self, layout, *arrays):
        staged = self.acquire(layout)
        staged.data[:] = np.concatenate(arrays, axis=None).view(np.uint8)
        return self.uploaded(staged)


def padded(geometry, planes):
    """The picture's bytes. Each plane's share starts a border above it, and ends at the next."""
    stride, is_beside = geometry.stride, geometry.pixel_format.subsampling_x
    u_top, v_top = (row - const.PICTURE_BORDER for row in geometry.origin_row[1:])
    u_area = (u_top, geometry.rows, 0, stride // 2) if is_beside else (u_top, v_top, 0, stride)
    areas = [(0, u_top, 0, stride), u_area, (v_top, geometry.rows, is_beside * stride // 2, stride)]
    picture = np.empty((geometry.rows, stride), geometry.pixel_format.dtype)
    for plane, origin, (top, bottom, left, right) in zip(
        planes, geometry.origins, areas, strict=True
    ):
        y, x = divmod(origin, stride)
        margins = (y - top, bottom - y - plane.shape[0]), (x - left, right - x - plane.shape[1])
        picture[top:bottom, left:right] = np.pad(plane, margins, "edge")
    return picture.ravel().view(np.uint8)


def shrunk(geometry, luma):
    """The rounded means of squares, over whole superblocks."""
    whole = np.pad(luma, [(0, -size % const.SB_SIZE) for size in luma.shape], "edge")
    squares = whole.reshape(geometry.sbs_high * const.SMALL_SB, SHRINK, -1, SHRINK)
    means = (squares.sum(axis=(1, 3)) + SHRINK**2 // 2) // SHRINK**2
    return means >> geometry.pixel_format.bit_depth - 8
