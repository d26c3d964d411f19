"""WebM, Matroska and MP4, written through PyAV."""

from __future__ import annotations

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from fractions import Fraction
from functools import partial
from typing import Any, cast

import av
from av.packet import PacketSideData, packet_sidedata_type_from_literal

from vp9gpu._config import Config, tick_of
from vp9gpu._errors import OutputError
from vp9gpu._media.files import OutputFile
from vp9gpu._media.video import InputFrame, VideoInfo
from vp9gpu._output.audio import LONGEST_SILENCE_SECONDS
from vp9gpu._output.boxes import drop_torn_index
from vp9gpu._output.sinks import Sink
from vp9gpu._output.spool import Spool
from vp9gpu._output.tracks import Tracks
from vp9gpu._output.video import VideoTrack
from vp9gpu._threads import uninterrupted

FORMATS = {"webm": "webm", "mkv": "matroska", "mp4": "mp4"}
_ALPHA_BLOCK_ID = (1).to_bytes(8, "big")
_BLOCK_ADDITIONAL = packet_sidedata_type_from_literal("matroska_block_additional")
# MP4 holds the time from one frame to the next in 31 bits, which at this tick is over six hours.
_FINEST_MP4_TICK = Fraction(1, 90000)
# The muxer keeps a cluster in memory until it ends, so a process that is killed loses that much.
_LIVE_CLUSTER_MS = 400
# It also loses the pictures that wait for sound that has stalled.
_LIVE_WAIT_MICROSECONDS = 400_000
# What a Matroska block group holds after its frame, besides the alpha.
_MOST_TRAILER_BYTES = 48
_FRAGMENTS = "frag_keyframe+empty_moov+delay_moov+default_base_moof"

logger = logging.getLogger("vp9gpu")


class MuxedSink(Sink):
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
        self._video = VideoTrack(file.name, config, info, is_mp4=container == "mp4")
        self._audio_packets: list[av.Packet[Any]] = []
        self._has_whole_input = False
        self._container: av.container.OutputContainer | None = None
        may_wait = not live or not (info.is_evenly_timed or file.is_stream)
        self._holds_a_frame = container != "mp4" and info.timebase is not None and may_wait
        self._held: av.Packet[Any] | None = None

    def note(self, frame: InputFrame) -> None:
        self._video.note(frame)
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
        can_move = self._file.can_read_back()
        if self._is_fragmented():
            options["movflags"] = _FRAGMENTS + "+global_sidx" * can_move
        elif not self._file.seekable():
            options["cluster_time_limit"] = "0"
        elif can_move:
            options |= {"movflags": "faststart"} if self._kind == "mp4" else {"cues_to_front": "1"}
        elif not self._file.is_stream:
            logger.warning("%s cannot be read back, so its index comes last", self._file.name)
        return options

    def _is_fragmented(self) -> bool:
        return self._kind == "mp4" and (self._info.is_fragmented or not self._file.seekable())

    def _leave_subtitles_out_of_fragments(self) -> None:
        """FFmpeg mistimes cues from one fragment to the next, and may then abort the process."""
        extras = self._info.extras
        if extras.subtitles and self._is_fragmented():
            logger.warning("leaving the subtitles out, as MP4 in fragments holds none")
            self._info = replace(self._info, extras=extras._replace(subtitles=()))

    def _start(self, first_packet: bytes) -> av.container.OutputContainer:
        container: av.container.OutputContainer = av.open(
            cast(Any, self._spool),
            "w",
            FORMATS[self._kind],
            container_options=self._options(),
            io_open=self._spool.open_to_read,
        )
        self._video.add_to(container, first_packet)
        if self._has_alpha:
            self._video.stream.metadata["alpha_mode"] = "1"
        self._tracks = Tracks(container, self._info, FORMATS[self._kind])
        is_live = self._is_live and self._kind != "mp4" and not self._config.lookahead
        if is_live and self._info.timebase and self._tracks.are_prompt:
            container.container_options["max_interleave_delta"] = str(_LIVE_WAIT_MICROSECONDS)
        container.start_encoding()
        self._video.begin(self._tracks.delay)
        self._container = container
        return container

    def write(self, data: bytes, pts: int, is_keyframe: bool, alpha: bytes | None) -> None:
        with self._errors():
            if self._container is None:
                self._file.open()
                self._leave_subtitles_out_of_fragments()
                if self._kind == "mp4" and not self._is_fragmented():
                    self._file.playable_bytes = math.inf
                else:
                    self._spool.await_frame(data, len(alpha or b"") + _MOST_TRAILER_BYTES)
            container = self._container or uninterrupted(partial(self._start, data))
            packet = self._video.packet(data, pts, is_keyframe)
            if alpha is not None:
                addition = cast(Any, PacketSideData)(_BLOCK_ADDITIONAL, 8 + len(alpha))
                addition.update(_ALPHA_BLOCK_ID + alpha)
                packet.set_sidedata(addition, move=True)
            if self._holds_a_frame:
                self._mux_held(container, packet.pts)
                self._held = packet
            else:
                container.mux_one(packet)
                self._write_audio(until=self._video.end)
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

    def _write_audio(self, *, until: float) -> None:
        """Audio waits for its video, so that both stop together wherever encoding does."""
        self._tracks.add(self._audio_packets)
        self._audio_packets.clear()
        self._tracks.write(until * float(self._video.stream_tick))

    def close(self) -> None:
        try:
            uninterrupted(self._end_container)
            self._spool.drain()
        except Exception:  # After an interrupt the file stays open, for the next call.
            with suppress(OutputError):
                self._spool.drain()
            self._spool.discard()
            if self._is_fragmented() and self._file.can_read_back():
                with suppress(OutputError):
                    drop_torn_index(self._file)
            self._file.finish()
            raise
        self._file.finish()

    def _end_container(self) -> None:
        container, self._container = self._container, None
        if container is not None:
            with self._errors(), container:
                self._mux_held(container, None)
                self._write_audio(until=math.inf if self._has_whole_input else self._video.end)
                self._tracks.finish()
            self._spool.move_index(is_mp4=self._kind == "mp4")

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except av.FFmpegError as error:
            raise self._file.error(error) from error
