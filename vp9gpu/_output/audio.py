"""A source's audio, copied where the container can hold it and encoded again where not."""

from __future__ import annotations

import io
import logging
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from functools import cached_property
from typing import cast

import av
import av.filter

from vp9gpu._media.files import reason
from vp9gpu._media.matroska import CODEC_DELAY, track_numbers
from vp9gpu._media.soundtrack import AFTER_JUMP
from vp9gpu._media.video import AudioSettings
from vp9gpu._output import channels

SEGMENTS = "segments"
"""A kind of container: the MP4 of DASH and HLS, which has no edit list."""
_COPIED = {
    SEGMENTS: ("aac",),  # Every browser plays it.
    "webm": ("opus", "vorbis"),
    "matroska": ("opus", "vorbis", "flac", "mp3", "ac3", "eac3"),
    "mp4": ("aac", "opus", "flac", "mp3", "ac3", "eac3", "alac"),
}
_SAMPLE_RATE = 48000
_BITS_PER_CHANNEL = 64000
_MOST_BITS_PER_CHANNEL = 256000
_LEAST_SURROUND_BITS_PER_CHANNEL = 20000  # Asked for less, libopus may spend over 500 kbit/s.
_LAYOUTS = {1: "mono", 2: "stereo", 6: "5.1", 8: "7.1"}
#: A longer gap stays one, as it would be filled in memory.
LONGEST_SILENCE_SECONDS = 60
# Sound is padded or trimmed once it is this far from its timestamps. Each time is a click, so the
# jitter of a capture's clock must pass.
_MOST_DRIFT_SECONDS = 0.02
# A packet is shorter than one of these. Its own duration cannot tell, as in MP4 that spans a gap.
_LONGEST_PACKET_SECONDS, _LONGEST_PACKET_SAMPLES = 0.15, 8200
# Vorbis starts with a packet that gives no sound, and times may have been rounded.
_EARLY_SECONDS = Fraction(4, 1000)
# Enough for any decoder to settle. Some players ignore the edit list that hides it.
_PRE_ROLL_SECONDS = Fraction(1, 10)

logger = logging.getLogger("vp9gpu")


class AudioTrack:
    """One audio stream of an output. Packets come with times that count from the output's start."""

    def __init__(
        self,
        container: av.container.OutputContainer,
        source: av.AudioStream,
        kind: str,
        settings: AudioSettings,
    ) -> None:
        self._container = container
        self._source_name = source.container.name.removeprefix("file:")
        self._decoder = source.codec_context
        self._resampler: av.filter.Graph | None = None
        self._resampler_input: tuple[object, ...] = ()
        self._next_pts = 0
        self._last_copied: int | None = None
        self._stale_before: int | None = None
        self._notice: str | None = None  # It waits for the caller's thread.
        self._has_noted_damage = False
        self._notes_gaps = kind != SEGMENTS  # Their players follow the timestamps.
        self._has_noted_mix = settings.channels is not None  # The caller has asked for it.
        self._is_mp4 = kind in ("mp4", SEGMENTS)
        self._can_hide = kind != SEGMENTS
        self._sample_format = "fltp" if self._is_mp4 else "flt"
        count = self._decoder.layout.nb_channels
        is_as_asked = not settings.kbps and settings.channels in (None, count)
        self.is_copied = is_as_asked and _can_copy(source, kind)
        if self.is_copied:
            self.stream = container.add_stream_from_template(source)
        else:
            self.stream = self._add_encoder("aac" if self._is_mp4 else "libopus", settings)

    @cached_property
    def delay(self) -> Fraction:
        """The seconds that Matroska's muxer adds to each packet's time, once it has started."""
        nanoseconds = 0 if self._is_mp4 else track_numbers(self.stream).get(CODEC_DELAY, 0)
        return Fraction(nanoseconds, 10**9)

    def _add_encoder(self, encoder: str, settings: AudioSettings) -> av.AudioStream:
        self._layout = channels.layout_for(_channel_names(self._decoder.layout), encoder)
        self._layout = _LAYOUTS.get(settings.channels or 0, self._layout)
        count = av.AudioLayout(self._layout).nb_channels
        bits = round(1000 * settings.kbps) if settings.kbps else _BITS_PER_CHANNEL * count
        is_surround_opus = encoder == "libopus" and count > 2
        least = _LEAST_SURROUND_BITS_PER_CHANNEL * count * is_surround_opus
        allowed = min(max(bits, least), _MOST_BITS_PER_CHANNEL * count)
        if allowed != bits:
            self._notice = (
                f"{self._layout} audio cannot take {bits / 1000:g} kbit/s; "
                f"giving it {allowed // 1000}"
            )
        # Left to itself, FFmpeg states the surround mapping but puts 5.0 and 6.1 in another order.
        options = {"mapping_family": "1"} if is_surround_opus else {}
        stream = self._container.add_stream(
            encoder,
            _SAMPLE_RATE,
            options,
            layout=self._layout,
            format=self._sample_format,
            bit_rate=allowed,
            time_base=Fraction(1, _SAMPLE_RATE),
        )
        assert isinstance(stream, av.AudioStream)
        return stream

    def write(self, packet: av.Packet[av.AudioStream]) -> None:
        if self._notice:
            logger.warning("%s", self._notice)
            self._notice = None
        if not self.is_copied:
            self._transcode(packet)
        elif self._is_heard(packet):
            self._note_gap(packet)
            self._last_copied = packet.pts
            packet.stream = self.stream
            self._container.mux_one(packet)

    def _note_gap(self, packet: av.Packet[av.AudioStream]) -> None:
        """Chromium plays a file's packets end to end, whatever their timestamps."""
        if not self._notes_gaps or self._last_copied is None or packet.pts is None:
            return
        tick, rate = float(packet.time_base), self._decoder.sample_rate or _SAMPLE_RATE
        longest = max(_LONGEST_PACKET_SECONDS, _LONGEST_PACKET_SAMPLES / rate)
        if longest < (packet.pts - self._last_copied) * tick <= LONGEST_SILENCE_SECONDS:
            self._notes_gaps = False
            logger.warning(
                "the audio copied from %s has a gap at %.1f s, after which a browser may play it "
                "early; to have it encoded with silence there, give audio_bitrate",
                *(self._source_name, self._last_copied * tick),
            )

    def _is_heard(self, packet: av.Packet[av.AudioStream]) -> bool:
        """What comes before 0 stays only where the output hides it too.

        MP4 does that with an edit list. Matroska hides its codec delay, and would start earlier
        for any more.
        """
        if packet.pts is None or (
            self._last_copied is not None and packet.pts <= self._last_copied
        ):
            return False
        if packet.pts >= 0:
            return not packet.is_discard
        hidden = _PRE_ROLL_SECONDS if self._is_mp4 else self.delay + _EARLY_SECONDS
        return self._can_hide and packet.pts * packet.time_base >= -hidden

    def finish(self) -> None:
        if not self.is_copied:
            self._transcode(None)
            self._resample(None)
            self._encode(None)

    def _transcode(self, packet: av.Packet[av.AudioStream] | None) -> None:
        if packet is not None and packet.opaque == AFTER_JUMP:
            self._resampler_input = ()  # Only a new one is exact; it lets small errors pass later.
        try:
            frames = self._decoder.decode(packet)
        except av.FFmpegError as error:
            if not self._has_noted_damage:
                self._has_noted_damage = True
                logger.warning(
                    "damaged audio in %s (%s) becomes silence", self._source_name, reason(error)
                )
            return
        for frame in frames:
            shape = (frame.format.name, frame.layout.name, frame.sample_rate)
            start = round((frame.time or 0) * _SAMPLE_RATE)
            is_after_gap = start - self._next_pts > LONGEST_SILENCE_SECONDS * _SAMPLE_RATE
            if shape != self._resampler_input or is_after_gap:
                self._resample(None)
                if is_after_gap:
                    self._next_pts, self._stale_before = start, start - _SAMPLE_RATE
                self._resampler, self._resampler_input = self._make_resampler(frame), shape
            self._resample(frame)

    def _make_resampler(self, frame: av.AudioFrame) -> av.filter.Graph:
        """It also pads or trims to follow the timestamps, which keeps sound and picture in step."""
        graph = av.filter.Graph()
        graph.threads = 1  # More would do nothing, and last until the garbage is collected.
        first_pts = self._next_pts * frame.sample_rate // _SAMPLE_RATE
        timing = f"async=1:min_hard_comp={_MOST_DRIFT_SECONDS}:first_pts={first_pts}"
        mix = channels.mix(_channel_names(frame.layout), self._layout)
        if mix.shared and frame.layout.nb_channels > 1 and not self._has_noted_mix:
            self._has_noted_mix = True
            logger.warning(
                "audio in %s is mixed into the speakers of %s for %s",
                *(frame.layout.name, self._layout, self._source_name),
            )
        graph.link_nodes(
            graph.add_abuffer(
                sample_rate=frame.sample_rate,
                format=frame.format.name,
                layout=frame.layout.name,
                time_base=frame.time_base or self._decoder.time_base,
            ),
            graph.add("aresample", f"{_SAMPLE_RATE}:osf=fltp:{timing}"),
            graph.add("pan", mix.pan),
            graph.add("aformat", self._sample_format),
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
            self._encode(resampled)

    def _encode(self, frame: av.AudioFrame | None) -> None:
        """What the encoder held through a long gap is too late for Matroska's order of blocks."""
        for packet in self.stream.encode(frame):
            pts = packet.pts or 0
            is_stale = not self._is_mp4 and self._stale_before and pts < self._stale_before
            if not is_stale and (pts >= 0 or self._can_hide):
                self._container.mux_one(packet)


def _channel_names(layout: av.AudioLayout) -> list[str]:
    return [channel.name for channel in layout.channels]


def _can_copy(source: av.AudioStream, kind: str) -> bool:
    codec = source.codec_context
    # MPEG-TS keeps AAC's configuration in each packet, where MP4 has no place for it.
    is_framed = codec.name == "aac" and not codec.extradata
    if is_framed or codec.codec.canonical_name not in _COPIED[kind]:
        return False
    # Muxers have further rules, such as MP4's against MP3 at low rates, so this asks one.
    is_taken = False
    format = "mp4" if kind == SEGMENTS else kind
    with suppress(av.FFmpegError), av.open(io.BytesIO(), "w", format) as trial:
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
