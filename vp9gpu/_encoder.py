"""`Encoder`: frames in, packets out."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import fields, replace
from fractions import Fraction
from functools import wraps
from numbers import Integral
from types import TracebackType
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

import pyopencl as cl

from vp9gpu._config import Config, tick_of
from vp9gpu._core.pipeline import Arrival, Pipeline
from vp9gpu._errors import ConfigError, Error, InputError
from vp9gpu._opencl import turns
from vp9gpu._opencl.discovery import Device
from vp9gpu._opencl.process import refuse_forked_child
from vp9gpu._opencl.runtime import as_device_error, device_errors, runtime_for
from vp9gpu._opencl.turns import Manner
from vp9gpu._packet import Packet
from vp9gpu._stages.ingest import Ingest, Staged

_log = logging.getLogger("vp9gpu")

# Settings that can change from one frame to the next. Any other change starts with a key frame.
_LIVE_SETTINGS = frozenset(
    {"bitrate_kbps", "fps", "min_q", "max_q", "cq_level", "rate_control", "max_delay"}
    | {"buffer_ms", "buffer_initial_ms", "buffer_optimal_ms", "undershoot_pct", "overshoot_pct"}
    | {"max_intra_rate_pct", "max_inter_rate_pct", "drop_frame_pct", "static_threshold"}
    | {"keyframe_min_distance", "keyframe_max_distance", "aq_mode", "sharpness"}
)
_FIXED_SETTINGS = frozenset({"device", "require_gpu", "timebase"})


P = ParamSpec("P")
T = TypeVar("T")


def _exclusive(
    method: "Callable[Concatenate[Encoder, P], T]",
) -> "Callable[Concatenate[Encoder, P], T]":
    @wraps(method)
    def locked(self: "Encoder", /, *arguments: P.args, **keywords: P.kwargs) -> T:
        refuse_forked_child()  # Its copy of the lock may be held for ever.
        with self._lock:
            return method(self, *arguments, **keywords)

    return locked


class Encoder:
    """One stream. Calls from several threads take turns. Close it, best with `with`."""

    def __init__(self, config: Config) -> None:
        if not isinstance(config, Config):
            raise ConfigError(f"config is {config!r}, but must be a vp9gpu.Config")
        self._config = config
        self._lock = threading.RLock()
        self._runtime = runtime_for(config)
        with device_errors():
            self._open: Pipeline | None = Pipeline(self._runtime, config)
        self._timebase = tick_of(config)
        self._set_frame_rate(config.fps)
        self._frame_number = 0
        self._last_pts: int | None = None
        self._due_pts: Fraction | int = 0
        self._held: list[Packet] = []

    @property
    def config(self) -> Config:
        """The settings in force."""
        return self._config

    @property
    def device(self) -> Device:
        return self._runtime.device

    @property
    def _pipeline(self) -> Pipeline:
        if self._open is None:
            raise Error("the encoder is closed")
        return self._open

    @property
    def _ingest(self) -> Ingest:
        return self._pipeline.proposer.ingest

    @_exclusive
    def encode(
        self,
        frame: object,
        *,
        format: str | None = None,
        pts: int | None = None,
        keyframe: bool = False,
    ) -> list[Packet]:
        """Codes a frame, whose memory the caller may reuse as soon as this returns.

        Returns this frame's packet, or with `max_delay` the packets that are ready, in order. A
        frame that rate control drops has none.

        Args:
            frame: (y, u, v) planes, a NumPy array or a PyAV frame.
            format: What an array holds, where its shape does not tell.
            pts: In ticks of the config's timebase, and rising. By default one frame after the last.
            keyframe: Makes this frame a key frame.
        """
        started, pipeline = time.perf_counter(), self._pipeline
        stamp = self._checked_pts(pts)
        staged = self._stage(frame, format)
        seconds = self._frame_seconds
        if pts is not None and self._last_pts is not None:
            seconds = (stamp - self._last_pts) * self._tick_seconds
        arrival = Arrival(self._frame_number, stamp, seconds, bool(keyframe), started)
        self._frame_number += 1
        self._last_pts = stamp
        self._due_pts = (self._due_pts if pts is None else stamp) + self._frame_ticks
        pipeline.add(staged, arrival)
        if not self._config.max_delay:
            return self._run(pipeline.advance)
        if staged is frame:  # It is never put off, since its reader may be waiting for the slot.
            return self._run(pipeline.advance, Manner.RUNNING)
        if turns.is_taken() and not self._held and pipeline.may_put_off():
            return []
        return self._run(pipeline.advance, Manner.SHARING)

    def _stage(self, frame: object, format: str | None) -> Staged:
        if isinstance(frame, Staged):
            return frame
        is_hidden = not turns.is_alone()  # behind the other streams' work
        has_work = self._config.max_delay and not is_hidden
        return self._ingest.stage(frame, format, self._work_ahead if has_work else None)

    def _work_ahead(self) -> None:
        self._held = self._run(self._pipeline.work_ahead)

    @_exclusive
    def flush(self) -> list[Packet]:
        """Waits for all packets still to come. Encoding may go on afterwards, to the same bytes."""
        return self._run(self._pipeline.drain)

    @_exclusive
    def reconfigure(self, /, **changes: Any) -> None:
        """Changes fields of the config from the next frame on.

        Rate, frame rate, quantiser bounds and the other settings of rate control need no key frame.
        A new size, preset or stream structure starts with one. Timestamps keep their timebase.
        """
        pipeline = self._pipeline
        if unknown := sorted(changes.keys() - {field.name for field in fields(Config)}):
            raise ConfigError(f"{unknown[0]} is not a setting")
        config = replace(self._config, **changes)
        changed = {name for name in changes if getattr(config, name) != getattr(self._config, name)}
        if fixed := sorted(changed & _FIXED_SETTINGS):
            raise ConfigError(f"{fixed[0]} cannot change while the encoder runs")
        if not changed:
            return
        if changed <= _LIVE_SETTINGS:
            pipeline.config = config
        else:
            with device_errors():
                successor = Pipeline(self._runtime, config)
            self._held = self.flush()
            self.close()
            self._open = successor
        self._config = config
        self._due_pts -= self._frame_ticks
        self._set_frame_rate(config.fps)
        self._due_pts = 0 if self._last_pts is None else self._due_pts + self._frame_ticks

    @_exclusive
    def stage_times(self) -> dict[str, float]:
        """Each stage's mean milliseconds a frame, if the config has `profile_stages`."""
        with device_errors():
            return self._pipeline.stage_times()

    @_exclusive
    def close(self) -> None:
        """Frees the device's memory. Packets that `flush` has not returned are lost."""
        pipeline, self._open = self._open, None
        if pipeline is not None:
            with device_errors():
                pipeline.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        self.close()

    def _set_frame_rate(self, fps: Fraction) -> None:
        ticks = 1 / (fps * self._timebase)
        self._frame_ticks = ticks.numerator if ticks.denominator == 1 else ticks
        if ticks < 1:
            _log.warning(
                "a frame at %s frames/s is shorter than a tick of the timebase, %s s, so "
                "timestamps will run ahead of time: give the config a finer timebase",
                fps,
                self._timebase,
            )
        self._frame_seconds = float(1 / fps)
        self._tick_seconds = float(self._timebase)

    def _checked_pts(self, pts: object) -> int:
        last = self._last_pts
        if pts is None:
            return round(self._due_pts) if last is None else max(round(self._due_pts), last + 1)
        if isinstance(pts, bool) or not isinstance(pts, Integral):
            raise InputError(f"pts is {pts!r}, but must be an integer")
        if last is not None and int(pts) <= last:
            raise InputError(f"pts is {pts}, but must be above the previous frame's, {last}")
        return int(pts)

    def _run(
        self, step: Callable[[], list[Packet]], manner: Manner = Manner.PROMPT
    ) -> list[Packet]:
        """A frame that stops half-way leaves references that no decoder has, so failure closes."""
        try:
            packets = turns.in_turn(step, manner)
        except BaseException as error:
            with suppress(Error):
                self.close()
            if isinstance(error, cl.Error):
                raise as_device_error(error) from error
            raise
        if self._held:
            packets, self._held = self._held + packets, []
        return packets
