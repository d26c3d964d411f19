"""Finding and choosing devices, and the machines and processes on which OpenCL goes wrong."""

import ctypes
import importlib.util
import os
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pyopencl as cl
import pytest

from vp9gpu import _system
from vp9gpu._config import Config
from vp9gpu._errors import DeviceError
from vp9gpu._opencl import discovery, nvidia_buffers
from vp9gpu._opencl.advice import driver_advice
from vp9gpu._opencl.runtime import device_errors, pinned, runtime_for
from vp9gpu._opencl.traits import POCL, Traits, traits_of

CONFIG = Config(width=16, height=16)
WHEEL = "OpenCL 3.0 PoCL 3.0-rc2  Linux, Release, RELOC, LLVM 14.0.6, SLEEF, DISTRO"
GPU, CPU = cl.device_type.GPU, cl.device_type.CPU
LEAST_LIMITS = {
    "opencl_c_version": "OpenCL C 1.2 ",
    "endian_little": True,
    "max_work_group_size": 256,
    "max_work_item_sizes": [256, 256, 256],
    "local_mem_size": 32 << 10,
    "max_constant_buffer_size": 64 << 10,
    "max_mem_alloc_size": 128 << 20,
}

# Compiles and runs a kernel, and prints the sample that came through it.
UPLOAD = """
from ingest_rig import Rig
print(Rig(2, 2).planes(bytes([42] * 6))[0][0, 0], flush=True)
"""

needs_wheel = pytest.mark.skipif(
    not importlib.util.find_spec("pocl_binary_distribution"), reason="the PoCL wheel is missing"
)


def start(script, **variables):
    overriding = {
        "HOME": ("XDG_CACHE_HOME", "POCL_CACHE_DIR", "CUDA_CACHE_PATH"),
        "OCL_ICD_VENDORS": ("OCL_ICD_FILENAMES",),
    }
    unset = [name for variable in variables for name in overriding.get(variable, ())]
    environment = {name: value for name, value in os.environ.items() if name not in unset}
    environment.update({name: str(value) for name, value in variables.items()})
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([sys.executable, "-Pc", script], env=environment, text=True, **pipes)


def finish(process):
    try:
        return process.communicate(timeout=120)
    finally:
        process.kill()


def platform(name, version, *devices, **changes):
    listed = SimpleNamespace(name=name, version=version, get_devices=lambda: handles)
    common = {"vendor": name, "driver_version": "1", "max_compute_units": 1, "global_mem_size": 1}
    common |= {"platform": listed, "available": True, "compiler_available": True, "extensions": ""}
    common |= {"compute_capability_major_nv": 9, "compute_capability_minor_nv": 0}
    common |= LEAST_LIMITS | changes
    handles = [
        SimpleNamespace(name=name, type=kind, host_unified_memory=unified, **common)
        for name, kind, unified in devices
    ]
    return listed


@pytest.fixture
def machine(monkeypatch):
    """Replaces the platforms with the given ones."""
    monkeypatch.setattr(discovery, "_scan", discovery._scan.__wrapped__)
    return lambda *platforms: monkeypatch.setattr(cl, "get_platforms", lambda: platforms)


@pytest.fixture
def crowded(machine):
    def no_hardware():
        raise cl.RuntimeError("no hardware")

    system = ("OpenCL 3.0 PoCL 1.8", ("system cpu", CPU, True))
    machine(
        platform(POCL, WHEEL, ("wheel cpu", CPU, True)),
        SimpleNamespace(name="AMD", version="2", get_devices=no_hardware),
        platform(POCL, *system),
        platform(POCL, *system),
        platform("Intel", "3", ("Iris", GPU, True)),
        platform("NVIDIA CUDA", "3", ("H100", GPU, False), ("H100", GPU, False)),
    )


@pytest.mark.usefixtures("crowded")
def test_devices_are_listed_once_and_best_first():
    assert [f"{device.index} {device}" for device in discovery.devices()] == [
        "0 H100 (GPU)",
        "1 H100 (GPU)",
        "2 Iris (GPU)",
        "3 system cpu (CPU, not a GPU)",
        "4 wheel cpu (CPU, not a GPU)",
    ]
    assert "install" not in discovery.device_report()


@pytest.mark.usefixtures("crowded")
def test_choice_by_index_name_or_device():
    second = discovery.devices()[1]
    for wanted, index in [(None, 0), (2, 2), ("4", 4), ("CPU", 3), ("intel", 2), (second, 1)]:
        assert discovery.choose(wanted, require_gpu=False).index == index
    assert discovery.choose("100", require_gpu=True).name == "H100"
    for wanted in (5, "radeon"):
        with pytest.raises(DeviceError, match=rf"device is {wanted!r}, .* 2: Iris"):
            discovery.choose(wanted, require_gpu=False)
    with pytest.raises(DeviceError, match="a GPU is required, but the device chosen is system cpu"):
        discovery.choose(3, require_gpu=True)


@pytest.mark.parametrize("layer", ["OpenCLOn12", "rusticl", POCL])
def test_a_card_is_found_by_the_name_on_its_box_and_on_its_makers_driver_first(machine, layer):
    own = {"extensions": "cl_amd_device_attribute_query", "board_name_amd": "Radeon RX 7900 XTX"}
    machine(
        platform(layer, "3", ("Radeon RX 7900 XTX", GPU, False)),
        platform("AMD Accelerated Parallel Processing", "2", ("gfx1100", GPU, False), **own),
    )
    for wanted in (None, "7900", "gfx1100"):
        assert discovery.choose(wanted, require_gpu=True).name == "Radeon RX 7900 XTX gfx1100"


def test_choice_by_kind_whatever_the_names(machine):
    card = platform("NVIDIA CUDA", "3", ("RTX", GPU, False), ("A CPU's own GPU", GPU, True))
    processor = platform(POCL, "3", ("pthread-znver3", CPU, True))
    machine(card, processor)
    for wanted, indices in [("gpu", [0, 1]), ("GPU", [0, 1]), ("cpu", [2]), ("Cpu", [2])]:
        assert [each.index for each in discovery.candidates(wanted, False)] == indices
    with pytest.raises(DeviceError, match="a GPU is required, but the device chosen is pthread"):
        discovery.choose("cpu", require_gpu=True)
    machine(card)
    with pytest.raises(DeviceError, match="no CPU device: install PoCL"):
        discovery.choose("cpu", require_gpu=False)
    machine(processor)
    with pytest.raises(DeviceError, match=r"a GPU is required, but none was found\. "):
        discovery.choose("gpu", require_gpu=False)


def test_pytorchs_cpu_is_a_device():
    assert Config(width=2, height=2, device=SimpleNamespace(type="cpu")).device == "cpu"


@pytest.mark.parametrize(
    ("limit", "cause"),
    [
        ({"opencl_c_version": "OpenCL C 1.1 Mesa"}, "OpenCL C 1.1 Mesa, and the kernels need 1.2"),
        ({"endian_little": False}, "big-endian"),
        ({"max_work_group_size": 128}, "128 work-items a group, and the kernels need 256"),
        ({"max_work_item_sizes": [1, 1, 1]}, "1 work-items a group"),
        ({"local_mem_size": 16 << 10}, "16 KiB of local memory, and the kernels need 32"),
        ({"max_constant_buffer_size": 1 << 10}, "1 KiB of constant memory"),
        ({"max_mem_alloc_size": 64 << 20}, "64 MiB in one buffer"),
    ],
)
def test_a_device_with_too_low_a_limit_is_passed_over_or_refused(machine, caplog, limit, cause):
    discovery._notice_once.cache_clear()
    small = platform("Old", "1", ("small", GPU, False), **limit)
    machine(small, platform(POCL, WHEEL, ("wheel", CPU, True)))
    assert discovery.choose(None, require_gpu=False).name == "wheel"
    assert cause in caplog.text
    for wanted, require_gpu in (("small", False), (None, True)):
        with pytest.raises(DeviceError, match=cause):
            discovery.choose(wanted, require_gpu)
    lines = discovery.device_report().splitlines()
    assert [cause in line for line in lines] == [True, False]


def test_an_unusable_device_alone_is_listed_with_what_to_install(machine):
    machine(platform("Old", "1", ("small", CPU, True), local_mem_size=0))
    assert "install PoCL" in discovery.device_report()


def test_without_a_gpu_each_vendors_driver_is_named(machine):
    machine(platform(POCL, WHEEL, ("cpu", CPU, True)))
    with pytest.raises(DeviceError, match=r"GPU is required.* NVIDIA: .* AMD: .* Intel: "):
        discovery.choose(None, require_gpu=True)
    report = discovery.device_report()
    assert all(part in report for part in ("No GPU", "NVIDIA:", "rocm-opencl", "intel-opencl-icd"))


def test_no_platform_at_all(tmp_path):
    # The loader has no way to hide the wheel's platform but to name another driver's file.
    (tmp_path / "absent.icd").write_text(str(tmp_path / "absent.so"))
    script = "from vp9gpu._opencl.discovery import devices; print(devices())" + UPLOAD
    out, errors = finish(start(script, OCL_ICD_VENDORS=tmp_path / "absent.icd"))
    assert out == "[]\n"
    message = errors.splitlines()[-1]
    assert all(part in message for part in ("DeviceError: no OpenCL", "NVIDIA", "pocl-opencl-icd"))


def test_nvidia_advice_follows_what_is_missing(tmp_path):
    for made, advice in [
        ("dev/null", "install the proprietary driver"),
        ("dev/nvidiactl", "echo libnvidia-opencl.so.1 > /etc/OpenCL/vendors/nvidia.icd"),
        ("etc/OpenCL/vendors/nvidia.icd", "NVIDIA_DRIVER_CAPABILITIES"),
    ]:
        (tmp_path / made).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / made).touch()
        assert advice in driver_advice(cpu_too=False, root=tmp_path)[0]


def test_the_advice_on_other_systems_names_a_cpu_runtime_too(monkeypatch):
    monkeypatch.setattr(_system, "HAS_ICD_FILES", False)
    driver, runtime = driver_advice(cpu_too=True)
    assert "graphics driver" in driver and "PoCL" in runtime


def test_one_module_knows_the_system():
    package = Path(_system.__file__).parent
    signs = r'sys\.platform|os\.name\b|platform\.system|fcntl|msvcrt|"/(dev|proc)/|sched_get|getuid'
    users = {path.name for path in package.rglob("*.py") if re.search(signs, path.read_text())}
    assert users == {"_system.py", "bundled_pocl.py"}  # That wheel exists only for Linux.


@needs_wheel
def test_the_wheel_alone_runs_kernels(tmp_path):
    out, errors = finish(start(UPLOAD, OCL_ICD_VENDORS=tmp_path))
    assert out == "42\n", errors


@needs_wheel
@pytest.mark.parametrize("linker", [None, "#!/bin/sh\nexit 1\n"], ids=["missing", "failing"])
def test_the_wheel_without_a_linker_names_the_packages(tmp_path, linker):
    if linker:
        (tmp_path / "ld").write_text(linker)
        (tmp_path / "ld").chmod(0o755)
    process = start(UPLOAD, OCL_ICD_VENDORS=tmp_path, PATH=tmp_path)
    message = finish(process)[1].splitlines()[-1]
    assert process.returncode == 1
    assert all(part in message for part in ("DeviceError", "build-essential", "pocl-opencl-icd"))


def test_many_first_runs_at_once_and_then_a_silent_one(tmp_path):
    results = [finish(process) for process in [start(UPLOAD, HOME=tmp_path) for _ in range(4)]]
    assert [out for out, _ in results] == ["42\n"] * 4, results
    notices = [line for _, errors in results for line in errors.splitlines()]
    assert notices
    assert all(line.startswith("compiling kernels for") for line in notices)
    assert finish(start(UPLOAD, HOME=tmp_path)) == ("42\n", "")


def test_damaged_caches_are_built_again(tmp_path):
    def overwritten(data):
        return data[:200] + bytes(len(data) - 400) + data[-200:]

    def cut(data):
        return data[: len(data) // 2]

    assert finish(start(UPLOAD, HOME=tmp_path))[0] == "42\n"
    for damage, patterns in [
        (overwritten, ["*.so", "*.sqlite"]),
        (cut, ["*.so", "*.bc", "*.sqlite", "*.json", "built-*"]),
    ]:
        for path in (path for pattern in patterns for path in tmp_path.rglob(pattern)):
            path.write_bytes(damage(path.read_bytes()))
        out, errors = finish(start(UPLOAD, HOME=tmp_path))
        assert out == "42\n" and "is damaged; building those files again" in errors, errors
    assert finish(start(UPLOAD, HOME=tmp_path)) == ("42\n", "")


@pytest.mark.parametrize("blocked", ["home", "home/.cache/pocl"])
def test_an_unwritable_cache_moves_to_the_temporary_folder(tmp_path, blocked):
    # A file in a folder's place stops root as well, which permissions do not.
    (tmp_path / blocked).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / blocked).touch()
    variables = {"HOME": tmp_path / "home", "TMPDIR": tmp_path}
    out, errors = finish(start(UPLOAD, **variables))
    assert out == "42\n", errors
    assert finish(start(UPLOAD, **variables)) == ("42\n", "")


def test_a_spare_folder_that_others_can_write_is_not_used(tmp_path):
    shared = tmp_path / f"vp9gpu-cache-{os.getuid()}"
    shared.mkdir()
    shared.chmod(0o777)
    (tmp_path / "home").touch()
    script = "from vp9gpu._opencl.process import cache_folder; print(cache_folder(), end='')"
    folder = Path(finish(start(script, HOME=tmp_path / "home", TMPDIR=tmp_path))[0])
    assert folder.parents[1] == tmp_path
    assert folder.parent != shared
    assert not folder.exists()


def test_a_forked_child_gets_an_error_and_the_parent_goes_on():
    script = """
import multiprocessing
from vp9gpu import Config, DeviceError, Encoder

config = Config(width=2, height=2)
encoder = Encoder(config)
print(len(encoder.encode(bytes(6))), flush=True)

def child():
    for use in (lambda: Encoder(config), lambda: encoder.encode(bytes(6)), encoder.close):
        try:
            use()
        except DeviceError as error:
            print("spawn" in str(error), flush=True)

process = multiprocessing.get_context("fork").Process(target=child)
process.start()
process.join()
print(len(encoder.encode(bytes(6))), len(Encoder(config).encode(bytes(6))))
"""
    out, errors = finish(start(script))
    assert out.split() == ["1", "True", "True", "True", "1", "1"], errors


def test_a_child_forked_before_first_use_works():
    script = f"import os, vp9gpu._opencl.runtime\nif os.fork(): os.wait(); os._exit(0){UPLOAD}"
    out, errors = finish(start(script))
    assert out == "42\n", errors


def test_exhausted_memory_is_named_and_the_device_stays_usable():
    runtime = runtime_for(CONFIG)
    with pytest.raises(DeviceError, match="out of memory"), device_errors():
        too_large = cl.Buffer(runtime.context, cl.mem_flags.READ_WRITE, 1 << 50)
        # Some drivers allocate only on first use.
        cl.enqueue_copy(runtime.queue(), too_large, b"x")
    assert pinned(runtime, runtime.queue(), 100).shape == (100,)


def test_pinned_memory_comes_from_nvidias_extension_where_there_is_one(monkeypatch):
    runtime, asked = runtime_for(CONFIG), []
    assert nvidia_buffers.extension_address(runtime.context.devices[0].platform, "clNothing") == 0

    @nvidia_buffers.CreateBuffer
    def create(context, flags, location, nbytes, host, status):
        asked.append((context, location, nbytes))
        if nbytes > 100:
            status[0] = cl.status_code.OUT_OF_HOST_MEMORY
            return None
        buffer = cl.Buffer(runtime.context, flags, nbytes)
        made.append(buffer)
        return buffer.int_ptr

    made, address = [], ctypes.cast(create, ctypes.c_void_p).value
    from_pointer = cl.Buffer.from_int_ptr
    monkeypatch.setattr(cl.Buffer, "from_int_ptr", lambda at, retain: from_pointer(at, not retain))
    monkeypatch.setattr(nvidia_buffers, "extension_address", lambda *_: address)
    queue = runtime.queue()
    monkeypatch.setattr("vp9gpu._opencl.runtime.traits_of", lambda _: Traits(has_host_buffers=True))
    pinned(runtime, queue, 100)[:] = 7
    with pytest.raises(DeviceError, match=r"out of memory \(clCreateBufferNV"):
        pinned(runtime, queue, 101)
    assert asked == [(runtime.context.int_ptr, 1, 100), (runtime.context.int_ptr, 1, 101)]


def test_build_logs_show_only_on_failure(capfd, recwarn):
    runtime = runtime_for(CONFIG)
    noisy = "#warning chatter\n__kernel void nothing(__global int *values) { values == 0; }"
    assert runtime.program(noisy) is runtime_for(CONFIG).program(noisy)
    assert (*capfd.readouterr(), len(recwarn)) == ("", "", 0)
    with pytest.raises(DeviceError, match=r"(?s)do not compile.*misspelt"):
        runtime.program("\n__kernel void broken(void) { misspelt = 1; }")


@pytest.mark.parametrize(("version", "may_share"), [("3.1+debian", False), ("10.0", True)])
def test_an_old_pocl_gets_one_queue(version, may_share, monkeypatch):
    monkeypatch.delenv("VP9GPU_ONE_QUEUE")
    handle = SimpleNamespace(platform=SimpleNamespace(name=POCL), type=CPU, driver_version=version)
    assert traits_of(handle).queues_may_share is may_share


def test_private_switches(monkeypatch):
    runtime = runtime_for(CONFIG)
    for schedule, may_wait in (("wait", True), ("steps", False)):
        monkeypatch.setenv("VP9GPU_SCHEDULE", schedule)
        assert runtime.traits.groups_may_wait is may_wait
    monkeypatch.setenv("VP9GPU_PORTABLE", "1")
    source = "#if !defined(NVIDIA_SM) && !defined(CPU_X86)\n__kernel void portable(void) {}\n#endif"
    assert runtime.program(source).kernel_names == "portable"
