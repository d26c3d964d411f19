"""Other libraries' arrays as NumPy's, by the array interface or by DLPack."""

import ctypes
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vp9gpu._errors import InputError

BFLOAT16 = np.dtype([("bfloat16", np.uint16)])
"""NumPy has no such type, so this carries its bits."""

_HOST = (1, 0)  # DLPack's kDLCPU
_UINT, _BFLOAT = 1, 4
_REFUSALS = (TypeError, ValueError, RuntimeError, BufferError)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _TensorHead(ctypes.Structure):
    """The first fields of DLPack's DLTensor."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("type_code", ctypes.c_uint8),
    )


class _Export:
    """A tensor on the host, offered to NumPy with bfloat16 relabelled as uint16."""

    def __init__(self, tensor: Any) -> None:
        is_on_host = tensor.__dlpack_device__()[0] == _HOST[0]
        self._capsule = tensor.__dlpack__() if is_on_host else tensor.__dlpack__(dl_device=_HOST)
        head = _TensorHead.from_address(_capsule_pointer(self._capsule, b"dltensor"))
        self.is_bfloat = head.type_code == _BFLOAT
        if self.is_bfloat:
            head.type_code = _UINT

    def __dlpack__(self, /, **options: Any) -> Any:
        return self._capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return _HOST


def is_torch_tensor(value: object) -> bool:
    """Without importing PyTorch."""
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def as_array(value: Any, name: str) -> NDArray[Any]:
    """A view of its memory, or a copy if that is on another device."""
    with reading(name):
        if is_torch_tensor(value):
            value = _on_host(sys.modules["torch"], value)
        return view_of(value)


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Turns another library's refusal into an `InputError`."""
    try:
        yield
    except _REFUSALS as error:
        raise InputError(f"{name} cannot be read as an array: {error}") from error


def _on_host(torch: Any, tensor: Any) -> Any:
    """PyTorch exports no tensor that needs gradients, or is on any but the current card."""
    tensor = tensor.detach() if tensor.requires_grad else tensor
    if tensor.is_cuda:
        return pinned_like(torch, tensor).copy_(tensor)
    return tensor.resolve_neg().cpu()  # DLPack would drop a sign that is only noted.


def pinned_like(torch: Any, tensor: Any) -> Any:
    """A card writes to pinned memory several times as fast, and PyTorch reuses it."""
    return torch.empty_like(tensor, device="cpu", pin_memory=True)


def view_of(value: Any) -> NDArray[Any]:
    """By the array interface, or else by DLPack."""
    has_dlpack = hasattr(value, "__dlpack__")
    if not has_dlpack or hasattr(value, "__array__") or hasattr(value, "__array_interface__"):
        try:
            array = np.asarray(value)
        except _REFUSALS:  # as for bfloat16, or a device's memory
            if not has_dlpack:
                raise
        else:
            return array.view(BFLOAT16) if array.dtype.type.__name__ == "bfloat16" else array
    export = _Export(value)
    array = np.from_dlpack(export)
    return array.view(BFLOAT16) if export.is_bfloat else array
