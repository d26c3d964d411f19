"""The order in which superblocks and areas are handed to work-groups (cl/base/schedule.h)."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vp9gpu._vp9.geometry import Geometry
from vp9gpu._vp9.pixel_format import PixelFormat
from vp9gpu._vp9.records import const


class Coverage(NamedTuple):
    """The superblocks that launches cover. A frame may have fewer either way."""

    sbs_wide: int
    sbs_high: int
    log2_tile_columns: int | None
    """None if the frames' tile columns start in different places."""

    @classmethod
    def of(cls, geometry: Geometry) -> "Coverage":
        return cls(geometry.sbs_wide, geometry.sbs_high, geometry.log2_tile_columns)

    @property
    def sbs(self) -> int:
        return self.sbs_wide * self.sbs_high

    def union(self, other: "Coverage") -> "Coverage":
        log2 = self.log2_tile_columns
        is_alike = log2 == other.log2_tile_columns and (not log2 or self.sbs_wide == other.sbs_wide)
        wide, high = max(self.sbs_wide, other.sbs_wide), max(self.sbs_high, other.sbs_high)
        return Coverage(wide, high, log2 if is_alike else None)


@dataclass(frozen=True)
class Schedule:
    order: NDArray[np.int32]
    steps: list[tuple[int, int]]
    """The start in `order`, and the length, of each run of tasks that may go at once."""


def _schedule(tasks: NDArray[np.int64], step_of_task: NDArray[np.int64]) -> Schedule:
    counts = np.unique(step_of_task, return_counts=True)[1]
    starts = np.cumsum(counts) - counts
    order = tasks[np.argsort(step_of_task, kind="stable")].astype(np.int32)
    return Schedule(order, list(zip(starts.tolist(), counts.tolist(), strict=True)))


def _superblocks(coverage: Coverage) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Each one's number in a schedule, and its anti-diagonal within its tile column."""
    rows, columns = np.divmod(np.arange(coverage.sbs), coverage.sbs_wide)
    log2 = coverage.log2_tile_columns or 0
    starts = np.arange(1 << log2) * coverage.sbs_wide >> log2
    within = columns - starts[np.searchsorted(starts, columns, side="right") - 1]
    return rows * const.MAX_SBS_WIDE + columns, within + rows


def decision_schedule(coverage: Coverage, phases: int) -> Schedule:
    """Superblocks by phase, as `phase_among` has it."""
    numbers, diagonals = _superblocks(coverage)
    schedule = _schedule(numbers, diagonals % phases)
    if coverage.log2_tile_columns is None:
        return Schedule(schedule.order, [(0, coverage.sbs)] * len(schedule.steps))
    return schedule


def intra_schedule(coverage: Coverage, pixel_format: PixelFormat) -> Schedule:
    """Areas by anti-diagonal; planes and tile columns go side by side. The order for one tile
    column holds for any."""
    numbers, diagonals = _superblocks(coverage)
    shapes = (pixel_format.plane_shape(plane, 2, 2) for plane in range(const.PLANES))
    own = np.array([y + x for shape in shapes for y, x in np.ndindex(shape)])
    areas = len(own) * numbers[:, None] + np.arange(len(own))
    return _schedule(areas.ravel(), (2 * diagonals[:, None] + own).ravel())


def filter_steps(coverage: Coverage) -> list[tuple[int, int, int]]:
    """For each launch of `loop_filter_step`: its step, its first row, and how many rows."""
    steps = []
    for step in range(coverage.sbs_wide + coverage.sbs_high):
        first = max(step - coverage.sbs_wide, 0)
        steps.append((step, first, min(step + 1, coverage.sbs_high) - first))
    return steps
