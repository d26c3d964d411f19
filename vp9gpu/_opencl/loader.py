"""OpenCL's own functions, for the few calls that do not go through pyopencl."""

import ctypes
from functools import cache

import pyopencl as cl

from vp9gpu import _system


@cache
def function_address(name: str) -> int:
    """In the library that pyopencl uses."""
    library = ctypes.CDLL(_system.OPENCL_LIBRARY or cl._cl.__file__)  # noqa: SLF001
    return ctypes.cast(library[name], ctypes.c_void_p).value or 0
