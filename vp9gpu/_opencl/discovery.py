"""Finding OpenCL devices, ranking them and choosing one."""

import functools
import re
import threading

import pyopencl as cl

from vp9gpu._device import Device
from vp9gpu._errors import DeviceError
from vp9gpu._opencl.advice import INSTALL_POCL, driver_advice
from vp9gpu._opencl.bundled_pocl import is_bundled
from vp9gpu._opencl.cuda import cuda_card
from vp9gpu._opencl.process import start_opencl

POCL = "Portable Computing Language"
_LEAST_MODEL_NUMBER = 100

_lock = threading.Lock()


def devices() -> list[Device]:
    """Every OpenCL device, best first. The list is empty where there is no driver."""
    return list(_handles())


def device_report() -> str:
    """The devices as text, followed by what to install if none of them is a GPU."""
    found = devices()
    faulty = [device for device in found if _miscompiles(handle_of(device))]
    lines = [
        f"{device.index}: {device}, {device.compute_units} compute units, "
        f"{device.memory_bytes / 2**30:.1f} GiB, {device.platform} {device.driver}"
        + (" (unusable: it compiles the kernels wrongly)" if device in faulty else "")
        for device in found
    ]
    if not any(device.is_gpu for device in found):
        lines.append("No GPU was found." if found else "No OpenCL device was found.")
        lines += [f"  {advice}" for advice in driver_advice(cpu_too=found == faulty)]
    return "\n".join(lines)


def choose(wanted: int | str | Device | None, require_gpu: bool) -> Device:
    """The best device that matches `Config.device` and `Config.require_gpu`."""
    found = devices()
    if not found:
        raise DeviceError("no OpenCL device was found. " + " ".join(driver_advice(cpu_too=True)))
    # A number is an index, unless it is a model's, as in "4090".
    if isinstance(wanted, str) and wanted.isdecimal() and int(wanted) < _LEAST_MODEL_NUMBER:
        wanted = int(wanted)
    if isinstance(wanted, str) and (cuda := re.fullmatch(r"cuda:([0-9]{1,4})", wanted)):
        handles = [handle_of(device) for device in found]
        wanted = handles.index(cuda_card(int(cuda[1]), handles))
    matches = [device for device in found if _matches(device, wanted)]
    if not matches:
        known = "; ".join(f"{device.index}: {device}" for device in found)
        raise DeviceError(f"device is {wanted!r}, but must be an index or a name among {known}")
    best = matches[0]
    if require_gpu and not best.is_gpu:
        if found[0].is_gpu:
            raise DeviceError(f"a GPU is required, but the device chosen is {best}")
        advice = " ".join(driver_advice(cpu_too=False))
        raise DeviceError(f"a GPU is required, but none was found. {advice}")
    if _miscompiles(handle_of(best)):
        raise DeviceError(
            f"{best} runs on PoCL {best.driver}, which compiles the kernels wrongly: "
            f"choose another device, or {INSTALL_POCL}"
        )
    return best


def handle_of(device: Device) -> cl.Device:
    return _handles()[device]


def _matches(device: Device, wanted: int | str | Device | None) -> bool:
    if isinstance(wanted, Device):
        return (device.index, device.name) == (wanted.index, wanted.name)
    if isinstance(wanted, str):
        return wanted.casefold() in f"{device.name}\n{device.platform}".casefold()
    return wanted is None or device.index == wanted


def _handles() -> dict[Device, cl.Device]:
    start_opencl()
    with _lock:
        return _scan()


@functools.cache
def _scan() -> dict[Device, cl.Device]:
    try:
        platforms = cl.get_platforms()
    except cl.Error:  # how the loader says that it has no driver
        return {}
    # A driver that two ICD files name is listed twice.
    distinct = {(platform.name, platform.version): platform for platform in platforms}
    handles = [handle for platform in distinct.values() for handle in _usable(platform)]
    return {
        Device(
            index=index,
            name=handle.name.strip(),
            vendor=handle.vendor.strip(),
            platform=handle.platform.name.strip(),
            driver=handle.driver_version.strip(),
            is_gpu=_is_gpu(handle),
            compute_units=handle.max_compute_units,
            memory_bytes=handle.global_mem_size,
        ): handle
        for index, handle in enumerate(sorted(handles, key=_rank))
    }


def _usable(platform: cl.Platform) -> list[cl.Device]:
    try:
        found = platform.get_devices()
    except cl.Error:  # a driver whose hardware is absent must not hide the others
        return []
    return [handle for handle in found if handle.available and handle.compiler_available]


def _is_gpu(handle: cl.Device) -> bool:
    # Simulators claim every type at once.
    return handle.type & (cl.device_type.GPU | cl.device_type.CPU) == cl.device_type.GPU


def is_pocl_cpu(handle: cl.Device) -> bool:
    return handle.platform.name == POCL and not _is_gpu(handle)


def _miscompiles(handle: cl.Device) -> bool:
    """PoCL 7 gives wrong results, hangs or crashes on a CPU, whatever its settings."""
    return is_pocl_cpu(handle) and handle.driver_version.startswith("7.")


def _rank(handle: cl.Device) -> tuple[bool, ...]:
    """GPUs first, cards before integrated ones, a vendor's driver before PoCL, the wheel last."""
    is_gpu = _is_gpu(handle)
    return (
        _miscompiles(handle),
        not is_gpu,
        is_gpu and bool(handle.host_unified_memory),
        is_gpu and handle.platform.name == POCL,
        is_bundled(handle),
    )
