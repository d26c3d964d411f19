"""The base step with look-ahead, for frames whose bits are inversely proportional to it."""

import numpy as np
import pytest

from vp9gpu import Config
from vp9gpu._control.rate.coefficient_model import KEY, KINDS, LEAF, POINTS, bits_at
from vp9gpu._control.rate.steering import Outlook, Steering, Stretch

RATE, STEP, WINDOW_S, ELAPSED_S = 1e6, 200, 2, 18
A_SECOND = RATE * STEP / (2 * 2 ** (np.arange(POINTS) / 4))
"""What takes a second's bits at STEP."""
VBR = Config(width=8, height=8, fps=30, keyframe_max_distance=120)


def base(window, credit, *, config=VBR, unpaid_key=0, is_closed=False, steering=None):
    """The sizes are in seconds at STEP. Over the horizon, that step would keep the rate."""
    steering = steering or Steering()
    steering.elapsed = ELAPSED_S
    beyond = (20 + WINDOW_S + credit - window) * A_SECOND
    outlook = Outlook(window * A_SECOND, WINDOW_S, beyond, 20, unpaid_key * A_SECOND, is_closed)
    return steering.base(outlook, config, RATE, credit, 1)


def test_a_window_may_borrow_more_for_a_key_frame_but_not_from_a_buffer():
    assert base(2.9, 0) == pytest.approx(STEP, rel=0.01)
    assert base(3.5, 0) > 1.1 * STEP
    assert base(3.5, 0, unpaid_key=2) == pytest.approx(STEP, rel=0.01)
    assert base(1, -5, unpaid_key=8) == pytest.approx(base(1, -5), rel=0.01), "the limit remains"
    assert base(2, -5, unpaid_key=8) == pytest.approx(STEP / 0.75, rel=0.01), "and binds"
    cbr = Config(width=8, height=8, fps=30, rate_control="cbr")
    assert base(3.5, 0, config=cbr, unpaid_key=2) == base(3.5, 0, config=cbr)


@pytest.mark.parametrize(("since_key", "share"), [(0, 1), (30, 0.75), (120, 0), (500, 0)])
def test_a_key_frame_is_repaid_by_the_time_of_the_next(since_key, share):
    bits = np.zeros((len(KINDS), POINTS))
    bits[KEY] = bits[LEAF] = A_SECOND
    window = Stretch(bits, WINDOW_S, keys=1)
    _, unpaid = Steering().beyond(window, [1] * len(KINDS), VBR, since_key, False)
    assert unpaid == pytest.approx(share * A_SECOND)


@pytest.mark.parametrize(
    ("debt", "growth", "over"), [(0.05, 1, 0.0025), (0.3, 1.11, 0.005), (0.5, 1.2, 0.0083)]
)
def test_an_ending_is_hardly_coarsened_for_a_small_debt(debt, growth, over):
    step = base(WINDOW_S, -debt, is_closed=True)
    assert step == pytest.approx(growth * STEP, rel=0.01)
    spent = bits_at(WINDOW_S * A_SECOND, step) / RATE
    assert (spent + debt - WINDOW_S) / (ELAPSED_S + WINDOW_S) == pytest.approx(over, abs=0.001)


def test_an_ending_that_runs_over_grows_no_finer():
    steering = Steering()
    assert base(4.2, 0, steering=steering) > 1.38 * STEP
    steering.note_planned(Stretch(np.zeros((len(KINDS), POINTS))), is_short=False)
    step = base(WINDOW_S, -0.8, is_closed=True, steering=steering)
    assert step > 1.38 * STEP > base(WINDOW_S, -0.8, is_closed=True)


def test_an_easy_ending_goes_on_from_the_last_step_and_not_from_a_horizon_that_will_not_come():
    steering = Steering()
    assert (last := base(0.1, 0, steering=steering)) < STEP / 4, "or it would save too much"
    steering.note_planned(Stretch(np.zeros((len(KINDS), POINTS)), seconds=1), False)
    assert base(0.1, -0.5, is_closed=True, steering=steering) == pytest.approx(0.75 * last)
    assert base(0.1, -1, is_closed=True) == pytest.approx(0.3 * STEP, rel=0.01)


def test_an_ending_is_coarsened_as_far_as_the_rate_needs():
    step = base(WINDOW_S, -1, is_closed=True)
    assert bits_at(WINDOW_S * A_SECOND, step) / RATE == pytest.approx(1 + 0.015 * 20, rel=0.01)
