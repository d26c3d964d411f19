"""Builds the wheels, each for Python 3.11 and later: `python scripts/build_wheels.py [TARGET...]`.

Run it on x86-64 Linux in the project's folder, with micromamba and `pip install '.[release]'`.
setuptools lays one wheel out, and Zig compiles the C extension again for each target.
"""

import argparse
import runpy
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import NamedTuple

OLDEST_PYTHON = "3.11"


class Target(NamedTuple):
    zig: str
    tag: str
    options: tuple[str, ...]
    module: str = "_bitstream.abi3.so"


# Zig's link-time optimisation works only for Linux.
TARGETS = {
    "linux-x86_64": Target("x86_64-linux-gnu.2.17", "manylinux_2_17_x86_64", ("-flto",)),
    "linux-aarch64": Target("aarch64-linux-gnu.2.17", "manylinux_2_17_aarch64", ("-flto",)),
    "windows": Target("x86_64-windows-gnu", "win_amd64", ("-DMS_WIN64",), "_bitstream.pyd"),
    "macos": Target("aarch64-macos.11.0", "macosx_11_0_arm64", ("-Wl,-undefined,dynamic_lookup",)),
}


def run(*command: str | Path) -> None:
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        raise SystemExit(result.stdout + result.stderr)


def python_options(name: str, scratch: Path) -> list[str]:
    """The limited API is the same on every little-endian 64-bit Unix, so these headers serve."""
    if name != "windows":
        return ["-isystem", sysconfig.get_path("include")]
    prefix = scratch / "windows-python"
    place = ("--platform", "win-64", "-p", prefix, "-c", "conda-forge")
    run("micromamba", "create", "-qy", "--no-deps", *place, f"python={OLDEST_PYTHON}")
    return ["-isystem", str(prefix / "include"), str(prefix / "libs/python3.lib")]


def compile_module(name: str, folder: Path, scratch: Path) -> None:
    target, build = TARGETS[name], runpy.run_path("native/build.py")
    build["ffi"].emit_c_code(str(scratch / "module.c"))
    major, minor = map(int, OLDEST_PYTHON.split("."))
    run(
        *(sys.executable, "-m", "ziglang", "cc", "-target", target.zig, "-shared", "-s"),
        *(*build["OPTIONS"], "-DNDEBUG", f"-DPy_LIMITED_API=0x{major:02x}{minor:02x}0000"),
        *(*target.options, *(f"-I{path}" for path in build["INCLUDES"])),
        *(scratch / "module.c", *build["SOURCES"], *python_options(name, scratch)),
        *("-o", scratch / target.module),
    )
    for old in folder.glob("_bitstream.*"):
        old.unlink()
    shutil.move(scratch / target.module, folder)


def build_wheels(names: list[str], out: Path, scratch: Path) -> None:
    wheel = (sys.executable, "-m", "wheel")
    run(sys.executable, "-m", "build", "--outdir", scratch)  # from the sdist, so it is clean
    run(*wheel, "unpack", "--dest", scratch / "tree", *scratch.glob("*.whl"))
    [tree] = (scratch / "tree").iterdir()
    [description] = tree.glob("*.dist-info/WHEEL")
    untagged = [line for line in description.read_text().split("\n") if line and line[:4] != "Tag:"]
    for name in names:
        compile_module(name, tree / "vp9gpu/_native", scratch)
        tag = f"Tag: cp{OLDEST_PYTHON.replace('.', '')}-abi3-{TARGETS[name].tag}"
        description.write_text("\n".join([*untagged, tag, ""]))
        run(*wheel, "pack", "--dest-dir", out, tree)
        print(f"built the wheel for {name} in {out}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=", ".join(TARGETS))
    parser.add_argument("--out-dir", type=Path, default=Path("dist"))
    options = parser.parse_args()
    if unknown := set(options.targets) - set(TARGETS):
        parser.error(f"{unknown.pop()} is no target")
    options.out_dir.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        build_wheels(options.targets or list(TARGETS), options.out_dir, Path(scratch))


if __name__ == "__main__":
    main()
