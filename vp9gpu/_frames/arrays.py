"""Recognising the frames that callers pass, without copying them."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vp9gpu._config import Config
from vp9gpu._errors import InputError
from vp9gpu._frames import pillow
from vp9gpu._frames.av_frames import av_planes, is_av_frame
from vp9gpu._frames.layout import YUV_FORMATS, FrameLayout

Plane = NDArray[np.uint8]

_layout = functools.lru_cache(maxsize=64)(FrameLayout)
_GUESSES = ("i420", "rgb", "rgba", "grey")
_REVERSED = {"rgb": "bgr", "bgr": "rgb"}


def recognise(
    frame: object, format: str | None, config: Config
) -> tuple[FrameLayout, Sequence[Plane]]:
    """The frame's layout, and arrays that fill that layout when laid end to end."""
    if format is not None and not isinstance(format, str):
        raise InputError(f"format is {format!r}, but must be a name such as 'rgb' or 'i420'")
    format = "grey" if format == "gray" else format
    if is_av_frame(frame):
        format, frame = av_planes(frame, format, config)
    if isinstance(frame, tuple | list):
        return _separate([_samples(plane) for plane in frame], format, config)
    array = _samples(pillow.readable(frame, format))
    for name in _GUESSES if format is None else (format,):
        layout = _layout(name, config.width, config.height)
        if array.shape in _packed_shapes(layout):
            return _packed(array, layout)
    raise InputError(f"the frame has shape {array.shape}, but {_expectation(format, config)}")


def _samples(value: Any) -> Plane:
    if isinstance(value, bytes):
        return np.frombuffer(value, np.uint8)
    try:
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"the frame cannot be read as an array: {error}") from error
    if array.dtype == np.uint8:
        return array
    if array.dtype.kind not in "biuf":
        raise InputError(
            f"the frame holds a {type(value).__name__}, but must be a uint8 array, "
            "a tuple of such planes, bytes or a PyAV frame"
        )
    raise InputError(f"the frame has dtype {array.dtype}, but must be uint8, from 0 to 255")


def _separate(
    planes: list[Plane], format: str | None, config: Config
) -> tuple[FrameLayout, Sequence[Plane]]:
    layout = _layout(
        format or ("nv12" if len(planes) == 2 else "i420"), config.width, config.height
    )
    shapes = tuple(plane.shape for plane in planes)
    expected = layout.plane_shapes
    if shapes == expected:
        return layout, planes
    if layout.format == "nv12" and shapes == (expected[0], (expected[1][0], 2 * expected[1][1])):
        return layout, planes
    found = f"shapes {shapes}" if len(planes) <= 4 else f"{len(planes)} items"
    raise InputError(
        f"the frame is a sequence with {found}, but the planes of "
        f"{config.width}x{config.height} {layout.format} have shapes {expected}"
    )


@functools.lru_cache(maxsize=64)
def _packed_shapes(layout: FrameLayout) -> tuple[tuple[int, ...], ...]:
    """The shapes of a single array that holds the whole frame, the usual one first."""
    height, width, flat = layout.height, layout.width, (layout.nbytes,)
    if layout.format in YUV_FORMATS:
        return (flat,) if height % 2 or width % 2 else ((layout.nbytes // width, width), flat)
    if layout.format == "grey":
        return (height, width), (height, width, 1), flat
    if layout.format == "alpha":
        return (height, width), (height, width, 4), flat
    return layout.plane_shapes[0], flat


def _packed(array: Plane, layout: FrameLayout) -> tuple[FrameLayout, Sequence[Plane]]:
    if array.ndim == 3 and layout.format == "alpha":
        return layout, (array[..., 3],)
    if array.ndim == 3 and array.strides[2] == -1 and layout.format in _REVERSED:
        # image[..., ::-1] is copied a pixel at a time, but the image behind it a row at a time.
        return _layout(_REVERSED[layout.format], layout.width, layout.height), (array[..., ::-1],)
    return layout, (array,)


def _expectation(format: str | None, config: Config) -> str:
    options = []
    for name in _GUESSES if format is None else (format,):
        shapes = _packed_shapes(_layout(name, config.width, config.height))
        options.append(f"{shapes[0]} for {name}")
    return f"{config.width}x{config.height} needs " + " or ".join(options)
