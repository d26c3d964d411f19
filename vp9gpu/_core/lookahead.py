"""The look-ahead pipeline: frames wait until their group can be planned with those that follow.

The next group is analysed while the device codes this one, in an order of its own. The writer takes
the same frames in coding order, in which they fit the eight slots.
"""

import time
from collections import deque
from collections.abc import Container, Generator, Iterator, Sequence
from dataclasses import dataclass, field

from vp9gpu._config import Config
from vp9gpu._control.lookahead.plan import Group, GroupFrame, frames_of
from vp9gpu._control.lookahead.planner import LookaheadPlanner
from vp9gpu._control.lookahead.presets import lookahead_preset
from vp9gpu._control.lookahead.propagation import propagation_order
from vp9gpu._control.lookahead.summaries import Summaries
from vp9gpu._control.plan import FramePlan, Rates
from vp9gpu._control.rate.passes import FirstPass, SecondPass
from vp9gpu._core.group_launches import Coded, GroupLaunches
from vp9gpu._core.pipeline import PLAN, PREVIOUS, Arrival, Deliver, Pipeline
from vp9gpu._core.source_window import SourceWindow
from vp9gpu._native.writer import SubFrames
from vp9gpu._packet import Planes
from vp9gpu._stages.frame_params import Job
from vp9gpu._stages.lookahead import Filtered, Related
from vp9gpu._stages.motion import Search
from vp9gpu._stages.pictures import Picture
from vp9gpu._stages.stages import Planned, Stages
from vp9gpu._vp9.records import const
from vp9gpu._vp9.superframe import show_existing_frame, superframe

_LEAST_SEARCHES = 8  # of frames against the one before, unless the planner waits for them
_FILTER_REACH = const.MAX_NEIGHBOURS // 2  # which no preset's can pass


@dataclass(slots=True)
class _Picture:
    """What a packet says of the picture that it shows."""

    plan: FramePlan
    errors: tuple[int, ...] | None
    reconstruction: Planes | None


@dataclass(slots=True)
class _Output:
    """The frames that have been written and are not yet in a packet, or not yet shown."""

    data: list[bytes] = field(default_factory=list)
    pictures: dict[int, _Picture] = field(default_factory=dict)
    feedback: list[tuple[FramePlan, int, Rates]] = field(default_factory=list)


def _consecutive(groups: Sequence[Group], most_frames: int) -> list[list[Group]]:
    """Sets of neighbouring groups, of at most so many frames together."""
    parts: list[list[Group]] = []
    for group in groups:
        if not parts or group.span.stop > parts[-1][0].span.start + most_frames:
            parts.append([])
        parts[-1].append(group)
    return parts


class LookaheadPipeline(Pipeline):
    def __init__(self, stages: Stages, config: Config, deliver: Deliver) -> None:
        super().__init__(stages, config, deliver)
        assert stages.lookahead
        self._analysis = stages.lookahead
        samples = stages.settings.geometry.superblock_samples()
        self._planner = LookaheadPlanner(lookahead_preset(config), config, samples)
        self._sources = SourceWindow(stages.sources, self._planner)
        self._arrivals: deque[Arrival] = deque()  # of the frames not yet shown
        self._least_searches = max(_LEAST_SEARCHES, stages.motion.capacity // 2)
        self._closings: deque[int] = deque()  # how many frames had been added at each
        self._launches = GroupLaunches(stages)
        self._on_device: deque[Coded] = deque()  # or on their way; in coding order, like the next
        self._written: deque[tuple[Coded, Job]] = deque()  # or being written
        self._output = _Output()
        self._held: tuple[int, ...] = ()  # the coding indices that the next group may refer to
        self._analysed: list[GroupFrame] = []  # in the order of their summaries
        self._is_between_groups = True
        self._planning = self._plan_groups()

    @property
    def is_idle(self) -> bool:
        """Also while the next group waits for frames that have not come."""
        if self._arrived or self._in_search or self._on_device or self._written:
            return False
        return (
            self._is_between_groups
            and self._uploads < self._window_end()
            and len(self._uploaded) < self._least_searches
            and self.stages.ingest.is_idle
        )

    def close_group(self) -> None:
        self._closings.append(self._uploads + len(self._arrived))

    def begin_pass(self, own: FirstPass | SecondPass) -> None:
        self._planner.own_pass = own

    def forgive_past_bits(self) -> None:
        self._planner.forgive_past_bits()

    def advance(self) -> bool:
        self.stages.ingest.poll()
        moved = self._fetch() | self._collect()
        is_awaited = bool(self._on_device) and not (self._on_device[0].job or self._written)
        moved |= self._launches.advance(is_awaited=is_awaited) | self._take_searched()
        moved |= next(self._planning)
        if self._arrived:
            self._sources.make_room(len(self._arrived))
        return self._upload() | self._search() | moved

    def _window_end(self) -> int:
        while self._closings and self._closings[0] <= self._planner.start:
            self._closings.popleft()
        wanted = self._planner.wanted_end
        return min(self._closings[0], wanted) if self._closings else wanted

    def _search(self) -> bool:
        first = self._uploads - len(self._uploaded)
        is_awaited = first < self._window_end() <= self._uploads
        if len(self._uploaded) < (1 if is_awaited else self._least_searches):
            return False
        if not self.stages.motion.has_room:
            return False
        self._search_uploaded()
        return True

    def _take_searched(self) -> bool:
        moved = self._poll_searches()
        while self._searched:
            source = self._searched.popleft()
            assert source.difficulty
            arrival = source.arrival
            self._planner.grouping.add(
                arrival.config, arrival.seconds, arrival.wants_key, source.difficulty
            )
            self._sources.add(source.picture)
            self._arrivals.append(arrival)
        return moved

    def _plan_groups(self) -> Generator[bool, None, None]:
        """Yields False while it waits, and True after each step, so that the coders are fed."""
        planner = self._planner
        while True:
            while self._sources.end < self._window_end():
                yield False
            self._is_between_groups = False
            yield from self._analyse(planner.look_ahead(self._window_end()))
            if planner.is_first and planner.needs_second_analysis((yield from self._summaries())):
                yield from self._analyse(planner.window)
            if isinstance(planner.own_pass, FirstPass):
                self._pass_over(planner.record((yield from self._summaries()), planner.own_pass))
                self._is_between_groups = True
                yield True
                continue
            group, to_measure, due = planner.window[0], planner.to_measure, planner.feedback_due
            filtered = yield from self._filter()
            summaries = yield from self._summaries()
            while planner.groups_written < due:
                yield False
            started = time.perf_counter()
            plans = planner.plan(summaries)
            self.host_seconds[PLAN] += time.perf_counter() - started
            coded = self._code(group, plans, filtered)
            if to_measure:
                yield from self._measure(coded, to_measure, filtered)
            else:
                self._on_device += coded
            planner.commit()
            references = {each.spec.coding_index for each in group.frames if each.spec.refresh_mask}
            self._launches.then_release(references.union(self._held).difference(group.held))
            self._held = group.held
            self._is_between_groups = True
            yield True

    def _pass_over(self, group: Group) -> None:
        for frame in group.frames:
            self._sources.release(frame)
            self._deliver_drop(self._arrivals.popleft())

    def _search_between(
        self, wanted: Sequence[Related], exhaustive: Container[Picture] = ()
    ) -> Iterator[bool]:
        """Enqueues the searches that have not been made."""
        pool, motion = self.stages.sources, self.stages.motion
        searches = [
            Search(
                picture,
                other,
                pool.add_field(picture, distance),
                between=abs(distance) - 1,
                guide=(picture.motion[PREVIOUS], distance // PREVIOUS),
                is_exhaustive=picture in exhaustive,
            )
            for picture, others in wanted
            for distance, other in others.items()
            if distance not in picture.motion
        ]
        for first in range(0, len(searches), motion.capacity):
            while not motion.has_room:
                yield False
            motion.start(searches[first : first + motion.capacity], wants_sums=False)
            yield True

    def _analyse(self, groups: Sequence[Group]) -> Iterator[bool]:
        """Estimates the new groups' costs, and propagates importance through the whole window.
        Once that has ended, the next group's pictures are on the device for any queue."""
        planner, sources, settings = self._planner, self._sources, self.stages.settings
        for part in _consecutive(
            groups, planner.longest if settings.evicts else settings.lookahead
        ):
            yield from self._estimate(part)
        if not isinstance(planner.own_pass, FirstPass):
            span = planner.window[0].span
            yield from sources.make_resident(range(span.start, span.stop + _FILTER_REACH))
        levels = propagation_order(planner.window)
        self._analysis.propagate(
            [list(map(sources.of, level)) for level in levels],
            planner.last_gain,
            sources[planner.window[-1].span[-1]],
        )
        self._analysed = [frame for level in levels for frame in level]
        yield True

    def _estimate(self, groups: Sequence[Group]) -> Iterator[bool]:
        planner, sources = self._planner, self._sources
        yield from sources.make_resident(range(groups[0].span.start - 1, groups[-1].span.stop))
        related = [sources.related(frame, frame.neighbours) for frame in frames_of(groups)]
        exhaustive = {
            sources.of(frame) for each in groups for frame in planner.searched_exhaustively(each)
        }
        yield from self._search_between(related, exhaustive)
        while not self._analysis.can_estimate():
            yield False
        self._analysis.estimate(related, planner.cost_model())

    def _summaries(self) -> Generator[bool, None, Summaries]:
        while not self._analysis.has_analysed():
            yield False
        frames = self._analysed
        return Summaries(frames, self._analysis.summaries(len(frames)))

    def _filter(self) -> Generator[bool, None, dict[GroupFrame, Filtered]]:
        """Enqueues the temporal filter. The device waits for it, and the host need not."""
        planner, pool = self._planner, self.stages.sources
        wanted = {
            frame: self._sources.related(frame, distances)
            for frame, distances in planner.filter_neighbours().items()
        }
        assert len(wanted) <= self.stages.settings.filtered_pictures
        while not self._analysis.can_filter(len(wanted)):
            yield False
        kept = [len(related.picture.motion) for related in wanted.values()]
        yield from self._search_between(list(wanted.values()))
        pictures = self._analysis.filter(
            [(related, planner.temporal_strength(frame)) for frame, related in wanted.items()]
        )
        for related, count in zip(wanted.values(), kept, strict=True):
            pool.keep_fields(related.picture, count)
        return dict(zip(wanted, pictures, strict=True))

    def _code(
        self, group: Group, plans: dict[GroupFrame, FramePlan], filtered: dict[GroupFrame, Filtered]
    ) -> list[Coded]:
        """Starts those of the group's frames that have plans. They come in coding order."""
        planned = {}
        for frame, plan in plans.items():
            original = self._sources.of(frame)
            source, done = filtered.get(frame, (original, None))
            planned[frame] = Planned(plan, source, original, done)
        return self._launches.add(group, planned)

    def _finished(self, coded: Coded) -> Generator[bool, None, tuple[Job, SubFrames]]:
        while not (job := coded.job):
            yield self._launches.advance(is_awaited=not self._written)
        while (sub_frames := job.results.poll()) is None:
            yield False
        return job, sub_frames

    def _review(
        self, job: Job, sub_frames: SubFrames
    ) -> Generator[bool, None, dict[GroupFrame, FramePlan] | None]:
        while self._written:
            yield False
        self._write(job, sub_frames, measure_only=True)
        while (measured := self._poll_writer()) is None:
            yield False
        written = [bits for _, bits, _ in self._output.feedback]
        return self._planner.review(written, 8 * len(measured[0]))

    def _measure(
        self,
        frames: list[Coded],
        to_measure: Container[GroupFrame],
        filtered: dict[GroupFrame, Filtered],
    ) -> Iterator[bool]:
        """Writes a group, of which the planner must accept some frames' sizes first. A frame that
        it refuses is coded again with all that follow, since they may lean on it."""
        kept, waiting = set(self._held), deque(frames)
        while waiting:
            coded = waiting[0]
            job, sub_frames = yield from self._finished(coded)
            while len(self._written) >= self._writer_depth:
                yield False
            if coded.frame in to_measure and (plans := (yield from self._review(job, sub_frames))):
                self._launches.cancel()
                for later in (each for each in waiting if each.job):
                    job, _ = yield from self._finished(later)
                    self.stages.release_results(job)
                self.stages.keep_references(kept)
                waiting = deque(self._code(coded.group, plans, filtered))
            else:
                kept.add(coded.frame.spec.coding_index)
                self._hand_over(waiting.popleft(), job, sub_frames)
            yield True

    def _fetch(self) -> bool:
        """Hands the next frames in coding order to the writer, as far as they are finished."""
        waiting, before = self._on_device, len(self._on_device)
        while waiting and (job := waiting[0].job) and len(self._written) < self._writer_depth:
            if not (sub_frames := job.results.poll()):
                break
            self._hand_over(waiting.popleft(), job, sub_frames)
        return len(waiting) != before

    def _hand_over(self, coded: Coded, job: Job, sub_frames: SubFrames) -> None:
        self._write(job, sub_frames)
        self._written.append((coded, job))
        if job.source is not job.original:
            self._analysis.filtered.release(job.source)
        self._sources.release(coded.frame)

    def _collect(self) -> bool:
        before = len(self._written)
        while self._written and (written := self._poll_writer()):
            self._take_written(*self._written.popleft(), *written)
        return len(self._written) != before

    def _take_written(self, coded: Coded, job: Job, data: bytes, rates: Rates) -> None:
        plan, results, output = job.plan, job.results, self._output
        output.data.append(data)
        output.pictures[plan.spec.display_index] = _Picture(
            plan, results.squared_error(), results.reconstruction()
        )
        output.feedback.append((plan, 8 * len(data), rates))
        self.stages.release_results(job)
        if coded.frame is coded.group.frames[-1]:
            self._planner.note_written(coded.group, output.feedback)
            output.feedback = []
        if plan.spec.is_shown:
            self._show(plan.spec.display_index)
        for index, slot in coded.frame.then_shown:
            profile = self.stages.settings.geometry.pixel_format.profile
            output.data.append(show_existing_frame(slot, profile))
            self._show(index)

    def _show(self, index: int) -> None:
        output = self._output
        picture, data, output.data = output.pictures.pop(index), superframe(output.data), []
        arrival = self._arrivals.popleft()
        self._deliver_packet(arrival, picture.plan, data, picture.errors, picture.reconstruction)
