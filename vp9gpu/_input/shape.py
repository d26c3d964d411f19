"""From decoded pictures to what a player shows: cropped, upright, and of their own shape."""

from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

import av
import numpy as np

from vp9gpu._frames.layout import Picture
from vp9gpu._frames.samples import Samples
from vp9gpu._input.pixels import Plane
from vp9gpu._input.side_data import side_data_of

# Such as 854x480 and 1920x1080, or 1920x1088. Bars would be slivers.
_SAME_SHAPE = 0.02
_TURNED = {"422": "440", "440": "422"}
_FLIPS = ("vflip", "hflip")


class Crop(NamedTuple):
    """What the container hides at each edge, in pixels."""

    left: int = 0
    top: int = 0
    right: int = 0
    bottom: int = 0


class Framing:
    """How one frame is shown. `width`, `height` and `pixel_aspect` are those of the result."""

    def __init__(self, frame: av.VideoFrame, crop: Crop, pixel_aspect: Fraction) -> None:
        self._source = (frame.width, frame.height, frame.rotation, pixel_aspect)
        width, height = frame.width - crop.left - crop.right, frame.height - crop.top - crop.bottom
        if min(width, height) < 1:
            crop, width, height = Crop(), frame.width, frame.height
        self._window = (crop.top, crop.left, height, width)
        side_data = side_data_of(frame).get("DISPLAYMATRIX")
        matrix = np.eye(3) if side_data is None else np.frombuffer(side_data, np.int32)
        # A sample at (x, y) is shown at (a x + c y, b x + d y).
        a, b, _, c, d = (int(term) for term in matrix.flat[:5])
        self._swaps_axes = abs(b) > abs(a)
        across, down = (c, b) if self._swaps_axes else (a, d)
        self._steps = (-1 if down < 0 else 1, -1 if across < 0 else 1)
        self.is_turned = self._swaps_axes or self._steps != (1, 1)
        if self._swaps_axes:
            width, height, pixel_aspect = height, width, 1 / pixel_aspect
        self.width, self.height, self.pixel_aspect = width, height, pixel_aspect
        self.shape = float(width * pixel_aspect / height)

    def holds_for(self, frame: av.VideoFrame, pixel_aspect: Fraction) -> bool:
        """A codec that states a turn may do so on its key frames only."""
        rotation = frame.rotation or (0 if frame.key_frame else self._source[2])
        return (frame.width, frame.height, rotation, pixel_aspect) == self._source

    def shape_against(self, other: "Framing") -> float:
        """Above 1 if this one is wider."""
        ratio = self.shape / other.shape
        return 1 if abs(ratio - 1) <= _SAME_SHAPE else ratio

    def filters(self) -> str:
        """FFmpeg's filters that do what `picture` does."""
        top, left, height, width = self._window
        chain = [f"crop={width}:{height}:{left}:{top}:exact=1"]
        chain += ["transpose=cclock_flip"] * self._swaps_axes
        chain += [name for name, step in zip(_FLIPS, self._steps, strict=True) if step < 0]
        chain += [f"setsar={self.pixel_aspect}:max=65535", "sidedata=delete:DISPLAYMATRIX"]
        return ",".join(chain)

    def plane(self, plane: Plane, subsampling: tuple[int, int] = (0, 0)) -> Plane:
        shifts = subsampling[::-1]
        top, left = (edge >> shift for edge, shift in zip(self._window[:2], shifts, strict=True))
        height, width = (-(-n >> shift) for n, shift in zip(self._window[2:], shifts, strict=True))
        cropped = plane[top : top + height, left : left + width]
        turned = cropped.swapaxes(0, 1) if self._swaps_axes else cropped
        return turned[:: self._steps[0], :: self._steps[1]]

    def picture(self, picture: Picture) -> Picture:
        layout, (first, *others) = picture
        arrays = [self.plane(first), *(self.plane(each, layout.subsampling) for each in others)]
        format = f"i{self.samples(layout.samples).kind}" if layout.samples.is_yuv else layout.format
        return Picture(replace(layout, format=format, width=self.width, height=self.height), arrays)

    def samples(self, samples: Samples) -> Samples:
        kind = _TURNED.get(samples.kind, samples.kind) if self._swaps_axes else samples.kind
        return Samples(kind, samples.depth)
