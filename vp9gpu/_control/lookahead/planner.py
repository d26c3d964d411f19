"""Plans a stream group by group, from the frames that follow within the look-ahead."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from vp9gpu._config import Config, buffer_levels_ms, is_steered, pixel_format_of
from vp9gpu._control.exact import clamp
from vp9gpu._control.level import hidden_distance, level_of
from vp9gpu._control.lookahead import propagation, temporal_filter
from vp9gpu._control.lookahead.frame_plans import (
    CONTEXTS,
    STEP_OCTAVES,
    frame_plan,
    intra_gains,
    step_ratios,
)
from vp9gpu._control.lookahead.groups import SIGHT_PAST_GROUP, Grouping, SeenFrame
from vp9gpu._control.lookahead.plan import CostModel, FilterStrength, Group, GroupFrame, frames_of
from vp9gpu._control.lookahead.presets import LookaheadPreset
from vp9gpu._control.lookahead.pyramid import Pyramids
from vp9gpu._control.lookahead.quality import base_step
from vp9gpu._control.lookahead.quantizers import LambdaMap
from vp9gpu._control.lookahead.screen_content import is_screen_content
from vp9gpu._control.lookahead.short_scenes import join_short_scenes, most_joined
from vp9gpu._control.lookahead.statistics import WindowStatistics
from vp9gpu._control.lookahead.summaries import Summaries
from vp9gpu._control.plan import FramePlan, Quantizer, Rates
from vp9gpu._control.presets import for_screen
from vp9gpu._control.rate.caps import COARSEST_STEP, has_cap, step_range
from vp9gpu._control.rate.lookahead import LookaheadRate, Window, quality_base
from vp9gpu._control.rate.passes import FirstPass, SecondPass
from vp9gpu._control.references import SLOTS
from vp9gpu._vp9.quantizer import LARGEST_STEP

Written = list[tuple[FramePlan, int, Rates]]

_SHORT_GROUP = 16
_SLOW_FPS = 14  # Under it a group lasts so long that its forecast errs by a second's bits.
_SHORT_STREAM = 300  # Up to so many frames, one group's error is several per cent of the bits.
_FIRST_LEVEL = 36  # of quality, at which the first window is analysed before a rate sets it
_STALE_RATIO = 1.5  # between the base step and the window's, past which that is analysed again
_UPPER = 2  # the height from which frames bring most of what is new
_ALL_STATIC = 1 << 30


def longest_group(preset: LookaheadPreset, config: Config) -> int:
    """A long group needs all the slots for its pyramid, and another like it in sight."""
    seen = (config.lookahead or 0) + 1 - SIGHT_PAST_GROUP
    is_deep = level_of(config).reference_slots == SLOTS and config.rate_control != "cbr"
    longest = max(seen // 2, _SHORT_GROUP) if is_deep else _SHORT_GROUP
    if distance := hidden_distance(config):  # The pyramid is then too flat for a long group.
        longest = _SHORT_GROUP // distance * distance
    return max(min(longest, preset.group_frames, seen), 1)


class LookaheadPlanner:
    def __init__(self, preset: LookaheadPreset, config: Config, samples: NDArray[np.int64]) -> None:
        self._preset = preset
        self._lookahead = config.lookahead or 0
        self.longest = longest_group(preset, config)
        """The most frames in a group."""
        if config.rate_control == "cbr":  # A group's first packet takes most of its bits.
            frames = int(buffer_levels_ms(config)[1] * config.fps / 1000)
            self.longest = min(self.longest, max(frames, 1))
        self._most_joined = most_joined(self.longest, config, len(samples))
        distance = hidden_distance(config)
        self.grouping = Grouping(int(samples.sum()), self.longest, shortest=distance)
        self._pyramids = Pyramids(level_of(config).reference_slots, distance)
        self.window: deque[Group] = deque()
        """The groups that are laid out and not yet planned."""
        self.start = 0
        """The first frame of the next group to be planned."""
        self._end, self._is_closed = 0, False
        self._config = self._last_laid_out = config
        self._superblocks = len(samples)
        self._rate: LookaheadRate | None = None  # none while a quality alone sets the steps
        depth = pixel_format_of(config).bit_depth
        self._base_range = base_step(0, depth), base_step(63, depth)
        self._base = base_step(_FIRST_LEVEL, depth) if is_steered(config) else quality_base(config)
        self._window_base = self._base  # at which the whole window's costs were last estimated
        self._statistics = WindowStatistics()
        self._last_key = 0
        self.own_pass: FirstPass | SecondPass | None = None
        """It is set before the first frame."""
        self._group: Group  # being coded, with what follows
        self._seen: dict[int, SeenFrame] = {}
        self._is_screen = False
        self._intra_gains: dict[int, float] = {}
        self._lambdas: dict[GroupFrame, LambdaMap] = {}
        self._rates: dict[int, Rates] = {}
        self._feedback: deque[tuple[Group, Written]] = deque()
        self._planned = self._learnt = 0
        self._recent: tuple[Group | None, Group | None] = None, None  # the last two planned

    @property
    def wanted_end(self) -> int:
        """The next group is planned with the frames before this one."""
        return self.start + self._lookahead + 1

    def look_ahead(self, end: int) -> list[Group]:
        """Lays out the new groups in sight, and returns those whose costs are to be estimated.

        An `end` before `wanted_end` closes the last one.
        """
        self._end, self._is_closed = end, end < self.wanted_end
        grouping, new = self.grouping, []
        sight = min(self.longest + SIGHT_PAST_GROUP, self._lookahead + 1)
        while grouping.start + (1 if self._is_closed else sight) <= end:
            span, is_key = grouping.next_group(min(grouping.start + sight, end))
            self._follow_level(span)
            new.append(self._pyramids.key_group(span[0]) if is_key else self._pyramids.group(span))
        self.window += new
        if isinstance(self.own_pass, SecondPass):
            for index in (index for group in new for index in group.span):
                self.own_pass.check(index, grouping.frames[index].difficulty.intra)
        self._last_key = next((each.span[0] for each in new[::-1] if each.is_key), self._last_key)
        if self._planned:
            join_short_scenes(self.window, self._most_joined, self._may_join)
        self._config = self._next_config()
        if not _needs_rate_control(self._config):
            self._base = quality_base(self._config)
        return list(self.window) if self._renews_window() else new

    def _follow_level(self, span: range) -> None:
        """A new frame rate or bitrate may raise the level. It never falls within a stream."""
        seen = self.grouping.frames
        for index in span:
            if (config := seen[index].config) is not self._last_laid_out:
                self._last_laid_out = config
                self._pyramids.restrict(level_of(config).reference_slots)

    def _may_join(self, group: Group) -> bool:
        return not (self._is_capped(group) or self._is_slow(group))

    def _is_capped(self, group: Group) -> bool:
        seen = self.grouping.frames
        configs = {id(seen[index].config): seen[index].config for index in group.span}
        return any(has_cap(each, group.is_key) for each in configs.values())

    def _is_slow(self, group: Group) -> bool:
        """Whether one pass must keep a rate at a low frame rate."""
        seen = self.grouping.frames
        config = seen[group.span[-1]].config
        if self.own_pass or config.rate_control == "cbr":
            return False
        seconds = math.fsum(seen[index].seconds for index in group.span)
        return len(group.span) < _SLOW_FPS * seconds and is_steered(config)

    def _is_last(self, group: Group) -> bool:
        """Whether too few frames follow it to make up for its forecast's error."""
        return self._is_closed and self._end - group.span.stop <= self.longest // 2

    def _lands_rate(self, group: Group) -> bool:
        """The default bitrate is only a guess, and not worth the time that landing on it takes."""
        config, is_short = self._config, self._is_closed and self._end <= _SHORT_STREAM
        is_given = config.rate_control == "vbr" and config.bitrate_kbps is not None
        is_due = is_short or self._is_last(group)
        return is_due and is_given and not self.own_pass and is_steered(config)

    def _is_steered_by_frame(self, group: Group) -> bool:
        return not group.is_joined and (self._lands_rate(group) or self._is_slow(group))

    def _next_config(self) -> Config:
        """The next group's latest, unless only an earlier one has a rate to keep."""
        configs = [self.grouping.frames[index].config for index in reversed(self.window[0].span)]
        if configs[0] is configs[-1]:
            return configs[0]
        return next(filter(_needs_rate_control, configs), configs[0])

    def _renews_window(self) -> bool:
        if 1 / _STALE_RATIO < self._base / self._window_base < _STALE_RATIO:
            return False
        self._window_base = self._base
        return True

    @property
    def is_first(self) -> bool:
        """Whether no group has been planned yet."""
        return not self._planned

    def needs_second_analysis(self, summaries: Summaries) -> bool:
        """For the first window, whose base step was a guess until it had been analysed."""
        if not (rate := self._rate_control()):
            return False
        rate.preview(self._rate_window(summaries))
        self._follow(rate.base)
        return self._renews_window()

    def _follow(self, base: float) -> None:
        self._base = clamp(base, *self._base_range)

    def _rate_control(self) -> LookaheadRate | None:
        if not _needs_rate_control(self._config):
            self._rate = None
            self._statistics.clear()
        elif not self._rate:
            second = self.own_pass if isinstance(self.own_pass, SecondPass) else None
            self._rate = LookaheadRate(self._config, self._superblocks, second)
        return self._rate

    def _rate_window(self, summaries: Summaries) -> Window:
        group, seen = self.window[0], self.grouping.frames
        return Window(
            group=group,
            seen={index: seen[index] for index in group.span},
            config=self._config,
            frames=self._statistics.update(frames_of(self.window), seen, summaries),
            since_key=self.window[-1].span.stop - self._last_key,
            is_closed=self._is_closed,
            is_steered_by_frame=self._is_steered_by_frame(group),
        )

    def forgive_past_bits(self) -> None:
        if self._rate:
            self._rate.forgive_past_bits()

    def cost_model(self) -> CostModel:
        return propagation.cost_model(self._base)

    @property
    def last_gain(self) -> float:
        return 1 if self._is_closed else propagation.LAST_GAIN

    def filter_neighbours(self) -> dict[GroupFrame, list[int]]:
        """The next group's frames that are filtered, and the distances of their neighbours."""
        if self._config.lossless:
            return {}
        group, *later = self.window
        stop = next((each.span[0] for each in later if each.is_key), self._end)
        return temporal_filter.neighbours(group, stop, self._preset.filter_reach)

    def temporal_strength(self, frame: GroupFrame) -> FilterStrength:
        return temporal_filter.filter_strength(self._base, self._preset.filter_reach.of(frame))

    def note_written(self, group: Group, frames: Written) -> None:
        """Each group's plans, bits and the rates after each, in order."""
        self._feedback.append((group, frames))
        if isinstance(self.own_pass, SecondPass) and group.span.stop == len(self.own_pass.frames):
            while self._feedback:  # No plan is left to need them, but another attempt may.
                self._learn(*self._feedback.popleft())

    @property
    def to_measure(self) -> list[GroupFrame]:
        """The next group's frames that go to `review` before they are written.

        With a cap all do, as does the first, which tells rate control how true its model is. To
        steer frame by frame, the upper ones suffice.
        """
        if not _needs_rate_control(self._config):
            return []
        group = self.window[0]
        if not self._planned or self._is_capped(group):
            return group.frames
        if not self._is_steered_by_frame(group):
            return []
        return [each for each in group.frames if each.spec.is_anchor or each.height >= _UPPER]

    @property
    def feedback_due(self) -> int:
        """How many groups must have been written before the next one is planned.

        That is all but the last, and a key frame counts as part of the group before it. The first
        inter frames are waited for, since they tell what symbols cost.
        """
        before, last = self._recent
        if self.to_measure or self._settles_rate or (last and not last.is_key and not self._rates):
            return self._planned
        is_part = last and last.is_key and not last.is_joined and before and not before.is_key
        return self._planned - 1 - bool(is_part)

    @property
    def _settles_rate(self) -> bool:
        """Whether the next group is a last one, and waits for every size before it.

        Within a stream's first look-ahead, the wait would be too large a share of its time.
        """
        is_ending = self._is_last(self.window[0]) and self.start > self._lookahead
        return is_ending and is_steered(self._config)

    @property
    def groups_written(self) -> int:
        return self._learnt + len(self._feedback)

    def plan(self, summaries: Summaries) -> dict[GroupFrame, FramePlan]:
        """Takes the next group out of the window. `commit` follows once it is settled."""
        due, rate = self.feedback_due, self._rate_control()
        while self._learnt < due:
            self._learn(*self._feedback.popleft())
        window = self._rate_window(summaries) if rate else None
        self._take_group(summaries)
        if rate and window:
            return self._plans_at(rate.plan(window))
        return self._quality_plans(summaries)

    def record(self, summaries: Summaries, first: FirstPass) -> Group:
        """Takes the next group out of the window, and plans no frame of it."""
        rate, window = self._rate_control(), self._rate_window(summaries)
        group = self._take_group(summaries)
        order = [frame.spec.display_index for frame in group.frames]
        first.groups.append(window.frames[np.argsort(order)])
        if rate:
            rate.plan(window)
            self.commit()
            rate.assume_forecasts()
        return group

    def _take_group(self, summaries: Summaries) -> Group:
        group = self._group = self.window.popleft()
        self._seen = {index: self.grouping.frames[index] for index in group.span}
        self._is_screen = self._shows_screen(group)
        self._intra_gains = intra_gains(group, self._seen)
        self._lambdas = summaries.lambda_maps(group.frames)
        self._statistics.remove_first(len(group.frames))
        self._planned += 1
        self._recent = self._recent[1], group
        self.start = group.span.stop
        for index in group.span:
            self.grouping.frames.pop(index - SIGHT_PAST_GROUP, None)
        return group

    def _shows_screen(self, group: Group) -> bool:
        return self._config.content == "screen" or is_screen_content(
            [self.grouping.frames[index].difficulty for index in group.span]
        )

    def searched_exhaustively(self, group: Group) -> list[GroupFrame]:
        """Of a screen, the upper frames."""
        upper = [frame for frame in group.frames if frame.height >= _UPPER]
        return upper if upper and self._shows_screen(group) else []

    def review(self, written: Sequence[int], bits: int) -> dict[GroupFrame, FramePlan] | None:
        """For the group's frame that follows those `written`. None accepts it. Else these plans
        replace its and the later ones."""
        assert self._rate
        steps = self._rate.review(written, bits)
        return None if steps is None else self._plans_at(steps)

    def commit(self) -> None:
        if self._rate:
            self._rate.commit()
            self._follow(self._rate.base)

    def _learn(self, group: Group, frames: Written) -> None:
        self._learnt += 1
        for plan, _, rates in frames:
            if not plan.spec.is_key:
                self._rates[plan.header.context] = rates
        if self._rate:
            self._rate.note_written(group, [bits for _, bits, _ in frames])

    def _quality_plans(self, summaries: Summaries) -> dict[GroupFrame, FramePlan]:
        frames, plans = self._group.frames, {}
        octaves = np.array(list(map(STEP_OCTAVES.of, frames)))
        ratios = step_ratios(octaves, summaries.mean_octaves(frames))
        for frame, ratio in zip(frames, ratios.tolist(), strict=True):
            config = self._seen[frame.spec.display_index].config
            plans[frame] = self._frame_plan(frame, quality_base(config) * ratio, config)
        return plans

    def _plans_at(self, steps: Sequence[float]) -> dict[GroupFrame, FramePlan]:
        """For the group's last frames."""
        frames = self._group.frames[-len(steps) :]
        return {frame: self._plan_at(frame, s) for frame, s in zip(frames, steps, strict=True)}

    def _plan_at(self, frame: GroupFrame, step: float) -> FramePlan:
        """Past the coarsest quantiser lambda goes on rising, and past that no residual is coded."""
        config = self._seen[frame.spec.display_index].config
        if step > step_range(config)[1] and config.max_q < 63:  # A level outranks it.
            config = replace(config, max_q=63)
        plan = self._frame_plan(frame, step, config)
        if (gain := min(step, COARSEST_STEP) / LARGEST_STEP) > 1:
            plan.quantizers = [
                Quantizer(each.segment, gain * each.step) for each in plan.quantizers
            ]
        if step > COARSEST_STEP:
            plan.static_threshold = _ALL_STATIC
        return plan

    def _frame_plan(self, frame: GroupFrame, step: float, config: Config) -> FramePlan:
        rates = None if frame.spec.is_key else self._rates.get(CONTEXTS.of(frame))
        is_frequent = frame.spec.is_key and self._group.is_joined
        tools = self._preset.frequent_key if is_frequent else self._preset.tools.of(frame)
        tools = for_screen(tools) if self._is_screen else tools
        gain = self._intra_gains.get(frame.height, 0)
        return frame_plan(frame, self._lambdas[frame], step, config, tools, rates, gain)


def _needs_rate_control(config: Config) -> bool:
    return is_steered(config) or has_cap(config, True) or has_cap(config, False)
