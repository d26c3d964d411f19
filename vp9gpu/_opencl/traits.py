"""What differs between devices, and the least that any of them must offer."""

import os
import platform
import re
from contextlib import suppress
from dataclasses import dataclass, replace

import pyopencl as cl

POCL = "Portable Computing Language"
THIRD_PARTY_PLATFORMS = (POCL, "rusticl", "Clover", "clvk", "OpenCLOn12")
"""These list a card a second time, beside its maker's driver. Windows installs the last itself."""
_NVIDIA_AMPLE_LOCAL_MEMORY = (80, 87, 90, 100, 103, 110)
"""The compute capabilities with 164 KiB or more a multiprocessor. Others have about 100 at most."""


@dataclass(frozen=True)
class Traits:
    """The defaults assume nothing beyond the OpenCL specification."""

    options: tuple[str, ...] = ()
    """For the compiler. `cl/base/platform.h` explains the macros."""
    intrinsics: tuple[str, ...] = ()
    """Options that replace portable twins in `cl/base/intrinsics.h` with vendor instructions."""
    groups_may_wait: bool = False
    """Whether a work-group may wait for one that started earlier in the same launch."""
    wants_rounds: bool = False
    """Whether the device is so wide that, unless groups may wait, rounds should precede steps."""
    queues_may_share: bool = False
    """Whether several queues may change one buffer at once, in ranges of their own."""
    understates_allocations: bool = False
    """Whether one buffer may take all of the memory, whatever limit the driver states."""
    has_host_buffers: bool = False
    """Whether pinned memory must come from `nvidia_buffers.py`, or else takes the card's too."""
    aborts_on_damaged_cache: bool = False

    def all_options(self) -> tuple[str, ...]:
        own = self.options + self.intrinsics
        language = () if any(each.startswith("-cl-std=") for each in own) else ("-cl-std=CL1.2",)
        # Without -w, PoCL's compiler counts its warnings on the user's terminal.
        return (*language, "-w", *own)


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:2]))


def _table(handle: cl.Device) -> Traits:
    match handle.platform.name, is_gpu(handle):
        case "NVIDIA CUDA", True:
            sm = 10 * handle.compute_capability_major_nv + handle.compute_capability_minor_nv
            ample = ("-DAMPLE_LOCAL_MEMORY=1",) if sm in _NVIDIA_AMPLE_LOCAL_MEMORY else ()
            return Traits(
                options=("-DNVIDIA_COMPILER=1", "-cl-nv-maxrregcount=128", *ample),
                intrinsics=(f"-DNVIDIA_SM={sm}",),
                groups_may_wait=True,
                queues_may_share=True,
                understates_allocations=True,
                has_host_buffers="cl_nv_create_buffer" in handle.extensions,
            )
        case "AMD Accelerated Parallel Processing", True:
            return Traits(intrinsics=("-DAMD_GPU=1",))
        case "Portable Computing Language", on_gpu:
            is_x86 = not on_gpu and platform.machine() == "x86_64"
            # It may abort if a kernel gets its widest launch yet while it runs on another queue.
            is_old = _numbers(handle.driver_version) < (5,)
            return Traits(
                options=("-DPOCL_COMPILER=1", "-DCPU_COMPILER=1"),
                intrinsics=("-DCPU_X86=1",) if is_x86 else (),
                queues_may_share=not (on_gpu or is_old),
                aborts_on_damaged_cache=True,
            )
        case "Oclgrind", _:
            return Traits(options=("-DSIMULATOR=1",))
    # Intel's compilers declare the extension's functions only in OpenCL C 3.0.
    has_dot = "cl_khr_integer_dot_product" in handle.extensions and handle.version >= "OpenCL 3"
    dot = ("-cl-std=CL3.0", "-DINTEGER_DOT_PRODUCT=1") if has_dot else ()
    if not is_gpu(handle):
        return Traits(options=("-DCPU_COMPILER=1",), intrinsics=dot)
    is_intel = handle.platform.name.startswith("Intel(R) OpenCL")
    return Traits(intrinsics=(*dot, "-DINTEL_GPU=1") if is_intel else dot)


def traits_of(handle: cl.Device) -> Traits:
    """Its row of the table, as the variables for tests and benchmarks change it."""
    traits = replace(_table(handle), wants_rounds=is_gpu(handle))
    if os.environ.get("VP9GPU_PORTABLE") == "1":
        traits = replace(traits, intrinsics=())
    if schedule := os.environ.get("VP9GPU_SCHEDULE"):
        traits = replace(traits, groups_may_wait=schedule == "wait", wants_rounds=True)
    if one_queue := os.environ.get("VP9GPU_ONE_QUEUE"):
        traits = replace(traits, queues_may_share=one_queue == "0")
    return traits


def name_of(handle: cl.Device) -> str:
    """AMD's driver names the chip, as in "gfx1100", and keeps the name on the box elsewhere."""
    board = ""
    if "cl_amd_device_attribute_query" in handle.extensions:
        with suppress(cl.Error):
            board = handle.board_name_amd
    return f"{board.strip()} {handle.name.strip()}".strip()


def is_gpu(handle: cl.Device) -> bool:
    # Simulators claim every type at once.
    return handle.type & (cl.device_type.GPU | cl.device_type.CPU) == cl.device_type.GPU


def unmet_limit(handle: cl.Device) -> str:
    """Why the kernels cannot run on it, by its own account. Empty if nothing stands in the way."""
    if _numbers(handle.opencl_c_version) < (1, 2):
        return f"it has {handle.opencl_c_version.strip()}, and the kernels need 1.2"
    if not handle.endian_little:
        return "it is big-endian"
    for what, has, needs in (
        ("work-items a group", min(handle.max_work_group_size, handle.max_work_item_sizes[0]), 256),
        ("KiB of local memory", handle.local_mem_size >> 10, 32),
        ("KiB of constant memory", handle.max_constant_buffer_size >> 10, 64),
        ("MiB in one buffer", handle.max_mem_alloc_size >> 20, 128),
    ):
        if has < needs:
            return f"it allows {has} {what}, and the kernels need {needs}"
    return ""
