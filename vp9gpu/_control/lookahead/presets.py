"""The presets with look-ahead: how frames are grouped and filtered, and each level's tools."""

from dataclasses import dataclass, replace

from vp9gpu._config import Config
from vp9gpu._control.lookahead.plan import ByHeight
from vp9gpu._control.presets import (
    ALL_TOOLS,
    BELOW_THE_ROOT,
    CLEAR_INTRA_GAIN,
    FADE_INTRA_GAIN,
    PRESETS,
    PRUNING_RATE,
    Borrow,
    Candidates,
    Preset,
    Ref,
    for_screen,
)
from vp9gpu._vp9.records import const

_BIT = const.RATE_ONE_BIT


@dataclass(frozen=True)
class LookaheadPreset:
    tools: ByHeight[Preset]
    filter_reach: ByHeight[int]
    """The temporal filter's frames on each side."""
    frequent_key: Preset
    """For the key frames of short scenes, where they would take most of the time."""
    group_frames: int = 32

    @property
    def all_tools(self) -> tuple[Preset, ...]:
        """Every preset that a frame may get, the anchors' first."""
        own = (self.tools.anchor, self.tools.key, self.frequent_key, *self.tools.inner)
        return tuple(dict.fromkeys((*own, *map(for_screen, own))))


def _for_files(preset: Preset) -> Preset:
    """References lie further off, and there is time for tools that would cost a live frame."""
    return replace(
        preset,
        reach=24,
        reach_growth=4,
        most_reach=80,
        long_reach=const.MAX_REACH,
        centres=const.MAX_CENTRES,
        exhaustive_reach=const.MAX_REACH,
        compound_match=20,
        rounding=0.5,
        level_passes=2,
        filter_search=True,
    )


def _varied(preset: Preset, variations: int, rounds: int) -> Preset:
    return replace(preset, variations=(variations,) * 3, variation_rounds=rounds)


def _uncalibrated(preset: Preset) -> Preset:
    return replace(preset, calibrate=0, depth_scale=PRESETS[9].depth_scale)


_ALL_TOOLS = _for_files(ALL_TOOLS)
_KEY = replace(_ALL_TOOLS, intra_phases=3)
_QUICK_KEY = replace(_ALL_TOOLS, level_passes=1)
_SLOW_KEY = replace(_ALL_TOOLS, intra_phases=16)
_WIDE = replace(
    _varied(_ALL_TOOLS, const.MAX_VARIATIONS, 2),
    reach=32,
    reach_growth=6,
    most_reach=const.MAX_REACH,
    passes=2,
    phases=6,
    split_margin=(140 * _BIT, 60 * _BIT),
    new_mv_weight=12,
)
_RD_INTER = replace(_WIDE, finalists=const.MAX_FINALISTS)
_RD_ALL = replace(_RD_INTER, intra_phases=3, intra_gate=48)
_THOROUGH = replace(_RD_ALL, passes=3, phases=8, variation_rounds=3)
_SLOW = replace(_THOROUGH, iterations=const.MAX_ITERATIONS, intra_weight=240)
_SLOWEST = replace(_SLOW, passes=6, intra_phases=16)

_DEFAULT = replace(
    _for_files(Preset()), phases=4, search_depth=(3, 3), variations=(6, 6, 6), intra_layers=(0, 4)
)
_VARIED = _varied(_DEFAULT, 10, 2)
_TWICE = replace(_VARIED, passes=2)
# Chains of intra blocks in the upper frames hold up a whole group, so they must win by more.
_PRUNED = replace(
    _varied(_DEFAULT, 10, 1),
    early_variations=BELOW_THE_ROOT,
    least_part_rate=PRUNING_RATE,
    intra_weight=280,
)
_PRUNED_MIDDLE = replace(
    _PRUNED, search_floor=80 * _BIT, variations=(6, 6, 0), hadamard=False, intra_layers=(1, 3)
)
_PRUNED_LOW = replace(
    _uncalibrated(_PRUNED_MIDDLE), variations=(2, 0, 0), least_intra_gain=CLEAR_INTRA_GAIN
)
_LEAF = replace(_PRUNED_LOW, early_variations=(False,) * 3, least_intra_gain=FADE_INTRA_GAIN)

_QUICK = replace(_for_files(Preset()), phases=2, hadamard=False, level_passes=1, most_reach=48)
_SHALLOW = replace(_QUICK, phases=1, search_depth=(2, 2), decide_depth=2, calibrate=2)
_SHALLOW_LEAF = replace(_SHALLOW, least_intra_gain=FADE_INTRA_GAIN, filter_search=False)
_SHORT_REACH = replace(_QUICK, centres=3, reach=16, most_reach=40)
_SHALLOW_INTER = replace(_SHALLOW, least_intra_gain=FADE_INTRA_GAIN)
_ROUGH = replace(_uncalibrated(_SHALLOW_INTER), variations=(2, 2, 0), tx_depth=1)
_NEAREST = Ref.LAST | Ref.ALTREF | Ref.LAST_ALTREF
_ROUGH_LEAF = replace(
    _ROUGH,
    search_steps=((), ()),  # A leaf's proposals have been refined, and to its very references.
    candidates=Candidates(_NEAREST, Ref.LAST_ALTREF, Ref(0), _NEAREST, Borrow.NONE),
    variations=(0, 0, 0),
    filter_search=False,
)

_FURTHEST = ByHeight(key=12, anchor=12, inner=(0, 0, 1, 3, 5))
_FAR = ByHeight(key=12, anchor=12, inner=(0, 0, 1, 2, 3))
_NEAR = ByHeight(key=8, anchor=8, inner=(0, 0, 0, 1, 2))

_TOOLS = {
    0: ByHeight(replace(_ALL_TOOLS, intra_phases=64), _SLOWEST, (_SLOWEST,)),
    1: ByHeight(_SLOW_KEY, _SLOW, (_SLOW,)),
    2: ByHeight(_SLOW_KEY, _THOROUGH, (_THOROUGH,)),
    3: ByHeight(_SLOW_KEY, _RD_ALL, (_RD_ALL,)),
    4: ByHeight(_KEY, _RD_ALL, (_TWICE, _RD_INTER, _RD_ALL)),
    5: ByHeight(_KEY, _RD_ALL, (_VARIED, _TWICE, _TWICE, _RD_INTER)),
    6: ByHeight(_KEY, _TWICE, (_DEFAULT, _TWICE)),
    7: ByHeight(_KEY, _PRUNED, (_LEAF, _PRUNED_LOW, _PRUNED_MIDDLE, _PRUNED)),
    8: ByHeight(_KEY, _QUICK, (_SHALLOW_LEAF, _SHALLOW, _QUICK)),
    9: ByHeight(_QUICK_KEY, _SHORT_REACH, (_ROUGH_LEAF, _ROUGH, _SHALLOW_INTER, _SHALLOW)),
}
LOOKAHEAD_PRESETS = {
    speed: LookaheadPreset(
        tools,
        filter_reach=_FURTHEST if speed <= 5 else _FAR if speed <= 8 else _NEAR,
        frequent_key=tools.key if speed <= 6 else _ALL_TOOLS if speed <= 8 else _QUICK_KEY,
    )
    for speed, tools in _TOOLS.items()
}


def lookahead_preset(config: Config) -> LookaheadPreset:
    return LOOKAHEAD_PRESETS[config.speed]
