"""Rate control with look-ahead: the step of each frame of a group.

All frames share a base step, which steering sets. A frame is coarser than its share of that only
to keep a cap, and a group that has any cap is measured frame by frame before it is written.
"""

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from vp9gpu._config import Config, is_fixed, is_steered, pixel_format_of
from vp9gpu._control.exact import clamp, total
from vp9gpu._control.lookahead.groups import SeenFrame
from vp9gpu._control.lookahead.plan import Group
from vp9gpu._control.lookahead.quality import base_step
from vp9gpu._control.rate.caps import COARSEST_STEP, Cap, Delivery, has_cap, step_range
from vp9gpu._control.rate.coefficient_model import (
    ANCHOR,
    KEY,
    KINDS,
    RATIO_ONE,
    Curves,
    Refinement,
    Scales,
    Statistics,
    bits_at,
    by_base,
    size_curves,
    step_for,
    sum_by_kind,
)
from vp9gpu._control.rate.passes import Remainder, SecondPass
from vp9gpu._control.rate.steering import (
    HORIZON_S,
    Outlook,
    Steering,
    Stretch,
    closing_base,
    horizon_seconds,
    scaled_total,
)

_PRIOR_S = 0.1  # the bits of so much time count for as much as the model's first scales
_SCALES_MEMORY_S = 3  # The model errs in another way on each scene.
_PEAK_SHARE = 0.7  # of the buffer's goal: what cbr expects to give its largest frames
_LEVEL_SHARE = 0.9  # of a level's rate, that a stream aims at
_SECOND_PASS_TOLERANCE = 0.003  # of the stream's bits: a smaller error leaves its quality alone
_NEAR_ENOUGH = (0.87, 1.15)  # of a frame's better step to the one measured
_MOST_SCATTER = 2  # A frame that takes more times its forecast is no longer like its kind.
_MOST_REFUSALS = 2  # of a frame whose step is not near enough
# Over its cap, a frame's step grows at least by this share for each attempt so far.
_LEAST_GROWTH = 0.06


def quality_base(config: Config) -> float:
    """The base step where no rate sets it."""
    level = config.min_q if config.min_q == config.max_q else config.cq_level
    return base_step(level, pixel_format_of(config).bit_depth)


@dataclass(slots=True)
class Window:
    """What a group is planned with."""

    group: Group
    seen: Mapping[int, SeenFrame]
    """The group's frames, by display index."""
    config: Config
    frames: Statistics
    """The group's in coding order, and then the later ones."""
    since_key: int
    """The frames from the last key frame to the window's end."""
    is_closed: bool
    is_steered_by_frame: bool
    """Whether a frame that is measured may change the base step of the group's rest."""


@dataclass(slots=True)
class _Planned:
    """A group whose sizes are not all known. The lists are in coding order."""

    window: Window
    curves: Curves
    """Of the whole window, by each frame's own step."""
    kinds: list[int]
    steps: list[float] = field(default_factory=list)
    forecasts: list[float] = field(default_factory=list)
    """Before any learnt scale."""
    known: int = 0
    """How many frames have their true size."""
    attempts: int = 0  # at the next of them
    least_step: float = 0  # that those leave it
    excess: float = 0
    """What the last attempt took beyond what its kind explains, as a multiple of its curve."""
    is_forgiven: bool = False
    _config: Config | None = None
    _bit_rate: float = 0  # that config's, which is slow to work out; 0 if it keeps none

    def cost_seconds(self, place: int, bits: float) -> float:
        """A frame's bits, as time at its rate, less its own time."""
        seen = self.window.seen[self.window.group.frames[place].spec.display_index]
        if (config := seen.config) is not self._config:
            self._config, self._bit_rate = config, 1000 * config.target_kbps * is_steered(config)
        return (
            bits / self._bit_rate - seen.seconds if self._bit_rate and not self.is_forgiven else 0
        )


class LookaheadRate:
    def __init__(self, config: Config, superblocks: int, second: SecondPass | None) -> None:
        self._superblocks = superblocks
        self._second = second
        self._remainder: Remainder | None = None
        self._delivery = Delivery(config)
        self._steering = Steering()
        self._refinement = Refinement()
        self._learnt = second.scales if second else Scales()
        self._pending: deque[_Planned] = deque()
        self._planning: _Planned
        self._credit = 0.0  # in seconds, after the frames whose sizes are known
        self._spilt = 0.0  # what a full buffer has lately lost in cbr
        self._base = self._level_base = 0.0  # that the mode asks for, and that the level does

    @property
    def base(self) -> float:
        return max(self._base, self._level_base)

    def forgive_past_bits(self) -> None:
        self._credit = self._spilt = 0
        self._delivery.forgive_past_bits()
        for planned in self._pending:
            planned.is_forgiven = True

    def preview(self, window: Window) -> None:
        """Sets `base`, and plans nothing."""
        self._solve(self._unsolved(window))

    def plan(self, window: Window) -> list[float]:
        """The steps of the group's frames. `commit` must follow."""
        self._planning = self._unsolved(window)
        return self._choose()

    def _unsolved(self, window: Window) -> _Planned:
        kinds = window.frames["kind"][: len(window.group.frames)].tolist()
        return _Planned(window, size_curves(window.frames, self._superblocks), kinds)

    def commit(self) -> None:
        planned = self._planning
        window, count = planned.window, len(planned.steps)
        if (kind := planned.kinds[0]) in (KEY, ANCHOR):
            self._refinement.note_coded(kind, planned.curves[0], planned.steps[0])
        frames, config = window.frames[:count], window.config
        table = by_base(planned.curves[:count], frames, self._widest_range(config))
        group = _stretch(self._within_caps(table, frames, config, self._scales(config)), frames)
        self._spilt *= self._steering.note_planned(group, self._is_short(config))
        if self._second:
            self._second.has_lost_quality |= self._base > quality_base(config)
        else:
            self._learnt.fade(_SCALES_MEMORY_S / (_SCALES_MEMORY_S + group.seconds))
        if planned.known < count:
            self._pending.append(planned)

    def assume_forecasts(self) -> None:
        """For a group that has been committed, and will not be coded."""
        planned = self._pending[0]
        if self._delivery.allowance:
            self._delivery.allowance.may_warn = False  # A forecast breaks no level.
        self.note_written(planned.window.group, [round(bits) for bits in planned.forecasts])

    def note_written(self, group: Group, sizes: Sequence[int]) -> None:
        """Takes groups in order, and passes over those that were measured or not planned here."""
        if self._pending and self._pending[0].window.group is group:
            self._catch_up(self._pending.popleft(), sizes)

    def _catch_up(self, planned: _Planned, sizes: Sequence[int]) -> None:
        for bits in sizes[planned.known :]:
            self._enter(planned, bits, self._learn(planned, bits))

    def review(self, written: Sequence[int], bits: int) -> list[float] | None:
        """For a frame of the group being planned, with the sizes of all before it in the group.

        None accepts it. Otherwise it and the rest of the group are coded again with new steps.
        """
        planned = self._planning
        self._catch_up(planned, written)
        window, place = planned.window, planned.known
        frame, step = window.group.frames[place], planned.steps[place]
        spent = self._learn(planned, bits)
        planned.attempts += 1
        is_first = frame.spec.coding_index == 0
        refusals = _MOST_REFUSALS if window.is_steered_by_frame else int(is_first)
        if broken := [cap for cap in self._caps(planned) if bits > cap.room(frame)[1]]:
            most = max(cap.most_step for cap in broken)
            if step < most or step == COARSEST_STEP:
                aim = max(min(cap.room(frame)[0] for cap in broken), 1)
                curve = planned.curves[place]
                wanted = step_for(curve, bits_at(curve, step) * aim / bits)
                least = max(wanted, step * (1 + _LEAST_GROWTH * planned.attempts))
                planned.least_step = min(least, most) if step < most else 2 * step
                return self._choose()
        elif planned.attempts <= refusals:
            measured = planned.steps, planned.forecasts
            if window.is_steered_by_frame:
                scale = self._scales(window.config)[planned.kinds[place]]
                unforeseen = max(spent - _MOST_SCATTER * scale * planned.forecasts[place], 0)
                planned.excess = unforeseen / bits_at(planned.curves[place], step)
            better = self._choose()
            # A finer step may have taken far too much, so a second attempt can still be refused.
            least = _NEAR_ENOUGH[0] if planned.attempts == 1 else 0
            if not least < better[0] / step < _NEAR_ENOUGH[1]:
                return better
            planned.steps, planned.forecasts = measured
        self._enter(planned, bits, spent)
        return None

    def _learn(self, planned: _Planned, bits: int) -> int:
        """Returns what the frame adds to the stream."""
        place = planned.known
        spent = self._delivery.with_framing(planned.window.group.frames[place], bits)
        self._learnt.learn(planned.kinds[place], planned.forecasts[place], spent)
        return spent

    def _enter(self, planned: _Planned, bits: int, spent: int) -> None:
        window = planned.window
        self._credit -= planned.cost_seconds(planned.known, spent)
        if not planned.is_forgiven:
            self._delivery.add(window.group.frames[planned.known], bits, window.seen)
        planned.known += 1
        planned.attempts, planned.least_step, planned.excess = 0, 0, 0

    def _scales(self, config: Config) -> list[float]:
        return self._learnt.values(_PRIOR_S * 1000 * config.target_kbps)

    def _caps(self, planned: _Planned) -> list[Cap]:
        """On the packet that the group's next frame goes into."""
        group, seen = planned.window.group, planned.window.seen
        shown = next(each for each in group.frames[planned.known :] if each.spec.is_shown)
        own = seen[shown.spec.display_index]
        return self._delivery.caps(own, group.is_key) if has_cap(own.config, group.is_key) else []

    def _choose(self) -> list[float]:
        """The steps of the group's frames that have no true size yet."""
        planned = self._planning
        window, known = planned.window, planned.known
        if not known or window.is_steered_by_frame:
            self._solve(planned)
        scales, caps = self._scales(window.config), self._caps(planned)
        steps, forecasts = planned.steps[:known], planned.forecasts[:known]
        ratios = window.frames["ratio"][: len(planned.kinds)].tolist()
        for place, frame in enumerate(window.group.frames[known:], known):
            config, kind = window.seen[frame.spec.display_index].config, planned.kinds[place]
            curve, scale, ratio = planned.curves[place], scales[kind], ratios[place]
            if kind == ANCHOR:
                curve = curve + self._refinement.curve(curve)
            base = self._base if is_steered(config) else quality_base(config)
            step = clamp(base * ratio / RATIO_ONE, *step_range(config))
            step = clamp(self._level_base * ratio / RATIO_ONE, step, COARSEST_STEP)
            for cap in caps:
                step = max(step, min(step_for(curve, cap.room(frame)[0] / scale), cap.most_step))
            steps.append(max(step, planned.least_step) if place == known else step)
            forecasts.append(bits_at(curve, steps[-1]))
            for cap in caps:
                cap.spend(frame, scale * forecasts[-1])
        planned.steps, planned.forecasts = steps, forecasts
        return steps[known:]

    def _widest_range(self, config: Config) -> tuple[float, float]:
        least, most = step_range(config)
        return least, COARSEST_STEP if self._delivery.allowance else most

    @staticmethod
    def _is_short(config: Config) -> bool:
        return config.rate_control == "cbr" or not is_steered(config)

    def _solve(self, planned: _Planned) -> None:
        window = planned.window
        config, scales = window.config, self._scales(window.config)
        base = 0.0
        if is_steered(config) and self._second:
            base = self._base_for_clip(planned, scales, self._second)
        elif is_steered(config):
            outlook = self._outlook(planned, scales, step_range(config), self._is_short(config))
            buffer, bit_rate = self._delivery.buffer, 1000.0 * config.target_kbps
            goal = buffer.goal / buffer.bit_rate
            credit = self._credit_now(config, scales)
            base = self._steering.base(outlook, config, bit_rate, credit, goal)
        if config.rate_control in ("q", "cq") or is_fixed(config):
            base = max(base, quality_base(config))
        self._base, self._level_base = base, self._base_for_level(planned, scales)

    def _base_for_clip(self, planned: _Planned, scales: list[float], second: SecondPass) -> float:
        """The group counts by its own analysis, and all later frames by the first pass."""
        window = planned.window
        config, steps = window.config, step_range(window.config)

        def add_up(frames: Statistics) -> NDArray[np.int64]:
            table = by_base(size_curves(frames, self._superblocks), frames, steps)
            return sum_by_kind(self._within_caps(table, frames, config, [1] * len(KINDS)), frames)

        later = self._remainder = self._remainder or Remainder(second.frames, add_up)
        later.start_at(window.group.span.stop)
        own = add_up(window.frames[: len(window.group.frames)])
        rest = scaled_total((later.bits + own).astype(np.float64), scales)
        rest += self._refinement_by_base(planned, scales, steps)
        bit_rate, elapsed = 1000.0 * config.target_kbps, self._steering.elapsed
        seconds = second.share * later.whole_seconds - elapsed + self._with_pending(scales)
        left, tolerance = (
            bit_rate * seconds,
            _SECOND_PASS_TOLERANCE * bit_rate * later.whole_seconds,
        )
        if not elapsed:
            return step_for(rest, left)
        wanted = closing_base(rest, self._base, left - tolerance, left + tolerance)
        return clamp(wanted, *(factor * self._base for factor in second.change))

    def _refinement_by_base(
        self, planned: _Planned, scales: list[float], steps: tuple[float, float]
    ) -> Curves | float:
        if planned.kinds[0] != ANCHOR or planned.known:
            return 0
        curve, anchor = self._refinement.curve(planned.curves[0]), planned.window.frames[:1]
        extra: Curves = by_base(curve[None], anchor, steps)
        return scales[ANCHOR] * extra.ravel()

    def _base_for_level(self, planned: _Planned, scales: list[float]) -> float:
        if not (allowance := self._delivery.allowance):
            return 0
        config = planned.window.config
        outlook = self._outlook(planned, scales, self._widest_range(config), True)
        seconds = float(1 / config.fps)
        span = outlook.window_seconds + outlook.horizon_seconds
        bits = _LEVEL_SHARE * allowance.limits.gain(seconds) * span / seconds
        return step_for(outlook.window + outlook.beyond, bits + allowance.room(0) / 2)

    def _credit_now(self, config: Config, scales: list[float]) -> float:
        """A ceiling saves one buffer's worth at most. In cbr, recent spills show that the
        forecasts are too high, as where caps bind, and so count as credit for a while.
        """
        most = config.buffer_ms / 1000
        if config.rate_control == "cbr":
            buffer = self._delivery.buffer
            held = (buffer.level - buffer.goal) / buffer.bit_rate
            self._spilt = clamp(self._spilt + self._credit - held, 0, most)
            self._credit = held
            return self._with_pending(scales) + self._spilt
        if config.rate_control != "cq":
            most = max(most, HORIZON_S)
        self._credit = clamp(self._credit, -most, most)
        return self._with_pending(scales)

    def _with_pending(self, scales: list[float]) -> float:
        """The credit, with forecasts for the sizes that are still to come."""
        credit = self._credit
        for planned in self._pending:
            for place, bits in enumerate(planned.forecasts[planned.known :], planned.known):
                credit -= planned.cost_seconds(place, scales[planned.kinds[place]] * bits)
        return credit

    def _outlook(
        self, planned: _Planned, scales: list[float], steps: tuple[float, float], is_short: bool
    ) -> Outlook:
        window = planned.window
        frames, config = window.frames, window.config
        table = self._within_caps(by_base(planned.curves, frames, steps), frames, config, scales)
        whole, known = _stretch(table, frames), planned.known
        rest = _stretch(table[known:], frames[known:]) if known else whole
        bits = scaled_total(rest.bits, scales) + self._refinement_by_base(planned, scales, steps)
        bits += planned.excess * table[known]
        beyond, unpaid = self._steering.beyond(whole, scales, config, window.since_key, is_short)
        horizon = horizon_seconds(is_short)
        return Outlook(bits, rest.seconds, beyond, horizon, unpaid, window.is_closed)

    def _within_caps(
        self,
        table: Curves,
        frames: Statistics,
        config: Config,
        scales: Sequence[float],
    ) -> Curves:
        """A frame that a cap will hold down is no reason to coarsen the others."""
        if not (has_cap(config, True) or has_cap(config, False)):
            return table
        buffer, bit_rate = self._delivery.buffer, 1000.0 * config.target_kbps
        mean = bit_rate / float(config.fps)
        peak = _PEAK_SHARE * (bit_rate * buffer.goal / buffer.bit_rate + mean)
        most = []
        for kind, scale in enumerate(scales):
            percent = config.max_intra_rate_pct if kind == KEY else config.max_inter_rate_pct
            bits = mean * percent / 100 if percent else np.inf
            most.append((min(bits, peak) if config.rate_control == "cbr" else bits) / scale)
        held: Curves = np.minimum(table, np.array(most)[frames["kind"], None])
        return held


def _stretch(table: Curves, frames: Statistics) -> Stretch:
    bits = sum_by_kind(table, frames).astype(np.float64)
    return Stretch(bits, total(frames["seconds"]), int(np.count_nonzero(frames["kind"] == KEY)))
