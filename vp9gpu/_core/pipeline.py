"""Moves the frames of one picture size through the stages.

A frame is proposed, then planned and coded on the device, then written by C threads. Each stage
holds a few frames, so all of them work at once; none of that changes a byte.
"""

import time
from collections import deque
from dataclasses import dataclass, replace

import numpy as np

from vp9gpu._config import Config, buffer_levels_ms
from vp9gpu._control.exact import clamp
from vp9gpu._control.plan import FramePlan
from vp9gpu._control.planner import ESTIMATE_DELAY, Planner
from vp9gpu._control.presets import preset_for
from vp9gpu._frames.layout import FrameLayout
from vp9gpu._native.writer import BitstreamWriter
from vp9gpu._opencl.runtime import Runtime
from vp9gpu._opencl.turns import out_of_turn
from vp9gpu._packet import Packet, decibels
from vp9gpu._stages.ingest import Staged
from vp9gpu._stages.proposer import Source
from vp9gpu._stages.results import Results
from vp9gpu._stages.stages import PROPOSED_AHEAD, open_stages, release_stages, sheet_frames
from vp9gpu._vp9.geometry import Geometry
from vp9gpu._vp9.quantizer import quantizer_of
from vp9gpu._vp9.records import record_dtype

_PLAN, _ENQUEUE, _WAIT = "host: plan", "host: enqueue", "host: wait for the writer"
_RATES_BYTES = record_dtype("Rates").itemsize


@dataclass(slots=True)
class Arrival:
    """What the caller said about a frame."""

    frame_number: int
    pts: int
    seconds: float
    """Since the previous frame."""
    wants_key: bool
    time: float


@dataclass(slots=True)
class _Frame:
    number: int
    arrival: Arrival
    config: Config
    source: Source
    coded: tuple[FramePlan, Results] | None = None  # stays None if the frame is dropped


class Pipeline:
    def __init__(self, runtime: Runtime, config: Config) -> None:
        self.config = self._planned_config = config
        """May be replaced between frames by one that differs only in what the planner reads."""
        self._preset = preset = preset_for(config)
        tiles = () if config.tile_columns is None else (config.tile_columns,)
        self._geometry = geometry = Geometry(config.width, config.height, *tiles)
        self._samples = FrameLayout("i420", config.width, config.height).nbytes
        self._host_ms = dict.fromkeys((_PLAN, _ENQUEUE, _WAIT), 0.0)
        self._stages = stages = open_stages(runtime, geometry, config, preset)
        self.proposer, self._coder, self._clock = stages.proposer, stages.coder, stages.clock
        self._is_drained = False
        self.planner = Planner(preset, config, geometry.superblock_samples())
        self._writer = BitstreamWriter(
            geometry, config.threads, preset.size_delay, prompt=config.max_delay == 0
        )
        self._arrived: deque[tuple[Staged, Arrival, Config]] = deque()
        self._proposed: deque[_Frame] = deque()
        self._on_device: deque[_Frame] = deque()
        self._in_writer: deque[_Frame] = deque()
        self._packets: list[Packet] = []
        self._count = 0
        self._buffer_ms = float(buffer_levels_ms(config)[0])

    def add(self, staged: Staged, arrival: Arrival) -> None:
        """Takes a frame, without touching the device."""
        self._is_drained = False
        self._arrived.append((staged, arrival, self.config))

    def may_put_off(self) -> bool:
        """Whether `advance` can be left until the next frame, with no packet coming late."""
        started = len(self._proposed) + len(self._on_device) + len(self._in_writer)
        return len(self._arrived) == 1 and started + len(self._packets) < self.config.max_delay

    def advance(self) -> list[Packet]:
        """Starts the frames added, and returns the packets that are ready or may wait no longer."""
        self._start_arrived()
        self._collect_until(self._count - 1 - self.config.max_delay)
        return self._take_packets()

    def work_ahead(self) -> list[Packet]:
        """Does as much of the next frame's `advance` as needs no frame. Returns no packets."""
        self._code_all_but(max(self._proposed_ahead() - 1, 0))
        return []

    def drain(self) -> list[Packet]:
        self._start_arrived()
        self._code_all_but(0)
        self._collect_until(self._count)
        self._is_drained = True
        return self._take_packets()

    def _proposed_ahead(self) -> int:
        delay = self.config.max_delay
        sharing = min(sheet_frames(delay), self._stages.sheet_frames)
        return min(PROPOSED_AHEAD, delay // 3) + sharing - 1

    def _start_arrived(self) -> None:
        while self._arrived:
            staged, arrival, config = self._arrived.popleft()
            self._proposed.append(_Frame(self._count, arrival, config, self.proposer.start(staged)))
            self._count += 1
            self._code_all_but(self._proposed_ahead())

    def _code_all_but(self, count: int) -> None:
        while len(self._proposed) > count:
            self._code(self._proposed.popleft())

    def _take_packets(self) -> list[Packet]:
        while self._in_writer and self._writer.ready():
            self._collect(self._in_writer.popleft(), is_ready=True)
        packets, self._packets = self._packets, []
        return packets

    def _code(self, frame: _Frame) -> None:
        planner, arrival = self.planner, frame.arrival
        difficulty = frame.source.difficulty()
        self._submit_until(frame.number - ESTIMATE_DELAY)
        self._collect_until(frame.number - self._preset.size_delay)
        started = time.perf_counter()
        if frame.config is not self._planned_config:
            if replace(self._planned_config, max_delay=frame.config.max_delay) != frame.config:
                planner.configure(frame.config)
            self._planned_config = frame.config
        if planner.begin(frame.number, arrival.seconds, arrival.wants_key, difficulty):
            self._collect_until(frame.number)
        if not planner.is_dropped:
            plan = planner.plan()
            started = self._note_time(_PLAN, started)
            results = self._coder.start(plan, frame.source)
            while planner.needs_trial and not self._passes_trial(plan, results):
                plan = planner.plan()
                results = self._coder.start(plan, frame.source)
            self._coder.finish(plan, results)
            frame.coded = plan, results
            self._note_time(_ENQUEUE, started)
        planner.commit()
        self._on_device.append(frame)

    def _passes_trial(self, plan: FramePlan, results: Results) -> bool:
        self._writer.submit(plan.header, results.fetch(), measure_only=True)
        size = len(out_of_turn(self._writer.collect))
        return self.planner.accepts(8 * size)

    def _submit_until(self, number: int) -> None:
        while self._on_device and self._on_device[0].number <= number:
            frame = self._on_device.popleft()
            if frame.coded:
                plan, results = frame.coded
                self._writer.submit(plan.header, results.fetch())
                self.planner.note_estimate(frame.number, results.estimated_bits)
            self._in_writer.append(frame)

    def _collect_until(self, number: int) -> None:
        self._submit_until(number)
        while self._in_writer and self._in_writer[0].number <= number:
            self._collect(self._in_writer.popleft(), self._writer.ready())

    def _collect(self, frame: _Frame, is_ready: bool) -> None:
        if frame.coded is None:
            self.planner.note_size(frame.number, 0, None, None)
            self._follow_buffer(frame, 0)
            return
        rates = np.empty(_RATES_BYTES, np.uint8)
        if is_ready:
            data = self._writer.collect(rates)
        else:
            started = time.perf_counter()
            data = out_of_turn(self._writer.collect, rates)
            self._note_time(_WAIT, started)
        self.planner.note_size(frame.number, 8 * len(data), frame.coded[0].header, rates)
        self._follow_buffer(frame, len(data))
        self._packets.append(self._packet(frame.arrival, *frame.coded, data))
        if self._clock:
            self._clock.gather()

    def _follow_buffer(self, frame: _Frame, size: int) -> None:
        change = 1000 * frame.arrival.seconds - 8 * size / frame.config.target_kbps
        limit = frame.config.buffer_ms  # Rate control forgives any debt beyond it.
        self._buffer_ms = clamp(self._buffer_ms + change, -limit, limit)

    def _packet(self, arrival: Arrival, plan: FramePlan, results: Results, data: bytes) -> Packet:
        errors = results.squared_error()
        return Packet(
            data=data,
            pts=arrival.pts,
            is_keyframe=plan.role.is_key,
            frame_number=arrival.frame_number,
            qindex=plan.header.qindex,
            quantizer=quantizer_of(plan.header.qindex),
            temporal_layer=plan.role.temporal_layer,
            buffer_ms=self._buffer_ms,
            encode_ms=1000 * (time.perf_counter() - arrival.time),
            squared_error=errors,
            psnr=None if errors is None else decibels(sum(errors), self._samples),
            reconstruction=results.reconstruction(),
        )

    def _note_time(self, stage: str, started: float) -> float:
        now = time.perf_counter()
        self._host_ms[stage] += 1000 * (now - started)
        return now

    def stage_times(self) -> dict[str, float]:
        if self._clock is None or not self._count:
            return {}
        self._clock.gather()
        device = {f"device: {stage}": ms for stage, ms in self._clock.totals_ms.items()}
        host = self._host_ms | {"host: write, all threads": self._writer.work_ms}
        return {stage: ms / self._count for stage, ms in (device | host).items()}

    def close(self) -> None:
        self._writer.close()
        release_stages(self._stages, self._is_drained)
