"""The layouts in which frames arrive."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vp9gpu._config import MAX_SIZE
from vp9gpu._errors import InputError
from vp9gpu._frames.samples import FLOAT_DEPTH, Hdr, Samples
from vp9gpu._vp9.pixel_format import SUBSAMPLINGS, PixelFormat

UINT8, UINT16 = np.dtype(np.uint8), np.dtype(np.uint16)
YUV_FORMATS = ("i420", "yv12", "nv12", "i422", "i440", "i444")
# Formats with one plane, and the channels of a pixel. "grey" is an RGB picture with three equal
# channels, while "alpha" reaches the luma plane unchanged whatever the colour range.
CHANNELS = {"rgb": 3, "bgr": 3, "rgba": 4, "bgra": 4, "grey": 1, "alpha": 1}
RGB_FORMATS = ("rgb", "bgr", "rgba", "bgra")
FORMATS = (*YUV_FORMATS, *CHANNELS)


@dataclass(frozen=True)
class FrameLayout:
    """A frame with no gaps between its rows or planes.

    Chroma planes round an odd size up.
    """

    format: str
    width: int
    height: int
    shape: float = 1
    """Its width over its height as shown, against the stream's. Any but 1 is fitted with bars."""
    dtype: np.dtype[Any] = UINT8
    """Any but YUV may have floats from 0 to 1."""
    is_planar: bool = False
    """Whether RGB has a plane for each channel."""
    depth: int = 8
    """The bits in use, if the samples are uint16."""
    hdr: Hdr | None = None
    """If the frame is to be tone-mapped."""
    is_cosited: bool = False
    """Whether a chroma sample lies on the left of its two luma columns, and not between them."""

    def __post_init__(self) -> None:
        if self.format not in FORMATS:
            allowed = ", ".join(name for name in FORMATS if name != "alpha")  # That is internal.
            raise InputError(f"format is {self.format!r}, but must be one of {allowed}")
        if not (1 <= self.width <= MAX_SIZE and 1 <= self.height <= MAX_SIZE):
            raise InputError(
                f"the frame size is {self.width}x{self.height}, "
                f"but must be from 1x1 to {MAX_SIZE}x{MAX_SIZE}"
            )

    @cached_property
    def samples(self) -> Samples:
        depth = self.depth if self.dtype.kind == "u" else FLOAT_DEPTH
        if self.format in YUV_FORMATS:
            return Samples(self.format[1:] if self.format[0] == "i" else "420", depth)
        return Samples("rgb" if self.format in RGB_FORMATS else "grey", depth)

    @property
    def subsampling(self) -> tuple[int, int]:
        return SUBSAMPLINGS.get(self.samples.kind, (0, 0))

    @cached_property
    def plane_shapes(self) -> tuple[tuple[int, ...], ...]:
        """The array shape of each plane, in the order of memory."""
        full = (self.height, self.width)
        chroma = PixelFormat(8, *self.subsampling).plane_shape(1, self.width, self.height)
        if self.format == "nv12":
            return full, (*chroma, 2)
        if self.format in YUV_FORMATS:
            return full, chroma, chroma
        channels = CHANNELS[self.format]
        return (full,) * channels if channels == 1 or self.is_planar else ((*full, channels),)

    @cached_property
    def nbytes(self) -> int:
        return self.dtype.itemsize * sum(map(prod, self.plane_shapes))

    def planes(self, data: NDArray[np.uint8]) -> tuple[NDArray[Any], ...]:
        """Views of the planes of the flat array `data`, in the order of memory."""
        views = []
        start = 0
        data = data.view(self.dtype)
        for shape in self.plane_shapes:
            end = start + prod(shape)
            views.append(data[start:end].reshape(shape))
            start = end
        return tuple(views)


class Picture(NamedTuple):
    """A frame's layout, and arrays that fill that layout when laid end to end."""

    layout: FrameLayout
    arrays: Sequence[NDArray[Any]]
