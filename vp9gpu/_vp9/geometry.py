"""The sizes that follow from a picture's width and height."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vp9gpu._vp9.pixel_format import PixelFormat
from vp9gpu._vp9.records import const, record_dtype
from vp9gpu._vp9.superblock import SuperblockCounts, superblock_counts

MAX_TILE_SBS = 64
MIN_TILE_SBS = 4


def _ceil_div(value: int, divisor: int) -> int:
    return -(-value // divisor)


@dataclass(frozen=True)
class Geometry:
    """A picture's grid, tiles and layout in device memory.

    Y is on top. Below it, U and V lie side by side if they are half as wide, and else U over V.
    """

    width: int
    height: int
    wanted_log2_tile_columns: int = 6
    pixel_format: PixelFormat = field(default_factory=PixelFormat)

    @cached_property
    def units_wide(self) -> int:
        return _ceil_div(self.width, const.UNIT_SIZE)

    @cached_property
    def units_high(self) -> int:
        return _ceil_div(self.height, const.UNIT_SIZE)

    @cached_property
    def sbs_wide(self) -> int:
        return _ceil_div(self.width, const.SB_SIZE)

    @cached_property
    def sbs_high(self) -> int:
        return _ceil_div(self.height, const.SB_SIZE)

    @cached_property
    def sbs(self) -> int:
        return self.sbs_wide * self.sbs_high

    @cached_property
    def per_superblock(self) -> SuperblockCounts:
        return superblock_counts(self.pixel_format)

    @cached_property
    def log2_tile_columns(self) -> int:
        """The wanted value, clamped to what the format allows at this width."""
        least = (_ceil_div(self.sbs_wide, MAX_TILE_SBS) - 1).bit_length()
        most = max((self.sbs_wide // MIN_TILE_SBS).bit_length() - 1, 0)
        return max(least, min(self.wanted_log2_tile_columns, most))

    @cached_property
    def stride(self) -> int:
        return int(self.sbs_wide * const.SB_SIZE + 4 * const.PICTURE_BORDER)

    @cached_property
    def rows(self) -> int:
        return self.origin_row[2] - const.PICTURE_BORDER + self._chroma_rows

    @cached_property
    def _chroma_rows(self) -> int:
        """Of one plane, with its borders."""
        rows = self.sbs_high * const.SB_SIZE >> self.pixel_format.subsampling_y
        return rows + 2 * const.PICTURE_BORDER

    @cached_property
    def origin_column(self) -> tuple[int, int, int]:
        border = const.PICTURE_BORDER
        if not self.pixel_format.subsampling_x:
            return 2 * border, 2 * border, 2 * border
        return 2 * border, border, self.stride // 2 + border

    @cached_property
    def origin_row(self) -> tuple[int, int, int]:
        u = self.sbs_high * const.SB_SIZE + 3 * const.PICTURE_BORDER
        v = u if self.pixel_format.subsampling_x else u + self._chroma_rows
        return const.PICTURE_BORDER, u, v

    @cached_property
    def origins(self) -> tuple[int, ...]:
        places = zip(self.origin_row, self.origin_column, strict=True)
        return tuple(row * self.stride + column for row, column in places)

    @cached_property
    def picture_bytes(self) -> int:
        return self.rows * self.stride * self.pixel_format.dtype.itemsize

    @cached_property
    def small_picture_bytes(self) -> int:
        """Of the shrunk copy that follows a picture, as cl/base/small_picture.h lays it out."""
        return int(self.sbs_wide * const.SMALL_SB * (self.sbs_high * const.SMALL_SB + 2))

    def plane_shape(self, plane: int) -> tuple[int, int]:
        """Rows and columns of the true picture in a plane."""
        return self.pixel_format.plane_shape(plane, self.width, self.height)

    @cached_property
    def samples(self) -> int:
        """Of the true picture, in all planes."""
        return self.pixel_format.samples(self.width, self.height)

    def planes(self, picture: NDArray[np.uint8]) -> tuple[NDArray[Any], ...]:
        """Views of the true picture in a host copy of a device picture's bytes."""
        rows = picture.view(self.pixel_format.dtype).reshape(-1, self.stride)
        views = []
        for plane, origin in enumerate(self.origins):
            top, left = divmod(origin, self.stride)
            height, width = self.plane_shape(plane)
            views.append(rows[top : top + height, left : left + width])
        return tuple(views)

    def superblock_samples(self) -> NDArray[np.int64]:
        """How many luma samples the proposal search sums in each superblock."""
        heights, widths = (
            np.minimum(_ceil_div(size, 16) * 16 - np.arange(0, size, const.SB_SIZE), const.SB_SIZE)
            for size in (self.height, self.width)
        )
        return np.outer(heights, widths).ravel().astype(np.int64)

    def sub_frames(self, count: int) -> list[range]:
        """The superblock rows of each of `count` sub-frames, or of fewer if rows run out."""
        count = min(count, self.sbs_high)
        cuts = [index * self.sbs_high // count for index in range(count + 1)]
        return [range(top, bottom) for top, bottom in pairwise(cuts)]

    def fields(self) -> dict[str, object]:
        """Of the `Geometry` record that kernels read."""
        return dict(self._fields)

    @cached_property
    def _fields(self) -> dict[str, object]:
        names = record_dtype("Geometry").names or ()
        return {name: getattr(self, "origins" if name == "origin" else name) for name in names}

    def record(self) -> NDArray[np.void]:
        return np.array(tuple(self.fields().values()), record_dtype("Geometry"))
