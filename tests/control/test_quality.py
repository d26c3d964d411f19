"""The scale of constant quality with look-ahead."""

from itertools import pairwise

import pytest

from vp9gpu._control.lookahead.quality import base_step
from vp9gpu._vp9.quantizer import step_of


@pytest.mark.parametrize("depth", [8, 10, 12])
def test_each_level_is_coarser_than_the_last_and_near_its_own_quantiser(depth):
    steps = [base_step(level, depth) for level in range(64)]
    assert all(finer < coarser for finer, coarser in pairwise(steps))
    assert all(0.8 < step / step_of(level, depth) < 1.3 for level, step in enumerate(steps))
