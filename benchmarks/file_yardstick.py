"""The settings of the yardstick for files: constant quality, with each encoder's look-ahead."""

from typing import Any

LEVELS = (24, 33, 42, 51)
TIMING_LEVEL = 33
KEYFRAME_MAX_DISTANCE = 240
VMAF_STRIDE = 7


def file_flags(level: int, preset: int | str) -> list[str]:
    """What both vpxenc and vp9gpu get."""
    flags = ["--codec=vp9", "--ivf", "--good", "--end-usage=q"]
    flags += [f"--kf-max-dist={KEYFRAME_MAX_DISTANCE}", f"--cq-level={level}"]
    return [*flags, f"--cpu-used={preset}"]


def file_settings(level: int, preset: int | str) -> dict[str, Any]:
    """The keywords of `vp9gpu.encode` that equal `file_flags`, given a regular file."""
    return {
        "container": "ivf",
        "rate_control": "q",
        "keyframe_max_distance": KEYFRAME_MAX_DISTANCE,
        "cq_level": level,
        "speed": preset,
    }
