"""How much of everything a superblock has in a pixel format."""

import functools
from typing import NamedTuple

import numpy as np

from vp9gpu._vp9.pixel_format import PixelFormat
from vp9gpu._vp9.records import const, field_offset, record_dtype

_CELL_SAMPLES = 16
_EOB = np.dtype(np.uint16)


class SuperblockCounts(NamedTuple):
    """Kernels get these as constants, under the same names in capitals."""

    chroma_areas: int
    """In one plane, and so for the cells."""
    sb_chroma_cells: int
    areas_per_sb: int
    sb_cells: int
    sb_samples: int
    sb_edges_8x8: int
    """Records of cl/dsp/edge_widths.h."""
    filter_tasks: int
    """The loop filter takes each plane as one, but both of 4:2:0's chroma planes together."""
    superblock_bytes: int
    """Of a `Superblock` record, which ends with its last cell."""


@functools.cache
def superblock_counts(pixel_format: PixelFormat) -> SuperblockCounts:
    shift = sum(pixel_format.subsampling)
    chroma_areas = const.LUMA_AREAS >> shift
    areas = const.LUMA_AREAS + 2 * chroma_areas
    cells = areas * const.CELLS_PER_AREA
    return SuperblockCounts(
        chroma_areas=chroma_areas,
        sb_chroma_cells=const.SB_LUMA_CELLS >> shift,
        areas_per_sb=areas,
        sb_cells=cells,
        sb_samples=cells * _CELL_SAMPLES,
        sb_edges_8x8=const.UNITS_PER_SB + (const.UNITS_PER_SB >> shift),
        filter_tasks=2 if chroma_areas == 1 else const.PLANES,
        superblock_bytes=field_offset("Superblock", "eobs") + cells * _EOB.itemsize,
    )


@functools.cache
def superblock_dtype(pixel_format: PixelFormat) -> np.dtype[np.void]:
    """A `Superblock` as it lies in a sub-frame."""
    whole = record_dtype("Superblock")
    fields = {name: whole[name] for name in whole.names or ()}
    fields["eobs"] = np.dtype((_EOB, superblock_counts(pixel_format).sb_cells))
    return np.dtype(list(fields.items()))
