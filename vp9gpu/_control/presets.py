"""The presets: one table of named settings. Kernels and planners never see a speed number."""

import functools
from dataclasses import dataclass, replace
from enum import Flag, IntEnum

from vp9gpu._config import Config
from vp9gpu._vp9.records import const, record_dtype

_BIT = const.RATE_ONE_BIT
_LEAST_INTRA_PHASES = 3


class Step(IntEnum):
    """A round of the motion search. The first three try a cross around the best vector so far."""

    FULL_PEL = const.STEP_FULL_PEL
    HALF_PEL = const.STEP_HALF_PEL
    QUARTER_PEL = const.STEP_QUARTER_PEL
    TO_MINIMUM = const.STEP_TO_MINIMUM
    """The four vectors around the minimum of a parabola through the last cross."""


class Ref(Flag):
    """What inter blocks are predicted from."""

    LAST = 1
    GOLDEN = 1 << const.REF_GOLDEN - const.REF_LAST
    ALTREF = 1 << const.REF_ALTREF - const.REF_LAST
    LAST_ALTREF = 1 << const.REF_LAST_ALTREF - const.REF_LAST
    GOLDEN_ALTREF = 1 << const.REF_GOLDEN_ALTREF - const.REF_LAST
    ALL = LAST | GOLDEN | ALTREF | LAST_ALTREF | GOLDEN_ALTREF


class Borrow(Flag):
    """Blocks whose motion a node can take; cl/shared/kernel_records.h says where each lies."""

    NONE = 0
    PARENT = 1 << const.BORROW_PARENT
    LOWER_LEFT = 1 << const.BORROW_LOWER_LEFT
    ABOVE_RIGHT = 1 << const.BORROW_ABOVE_RIGHT
    LEFT = 1 << const.BORROW_LEFT
    ABOVE = 1 << const.BORROW_ABOVE
    PREVIOUS = 1 << const.BORROW_PREVIOUS
    RIGHT = 1 << const.BORROW_RIGHT
    BELOW = 1 << const.BORROW_BELOW
    ALL = PARENT | LOWER_LEFT | ABOVE_RIGHT | LEFT | ABOVE | PREVIOUS | RIGHT | BELOW


@dataclass(frozen=True)
class Candidates:
    """The motions that a node tries, besides the best match of each of its four children."""

    nearest: Ref
    near: Ref
    zero: Ref
    match: Ref
    """The search's own vector."""
    borrowed: Borrow


_ALL_CANDIDATES = Candidates(
    nearest=Ref.ALL, near=Ref.ALL, zero=Ref.ALL, match=Ref.ALL, borrowed=Borrow.ALL
)
_LIKELY_CANDIDATES = Candidates(
    nearest=Ref.ALL,
    near=Ref.LAST | Ref.LAST_ALTREF,
    zero=Ref.LAST,
    match=Ref.LAST | Ref.GOLDEN | Ref.ALTREF | Ref.LAST_ALTREF,
    borrowed=Borrow.PARENT | Borrow.LEFT | Borrow.PREVIOUS | Borrow.RIGHT | Borrow.BELOW,
)
_FEW_CANDIDATES = Candidates(
    nearest=Ref.LAST | Ref.ALTREF,
    near=Ref.LAST,
    zero=Ref.LAST,
    match=Ref.LAST | Ref.ALTREF,
    borrowed=Borrow.NONE,
)

_QUICK_STEPS = (Step.HALF_PEL, Step.TO_MINIMUM)
_THOROUGH_STEPS = (Step.FULL_PEL, Step.HALF_PEL, Step.TO_MINIMUM, Step.QUARTER_PEL)


@dataclass(frozen=True, eq=False)
class Preset:
    """Costs are in 1/64 bit, and depths run from 0 (64x64) to 3 (8x8).

    Each is made once and known by its identity, since every frame looks one up.
    """

    reach: int = 33
    """Of the coarse proposal search, in steps of four samples."""
    reach_growth: int = 0
    """What each further frame between two pictures adds to that, up to `most_reach`."""
    most_reach: int = const.MAX_REACH
    long_reach: int = 0
    """The same along the axes, for scrolls and pans, where nothing nearer matches."""
    centres: int = 5
    """How many coarse vectors the fine proposal search looks around."""
    exhaustive_reach: int = 0
    """In samples, of the search at full size that poorly matched macroblocks of screens get."""

    references: int = 2
    least_golden_share: float = 0
    """Live, only anchors search GOLDEN unless this share of a recent frame's blocks chose it."""
    compound: bool = True
    search_steps: tuple[tuple[Step, ...], tuple[Step, ...]] = (_QUICK_STEPS, _QUICK_STEPS)
    """For LAST and for older references: the rounds at each node, after its starting vectors."""
    search_depth: tuple[int, int] = (3, 2)
    search_floor: int = 40 * _BIT
    """A node that costs less is not searched further down."""

    iterations: int = 1
    """How often a frame is decided and reconstructed, each time knowing the last result."""
    passes: int = 1
    """How often an inter frame is decided before it is first reconstructed."""
    phases: int = 1
    """With more, more superblocks are decided knowing their real neighbours."""
    candidates: Candidates = _LIKELY_CANDIDATES
    early_variations: tuple[bool, bool, bool] = (False, False, False)
    """By depth, whether the candidates include the node's likeliest motion with each filter."""
    variations: tuple[int, int, int] = (2, 2, 2)
    """By depth, of a node's best motion: the two other filters, and then other vectors."""
    variation_rounds: int = 1
    """Each varies the best motion of the round before, as long as that is a new one."""
    finalists: int = 0
    """How many of each node's best motions are really coded before the next pass."""
    rectangles: bool = True
    decide_depth: int = 3
    split_margin: tuple[int, int] = (32 * _BIT, 8 * _BIT)
    """By depth: a node's children are decided in full unless its quarters lose by more."""
    least_part_rate: int = 0
    """What a block's modes are taken to cost, where the smallest nodes judge early on whether any
    partition can still win. With 0 they price all."""
    hadamard: bool = True
    """Whether a prediction is priced by its whole transform, or by its lowest frequencies."""
    calibrate: int = 3
    """Down to which depth real trials correct that price; 0 is none."""
    depth_scale: tuple[int, int, int, int] = (258, 256, 254, 266)
    """The price's weight by depth, in 1/256."""

    block_overhead: int = 138
    """For each block's skip flag and transform size, and for a less regular field."""
    new_mv_weight: int = 13
    """Of a new vector's rate, in 1/16: it also serves the blocks that refer to it."""
    compound_match: int = 0
    """A node's best match is compound if LAST's and ALTREF's costs lie within this, in 1/16."""

    intra_layers: tuple[int, int] = (1, 3)
    """The range tried on inter frames, among 64x64 (0) to 8x8 (3) and 4x4 (4)."""
    intra_modes: int = 4
    intra_gate: int = 24
    """Intra is tried where motion's cost, weighted by this in 1/16, passes a flat block's."""
    intra_weight: int = 256
    """Of an intra block's cost, in 1/256."""
    intra_phases: int = 0
    """From 3 on, intra regions are decided again, by real transforms, in so many phases."""
    least_intra_gain: float = 0
    """A frame may have intra blocks if flat ones would save this share of what motion leaves
    against the frame before. A live frame much harder than the last always may."""
    live_anchor_intra: bool = True
    """Whether a live anchor always may, as one with look-ahead does."""

    tx_depth: int = 2
    """How many sizes under its largest transform an inter block tries."""
    coding_penalty: int = 110
    """For what a block with a residual does to its neighbours' contexts."""
    tx_4x4_penalty: int = 0
    """For an inter block with such transforms, whose edges make long chains in the loop filter."""

    rounding: float = 0.37
    """Of a step: what is added to a coefficient to find the highest level that is tried."""
    level_passes: int = 1
    """A second pass over a block's levels knows their contexts, and what a level does to others."""
    filter_search: bool = False
    """If not, the loop filter's level follows the quantiser."""

    estimate_delay: int = 2
    """Frame N is planned with the device's estimates of the sizes of frames up to N minus this."""
    size_delay: int = 4
    """The same for the true sizes."""

    def __post_init__(self) -> None:
        """The kernels size their arrays and bit fields by these limits."""
        if 0 < self.intra_phases < _LEAST_INTRA_PHASES:
            raise ValueError(f"intra_phases is {self.intra_phases}, so neighbours would share one")
        if self.least_part_rate and self.passes * self.iterations > 1:
            raise ValueError("least_part_rate is set, but a later pass needs every part priced")
        for name, value, most in (
            ("reach", self.reach, const.MAX_REACH),
            ("most_reach", self.most_reach, const.MAX_REACH),
            ("long_reach", self.long_reach, const.MAX_REACH),
            ("exhaustive_reach", self.exhaustive_reach, const.MAX_REACH),
            ("centres", self.centres, const.MAX_CENTRES),
            ("search_steps", max(map(len, self.search_steps)), const.MAX_STEPS),
            ("variations", max(self.variations), const.MAX_VARIATIONS),
            ("variation_rounds", self.variation_rounds, const.MAX_VARIATION_ROUNDS),
            ("finalists", self.finalists, const.MAX_FINALISTS),
            ("iterations", self.iterations, const.MAX_ITERATIONS),
            ("level_passes", self.level_passes, 2),
        ):
            if value > most:
                raise ValueError(f"{name} is {value}, and the kernels allow at most {most}")


_DEFAULT = Preset()
ALL_TOOLS = replace(
    _DEFAULT,
    references=3,
    search_floor=12 * _BIT,
    search_steps=(_THOROUGH_STEPS, _THOROUGH_STEPS),
    search_depth=(3, 3),
    phases=4,
    candidates=_ALL_CANDIDATES,
    variations=(10, 10, 10),
    split_margin=(48 * _BIT, 16 * _BIT),
    intra_layers=(0, 5),
    intra_modes=10,
    tx_depth=3,
    filter_search=True,
)
_CAREFUL_PRUNING_RATE, PRUNING_RATE = 12 * _BIT, 18 * _BIT
BELOW_THE_ROOT = (False, True, True)
"""The depths at which a node's parent has chosen a motion for it."""
CLEAR_INTRA_GAIN = 0.06
"""Fades and fast motion pass it, and what a steady camera brings in at the edges does not."""
FADE_INTRA_GAIN = 0.12
"""Little but a fade passes it. There motion alone would fetch texture for its brightness."""
# Live presets raise `intra_weight`. Intra blocks are tried from the source's neighbours, which
# flatters them, and they form chains that the next frame waits for.
_LIVE = replace(
    _DEFAULT,
    references=3,
    least_part_rate=_CAREFUL_PRUNING_RATE,
    intra_weight=280,
    filter_search=True,
)

PRESETS = {
    5: replace(
        ALL_TOOLS,
        search_steps=(_THOROUGH_STEPS, _QUICK_STEPS),
        search_depth=(3, 2),
        phases=3,
        least_part_rate=_CAREFUL_PRUNING_RATE,
        intra_weight=288,
    ),
    6: replace(_LIVE, phases=3, variations=(6, 6, 6)),
    7: replace(
        _LIVE,
        least_golden_share=0.015,
        hadamard=False,
        search_floor=80 * _BIT,
        early_variations=BELOW_THE_ROOT,
        variations=(2, 0, 0),
        least_part_rate=PRUNING_RATE,
        least_intra_gain=CLEAR_INTRA_GAIN,
        tx_depth=3,
        tx_4x4_penalty=11 * _BIT,
    ),
    8: replace(
        _DEFAULT,
        compound=False,
        search_depth=(2, 1),
        candidates=_FEW_CANDIDATES,
        early_variations=BELOW_THE_ROOT,
        variations=(2, 0, 0),
        decide_depth=2,
        hadamard=False,
        calibrate=2,
        least_intra_gain=FADE_INTRA_GAIN,
        tx_4x4_penalty=3 * _BIT,
        size_delay=6,
    ),
    9: replace(
        _DEFAULT,
        centres=3,
        references=1,
        compound=False,
        search_depth=(2, 1),
        candidates=_FEW_CANDIDATES,
        early_variations=BELOW_THE_ROOT,
        variations=(2, 0, 0),
        decide_depth=2,
        hadamard=False,
        calibrate=0,
        depth_scale=(264, 260, 256, 256),
        least_intra_gain=FADE_INTRA_GAIN,
        live_anchor_intra=False,
        tx_depth=1,
        estimate_delay=3,
        size_delay=6,
    ),
}
_LARGE_SAMPLES = 3200 * 1800
_FOR_LARGE_PICTURES = {7: replace(PRESETS[7], search_depth=(2, 1), calibrate=2)}
"""Their smallest blocks seldom move by themselves, and so get no search or trial of their own."""


def preset_for(config: Config) -> Preset:
    preset = PRESETS[config.speed]
    if config.width * config.height >= _LARGE_SAMPLES:
        preset = _FOR_LARGE_PICTURES.get(config.speed, preset)
    return for_screen(preset) if config.content == "screen" else preset


@functools.cache
def for_screen(preset: Preset) -> Preset:
    """Text and lines want small blocks and transforms, and every intra direction."""
    return replace(
        preset,
        centres=max(preset.centres, 5),
        decide_depth=3,
        calibrate=preset.calibrate and 3,
        search_depth=(3, preset.search_depth[1]),
        intra_layers=(min(preset.intra_layers[0], 1), 5),
        intra_modes=10,
        least_intra_gain=0,
        tx_depth=3,
        tx_4x4_penalty=0,
    )


def tools(preset: Preset) -> dict[str, int | tuple[int, ...]]:
    """The fields of the `Tools` record by name, packed as the kernels read them."""
    fields: dict[str, int | tuple[int, ...]] = vars(preset) | {
        "search_steps": tuple(map(_packed_steps, preset.search_steps)),
        "candidates": _packed_candidates(preset.candidates),
    }
    return {name: fields[name] for name in record_dtype("Tools").names or ()}


def _packed_steps(steps: tuple[Step, ...]) -> int:
    return sum(step << const.STEP_BITS * index for index, step in enumerate(steps))


def _packed_candidates(candidates: Candidates) -> int:
    children = (1 << const.BORROWED_CANDIDATES) - (1 << const.CHILD_CANDIDATES)
    return (
        candidates.nearest.value << const.NEAREST_CANDIDATES
        | candidates.near.value << const.NEAR_CANDIDATES
        | candidates.zero.value << const.ZERO_CANDIDATES
        | candidates.match.value << const.MATCH_CANDIDATES
        | children
        | candidates.borrowed.value << const.BORROWED_CANDIDATES
    )
