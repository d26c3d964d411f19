"""An output's audio, subtitles, chapters and title."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterable
from fractions import Fraction
from typing import Any

import av
from av.stream import Disposition, Stream

from vp9gpu._media.video import VideoInfo
from vp9gpu._output.audio import AudioTrack
from vp9gpu._output.subtitles import SubtitleTrack

_MILLISECOND = Fraction(1, 1000)
_ORDERED_FORMATS = ("matroska,webm", "flv", "nut")


class Tracks:
    """Adds them to a container. Of the source's tags only titles and languages are copied."""

    def __init__(self, container: av.container.OutputContainer, info: VideoInfo, kind: str) -> None:
        """`kind` is FFmpeg's name for the format that holds the packets."""
        extras = info.extras
        self._tracks: dict[int, AudioTrack | SubtitleTrack] = {}
        self._audio = []
        for source in [info.audio, *extras.other_audio] if info.audio else ():
            track = AudioTrack(container, source, kind, info.audio_settings)
            _label(track.stream, source, keeps_role=bool(extras.other_audio))
            self._tracks[source.index] = track
            self._audio.append(track)
        for text in extras.subtitles:
            self._tracks[text.index] = subtitles = SubtitleTrack(container, text, kind)
            _label(subtitles.stream, text, keeps_role=True)
        sources = (info.audio, *extras.subtitles)
        self._source_formats = {each.container.format.name for each in sources if each}
        if extras.title:
            container.metadata["title"] = extras.title
        container.set_chapters(
            [
                {
                    "id": number,
                    "start": round(chapter.start / _MILLISECOND),
                    "end": round(chapter.end / _MILLISECOND),
                    "time_base": _MILLISECOND,
                    "metadata": {"title": chapter.title} if chapter.title else {},
                }
                for number, chapter in enumerate(extras.chapters, 1)
            ]
        )
        self._waiting: dict[int, deque[av.Packet[Any]]] = {i: deque() for i in self._tracks}

    @property
    def delay(self) -> Fraction:
        """Of the first audio track."""
        return self._audio[0].delay if self._audio else Fraction(0)

    @property
    def are_prompt(self) -> bool:
        """Whether no packet can come once the pictures are well past its time.

        That takes a source that stores its packets by time, and no encoder that fills gaps.
        """
        is_ordered = all(name in _ORDERED_FORMATS for name in self._source_formats)
        return is_ordered and all(track.is_copied for track in self._audio)

    def add(self, packets: Iterable[av.Packet[Any]]) -> None:
        """Those of a stream that has no track are dropped."""
        for packet in packets:
            if packet.stream_index in self._waiting:
                self._waiting[packet.stream_index].append(packet)

    def write(self, until: float = math.inf) -> None:
        """The packets that start before so many seconds."""
        for index, packets in self._waiting.items():
            while packets and (packets[0].pts or 0) * float(packets[0].time_base) < until:
                self._tracks[index].write(packets.popleft())

    def finish(self) -> None:
        for track in self._audio:
            track.finish()


def title_of(stream: Stream) -> str | None:
    tags = {key.lower(): value for key, value in stream.metadata.items()}
    return tags.get("title") or tags.get("name")  # MP4 calls it a name.


def _label(stream: Stream, source: Stream, *, keeps_role: bool) -> None:
    if source.language:
        stream.metadata["language"] = source.language
    if title := title_of(source):
        stream.metadata["title"] = title
    if keeps_role:
        stream.disposition = source.disposition & (Disposition.default | Disposition.forced)
