"""Compiles the kernels for GPUs that are not here, and prints what each kernel takes.

    python scripts/compile_kernels.py gfx1100 tgllp sm_120

AMD's targets need clang and ROCm's device libraries, Intel's need ocloc, and NVIDIA's need clang
and ptxas. Drivers have compilers of their own, so a real card's figures will differ somewhat.
With VP9GPU_PORTABLE=1 it compiles the portable twins.
"""

import argparse
import os
import re
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import pyopencl as cl

from vp9gpu._opencl.traits import traits_of
from vp9gpu._stages import conversion, program
from vp9gpu._vp9.pixel_format import PixelFormat

TARGETS = ("gfx1030", "gfx1100", "tgllp", "dg2-g10", "sm_61", "sm_75", "sm_86", "sm_90", "sm_120")
PROGRAMS = (program.FILES, program.LOOKAHEAD_FILES, conversion.FILES)
ROW = "{:<24}{:>10}{:>16}{:>16}"
INTEL_DOT_PRODUCTS = """
int __builtin_IB_dp4a_uu(int, int, int) __attribute__((const));
int __builtin_IB_dp4a_us(int, int, int) __attribute__((const));
#define dot_4x8packed_uu_uint(a, b) __builtin_IB_dp4a_uu(0, a, b)
#define dot_4x8packed_us_int(a, b) __builtin_IB_dp4a_us(0, a, b)
"""
"""Debian 12's ocloc has the instructions, but not the extension's names for them."""


class Usage(NamedTuple):
    kernel: str
    registers: str
    """A work-item's. Intel's compiler instead fits 8, 16 or 32 work-items in a thread's."""
    spilled: str
    scratch_bytes: int
    """Memory for spills and private arrays: a work-item's, or on Intel a thread's."""


def run(*command: str | Path, **variables: str) -> str:
    result = subprocess.run(command, capture_output=True, text=True, env=os.environ | variables)
    if result.returncode:
        raise SystemExit(f"{command[0]} failed:\n{result.stdout}{result.stderr}")
    return result.stdout + result.stderr


def options_for(platform: str, extensions: str = "", **facts: int) -> tuple[str, ...]:
    """What vp9gpu would give the driver of such a card."""
    card: Any = SimpleNamespace(platform=SimpleNamespace(name=platform), type=cl.device_type.GPU)
    vars(card).update(facts, version="OpenCL 3.0", extensions=extensions)
    return traits_of(card).all_options()


def number(pattern: str, text: str) -> int:
    return int(found[1]) if (found := re.search(pattern, text)) else 0


def amd(target: str, source: Path, tools: argparse.Namespace) -> Iterator[Usage]:
    options = options_for("AMD Accelerated Parallel Processing")
    machine = ("-target", "amdgcn-amd-amdhsa", f"-mcpu={target}", f"--rocm-path={tools.rocm}")
    assembly = run(tools.clang, "-x", "cl", "-O3", *machine, *options, "-S", "-o", "-", source)
    for entry in assembly.partition("amdhsa.kernels:")[2].split(".args:")[1:]:
        yield Usage(
            re.findall(r"\.symbol: +(\w+)", entry)[0],
            str(number(r"\.vgpr_count: +(\d+)", entry)),
            str(number(r"\.vgpr_spill_count: +(\d+)", entry)) + " registers",
            number(r"\.private_segment_fixed_size: +(\d+)", entry),
        )


def intel(target: str, source: Path, tools: argparse.Namespace) -> Iterator[Usage]:
    options = " ".join(options_for("Intel(R) OpenCL Graphics", "cl_khr_integer_dot_product"))
    own = source.with_name(f"{target}.cl")
    own.write_text(INTEL_DOT_PRODUCTS + source.read_text())
    binary, dumps = source.with_name(f"{target}.bin"), source.with_name(target)
    run(
        *(tools.ocloc, "compile", "-device", target, "-file", own, "-options", options),
        *("-out_dir", source.parent, "-output", binary.name, "-output_no_suffix"),
        *("--format", "zebin"),
        IGC_ShaderDumpEnable="1",
        IGC_DumpToCustomDir=str(dumps),
    )
    [data] = [path.read_bytes() for path in (binary, Path(f"{binary}.bin")) if path.exists()]
    description = data[data.index(b"\nkernels:") :].partition(b"\0")[0].decode(errors="replace")
    for entry in description.partition("\nkernels_misc_info")[0].split("\n  - name:")[1:]:
        if (name := entry.split()[0]) == "Intel_Symbol_Table_Void_Program":
            continue
        width = number(r"simd_size: +(\d+)", entry)
        scratch = sum(map(int, re.findall(r"usage: +\w+\s+size: +(\d+)", entry)))
        yield Usage(name, f"SIMD{width}", f"{intel_spills(name, width, dumps)} bytes", scratch)


def intel_spills(kernel: str, width: int, dumps: Path) -> int:
    """Only the listings tell. After a first try that spills much, the compiler makes a second."""
    listings = sorted(dumps.glob(f"*_simd{width}_*.asm"), key=lambda path: len(path.name))
    [*_, text] = (own for own in map(Path.read_text, listings) if f"//.kernel {kernel}\n" in own)
    return number(r"\.spill size (\d+)", text)


def with_group_sizes(ptx: str, llvm_ir: str) -> str:
    """NVIDIA's driver passes stated sizes on, and clang does not. They lift the registers' cap."""
    nodes = dict(re.findall(r"^(!\d+) = !\{(.*)\}$", llvm_ir, re.MULTILINE))
    for kernel, node in re.findall(r"define .*@(\w+)\(.*!reqd_work_group_size (!\d+)", llvm_ir):
        shape = nodes[node].replace("i32 ", "")
        ptx = re.sub(rf"\.entry {kernel}\([^)]*\)", rf"\g<0>\n.reqntid {shape}", ptx)
    return ptx


def nvidia(target: str, source: Path, tools: argparse.Namespace) -> Iterator[Usage]:
    major, minor = divmod(int(target.removeprefix("sm_")), 10)
    facts = {"compute_capability_major_nv": major, "compute_capability_minor_nv": minor}
    options = options_for("NVIDIA CUDA", "", **facts)
    [cap] = [each for each in options if each.startswith("-cl-nv-maxrregcount=")]
    llvm_ir, ptx = source.with_suffix(".ll"), source.with_suffix(".ptx")
    # ptxas takes code for an older card, and clang may not know the newest.
    machine = ("-target", "nvptx64--nvidiacl", f"-march=sm_{min(10 * major + minor, 86)}")
    linking = ("-Xclang", "-mlink-builtin-bitcode", "-Xclang", tools.libclc)
    own = [each for each in options if each != cap]
    features = ("-Xclang", "-target-feature", "-Xclang", "+ptx78")
    command = (tools.clang, "-x", "cl", *machine, *features, *linking, *own, "-S", source)
    run(*command, "-O0", "-emit-llvm", "-o", llvm_ir)
    run(*command, "-O3", "-o", ptx)
    ptx.write_text(with_group_sizes(ptx.read_text(), llvm_ir.read_text()))
    limit = cap.replace("-cl-nv-", "--")
    log = run(tools.ptxas, "-v", f"-arch={target}", limit, ptx, "-o", ptx.with_suffix(".cubin"))
    for entry in log.split("Compiling entry function '")[1:]:
        yield Usage(
            entry.partition("'")[0],
            str(number(r"Used (\d+) registers", entry)),
            str(number(r"(\d+) bytes spill stores", entry)) + " bytes",
            number(r"(\d+) bytes stack frame", entry),
        )


def compiled(target: str, files: tuple[str, ...], tools: argparse.Namespace) -> list[Usage]:
    vendor = amd if target[:3] == "gfx" else nvidia if target[:3] == "sm_" else intel
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "kernels.cl")
        source.write_text(program.program_source(files, PixelFormat(tools.bit_depth)))
        if not (usages := list(vendor(target, source, tools))):
            raise SystemExit(f"the compiler for {target} reported no kernel")
        return usages


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", default=TARGETS)
    parser.add_argument("--files", nargs="+", help="only these files of cl/")
    parser.add_argument("--bit-depth", type=int, choices=(8, 10, 12), default=8)
    for tool in ("clang", "ocloc", "ptxas"):
        parser.add_argument(f"--{tool}", default=tool)
    parser.add_argument("--rocm", default="/opt/rocm", help="the folder that holds amdgcn/bitcode")
    parser.add_argument("--libclc", default="/usr/lib/clc/nvptx64--nvidiacl.bc")
    tools = parser.parse_args()
    programs = [tuple(tools.files)] if tools.files else PROGRAMS
    for target in tools.targets:
        usages = sorted(usage for files in programs for usage in compiled(target, files, tools))
        print(ROW.format(target, "registers", "spilled", "scratch bytes"))
        print(*(ROW.format(*usage) for usage in usages), "", sep="\n", flush=True)


if __name__ == "__main__":
    main()
