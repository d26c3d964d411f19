"""Copying a caller's arrays into staging memory, on the caller's thread and beside it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from vp9gpu._frames.arrays import Plane
from vp9gpu._native._bitstream import ffi, lib

_COPY, _POINTER = ffi.typeof("Copy *"), ffi.typeof("uint8_t *")


def copy_arrays(target: Plane, arrays: Sequence[Plane]) -> None:
    """Lays the arrays end to end."""
    parts = [_rows(array) for array in arrays]
    if None in parts:
        _gather(target, arrays)
        return
    copy = ffi.new(_COPY, {"target": ffi.from_buffer(target), "bytes": target.size, "parts": parts})
    lib.vp9c_copy(copy)


def _rows(array: Plane) -> dict[str, Any] | None:
    """The fields of `Rows`, unless the samples of a row lie apart."""
    if array.flags.c_contiguous:
        return {"first": ffi.from_buffer(array), "stride": 0, "count": 1, "bytes": array.size}
    if array.ndim == 1 or not array[0].flags.c_contiguous:
        return None
    first = ffi.cast(_POINTER, array.ctypes.data)
    return {"first": first, "stride": array.strides[0], "count": len(array), "bytes": array[0].size}


def _gather(target: Plane, arrays: Sequence[Plane]) -> None:
    start = 0
    for array in arrays:
        part = target[start : start + array.size].reshape(array.shape)
        start += array.size
        if array.ndim == 3 and array.strides[1:] != part.strides[1:]:
            # In one call, NumPy's innermost loop would cover only a pixel.
            for channel in range(array.shape[2]):
                part[..., channel] = array[..., channel]
        else:
            np.copyto(part, array)
