"""The launches that turn a frame of one layout into a device picture.

8-bit RGB, and YUV in the stream's format, go straight in. Any other frame keeps its bits, or
sixteen, until the one launch that fills the picture, which rounds or dithers it once.
"""

from dataclasses import replace
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from vp9gpu._frames.layout import CHANNELS, UINT8, UINT16, YUV_FORMATS, FrameLayout
from vp9gpu._frames.samples import FLOAT_DEPTH
from vp9gpu._frames.tensors import BFLOAT16
from vp9gpu._opencl.arena import aligned
from vp9gpu._opencl.launches import Launch, Launcher
from vp9gpu._opencl.runtime import Runtime, device_buffer
from vp9gpu._stages.conversion_weights import Coding, color_matrix, depth_change, resize_taps
from vp9gpu._stages.program import program_source
from vp9gpu._stages.settings import StageSettings
from vp9gpu._stages.staging import run_length
from vp9gpu._stages.tone_map import tone_map
from vp9gpu._vp9.geometry import Geometry
from vp9gpu._vp9.pixel_format import PixelFormat
from vp9gpu._vp9.records import const, record_dtype

FILES = ("input/ingest.cl", "input/colour.cl", "input/resize.cl", "input/shrink.cl")
_WIDE_DEPTH = 16


def ingest_program(runtime: Runtime, pixel_format: PixelFormat) -> cl.Program:
    return runtime.program(program_source(FILES, pixel_format))


class _Planes(NamedTuple):
    """A buffer, and the fields of its `FramePlanes` record."""

    buffer: cl.Buffer
    width: int
    height: int
    subsampling: tuple[int, int]
    depth: int
    start: tuple[int, ...]
    stride: tuple[int, ...]
    step: tuple[int, ...] = (1, 1, 1)

    @property
    def arguments(self) -> tuple[cl.Buffer, NDArray[np.void]]:
        fields = (self.width, self.height, *self.subsampling, self.depth, *self[-3:])
        return self.buffer, np.array(fields, record_dtype("FramePlanes"))

    def length(self, plane: int, axis: int) -> int:
        """Of a plane, across or down."""
        return -(-(self.width, self.height)[axis] >> (self.subsampling[axis] if plane else 0))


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
        self.layout, self.spacing = layout, aligned(layout.nbytes)
        self.addresses = device_buffer(runtime, np.zeros(settings.searches_at_once, np.uint64))
        self.clipped: cl.Buffer | None = None
        """For floats, a byte that turns 1 once any was out of range."""
        self.launches: list[Launch] = []
        """Together they fill the pictures at `addresses` from `frame`."""
        self._runtime, self._launcher, self._settings = runtime, launcher, settings
        self._geometry = geometry = settings.geometry
        self._format = geometry.pixel_format
        self._picture = (arena, self.addresses, geometry.record())
        size = (layout.width, layout.height, layout.shape)
        self._fits = size == (geometry.width, geometry.height, 1)
        most = settings.searches_at_once if self._goes_straight_in(layout) else 1
        self.capacity = run_length(layout.nbytes, most)
        """How many frames `frame` holds, `spacing` apart."""
        nbytes = (self.capacity - 1) * self.spacing + layout.nbytes
        self.frame = cl.Buffer(runtime.context, cl.mem_flags.READ_ONLY, nbytes)
        self._has_shrunk = False

        pixels, layout = self._as_integers(layout)
        if layout.dtype == UINT8 and layout.format not in YUV_FORMATS:
            self._from_bytes(pixels, layout)
        elif layout.hdr or layout.format not in YUV_FORMATS:
            self._fill(self._recoloured(pixels, layout), layout, self._wide_coding())
        else:
            self._fill(_planes_of(pixels, layout), layout, self._coding(layout.depth))
        if not self._has_shrunk:
            self._add("shrink", const.SMALL_SB * const.SMALL_SB, (geometry.sbs, 1), *self._picture)

    def _goes_straight_in(self, layout: FrameLayout) -> bool:
        if layout.format not in YUV_FORMATS:
            return self._fits and layout.dtype == UINT8 and not layout.is_planar
        own = PixelFormat(layout.depth, *layout.subsampling)
        return self._fits and not layout.hdr and own == self._format

    def _add(self, name: str, group: int, groups: tuple[int, int], *arguments: Any) -> None:
        stage = "tone map" if name == "tone_map" else "ingest"
        launch = self._launcher.prepare(name, (group, 1), groups, *arguments, stage=stage)
        self.launches.append(launch)

    def _add_runs(self, name: str, run: int, geometry: Geometry, *arguments: Any) -> None:
        self._add(name, const.INGEST_GROUP, (_run_groups(geometry, run), 1), *arguments)

    def _buffer(self, nbytes: int) -> cl.Buffer:
        return cl.Buffer(self._runtime.context, cl.mem_flags.READ_WRITE, nbytes)

    def _coding(self, depth: int, spare_bits: int = 0) -> Coding:
        return Coding.of(self._settings.color_space, self._settings.color_range, depth, spare_bits)

    def _wide_coding(self) -> Coding:
        return self._coding(self._format.bit_depth, _WIDE_DEPTH - self._format.bit_depth)

    def _as_integers(self, layout: FrameLayout) -> tuple[cl.Buffer, FrameLayout]:
        """Also packs planes of bytes. For an 8-bit stream, a float becomes the nearest byte."""
        is_float = layout.samples.depth == FLOAT_DEPTH
        if not is_float and not (layout.is_planar and layout.dtype == UINT8):
            return self.frame, layout
        is_wide = is_float and (self._format.bit_depth > 8 or layout.hdr)
        dtype, depth = (UINT16, _WIDE_DEPTH) if is_wide else (UINT8, 8)
        packed = replace(layout, dtype=dtype, depth=depth, is_planar=False)
        buffer, clipped = (
            self._buffer(packed.nbytes),
            device_buffer(self._runtime, np.zeros(1, "B")),
        )
        if is_float and layout.format != "alpha":  # Its colour has all four channels.
            self.clipped = clipped
        pixels, channels = layout.width * layout.height, CHANNELS[layout.format]
        kind = (layout.is_planar, layout.dtype.itemsize, layout.dtype == BFLOAT16, depth)
        arguments = (buffer, clipped, self.frame, *map(np.int32, (pixels, channels, *kind)))
        groups = (-(-pixels // const.INGEST_GROUP), 1)
        self._add("interleave", const.INGEST_GROUP, groups, *arguments)
        return buffer, packed

    def _from_bytes(self, pixels: cl.Buffer, layout: FrameLayout) -> None:
        settings, format = self._settings, self._format
        # At full range the matrix maps a grey level to the same luma.
        color_range = "full" if layout.format == "alpha" else settings.color_range
        matrix = color_matrix(settings.color_space, color_range, format.bit_depth)
        if layout.format.startswith("bgr"):
            matrix = np.ascontiguousarray(matrix[:, [2, 1, 0, 3]])
        arguments = (pixels, self.spacing, CHANNELS[layout.format], *matrix)
        if self._fits:
            self._add_runs("ingest_rgb", const.RGB_RUN, self._geometry, *self._picture, *arguments)
            return
        own = Geometry(layout.width, layout.height, pixel_format=format)
        unscaled = self._buffer(own.picture_bytes)
        picture = (unscaled, device_buffer(self._runtime, np.zeros(1, np.uint64)), own.record())
        self._add_runs("ingest_rgb", const.RGB_RUN, own, *picture, *arguments)
        places = (own.origins, (own.stride,) * const.PLANES)
        source = _Planes(
            unscaled, own.width, own.height, format.subsampling, format.bit_depth, *places
        )
        self._fill(source, layout, self._coding(format.bit_depth))

    def _recoloured(self, pixels: cl.Buffer, layout: FrameLayout) -> _Planes:
        """Wide planes in the stream's colours."""
        source, is_yuv, after = (
            _planes_of(pixels, layout),
            layout.samples.is_yuv,
            self._wide_coding(),
        )
        format = f"i{layout.samples.kind}" if is_yuv else "i444"
        wide = FrameLayout(format, layout.width, layout.height, dtype=UINT16, depth=_WIDE_DEPTH)
        result = _planes_of(self._buffer(wide.nbytes), wide)
        if hdr := layout.hdr:
            before = Coding.of(hdr.color_space if is_yuv else "srgb", hdr.color_range, layout.depth)
            if after.color_space == "unknown":
                after = after._replace(color_space="bt709")
            name, record = "tone_map", tone_map(hdr.transfer, hdr.primaries, before, after)
        else:
            weights = after.from_rgb((1 << layout.depth) - 1)[:, [1, 2, 0]]
            name = "convert_rgb"
            record = np.array((0, weights, after.zeros), record_dtype("ColorMatrix"))
        groups = (-(-source.length(1, 0) // const.COLOR_GROUP), source.length(1, 1))
        arguments = (*result.arguments, *source.arguments, device_buffer(self._runtime, record))
        self._add(name, const.COLOR_GROUP, groups, *arguments)
        return result

    def _fill(self, source: _Planes, layout: FrameLayout, coding: Coding) -> None:
        """The planes are in the stream's colours."""
        geometry, depth = self._geometry, self._format.bit_depth
        arguments = (*self._picture, *source.arguments)
        change = depth_change(coding, source.depth, self._coding(depth), depth)
        if not self._fits or source.subsampling != self._format.subsampling:
            self._resize(source, layout, *arguments, change)
        elif source.depth == depth:
            groups = (geometry.sbs + _run_groups(geometry, const.YUV_RUN), 1)
            self._add("ingest_yuv", const.INGEST_GROUP, groups, *arguments, self.spacing)
            self._has_shrunk = True
        else:
            self._add_runs("change_depth", const.RGB_RUN, geometry, *arguments, change)

    def _resize(self, source: _Planes, layout: FrameLayout, *arguments: Any) -> None:
        target, subsampling = self._geometry, self._format.subsampling
        windows = _windows(target, layout.shape)
        tables = []
        for plane, axis in ((0, 0), (0, 1), (1, 0), (1, 1)):
            lengths = source.length(plane, axis), int(windows[plane, 2 + axis])
            if gained := plane and source.subsampling[axis] - subsampling[axis]:
                scale = Fraction(source.length(0, axis), int(windows[0, 2 + axis]))
                shift = Fraction(layout.is_cosited and (axis, gained) == (0, 1), 4)
                tables.append(resize_taps(*lengths, scale / Fraction(2) ** gained, shift))
            else:
                tables.append(resize_taps(*lengths))
        starts = np.cumsum([0] + [table.size for table in tables[:-1]])
        axes = np.column_stack([starts, [table.shape[1] - 1 for table in tables]]).astype(np.int32)
        table = device_buffer(self._runtime, np.concatenate(tables, axis=None))
        black = np.array(self._coding(self._format.bit_depth).zeros[:2], np.int32)
        side = const.RESIZE_SIDE
        groups = (target.stride // side, target.rows // side)
        arguments = (*arguments, table, axes, windows, black)
        self.launches.append(self._launcher.prepare("resize", (side, side), groups, *arguments))


def _run_groups(geometry: Geometry, run: int) -> int:
    return -(-geometry.rows * geometry.stride // (run * const.INGEST_GROUP))


def _windows(target: Geometry, shape: float) -> NDArray[np.int32]:
    """For luma and for chroma: the left, top, width and height of what is not bars."""
    corner, size = [0, 0], [target.width, target.height]
    axis, share = (0, shape) if shape < 1 else (1, 1 / shape)
    if (fitted := max(2 * round(size[axis] * share / 2), 2)) < size[axis] and shape != 1:
        corner[axis], size[axis] = (size[axis] - fitted) // 4 * 2, fitted
    luma, shifts = np.array(corner + size), np.array(2 * target.pixel_format.subsampling)
    return np.array([luma, (luma + shifts) >> shifts], np.int32)


def _planes_of(buffer: cl.Buffer, layout: FrameLayout) -> _Planes:
    """Those of RGB are green, blue and red, as in an RGB stream."""
    width, area = layout.width, layout.width * layout.height
    known = (buffer, width, layout.height, layout.subsampling, layout.depth)
    if layout.format in YUV_FORMATS:
        rows, columns = layout.plane_shapes[1][:2]
        if layout.format == "nv12":
            return _Planes(*known, (0, area, area + 1), (width, *[2 * columns] * 2), (1, 2, 2))
        chroma = (area, area + rows * columns)[:: -1 if layout.format == "yv12" else 1]
        return _Planes(*known, (0, *chroma), (width, columns, columns))
    channels = CHANNELS[layout.format]
    apart, step = (area, 1) if layout.is_planar else (1, channels)
    start = tuple(apart * layout.format.index(each) if channels > 1 else 0 for each in "gbr")
    return _Planes(*known, start, (width * step,) * const.PLANES, (step,) * const.PLANES)
