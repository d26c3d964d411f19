"""What a finished run reports."""

from dataclasses import dataclass
from functools import partial
from math import prod
from typing import NamedTuple

from vp9gpu._config import Config, tick_of
from vp9gpu._control.level import geometry_of
from vp9gpu._device import Device
from vp9gpu._encoder import Encoder
from vp9gpu._media.video import InputFrame, frame_ticks
from vp9gpu._packet import Packet, decibels


class Psnr(NamedTuple):
    """In dB, and at most 100. `average` is the mean over frames; the rest pool all frames."""

    overall: float
    average: float
    y: float
    u: float
    v: float


@dataclass(frozen=True, kw_only=True)
class Summary:
    """The result of `encode` or of a `Writer`."""

    config: Config
    device: Device
    frames: int
    """Frames written."""
    dropped_frames: int
    payload_bytes: int
    """VP9 data, without the container and the audio."""
    duration: float
    """Seconds of video."""
    seconds: float
    """Wall-clock time from the first frame to the last packet."""
    psnr: Psnr | None
    """With `psnr=True`."""
    stage_ms: dict[str, float]
    """Each stage's mean time for a frame, with `profile_stages=True`."""
    stopped: bool
    """Whether `stop` ended the run before the input did."""
    renditions: tuple["Summary", ...] = ()
    """Of a ladder, each one's, from the largest down. The other fields are that one's."""

    @property
    def bitrate_kbps(self) -> float:
        return self.payload_bytes * 8 / 1000 / self.duration if self.duration else 0.0

    @property
    def frames_per_second(self) -> float:
        """The speed of encoding."""
        return (self.frames + self.dropped_frames) / self.seconds


class Totals:
    """Running totals, in constant memory."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._frames = self._packets = self._bytes = 0
        self._first_pts = self._last_pts = 0
        self._last_duration: int | None = None
        self._errors = [0, 0, 0]
        self._psnr_sum = 0.0

    def add_frame(self, frame: InputFrame) -> None:
        if not self._frames:
            self._first_pts = frame.pts
        self._frames += 1
        self._last_pts, self._last_duration = frame.pts, frame.duration

    def add_packet(self, packet: Packet, alpha_bytes: int) -> None:
        self._packets += 1
        self._bytes += len(packet.data) + alpha_bytes
        if packet.squared_error is not None:
            self._errors = [a + b for a, b in zip(self._errors, packet.squared_error, strict=True)]
            self._psnr_sum += packet.psnr or 0

    def _psnr(self) -> Psnr:
        geometry = geometry_of(self._config)
        samples = [prod(geometry.plane_shape(plane)) * self._packets for plane in range(3)]
        psnr = partial(decibels, peak=geometry.pixel_format.max_sample)
        overall = psnr(sum(self._errors), sum(samples))
        return Psnr(overall, self._psnr_sum / self._packets, *map(psnr, self._errors, samples))

    def summary(self, encoder: Encoder, seconds: float, *, stopped: bool) -> Summary:
        config = self._config
        ticks = self._last_pts - self._first_pts + (self._last_duration or frame_ticks(config))
        return Summary(
            config=config,
            device=encoder.device,
            frames=self._packets,
            dropped_frames=self._frames - self._packets,
            payload_bytes=self._bytes,
            duration=float(ticks * tick_of(config)) if self._frames else 0.0,
            seconds=seconds,
            psnr=self._psnr() if config.psnr and self._packets else None,
            stage_ms=encoder.stage_times() if config.profile_stages else {},
            stopped=stopped,
        )
