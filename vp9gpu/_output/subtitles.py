"""Text subtitles, copied where the container holds their format, and as plain text where not."""

from __future__ import annotations

import html
import io
import re
from contextlib import suppress
from fractions import Fraction
from typing import Any

import av
from av.subtitles.stream import SubtitleStream
from av.subtitles.subtitle import AssSubtitle

_COPIED = {"webm": ("webvtt",), "matroska": ("webvtt", "subrip", "ass"), "mp4": ("mov_text",)}
_EMPTY_WEBVTT = b"WEBVTT\n\n"
_LONGEST_MP4_TEXT = 0xFFFF


class SubtitleTrack:
    """Packets come with times that count from the output's start."""

    def __init__(
        self, container: av.container.OutputContainer, source: SubtitleStream, kind: str
    ) -> None:
        self._container, self._decoder = container, source.codec_context
        self._is_mp4 = kind == "mp4"
        self._is_copied = self._decoder.codec.canonical_name in _COPIED[kind]
        self._end = Fraction(0)
        if self._is_copied:
            self.stream = container.add_stream_from_template(source, opaque=True)
            return
        with av.open(io.BytesIO(_EMPTY_WEBVTT), "r", "webvtt") as sample:
            webvtt = sample.streams.subtitles[0]
            if self._is_mp4:  # Its encoder makes the track's header from a decoder's styles.
                webvtt.codec_context.open()
                self.stream = container.add_stream("mov_text", time_base=Fraction(1, 1000))
                self.stream.codec_context.subtitle_header = webvtt.codec_context.subtitle_header
            else:
                self.stream = container.add_stream_from_template(webvtt, opaque=True)

    def write(self, packet: av.Packet[Any]) -> None:
        tick = packet.time_base
        start, end = packet.pts or 0, (packet.pts or 0) + (packet.duration or 0)
        if self._is_mp4:  # It shows one at a time.
            start = max(start, round(self._end / tick))
        if not self._is_copied:
            packet = av.Packet(self._converted(packet))
        if packet.size and end > start:
            packet.stream, packet.time_base = self.stream, tick
            packet.pts = packet.dts = start
            packet.duration, self._end = end - start, end * tick
            self._container.mux_one(packet)

    def _converted(self, packet: av.Packet[Any]) -> bytes:
        text = ""
        with suppress(av.FFmpegError):
            parts = [each for each in self._decoder.decode(packet) if isinstance(each, AssSubtitle)]
            text = b"\n".join(each.dialogue for each in parts).decode(errors="replace")
        text = re.sub(r"\s*\n\s*", "\n", text.strip())  # An empty line would end a WebVTT cue.
        if not self._is_mp4:
            return html.escape(text, quote=False).encode()
        data = text.encode()[:_LONGEST_MP4_TEXT]
        return len(data).to_bytes(2) + data if data else b""
