"""Which settings keep a stream live, and how far others look ahead.

Each function takes fields of `Config`, by their names.
"""

from collections.abc import Mapping
from typing import Any

AUTO = "auto"
"""As `lookahead`, it asks for `default_lookahead`."""
DEFAULT_LOOKAHEAD = 65
MAX_LOOKAHEAD = 250

_GROUP_FRAMES = 32
_VBR_LOOKAHEAD = DEFAULT_LOOKAHEAD + 5 * _GROUP_FRAMES
_FULL_SIZE = 1920 * 1080  # A smaller picture may take about as much memory as this one.
_USUAL_GROUPS = 5  # So many further groups double a stream's memory.
_EVICTED_BYTES = 900_000_000  # of frames, which with borders and motion take 1.3 GB of the host


def rules_out_lookahead(settings: Mapping[str, Any]) -> str | None:
    """What the settings ask for that only a live stream has, if anything."""
    if settings.get("temporal_layers", 1) > 1:
        return "temporal layers"
    if settings.get("drop_frame_pct"):
        return "dropped frames"
    return "error resilience" if settings.get("error_resilient") else None


def stays_live(settings: Mapping[str, Any]) -> bool:
    """Even where nobody waits for packets."""
    frames = settings.get("lookahead")
    is_asked = settings.get("rate_control") == "cbr" if frames in (None, AUTO) else not frames
    return is_asked or bool(rules_out_lookahead(settings))


def resident_lookahead(width: int, height: int) -> int:
    """The longest look-ahead whose pictures all stay on the device."""
    further = max(_USUAL_GROUPS * _FULL_SIZE // (width * height) - _USUAL_GROUPS, 0)
    return DEFAULT_LOOKAHEAD + further * _GROUP_FRAMES


def default_lookahead(settings: Mapping[str, Any], frame_bytes: int) -> int:
    """For a caller who does not wait for packets. A single pass can save bits only for the scenes
    in sight, so vbr sees further where the memory allows. The default bitrate is only a guess, and
    not worth the host's memory."""
    if stays_live(settings):
        return 0
    is_fixed = settings["lossless"] or settings["min_q"] == settings["max_q"]
    if settings["rate_control"] != "vbr" or settings["passes"] == 2 or is_fixed:
        return DEFAULT_LOOKAHEAD
    frames = resident_lookahead(settings["width"], settings["height"])
    if settings["bitrate_kbps"] is not None:
        frames += _EVICTED_BYTES // (_GROUP_FRAMES * frame_bytes) * _GROUP_FRAMES
    return min(frames, _VBR_LOOKAHEAD)
