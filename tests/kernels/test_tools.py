"""How a preset's settings reach the kernels."""

from dataclasses import replace

import pytest

from vp9gpu._control.presets import PRESETS, Preset, Step, tools
from vp9gpu._vp9.records import const


@pytest.mark.parametrize(
    ("speed", "steps", "candidates"),
    [
        # From the right: NEAREST, NEAR, zero, the matches, the children's, borrowed motions.
        (5, (0x1F24, 0xF2), 0b11111111_1111_11111_11111_11111_11111),
        (7, (0xF2, 0xF2), 0b11101001_1111_01111_00001_01001_11111),
        (9, (0xF2, 0xF2), 0b00000000_1111_00101_00001_00001_00101),
    ],
)
def test_steps_and_candidates_are_packed(speed, steps, candidates):
    fields = tools(PRESETS[speed])
    assert (fields["search_steps"], fields["candidates"]) == (steps, candidates)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("reach", const.MAX_REACH + 1),
        ("most_reach", const.MAX_REACH + 1),
        ("long_reach", const.MAX_REACH + 1),
        ("exhaustive_reach", const.MAX_REACH + 1),
        ("centres", const.MAX_CENTRES + 1),
        ("search_steps", ((), (Step.HALF_PEL,) * (const.MAX_STEPS + 1))),
        ("variation_rounds", const.MAX_VARIATION_ROUNDS + 1),
        ("iterations", const.MAX_ITERATIONS + 1),
        ("level_passes", 3),
        ("variations", (0, const.MAX_VARIATIONS + 1, 0)),
    ],
)
def test_a_preset_cannot_pass_the_limits_of_the_kernels(name, value):
    with pytest.raises(ValueError, match=f"{name} is .* at most"):
        replace(Preset(), **{name: value})
