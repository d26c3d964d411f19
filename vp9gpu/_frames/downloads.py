"""Taking PyTorch's tensors from a card straight into staging memory."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any

from vp9gpu._frames.arrays import Plane
from vp9gpu._frames.tensors import pinned_like, reading, view_of

_NAME = "the frame"
_FOR_ALL_CARDS = 1  # cudaHostRegisterPortable


def download_of(frame: Any) -> "Download | None":
    """Only for a tensor on a card that can be recognised without a look at its samples.

    A subclass may turn into an array in its own way, so it gets none.
    """
    torch: Any = sys.modules.get("torch")
    if not (type(frame) is getattr(torch, "Tensor", None) and frame.is_cuda and 1 < frame.ndim < 4):
        return None
    is_plain = frame.dtype in (torch.uint8, torch.float32, torch.float16, torch.bfloat16)
    return Download(torch, frame) if is_plain and frame.layout is torch.strided else None


class Download:
    """Each of PyTorch's operations hands over the GIL, so it makes few."""

    blank: Plane
    """Stands in for the tensor's copy on the host, and has no samples until `fill_blank`."""

    def __init__(self, torch: Any, tensor: Any) -> None:
        self._torch = torch
        self._tensor = tensor.detach() if tensor.requires_grad else tensor
        with reading(_NAME):
            self._blank = pinned_like(torch, tensor)
            self.blank = view_of(self._blank)

    def fill_blank(self) -> None:
        self._copy_to(self._blank)

    def is_laid_out_as(self, arrays: Sequence[Plane]) -> bool:
        """Whether these arrays, end to end, are the memory of `blank`."""
        start = end = self._blank.data_ptr()
        for array in arrays:
            if not array.flags.c_contiguous or array.ctypes.data != end:
                return False
            end += array.nbytes
        return bool(end - start == self.blank.nbytes)

    def fill(self, memory: Plane) -> None:
        """Gives it the bytes that `fill_blank` would give `blank`."""
        blank = self._blank
        flat = self._torch.frombuffer(memory, dtype=blank.dtype)
        self._copy_to(flat.as_strided(blank.shape, blank.stride()))

    def _copy_to(self, target: Any) -> None:
        with reading(_NAME):
            target.copy_(self._tensor)

    def registration(self, memory: Plane) -> AbstractContextManager[None]:
        """A context in which the card writes to that memory four times as fast."""
        return _registered(self._torch.cuda, self._tensor.device, memory)


@contextmanager
def _registered(cuda: Any, card: Any, memory: Plane) -> Iterator[None]:
    """If CUDA refuses, the copies are merely slower. If it has failed, the stream still closes."""
    with suppress(RuntimeError), cuda.device(card):
        cuda.cudart().cudaHostRegister(memory.ctypes.data, memory.nbytes, _FOR_ALL_CARDS)
    try:
        yield
    finally:
        with suppress(RuntimeError), cuda.device(card):
            cuda.cudart().cudaHostUnregister(memory.ctypes.data)
