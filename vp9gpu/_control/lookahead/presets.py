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


def _for_files(preset: Preset) -> Preset:
    """References lie further off, and there is time for tools that would cost a live frame."""
    return replace(
        preset,
        reach=24,
        reach_growth=4,
        most_reach=80,
        long_reach=127,
        compound=True,
        compound_match=20,
        model_slope=0.65,
        rounding=0.5,
        level_passes=2,
        filter_search=True,
    )


_THOROUGH = _for_files(PRESETS[5])
_KEY = replace(_THOROUGH, closed_loop_intra=True, iterations=2)
_BEST = replace(_KEY, phases=8)
_DEFAULT = replace(_for_files(PRESETS[7]), phases=4, search_depth=(3, 3), intra_layers=(0, 4))
_TWICE = replace(_DEFAULT, iterations=2)
_QUICK = replace(_for_files(PRESETS[7]), phases=2, level_passes=1, most_reach=48)
_QUICKEST = replace(_QUICK, phases=1, search_depth=(2, 2), decide_depth=2, calibrate=2)
_WITHOUT_INTRA = replace(_QUICKEST, intra_everywhere=False, filter_search=False)

_FAR = ByHeight(key=6, anchor=6, inner=(0, 0, 1, 2))
_NEAR = ByHeight(key=3, anchor=3, inner=(0, 0, 1, 1))

LOOKAHEAD_PRESETS = {
    **dict.fromkeys(range(6), LookaheadPreset(ByHeight(_BEST, _BEST, (_BEST,)), _FAR)),
    6: LookaheadPreset(ByHeight(_KEY, _KEY, (_TWICE,)), _FAR),
    7: LookaheadPreset(ByHeight(_KEY, _DEFAULT, (_DEFAULT,)), _FAR),
    8: LookaheadPreset(ByHeight(_KEY, _DEFAULT, (_QUICK,)), _FAR),
    9: LookaheadPreset(ByHeight(_KEY, _QUICK, (_WITHOUT_INTRA, _QUICKEST)), _NEAR),
}


def lookahead_preset(config: Config) -> LookaheadPreset:
    preset = LOOKAHEAD_PRESETS[config.speed]
    return _for_screen(preset) if config.content == "screen" else preset


@functools.cache
def _for_screen(preset: LookaheadPreset) -> LookaheadPreset:
    key, anchor, inner = preset.tools
    tools = ByHeight(for_screen(key), for_screen(anchor), tuple(map(for_screen, inner)))
    return replace(preset, tools=tools)
