"""Times for Vorbis in an Ogg file that holds empty packets, as some editors write it.

Ogg states a time for each page only. FFmpeg counts back from it, and gives the empty packets a
duration too, which puts the sound seconds from its place.
"""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import av


class VorbisTimes:
    """From a stream's first empty packet on, each packet follows the samples of the one before."""

    def __init__(self, container: av.container.InputContainer) -> None:
        streams = container.streams.audio if container.format.name == "ogg" else ()
        self._next = {
            stream.index: stream.start_time or 0
            for stream in streams
            if stream.codec_context is not None and stream.codec_context.name == "vorbis"
        }
        self._decoders: dict[int, Any] = {}

    def correct(self, packet: av.Packet[Any]) -> None:
        """Takes every packet from the file's start."""
        if (index := packet.stream_index) not in self._next:
            return
        if not packet.size and packet.pts is not None and index not in self._decoders:
            self._decoders[index] = decoder = av.CodecContext.create("vorbis", "r")
            decoder.extradata = packet.stream.codec_context.extradata
        if packet.size and index in self._decoders:
            packet.pts = packet.dts = self._next[index]
            with suppress(av.FFmpegError):
                packet.duration = sum(each.samples for each in self._decoders[index].decode(packet))
        if packet.size and packet.pts is not None:
            self._next[index] = max(packet.pts + (packet.duration or 0), self._next[index] + 1)
