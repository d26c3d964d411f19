"""Reads several uncompressed frames of a file in one call, as `native/api/read.h` says."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from vp9gpu._native._bitstream import ffi, lib

MAX_READ_FRAMES: int = lib.MAX_READ_FRAMES
_READ, _BYTES = ffi.typeof("FrameRead *"), ffi.typeof("uint8_t[]")


def read_frames(
    descriptor: int, offset: int, marker: bytes, targets: Sequence[NDArray[np.uint8]]
) -> int:
    """Returns a bit for each frame that it did not find whole behind the marker."""
    fields = {
        "descriptor": descriptor,
        "offset": offset,
        "marker": marker,
        "marker_bytes": len(marker),
        "frame_bytes": targets[0].size,
        "count": len(targets),
        "targets": [ffi.from_buffer(_BYTES, target) for target in targets],
    }
    return int(lib.vp9c_read_frames(ffi.new(_READ, fields)))
