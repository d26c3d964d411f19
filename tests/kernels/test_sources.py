"""The files of cl/: their layers, their includes, and the loader that joins them."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from vp9gpu._opencl.source import expand, read
from vp9gpu._stages import conversion, program
from vp9gpu._vp9.pixel_format import PIXEL_FORMATS, PixelFormat

ROOT = Path(__file__).parents[2] / "cl"
FILES = sorted(
    str(path.relative_to(ROOT)) for path in ROOT.rglob("*") if path.suffix in {".h", ".cl"}
)
GENERATED = program.generated_headers(PixelFormat())
LIBRARIES = ("shared", "base", "dsp", "residual")
STAGES = ("input", "lookahead", "analyse", "encode", "filter")
CLANG = shutil.which("clang-19") or shutil.which("clang")
needs_clang = pytest.mark.skipif(not CLANG, reason="clang is not installed")


def includes(name):
    return re.findall(r'#\s*include\s*"(.+)"', GENERATED.get(name) or read(name))


def folders_used_by(name):
    """A generated header counts as what it includes."""
    for other in includes(name):
        yield from folders_used_by(other) if other in GENERATED else [other.partition("/")[0]]


def assert_compiles(source, *options):
    command = [CLANG, "-x", "cl", "-cl-std=CL1.2", "-fsyntax-only", *options, "-"]
    result = subprocess.run(command, input=source, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("name", FILES)
def test_includes_run_one_way(name):
    folder = name.partition("/")[0]
    below = LIBRARIES if folder in STAGES else LIBRARIES[: LIBRARIES.index(folder)]
    assert set(folders_used_by(name)) <= {*below, folder}
    assert all(other.endswith(".h") for other in includes(name))


def test_every_file_is_in_a_program():
    source = program.program_source(
        program.FILES + program.LOOKAHEAD_FILES + conversion.FILES, PixelFormat()
    )
    assert set(re.findall(r'#line 1 "(.+)"', source)) == {*FILES, *GENERATED}


@needs_clang
@pytest.mark.parametrize("name", [*FILES, *GENERATED])
def test_a_file_compiles_on_its_own(name, tmp_path):
    """With clang's own includes, and a header twice over, so that it needs its `#pragma once`."""
    (tmp_path / "generated").mkdir()
    for path, text in GENERATED.items():
        (tmp_path / path).write_text(text)
    source = f'#include "{name}"\n' * (2 if name.endswith(".h") else 1)
    assert_compiles(source, f"-I{ROOT}", f"-I{tmp_path}")


@needs_clang
@pytest.mark.parametrize("capability", [30, 52, 61, 90])
def test_the_paths_for_nvidia_compile(capability):
    source = program.program_source(
        program.FILES + program.LOOKAHEAD_FILES + conversion.FILES, PixelFormat()
    )
    macros = (f"-DNVIDIA_SM={capability}", "-DNVIDIA_COMPILER=1")
    assert_compiles(source, "--target=nvptx64-nvidia-nvcl", *macros)


@needs_clang
@pytest.mark.parametrize("chip", ["gfx803", "gfx1030", "gfx1100"])
def test_the_paths_for_amd_compile(chip):
    source = program.program_source(program.FILES, PixelFormat())
    assert_compiles(source, "--target=amdgcn-amd-amdhsa", f"-mcpu={chip}", "-nogpulib", "-DAMD_GPU")


def test_the_loader_takes_each_file_once_and_keeps_its_line_numbers():
    files = {
        "a.cl": '#include "b.h"\n#include "c.h"\na',
        "b.h": '#pragma once\n#include "c.h"\nb',
        "c.h": "#pragma once\nc",
    }
    places, name, number = [], None, 0
    for line in expand(["a.cl", "b.h"], files).splitlines():
        if mark := re.fullmatch(r'#line (\d+) "(.+)"', line):
            number, name = int(mark[1]), mark[2]
        else:
            places += [(line, name, number)] if line else []
            number += 1
    assert places == [("c", "c.h", 2), ("b", "b.h", 3), ("a", "a.cl", 3)]


@needs_clang
@pytest.mark.parametrize("pixel_format", PIXEL_FORMATS, ids=str)
def test_every_pixel_format_compiles(pixel_format):
    files = program.FILES + program.LOOKAHEAD_FILES + conversion.FILES
    assert_compiles(program.program_source(files, pixel_format))


def test_every_barrier_goes_through_the_macro_that_pocl_needs():
    bare = {
        path.name for path in ROOT.rglob("*.*") if re.search(rb"\bbarrier\(", path.read_bytes())
    }
    assert bare == {"platform.h"}
