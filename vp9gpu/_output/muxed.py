"""WebM, Matroska and MP4, written through PyAV."""

from __future__ import annotations

import io
import math
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from functools import partial
from typing import Any, cast

import av
from av.packet import PacketSideData, packet_sidedata_type_from_literal
from av.video.reformatter import ColorRange

from vp9gpu._config import Config, tick_of
from vp9gpu._control.level import level_of
from vp9gpu._errors import OutputError
from vp9gpu._media.colour import matrix_code
from vp9gpu._media.files import OutputFile
from vp9gpu._media.video import InputFrame, VideoInfo, frame_ticks, nearest
from vp9gpu._output import ivf
from vp9gpu._output.audio import LONGEST_SILENCE_SECONDS
from vp9gpu._output.spool import Spool
from vp9gpu._output.tracks import Tracks
from vp9gpu._threads import uninterrupted
from vp9gpu._vp9.levels import UNDEFINED, Level

FORMATS = {"webm": "webm", "mkv": "matroska", "mp4": "mp4"}
_ALPHA_BLOCK_ID = (1).to_bytes(8, "big")
_BLOCK_ADDITIONAL = packet_sidedata_type_from_literal("matroska_block_additional")
# MP4 holds the time from one frame to the next in 31 bits, which at this tick is over six hours.
_FINEST_MP4_TICK = Fraction(1, 90000)
_LONGEST_MP4_STEP = 2**31 - 1
_LATEST_START = 2**62
# The muxer keeps a cluster in memory until it ends, so a process that is killed loses that much.
_LIVE_CLUSTER_MS = 400
_MOST_HEADER_BYTES = 1024
# The IDs of the features in Matroska's CodecPrivate for VP9.
_PROFILE, _LEVEL, _BIT_DEPTH, _CHROMA = 1, 2, 3, 4
# VP9's containers know 4:2:0 with its chroma to the left, or on the first luma sample.
_CHROMA_LEFT, _CHROMA_COLOCATED = 0, 1


def _codec_private(level: Level, siting: str) -> bytes:
    """FFmpeg's muxer makes none for VP9, but writes the stream's extradata as it is."""
    chroma = _CHROMA_COLOCATED if siting == "topleft" else _CHROMA_LEFT
    features = {_PROFILE: 0, _LEVEL: level.number, _BIT_DEPTH: 8, _CHROMA: chroma}
    if level is UNDEFINED:
        del features[_LEVEL]
    return b"".join(bytes([feature, 1, value]) for feature, value in features.items())


class MuxedSink:
    """VP9 packets, their alpha and the source's audio in one container."""

    def __init__(
        self,
        file: OutputFile,
        container: str,
        config: Config,
        info: VideoInfo,
        *,
        alpha: bool,
        live: bool,
    ) -> None:
        self._file = file
        self._spool = Spool(file)
        self._kind = container
        self._config = config
        self._info = info
        self._has_alpha = alpha
        self._is_live = live
        self._tick = tick_of(config)
        self._frame_ticks = frame_ticks(config)
        self._durations: deque[tuple[int, int]] = deque()
        self._audio_packets: list[av.Packet[Any]] = []
        self._has_whole_input = False
        self._container: av.container.OutputContainer | None = None
        may_wait = not live or not (info.is_evenly_timed or file.is_stream)
        self._holds_a_frame = container != "mp4" and info.timebase is not None and may_wait
        self._held: av.Packet[Any] | None = None
        self._last_start: int | None = None
        self._end = 0

    def note(self, frame: InputFrame) -> None:
        if frame.duration:
            self._durations.append((frame.pts, frame.duration))
        self._audio_packets.extend(frame.audio)
        self._has_whole_input = frame.ends_input

    def _options(self) -> dict[str, str]:
        options = {"fflags": "+bitexact"}
        is_live = self._is_live or not self._config.lookahead
        if is_live or not self._file.seekable():
            options["flush_packets"] = "1"
        if self._kind != "mp4" and not self._config.lookahead:
            options["cluster_time_limit"] = str(_LIVE_CLUSTER_MS)
        if self._kind != "mp4" and not self._is_live:  # Video waits for the silence of a gap.
            options["max_interleave_delta"] = str((LONGEST_SILENCE_SECONDS + 10) * av.time_base)
        if self._kind == "mp4" and self._tick < _FINEST_MP4_TICK <= 1 / self._config.fps:
            options["video_track_timescale"] = str(1 / _FINEST_MP4_TICK)
        if not self._file.seekable():
            if self._kind == "mp4":
                options["movflags"] = "frag_keyframe+empty_moov+delay_moov+default_base_moof"
            else:
                options["cluster_time_limit"] = "0"
        return options

    def _start(self, first_packet: bytes) -> av.container.OutputContainer:
        config, info = self._config, self._info
        container: av.container.OutputContainer = av.open(
            cast(Any, self._spool), "w", FORMATS[self._kind], container_options=self._options()
        )
        # `add_stream` would open an encoder, so the stream is copied from a one-frame file.
        header = ivf.file_header(config.width, config.height, self._tick, 1)
        siting = info.chroma_siting
        if self._kind == "mp4" and siting != "topleft":
            siting = "left"  # FFmpeg states any other as co-located.
        one_frame = io.BytesIO(header + ivf.frame_record(first_packet, 0))
        with av.open(one_frame, "r", "ivf", {"chroma_sample_location": siting}) as sample:
            stream = container.add_stream_from_template(sample.streams.video[0], opaque=True)
        context = stream.codec_context
        context.framerate = config.fps
        context.colorspace = matrix_code(config.color_space)
        context.color_range = ColorRange.JPEG if config.color_range == "full" else ColorRange.MPEG
        context.color_primaries = info.color_primaries
        context.color_trc = info.color_transfer
        if self._kind == "mp4":
            context.sample_aspect_ratio = info.pixel_aspect
            context.level = level_of(config).number
        else:
            context.extradata = _codec_private(level_of(config), siting)
        if self._has_alpha:
            stream.metadata["alpha_mode"] = "1"
        if info.extras.language:
            stream.metadata["language"] = info.extras.language
        self._tracks = Tracks(container, info, self._file.name, FORMATS[self._kind])
        container.start_encoding()
        self._stream = stream
        base = cast(Fraction, stream.time_base)  # The muxer has chosen it by now.
        self._stream_tick = Fraction(base.numerator, base.denominator)
        self._scale = self._tick / self._stream_tick
        # The muxer orders packets by dts, and only then adds the audio's delay. Without the same
        # lead for the video, blocks step back in time, which Media Source Extensions refuse.
        self._dts_lead = nearest(1, self._tracks.delay / self._stream_tick)
        self._container = container
        return container

    def write(self, data: bytes, pts: int, is_keyframe: bool, alpha: bytes | None) -> None:
        with self._errors():
            if self._container is None:
                self._file.open()
                needs_index = self._kind == "mp4" and self._file.seekable()
                first_frame = _MOST_HEADER_BYTES + len(data) + len(alpha or b"")
                self._file.playable_bytes = math.inf if needs_index else first_frame
            container = self._container or uninterrupted(partial(self._start, data))
            packet = av.Packet(data)
            packet.stream = self._stream
            packet.time_base = self._stream_tick
            packet.pts = self._last_start = start = self._place(pts)
            packet.dts = start - self._dts_lead
            self._end = max(nearest(pts + self._duration(pts), self._scale), start)
            packet.duration = self._end - start
            packet.is_keyframe = is_keyframe
            if alpha is not None:
                addition = cast(Any, PacketSideData)(_BLOCK_ADDITIONAL, 8 + len(alpha))
                addition.update(_ALPHA_BLOCK_ID + alpha)
                packet.set_sidedata(addition, move=True)
            if self._holds_a_frame:
                self._mux_held(container, start)
                self._held = packet
            else:
                container.mux_one(packet)
                self._write_audio(until=self._end)
        self._spool.drain()

    def _mux_held(self, container: av.container.OutputContainer, next_start: int | None) -> None:
        """Media Source Extensions take a gap of two durations for a break, and skip to a key frame.

        So a frame lasts through the gap that follows it.
        """
        packet, self._held = self._held, None
        if packet is not None:
            start, duration = packet.pts or 0, packet.duration or 0
            if next_start is not None and 2 * (next_start - start) > 3 * duration:
                packet.duration = duration = next_start - start
            container.mux_one(packet)
            self._write_audio(until=start + duration)

    def _place(self, pts: int) -> int:
        """In the stream's ticks. Unlike Matroska, MP4 needs them to rise, and not too far."""
        start, last = nearest(pts, self._scale), self._last_start
        if start > _LATEST_START:
            raise OutputError(f"cannot write {self._file.name}: it cannot hold a pts of {pts}")
        if self._kind != "mp4" or last is None:
            return start
        if start - last >= _LONGEST_MP4_STEP:
            seconds = float((start - last) * self._stream_tick)
            raise OutputError(
                f"cannot write {self._file.name}: MP4 cannot hold {seconds:.0f} s between two "
                "frames; use WebM"
            )
        return max(start, last + 1)

    def _duration(self, pts: int) -> int:
        while self._durations and self._durations[0][0] <= pts:
            noted_pts, duration = self._durations.popleft()
            if noted_pts == pts:
                return duration
        return max(nearest(1, self._frame_ticks), 1)

    def _write_audio(self, *, until: float) -> None:
        """Audio waits for its video, so that both stop together wherever encoding does."""
        self._tracks.add(self._audio_packets)
        self._audio_packets.clear()
        self._tracks.write(until * float(self._stream_tick))

    def close(self) -> None:
        try:
            uninterrupted(self._end_container)
            self._spool.drain()
        except Exception:  # After an interrupt the file stays open, for the next call.
            with suppress(OutputError):
                self._spool.drain()
            self._spool.discard()
            self._file.finish()
            raise
        self._file.finish()

    def _end_container(self) -> None:
        container, self._container = self._container, None
        if container is not None:
            with self._errors(), container:
                self._mux_held(container, None)
                self._write_audio(until=math.inf if self._has_whole_input else self._end)
                self._tracks.finish()

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except av.FFmpegError as error:
            raise self._file.error(error) from error
