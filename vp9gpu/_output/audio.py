"""A source's audio, copied where the container can hold it and encoded again where not."""

from __future__ import annotations

import io
import logging
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from typing import cast

import av
import av.filter

from vp9gpu._media.files import reason
from vp9gpu._media.soundtrack import AFTER_JUMP

_COPIED = {
    "webm": ("opus", "vorbis"),
    "matroska": ("opus", "vorbis", "flac", "mp3", "ac3", "eac3"),
    "mp4": ("aac", "opus", "flac", "mp3", "ac3", "eac3", "alac"),
}
# The one layout for each number of channels that Opus takes.
_LAYOUTS = {1: "mono", 2: "stereo", 3: "3.0", 4: "quad", 5: "5.0", 6: "5.1", 7: "6.1", 8: "7.1"}
_SAMPLE_RATE = 48000
_BITS_PER_CHANNEL = 64000
_LONGEST_SILENCE = 60 * _SAMPLE_RATE  # A longer gap stays one, as it would be filled in memory.

logger = logging.getLogger("vp9gpu")


class AudioTrack:
    """One audio stream of an output. Packets come with times that count from the output's start."""

    def __init__(
        self, container: av.container.OutputContainer, source: av.AudioStream, name: str
    ) -> None:
        self._container = container
        self._name = name
        self._decoder = source.codec_context
        self._resampler: av.filter.Graph | None = None
        self._resampler_input: tuple[object, ...] = ()
        self._next_pts = 0
        self._last_copied: int | None = None
        self._has_noted_damage = False
        kind = container.format.name
        self._sample_format = "fltp" if kind == "mp4" else "flt"
        self._is_copied = _can_copy(source, kind)
        if self._is_copied:
            self._stream = container.add_stream_from_template(source)
        else:
            layout = av.AudioLayout(_LAYOUTS.get(self._decoder.layout.nb_channels, "stereo"))
            self._stream = container.add_stream(
                "aac" if kind == "mp4" else "libopus",
                _SAMPLE_RATE,
                layout=layout,
                format=self._sample_format,
                bit_rate=_BITS_PER_CHANNEL * layout.nb_channels,
                time_base=Fraction(1, _SAMPLE_RATE),
            )
        if source.language:
            self._stream.metadata["language"] = source.language

    def write(self, packet: av.Packet[av.AudioStream]) -> None:
        if not self._is_copied:
            self._transcode(packet)
        elif packet.pts is not None and (
            self._last_copied is None or packet.pts > self._last_copied
        ):
            self._last_copied = packet.pts
            packet.stream = self._stream
            self._container.mux_one(packet)

    def finish(self) -> None:
        if not self._is_copied:
            self._transcode(None)
            self._resample(None)
            self._container.mux(self._stream.encode(None))

    def _transcode(self, packet: av.Packet[av.AudioStream] | None) -> None:
        if packet is not None and packet.opaque == AFTER_JUMP:
            self._resampler_input = ()  # Only a new one is exact; it lets small errors pass later.
        try:
            frames = self._decoder.decode(packet)
        except av.FFmpegError as error:
            if not self._has_noted_damage:
                self._has_noted_damage = True
                logger.warning(
                    "damaged audio (%s) becomes silence in %s", reason(error), self._name
                )
            return
        for frame in frames:
            shape = (frame.format.name, frame.layout.name, frame.sample_rate)
            start = round((frame.time or 0) * _SAMPLE_RATE)
            is_after_gap = start - self._next_pts > _LONGEST_SILENCE
            if shape != self._resampler_input or is_after_gap:
                self._resample(None)
                self._next_pts = start if is_after_gap else self._next_pts
                self._resampler, self._resampler_input = self._make_resampler(frame), shape
            self._resample(frame)

    def _make_resampler(self, frame: av.AudioFrame) -> av.filter.Graph:
        """It also pads or trims to follow the timestamps, which keeps sound and picture in step."""
        graph, codec = av.filter.Graph(), self._stream.codec_context
        first_pts = self._next_pts * frame.sample_rate // _SAMPLE_RATE
        graph.link_nodes(
            graph.add_abuffer(
                sample_rate=frame.sample_rate,
                format=frame.format.name,
                layout=frame.layout.name,
                time_base=frame.time_base or self._decoder.time_base,
            ),
            graph.add("aresample", f"{_SAMPLE_RATE}:async=1:first_pts={first_pts}"),
            graph.add("aformat", f"{self._sample_format}:cl={codec.layout.name}"),
            graph.add("abuffersink"),
        ).configure()
        return graph

    def _resample(self, frame: av.AudioFrame | None) -> None:
        if self._resampler is None:
            return
        self._resampler.push(frame)
        for resampled in _drain(self._resampler):
            resampled.pts = self._next_pts
            resampled.time_base = Fraction(1, _SAMPLE_RATE)
            self._next_pts += resampled.samples
            self._container.mux(self._stream.encode(resampled))


def _can_copy(source: av.AudioStream, kind: str) -> bool:
    codec = source.codec_context
    # MPEG-TS keeps AAC's configuration in each packet, where MP4 has no place for it.
    is_framed = codec.name == "aac" and not codec.extradata
    if is_framed or codec.codec.canonical_name not in _COPIED[kind]:
        return False
    # Muxers have further rules, such as MP4's against MP3 at low rates, so this asks one.
    is_taken = False
    with suppress(av.FFmpegError), av.open(io.BytesIO(), "w", kind) as trial:
        trial.add_stream_from_template(source)
        trial.start_encoding()
        is_taken = True
    return is_taken


def _drain(graph: av.filter.Graph) -> Iterator[av.AudioFrame]:
    while True:
        try:
            yield cast(av.AudioFrame, graph.pull())
        except (av.BlockingIOError, av.EOFError):
            return
