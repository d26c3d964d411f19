"""What a process must arrange before it starts OpenCL, and what it may not do afterwards."""

import atexit
import functools
import gc
import os
import shutil
import sys
import tempfile
import weakref
from pathlib import Path

from vp9gpu import _system
from vp9gpu._errors import DeviceError

# Below the user's cache folder: ours, PoCL's, and the two that pyopencl uses.
_CACHES = ("vp9gpu", "pocl/kcache", "pytools", "pyopencl")

_started = False
_forked = False
_with_threads: set[weakref.ref[object]] = set()  # A WeakSet's callback would swallow an interrupt.


def _note_fork() -> None:
    global _forked
    _forked = _started
    if _started or "av" in sys.modules:
        # PyAV leaves its filter graphs in reference cycles, and these objects join them. The
        # collector then leaves all that was inherited alone.
        cycle = [each() for each in list(_with_threads)]
        cycle.append(cycle)
        gc.freeze()


_system.after_fork(_note_fork)


def keep_in_children(owner: object) -> None:
    """Freeing a decoder or a filter graph waits for its threads, which a forked child lacks."""
    _with_threads.add(weakref.ref(owner, _with_threads.discard))


def refuse_forked_child() -> None:
    """Raises where OpenCL would hang: a driver's threads do not survive a fork."""
    if _forked:
        raise DeviceError(
            "OpenCL cannot be used in a process forked after its first use: start workers with "
            "multiprocessing's 'spawn' method, or fork before using vp9gpu"
        )


def start_opencl() -> None:
    """Must precede the first OpenCL call, as drivers read their environment only once."""
    global _started
    refuse_forked_child()
    cache_folder()
    if not _started:
        _system.sharpen_timers()
    _started = True


@functools.cache
def cache_folder() -> Path:
    """The package's cache folder. Drivers fail or recompile on every run when they cannot write
    theirs, so any such cache is redirected to the temporary folder."""
    root = Path(os.environ.get("XDG_CACHE_HOME") or _system.user_caches())
    if not all(_can_write(root / name) for name in _CACHES):
        root = _spare_folder()
        os.environ["XDG_CACHE_HOME"] = str(root)
    for variable, default in (
        ("POCL_CACHE_DIR", str(root / "pocl/kcache")),
        ("CUDA_CACHE_PATH", os.path.expanduser("~/.nv/ComputeCache")),
    ):
        if not _can_write(Path(os.environ.get(variable) or default)):
            os.environ[variable] = str(_spare_folder() / variable.lower())
    (root / "vp9gpu").mkdir(parents=True, exist_ok=True)
    return root / "vp9gpu"


def _can_write(folder: Path) -> bool:
    """Whether the folder is writable, or could be made."""
    nearest = next((path for path in (folder, *folder.parents) if os.path.lexists(path)), folder)
    return folder.is_absolute() and os.path.isdir(nearest) and os.access(nearest, os.W_OK | os.X_OK)


@functools.cache
def _spare_folder() -> Path:
    """A folder that only this user can write to, since drivers run the code that they cache."""
    try:
        folder = Path(tempfile.gettempdir(), f"vp9gpu-cache-{_system.user_id()}")
        if not os.path.lexists(folder):
            folder.mkdir(mode=0o700, exist_ok=True)
        if not _system.is_private_folder(folder.lstat()):
            folder = Path(tempfile.mkdtemp(prefix="vp9gpu-cache-"))
            atexit.register(shutil.rmtree, folder, ignore_errors=True)
    except OSError as error:
        raise DeviceError(
            "the kernel compiler has no folder to write to: set XDG_CACHE_HOME to a writable one"
        ) from error
    return folder
