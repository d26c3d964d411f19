"""The launches that turn a frame of one layout into a device picture."""

from typing import Any

import numpy as np
import pyopencl as cl

from vp9gpu._config import Config
from vp9gpu._frames.layout import PIXEL_BYTES, YUV_FORMATS, FrameLayout
from vp9gpu._opencl.launches import Launch, Launcher, Variable
from vp9gpu._opencl.runtime import Runtime
from vp9gpu._stages.conversion_weights import color_matrix, resize_taps
from vp9gpu._stages.program import device_buffer, program_source
from vp9gpu._vp9.geometry import Geometry
from vp9gpu._vp9.pixel_format import PixelFormat
from vp9gpu._vp9.records import const

FILES = ("input/ingest.cl", "input/resize.cl")


def ingest_program(runtime: Runtime, pixel_format: PixelFormat) -> cl.Program:
    return runtime.program(program_source(FILES, pixel_format))


class Conversion:
    """The device buffers and launches for frames of one layout. It needs an in-order queue."""

    def __init__(
        self,
        runtime: Runtime,
        launcher: Launcher,
        layout: FrameLayout,
        geometry: Geometry,
        config: Config,
    ) -> None:
        self.frame = cl.Buffer(runtime.context, cl.mem_flags.READ_ONLY, layout.nbytes)
        self.picture = Variable()
        self._launcher = launcher
        own = Geometry(layout.width, layout.height, pixel_format=geometry.pixel_format)
        if (own.width, own.height) == (geometry.width, geometry.height):
            self.launches = [self._convert(self.picture, layout, own, config)]
            """Together they fill `picture` from `frame`."""
        else:
            unscaled = cl.Buffer(runtime.context, cl.mem_flags.READ_WRITE, own.picture_bytes)
            self.launches = [
                self._convert(unscaled, layout, own, config),
                self._resize(runtime, unscaled, own, geometry),
            ]

    def _convert(
        self, picture: Variable | cl.Buffer, layout: FrameLayout, geometry: Geometry, config: Config
    ) -> Launch:
        if layout.format in YUV_FORMATS:
            name, run, rest = "ingest_yuv", const.YUV_RUN, _yuv_arguments(layout)
        else:
            name, run, rest = "ingest_rgb", const.RGB_RUN, _rgb_arguments(layout, config)
        group = const.INGEST_GROUP
        groups = -(-geometry.rows * geometry.stride // (run * group))
        arguments = (picture, geometry.record(), self.frame, *rest)
        return self._launcher.prepare(name, (group, 1), (groups, 1), *arguments, stage="ingest")

    def _resize(
        self, runtime: Runtime, unscaled: cl.Buffer, source: Geometry, target: Geometry
    ) -> Launch:
        tables = [
            resize_taps(source.plane_shape(plane)[axis], target.plane_shape(plane)[axis])
            for plane in (0, 1)
            for axis in (1, 0)
        ]
        starts = np.cumsum([0] + [table.size for table in tables[:-1]])
        axes = np.column_stack([starts, [table.shape[1] - 1 for table in tables]]).astype(np.int32)
        table = device_buffer(runtime, np.concatenate(tables, axis=None))
        side = const.RESIZE_SIDE
        groups = (target.stride // side, target.rows // side)
        arguments = (self.picture, target.record(), unscaled, source.record(), table, axes)
        return self._launcher.prepare("resize", (side, side), groups, *arguments)


def _yuv_arguments(layout: FrameLayout) -> list[Any]:
    second = layout.width * layout.height
    third = (second + layout.nbytes) // 2
    chroma = {
        "i420": (second, third, 1),
        "yv12": (third, second, 1),
        "nv12": (second, second + 1, 2),
    }
    return [np.int32(value) for value in chroma[layout.format]]


def _rgb_arguments(layout: FrameLayout, config: Config) -> list[Any]:
    # At full range the matrix maps a grey level to the same luma.
    color_range = "full" if layout.format == "alpha" else config.color_range
    matrix = color_matrix(config.color_space, color_range)
    if layout.format.startswith("bgr"):
        matrix = np.ascontiguousarray(matrix[:, [2, 1, 0, 3]])
    return [np.int32(PIXEL_BYTES[layout.format]), *matrix]
