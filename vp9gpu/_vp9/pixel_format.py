"""The depth and the subsampling of a stream's samples."""

from dataclasses import dataclass


@dataclass(frozen=True)
class PixelFormat:
    """The kernels and the writer refuse all but the default, 8-bit 4:2:0."""

    bit_depth: int = 8
    subsampling_x: int = 1
    """log2 of the luma columns to a chroma column."""
    subsampling_y: int = 1

    def plane_shape(self, plane: int, width: int, height: int) -> tuple[int, int]:
        """Rows and columns of a plane. Chroma rounds an odd size up."""
        if plane == 0:
            return height, width
        return -(-height >> self.subsampling_y), -(-width >> self.subsampling_x)
