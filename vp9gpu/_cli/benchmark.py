"""--benchmark: the speed of the whole pipeline on generated video."""

import logging
import os
import statistics
import time
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import vp9gpu
from vp9gpu._cli.console import show
from vp9gpu._cli.scene import Loop, Scene
from vp9gpu._modes import stays_live

SIZES = ((1280, 720), (1920, 1080), (3840, 2160))
_DISTINCT_FRAMES = 24
# In flight at the end of a run, where packets come faster than frames are coded.
_TAIL_FRAMES = 16


@dataclass(frozen=True)
class Plan:
    """A warm-up, then `laps` of `lap_frames` each."""

    warm_up: int
    laps: int
    lap_frames: int
    is_pipelined: bool

    @property
    def frames(self) -> int:
        return self.warm_up + self.laps * self.lap_frames + self.is_pipelined * _TAIL_FRAMES


GPU_PLAN = Plan(warm_up=128, laps=5, lap_frames=128, is_pipelined=True)
# A processor takes seconds over a large frame, and has no idle part that a pipeline would fill.
CPU_PLAN = Plan(warm_up=1, laps=3, lap_frames=1, is_pipelined=False)


def benchmark(settings: dict[str, Any]) -> None:
    """Prints frames a second and each stage's time, at the size in `settings` or at three."""
    settings = dict(settings)
    width, height = settings.pop("width", None), settings.pop("height", None)
    if (width is None) != (height is None):
        raise vp9gpu.ConfigError("--benchmark takes both -w and -h, or neither")
    if settings.get("lookahead") and not stays_live(settings):
        logging.getLogger("vp9gpu").warning(
            "--benchmark measures live encoding, with no look-ahead"
        )
    fixed = {"raw_format": "i420", "skip": 0, "drop_frame_pct": 0, "lookahead": 0}
    fixed |= {"passes": 1, "target_size": None, "only_pass": None, "first_pass_file": None}
    settings = {"fps": 30, "container": "ivf"} | settings | fixed

    trial = _encode(Loop([Scene(64, 64).frame(0)]), (64, 64), 2, settings)[0]
    settings["speed"] = trial.config.speed
    plan = GPU_PLAN if trial.device.is_gpu else CPU_PLAN
    show(f"{trial.device}, --cpu-used={trial.config.speed}")
    for size in [(width, height)] if width else SIZES:
        _measure(size, plan, settings)


def _measure(size: tuple[int, int], plan: Plan, settings: dict[str, Any]) -> None:
    scene = Scene(*size)
    frames = [scene.frame(number) for number in range(min(plan.frames, _DISTINCT_FRAMES))]
    profiling = settings | {"profile_stages": True}
    if plan.is_pipelined:  # Profiling would slow the timed run.
        summary, times = _encode(Loop(frames), size, plan.frames, settings)
        stage_ms = _encode(Loop(frames), size, plan.lap_frames, profiling)[0].stage_ms
    else:
        summary, times = _encode(Loop(frames), size, plan.frames, profiling | {"max_delay": 0})
        stage_ms = summary.stage_ms
    marks = times[plan.warm_up - 1 :: plan.lap_frames][: plan.laps + 1]
    rates = [plan.lap_frames / (end - start) for start, end in pairwise(marks)]
    show(
        f"\n{size[0]}x{size[1]}: median {statistics.median(rates):.2f} frames/s, "
        f"best {max(rates):.2f}, at {summary.bitrate_kbps:.0f} kbit/s"
    )
    for key, milliseconds in stage_ms.items():
        place, _, stage = key.partition(": ")
        show(f"  {stage:<24}{milliseconds:>10.3f} ms  on the {place}")


def _encode(
    video: Loop, size: tuple[int, int], frames: int, settings: dict[str, Any]
) -> tuple[vp9gpu.Summary, list[float]]:
    """The summary, and the time at which each packet was written."""
    times: list[float] = []
    settings = settings | {"width": size[0], "height": size[1], "limit": frames}
    summary = vp9gpu.encode(
        video, os.devnull, on_packet=lambda packet: times.append(time.perf_counter()), **settings
    )
    return summary, times
