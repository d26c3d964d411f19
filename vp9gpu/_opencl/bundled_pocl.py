"""The quirks of the PoCL wheel, the CPU runtime that is installed with the package."""

import ctypes
import shutil
import subprocess
import tempfile
from pathlib import Path

import pyopencl as cl

from vp9gpu._errors import DeviceError
from vp9gpu._opencl.advice import INSTALL_POCL

_VERSION = "PoCL 3.0-rc2  Linux, Release, RELOC, LLVM 14.0.6"
# The wheel's one build, named after a hash of its contents, and where that build keeps the
# `llvm_cpu` string in a device's record.
_LIBRARY = "libpocl-21062cec.so"
_CPU_NAME_OFFSET = 0x280
# By the best feature that a CPU has: the LLVM target of the built-ins that PoCL picks for it.
_CPU_NAMES = {"avx512f": b"skylake-avx512", "avx2": b"haswell", "sse2": b"x86-64"}


def is_bundled(handle: cl.Device) -> bool:
    return _VERSION in handle.platform.version


def prepare(handle: cl.Device) -> None:
    """Makes the wheel's device able to compile, or says what to install instead."""
    if not _can_link():
        raise DeviceError(
            "the bundled CPU runtime needs ld and the C library's development files: install gcc "
            f"with them (Debian and Ubuntu: build-essential), or {INSTALL_POCL}"
        )
    if handle.version.endswith("-generic"):
        _name_cpu(handle)


def _can_link() -> bool:
    """PoCL links each kernel like this at its first launch, and aborts the process if it fails."""
    linker = shutil.which("ld")
    if linker is None:
        return False
    search = [f"-L{folder}" for folder in Path("/usr").glob("lib*/gcc/*/*")]
    with tempfile.TemporaryDirectory() as folder:
        command = [linker, "-shared", "-o", f"{folder}/trial.so", *search, "-lgcc", "-lc"]
        return subprocess.run(command, capture_output=True, check=False).returncode == 0


def _name_cpu(handle: cl.Device) -> None:
    """LLVM 14 calls a CPU newer than itself, such as AMD's Zen 5, "generic", and then refuses to
    compile for that name. PoCL 3.0 has no setting for the name, so it is replaced in place."""
    if _LIBRARY not in Path("/proc/self/maps").read_text(errors="replace"):
        raise DeviceError(f"the bundled CPU runtime cannot compile for this CPU: {INSTALL_POCL}")
    features = set(Path("/proc/cpuinfo").read_text().split())
    name = next(name for feature, name in _CPU_NAMES.items() if feature in features)
    duplicate = ctypes.CDLL(None).strdup  # PoCL owns the string
    duplicate.restype = ctypes.c_void_p
    ctypes.c_void_p.from_address(handle.int_ptr + _CPU_NAME_OFFSET).value = duplicate(name)
