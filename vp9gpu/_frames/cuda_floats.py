"""Rounding a video of floats where it lies, so that only bytes cross to the host."""

import math
from collections.abc import Iterator
from typing import Any

from vp9gpu._frames.notices import note_clipping
from vp9gpu._frames.tensors import is_torch_tensor

_WHITE = 255
_SAMPLES_AT_ONCE = 64 << 20  # The card changes over between PyTorch's work and ours for each piece.


def is_cuda_video(frames: Any) -> bool:
    """Whether it is a 4-D tensor of PyTorch's, of floats, on a card."""
    is_tensor = is_torch_tensor(frames)
    return bool(is_tensor and frames.is_cuda and frames.is_floating_point() and frames.ndim == 4)


def rounded_frames(video: Any) -> Iterator[Any]:
    """The bytes that `interleave` in cl/input/ingest.cl would make of them."""
    has_clipped = False
    count = max(_SAMPLES_AT_ONCE // max(math.prod(video.shape[1:]), 1), 1)
    for piece in video.detach().split(count):
        levels = piece.float().mul(_WHITE).round_()
        if not has_clipped and not ((levels >= 0) & (levels <= _WHITE)).all():
            has_clipped = True
            note_clipping()
        yield from levels.nan_to_num_().clamp_(0, _WHITE).byte()
