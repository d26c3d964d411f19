"""The order in which superblocks and areas are handed to work-groups."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from vp9gpu._vp9.geometry import Geometry
from vp9gpu._vp9.records import const


@dataclass(frozen=True)
class Schedule:
    order: NDArray[np.int32]
    steps: list[tuple[int, int]]
    """The start in `order`, and the length, of each run of tasks that may go at once."""


def _schedule(step_of_task: NDArray[np.int64]) -> Schedule:
    counts = np.unique(step_of_task, return_counts=True)[1]
    starts = np.cumsum(counts) - counts
    order = np.argsort(step_of_task, kind="stable").astype(np.int32)
    return Schedule(order, list(zip(starts.tolist(), counts.tolist(), strict=True)))


def _positions(geometry: Geometry) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Each superblock's column within its tile column, and its row."""
    rows, columns = np.divmod(np.arange(geometry.sbs), geometry.sbs_wide)
    log2 = geometry.log2_tile_columns
    starts = np.arange(1 << log2) * geometry.sbs_wide >> log2
    return columns - starts[np.searchsorted(starts, columns, side="right") - 1], rows


def decision_schedule(geometry: Geometry, phases: int) -> Schedule:
    """Superblocks by phase, as `sb_phase` of cl/analyse/decide.cl has it."""
    columns, rows = _positions(geometry)
    return _schedule((columns + rows) % phases)


def intra_schedule(geometry: Geometry) -> Schedule:
    """Areas by anti-diagonal; planes and tile columns go side by side."""
    columns, rows = _positions(geometry)
    shapes = (geometry.pixel_format.plane_shape(plane, 2, 2) for plane in range(const.PLANES))
    diagonals = np.array([y + x for shape in shapes for y, x in np.ndindex(shape)])
    return _schedule((2 * (columns + rows)[:, None] + diagonals).ravel())


def filter_steps(geometry: Geometry) -> list[tuple[int, int, int]]:
    """For each launch of `loop_filter_step`: its step, its first row, and how many rows."""
    steps = []
    for step in range(geometry.sbs_wide + geometry.sbs_high):
        first = max(step - geometry.sbs_wide, 0)
        steps.append((step, first, min(step + 1, geometry.sbs_high) - first))
    return steps
