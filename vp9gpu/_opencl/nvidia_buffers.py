"""Buffers that lie in the host's memory alone, by `cl_nv_create_buffer`, which pyopencl lacks.

NVIDIA's driver gives any other buffer that is mapped as much room again on the card.
"""

import ctypes
from ctypes import POINTER, c_char_p, c_int32, c_size_t, c_uint64, c_void_p
from typing import cast

import pyopencl as cl

from vp9gpu._opencl.loader import function_address

_LOCATION_HOST = 1
_GetAddress = ctypes.CFUNCTYPE(c_void_p, c_void_p, c_char_p)
CreateBuffer = ctypes.CFUNCTYPE(
    c_void_p, c_void_p, c_uint64, c_uint64, c_size_t, c_void_p, POINTER(c_int32)
)


def extension_address(platform: cl.Platform, name: str) -> int:
    get_address = _GetAddress(function_address("clGetExtensionFunctionAddressForPlatform"))
    return int(get_address(platform.int_ptr, name.encode()) or 0)


def host_buffer(context: cl.Context, nbytes: int) -> cl.Buffer | int:
    """Or else OpenCL's code for the failure."""
    create = CreateBuffer(extension_address(context.devices[0].platform, "clCreateBufferNV"))
    status, flags = c_int32(), int(cl.mem_flags.READ_WRITE)
    handle = create(context.int_ptr, flags, _LOCATION_HOST, nbytes, None, ctypes.byref(status))
    return status.value or cast(cl.Buffer, cl.Buffer.from_int_ptr(handle, retain=False))
