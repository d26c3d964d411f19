"""Finding the card that CUDA gives a number, which PyTorch shares and OpenCL need not."""

import ctypes
from collections.abc import Sequence

import pyopencl as cl

from vp9gpu import _system
from vp9gpu._errors import DeviceError

_PCI_ATTRIBUTES = (50, 33, 34)  # CUdevice_attribute's domain, bus and device


def cuda_card(ordinal: int, handles: Sequence[cl.Device]) -> cl.Device:
    """The one of these at the PCI address of "cuda:N"."""
    domain, bus, device = _pci_address(ordinal)
    found = [
        handle
        for handle in handles
        if "cl_nv_device_attribute_query" in handle.extensions
        and (handle.pci_domain_id_nv, handle.pci_bus_id_nv) == (domain, bus)
    ]
    if len(found) > 1:  # as in some virtual machines
        found = [handle for handle in found if (handle.pci_slot_id_nv or 0) >> 3 == device]
    if not found:
        raise DeviceError(
            f"device is 'cuda:{ordinal}', but NVIDIA's OpenCL driver lists no card at its PCI "
            f"address, {domain:04x}:{bus:02x}:{device:02x}; see vp9gpu --list-devices"
        )
    return found[0]


def _pci_address(ordinal: int) -> list[int]:
    refusal = f"device is 'cuda:{ordinal}', but"
    try:
        cuda = ctypes.CDLL(_system.CUDA_LIBRARY)
    except OSError as error:
        raise DeviceError(f"{refusal} NVIDIA's driver cannot be loaded: {error}") from error
    card, value, address = ctypes.c_int(), ctypes.c_int(), []
    if status := cuda.cuInit(0) or cuda.cuDeviceGet(ctypes.byref(card), ordinal):
        raise DeviceError(f"{refusal} CUDA has no such card (error {status})")
    for attribute in _PCI_ATTRIBUTES:
        if status := cuda.cuDeviceGetAttribute(ctypes.byref(value), attribute, card):
            raise DeviceError(f"{refusal} CUDA does not tell its PCI address (error {status})")
        address.append(value.value)
    return address
