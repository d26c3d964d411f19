"""What the analysis has found for the frames of a window. NumPy takes many frames at once."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from vp9gpu._control.lookahead.plan import GroupFrame
from vp9gpu._control.lookahead.quantizers import OCTAVE, LambdaMap, lambda_maps


class Summaries:
    def __init__(self, frames: Sequence[GroupFrame], records: NDArray[np.void]) -> None:
        """`records` has a `SuperblockSummary` for each frame and superblock."""
        self._rows = {frame: row for row, frame in enumerate(frames)}
        self._records, self._octaves = records, records["octaves"]
        self._means = self._octaves.sum(axis=1, dtype=np.int64) / (OCTAVE * records.shape[1])
        self.mean_octaves: dict[GroupFrame, float] = dict(
            zip(frames, self._means.tolist(), strict=True)
        )
        """Of each frame's importance."""

    def lambda_maps(self, frames: Sequence[GroupFrame]) -> dict[GroupFrame, LambdaMap]:
        rows = [self._rows[frame] for frame in frames]
        return dict(zip(frames, lambda_maps(self._octaves[rows], self._means[rows]), strict=True))

    def coefficients(self, frames: Sequence[GroupFrame]) -> dict[GroupFrame, tuple[int, ...]]:
        """How many of each frame's reach each threshold."""
        counts = self._records["coefficients"][[self._rows[frame] for frame in frames]]
        totals = np.einsum("fij->fj", counts.astype(np.int64)).tolist()
        return dict(zip(frames, map(tuple, totals), strict=True))
