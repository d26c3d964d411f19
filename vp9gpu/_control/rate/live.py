"""Live rate control: the quantiser step of each frame.

A slowly moving base step spends the rate over a horizon and steers the buffer to its goal. Each
frame takes the base times its own ratio, and more only if its forecast comes too near its cap.
"""

import math
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, replace

from vp9gpu._config import Config, is_fixed, pixel_format_of
from vp9gpu._control.exact import clamp
from vp9gpu._control.plan import FrameSpec
from vp9gpu._control.rate.buffer import Buffer, Entry
from vp9gpu._control.rate.limits import Allowance, rate_limits
from vp9gpu._control.rate.model import Complexity, Forecast, SizeModel
from vp9gpu._vp9.quantizer import LARGEST_STEP, MAX_QINDEX, lossy_qindex, step_of

_LAMBDA_HEADROOM = 2.5  # past the coarsest quantiser, steps this much larger still raise lambda
_COARSEST_STEP = LARGEST_STEP * _LAMBDA_HEADROOM
_CBR_HORIZON_S = 2.2
_VBR_HORIZON_S = 3.0
_FIRM_S = 0.8  # from the goal, past which even a long buffer is steered firmly
_LEAST_GOAL = 2  # in drop levels, or a goal that starts low would keep frames dropping
_SMOOTHING_S = 1.6  # of the content's difficulty
_LEARNING = (0.35, 0.5)  # the weight of an ordinary frame's size, and of an anchor's
_EXCESS_MEMORY_S = 5.0
_EXCESS_RANGE = (0.95, 2.0)
_BASE_FALL_PER_S = 2.0  # of the base step, as a share of itself
_FIRST_FRAME_NEW_SHARE = 0.3  # of its detail: a guess at the motion to come
# Of what is in the buffer, the most that a frame may be expected to take, and may really take.
_ROUTINE_SHARE = 0.6
_OPENING_SHARE = 0.8
_CAP_SHARE = 0.9
_AIM_SHARE = 0.92  # of the cap, so that most frames need no recode
_FIRST_FRAME_SIZE = 3  # in mean frames: the least, whatever the guess
_YOUNG_SCENE = 4  # frames in which the margin is doubled
_LEAST_MARGIN = 2.5  # how many times too small a forecast is taken to be, at worst
_ESTIMATE_MARGIN = 0.25  # by how much the device's estimate may be too small
_MARGIN_DECAY = 0.97  # a frame
_MOST_MARGIN = 4 * _LEAST_MARGIN  # that one measured frame may cause
_MARGIN_OVER_ERROR = 1.5  # of the last forecast's
_SMALL_RATE_CHANGE = (0.7, 1.4)  # within which what the model has learnt holds
# A frame is much harder if this many times more than usual is new, and this share of its detail.
_HARDER = 3
_HARDER_SHARE = 0.15
_HORIZON_BUFFERS = 2.5  # the longest horizon
_MOST_UNDERSHOOT_PCT = 90
_STEADY_SLACK = 1.2  # a base step further above the steady one was not set by the budget
_EARLY_WEIGHT = 1.3  # of a scene's early frames in its difficulty, against a plain mean's
_BISECTIONS = 9
_PACE_FRAMES = 12  # over which the time between frames is averaged
_PAUSE_S = 0.5  # a shorter gap counts in full: it may lie between two bursts of frames
# With no room left, a stream aims at this share of its level's rate, and spends room in this time.
_LEVEL_SHARE = 0.7
_LEVEL_HORIZON_S = 1.5


@dataclass(slots=True)
class RateFrame:
    """The frame to be planned."""

    spec: FrameSpec
    complexity: Complexity
    seconds: float
    """Since the previous frame."""
    ratio: float
    """Of its step to the base step."""
    anchor_ratio: float
    opens_scene: bool


@dataclass(slots=True)
class Choice:
    usual_new: float
    budget: float
    """The mean size that the base step was chosen for; 0 if something else set it."""
    base: float
    step: float
    forecast: Forecast
    cap_bits: float
    may_pass_cap: bool
    """Whether a plausible error of the forecasts would pass the cap."""
    level_cap_bits: float = math.inf
    """The cap that outranks `max_q`."""


@dataclass(slots=True)
class _Pending:
    display_index: int
    entry: Entry
    forecast: Forecast | None  # until it has been learnt from
    budget: float = 0
    estimate: int = 0


def _aim(frame: RateFrame, room: float, mean_bits: float) -> float:
    share = _OPENING_SHARE if frame.opens_scene else _ROUTINE_SHARE
    return clamp(mean_bits, share * room, _OPENING_SHARE * room)


class RateControl:
    def __init__(self, config: Config, period: int) -> None:
        self._period = period
        self.buffer = Buffer(config)
        self._model = SizeModel()
        self._pending: deque[_Pending] = deque()
        self._estimate_scale = 1.0
        self._excess = 1.0  # of real sizes over budgets, which bursts and key frames cause
        self._usual_new = self._last_step = 0.0
        self._scenes = self._frames_in_scene = 0
        self._usual_seconds = float(1 / config.fps)
        self._margin = _LEAST_MARGIN
        self._config = config
        self._allowance = self._new_allowance()
        self.has_level = self._allowance is not None
        self.configure(config)

    def _new_allowance(self) -> Allowance | None:
        limits = rate_limits(self._config)
        return Allowance(limits, float(1 / self._config.fps)) if limits else None

    def forgive_past_bits(self) -> None:
        self.buffer.reset_to_goal()
        self._allowance = self._new_allowance()

    def configure(self, config: Config) -> None:
        before, self._config = self._config, config
        buffer, is_cbr = self.buffer, config.rate_control == "cbr"
        buffer.configure(config)
        if config.fps != before.fps:
            self._usual_seconds = float(1 / config.fps)
        horizon = min(
            _CBR_HORIZON_S if is_cbr else _VBR_HORIZON_S,
            _HORIZON_BUFFERS * buffer.size / buffer.bit_rate,
        )
        self._horizon_bits = buffer.bit_rate * max(horizon, 2 * self._usual_seconds)
        self._share_range = (
            1 - min(config.undershoot_pct, _MOST_UNDERSHOOT_PCT) / 100,
            1 + config.overshoot_pct / 100,
        )
        depth = pixel_format_of(config).bit_depth
        self._least_step = step_of(config.min_q, depth)
        self._most_step = step_of(config.max_q, depth)
        if lossy_qindex(config.max_q) == MAX_QINDEX and config.min_q != config.max_q:
            self._most_step = _COARSEST_STEP
        has_quality = config.rate_control in ("q", "cq")
        self._quality_step = step_of(config.cq_level, depth) if has_quality else 0
        self.is_fixed = is_fixed(config)
        self._is_free = not self.is_fixed and not has_quality
        self._drop_level = buffer.optimum * config.drop_frame_pct / 100 if is_cbr else 0.0
        buffer.goal = max(buffer.goal, min(_LEAST_GOAL * self._drop_level, buffer.optimum))
        self._base = 0.0
        least, most = _SMALL_RATE_CHANGE
        self.has_jumped = not least < config.target_kbps / before.target_kbps < most
        """Whether the last change was too large for what the model has learnt."""
        if self.has_jumped:
            self._margin = max(self._margin, 2 * _LEAST_MARGIN)
            self._model.forget()

    def wants_drop(self) -> bool:
        return self._drop_level > 0 and self.buffer.level < self._drop_level

    def is_much_harder(self, complexity: Complexity) -> bool:
        """Whether a frame is so much harder than the recent ones that the model may not hold."""
        return complexity.new > max(_HARDER * self._usual_new, _HARDER_SHARE * complexity.inherited)

    def choose(self, frame: RateFrame) -> Choice:
        """Changes nothing, so a frame can be chosen again after `learn`."""
        level, mean_bits = self.buffer.level, self.buffer.bit_rate * self._usual_seconds
        usual_new = self._expected_new(frame.complexity)
        share = self._rate_share(level)
        budget = mean_bits * share
        # What `min_q` keeps the anchors from spending goes to the other frames.
        anchor_ratio = max(frame.anchor_ratio, self._least_step / (self._base or math.inf))
        steady = self._model.steady_step(
            self._period, anchor_ratio, usual_new, budget / self._excess
        )
        base = self._bounded_base(frame, steady)
        # Steering repays a cut. Only where it can do no more are cuts taken to be the rule.
        is_one_off = frame.opens_scene and self._frames_in_scene < 2
        is_one_off &= share > self._share_range[0] or self._scenes < 2
        if is_one_off or not steady <= base <= _STEADY_SLACK * steady:
            budget = 0
        step = clamp(base * frame.ratio, self._least_step, self._most_step)
        cap, aim = self._limits(frame, level, mean_bits)
        forecast = self._model.forecast(frame.spec, frame.complexity, step)
        if forecast.bits > aim:
            step = self._step_for(frame, step, self._most_step, aim)
            forecast = self._model.forecast(frame.spec, frame.complexity, step)
        elif (
            not self._usual_new
            and self._is_free
            and forecast.bits < (least := min(aim, _FIRST_FRAME_SIZE * mean_bits))
        ):
            step = self._step_for(frame, self._least_step, self._most_step, least)
            forecast = self._model.forecast(frame.spec, frame.complexity, step)
        worst = self._worst(forecast, mean_bits, self._pending)
        if step < LARGEST_STEP < self._last_step:  # Frames that coded nothing have taught nothing.
            worst = math.inf
        choice = Choice(
            usual_new=usual_new,
            budget=budget,
            base=base,
            step=step,
            forecast=forecast,
            cap_bits=cap,
            may_pass_cap=worst > cap and not self.is_fixed,
        )
        return self._within_level(frame, choice, self._allowance) if self._allowance else choice

    def _worst(self, forecast: Forecast, mean_bits: float, earlier: Iterable[_Pending]) -> float:
        """The most that a frame may plausibly take, with what earlier guesses may fall short by."""
        margin = self._margin * (2 if self._frames_in_scene < _YOUNG_SCENE else 1)
        worst = margin * max(forecast.bits, forecast.refining_bits, mean_bits / 2)
        for pending in earlier:
            bits = pending.entry.bits * max(pending.entry.scale, 1)  # for a level or the buffer
            worst += bits * (margin - 1 if pending.forecast else _ESTIMATE_MARGIN)
        return worst

    def _within_level(self, frame: RateFrame, choice: Choice, allowance: Allowance) -> Choice:
        """Coarsens a choice as far as the level needs, by the same rules as for a buffer."""
        limits, seconds = allowance.limits, self._usual_seconds
        mean_bits, room = limits.gain(seconds), max(allowance.room(frame.seconds), 0)
        budget = _LEVEL_SHARE * mean_bits + room * min(seconds / _LEVEL_HORIZON_S, 1 - _LEVEL_SHARE)
        base = self._model.steady_step(self._period, frame.anchor_ratio, choice.usual_new, budget)
        base = clamp(base, choice.base, _COARSEST_STEP / frame.anchor_ratio)
        step = choice.step
        if base > choice.base and not frame.spec.is_key:
            step = clamp(base * frame.ratio, step, _COARSEST_STEP)
        cap = min(room, limits.max_frame_bits)
        aim = min(_aim(frame, room, mean_bits), _AIM_SHARE * cap)
        if self._model.forecast(frame.spec, frame.complexity, step).bits > aim:
            step = self._step_for(frame, step, _COARSEST_STEP, aim)
        forecast = self._model.forecast(frame.spec, frame.complexity, step)
        is_held = step > choice.step
        return replace(
            choice,
            budget=0 if is_held else choice.budget,
            base=base if is_held else choice.base,
            step=step,
            forecast=forecast,
            cap_bits=min(choice.cap_bits, cap),
            level_cap_bits=cap,
            may_pass_cap=choice.may_pass_cap
            or self._worst(forecast, 0, self._pending) > room
            or self._worst(forecast, 0, ()) > cap,
        )

    def _expected_new(self, complexity: Complexity) -> float:
        if self._frames_in_scene == 0:
            return max(
                _FIRST_FRAME_NEW_SHARE * (complexity.new + complexity.inherited),
                self._usual_new / 2,
            )
        weight = clamp(
            self._usual_seconds / _SMOOTHING_S, _EARLY_WEIGHT / (1 + self._frames_in_scene), 1
        )
        return self._usual_new + weight * (complexity.new - self._usual_new)

    def _rate_share(self, level: float) -> float:
        """Gentle near the goal, and firmer as the buffer nears either end."""
        buffer = self.buffer
        surplus = level - buffer.goal
        room = (buffer.size - buffer.goal) / 2 if surplus > 0 else buffer.goal
        nearness = surplus / min(max(room, buffer.size / 8), buffer.bit_rate * _FIRM_S)
        return clamp(
            1 + surplus * (1 + nearness * nearness) / self._horizon_bits, *self._share_range
        )

    def _bounded_base(self, frame: RateFrame, base: float) -> float:
        if self._config.rate_control == "q":
            return self._quality_step
        if not frame.opens_scene:
            base = max(base, self._base / (1 + _BASE_FALL_PER_S * self._usual_seconds))
        base = clamp(base, self._least_step, self._most_step / frame.anchor_ratio)
        return max(base, self._quality_step)

    def _limits(self, frame: RateFrame, level: float, mean_bits: float) -> tuple[float, float]:
        """The size that the frame must not pass, and the most that it may be expected to take."""
        config = self._config
        cap = aim = math.inf
        if config.rate_control != "q":
            level = min(level + self.buffer.bit_rate * frame.seconds, self.buffer.size + mean_bits)
            room = max(level - self._drop_level, mean_bits / 2)
            aim = _aim(frame, room, mean_bits)
            if config.rate_control == "cbr":
                cap = _CAP_SHARE * room
        limit_pct = config.max_intra_rate_pct if frame.spec.is_key else config.max_inter_rate_pct
        if limit_pct:
            cap = min(cap, mean_bits * limit_pct / 100)
        return cap, min(aim, _AIM_SHARE * cap)

    def _step_for(self, frame: RateFrame, low: float, high: float, bits: float) -> float:
        for _ in range(_BISECTIONS):
            middle = math.sqrt(low * high)
            if self._model.forecast(frame.spec, frame.complexity, middle).bits > bits:
                low = middle
            else:
                high = middle
        return high

    def passes_max_q(self, choice: Choice) -> bool:
        return choice.step > self._most_step

    def coarsened(
        self, frame: RateFrame, choice: Choice, bits: int, factor: float
    ) -> Choice | None:
        """For a frame that took `bits`. None if the choice is the coarsest there is."""
        most = _COARSEST_STEP if bits > choice.level_cap_bits else self._most_step
        if choice.step >= most:
            return None
        step = min(choice.step * factor, most)
        return replace(
            choice, step=step, forecast=self._model.forecast(frame.spec, frame.complexity, step)
        )

    def learn(self, frame: RateFrame, choice: Choice, bits: int) -> None:
        """From the measured size of the frame being planned."""
        is_over = bits > choice.cap_bits
        if is_over:
            self._margin = max(self._margin, min(bits / choice.forecast.bits, _MOST_MARGIN))
        weight = 1 if is_over or frame.opens_scene else _LEARNING[frame.spec.is_anchor]
        self._model.learn(choice.forecast, bits, weight)

    def open_scene(self) -> None:
        """The sizes still to come are the last scene's, and teach nothing about this one."""
        for pending in self._pending:
            pending.forecast = None
        self._model.open_scene()
        self._scenes += 1
        self._frames_in_scene = 0

    def commit(self, frame: RateFrame, choice: Choice, bits: int | None) -> None:
        """Enters a frame, with its size if it has been measured."""
        self._usual_new, self._last_step = choice.usual_new, choice.step
        self._frames_in_scene += 1
        self._margin = max(self._margin * _MARGIN_DECAY, _LEAST_MARGIN)
        gap = min(frame.seconds, max(4 * self._usual_seconds, _PAUSE_S))
        self._usual_seconds += (gap - self._usual_seconds) / _PACE_FRAMES
        self._base = 0 if frame.opens_scene else choice.base
        self._model.note_coded(frame.spec, frame.complexity, choice.step)
        entry = self.buffer.add(frame.seconds, choice.forecast.bits if bits is None else bits)
        if self._allowance:
            self._allowance.add(frame.seconds, entry)
        forecast = choice.forecast if bits is None else None
        self._pending.append(_Pending(frame.spec.display_index, entry, forecast, choice.budget))

    def commit_drop(self, display_index: int, seconds: float) -> None:
        self._pending.append(_Pending(display_index, self.buffer.add(seconds, 0), None))

    def note_estimate(self, display_index: int, estimate: int) -> None:
        """The device's estimate of a frame's bits, which comes before its true size."""
        pending = self._pending[display_index - self._pending[0].display_index]
        pending.estimate = estimate
        if pending.forecast:
            pending.entry.bits = estimate * self._estimate_scale
            self._learn_late(pending.forecast, pending.entry.bits)
            pending.forecast = None

    def note_size(self, bits: int) -> None:
        """The true size of the oldest frame whose size was not yet noted."""
        pending = self._pending.popleft()
        if pending.estimate:
            weight = min(bits / (4 * self.buffer.bit_rate * self._usual_seconds), 0.5)
            self._estimate_scale += weight * (bits / pending.estimate - self._estimate_scale)
        if pending.forecast:
            self._learn_late(pending.forecast, bits)
        if pending.budget:
            over = (bits - pending.budget) * pending.entry.scale
            change = over / (self.buffer.bit_rate * _EXCESS_MEMORY_S)
            self._excess = clamp(self._excess * (1 + change), *_EXCESS_RANGE)
        pending.entry.bits = bits
        self.buffer.settle_oldest()
        if self._allowance:
            self._allowance.settle(pending.entry, pending.display_index)

    def _learn_late(self, forecast: Forecast, bits: float) -> None:
        mean_bits = self.buffer.bit_rate * self._usual_seconds
        self._margin = max(
            self._margin, _MARGIN_OVER_ERROR * bits / max(forecast.bits, mean_bits / 2)
        )
        self._model.learn(forecast, bits, _LEARNING[forecast.is_anchor])
