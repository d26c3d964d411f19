"""Tells screen content by its lack of noise: whole-sample motion matches much of it exactly."""

from collections.abc import Sequence

import numpy as np

from vp9gpu._control.plan import Difficulty

_EXACT_RATIO = 256  # of a superblock's detail to what motion leaves of it
_EXACT_SHARE = 0.4  # of the picture's detail
_FRAMES = 3  # in a row, since a camera's frames may come twice or three times


def is_screen_content(difficulties: Sequence[Difficulty]) -> bool:
    """Judges consecutive frames by the last few."""
    return all(map(_is_noiseless, difficulties[-_FRAMES:]))


def _is_noiseless(difficulty: Difficulty) -> bool:
    detail, moved = (difficulty.by_superblock[name].astype(np.int64) for name in ("intra", "moved"))
    return int(detail[_EXACT_RATIO * moved <= detail].sum()) > _EXACT_SHARE * difficulty.intra
