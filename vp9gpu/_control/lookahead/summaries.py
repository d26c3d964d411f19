"""What the analysis has found for the frames of a window. NumPy takes many frames at once."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from vp9gpu._control.lookahead.plan import GroupFrame
from vp9gpu._control.lookahead.quantizers import OCTAVE, LambdaMap, lambda_maps


class Summaries:
    def __init__(self, frames: Sequence[GroupFrame], records: NDArray[np.void]) -> None:
        """`records` has a `SuperblockSummary` for each frame and superblock."""
        self._rows = dict(zip(frames, range(len(frames)), strict=True))
        self._records, self._octaves = records, records["octaves"]
        self._means = self._octaves.sum(axis=1, dtype=np.int64) / (OCTAVE * records.shape[1])

    def _rows_of(self, frames: Sequence[GroupFrame]) -> NDArray[np.intp]:
        return np.fromiter(map(self._rows.__getitem__, frames), np.intp)

    def mean_octaves(self, frames: Sequence[GroupFrame]) -> NDArray[np.float64]:
        """Of each frame's importance."""
        means: NDArray[np.float64] = self._means[self._rows_of(frames)]
        return means

    def lambda_maps(self, frames: Sequence[GroupFrame]) -> dict[GroupFrame, LambdaMap]:
        rows = self._rows_of(frames)
        return dict(zip(frames, lambda_maps(self._octaves[rows], self._means[rows]), strict=True))

    def coefficients(self, frames: Sequence[GroupFrame]) -> NDArray[np.int64]:
        """How many of each frame's reach each threshold."""
        counts = self._records["coefficients"][self._rows_of(frames)]
        totals: NDArray[np.int64] = np.einsum("fij->fj", counts.astype(np.int64))
        return totals
