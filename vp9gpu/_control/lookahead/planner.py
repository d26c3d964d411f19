"""Plans a stream group by group, from the frames that follow within the look-ahead."""

from collections import deque
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from vp9gpu._config import Config
from vp9gpu._control.level import level_of
from vp9gpu._control.lookahead import propagation, temporal_filter
from vp9gpu._control.lookahead.frame_plans import CONTEXTS, frame_plan, step_ratio
from vp9gpu._control.lookahead.groups import SIGHT_PAST_GROUP, Grouping
from vp9gpu._control.lookahead.plan import CostModel, FilterStrength, Group, GroupFrame
from vp9gpu._control.lookahead.presets import LookaheadPreset
from vp9gpu._control.lookahead.pyramid import Pyramids
from vp9gpu._control.lookahead.quality import base_step
from vp9gpu._control.plan import FramePlan, Rates

_FEEDBACK_DELAY = 2  # groups


def longest_group(preset: LookaheadPreset, lookahead: int) -> int:
    return max(min(preset.group_frames, lookahead + 1 - SIGHT_PAST_GROUP), 1)


class LookaheadPlanner:
    def __init__(self, preset: LookaheadPreset, config: Config, samples: NDArray[np.int64]) -> None:
        self._preset = preset
        self._lookahead = config.lookahead or 0
        self._longest = longest_group(preset, self._lookahead)
        self.grouping = Grouping(int(samples.sum()), self._longest)
        self._pyramids = Pyramids(level_of(config).reference_slots)
        self.window: deque[Group] = deque()
        """The groups that are laid out and not yet planned."""
        self.start = 0
        """The first frame of the next group to be planned."""
        self._end, self._is_closed = 0, False
        self._config = config
        self._base = base_step(config.cq_level)
        self._rates: dict[int, Rates] = {}
        self._feedback: deque[list[tuple[FramePlan, int, Rates]]] = deque()
        self._planned = self._learnt = 0

    @property
    def wanted_end(self) -> int:
        """The next group is planned with the frames before this one."""
        return self.start + self._lookahead + 1

    def look_ahead(self, end: int) -> list[Group]:
        """Lays out the new groups in sight. An `end` before `wanted_end` closes the last one."""
        self._end, self._is_closed = end, end < self.wanted_end
        grouping, new = self.grouping, []
        sight = min(self._longest + SIGHT_PAST_GROUP, self._lookahead + 1)
        while grouping.start + (1 if self._is_closed else sight) <= end:
            span, is_key = grouping.next_group(min(grouping.start + sight, end))
            new.append(self._pyramids.key_group(span[0]) if is_key else self._pyramids.group(span))
        self.window += new
        return new

    def cost_model(self) -> CostModel:
        return propagation.cost_model(self._base)

    @property
    def last_gain(self) -> float:
        return 1 if self._is_closed else propagation.LAST_GAIN

    def filter_neighbours(self, frame: GroupFrame) -> list[int]:
        """The distances of the frames that one of the next group is filtered with."""
        group, *later = self.window
        stop = next((each.span[0] for each in later if each.is_key), self._end)
        reach = 0 if self._config.lossless else self._preset.filter_reach.of(frame)
        return temporal_filter.neighbours(frame, reach, range(group.span[0], stop))

    def filter_strength(self, frame: GroupFrame) -> FilterStrength:
        return temporal_filter.filter_strength(frame, self._base)

    def note_written(self, frames: list[tuple[FramePlan, int, Rates]]) -> None:
        """Each group's plans, bits and the rates after each, in order."""
        self._feedback.append(frames)

    @property
    def has_feedback(self) -> bool:
        """Whether the groups that the next one learns from have been written."""
        return self._learnt + len(self._feedback) >= self._feedback_due

    @property
    def _feedback_due(self) -> int:
        return self._planned + 1 - (_FEEDBACK_DELAY if self._rates or self._planned < 2 else 1)

    def plan(self, summaries: Mapping[GroupFrame, NDArray[np.void]]) -> dict[GroupFrame, FramePlan]:
        """Takes the next group out of the window. It needs `has_feedback`."""
        due = self._feedback_due
        while self._learnt < due:
            self._learnt += 1
            for plan, _, rates in self._feedback.popleft():
                if not plan.spec.is_key:
                    self._rates[plan.header.context] = rates
        group = self.window.popleft()
        self._planned += 1
        self.start = group.span.stop
        for index in group.span:
            self.grouping.frames.pop(index - SIGHT_PAST_GROUP, None)
        return {frame: self._frame_plan(frame, summaries[frame]) for frame in group.frames}

    def _frame_plan(self, frame: GroupFrame, summary: NDArray[np.void]) -> FramePlan:
        step = self._base * step_ratio(frame, summary)
        rates = None if frame.spec.is_key else self._rates.get(CONTEXTS.of(frame))
        return frame_plan(frame, summary, step, self._config, self._preset.tools.of(frame), rates)
