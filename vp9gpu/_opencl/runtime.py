"""A device's context and compiled programs, which all the streams of a process share."""

import hashlib
import logging
import pickle
import sqlite3
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from typing import Any, cast

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from vp9gpu._config import Config
from vp9gpu._device import Device
from vp9gpu._errors import DeviceError
from vp9gpu._opencl import bundled_pocl, caches, nvidia_buffers
from vp9gpu._opencl.discovery import choose, handle_of, verdict_on
from vp9gpu._opencl.process import cache_folder, refuse_forked_child
from vp9gpu._opencl.self_test import part_for
from vp9gpu._opencl.traits import Traits, traits_of

_log = logging.getLogger("vp9gpu")

_OUT_OF_MEMORY = (
    cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE,
    cl.status_code.OUT_OF_HOST_MEMORY,
    cl.status_code.INVALID_BUFFER_SIZE,
)


class OutOfMemoryError(DeviceError):
    def __init__(
        self, detail: str, owner: str = "device", advice: str = "encode fewer or smaller streams"
    ) -> None:
        super().__init__(detail, owner, advice)
        self.detail, self.owner, self._advice = detail, owner, advice

    def __str__(self) -> str:
        return f"the {self.owner} is out of memory ({self.detail}): free some, or {self._advice}"


class Runtime:
    """One device's context and programs. Any thread may use it."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self._handle = handle_of(device)
        if bundled_pocl.is_bundled(self._handle):
            bundled_pocl.prepare(self._handle)
        caches.mend_pyopencl()
        self.context = cl.Context([self._handle])
        self.alignment: int = self._handle.mem_base_addr_align // 8
        self.is_portable = False
        """Keeps the vendor's instructions out of the programs to come."""
        self._programs: dict[tuple[object, ...], cl.Program] = {}
        self._only_queues: dict[bool, cl.CommandQueue] = {}
        self._build_lock = threading.Lock()
        self._has_explained_wait = False

    @property
    def traits(self) -> Traits:
        """As they apply now."""
        traits = traits_of(self._handle)
        return replace(traits, intrinsics=()) if self.is_portable else traits

    @property
    def largest_buffer_bytes(self) -> int:
        if self.traits.understates_allocations:
            return self.device.memory_bytes
        return int(self._handle.max_mem_alloc_size)

    def host_buffer(self, nbytes: int) -> cl.Buffer:
        """For memory that no kernel sees."""
        if not self.traits.has_host_buffers:
            flags = cl.mem_flags.READ_WRITE | cl.mem_flags.ALLOC_HOST_PTR
            return cl.Buffer(self.context, flags, nbytes)
        if isinstance(buffer := nvidia_buffers.host_buffer(self.context, nbytes), int):
            raise failure(buffer, f"clCreateBufferNV ended with status {buffer}")
        return buffer

    def queue(self, profiling: bool = False) -> cl.CommandQueue:
        """An in-order queue. Unless queues may share an arena, there is one with profiling,
        which slows every launch, and one without."""
        if self.traits.queues_may_share:
            return self._new_queue(profiling)
        if profiling not in self._only_queues:
            self._only_queues[profiling] = self._new_queue(profiling)
        return self._only_queues[profiling]

    def _new_queue(self, profiling: bool) -> cl.CommandQueue:
        properties: Any = cl.command_queue_properties.PROFILING_ENABLE if profiling else 0
        with device_errors():
            return cl.CommandQueue(self.context, properties=properties)

    def program(self, source: str) -> cl.Program:
        """The program of a source text, which is built only once.

        Kernel objects hold their arguments, so each user makes its own with `cl.Kernel`.
        """
        options = self.traits.all_options()
        key = (source, options)
        with self._build_lock:
            if key not in self._programs:
                self._programs[key] = self._build(source, options)
            return self._programs[key]

    def _build(self, source: str, options: tuple[str, ...]) -> cl.Program:
        """PoCL and NVIDIA's driver keep what they compile on disk, and pyopencl does so for the
        rest. None of them tells whether it will hit, so a file records each build."""
        identity = repr((self.device.name, self.device.driver, options, source))
        built = cache_folder() / f"built-{hashlib.sha256(identity.encode()).hexdigest()[:32]}"
        if not built.exists() and not self._has_explained_wait:
            self._has_explained_wait = True
            _log.warning("compiling kernels for %s; only the first run waits for this", self.device)
        is_pocl = self.traits.aborts_on_damaged_cache
        try:
            with (
                caches.mended_pocl(built) if is_pocl else nullcontext(),
                warnings.catch_warnings(action="ignore", category=cl.CompilerWarning),
            ):
                program: cl.Program = cl.Program(self.context, source).build(list(options))
        except cl.Error as error:
            # PoCL fails like this, with an empty log, where it cannot write to its cache.
            advice = f" (if {caches.pocl_folder()} is full or damaged, delete it)" * is_pocl
            raise DeviceError(
                f"the kernels do not compile for {self.device}{advice}: {error}"
            ) from error
        with suppress(OSError):
            built.touch()
        return program


_runtimes: dict[Device, Runtime] = {}
_runtimes_lock = threading.Lock()


def runtime_for(config: Config) -> Runtime:
    """The runtime of the device that the config asks for."""
    part = part_for(config)
    device = choose(config.device, config.require_gpu, part)
    is_portable = bool(verdict_on(device, part).intrinsics_fault)
    with _runtimes_lock, device_errors():
        if device not in _runtimes:
            _runtimes[device] = Runtime(device)
        _runtimes[device].is_portable |= is_portable
        return _runtimes[device]


@contextmanager
def device_errors() -> Iterator[None]:
    """Turns pyopencl's errors into `DeviceError`, and keeps forked children out."""
    refuse_forked_child()
    try:
        yield
    except cl.Error as error:
        detail = str(error).partition("\n")[0]
        raise failure(getattr(error, "code", None), detail) from error
    except (sqlite3.Error, pickle.UnpicklingError) as error:
        raise DeviceError(
            f"pyopencl cannot use its cache ({error}): delete {caches.pyopencl_folder()}"
        ) from error


def failure(code: int | None, detail: str) -> DeviceError:
    if code in _OUT_OF_MEMORY:
        return OutOfMemoryError(detail)
    return DeviceError(f"the OpenCL device failed: {detail}")


def device_buffer(runtime: Runtime, contents: NDArray[Any]) -> cl.Buffer:
    flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
    return cl.Buffer(runtime.context, flags, hostbuf=contents)


def pinned(runtime: Runtime, queue: cl.CommandQueue, nbytes: int) -> NDArray[np.uint8]:
    """Page-locked host memory, which a device copies from or to without the host's help.

    It lives as long as the array and its views.
    """
    access: Any = cl.map_flags.READ | cl.map_flags.WRITE
    try:
        with device_errors():
            buffer = runtime.host_buffer(nbytes)
            array, _ = cl.enqueue_map_buffer(queue, buffer, access, 0, (nbytes,), np.dtype("B"))
    except OutOfMemoryError as error:
        raise OutOfMemoryError(error.detail, "host") from error.__cause__
    return cast(NDArray[np.uint8], array)
