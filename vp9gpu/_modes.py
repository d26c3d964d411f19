"""Which settings keep a stream live. Each function takes fields of `Config`, by their names."""

from collections.abc import Mapping
from typing import Any

DEFAULT_LOOKAHEAD = 65
MAX_LOOKAHEAD = 250


def rules_out_lookahead(settings: Mapping[str, Any]) -> str | None:
    """What the settings ask for that only a live stream has, if anything."""
    if settings.get("temporal_layers", 1) > 1:
        return "temporal layers"
    if settings.get("drop_frame_pct"):
        return "dropped frames"
    return "error resilience" if settings.get("error_resilient") else None


def default_lookahead(settings: Mapping[str, Any]) -> int:
    """For a caller who does not wait for packets, and has named no look-ahead."""
    is_live = settings.get("rate_control") == "cbr" or rules_out_lookahead(settings)
    return 0 if is_live else DEFAULT_LOOKAHEAD
