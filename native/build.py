"""Describes the extension module `vp9gpu._native._bitstream` to cffi. setup.py runs this file."""

import runpy
from pathlib import Path

import cffi

NATIVE = Path("native")
GENERATED = Path("build/generated")
KERNELS = Path("cl")
RECORDS = KERNELS / "shared/bitstream_records.h"
TABLES = Path("vp9gpu/_vp9/tables.json")
API = tuple(f"api/{name}.h" for name in ("writer", "commands", "copy", "handoff", "read", "relay"))
FOR_TESTS = ("base/cpu.h", "entropy/boolcoder.h", "entropy/lanes.h")
INTERFACES = (*API, *FOR_TESTS)
SOURCES = [str(path) for path in sorted(NATIVE.rglob("*.c"))]
INCLUDES = [str(NATIVE), str(KERNELS), str(GENERATED)]
OPTIONS = ["-std=c11", "-O3", "-pthread", "-fvisibility=hidden", "-Wall", "-Wextra"]
KEEP_THE_GIL = ("vp9w_submit", "vp9w_expect", "vp9w_ready", "vp9w_collect", "vp9c_poll_event")
"""Handing the GIL to another thread and back would take far longer than these calls."""


def table_definitions() -> str:
    tables = runpy.run_path(str(TABLES.with_suffix(".py")))
    return str(tables["declare"](tables["table_names"](), "static const"))


def declarations(header: Path) -> str:
    """The header without its preprocessor lines, which cffi cannot read."""
    lines = header.read_text().replace("\\\n", "").splitlines()
    return "\n".join(line for line in lines if not line.startswith("#"))


def gil_macros() -> str:
    """cffi brackets each call with these two, in a function that is named after it."""
    keeps = " || ".join(f'!strcmp(__func__, "_cffi_f_{name}")' for name in KEEP_THE_GIL)
    return f"""
#include <string.h>
#undef Py_BEGIN_ALLOW_THREADS
#undef Py_END_ALLOW_THREADS
#define Py_BEGIN_ALLOW_THREADS {{ PyThreadState *saved = {keeps} ? NULL : PyEval_SaveThread();
#define Py_END_ALLOW_THREADS if (saved) PyEval_RestoreThread(saved); }}
"""


GENERATED.mkdir(parents=True, exist_ok=True)
(GENERATED / "vp9_tables.h").write_text(table_definitions())

ffi = cffi.FFI()
ffi.cdef(declarations(RECORDS) + "\n".join(declarations(NATIVE / name) for name in INTERFACES))
ffi.set_source(
    "vp9gpu._native._bitstream",
    "\n".join(f'#include "{name}"' for name in INTERFACES) + gil_macros(),
    sources=SOURCES,
    depends=[str(path) for path in [*sorted(NATIVE.rglob("*.h")), RECORDS, TABLES]],
    include_dirs=INCLUDES,
    extra_compile_args=[*OPTIONS, "-flto"],
    extra_link_args=["-O3", "-flto", "-pthread"],
)
