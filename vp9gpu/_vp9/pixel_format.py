"""The depth and the subsampling of a stream's samples."""

from dataclasses import dataclass
from typing import Any

import numpy as np

BIT_DEPTHS = (8, 10, 12)
SUBSAMPLINGS = {"420": (1, 1), "422": (1, 0), "440": (0, 1), "444": (0, 0)}


@dataclass(frozen=True)
class PixelFormat:
    """RGB is 4:4:4 with the planes G, B and R. Only the frame header's colour space tells it."""

    bit_depth: int = 8
    subsampling_x: int = 1
    """log2 of the luma columns to a chroma column."""
    subsampling_y: int = 1

    def __str__(self) -> str:
        return f"{self.bit_depth}-bit {':'.join(self.chroma)}"

    @property
    def subsampling(self) -> tuple[int, int]:
        return self.subsampling_x, self.subsampling_y

    @property
    def chroma(self) -> str:
        """Its key in `SUBSAMPLINGS`."""
        return next(name for name, each in SUBSAMPLINGS.items() if each == self.subsampling)

    @property
    def profile(self) -> int:
        return 2 * (self.bit_depth > 8) + (self.subsampling != (1, 1))

    @property
    def dtype(self) -> np.dtype[Any]:
        """Of a sample. Above 8 bits, the value lies in the low ones."""
        return np.dtype(np.uint8 if self.bit_depth == 8 else np.uint16)

    @property
    def max_sample(self) -> int:
        return (1 << self.bit_depth) - 1

    def plane_shape(self, plane: int, width: int, height: int) -> tuple[int, int]:
        """Rows and columns of a plane. Chroma rounds an odd size up."""
        if plane == 0:
            return height, width
        return -(-height >> self.subsampling_y), -(-width >> self.subsampling_x)

    def samples(self, width: int, height: int) -> int:
        """In all planes."""
        rows, columns = self.plane_shape(1, width, height)
        return width * height + 2 * rows * columns


PIXEL_FORMATS = tuple(
    PixelFormat(depth, *subsampling)
    for depth in BIT_DEPTHS
    for subsampling in SUBSAMPLINGS.values()
)
