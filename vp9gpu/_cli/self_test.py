"""`vp9gpu --self-test`: tests the device afresh, and prints a report for a bug tracker."""

import platform
import textwrap
from importlib import metadata
from typing import Any

from vp9gpu._cli.console import show
from vp9gpu._config import Config
from vp9gpu._device import Device
from vp9gpu._opencl import discovery
from vp9gpu._opencl.self_test import Outcome, Part, Verdict, examine, part_for
from vp9gpu._opencl.traits import traits_of, unmet_limit

_MOST_LOG_LINES = 40


def self_test(settings: dict[str, Any]) -> bool:
    """Goes through the devices as a run would. Returns whether the first passed in every way."""
    packages = ("vp9gpu", "pyopencl", "numpy", "av")
    show(", ".join(f"{name} {metadata.version(name)}" for name in packages))
    show(f"Python {platform.python_version()} on {platform.platform()}")
    show(discovery.device_report())
    own: dict[str, Any] = {name: settings.get(name) for name in ("bit_depth", "chroma", "profile")}
    parts = [part_for(Config(width=1, height=1, lookahead=frames, **own)) for frames in (0, 1)]
    is_faultless = True
    for device in discovery.candidates(settings.get("device"), settings.get("require_gpu", False)):
        verdict = _report_on(device, parts)
        is_faultless &= verdict == Verdict(passed=" ".join(map(str, parts)))
        if not verdict.fault:
            break
    return is_faultless


def _report_on(device: Device, parts: list[Part]) -> Verdict:
    handle = discovery.handle_of(device)
    traits = traits_of(handle)
    show(f"\nDevice {device.index}: {device}\n  {handle.version.strip()}, driver {device.driver}")
    show(f"  options: {' '.join(traits.all_options())}")
    verdict = Verdict(fault=unmet_limit(handle))
    if verdict.fault:
        show(f"  FAILED: {verdict.fault}")
    for part in parts:
        if not verdict.fault:
            verdict, outcomes = examine(device, traits, part, verdict)
            for label, outcome in zip((part, f"{part}, portable twins"), outcomes, strict=False):
                show(f"  {label}: {_in_words(outcome)}")
    return verdict


def _in_words(outcome: Outcome) -> str:
    if not outcome.fault and not outcome.obstacle:
        return "passed"
    result = f"FAILED: {outcome.fault}" if outcome.fault else f"NOT TESTED: {outcome.obstacle}"
    log = "\n".join(outcome.log.strip().splitlines()[:_MOST_LOG_LINES])
    return f"{result}\n{textwrap.indent(log, '    ')}".rstrip()
