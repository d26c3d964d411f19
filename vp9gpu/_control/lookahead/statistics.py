"""What rate control is told of a window's frames."""

from collections.abc import Sequence

import numpy as np

from vp9gpu._control.lookahead.frame_plans import STEP_OCTAVES, step_ratios
from vp9gpu._control.lookahead.groups import SeenFrame
from vp9gpu._control.lookahead.plan import ByHeight, GroupFrame
from vp9gpu._control.lookahead.summaries import Summaries
from vp9gpu._control.rate.coefficient_model import (
    ANCHOR,
    INNER,
    KEY,
    LEAF,
    RATIO_ONE,
    STATISTICS,
    Statistics,
)

_KINDS = ByHeight(key=KEY, anchor=ANCHOR, inner=(LEAF, INNER))


class WindowStatistics:
    """A frame is entered once. After that only its importance changes, and with it its ratio."""

    def __init__(self) -> None:
        self._rows = np.empty(0, STATISTICS)
        self._step_octaves = np.empty(0)

    def update(
        self, frames: Sequence[GroupFrame], seen: dict[int, SeenFrame], summaries: Summaries
    ) -> Statistics:
        """`frames` are all of the window's, in coding order."""
        if new := frames[len(self._rows) :]:
            rows = np.empty(len(new), STATISTICS)
            sources = [seen[frame.spec.display_index] for frame in new]
            rows["kind"] = list(map(_KINDS.of, new))
            rows["seconds"] = [source.seconds for source in sources]
            rows["detail"] = [source.difficulty.intra for source in sources]
            rows["coefficients"] = summaries.coefficients(new)
            self._rows = np.concatenate((self._rows, rows))
            self._step_octaves = np.append(self._step_octaves, list(map(STEP_OCTAVES.of, new)))
        ratios = step_ratios(self._step_octaves, summaries.mean_octaves(frames))
        statistics = self._rows.copy()
        statistics["ratio"] = np.maximum(np.rint(RATIO_ONE * ratios), 1)
        return statistics

    def remove_first(self, count: int) -> None:
        self._rows, self._step_octaves = self._rows[count:], self._step_octaves[count:]

    def clear(self) -> None:
        self.remove_first(len(self._rows))
