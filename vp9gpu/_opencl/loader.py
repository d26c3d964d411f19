"""OpenCL's own functions, for the few calls that do not go through pyopencl."""

import ctypes
from functools import cache
from pathlib import Path

import pyopencl as cl

from vp9gpu import _system


def _library() -> str:
    """pyopencl's wheel for Windows brings its own, and the system there may have none."""
    if not _system.OPENCL_LIBRARY:
        return str(cl._cl.__file__)  # noqa: SLF001
    bundled = Path(cl.__file__).parents[1].glob("pyopencl.libs/opencl*.dll")
    return str(next(bundled, _system.OPENCL_LIBRARY))


@cache
def function_address(name: str) -> int:
    """In the library that pyopencl uses."""
    return ctypes.cast(ctypes.CDLL(_library())[name], ctypes.c_void_p).value or 0
