"""A video stream's decoder, which keeps account of the packets that give no frame."""

from __future__ import annotations

import logging
import re
from array import array
from collections.abc import Iterator
from fractions import Fraction
from typing import Any, NamedTuple, cast

import av

from vp9gpu import _system
from vp9gpu._input.demuxer import DECODER_OPTIONS
from vp9gpu._input.packet_times import PacketTimes
from vp9gpu._media.files import InputFile, reason

# Other codecs have packets that only repeat a picture, or hide one.
_A_FRAME_A_PACKET = ("h264", "hevc", "av1", "mjpeg", "prores", "dnxhd", "ffv1")
_ZEROS = bytes(16)
_BREAK_PACKETS = 2
_MOST_AWAITED = 1 << 16
_BARE = ("h264", "mpeg", "mpegts")
_SPS_AND_IDR = re.compile(
    rb"\0\0\x01[\x27\x47\x67]((?>.+?\0\0\x01)).*?\0\0\x01[\x25\x45\x65]", re.DOTALL
)
_HEADER_BYTES = 4096
_LEAST_THREADS, _FEW_THREADS = 2, 8
_SAMPLES_A_THREAD = 100_000

logger = logging.getLogger("vp9gpu")


class Sent(NamedTuple):
    """A packet that has gone to the decoder."""

    number: int
    pts: int
    is_key: bool
    is_zeros: bool


def has_side_alpha(stream: av.VideoStream) -> bool:
    return any(k.lower() == "alpha_mode" and v == "1" for k, v in stream.metadata.items())


def fraction(value: Any) -> Fraction | None:
    return Fraction(value.numerator, value.denominator) if value else None


def _thread_count(samples: int) -> int:
    """Small pictures decode faster than they encode, and a batch opens many. 0 is one a core."""
    wanted = _LEAST_THREADS + samples // _SAMPLES_A_THREAD
    return wanted if samples and wanted < min(_system.usable_cores(), _FEW_THREADS) else 0


def _is_zeros(packet: av.Packet[Any]) -> bool:
    return memoryview(packet)[: len(_ZEROS)] == _ZEROS and not bytes(packet).strip(b"\0")


class Decoder:
    def __init__(self, file: InputFile, stream: av.VideoStream, *, alpha: bool) -> None:
        self._name = file.name
        context = stream.codec_context
        self._codec = context.codec.canonical_name
        self.pixel_aspect = fraction(stream.sample_aspect_ratio) or Fraction(1)
        """Of the frame that was yielded last."""
        self._codec_aspect: Fraction | None = None
        self._container_sets_aspect = stream.sample_aspect_ratio != context.sample_aspect_ratio
        self._is_live = file.is_live
        self._threads = _thread_count(context.width * context.height)
        # FFmpeg's H.264 decoder keeps the colours of one sequence for the next, if that states
        # none. Where no container states any either, each sequence gets a decoder of its own.
        self._follows_sequences = context.name == "h264" and stream.container.format.name in _BARE
        self._sequence: bytes | None = None
        self._context = context
        if self._follows_sequences:
            self._start(self._blank_context())
        elif alpha and has_side_alpha(stream) and context.name in ("vp8", "vp9"):
            name = "libvpx" if context.name == "vp8" else "libvpx-vp9"  # Only these read it.
            self._start(cast(av.VideoCodecContext, av.CodecContext.create(name, "r")))
        else:
            self._start(context)
        self._times = PacketTimes(is_avi=stream.container.format.name == "avi")
        self._awaited: dict[int, Sent] = {}
        self._first: Sent | None = None
        self._latest: Sent | None = None
        self.packets = self.frames = self._break = 0
        self._shown = array("q")
        self.failure: str | None = None
        """Why the last packet that failed did."""
        self._is_damaged = self._is_interlaced = self._is_drained = False

    def _start(self, context: av.VideoCodecContext) -> None:
        context.options = dict(DECODER_OPTIONS)
        # Each thread that decodes a frame of its own delays the output by one.
        context.thread_type = "SLICE" if self._is_live else "AUTO"
        context.thread_count = self._threads
        self._context = context

    def _blank_context(self) -> av.VideoCodecContext:
        context = av.CodecContext.create("h264", "r")
        context.extradata = self._context.extradata
        context.reorder_depth = self._context.reorder_depth
        return context

    def _starts_a_sequence(self, packet: av.Packet[Any]) -> bool:
        if not (self._follows_sequences and packet.is_keyframe):
            return False
        found = _SPS_AND_IDR.search(bytes(memoryview(packet)[:_HEADER_BYTES]))
        before, self._sequence = self._sequence, found[1] if found else self._sequence or b""
        return before not in (None, self._sequence)

    def decode(self, packet: av.Packet[Any] | None) -> Iterator[av.VideoFrame]:
        """`None` is the end."""
        if packet is not None and self._starts_a_sequence(packet):
            yield from self.decode(None)
            self._start(self._blank_context())
        if packet is not None:
            self._send(packet)
            if self._codec in _A_FRAME_A_PACKET and _is_zeros(packet):
                return  # A failure among the last packets would cost the frames before it.
        frames = []
        try:
            frames = self._context.decode(packet)
        except av.FFmpegError as error:
            self.failure = reason(error)
            # A stream joined part-way has nothing to show before its first key frame.
            if self.frames:
                self.note_damage(self.failure, self.frames + 1)
        for frame in frames:
            self._receive(frame)
            yield frame
        self._is_drained = packet is None  # Only now, as a limit may lie among the last frames.

    def _send(self, packet: av.Packet[Any]) -> None:
        if packet.is_discard:
            return
        self._times.note(packet)
        self.packets += 1
        self._follow_breaks(packet)
        if packet.pts is not None and len(self._awaited) < _MOST_AWAITED:
            is_zeros = _is_zeros(packet)
            self._awaited[packet.pts] = Sent(self.packets, packet.pts, packet.is_keyframe, is_zeros)

    def _follow_breaks(self, packet: av.Packet[Any]) -> None:
        """Where files were joined, FFmpeg calls a whole packet corrupt, and a key frame follows."""
        if packet.is_corrupt:
            self._break = self._break or self.packets
        elif packet.is_keyframe:
            self._break = 0
        elif self._break and self.packets > self._break + _BREAK_PACKETS:
            self.note_damage("a packet is incomplete", self._break)

    def _receive(self, frame: av.VideoFrame) -> None:
        if frame.pts is not None:
            self._latest = self._awaited.pop(frame.pts, self._latest)
            self._first = self._first or self._latest
        frame.pts = self._times.time_of(frame, self._context.reorder_depth)
        if frame.key_frame or not self.frames:
            self._follow_aspect()
        self._is_interlaced |= frame.interlaced_frame
        if not self._is_live:  # A pipe may never end.
            self._shown.append(frame.pts or 0)
        self.frames += 1

    def _follow_aspect(self) -> None:
        """The decoder knows a new one a few frames early, and it starts with a key frame."""
        before, self._codec_aspect = self._codec_aspect, fraction(self._context.sample_aspect_ratio)
        is_new = before != self._codec_aspect if self.frames else not self._container_sets_aspect
        if is_new:
            self.pixel_aspect = self._codec_aspect or Fraction(1)

    def note_damage(self, cause: str, frame: int) -> None:
        if not self._is_damaged:
            self._is_damaged = True
            logger.warning("%s is damaged near frame %d (%s)", self._name, frame, cause)

    def lost(self) -> list[Sent]:
        """The packets so far whose frames damage has cost, in the order of the file."""
        first, latest = self._first, self._latest
        if first is None or latest is None:
            return []
        lost = sorted(
            sent
            for sent in self._awaited.values()
            if (self._is_drained or (sent.number < latest.number and sent.pts < latest.pts))
            and (sent.pts > first.pts or sent.is_zeros or (sent.is_key and self.failure))
        )
        # PyAV drops an error that comes among the last frames, and those after it.
        lacks_the_end = bool(lost) and lost[-1].number == self.packets
        lacks_the_end &= self._codec in _A_FRAME_A_PACKET and not self._is_interlaced
        is_certain = self.failure or lacks_the_end or any(sent.is_zeros for sent in lost)
        return lost if is_certain else []

    def number_of(self, lost: Sent) -> int:
        """The number, from 1, that its frame would have had. Of a pipe, that of the packet."""
        if self._is_live:
            return lost.number
        return next((n for n, shown in enumerate(self._shown) if shown > lost.pts), self.frames) + 1

    def restart(self) -> None:
        """After a seek."""
        self._context.flush_buffers()
        self._awaited.clear()
        self._times.clear()
        self._first = self._latest = None
