"""A ladder's renditions and their sound as DASH or HLS, in segments of fragmented MP4."""

from __future__ import annotations

import math
import re
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any

import av
from av.stream import Disposition

from vp9gpu._config import Config
from vp9gpu._errors import OutputError
from vp9gpu._media.files import reason
from vp9gpu._media.video import Extras, InputFrame, VideoInfo
from vp9gpu._output import manifests
from vp9gpu._output.audio import SEGMENTS
from vp9gpu._output.segment_files import SegmentFiles
from vp9gpu._output.sinks import Sink
from vp9gpu._output.tracks import Tracks, title_of
from vp9gpu._output.video import VideoTrack
from vp9gpu._threads import uninterrupted

# The muxers call Python, where PyAV swallows an interrupt. So they run on another thread, which
# is started for so many frames.
_BATCH_FRAMES = 32
_BUFFER_BYTES = 1 << 20
# A segment ends at the first key frame after its length, whose time may have been rounded.
_ROUNDING_SECONDS = Fraction(2, 1000)
_SHORTEST_SEGMENT_SECONDS = 1
# Each segment states its true time, since players do not all follow edit lists.
_MP4_OPTIONS = "movflags=+frag_discont:use_editlist=0:avoid_negative_ts=make_non_negative"
_LANGUAGE = re.compile(r"[A-Za-z][A-Za-z0-9-]*")


class Rendition(Sink):
    """The sink of one. Its packets wait until every rendition has that frame."""

    def __init__(self, track: VideoTrack, ladder: SegmentedOutput) -> None:
        self.track, self._ladder = track, ladder
        self.packets: deque[tuple[bytes, int, bool]] = deque()
        self.audio: list[av.Packet[Any]] = []
        self.has_whole_input = False
        self._held: av.Packet[Any] | None = None

    def note(self, frame: InputFrame) -> None:
        self.track.note(frame)
        self.audio += frame.audio
        self.has_whole_input = frame.ends_input

    def write(self, data: bytes, pts: int, is_keyframe: bool, alpha: bytes | None) -> None:
        self.packets.append((data, pts, is_keyframe))
        self._ladder.write_what_is_ready()

    def mux(self, container: av.container.OutputContainer, packet: av.Packet[Any] | None) -> None:
        """A frame lasts until the next, or the muxers would start a segment in the gap."""
        held, self._held = self._held, packet
        if held is not None:
            if packet is not None:
                held.duration = (packet.pts or 0) - (held.pts or 0)
            container.mux_one(held)

    def close(self) -> None:
        """The ladder is closed as a whole."""


class SegmentedOutput:
    """The first rendition is the largest, and the sound comes with its frames."""

    def __init__(self, files: SegmentFiles, configs: Sequence[Config], info: VideoInfo) -> None:
        self._files, self._top = files, configs[0]
        self._info = replace(info, extras=Extras(other_audio=info.extras.other_audio))
        self.renditions = [
            Rendition(VideoTrack(files.name, config, self._info, is_mp4=True), self)
            for config in configs
        ]
        self._sounds = [info.audio, *info.extras.other_audio] if info.audio else []
        defaults = [each for each in self._sounds if each.disposition & Disposition.default]
        self._main_sound = next(iter(defaults), info.audio)
        self._container: av.container.OutputContainer | None = None

    def _dash_options(self, seconds: str) -> dict[str, str]:
        # It refuses a set whose shapes differ at all, as 854x480 and 1280x720 do. So each stream
        # gets its own, and the manifest is corrected.
        streams = range(len(self.renditions) + len(self._sounds))
        name = f"{self._files.prefix}-$RepresentationID$"
        return {
            "adaptation_sets": " ".join(f"id={n},streams={n}" for n in streams),
            "seg_duration": seconds,
            "dash_segment_type": "mp4",
            "format_options": _MP4_OPTIONS,
            "init_seg_name": f"{name}-init.mp4",
            "media_seg_name": f"{name}-$Number%05d$.m4s",
        }

    def _hls_options(self, seconds: str) -> dict[str, str]:
        group = ",agroup:sound" * bool(self._sounds)
        variants = [f"v:{n}{group}" for n in range(len(self.renditions))]
        for number, sound in enumerate(self._sounds):
            stated = f",language:{language}" if (language := _language(sound)) else ""
            variants.append(
                f"a:{number}{group}{stated}{',default:yes' * (sound is self._main_sound)}"
            )
        name = f"{self._files.prefix}-{'%v' if len(variants) > 1 else 0}"
        return {
            "var_stream_map": " ".join(variants),
            "hls_time": seconds,
            "hls_playlist_type": "vod",
            "hls_flags": "independent_segments",
            "hls_segment_type": "fmp4",
            "hls_segment_options": _MP4_OPTIONS,
            "hls_fmp4_init_filename": f"{name}-init.mp4",
            "hls_segment_filename": f"ladder:/{name}-%05d.m4s",
            "start_number": "1",
            "master_pl_name": self._files.main,
        }

    def _start(self) -> av.container.OutputContainer:
        files, top = self._files, self._top
        length = max(
            (top.keyframe_max_distance or 0) / top.fps, Fraction(_SHORTEST_SEGMENT_SECONDS)
        )
        seconds = f"{float(length - _ROUNDING_SECONDS):.6f}"
        if files.kind == "dash":
            name, options = files.main, self._dash_options(seconds)
        else:
            name, options = f"{files.prefix}-%v.m3u8", self._hls_options(seconds)
        files.begin()
        container: av.container.OutputContainer = av.open(
            f"ladder:/{name}",  # The muxers would rename what they take for real files.
            "w",
            files.kind,
            container_options=options | {"fflags": "+bitexact"},
            buffer_size=_BUFFER_BYTES,
            io_open=files.open,
        )
        for rendition in self.renditions:
            rendition.track.add_to(container, rendition.packets[0][0])
        self._tracks = Tracks(container, self._info, SEGMENTS)
        for stream, source in zip(container.streams.audio, self._sounds, strict=True):
            stream.metadata["language"] = _language(source) or "und"
            stream.metadata["role"] = "main" if source is self._main_sound else "alternate"
        container.start_encoding()
        for rendition in self.renditions:
            rendition.track.begin(Fraction(0))
        self._container = container
        return container

    def write_what_is_ready(self) -> None:
        if all(len(each.packets) >= _BATCH_FRAMES for each in self.renditions):
            self._call(self._mux)

    def _mux(self) -> None:
        """Up to the latest frame that every rendition has. Some may have dropped others."""
        if not all(each.packets for each in self.renditions):
            return
        container, top = self._container or self._start(), self.renditions[0].track
        latest = min(each.packets[-1][1] for each in self.renditions)
        for rendition in self.renditions:
            while rendition.packets and rendition.packets[0][1] <= latest:
                rendition.mux(container, rendition.track.packet(*rendition.packets.popleft()))
        self._write_audio(float(top.end * top.stream_tick))

    def _write_audio(self, until: float) -> None:
        top = self.renditions[0]
        self._tracks.add(top.audio)
        top.audio.clear()
        self._tracks.write(until)

    def close(self) -> None:
        """Finishes the ladder so that it plays, unless a segment could not be written."""
        self._call(self._finish)

    def _finish(self) -> None:
        self._mux()
        container, self._container = self._container, None
        if container is None:
            return
        files, top = self._files, self.renditions[0]
        with container:
            for rendition in self.renditions:
                rendition.mux(container, None)
            end = float(top.track.end * top.track.stream_tick)
            self._write_audio(math.inf if top.has_whole_input and not top.packets else end)
            self._tracks.finish()
        files.check()
        main = files.manifests.pop(files.main)
        if files.kind == "dash":
            files.finish(manifests.dash_in_one_set(main, self._top.fps))
        elif b"#EXT-X-STREAM-INF" not in main:  # The muxer has measured no bandwidth.
            raise OutputError(f"cannot write {files.name}: HLS needs over half a second of video")
        else:
            main = manifests.hls_with_sound(main, files.manifests, files.sizes)
            names = [title_of(each) or _language(each) for each in self._sounds]
            files.finish(manifests.hls_with_names(main, names))

    def _call(self, function: Callable[[], None]) -> None:
        try:
            uninterrupted(function)
        except av.FFmpegError as error:
            raise OutputError(f"cannot write {self._files.name}: {reason(error)}") from error
        self._files.check()


def _language(stream: av.AudioStream) -> str | None:
    """The muxers write it without escapes."""
    return stream.language if _LANGUAGE.fullmatch(stream.language or "") else None
