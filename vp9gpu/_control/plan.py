"""What passes between the planners and the stages: plain data in both directions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vp9gpu._control.presets import Preset
from vp9gpu._vp9.frame_header import FrameHeader
from vp9gpu._vp9.records import record_dtype

Rates = memoryview
"""The bytes of a `Rates` record."""


@dataclass(slots=True)
class Difficulty:
    """A motion search's sums of absolute luma differences, as `ProposalSums` names them."""

    sums: bytes
    """A `ProposalSums` record for each superblock."""
    moved: int
    intra: int
    best: int

    @property
    def by_superblock(self) -> NDArray[np.void]:
        return np.frombuffer(self.sums, record_dtype("ProposalSums"))

    @property
    def intra_gain(self) -> float:
        """The share of `moved` that flat blocks would save. It is under 1."""
        return (self.moved - self.best) / (self.moved + 1)


class Reference(NamedTuple):
    """A coded frame, as a later one sees it."""

    slot: int
    coding_index: int
    distance: int
    """Its display index less the later frame's: negative in the past."""


@dataclass(slots=True)
class FrameSpec:
    """A frame's place in the stream."""

    display_index: int
    """Counts the frames given to the stream, dropped ones too."""
    coding_index: int
    """Counts the frames coded, hidden ones too."""
    is_key: bool
    is_shown: bool
    level: int
    """0 for key frames and anchors, and higher the less that other frames lean on it."""
    temporal_layer: int
    references: tuple[Reference, ...]
    """LAST, GOLDEN and ALTREF; none for a key frame."""
    reference_mask: int
    """Bit REF_* is set for each kind of prediction that blocks may use."""
    refresh_mask: int
    """A bit for each slot that takes this frame."""

    @property
    def is_anchor(self) -> bool:
        return self.level == 0


class Quantizer(NamedTuple):
    """Several may share a segment, since lambda costs no bits to signal."""

    segment: int
    step: float
    """That lambda follows."""


@dataclass(slots=True)
class FramePlan:
    """Everything that the stages need to code one frame."""

    spec: FrameSpec
    header: FrameHeader
    preset: Preset
    quantizers: Sequence[Quantizer]
    quantizer_map: NDArray[np.uint8] | None
    """Each superblock's index into `quantizers`; None is all 0."""
    rates: Rates | None
    """None stands for those of the format's default probabilities."""
    has_intra: bool
    use_prev_frame_mvs: bool
    previous_references: tuple[int, ...]
    """For each reference, which of the previous frame's held the same picture, or NOT_SEARCHED."""
    static_threshold: int
    scales_proposals: bool = False
    """Whether a proposal that spans another distance than a reference is scaled to it."""
