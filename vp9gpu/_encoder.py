"""`Encoder`: frames in, packets out."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import fields, replace
from fractions import Fraction
from functools import partial
from numbers import Integral
from types import TracebackType
from typing import Any, NamedTuple, Self, cast

from vp9gpu._config import Config, note_unused, pixel_format_of, refuse_two_passes, tick_of
from vp9gpu._control.rate.passes import FirstPass, SecondPass
from vp9gpu._core.lookahead import LookaheadPipeline
from vp9gpu._core.pipeline import Arrival
from vp9gpu._core.stream import Stream
from vp9gpu._device import Device
from vp9gpu._errors import ConfigError, Error, InputError
from vp9gpu._frames.arrays import depth_to_check, recognise
from vp9gpu._frames.av_frames import hdr_matrix_of, is_av_frame, range_of, samples_of
from vp9gpu._frames.downloads import Download, download_of
from vp9gpu._frames.layout import RGB_FORMATS, FrameLayout, Picture
from vp9gpu._frames.notices import note_conversion, note_if_dark
from vp9gpu._frames.samples import HLG, PQ, Samples, check_depth, follows_frames, with_format_for
from vp9gpu._opencl.process import refuse_forked_child
from vp9gpu._opencl.runtime import runtime_for
from vp9gpu._packet import Packet
from vp9gpu._stages.staging import Staged
from vp9gpu._threads import checked

_log = logging.getLogger("vp9gpu")

# Settings that can change from one frame to the next. Any other change starts with a key frame.
_LIVE_SETTINGS = frozenset(
    {"bitrate_kbps", "fps", "min_q", "max_q", "cq_level", "crf", "rate_control", "max_delay"}
    | {"buffer_ms", "buffer_initial_ms", "buffer_optimal_ms", "undershoot_pct", "overshoot_pct"}
    | {"max_intra_rate_pct", "max_inter_rate_pct", "drop_frame_pct", "static_threshold"}
    | {"keyframe_min_distance", "keyframe_max_distance", "aq_mode", "sharpness"}
    | {"input_bit_depth", "input_transfer"}
)
_SEES_FRAMES_ONCE = "an Encoder sees each frame once; vp9gpu.encode can read a file twice"
_MAX_PTS = 2**64 - 1
_FIXED_SETTINGS = frozenset({"device", "require_gpu", "timebase"})


class _Timing(NamedTuple):
    frame_ticks: Fraction | int
    frame_seconds: float
    tick_seconds: float


def _timing(fps: Fraction, timebase: Fraction) -> _Timing:
    ticks = 1 / (fps * timebase)
    if ticks < 1:
        _log.warning(
            "a frame at %s frames/s is shorter than a tick of the timebase, %s s, so "
            "timestamps will run ahead of time: give the config a finer timebase",
            fps,
            timebase,
        )
    whole = ticks.numerator if ticks.denominator == 1 else ticks
    return _Timing(whole, float(1 / fps), float(timebase))


class _Frames(NamedTuple):
    """What the latest frame was."""

    samples: Samples
    is_full_range: bool = False
    hdr_matrix: str | None = None
    """Of a PyAV frame that is HDR."""


def _for_frames(config: Config, frames: _Frames) -> Config:
    settled = config
    if follows_frames(config):
        settled = with_format_for(frames.samples, config, "the frame")
    if config.lossless and frames.is_full_range:
        settled = replace(settled, color_range="full")
    matrix = frames.hdr_matrix or (config.input_transfer and "bt2020")
    if matrix and settled.color_space == "unknown" and pixel_format_of(settled).bit_depth > 8:
        settled = replace(settled, color_space=matrix)
    return settled if _differences(config, settled) else config


def _differences(old: Config, new: Config) -> set[str]:
    """One field may have changed another. No look-ahead is the same as one of 0."""
    before, after = (
        vars(each)
        | {"lookahead": each.lookahead or 0}
        | dict.fromkeys(("bit_depth", "chroma", "profile"), pixel_format_of(each))
        for each in (old, new)
    )
    return {name for name in before if before[name] != after[name]}


class Encoder:
    """One stream. Calls from several threads take turns. Close it, best with `with`.

    A call that is interrupted loses no packet: the next `encode` or `flush` returns them.
    """

    _most_frames: int | None = None

    def __init__(self, config: Config) -> None:
        if not isinstance(config, Config):
            raise ConfigError(f"config is {config!r}, but must be a vp9gpu.Config")
        refuse_two_passes(config, _SEES_FRAMES_ONCE)
        self._note_unused(config)
        self._asked = self._config = config
        self._frames: _Frames | None = None
        self._noted: set[tuple[Samples, bool]] = set()
        self._lock = threading.RLock()
        self._runtime = runtime_for(config)
        self._timebase = tick_of(config)
        self._timing = _timing(config.fps, self._timebase)
        self._frame_number = 0
        self._matrix: str | None = None
        self._tagged_config = config, config  # as given, and as tagged
        self._last_pts: int | None = None
        self._last_exact_pts: Fraction | int = 0
        self._packets: list[Packet] = []  # that the caller has yet to get
        self._open: Stream | None = Stream(self._runtime, config, self._packets, self._most_frames)

    def _note_unused(self, config: Config) -> None:
        changed = {k for k in ("cq_level", "drop_frame_pct") if vars(config)[k] != vars(Config)[k]}
        note_unused(config, changed)

    @property
    def config(self) -> Config:
        """The settings in force."""
        return self._config

    @property
    def device(self) -> Device:
        return self._runtime.device

    @property
    def _stream(self) -> Stream:
        if self._open is None:
            raise Error("the encoder is closed")
        return self._open

    def _turn(self) -> "threading.RLock":
        refuse_forked_child()  # Its copy of the lock may be held for ever.
        return checked(self._lock)

    def encode(
        self,
        frame: object,
        *,
        format: str | None = None,
        pts: int | None = None,
        keyframe: bool = False,
        channels_first: bool | None = None,
    ) -> list[Packet]:
        """Codes a frame, whose memory the caller may reuse as soon as this returns.

        Returns this frame's packet, or with `max_delay` or `lookahead` the packets that are ready,
        in order. A frame that rate control drops has none.

        Args:
            frame: (y, u, v) planes, an array, a tensor or a PyAV frame.
            format: What an array holds, where its shape does not tell.
            pts: In ticks of the config's timebase, and rising. By default one frame after the last.
            keyframe: Makes this frame a key frame.
            channels_first: Settles a shape that can be read both ways; by default they are last.
        """
        step = partial(self._encode, frame, format, channels_first, pts, keyframe)
        return self._packets_after(step)

    def _encode(
        self,
        frame: object,
        format: str | None,
        channels_first: bool | None,
        pts: int | None,
        keyframe: bool,
    ) -> None:
        started, stream, timing = time.perf_counter(), self._stream, self._timing
        stamp = self._checked_pts(pts)
        delay = self._config.max_delay + (self._config.lookahead or 0)
        if isinstance(frame, Staged):
            staged = frame
        else:
            if download := download_of(frame):
                frame = download.blank
            picture = self._recognise(frame, format, channels_first)
            stream = self._stream
            staged = stream.acquire(picture.layout)
            if not delay:
                stream.expect_frame()
            stream.fill(staged, picture, depth_to_check(frame, picture.layout), download)
        seconds = timing.frame_seconds
        if pts is not None and self._last_pts is not None:
            seconds = (stamp - self._last_pts) * timing.tick_seconds
        arrival = Arrival(
            frame_number=self._frame_number,
            pts=stamp,
            seconds=seconds,
            wants_key=bool(keyframe),
            time=started,
            config=self._tagged(staged.layout),
        )
        exact, added = self._due_pts() if pts is None else stamp, stream.added
        try:
            stream.add(staged, arrival)
        finally:
            if stream.added > added:  # An interrupt may have come before or after that.
                self._last_exact_pts, self._last_pts = exact, stamp
                self._frame_number += 1
        if not delay:
            stream.spin_for_packet()
        stream.wait(delay)

    def _recognise(self, frame: Any, format: str | None, channels_first: bool | None) -> Picture:
        """Also starts a stream of another format, where the config leaves that to the frames."""
        if format == "alpha":
            return recognise(frame, format, self._config, channels_first)
        if is_av_frame(frame):
            samples = samples_of(frame, self._asked)
            is_full_range = samples.is_yuv and range_of(frame, "") == "full"
            is_hdr = self._asked.input_transfer or frame.color_trc in (PQ, HLG)
            self._follow(_Frames(samples, is_full_range, hdr_matrix_of(frame) if is_hdr else None))
            picture = recognise(frame, format, self._config)
        else:
            picture = recognise(frame, format, self._asked, channels_first, checks_depth=False)
            samples = picture.layout.samples
            depth = depth_to_check(frame, picture.layout)
            if depth and _Frames(samples) != self._frames:
                check_depth(picture.arrays, depth)  # A frame that is refused must change nothing.
            self._follow(_Frames(samples))
            if picture.layout.hdr and self._config is not self._asked:  # It may be deep enough now.
                picture = recognise(frame, format, self._config, channels_first, checks_depth=False)
        if (kind := (samples, bool(picture.layout.hdr))) not in self._noted:
            self._noted.add(kind)
            note_conversion("a frame", samples, picture.layout.hdr, self._config)
            if picture.layout.depth == 16 and not is_av_frame(frame):
                note_if_dark(picture.arrays, self._config)
        return picture

    def _follow(self, frames: "_Frames") -> None:
        if frames != self._frames:
            self._apply(self._asked, frames)
        self._frames = frames

    def _tagged(self, layout: FrameLayout) -> Config:
        """The config, with the matrix that the device converts with, once it has done so."""
        config = self._config
        if layout.hdr or layout.format in RGB_FORMATS:
            self._matrix = "bt709" if layout.hdr else "bt601"
        if not self._matrix or config.color_space != "unknown":
            return config
        given, tagged = self._tagged_config
        if given is not config or tagged.color_space != self._matrix:
            self._tagged_config = config, replace(config, color_space=self._matrix)
        return self._tagged_config[1]

    def flush(self) -> list[Packet]:
        """Waits for all packets still to come. Encoding may go on afterwards.

        Live, that changes no byte. With look-ahead it ends a group early, which costs bits.
        """
        return self._packets_after(self._flush)

    def _flush(self) -> None:
        if self._config.lookahead:
            self._stream.call(lambda pipeline: pipeline.close_group())
        self._stream.wait(0)

    def _packets_after(self, step: Callable[[], None]) -> list[Packet]:
        """A packet that is lost leaves references that no decoder has.

        So the public method must return these at once, with no call in between.
        """
        packets: list[Packet] = []
        try:
            with self._turn():
                step()
                count = len(self._packets)
                packets = self._packets[:count]
                del self._packets[:count]
        except BaseException as error:
            self._packets[:0] = packets
            if (stream := self._open) and error is stream.failure:
                self._open = None
            raise
        return packets

    def reconfigure(self, /, **changes: Any) -> None:
        """Changes fields of the config from the next frame on.

        Rate, frame rate, quantiser bounds and the other settings of rate control need no key frame.
        A new size, preset or stream structure starts with one. Timestamps keep their timebase.
        """
        with self._turn():
            self._reconfigure(changes)

    def _reconfigure(self, changes: dict[str, Any]) -> None:
        if unknown := sorted(changes.keys() - {field.name for field in fields(Config)}):
            raise ConfigError(f"{unknown[0]} is not a setting")
        if "crf" in changes:  # It turns look-ahead on only at the start.
            changes = {"lookahead": self._config.lookahead or 0} | changes
        elif changes.keys() & {"rate_control", "cq_level"}:
            changes = {"crf": None} | changes
        asked = replace(self._asked, **changes)
        refuse_two_passes(asked, _SEES_FRAMES_ONCE)
        self._apply(asked, self._frames)

    def _apply(self, asked: Config, frames: "_Frames | None") -> None:
        stream = successor = self._stream
        config = _for_frames(asked, frames) if frames else asked
        changed = _differences(self._config, config)
        if fixed := sorted(changed & _FIXED_SETTINGS):
            raise ConfigError(f"{fixed[0]} cannot change while the encoder runs")
        if not changed:
            self._asked, self._config = asked, config
            return
        timing = _timing(config.fps, self._timebase)
        if not changed <= _LIVE_SETTINGS:
            self._flush()
            successor = Stream(self._runtime, config, self._packets)
        self._open, self._asked, self._config, self._timing = successor, asked, config, timing
        if stream is not successor:
            stream.close()

    def stage_times(self) -> dict[str, float]:
        """Each stage's mean milliseconds a frame, if the config has `profile_stages`."""
        with self._turn():
            return self._stream.call(lambda pipeline: pipeline.stage_times())

    def close(self) -> None:
        """Gives up the stream's memory. Packets that `flush` has not returned are lost."""
        with self._turn():
            stream, self._open = self._open, None
            if stream is not None:
                stream.close()
                self._packets.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        self.close()

    def _due_pts(self) -> Fraction | int:
        return 0 if self._last_pts is None else self._last_exact_pts + self._timing.frame_ticks

    def _checked_pts(self, pts: object) -> int:
        last = self._last_pts
        if pts is None:
            return 0 if last is None else max(round(self._due_pts()), last + 1)
        if type(pts) is not int and (isinstance(pts, bool) or not isinstance(pts, Integral)):
            raise InputError(f"pts is {pts!r}, but must be an integer")
        stamp = int(pts)
        if abs(stamp) > _MAX_PTS:
            raise InputError(f"pts is {pts}, but must fit in 64 bits")
        if last is not None and stamp <= last:
            raise InputError(f"pts is {pts}, but must be above the previous frame's, {last}")
        return stamp


class SessionEncoder(Encoder):
    """What sessions need beyond the public interface. `encode` takes a `Staged` as its frame."""

    def __init__(self, config: Config, most_frames: int | None = None) -> None:
        """`most_frames` is a promise, which saves memory and changes no byte."""
        self._most_frames = most_frames
        super().__init__(config)

    def _note_unused(self, config: Config) -> None:
        """`Settings` has done so, and knows what the caller gave."""

    def ready(self) -> list[Packet]:
        """The packets that have been finished meanwhile. It waits for none."""
        return self._packets_after(lambda: self._stream.wait(self._frame_number))

    @property
    def has_ended(self) -> bool:
        stream = self._open
        return stream is None or stream.failure is not None

    def acquire(self, layout: FrameLayout) -> Staged:
        """Memory to fill with a frame of any size. Any thread may wait here for some to be free."""
        return self._stream.acquire(layout)

    def acquire_run(self, layout: FrameLayout, count: int) -> list[Staged]:
        """The same for several frames, which go to the device together."""
        return self._stream.acquire_run(layout, count)

    def stage(self, picture: Picture, depth: int | None, download: Download | None) -> Staged:
        """The same, filled with a caller's frame."""
        stream = self._stream
        staged = stream.acquire(picture.layout)
        stream.fill(staged, picture, depth, download)
        return staged

    def begin_pass(self, own: FirstPass | SecondPass) -> None:
        """Before the first frame of a stream with look-ahead."""
        self._stream.call(lambda pipeline: cast(LookaheadPipeline, pipeline).begin_pass(own))

    def forgive_past_bits(self) -> None:
        """For a caller that has flushed, and throws away the packets so far."""
        self._stream.call(lambda pipeline: pipeline.forgive_past_bits())
