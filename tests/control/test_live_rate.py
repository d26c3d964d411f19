"""Live rate control, when the rate changes before the last frames' sizes have come."""

from dataclasses import replace

import pytest

from vp9gpu import Config
from vp9gpu._control.live_gop import LiveGop
from vp9gpu._control.presets import preset_for
from vp9gpu._control.rate.live import RateControl, RateFrame
from vp9gpu._control.rate.model import Complexity

BUFFER = {"buffer_ms": 1000, "buffer_initial_ms": 500, "buffer_optimal_ms": 600}
CONFIG = Config(width=352, height=288, bitrate_kbps=300, rate_control="cbr", **BUFFER)
MEAN_BITS = 10_000


class Stream:
    """It starts with a second of frames that take what was forecast."""

    def __init__(self, **settings):
        self._config = replace(CONFIG, **settings)
        self._gop, self._index = LiveGop(preset_for(CONFIG), CONFIG), 0
        self.rate = RateControl(self._config, self._gop.period)
        for _ in range(30):
            self.rate.note_size(round(self.code().forecast.bits))

    def code(self, measured_bits=None):
        spec = self._gop.spec(self._index, self._index == 0, wants_golden=False)
        frame = RateFrame(spec, Complexity(100_000, 0), 1 / 30, 1, 1, opens_scene=spec.is_key)
        choice = self.rate.choose(frame)
        self.rate.commit(frame, choice, measured_bits)
        self._gop.advance(spec)
        self._index += 1
        return choice

    def change_rate(self, factor):
        rate = round(factor * self._config.bitrate_kbps)
        self.rate.configure(replace(self._config, bitrate_kbps=rate))


@pytest.mark.parametrize("factor", [0.1, 10])
def test_an_excess_teaches_the_same_before_and_after_a_new_rate(factor):
    early, late, bits = Stream(), Stream(), 5 * MEAN_BITS
    early.code(bits)
    early.rate.note_size(bits)
    early.change_rate(factor)
    late.code(bits)
    late.change_rate(factor)
    late.rate.note_size(bits)
    assert late.code().base == pytest.approx(early.code().base)


@pytest.mark.parametrize(("guesses", "is_at_risk"), [(0, False), (4, True)])
def test_guesses_from_before_a_step_up_put_the_buffer_at_risk(guesses, is_at_risk):
    stream = Stream()
    for _ in range(guesses):
        stream.code()
    stream.change_rate(10)
    assert stream.code().may_pass_cap == is_at_risk


@pytest.mark.parametrize(("guesses", "is_at_risk"), [(0, False), (4, True)])
def test_guesses_from_before_a_step_down_put_a_level_at_risk(guesses, is_at_risk):
    stream = Stream(rate_control="vbr", bitrate_kbps=1500, level=20)
    for _ in range(guesses):
        stream.code()
    stream.change_rate(0.01)
    assert stream.code().may_pass_cap == is_at_risk
