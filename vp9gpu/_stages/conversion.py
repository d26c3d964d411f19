"""The launches that turn a frame of one layout into a device picture."""

from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from vp9gpu._frames.layout import PIXEL_BYTES, UINT8, YUV_FORMATS, FrameLayout
from vp9gpu._frames.tensors import BFLOAT16
from vp9gpu._opencl.launches import Launch, Launcher, Variable
from vp9gpu._opencl.runtime import Runtime, device_buffer
from vp9gpu._stages.conversion_weights import color_matrix, resize_taps
from vp9gpu._stages.program import program_source
from vp9gpu._stages.settings import StageSettings
from vp9gpu._vp9.geometry import Geometry
from vp9gpu._vp9.pixel_format import PixelFormat
from vp9gpu._vp9.records import const

FILES = ("input/ingest.cl", "input/resize.cl", "input/shrink.cl")


def ingest_program(runtime: Runtime, pixel_format: PixelFormat) -> cl.Program:
    return runtime.program(program_source(FILES, pixel_format))


class Conversion:
    """The device buffers and launches for frames of one layout. It needs an in-order queue."""

    def __init__(
        self,
        runtime: Runtime,
        launcher: Launcher,
        arena: cl.Buffer,
        layout: FrameLayout,
        settings: StageSettings,
    ) -> None:
        geometry = settings.geometry
        self.frame = cl.Buffer(runtime.context, cl.mem_flags.READ_ONLY, layout.nbytes)
        self.address = Variable()
        self._launcher = launcher
        self._picture = (arena, self.address)
        self._bytes = self.frame
        self.clipped: cl.Buffer | None = None
        """For floats, a byte that turns 1 once any was out of range."""
        self.launches: list[Launch] = []
        """Together they fill the picture at `address` from `frame`."""
        if layout.is_planar or layout.dtype != UINT8:
            self.launches.append(self._interleave(runtime, layout))
        own = Geometry(layout.width, layout.height, pixel_format=geometry.pixel_format)
        if (own.width, own.height, layout.shape) == (geometry.width, geometry.height, 1):
            self.launches.append(self._convert(self._picture, layout, own, settings))
        else:
            unscaled = cl.Buffer(runtime.context, cl.mem_flags.READ_WRITE, own.picture_bytes)
            start = device_buffer(runtime, np.zeros(1, np.uint64))
            self.launches += [
                self._convert((unscaled, start), layout, own, settings),
                self._resize(runtime, unscaled, own, layout.shape, settings),
            ]
        group, groups = (const.SMALL_SB * const.SMALL_SB, 1), (geometry.sbs, 1)
        arguments = (*self._picture, geometry.record())
        self.launches.append(launcher.prepare("shrink", group, groups, *arguments, stage="ingest"))

    def _interleave(self, runtime: Runtime, layout: FrameLayout) -> Launch:
        pixels, channels = layout.width * layout.height, PIXEL_BYTES[layout.format]
        self._bytes = cl.Buffer(runtime.context, cl.mem_flags.READ_WRITE, pixels * channels)
        clipped = device_buffer(runtime, np.zeros(1, np.uint8))
        if layout.dtype != UINT8 and layout.format != "alpha":  # Its colour has all four channels.
            self.clipped = clipped
        kind = (layout.is_planar, layout.dtype.itemsize, layout.dtype == BFLOAT16)
        arguments = (self._bytes, clipped, self.frame, *map(np.int32, (pixels, channels, *kind)))
        group, groups = (const.INGEST_GROUP, 1), (-(-pixels // const.INGEST_GROUP), 1)
        return self._launcher.prepare("interleave", group, groups, *arguments, stage="ingest")

    def _convert(
        self,
        picture: tuple[Any, Any],
        layout: FrameLayout,
        geometry: Geometry,
        settings: StageSettings,
    ) -> Launch:
        if layout.format in YUV_FORMATS:
            name, run, rest = "ingest_yuv", const.YUV_RUN, _yuv_arguments(layout)
        else:
            name, run, rest = "ingest_rgb", const.RGB_RUN, _rgb_arguments(layout, settings)
        group = const.INGEST_GROUP
        groups = -(-geometry.rows * geometry.stride // (run * group))
        arguments = (*picture, geometry.record(), self._bytes, *rest)
        return self._launcher.prepare(name, (group, 1), (groups, 1), *arguments, stage="ingest")

    def _resize(
        self,
        runtime: Runtime,
        unscaled: cl.Buffer,
        source: Geometry,
        shape: float,
        settings: StageSettings,
    ) -> Launch:
        target = settings.geometry
        windows = _windows(target, shape)
        tables = [
            resize_taps(source.plane_shape(plane)[axis], int(windows[plane, 3 - axis]))
            for plane in (0, 1)
            for axis in (1, 0)
        ]
        starts = np.cumsum([0] + [table.size for table in tables[:-1]])
        axes = np.column_stack([starts, [table.shape[1] - 1 for table in tables]]).astype(np.int32)
        table = device_buffer(runtime, np.concatenate(tables, axis=None))
        side = const.RESIZE_SIDE
        groups = (target.stride // side, target.rows // side)
        black = np.int32(0 if settings.color_range == "full" else 16)
        arguments = (
            *self._picture,
            target.record(),
            unscaled,
            source.record(),
            table,
            axes,
            windows,
            black,
        )
        return self._launcher.prepare("resize", (side, side), groups, *arguments)


def _windows(target: Geometry, shape: float) -> NDArray[np.int32]:
    """For luma and for chroma: the left, top, width and height of what is not bars."""
    corner, size = [0, 0], [target.width, target.height]
    axis, share = (0, shape) if shape < 1 else (1, 1 / shape)
    if (fitted := max(2 * round(size[axis] * share / 2), 2)) < size[axis] and shape != 1:
        corner[axis], size[axis] = (size[axis] - fitted) // 4 * 2, fitted
    luma = np.array(corner + size, np.int32)
    return np.array([luma, (luma + 1) // 2], np.int32)


def _yuv_arguments(layout: FrameLayout) -> list[Any]:
    second = layout.width * layout.height
    third = (second + layout.nbytes) // 2
    chroma = {
        "i420": (second, third, 1),
        "yv12": (third, second, 1),
        "nv12": (second, second + 1, 2),
    }
    return [np.int32(value) for value in chroma[layout.format]]


def _rgb_arguments(layout: FrameLayout, settings: StageSettings) -> list[Any]:
    # At full range the matrix maps a grey level to the same luma.
    color_range = "full" if layout.format == "alpha" else settings.color_range
    matrix = color_matrix(settings.color_space, color_range)
    if layout.format.startswith("bgr"):
        matrix = np.ascontiguousarray(matrix[:, [2, 1, 0, 3]])
    return [np.int32(PIXEL_BYTES[layout.format]), *matrix]
