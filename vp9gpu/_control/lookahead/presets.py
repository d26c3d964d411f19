"""The presets with look-ahead: how frames are grouped and filtered, and each level's tools."""

from dataclasses import dataclass, replace

from vp9gpu._config import Config
from vp9gpu._control.lookahead.plan import ByHeight
from vp9gpu._control.presets import PRESETS, Preset, for_screen
from vp9gpu._vp9.records import const

_BIT = const.RATE_ONE_BIT


@dataclass(frozen=True)
class LookaheadPreset:
    tools: ByHeight[Preset]
    filter_reach: ByHeight[int]
    """The temporal filter's frames on each side."""
    group_frames: int = 16

    @property
    def all_tools(self) -> tuple[Preset, ...]:
        """Every preset that a frame may get, the anchors' first."""
        own = (self.tools.anchor, self.tools.key, *self.tools.inner)
        return tuple(dict.fromkeys((*own, *map(for_screen, own))))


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
        smaller_tx_scale=266,
        rounding=0.5,
        level_passes=2,
        filter_search=True,
    )


_KEY = replace(_for_files(PRESETS[5]), closed_loop_intra=True, iterations=2)
_THOROUGH = replace(_KEY, phases=8)
_VARIED = replace(_THOROUGH, variation_rounds=2)
_WIDE = replace(_VARIED, variation_rounds=3, split_margin=(140 * _BIT, 60 * _BIT), new_mv_weight=12)
_THRICE = replace(_WIDE, iterations=3, phases=16)
_SLOWEST = replace(_WIDE, iterations=4, phases=64)
_ONCE = replace(
    _THOROUGH,
    iterations=1,
    closed_loop_intra=False,
    references=2,
    search_steps=PRESETS[7].search_steps,
    variations=(6, 6, 6),
    intra_layers=(0, 4),
)

_QUICK = replace(_for_files(PRESETS[7]), phases=2, level_passes=1, most_reach=48)
_DEFAULT = replace(
    _for_files(PRESETS[7]), phases=4, search_depth=(3, 3), variations=(6, 6, 6), intra_layers=(0, 4)
)
_TWICE = replace(_DEFAULT, iterations=2, intra_modes=const.INTRA_MODES)

_SHALLOW = replace(_QUICK, phases=1, search_depth=(2, 2), decide_depth=2, calibrate=2)
_SHALLOW_LEAF = replace(_SHALLOW, intra_everywhere=False, filter_search=False)
_SHORT_REACH = replace(_QUICK, centres=3, reach=16, most_reach=40)
_ROUGH = replace(
    _SHALLOW,
    hadamard=False,
    calibrate=0,
    depth_scale=PRESETS[9].depth_scale,
    variations=(2, 2, 0),
    tx_depth=1,
)
_ROUGH_LEAF = replace(_ROUGH, intra_everywhere=False, filter_search=False)

_FAR = ByHeight(key=6, anchor=6, inner=(0, 0, 1, 2))
_NEAR = ByHeight(key=3, anchor=3, inner=(0, 0, 1, 1))

LOOKAHEAD_PRESETS = {
    **{
        speed: LookaheadPreset(ByHeight(tools, tools, (tools,)), _FAR)
        for speed, tools in enumerate((_SLOWEST, _THRICE, _WIDE, _VARIED, _THOROUGH))
    },
    5: LookaheadPreset(ByHeight(_THOROUGH, _THOROUGH, (_ONCE, _ONCE, _THOROUGH)), _FAR),
    6: LookaheadPreset(ByHeight(_KEY, _TWICE, (_DEFAULT, _DEFAULT, _TWICE)), _FAR),
    7: LookaheadPreset(ByHeight(_KEY, _DEFAULT, (_DEFAULT,)), _FAR),
    8: LookaheadPreset(ByHeight(_KEY, _QUICK, (_SHALLOW_LEAF, _SHALLOW, _QUICK)), _FAR),
    9: LookaheadPreset(ByHeight(_KEY, _SHORT_REACH, (_ROUGH_LEAF, _ROUGH, _SHALLOW)), _NEAR),
}


def lookahead_preset(config: Config) -> LookaheadPreset:
    return LOOKAHEAD_PRESETS[config.speed]
