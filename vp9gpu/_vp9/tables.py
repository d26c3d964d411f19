"""The constant tables of VP9, for Python, C and OpenCL alike.

`tables.json` is their only definition and describes each one's axes. The build runs this file on
its own to make the C header, so it imports nothing from the package.
"""

import functools
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

_C_TYPES = (np.uint8, np.int8, np.uint16, np.int16, np.uint32, np.int32, np.int64)


@functools.cache
def _entries() -> dict[str, Any]:
    return dict(json.loads(Path(__file__).with_name("tables.json").read_bytes()))


def table_names() -> list[str]:
    """The names of all tables."""
    return list(_entries())


@functools.cache
def table(name: str) -> NDArray[np.int64]:
    """One table, read-only, in a type wide enough for any arithmetic on it."""
    values = np.array(_entries()[name]["values"], dtype=np.int64)
    values.flags.writeable = False
    return values


def declare(names: Iterable[str], qualifier: str) -> str:
    """C or OpenCL C definitions of the tables, each in the smallest integer type that holds it."""
    return "".join(definition(name, table(name), qualifier) for name in names)


def definition(name: str, values: NDArray[Any], qualifier: str) -> str:
    element = next(
        np.dtype(kind).name
        for kind in _C_TYPES
        if np.iinfo(kind).min <= values.min() and values.max() <= np.iinfo(kind).max
    )
    shape = "".join(f"[{length}]" for length in values.shape)
    initialiser = str(values.tolist()).replace("[", "{").replace("]", "}")
    return f"{qualifier} {element}_t {name}{shape} = {initialiser};\n"
