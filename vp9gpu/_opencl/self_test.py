"""Whether a device writes the right bytes: tried once in a child process, and then remembered.

The child is `vp9gpu._known_answers`. A driver that crashes takes only the child down, and the
kernels that it compiles stay in the driver's cache for the real run.
"""

import functools
import hashlib
import json
import logging
import os
import subprocess
import sys
import threading
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from importlib.machinery import PathFinder
from pathlib import Path

from vp9gpu import _native, _system
from vp9gpu._config import Config, pixel_format_of
from vp9gpu._device import Device
from vp9gpu._interpreter import child_command, child_environment, has_interpreter
from vp9gpu._opencl.process import cache_folder
from vp9gpu._opencl.traits import Traits
from vp9gpu._vp9.records import CL_FOLDER

ANSWERS = Path(__file__).parents[1] / "_known_answers.json"
SWITCH = "VP9GPU_SELF_TEST"
MARK = "self-test: "
"""Starts the child's own lines, among whatever its driver prints."""

PATIENCE_SECONDS = 600
"""For each of the child's steps, after which it ends itself. A busy machine needs more in all."""
_MOST_STEPS = 8
_CHILD_GAVE_UP = "Timeout ("  # how faulthandler says so

_log = logging.getLogger("vp9gpu")


@dataclass(frozen=True)
class Part:
    """Each is tested when first used, so that no run waits for kernels that it does not need."""

    mode: str = "live"
    bit_depth: int = 8
    chroma: str = "420"

    def __str__(self) -> str:
        return f"{self.mode}-{self.chroma}p{self.bit_depth}"


def part_for(config: Config) -> Part:
    own = pixel_format_of(config)
    return Part("lookahead" if config.lookahead else "live", own.bit_depth, own.chroma)


@dataclass(frozen=True)
class Outcome:
    """Of one child."""

    fault: str = ""
    obstacle: str = ""
    """Why the test says nothing of the device, as when another program held all its memory."""
    log: str = ""


@dataclass(frozen=True)
class Verdict:
    """What is known of one device, driver and build."""

    passed: str = ""
    """The parts, with spaces between them."""
    intrinsics_fault: str = ""
    """What went wrong with the vendor's instructions. All else is then about the portable twins."""
    fault: str = ""


_verdicts: dict[tuple[Path, Part], Verdict] = {}
_lock = threading.Lock()


def verdict_on(device: Device, traits: Traits, part: Part, *, is_last: bool) -> Verdict:
    """Tests it if need be. A fault may have had a passing cause, such as a full disk, so the last
    device that is left gets another try in each process."""
    if os.environ.get(SWITCH) == "0":
        return Verdict()
    key = _record_of(device, traits), part
    if key not in _verdicts:  # Or a stream would wait for the test of some other device.
        with _lock:
            if key not in _verdicts:
                _verdicts[key] = _settle(device, traits, part, is_last)
    return _verdicts[key]


def _settle(device: Device, traits: Traits, part: Part, is_last: bool) -> Verdict:
    verdict = recorded(device, traits)
    if verdict.fault and is_last:
        verdict = Verdict()
    covering = {str(part), str(replace(part, mode="lookahead"))}  # That has the live streams too.
    if not verdict.fault and covering.isdisjoint(verdict.passed.split()):
        _log.warning(
            "compiling kernels for %s, and testing them; only the first run waits for this", device
        )
        verdict, outcomes = examine(device, traits, part, verdict)
        if obstacle := outcomes[-1].obstacle:
            _log.warning("%s is used without a self-test: %s", device, obstacle)
    return verdict


def examine(
    device: Device, traits: Traits, part: Part, verdict: Verdict
) -> tuple[Verdict, list[Outcome]]:
    """Adds one part to a verdict, and records that. A second outcome is of the portable twins."""
    outcomes = [_run_child(device, part, portable=bool(verdict.intrinsics_fault))]
    if outcomes[0].fault and traits.intrinsics and not verdict.intrinsics_fault:
        verdict = Verdict(intrinsics_fault=outcomes[0].fault)
        outcomes.append(_run_child(device, part, portable=True))
    if outcomes[-1].fault:
        verdict = Verdict(fault=outcomes[-1].fault)
    elif not outcomes[-1].obstacle:
        verdict = replace(verdict, passed=f"{verdict.passed} {part}".strip())
    with suppress(OSError):
        _record_of(device, traits).write_text(json.dumps(asdict(verdict)))
    return verdict, outcomes


def recorded(device: Device, traits: Traits) -> Verdict:
    with suppress(OSError, ValueError, TypeError):
        return Verdict(**json.loads(_record_of(device, traits).read_bytes()))
    return Verdict()


def _record_of(device: Device, traits: Traits) -> Path:
    """Cards of one model share it."""
    identity = repr((device.name, device.platform, device.driver, traits, _build()))
    return cache_folder() / f"self-test-{hashlib.sha256(identity.encode()).hexdigest()[:32]}"


@functools.cache
def _build() -> str:
    """Changes with the kernels, the C and the answers. Reading them all would slow every start."""
    writer = PathFinder.find_spec("_bitstream", _native.__path__)
    paths = [str(ANSWERS), *([writer.origin] if writer and writer.origin else [])]
    for folder, _, names in os.walk(CL_FOLDER):
        paths += [os.path.join(folder, name) for name in names if name.endswith((".cl", ".h"))]
    stamps = [(path, (status := os.stat(path)).st_size, status.st_mtime_ns) for path in paths]
    return hashlib.sha256(ascii(sorted(stamps)).encode()).hexdigest()


def _run_child(device: Device, part: Part, *, portable: bool) -> Outcome:
    if not has_interpreter():
        return Outcome(obstacle="this program has no Python interpreter to start")
    wanted = {"device": asdict(device), "part": asdict(part), "portable": portable}
    request = json.dumps(wanted | {"patience": PATIENCE_SECONDS})
    try:
        child = subprocess.run(
            child_command("vp9gpu._known_answers", request),
            env=child_environment() | {SWITCH: "0"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            timeout=_MOST_STEPS * PATIENCE_SECONDS,
        )
    except subprocess.TimeoutExpired as error:
        return Outcome(fault=f"it did not finish in {error.timeout:.0f} s")
    except OSError as error:
        return Outcome(obstacle=f"cannot start {sys.executable}: {error.strerror}")
    return _outcome(child.returncode, child.stdout)


def _outcome(status: int, output: str) -> Outcome:
    """The child says what a crash would mean from there on, and at last how it went."""
    lines = output.splitlines()
    own = [line.partition(MARK)[2] for line in lines if MARK in line]
    log = "\n".join(line for line in lines if MARK not in line)
    ending = f"signal {-status}" if status < 0 else f"status {status:#x}"
    if status in _system.KILLED_STATUSES or not own:
        return Outcome(obstacle=f"its process ended with {ending}", log=log)
    said = json.loads(own[-1])
    if "doing" in said:
        has_hung = _CHILD_GAVE_UP in log
        what = f"hung for {PATIENCE_SECONDS} s" if has_hung else f"crashed with {ending}"
        return Outcome(fault=f"it {what} while {said['doing']}", log=log)
    return Outcome(**said, log=log)
