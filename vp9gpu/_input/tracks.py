"""The audio, subtitles, chapters and title that come along with a video."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

import av
from av.stream import Stream

from vp9gpu._errors import InputError
from vp9gpu._input import streams
from vp9gpu._input.decoder import fraction
from vp9gpu._input.edits import Edits
from vp9gpu._media.soundtrack import Soundtrack
from vp9gpu._media.video import Chapter, Extras

_TEXT_CODECS = ("subrip", "ass", "ssa", "webvtt", "mov_text", "text")


class Tracks:
    """Their packets wait here from being read until their place in the output is known."""

    def __init__(
        self,
        container: av.container.InputContainer,
        video: av.VideoStream,
        name: str,
        edits: Edits,
        *,
        audio: bool,
    ) -> None:
        self._container, self._video = container, video
        self.audio = _chosen_audio(container, video, name, edits.audio_track) if audio else []
        self._subtitles = [
            stream
            for stream in container.streams.subtitles
            if edits.subtitles and streams.codec_name(stream) in _TEXT_CODECS
        ]
        self.streams: list[Stream] = [*self.audio, *self._subtitles]
        self.waiting: dict[int, deque[av.Packet[Any]]] = {s.index: deque() for s in self.streams}
        self._sounds: dict[int, Soundtrack] = {}
        self.seconds: Fraction | None = None
        """How long the output is, if it is a part of the input."""

    def _within(self, start: Fraction, end: Fraction) -> tuple[Fraction, Fraction]:
        return max(start, Fraction(0)), min(end, self.seconds or end)

    def extras(self, origin: Fraction) -> Extras:
        """For an output that starts at `origin` in the input."""
        chapters = []
        for each in self._container.chapters():
            tick = fraction(each["time_base"]) or Fraction(0)
            start, end = self._within(each["start"] * tick - origin, each["end"] * tick - origin)
            if start < end:
                chapters.append(Chapter(start, end, streams.title(each["metadata"])))
        return Extras(
            other_audio=self.audio[1:],
            subtitles=self._subtitles,
            chapters=chapters,
            title=streams.title(self._container.metadata),
            language=self._video.language,
        )

    def begin(self, soundtrack: Callable[[], Soundtrack]) -> None:
        self._sounds = {stream.index: soundtrack() for stream in self.audio}

    def take(self, origin: Fraction, *, is_last: bool = False) -> list[av.Packet[Any]]:
        """The packets whose time is known, in the output's time. Call it after each frame."""
        taken = []
        for index, packets in self.waiting.items():
            if sound := self._sounds.get(index):
                taken += sound.take(packets, origin, is_last=is_last)
                continue
            while packets:
                cue = packets.popleft()
                tick = fraction(cue.time_base) or Fraction(1)
                shown = (cue.pts or 0) * tick - origin
                start, end = self._within(shown, shown + (cue.duration or 0) * tick)
                if start < end:
                    cue.pts = cue.dts = round(start / tick)
                    cue.duration = round((end - start) / tick)
                    taken.append(cue)
        return taken


def _chosen_audio(
    container: av.container.InputContainer,
    video: av.VideoStream,
    name: str,
    track: int | str | None,
) -> Sequence[av.AudioStream]:
    if track is None:
        main = streams.main_audio(container, video)
        return [main] if main else []
    numbered = [(n, s) for n, s in enumerate(container.streams.audio, 1) if s.codec_context]
    if track == "all":
        return [stream for _, stream in numbered]
    for number, stream in numbered:
        if track in (number, (stream.language or "").lower()):
            return [stream]
    held = ", ".join(f"{number}{streams.details(stream)}" for number, stream in numbered)
    raise InputError(f"{name} has no audio track {track}; it has {held or 'none'}")
