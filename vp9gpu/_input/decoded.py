"""Any other input that FFmpeg reads, decoded through PyAV."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Generator, Iterator
from dataclasses import replace
from fractions import Fraction
from typing import Any

import av

from vp9gpu._config import Config
from vp9gpu._input import pictures, streams
from vp9gpu._input.damage import Damage
from vp9gpu._input.decoder import Decoder, fraction, has_side_alpha
from vp9gpu._input.demuxer import Demuxer
from vp9gpu._input.edits import Edits
from vp9gpu._input.frame_rate import Survey
from vp9gpu._input.jumps import Jumps
from vp9gpu._input.pictures import Decoded, Stager
from vp9gpu._input.readahead import read_ahead
from vp9gpu._input.shape import Crop, Framing
from vp9gpu._input.timestamps import Retimer
from vp9gpu._input.tracks import Tracks
from vp9gpu._input.trim import Trim
from vp9gpu._media import matroska
from vp9gpu._media.files import InputFile
from vp9gpu._media.soundtrack import Soundtrack
from vp9gpu._media.video import DEFAULT_FPS, InputFrame, Span, VideoInfo
from vp9gpu._opencl.process import keep_in_children
from vp9gpu._stages.staging import Staging

# How far audio may lie behind its video in a file.
_INTERLEAVE_SECONDS = 2
#: No codec stores a frame this far from its place in the order of display.
MAX_REORDERING = 64


class DecodedSource:
    """The main video stream, upright and in the order of display, and the tracks that come along.

    A notice names the other streams, but for the types in `unnamed`. `None` is no notice.
    """

    def __init__(
        self,
        file: InputFile,
        span: Span,
        edits: Edits,
        *,
        audio: bool,
        alpha: bool,
        unnamed: Collection[str] | None,
    ) -> None:
        keep_in_children(self)
        self._file = file
        self._span = span
        self._edits = edits
        self._demuxer = demuxer = Demuxer(file)
        self._container = demuxer.container
        self._jumps = Jumps(self._container.format.name)
        self._skipped_jumps = self._skipped = 0
        self._before_start: av.VideoFrame | None = None
        self._is_reading = self._is_closed = False
        self._awaits_late_audio = False
        self._decoded: Iterator[av.VideoFrame] = iter(())
        try:
            self._video = video = streams.main_video(self._container, file.name)
            self._tracks = Tracks(self._container, video, file.name, edits, audio=audio)
            self._audio = next(iter(self._tracks.audio), None)
            self._trim = Trim(edits, demuxer, video)
            self._trim.seek()
            self._tick = fraction(video.time_base) or Fraction(0)
            self._track = matroska.track_numbers(video)
            survey = Survey(video, span.skip, is_live=file.is_live)
            demuxer.observers.append(survey.note)
            self._decoder = Decoder(file, video, alpha=alpha)
            self._damage = Damage(file, demuxer, video, self._decoder)
            self._decoded = self._decode()
            self._first = self._skip()
            while not survey.is_done and demuxer.read_ahead():
                pass
            self._rate = survey.frame_rate(self._first, self._jumps.is_jump)
            self._start_with_a_still()
            self._framing = self._framing_of(self._first)
            self.info = self._describe(self._first, alpha)
            self._want_alpha = alpha and self.info.has_alpha
            if unnamed is not None:
                self._note_left_out(unnamed)
        except BaseException:
            self.close()
            raise

    def _note_left_out(self, unnamed: Collection[str]) -> None:
        taken = (self._video, *self._tracks.streams)
        others = [s for s in self._container.streams if all(s is not each for each in taken)]
        has_chapters = bool(self._container.chapters())
        if has_chapters:  # MP4 also lists them as a stream.
            others = [s for s in others if s.type != "data" or s.name != "bin_data"]
        with self._demuxer.late_streams() as late:
            parts = streams.left_out([*others, *late], unnamed)
            self._awaits_late_audio = "audio" not in unnamed and not late
        chapters = ["the chapters"] if has_chapters and not self._edits.chapters else []
        streams.note_left_out(self._file.name, chapters + parts)

    def _skip(self) -> av.VideoFrame:
        """Returns the first frame to encode."""
        to_skip = self._span.skip
        for frame in self._decoded:
            self._skipped_jumps += self._follow(frame)
            if not self._trim.has_started and not self._file.is_stopped:
                self._before_start = frame
            elif to_skip and not self._file.is_stopped:
                to_skip, self._before_start = to_skip - 1, None
            else:
                return frame
            self._skipped += 1
        if not self._decoder.frames:
            self._damage.explain_no_frames()
        self._damage.check_length(None)
        if self._edits.trims:
            raise self._edits.nothing_left(self._file.name)
        raise self._span.nothing_left(self._file.name, self._decoder.frames)

    def _start_with_a_still(self) -> None:
        """Where a recording rests at the start, the picture that is showing comes first."""
        still, self._before_start = self._before_start, None
        is_resting = self._trim.lateness * (self._rate.fps or DEFAULT_FPS) > Fraction(3, 2)
        if still is not None and still.pts is not None and is_resting:
            still.pts, still.duration = round(self._trim.start / self._tick), 0
            self._decoded = itertools.chain([self._first], self._decoded)
            self._first = still
            self._skipped -= 1
        elif self._trim.has_ended:
            raise self._edits.nothing_left(self._file.name)

    def _seconds(self, pts: int | None) -> Fraction:
        return (pts or 0) * self._tick

    def _follow(self, frame: av.VideoFrame) -> bool:
        """Returns whether the input's time starts again with this frame."""
        seconds = None if frame.pts is None else float(self._seconds(frame.pts))
        restarts = seconds is not None and self._jumps.restarts_video(seconds)
        if self._edits.trims:
            self._trim.follow(frame, restarts)
        return restarts

    def _framing_of(self, frame: av.VideoFrame) -> Framing:
        crop = Crop(*(self._track.get(edge, 0) for edge in matroska.CROP))
        return Framing(frame, crop, self._decoder.pixel_aspect)

    def _describe(self, first: av.VideoFrame, alpha: bool) -> VideoInfo:
        stream, fps, span = self._video, self._rate.fps, self._span
        total = stream.frames or None
        seconds = self._trim.seconds() if self._edits.trims else None
        if self._edits.trims:
            total = max(round(seconds * fps), 1) if seconds and fps else None
        if span.length and fps:
            seconds = min(span.length / fps, seconds or span.length / fps)
        self._tracks.seconds = seconds
        is_timed = first.pts is not None and not self._edits.fps
        info = VideoInfo(
            kind=stream.codec_context.name,
            width=0,
            height=0,
            fps=fps,
            frames=span.kept(total),
            timebase=(self._tick or None) if is_timed else None,
            is_evenly_timed=self._rate.is_even,
            chroma_siting=self._chroma_siting(),
            audio=self._audio,
            extras=self._tracks.extras(self._origin()),
        )
        picture, is_final = Decoded(first, self._framing), not self._edits.filters
        info = pictures.described(self._file.name, info, picture, alpha=alpha, is_final=is_final)
        return replace(info, has_alpha=info.has_alpha or has_side_alpha(stream))

    def _chroma_siting(self) -> str:
        siting = matroska.chroma_siting(self._track)
        return "unspecified" if self._framing.is_turned and siting != "center" else siting

    def _demux(self) -> Iterator[av.Packet[Any]]:
        packets = self._demuxer.packets()
        if not self._edits.start:
            return packets
        until_stopped = itertools.takewhile(lambda _: not self._file.is_stopped, packets)
        return self._trim.from_key_frame(until_stopped)

    def _decode(self) -> Iterator[av.VideoFrame]:
        """All that decodes. `_finish` tells whether that is all there should be."""
        with self._damage.reading():
            for packet in self._demux():
                if packet.stream_index == self._video.index:
                    yield from self._decoder.decode(packet)
                elif (waiting := self._tracks.waiting.get(packet.stream_index)) is not None:
                    waiting.append(packet)
                    is_main = self._audio and packet.stream_index == self._audio.index
                    if is_main and packet.pts is not None and not packet.is_discard:
                        self._jumps.note_audio(packet.pts * float(packet.time_base))
        yield from self._decoder.decode(None)

    def frames(self, staging: Staging, config: Config) -> Generator[InputFrame | None, None, None]:
        first = Decoded(self._first, self._framing)
        stager = Stager(staging, first, self.info, config, alpha=self._want_alpha)
        staged = map(stager.stage, self.decoded(config))
        return read_ahead(self._file, lambda _: next(staged, None), None)

    def decoded(self, config: Config) -> Iterator[InputFrame]:
        """The frames, with a `Decoded` for each picture."""
        timed = self._timed(config)

        def read() -> InputFrame | None:
            self._is_reading = True
            try:
                return None if self._is_closed else next(timed, None)
            finally:
                self._is_reading = False

        return iter(read, None)

    def _timed(self, config: Config) -> Iterator[InputFrame]:
        retimer, tracks = self._retimer(config), self._tracks
        tracks.begin(lambda: self._soundtrack(retimer))
        framing, count, is_cut = self._framing, 0, False
        frames = itertools.chain([self._first], self._decoded)
        for frame in itertools.islice(frames, self._span.length):
            if count and self._follow(frame):
                retimer.restart(self._seconds(frame.pts))
            if is_cut := count > 0 and self._trim.has_ended:
                break
            if not framing.holds_for(frame, self._decoder.pixel_aspect):
                framing = self._framing_of(frame)
            pts, duration = retimer.place(frame.pts, self._true_duration(frame.duration))
            count += 1
            audio = tracks.take(retimer.origin)
            yield InputFrame(Decoded(frame, framing), pts, duration=duration, audio=audio)
        has_ended = count != self._span.length and not is_cut
        if tracks.streams:
            is_whole = self._catch_up_audio(float(retimer.origin + retimer.end_seconds))
            rest = tracks.take(retimer.origin, is_last=True)
            if end := self._edits.end:  # Audio may outlast the video, but not that.
                last = end - self._edits.start
                rest = [each for each in rest if (each.pts or 0) * each.time_base < last]
            yield InputFrame(None, 0, audio=rest, ends_input=is_whole and not is_cut)
        limit = None if has_ended else self._skipped + count
        self._finish(limit, self._edits.start + retimer.end_seconds)

    def _finish(self, limit: int | None, seconds: Fraction) -> None:
        """Raises if frames are missing. `limit` is `None` if the input has ended."""
        if self._awaits_late_audio and self._demuxer.has_met_late_audio():
            streams.note_left_out(self._file.name, ["audio that starts late"])
        if self._file.is_stopped:
            return
        if limit is None:
            self._damage.check_length(self._rate.fps, seconds)
        self._damage.check_frames(self._skipped, limit, self._trim.passed)

    def _true_duration(self, ticks: int | None) -> int | None:
        return None if ticks and self._rate.is_guess(ticks * self._tick) else ticks

    def _origin(self) -> Fraction:
        """The output starts with the video, or with the audio if that comes first."""
        start = self._seconds(self._first.pts)
        if self._audio is None or self._audio.start_time is None:
            return start
        if self._span.skip or self._edits.start:  # Or with the start, if the video comes later.
            return start if self._skipped else min(start, self._trim.start)
        audio = self._audio.start_time * (fraction(self._audio.time_base) or Fraction(0))
        # Before 0 lies what the input hides, unless its pictures start there too.
        return min(start, audio if start < 0 else max(audio, Fraction(0)))

    def _retimer(self, config: Config) -> Retimer:
        start = self._seconds(self._first.pts)
        return Retimer(self._file.name, self.info.timebase, start, self._origin(), config)

    def _soundtrack(self, retimer: Retimer) -> Soundtrack:
        longest_wait = self._interleaved_frames() + MAX_REORDERING
        skipped = self._skipped_jumps if self._span.skip or self._skipped_jumps else None
        return Soundtrack(retimer.origin, self._jumps.is_jump, longest_wait, skipped)

    def _interleaved_frames(self) -> int:
        return int(_INTERLEAVE_SECONDS * (self.info.fps or 1)) + 1

    def _catch_up_audio(self, end_seconds: float) -> bool:
        """Reads on past the limit for the audio before it. Returns whether the video has ended."""
        for read in range(self._interleaved_frames()):
            if next(self._decoded, None) is None:
                return read == 0
            if self._jumps.audio_seconds >= end_seconds:
                break
        return False

    def close(self) -> None:
        self._is_closed = True
        # A thread blocked on a silent file object is inside the container, and frees it later.
        if not self._is_reading:
            self._demuxer.close()
            self._decoded = iter(())
