"""Copying a caller's arrays into staging memory, on the caller's thread and beside it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from vp9gpu._frames.arrays import Plane
from vp9gpu._frames.layout import UINT16
from vp9gpu._frames.samples import check_depth
from vp9gpu._native._bitstream import ffi, lib

_COPY, _POINTER = ffi.typeof("Copy *"), ffi.typeof("uint8_t *")
_MOST_PARTS = lib.MAX_COPIED_PARTS
_QUICK_BYTES = 1 << 18  # are copied in less time than it takes to hand over the GIL and get it back


def copy_arrays(target: Plane, arrays: Sequence[Plane], depth: int | None = None) -> None:
    """Lays the arrays end to end. With a `depth` they are uint16, and must have no more bits."""
    if len(arrays) == 1 and target.size <= _QUICK_BYTES and arrays[0].flags.c_contiguous:
        target.data[:] = arrays[0].reshape(-1).view(np.uint8).data
    elif len(arrays) > _MOST_PARTS or None in (parts := [_rows(array) for array in arrays]):
        _gather(target, arrays)
    else:
        fields = {"target": ffi.from_buffer(target), "bytes": target.size, "parts": parts}
        bits = lib.vp9c_copy(ffi.new(_COPY, fields | {"finds_bits": depth is not None}))
        if depth and not bits >> depth:
            return
    if depth:
        check_depth([target.view(UINT16)], depth)


def _rows(array: Plane) -> dict[str, Any] | None:
    """The fields of `Rows`, unless the samples of a row lie apart."""
    if array.flags.c_contiguous:
        return {"first": ffi.from_buffer(array), "stride": 0, "count": 1, "bytes": array.nbytes}
    if array.ndim == 1 or not array[0].flags.c_contiguous:
        return None
    first = ffi.cast(_POINTER, array.ctypes.data)
    stride, length = array.strides[0], array[0].nbytes
    return {"first": first, "stride": stride, "count": len(array), "bytes": length}


def _gather(target: Plane, arrays: Sequence[Plane]) -> None:
    start = 0
    for array in arrays:
        part = target[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
        start += array.nbytes
        if array.ndim == 3 and array.strides[1:] != part.strides[1:]:
            # In one call, NumPy's innermost loop would cover only a pixel.
            for channel in range(array.shape[2]):
                part[..., channel] = array[..., channel]
        else:
            np.copyto(part, array)
