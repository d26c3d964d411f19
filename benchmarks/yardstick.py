"""The settings that both encoders get, and the conditions under which a run counts."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import vp9gpu
from benchmarks.clips import Clip
from benchmarks.quality import Run

BUFFER_MS = 1000
BUFFER_INITIAL_MS = 500
MAX_RATE_OVER = 0.05
MAX_RATE_UNDER = 0.10
MAX_KEY_FRAME_IN_MEAN_FRAMES = 3.3

# (vpxenc's flag, Config's field, value)
_SETTINGS: tuple[tuple[str, str, Any], ...] = (
    ("end-usage", "rate_control", "cbr"),
    ("min-q", "min_q", 2),
    ("max-q", "max_q", 63),
    ("undershoot-pct", "undershoot_pct", 50),
    ("overshoot-pct", "overshoot_pct", 50),
    ("buf-sz", "buffer_ms", BUFFER_MS),
    ("buf-initial-sz", "buffer_initial_ms", BUFFER_INITIAL_MS),
    ("buf-optimal-sz", "buffer_optimal_ms", 600),
    ("max-intra-rate", "max_intra_rate_pct", 300),
    ("kf-max-dist", "keyframe_max_distance", 99999),
    ("drop-frame", "drop_frame_pct", 0),
)
FLAGS = (
    *("--codec=vp9", "--ivf", "--rt", "--passes=1", "--lag-in-frames=0"),
    *(f"--{flag}={value}" for flag, _, value in _SETTINGS),
    "--frame-parallel=0",
)


def yardstick_flags(kbps: int, preset: int) -> list[str]:
    return [*FLAGS, f"--target-bitrate={kbps}", f"--cpu-used={preset}"]


def yardstick_settings(kbps: int) -> dict[str, Any]:
    """The fields of Config that equal `FLAGS`."""
    fields = {field: value for _, field, value in _SETTINGS}
    return fields | {"bitrate_kbps": kbps, "frame_parallel": False}


def yardstick_config(clip: Clip, kbps: int, **overrides: Any) -> vp9gpu.Config:
    shape: dict[str, Any] = {"width": clip.width, "height": clip.height, "fps": clip.fps}
    return vp9gpu.Config(**yardstick_settings(kbps) | shape | overrides)


def rate_kbps(sizes: Sequence[int], fps: Fraction) -> float:
    return float(8 * sum(sizes) * fps / (1000 * len(sizes)))


def buffer_levels_ms(
    sizes: Sequence[int], kbps: float, fps: Fraction, level: float = BUFFER_INITIAL_MS
) -> list[float]:
    """The decoder's buffer after each frame, starting from `level`."""
    levels = []
    for size in sizes:
        level = min(level + 1000 / fps - 8 * size / kbps, BUFFER_MS)
        levels.append(level)
    return levels


def largest_key_frame(run: Run, fps: Fraction) -> float:
    """In mean frames at the target rate."""
    mean_frame_bytes = 1000 * run.target_kbps / (8 * fps)
    return float(max(run.sizes[number] for number in run.key_frames) / mean_frame_bytes)


def rate_faults(kbps: float, target_kbps: int) -> list[str]:
    error = kbps / target_kbps - 1
    return [] if -MAX_RATE_UNDER <= error <= MAX_RATE_OVER else [f"rate is off by {error:+.1%}"]


def broken_conditions(clip: Clip, run: Run, anchor: Run) -> list[str]:
    """Why `run` does not count, if it does not. `anchor` is the anchor's run at the same rate."""
    faults = list(run.faults)
    if len(run.sizes) < clip.length:
        faults.append(f"{clip.length - len(run.sizes)} frames dropped")
    lowest = min(buffer_levels_ms(run.sizes, run.target_kbps, clip.fps))
    if lowest < 0:
        faults.append(f"buffer falls to {lowest:.0f} ms")
    faults += rate_faults(rate_kbps(run.sizes, clip.fps), run.target_kbps)
    key_frame = largest_key_frame(run, clip.fps)
    allowed = max(MAX_KEY_FRAME_IN_MEAN_FRAMES, largest_key_frame(anchor, clip.fps))
    if key_frame > allowed:
        faults.append(f"key frame is {key_frame:.2f} mean frames, over {allowed:.2f}")
    return faults


def look_ahead_faults(full: Sequence[bytes], cut_short: Sequence[bytes]) -> list[str]:
    """An encoder that does not look ahead writes the same first packets when cut short."""
    for number, (a, b) in enumerate(zip(full, cut_short, strict=False)):
        if a != b:
            return [f"packet {number} changes when the input ends after {len(cut_short)} frames"]
    return []
