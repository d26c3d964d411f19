"""Finding OpenCL devices, ranking them and choosing one."""

import functools
import logging
import re
import threading

import pyopencl as cl

from vp9gpu._device import Device
from vp9gpu._errors import DeviceError
from vp9gpu._opencl import self_test
from vp9gpu._opencl.advice import INSTALL_POCL, driver_advice
from vp9gpu._opencl.bundled_pocl import is_bundled
from vp9gpu._opencl.cuda import cuda_card
from vp9gpu._opencl.process import start_opencl
from vp9gpu._opencl.self_test import Part
from vp9gpu._opencl.traits import THIRD_PARTY_PLATFORMS, is_gpu, name_of, traits_of, unmet_limit

USUAL_PART = Part()
_LEAST_MODEL_NUMBER = 100

_lock = threading.Lock()
_notice_once = functools.cache(logging.getLogger("vp9gpu").warning)


def devices() -> list[Device]:
    """Every OpenCL device, best first. The list is empty where there is no driver."""
    return list(_handles())


def device_report() -> str:
    """The devices as text, followed by what to install if none of them is a GPU."""
    found = devices()
    faults = {device: fault for device in found if (fault := _known_fault(device))}
    lines = [
        f"{device.index}: {device}, {device.compute_units} compute units, "
        f"{device.memory_bytes / 2**30:.1f} GiB, {device.platform} {device.driver}"
        + (f" (unusable: {faults[device]})" if device in faults else "")
        for device in found
    ]
    if not any(device.is_gpu for device in found):
        lines.append("No GPU was found." if found else "No OpenCL device was found.")
        lines += [f"  {advice}" for advice in driver_advice(cpu_too=found == list(faults))]
    return "\n".join(lines)


def _known_fault(device: Device) -> str:
    handle = handle_of(device)
    return unmet_limit(handle) or self_test.recorded(device, traits_of(handle)).fault


def choose(wanted: int | str | Device | None, require_gpu: bool, part: Part = USUAL_PART) -> Device:
    """The best of the `candidates` that passes the self-test."""
    found = candidates(wanted, require_gpu)
    refusals: list[str] = []
    for device in found:
        verdict = verdict_on(device, part, is_last=device == found[-1])
        if not verdict.fault:
            for refusal in refusals:
                _notice_once("%s; using %s. See vp9gpu --self-test", refusal, device)
            if fault := verdict.intrinsics_fault:
                _notice_once(
                    "%s runs slower, portable kernels: with its own instructions %s", device, fault
                )
            return device
        refusals.append(
            f"{device} on {device.platform} {device.driver} is unusable: {verdict.fault}"
        )
    raise DeviceError("; ".join(refusals) + ". See vp9gpu --list-devices and vp9gpu --self-test")


def verdict_on(
    device: Device, part: Part = USUAL_PART, *, is_last: bool = False
) -> self_test.Verdict:
    handle = handle_of(device)
    if limit := unmet_limit(handle):
        return self_test.Verdict(fault=limit)
    return self_test.verdict_on(device, traits_of(handle), part, is_last=is_last)


def candidates(wanted: int | str | Device | None, require_gpu: bool) -> list[Device]:
    """The devices that match `Config.device` and `Config.require_gpu`, best first."""
    found = devices()
    if not found:
        raise DeviceError("no OpenCL device was found. " + " ".join(driver_advice(cpu_too=True)))
    # A number is an index, unless it is a model's, as in "4090".
    if isinstance(wanted, str) and wanted.isdecimal() and int(wanted) < _LEAST_MODEL_NUMBER:
        wanted = int(wanted)
    if isinstance(wanted, str) and (cuda := re.fullmatch(r"cuda:([0-9]{1,4})", wanted)):
        handles = [handle_of(device) for device in found]
        wanted = handles.index(cuda_card(int(cuda[1]), handles))
    if isinstance(wanted, str) and wanted.casefold() == "gpu":
        wanted, require_gpu = None, True
    matches = [device for device in found if _matches(device, wanted)]
    if not matches and _means_cpu(wanted):
        raise DeviceError(f"device is {wanted!r}, but OpenCL has no CPU device: {INSTALL_POCL}")
    if not matches:
        known = "; ".join(f"{device.index}: {device}" for device in found)
        raise DeviceError(
            f"device is {wanted!r}, but must be an index, 'gpu', 'cpu' or a name among {known}"
        )
    best = matches[0]
    if require_gpu and not best.is_gpu:
        if found[0].is_gpu:
            raise DeviceError(f"a GPU is required, but the device chosen is {best}")
        advice = " ".join(driver_advice(cpu_too=False))
        raise DeviceError(f"a GPU is required, but none was found. {advice}")
    return [device for device in matches if device.is_gpu or not require_gpu]


def handle_of(device: Device) -> cl.Device:
    return _handles()[device]


def _means_cpu(wanted: int | str | Device | None) -> bool:
    return isinstance(wanted, str) and wanted.casefold() == "cpu"


def _matches(device: Device, wanted: int | str | Device | None) -> bool:
    if _means_cpu(wanted):
        return not device.is_gpu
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
            name=name_of(handle),
            vendor=handle.vendor.strip(),
            platform=handle.platform.name.strip(),
            driver=handle.driver_version.strip(),
            is_gpu=is_gpu(handle),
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


def _rank(handle: cl.Device) -> tuple[bool, ...]:
    """GPUs first, cards before integrated ones, its maker's driver first, the wheel last."""
    on_gpu = is_gpu(handle)
    return (
        not on_gpu,
        on_gpu and bool(handle.host_unified_memory),
        on_gpu and handle.platform.name in THIRD_PARTY_PLATFORMS,
        is_bundled(handle),
    )
