"""One coded frame."""

import math
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

Planes = tuple[NDArray[Any], NDArray[Any], NDArray[Any]]

_MAX_PSNR = 100.0


def decibels(squared_error: int, samples: int, peak: int) -> float:
    """The PSNR of samples from 0 to `peak`."""
    if not squared_error:
        return _MAX_PSNR
    return min(10 * math.log10(peak**2 * samples / squared_error), _MAX_PSNR)


@dataclass(frozen=True, kw_only=True)
class Packet:
    """One coded frame, and what is known about it."""

    data: bytes = field(repr=False)
    pts: int
    """In ticks of the config's timebase."""
    is_keyframe: bool
    frame_number: int
    """Counts the frames given to the encoder from 0, dropped ones too."""
    qindex: int
    """The frame's quantiser as the format has it, 0 to 255."""
    quantizer: int
    """The same on the scale of `min_q` and `max_q`."""
    temporal_layer: int
    buffer_ms: float
    """The level of the decoder's buffer after this frame. It owes one buffer at most."""
    encode_ms: float
    """From the call that gave the frame until the packet was ready."""
    squared_error: tuple[int, ...] | None = None
    """Of Y, U and V, if the config asks for `psnr`."""
    psnr: float | None = None
    """Over all three planes, in dB; 100 stands for no error."""
    reconstruction: Planes | None = field(default=None, repr=False, compare=False)
    """Y, U and V as a decoder will show them, if the config asks for `reconstruction`.
    They are uint16 above 8 bits, and G, B and R in an RGB stream."""


WithAlpha = tuple[Packet, bytes | None]
