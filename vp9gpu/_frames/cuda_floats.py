"""Rounding a video of floats where it lies, so that only bytes cross to the host."""

import math
import sys
from collections.abc import Iterator
from typing import Any

from vp9gpu._frames.notices import note_clipping
from vp9gpu._frames.tensors import as_array, is_torch_tensor

_WHITE = 255
_SAMPLES_AT_ONCE = 64 << 20  # The card changes over between PyTorch's work and ours for each piece.


def is_cuda_video(frames: Any) -> bool:
    """Whether it is PyTorch's floats on a card: a 4-D tensor, or a list of like 3-D ones."""
    if not isinstance(frames, list | tuple):
        return _is_cuda_floats(frames) and frames.ndim == 4
    return (
        all(_is_cuda_floats(frame) and frame.ndim == 3 for frame in frames)
        and len({(frame.shape, frame.dtype, frame.device) for frame in frames}) == 1
    )


def _is_cuda_floats(value: Any) -> bool:
    return bool(is_torch_tensor(value) and value.is_cuda and value.is_floating_point())


def rounded_frames(video: Any) -> Iterator[Any]:
    """The bytes that `interleave` in cl/input/ingest.cl would make of them."""
    has_clipped = False
    for piece in _pieces(video):
        levels = piece.float().mul(_WHITE).round_()
        if not has_clipped and not ((levels >= 0) & (levels <= _WHITE)).all():
            has_clipped = True
            note_clipping()
        yield from as_array(levels.nan_to_num_().clamp_(0, _WHITE).byte(), "frames")


def _pieces(video: Any) -> Iterator[Any]:
    """Tensors of several frames each."""
    is_whole = is_torch_tensor(video)
    samples = math.prod(video.shape[1:] if is_whole else video[0].shape)
    count = max(_SAMPLES_AT_ONCE // max(samples, 1), 1)
    for start in range(0, len(video), count):
        part = video[start : start + count]
        yield part.detach() if is_whole else sys.modules["torch"].stack([f.detach() for f in part])
