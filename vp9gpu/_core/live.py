"""The live pipeline: each frame is searched, planned, coded and written as it comes."""

import time
from collections import deque
from collections.abc import Generator, Iterator
from dataclasses import dataclass, replace
from itertools import count

from vp9gpu._config import Config
from vp9gpu._control.level import geometry_of
from vp9gpu._control.live_gop import used_slots
from vp9gpu._control.live_planner import Draft, LivePlanner
from vp9gpu._control.presets import PRESETS, preset_for
from vp9gpu._core.pipeline import PLAN, Deliver, Pipeline, SourceFrame
from vp9gpu._stages.frame_params import Job
from vp9gpu._stages.settings import StageSettings, jobs_at_once, stage_settings
from vp9gpu._stages.stages import Planned, Stages

_SEARCHED_AHEAD = 2
"""With more frames than this ahead of the planner, later ones wait to share their search."""
LEAST_FULL_DELAY = _SEARCHED_AHEAD + max(preset.size_delay for preset in PRESETS.values())
_MOST_SEARCHES_AT_ONCE = 8
_WRITER_SECONDS = 0.002  # how long a wait for the writer may keep the submitter from its inbox


def live_settings(config: Config) -> StageSettings:
    """Searches share a launch only as far as `max_delay` has frames to spare."""
    preset = preset_for(config)
    most = jobs_at_once(geometry_of(config), _MOST_SEARCHES_AT_ONCE)
    searches = min(max(config.max_delay - LEAST_FULL_DELAY, 1), most)
    sources = _SEARCHED_AHEAD + searches + preset.estimate_delay + 1
    return stage_settings(
        config,
        presets=(preset,),
        source_pictures=sources,
        resident_sources=sources,
        own_fields=1,
        coded_pictures=used_slots(config) + 1,
        results=preset.size_delay,
        searches_at_once=searches,
        frames_at_once=1,
    )


@dataclass(slots=True)
class _Coded:
    source: SourceFrame
    job: Job | None
    """None if the frame is dropped."""


class LivePipeline(Pipeline):
    def __init__(self, stages: Stages, config: Config, deliver: Deliver) -> None:
        super().__init__(stages, config, deliver)
        settings = stages.settings
        self._preset = settings.presets[0]
        self._planner = LivePlanner(self._preset, config, settings.geometry.superblock_samples())
        self._planned_config = config
        self._on_device: deque[_Coded] = deque()
        self._finished: deque[_Coded] = deque()
        self._written: deque[_Coded] = deque()  # or being written
        self._used: deque[SourceFrame] = deque()  # coded, but perhaps the reference of a search
        self._fetched = self._searches_done = 0
        self._planning = self._plan_frames()

    def advance(self) -> bool:
        """One round can move a frame through each stage. An empty stage is not even called."""
        moved = False
        if self._written:
            moved = self._collect()
        if self._finished:
            self._write_finished()
            moved = True
        while self._used and self._used[0].display_index + 1 < self._searches_done:
            self.stages.sources.release(self._used.popleft().picture)
        self.stages.ingest.poll()  # Polls go first, as one of a new command would flush it.
        if self._in_search and len(self._searched) < _SEARCHED_AHEAD:
            moved |= self._poll_searches()
        if self._arrived:
            moved |= self._upload()
        if self._uploaded:
            moved |= self._search()
        if self._on_device:  # The next plan may wait for this, and the device for that plan.
            moved |= self._fetch()
        return next(self._planning) or moved

    def wait_for_news(self) -> bool:
        """Only with `max_delay` 0, where the caller can add nothing meanwhile."""
        if self._planned_config.max_delay:
            return False
        if not self._on_device or not (job := self._on_device[0].job):
            return self.stages.motion.wait() or self.wait_for_writer(_WRITER_SECONDS)
        self.stages.motion.unmap_idle()
        if job.settled:  # The writer's threads take as long to wake as the results to arrive.
            job.settled.wait()
            self._writer.expect()
        has_waited = job.results.wait()
        self._writer.expect()
        return has_waited

    def close_group(self) -> None:
        """Every frame closes its own."""

    def forgive_past_bits(self) -> None:
        self._planner.forgive_past_bits()

    def _search(self) -> bool:
        motion = self.stages.motion
        is_urgent = len(self._in_search) + len(self._searched) < _SEARCHED_AHEAD
        if len(self._uploaded) < (1 if is_urgent else motion.capacity) or not motion.has_room:
            return False
        self._search_uploaded()
        return True

    def _plan_frames(self) -> Generator[bool, None, None]:
        """Yields True after each frame. The device may be waiting for that, so whatever can is
        done before the frame comes, or after its launch."""
        for index in count():
            while not self._has_feedback_for(index):
                yield False
            self._apply_feedback(index)
            while not self._searched:
                yield False
            source = self._searched.popleft()
            self._searches_done = index + 1
            draft = self._begin(source)
            while draft and draft.needs_all_sizes and self._delivered < index:
                yield False
            coded = _Coded(source, self._code(source, draft) if draft else None)
            if draft and draft.needs_measuring:
                yield True
                yield from self._recode_until_accepted(coded, draft)
            self._on_device.append(coded)
            yield True
            if draft:
                self._planner.commit(draft)
                self.stages.keep_references(self._planner.slots.held)

    def _has_feedback_for(self, index: int) -> bool:
        is_estimated = self._fetched > index - self._preset.estimate_delay
        return is_estimated and self._delivered > index - self._preset.size_delay

    def _apply_feedback(self, index: int) -> None:
        started = time.perf_counter()
        self._planner.apply_feedback(index)
        self.host_seconds[PLAN] += time.perf_counter() - started

    def _begin(self, source: SourceFrame) -> Draft | None:
        started, arrival = time.perf_counter(), source.arrival
        if arrival.config is not self._planned_config:
            if replace(self._planned_config, max_delay=arrival.config.max_delay) != arrival.config:
                self._planner.configure(arrival.config)
            self._planned_config = arrival.config
        assert source.difficulty
        draft = self._planner.begin(
            source.display_index, arrival.seconds, arrival.wants_key, source.difficulty
        )
        self.host_seconds[PLAN] += time.perf_counter() - started
        return draft

    def _code(self, source: SourceFrame, draft: Draft) -> Job:
        started = time.perf_counter()
        plan = self._planner.plan(draft)
        (job,) = self.stages.code([Planned(plan, source.picture, source.picture)])
        self.host_seconds[PLAN] += time.perf_counter() - started
        return job

    def _recode_until_accepted(self, coded: _Coded, draft: Draft) -> Iterator[bool]:
        """A frame is measured only when all before it are delivered, so the writer is free."""
        while coded.job and draft.needs_measuring:
            while (sub_frames := coded.job.results.poll()) is None:
                yield False
            self._write(coded.job, sub_frames, measure_only=True)
            while (measured := self._poll_writer()) is None:
                yield False
            if self._planner.accepts(draft, 8 * len(measured[0])):
                return
            self.stages.recode(coded.job, self._planner.plan(draft))
            yield True

    def _fetch(self) -> bool:
        """Takes the oldest frame off the device, if it is finished."""
        coded = self._on_device[0]
        if job := coded.job:
            if job.results.poll() is None:
                return False
            self._planner.feedback.note_estimate(self._fetched, job.results.estimated_bits)
        self._finished.append(self._on_device.popleft())
        self._used.append(coded.source)
        self._fetched += 1
        return True

    def _write_finished(self) -> None:
        self._written.append(coded := self._finished.popleft())
        if coded.job and (sub_frames := coded.job.results.poll()):
            self._write(coded.job, sub_frames)

    def _collect(self) -> bool:
        source, job = self._written[0].source, self._written[0].job
        if job is None:
            self._planner.feedback.note_drop(source.display_index)
            self._deliver_drop(source.arrival)
        elif written := self._poll_writer():
            (data, rates), plan, results = written, job.plan, job.results
            self._planner.feedback.note_size(
                source.display_index, 8 * len(data), plan.header, rates, self._writer.references
            )
            self._deliver_packet(
                source.arrival, plan, data, results.squared_error(), results.reconstruction()
            )
            self.stages.release_results(job)
        else:
            return False
        self._written.popleft()
        return True
