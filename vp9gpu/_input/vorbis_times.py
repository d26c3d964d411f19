"""Times for Vorbis in an Ogg file that holds empty packets, as some editors write it.

Ogg states a time for each page only. FFmpeg counts back from it, and gives the empty packets a
duration too, which puts the sound seconds from its place. From FFmpeg 9.1 on, each of them is also
an error, after which reading goes on.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, cast

import av

_MOST_PACKETS_IN_PAGE = 255


class VorbisTimes:
    """From a stream's first empty packet on, each packet follows the samples of the one before."""

    def __init__(self, container: av.container.InputContainer) -> None:
        self._container = container
        streams = container.streams.audio if container.format.name == "ogg" else ()
        self._next = {
            stream.index: stream.start_time or 0
            for stream in streams
            if stream.codec_context is not None and stream.codec_context.name == "vorbis"
        }
        self._decoders: dict[int, Any] = {}

    def demux(self, *, is_at_start: bool) -> Iterator[av.Packet[Any]]:
        """The container's packets. After a seek there is no known time to count from."""
        errors_in_a_row = 0
        while True:
            try:
                for packet in self._container.demux():
                    errors_in_a_row = 0
                    if is_at_start:
                        self._correct(packet)
                    yield packet
                return
            except av.InvalidDataError:
                errors_in_a_row += 1
                if not self._next or errors_in_a_row > _MOST_PACKETS_IN_PAGE:
                    raise
                for index in self._next:  # The error does not name its stream.
                    self._count_samples(index)

    def _count_samples(self, index: int) -> None:
        if index not in self._decoders:
            self._decoders[index] = decoder = av.CodecContext.create("vorbis", "r")
            stream = cast(av.AudioStream, self._container.streams[index])
            decoder.extradata = stream.codec_context.extradata

    def _correct(self, packet: av.Packet[Any]) -> None:
        if (index := packet.stream_index) not in self._next:
            return
        if not packet.size and packet.pts is not None:
            self._count_samples(index)
        if packet.size and index in self._decoders:
            packet.pts = packet.dts = self._next[index]
            with suppress(av.FFmpegError):
                packet.duration = sum(each.samples for each in self._decoders[index].decode(packet))
        if packet.size and packet.pts is not None:
            self._next[index] = max(packet.pts + (packet.duration or 0), self._next[index] + 1)
