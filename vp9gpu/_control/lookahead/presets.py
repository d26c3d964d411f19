"""The presets with look-ahead: how frames are grouped and filtered, and each level's tools."""

import functools
from dataclasses import dataclass, replace

from vp9gpu._config import Config
from vp9gpu._control.lookahead.plan import ByHeight
from vp9gpu._control.presets import PRESETS, Preset, for_screen


@dataclass(frozen=True)
class LookaheadPreset:
    tools: ByHeight[Preset]
    filter_reach: ByHeight[int]
    """The temporal filter's frames on each side."""
    group_frames: int = 16


_BEST = PRESETS[5]
_DEFAULT = replace(PRESETS[6], phases=4, search_depth=(3, 3))
_REACH = ByHeight(key=6, anchor=6, inner=(0, 0, 1, 2))

LOOKAHEAD_PRESETS = {
    speed: LookaheadPreset(ByHeight(tools, tools, (tools,)), _REACH)
    for speed, tools in enumerate((_BEST,) * 6 + (_DEFAULT,) * 4)
}


def lookahead_preset(config: Config) -> LookaheadPreset:
    preset = LOOKAHEAD_PRESETS[config.speed]
    return _for_screen(preset) if config.content == "screen" else preset


@functools.cache
def _for_screen(preset: LookaheadPreset) -> LookaheadPreset:
    key, anchor, inner = preset.tools
    tools = ByHeight(for_screen(key), for_screen(anchor), tuple(map(for_screen, inner)))
    return replace(preset, tools=tools)
