"""Python's view of the records in `cl/shared/`: enums as `const`, and structs as NumPy dtypes."""

import functools
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import cffi
import numpy as np
from numpy.typing import NDArray

from vp9gpu import _system

_PACKAGE = Path(__file__).parents[1]
CL_FOLDER = _PACKAGE / "cl" if (_PACKAGE / "cl").is_dir() else _PACKAGE.parent / "cl"
"""Inside the package once that is installed, and beside it in a clone."""
HEADERS = ("shared/bitstream_records.h", "shared/kernel_records.h")


def _declarations(header: str) -> str:
    """The header without its preprocessor lines, which cffi cannot read."""
    text = (CL_FOLDER / header).read_text(encoding="utf-8")
    return re.sub(r"(?m)^#.*", "", text)


_ffi = cffi.FFI()
_ffi.cdef("".join(map(_declarations, HEADERS)))


class _Constants:
    """Every enumerator of the headers, as an attribute."""

    def __init__(self) -> None:
        enumerators = _ffi.dlopen(_system.C_LIBRARY)  # Any library has them.
        vars(self).update({name: getattr(enumerators, name) for name in dir(enumerators)})

    def __getattr__(self, name: str) -> int:
        raise AttributeError(f"cl/shared/ does not define {name}")


const = _Constants()


@functools.cache
def record_dtype(name: str) -> np.dtype[np.void]:
    """The dtype with the fields, offsets and size of the struct `name`."""
    return _dtype(_ffi.typeof(name))


def new_record(name: str, fields: Mapping[str, object]) -> Any:
    """A cffi struct. Every field must be given, so that none is left 0 by mistake."""
    if missing := set(record_dtype(name).names or ()) - fields.keys():
        raise TypeError(f"{name} lacks {', '.join(sorted(missing))}")
    return _ffi.new(f"{name} *", dict(fields))[0]


def records_in(name: str, memory: NDArray[np.uint8]) -> Any:
    """The memory as a cffi array of structs, whose fields are much quicker to set than NumPy's."""
    return _ffi.from_buffer(f"{name}[]", memory.data)


def field_offset(name: str, field: str) -> int:
    return int(_ffi.offsetof(name, field))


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
