"""What passes between the planner and the stages: plain data in both directions."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from vp9gpu._vp9.frame_header import FrameHeader

MOVED, INTRA, BEST = range(3)


@dataclass(slots=True)
class Difficulty:
    """The proposal search's sums of absolute luma differences, as `ProposalSums` names them."""

    by_superblock: NDArray[np.uint32]
    """[superblock][MOVED, INTRA, BEST]"""
    moved: int
    intra: int
    best: int


@dataclass(slots=True)
class Role:
    """A frame's place in the stream."""

    is_key: bool
    is_anchor: bool
    """Anchors get a finer quantiser, and later frames lean on them."""
    temporal_layer: int
    reference_slots: tuple[int, ...]
    reference_mask: int
    """Bit REF_* is set for each kind of prediction that blocks may use."""
    carried: tuple[int, ...]
    refreshed_slot: int


@dataclass(slots=True)
class FramePlan:
    """Everything that the stages need to code one frame."""

    role: Role
    header: FrameHeader
    steps: tuple[float, ...]
    """For each segment, the quantiser step that its lambda follows."""
    classes: NDArray[np.uint8] | None
    """Each superblock's segment; None is all 0."""
    rates: NDArray[np.uint8]
    """The bytes of a `Rates` record. NumPy is slow to lend those of a structured array."""
    has_intra: bool
    previous_mvs: bool
    static_threshold: int
