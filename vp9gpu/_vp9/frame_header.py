"""What the bitstream writer is told about a frame, apart from its blocks."""

from dataclasses import dataclass


@dataclass
class FrameHeader:
    """Its fields are copied by name into the C struct `FrameHeader`."""

    is_key: bool
    qindex: int
    """0 is lossless."""
    filter_level: int
    sharpness: int = 0
    reference_slots: tuple[int, ...] = (0, 1, 2)
    """Of LAST, GOLDEN and ALTREF."""
    refresh_mask: int = 1
    """A key frame refreshes every slot."""
    altref_sign_bias: bool = False
    """Compound prediction needs it, and `error_resilient` rules it out."""
    context: int = 0
    error_resilient: bool = False
    frame_parallel: bool = False
    segment_qindex: tuple[int, ...] = ()
    """Absolute, 1 to 255. Empty turns segmentation off."""
    color_space: int = 0
    """7 is RGB, which must be 4:4:4 and always has the full range."""
    full_range: bool = False
    is_shown: bool = True
    """Key frames must be. The frame coded after a hidden one has no previous-frame vectors."""
