"""Python's view of `cl/records.h`: its enums as `const` and its structs as NumPy dtypes."""

import functools
from importlib import resources
from typing import Any

import cffi
import numpy as np

_ffi = cffi.FFI()
_ffi.cdef(resources.files("vp9gpu.cl").joinpath("records.h").read_text(encoding="utf-8"))


class _Constants:
    """Every enumerator of the header, as an attribute."""

    def __init__(self) -> None:
        enumerators = _ffi.dlopen(None)
        vars(self).update({name: getattr(enumerators, name) for name in dir(enumerators)})

    def __getattr__(self, name: str) -> int:
        raise AttributeError(f"records.h does not define {name}")


const = _Constants()


@functools.cache
def record_dtype(name: str) -> np.dtype[np.void]:
    """The dtype with the fields, offsets and size of the struct `name`."""
    return _dtype(_ffi.typeof(name))


def _dtype(ctype: Any) -> np.dtype[Any]:
    if ctype.kind == "struct":
        return np.dtype(
            {
                "names": [name for name, _ in ctype.fields],
                "formats": [_dtype(field.type) for _, field in ctype.fields],
                "offsets": [field.offset for _, field in ctype.fields],
                "itemsize": _ffi.sizeof(ctype),
            }
        )
    if ctype.kind == "array":
        item = _dtype(ctype.item)
        return np.dtype((item.base, (ctype.length, *item.shape)))
    return np.dtype(str(ctype.cname).removesuffix("_t"))
