"""What every stream does around its planning: frames onto the device, and results into packets.

No pipeline holds up another. The device's submitter calls `advance`, which does whatever can be
done now. Each stage holds a few frames, so all of them work at once; none of that changes a byte.
"""

import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Generator
from dataclasses import dataclass

from vp9gpu._config import Config
from vp9gpu._control.plan import Difficulty, FramePlan, Rates
from vp9gpu._control.rate.buffer import Buffer
from vp9gpu._native.writer import BitstreamWriter, SubFrames
from vp9gpu._packet import Packet, Planes, decibels
from vp9gpu._stages.frame_params import Job
from vp9gpu._stages.motion import Search
from vp9gpu._stages.pictures import Picture
from vp9gpu._stages.stages import Stages
from vp9gpu._stages.staging import Staged
from vp9gpu._vp9.quantizer import quantizer_of
from vp9gpu._vp9.records import record_dtype

PLAN, ENQUEUE, WAIT = "host: plan", "host: enqueue", "host: wait for the writer"
PREVIOUS = -1
"""The distance of the motion field that every source picture has."""
_RATES_BYTES = record_dtype("Rates").itemsize

Deliver = Callable[[Packet | None], None]
"""Takes each frame's packet in order, or None for a frame that was dropped."""


@dataclass(slots=True)
class Arrival:
    """What the caller said about a frame."""

    frame_number: int
    pts: int
    seconds: float
    """Since the previous frame."""
    wants_key: bool
    time: float
    config: Config
    """It differs from the stream's first only in what the planner reads."""


@dataclass(slots=True)
class SourceFrame:
    display_index: int
    arrival: Arrival
    picture: Picture
    difficulty: Difficulty | None = None
    """Against the frame before, once that search has finished."""


class Pipeline(ABC):
    def __init__(self, stages: Stages, config: Config, deliver: Deliver) -> None:
        self.stages = stages
        self._deliver = deliver
        self._writer_depth = stages.settings.results + stages.settings.upper_frames
        self._writer = BitstreamWriter(
            stages.settings.geometry,
            config.threads,
            self._writer_depth,
            prompt=config.max_delay == 0,
        )
        self._arrived: deque[tuple[Staged, Arrival]] = deque()
        self._uploaded: deque[SourceFrame] = deque()
        self._in_search: deque[SourceFrame] = deque()
        self._searched: deque[SourceFrame] = deque()
        self._last_searched: SourceFrame | None = None
        self._uploads = self._delivered = self._in_writer = 0
        self._buffer, self._buffer_config = Buffer(config), config
        self._planning: Generator[bool, None, None]
        self.host_seconds = dict.fromkeys((PLAN, ENQUEUE, WAIT), 0.0)

    def add(self, staged: Staged, arrival: Arrival) -> None:
        self._arrived.append((staged, arrival))

    @property
    def is_drained(self) -> bool:
        """Whether every frame has been delivered."""
        return not self._arrived and self._delivered == self._uploads

    @property
    def is_idle(self) -> bool:
        """Whether `advance` has nothing to do or to wait for, until the caller does something."""
        return self.is_drained

    @abstractmethod
    def advance(self) -> bool:
        """Returns whether anything moved."""

    @abstractmethod
    def close_group(self) -> None:
        """Lets the frames added so far be coded without waiting for later ones."""

    @abstractmethod
    def forgive_past_bits(self) -> None:
        """For a caller that throws away the packets so far."""

    def wait_for_news(self) -> bool:
        """For a device's only stream: may block until a stage has finished, and says if it did."""
        return False

    def wait_for_writer(self, seconds: float) -> bool:
        """Until the writer finishes a frame or time is up. False if it is idle."""
        if self._in_writer:
            started = time.perf_counter()
            self._writer.wait(seconds)
            self.host_seconds[WAIT] += time.perf_counter() - started
        return bool(self._in_writer)

    def _upload(self) -> bool:
        stages, before = self.stages, self._uploads
        while self._arrived and stages.sources.available:
            staged, arrival = self._arrived.popleft()
            self._uploaded.append(SourceFrame(self._uploads, arrival, stages.sources.take()))
            self._uploads += 1
            stages.ingest.upload(staged, self._uploaded[-1].picture)
        return self._uploads != before

    def _search_uploaded(self) -> None:
        """Searches frames against the one before, and a stream's first against itself."""
        self.stages.ingest.convert()
        searches: list[Search] = []
        while self._uploaded and len(searches) < self.stages.motion.capacity:
            frame = self._uploaded.popleft()
            before, self._last_searched = self._last_searched or frame, frame
            field = self.stages.sources.add_field(frame.picture, PREVIOUS)
            searches.append(Search(frame.picture, before.picture, field))
            self._in_search.append(frame)
        self.stages.motion.start(searches)

    def _poll_searches(self) -> bool:
        difficulties = self.stages.motion.poll()
        for difficulty in difficulties:
            self._searched.append(self._in_search.popleft())
            self._searched[-1].difficulty = difficulty
        return bool(difficulties)

    def _write(self, job: Job, sub_frames: SubFrames, measure_only: bool = False) -> None:
        job.plan.header.filter_level = job.results.filter_level
        self._writer.submit(job.plan.header, sub_frames, measure_only=measure_only)
        self._in_writer += 1

    def _poll_writer(self) -> tuple[bytes, Rates] | None:
        """The oldest frame if it is finished, and the rates after it."""
        if not self._in_writer or not self._writer.ready():
            return None
        self._in_writer -= 1
        rates = memoryview(bytearray(_RATES_BYTES))
        return self._writer.collect(rates), rates

    def _deliver_drop(self, arrival: Arrival) -> None:
        self._follow_buffer(arrival, 0)
        self._delivered += 1
        self._deliver(None)

    def _deliver_packet(
        self,
        arrival: Arrival,
        plan: FramePlan,
        data: bytes,
        errors: tuple[int, ...] | None,
        reconstruction: Planes | None,
    ) -> None:
        buffer_ms, psnr = self._follow_buffer(arrival, len(data)), None
        if errors is not None:
            geometry = self.stages.settings.geometry
            psnr = decibels(sum(errors), geometry.samples, geometry.pixel_format.max_sample)
        if self.stages.clock:
            self.stages.clock.gather()
        self._delivered += 1
        self._deliver(
            Packet(
                data=data,
                pts=arrival.pts,
                is_keyframe=plan.spec.is_key,
                frame_number=arrival.frame_number,
                qindex=plan.header.qindex,
                quantizer=quantizer_of(plan.header.qindex),
                temporal_layer=plan.spec.temporal_layer,
                buffer_ms=buffer_ms,
                encode_ms=1000 * (time.perf_counter() - arrival.time),
                squared_error=errors,
                psnr=psnr,
                reconstruction=reconstruction,
            )
        )

    def _follow_buffer(self, arrival: Arrival, size: int) -> float:
        """Rate control's own buffer holds guesses too, and forgives some debts."""
        if arrival.config is not self._buffer_config:
            self._buffer_config = arrival.config
            self._buffer.configure(arrival.config)
        return self._buffer.follow(arrival.seconds, 8 * size)

    def stage_times(self) -> dict[str, float]:
        """Each stage's mean milliseconds a frame."""
        clock = self.stages.clock
        if clock is None or not self._uploads:
            return {}
        clock.gather()
        totals = {f"device: {stage}": ms for stage, ms in clock.totals_ms.items()}
        totals |= {stage: 1000 * seconds for stage, seconds in self.host_seconds.items()}
        totals["host: write, all threads"] = self._writer.work_ms
        return {stage: ms / self._uploads for stage, ms in totals.items()}

    def close(self) -> None:
        """The stages stay open."""
        # It would keep the pipeline and its device memory, in Python 3.12.3 even once closed.
        del self._planning
        self._writer.close()
