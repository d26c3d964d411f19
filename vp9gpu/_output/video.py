"""A VP9 stream in one of FFmpeg's containers: its header, and its packets' times."""

from __future__ import annotations

import io
from collections import deque
from fractions import Fraction
from typing import Any, cast

import av
from av.video.reformatter import ColorRange

from vp9gpu._config import Config, pixel_format_of, tick_of
from vp9gpu._control.level import level_of
from vp9gpu._errors import OutputError
from vp9gpu._media.colour import matrix_code
from vp9gpu._media.video import InputFrame, VideoInfo, frame_ticks, nearest
from vp9gpu._output import ivf
from vp9gpu._output.hdr_template import hdr_template
from vp9gpu._vp9.levels import UNDEFINED, Level
from vp9gpu._vp9.pixel_format import PixelFormat

_LONGEST_MP4_STEP = 2**31 - 1
_LATEST_START = 2**62
# The IDs of the features in Matroska's CodecPrivate for VP9.
_PROFILE, _LEVEL, _BIT_DEPTH, _CHROMA = 1, 2, 3, 4
# VP9's containers know 4:2:0 with its chroma to the left, or on the first luma sample. They have
# no code for 4:4:0.
_CHROMA_CODES = {"420": 0, "422": 2, "444": 3}
_COLOCATED_420 = 1


def _codec_private(format: PixelFormat, level: Level, siting: str) -> bytes:
    """FFmpeg's muxer makes none for VP9, but writes the stream's extradata as it is."""
    features = {_PROFILE: format.profile, _LEVEL: level.number, _BIT_DEPTH: format.bit_depth}
    if (format.chroma, siting) == ("420", "topleft"):
        features[_CHROMA] = _COLOCATED_420
    elif format.chroma in _CHROMA_CODES:
        features[_CHROMA] = _CHROMA_CODES[format.chroma]
    if level is UNDEFINED:
        del features[_LEVEL]
    return b"".join(bytes([feature, 1, value]) for feature, value in features.items())


class VideoTrack:
    """It takes notes at once, and makes packets once it is in a container that has started."""

    def __init__(self, name: str, config: Config, info: VideoInfo, *, is_mp4: bool) -> None:
        self._name, self._config, self._info = name, config, info
        self._is_mp4 = is_mp4
        self._tick = tick_of(config)
        self._frame_ticks = frame_ticks(config)
        self._durations: deque[tuple[int, int]] = deque()
        self._last_start: int | None = None
        self.end = 0
        """Of the latest packet, in the stream's ticks."""

    def note(self, frame: InputFrame) -> None:
        if frame.duration:
            self._durations.append((frame.pts, frame.duration))

    def add_to(self, container: av.container.OutputContainer, first_packet: bytes) -> None:
        config, info = self._config, self._info
        # `add_stream` would open an encoder, so the stream is copied from a one-frame file.
        size = config.width, config.height
        if any(info.hdr_metadata):
            kind, file = "matroska", hdr_template(*size, info.hdr_metadata, first_packet)
        else:
            kind, file = (
                "ivf",
                ivf.file_header(*size, self._tick, 1) + ivf.frame_record(first_packet, 0),
            )
        siting = info.chroma_siting
        if self._is_mp4 and siting != "topleft":
            siting = "left"  # FFmpeg states any other as co-located.
        with av.open(io.BytesIO(file), "r", kind, {"chroma_sample_location": siting}) as sample:
            stream = container.add_stream_from_template(sample.streams.video[0], opaque=True)
        context = stream.codec_context
        context.framerate = config.fps
        context.colorspace = matrix_code(config.color_space)
        context.color_range = ColorRange.JPEG if config.color_range == "full" else ColorRange.MPEG
        context.color_primaries = info.color_primaries
        context.color_trc = info.color_transfer
        if self._is_mp4:
            context.sample_aspect_ratio = info.pixel_aspect
            context.level = level_of(config).number
        else:
            context.extradata = _codec_private(pixel_format_of(config), level_of(config), siting)
        if info.extras.language:
            stream.metadata["language"] = info.extras.language
        self.stream = stream

    def begin(self, audio_delay: Fraction) -> None:
        """Once the muxer has chosen the stream's time base."""
        base = cast(Fraction, self.stream.time_base)
        self.stream_tick = Fraction(base.numerator, base.denominator)
        self._scale = self._tick / self.stream_tick
        # The muxer orders packets by dts, and only then adds the audio's delay. Without the same
        # lead for the video, blocks step back in time, which Media Source Extensions refuse.
        self._dts_lead = nearest(1, audio_delay / self.stream_tick)

    def packet(self, data: bytes, pts: int, is_keyframe: bool) -> av.Packet[Any]:
        packet = av.Packet(data)
        packet.stream = self.stream
        packet.time_base = self.stream_tick
        packet.pts = self._last_start = start = self._place(pts)
        packet.dts = start - self._dts_lead
        self.end = max(nearest(pts + self._duration(pts), self._scale), start)
        packet.duration = self.end - start
        packet.is_keyframe = is_keyframe
        return packet

    def _place(self, pts: int) -> int:
        """In the stream's ticks. Unlike Matroska, MP4 needs them to rise, and not too far."""
        start, last = nearest(pts, self._scale), self._last_start
        if start > _LATEST_START:
            raise OutputError(f"cannot write {self._name}: it cannot hold a pts of {pts}")
        if not self._is_mp4 or last is None:
            return start
        if start - last >= _LONGEST_MP4_STEP:
            seconds = float((start - last) * self.stream_tick)
            raise OutputError(
                f"cannot write {self._name}: MP4 cannot hold {seconds:.0f} s between two "
                "frames; use WebM"
            )
        return max(start, last + 1)

    def _duration(self, pts: int) -> int:
        while self._durations and self._durations[0][0] <= pts:
            noted_pts, duration = self._durations.popleft()
            if noted_pts == pts:
                return duration
        return max(nearest(1, self._frame_ticks), 1)
