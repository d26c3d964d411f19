"""Recognising the frames that callers pass, without copying them."""

import functools
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vp9gpu._config import Config
from vp9gpu._errors import InputError
from vp9gpu._frames import pillow
from vp9gpu._frames.av_frames import av_picture, is_av_frame, samples_of
from vp9gpu._frames.layout import CHANNELS, UINT8, UINT16, YUV_FORMATS, FrameLayout, Picture
from vp9gpu._frames.samples import Samples, check_depth, stated_hdr, uint16_depth
from vp9gpu._frames.tensors import BFLOAT16, as_array

Plane = NDArray[Any]

_layout = functools.lru_cache(maxsize=64)(FrameLayout)
_changed = functools.lru_cache(maxsize=64)(replace)
_GUESSES = ("i420", "rgb", "rgba", "grey")
_PLANAR = ("i420", "i422", "i440", "i444")
_REVERSED = {"rgb": "bgr", "bgr": "rgb"}
_PLANAR_GBR = {f"gbrp{bits or ''}": ("i444", bits) for bits in (None, 9, 10, 12, 14, 16)}
_FFMPEG_NAMES = {
    **{"rgb24": ("rgb", None), "bgr24": ("bgr", None), "gray8": ("grey", None)},
    **{"rgb48": ("rgb", 16), "bgr48": ("bgr", 16), "rgba64": ("rgba", 16), "bgra64": ("bgra", 16)},
    **{f"yuvj{name[1:]}p": (name, None) for name in _PLANAR},
    **_PLANAR_GBR,
}
_FFMPEG_PLANAR = re.compile(r"(?:yuv(420|422|440|444)p|gray)(9|10|12|14|16)?")
_CHANNEL_COUNTS = frozenset(CHANNELS.values())
_DTYPES = (UINT8, UINT16, np.dtype(np.float32), np.dtype(np.float16), BFLOAT16)


def _named(format: object) -> tuple[str | None, int | None]:
    """Our name for it, or for a format of the same shape, and the depth that FFmpeg's states."""
    if format is None:
        return None, None
    if not isinstance(format, str):
        raise InputError(f"format is {format!r}, but must be a name such as 'rgb' or 'i420'")
    if match := _FFMPEG_PLANAR.fullmatch(name := format.removesuffix("le")):
        return f"i{match[1]}" if match[1] else "grey", int(match[2]) if match[2] else None
    return _FFMPEG_NAMES.get(name, (format, None))


def on_host(frame: object, format: str | None) -> Any:
    """A PyAV frame as it is, and any other as an array or a list of planes."""
    format, _ = _named(format)
    if isinstance(frame, tuple | list):
        return [_samples(plane) for plane in frame]
    return frame if is_av_frame(frame) else _samples(pillow.readable(frame, format))


def _is_planar_gbr(format: str | None) -> bool:
    return isinstance(format, str) and format.removesuffix("le") in _PLANAR_GBR


def size_of(frame: Any, format: str | None, channels_first: bool | None) -> tuple[int, int] | None:
    """The width and height of a frame that is on the host, if its shape tells them."""
    if is_av_frame(frame):
        return frame.width, frame.height
    is_planes = isinstance(frame, list) and len(frame) > 0
    shape = np.shape(frame[0] if is_planes else frame)
    if len(shape) == 2:
        format, _ = _named(format)
        if format is None or format not in YUV_FORMATS or is_planes:
            return shape[1], shape[0]
        return shape[1], shape[0] * 4 // _layout(format, 2, 2).nbytes
    if shape[:1] == (3,) and _is_planar_gbr(format):
        channels_first = True
    if len(shape) == 3 and shape[2] in _CHANNEL_COUNTS and not channels_first:
        return shape[1], shape[0]
    if len(shape) == 3 and shape[0] in _CHANNEL_COUNTS and channels_first in (None, True):
        return shape[2], shape[1]
    return None


def recognise(
    frame: object,
    format: str | None,
    config: Config,
    channels_first: bool | None = None,
    *,
    checks_depth: bool = True,
) -> Picture:
    """Without `checks_depth`, whoever copies the picture must check it for `depth_to_check`."""
    name, depth = _named(format)
    if is_av_frame(frame):
        return av_picture(frame, name, config)
    if format and _is_planar_gbr(format):
        layout, arrays = _planar_gbr(frame, format, depth, config)
    else:
        layout, arrays = _read(frame, name, depth, config, channels_first)
    if format and format.startswith("yuvj"):
        _check_full_range(format, config)
    if layout.dtype == UINT16:
        depth = depth or uint16_depth(config, is_yuv=layout.samples.is_yuv)
        if checks_depth or depth == 8:
            check_depth(arrays, depth)
        if depth == 8:
            arrays = [array.astype(UINT8) for array in arrays]
        layout = _changed(layout, dtype=arrays[0].dtype, depth=depth)
    elif depth:
        raise InputError(f"the frame has dtype {layout.dtype}, but must be uint16 for {depth} bits")
    if config.color_space == "srgb" and layout.subsampling != (0, 0):
        raise InputError(f"the frame is {layout.format}, but an RGB stream needs RGB or grey")
    if config.input_transfer:
        layout = _changed(layout, hdr=stated_hdr(layout.samples, config))
    return Picture(layout, arrays)


def depth_to_check(frame: object, layout: FrameLayout) -> int | None:
    """The bits that a recognised frame's samples must fit, if they could have more."""
    return layout.depth if 8 < layout.depth < 16 and not is_av_frame(frame) else None


def own_samples(frame: object, layout: FrameLayout, config: Config) -> Samples:
    """Those of a frame that was recognised, before FFmpeg converted any."""
    return samples_of(frame, config) if is_av_frame(frame) else layout.samples


def _read(
    frame: object,
    format: str | None,
    depth: int | None,
    config: Config,
    channels_first: bool | None,
) -> Picture:
    if isinstance(frame, tuple | list):
        return _separate([_samples(plane) for plane in frame], format, config)
    array = _samples(pillow.readable(frame, format))
    if depth and array.dtype == UINT8 and array.ndim == 1 and array.size % 2 == 0:
        array = np.ascontiguousarray(array).view(UINT16)
    return _single(array, format, config, channels_first)


def _planar_gbr(frame: object, format: str, depth: int | None, config: Config) -> Picture:
    """Channels last are refused: that is how PyAV gives such a frame, but as R, G and B."""
    shape = (3, config.height, config.width)
    try:
        layout, arrays = _read(frame, "i444", depth, config, channels_first=True)
    except InputError as error:
        raise InputError(
            f"as {format}, the frame must be planes of G, B and R in uint8 or uint16: a tuple, "
            f"flat, or of shape {shape}. An array from PyAV's to_ndarray has the format 'rgb'"
        ) from error
    green, blue, red = arrays if len(arrays) == 3 else arrays[0].reshape(shape)
    return Picture(_changed(layout, format="rgb", is_planar=True), (red, green, blue))


def _check_full_range(format: str, config: Config) -> None:
    """The YUV of an array is coded as it is, so the stream must state its range."""
    if config.color_space == "srgb":
        raise InputError(f"the frame is {format}, but an RGB stream needs RGB or grey")
    if config.color_range != "full":
        raise InputError(f"the frame is {format}, which has full range: set color_range='full'")


def _single(
    array: Plane, format: str | None, config: Config, channels_first: bool | None
) -> Picture:
    names: tuple[str, ...] = _GUESSES if format is None else (format,)
    if array.dtype.kind != "u":
        names = tuple(name for name in names if name not in YUV_FORMATS)
        if not names:
            raise _float_yuv(format)
    readings = [] if channels_first and array.ndim == 3 else [array]
    if array.ndim == 3 and channels_first in (None, True):
        readings.append(array.transpose(1, 2, 0))
    for reading in readings:
        for name in names:
            layout = _layout(name, config.width, config.height)
            if reading.shape in _packed_shapes(layout):
                return _packed(reading, layout)
    raise InputError(
        f"the frame has shape {array.shape}, but {_expectation(names, config, channels_first)}"
    )


def _samples(value: Any) -> Plane:
    if type(value) is np.ndarray and (value.dtype is UINT8 or value.dtype is UINT16):
        return value
    if isinstance(value, bytes):
        return np.frombuffer(value, np.uint8)
    array = as_array(value, "the frame")
    if array.dtype in _DTYPES:
        return array
    if array.dtype == UINT16.newbyteorder():
        return array.astype(UINT16)
    if array.dtype.kind == "f":  # Not every device has doubles.
        with np.errstate(over="ignore"):
            return array.astype(np.float32)
    if array.dtype.kind not in "biu":
        raise InputError(
            f"the frame holds a {type(value).__name__}, but must be a uint8 array or one of "
            "floats, a tuple of planes, bytes or a PyAV frame"
        )
    raise InputError(
        f"the frame has dtype {array.dtype}, but must be uint8, from 0 to 255, "
        "uint16, or floats from 0 to 1"
    )


def _float_yuv(format: str | None) -> InputError:
    return InputError(f"the frame holds floats, but as {format} it must be uint8 or uint16")


def _separate(planes: list[Plane], format: str | None, config: Config) -> Picture:
    names = (format,) if format else ("nv12",) if len(planes) == 2 else _PLANAR
    shapes = tuple([plane.shape for plane in planes])
    for name in names:
        expected = _layout(name, config.width, config.height).plane_shapes
        if shapes == expected or (
            name == "nv12" and shapes == (expected[0], (expected[1][0], 2 * expected[1][1]))
        ):
            dtype = planes[0].dtype
            for plane in planes:
                if plane.dtype.kind != "u":
                    raise _float_yuv(f"planes of {name}")
                if plane.dtype != dtype:
                    raise InputError(f"the frame has planes of {dtype} and of {plane.dtype}")
            return Picture(_layout(name, config.width, config.height, 1, dtype), planes)
    layout = _layout(names[0], config.width, config.height)
    found = f"shapes {shapes}" if len(planes) <= 4 else f"{len(planes)} items"
    raise InputError(
        f"the frame is a sequence with {found}, but the planes of "
        f"{config.width}x{config.height} {layout.format} have shapes {layout.plane_shapes}"
    )


@functools.lru_cache(maxsize=64)
def _packed_shapes(layout: FrameLayout) -> tuple[tuple[int, ...], ...]:
    """The shapes of a single array that holds the whole frame, the usual one first."""
    height, width, flat = layout.height, layout.width, (layout.nbytes,)
    if layout.format == "i444":
        return (height, width, 3), (3 * height, width), flat
    if layout.format in YUV_FORMATS:
        return (flat,) if height % 2 or width % 2 else ((layout.nbytes // width, width), flat)
    if layout.format == "grey":
        return (height, width), (height, width, 1), flat
    if layout.format == "alpha":
        return (height, width), (height, width, 4), flat
    return layout.plane_shapes[0], flat


def _packed(array: Plane, layout: FrameLayout) -> Picture:
    """The array has its channels last. The layout follows its memory, which is copied by rows."""
    format, is_planar = layout.format, False
    if array.ndim == 3:
        if format == "i444":
            layout = _layout(format, layout.width, layout.height, 1, array.dtype)
            return Picture(layout, tuple(array.transpose(2, 0, 1)))
        if CHANNELS[format] == 1:
            array = array[..., -1]
        elif abs(array.strides[2]) > abs(array.strides[1]):
            is_planar = True
        elif array.strides[2] == -array.itemsize and format in _REVERSED:
            format, array = _REVERSED[format], array[..., ::-1]
    layout = _layout(format, layout.width, layout.height, 1, array.dtype, is_planar)
    return Picture(layout, tuple(array.transpose(2, 0, 1)) if is_planar else (array,))


def _expectation(names: Sequence[str], config: Config, channels_first: bool | None) -> str:
    options = []
    for name in names:
        shape = _packed_shapes(_layout(name, config.width, config.height))[0]
        if len(shape) == 3 and channels_first:
            shape = (shape[2], *shape[:2])
        options.append(f"{shape} for {name}")
    either = ", with channels last or first" if channels_first is None and "rgb" in names else ""
    return f"{config.width}x{config.height} needs " + " or ".join(options) + either
