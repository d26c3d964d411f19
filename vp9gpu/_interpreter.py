"""Running a module of this package in another process, without the caller's main script."""

import os
import sys
from pathlib import Path

_HOME = Path(__file__).parents[1]


def has_interpreter() -> bool:
    """A frozen program's executable would start the whole program again."""
    return bool(sys.executable) and not getattr(sys, "frozen", False)


def child_command(module: str, *arguments: str) -> list[str]:
    return [sys.executable, "-P", "-X", "faulthandler", "-m", module, *arguments]


def child_environment() -> dict[str, str]:
    """An empty entry stands for the current folder, which may have changed since the import."""
    path = os.pathsep.join(str(each or _HOME) for each in sys.path)
    # No child uses BLAS, whose threads would spin on every core while NumPy loads.
    return os.environ | {"PYTHONPATH": path, "OPENBLAS_NUM_THREADS": "1"}
