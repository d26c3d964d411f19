"""Any other input that FFmpeg reads, decoded through PyAV."""

from __future__ import annotations

import itertools
import logging
from collections import deque
from collections.abc import Collection, Generator, Iterator
from dataclasses import replace
from fractions import Fraction
from typing import Any

import av

from vp9gpu._config import Config
from vp9gpu._frames.av_frames import is_rgb
from vp9gpu._input import pixels, streams
from vp9gpu._input.damage import Damage
from vp9gpu._input.decoder import Decoder, fraction, has_side_alpha
from vp9gpu._input.demuxer import Demuxer
from vp9gpu._input.frame_rate import Survey
from vp9gpu._input.jumps import Jumps
from vp9gpu._input.readahead import read_ahead
from vp9gpu._input.shape import Crop, Framing
from vp9gpu._input.timestamps import Retimer
from vp9gpu._media import matroska
from vp9gpu._media.colour import assumed_color_space
from vp9gpu._media.files import InputFile
from vp9gpu._media.soundtrack import Soundtrack
from vp9gpu._media.video import InputFrame, Span, VideoInfo, check_size
from vp9gpu._opencl.process import keep_in_children
from vp9gpu._stages.staging import Staging

# How far audio may lie behind its video in a file.
_INTERLEAVE_SECONDS = 2
#: No codec stores a frame this far from its place in the order of display.
MAX_REORDERING = 64

logger = logging.getLogger("vp9gpu")


class DecodedSource:
    """The main video stream, upright and in the order of display, and the main audio stream.

    A notice names the other streams, but for the types in `unnamed`. `None` is no notice.
    """

    def __init__(
        self,
        file: InputFile,
        span: Span,
        *,
        audio: bool,
        alpha: bool,
        retime: bool,
        unnamed: Collection[str] | None,
    ) -> None:
        keep_in_children(self)
        self._file = file
        self._span = span
        self._retime = retime
        self._demuxer = demuxer = Demuxer(file)
        self._container = demuxer.container
        self._waiting_audio: deque[av.Packet[av.AudioStream]] = deque()
        self._jumps = Jumps(self._container.format.name)
        self._skipped_jumps = 0
        self._is_reading = self._is_closed = False
        self._awaits_late_audio = False
        self._decoded: Iterator[av.VideoFrame] = iter(())
        try:
            self._video = video = streams.main_video(self._container, file.name)
            self._audio = streams.main_audio(self._container, video) if audio else None
            self._tick = fraction(video.time_base) or Fraction(0)
            self._track = matroska.track_numbers(video)
            survey = Survey(video, span.skip, is_live=file.is_live)
            demuxer.observers.append(survey.note)
            self._decoder = Decoder(file, video, alpha=alpha)
            self._damage = Damage(file, demuxer, video, self._decoder)
            self._decoded = self._decode()
            self._first = first = self._skip()
            while not survey.is_done and demuxer.read_ahead():
                pass
            self._rate = survey.frame_rate(first, self._jumps.is_jump)
            self._framing = self._framing_of(first)
            self._colours = pixels.Colours.of(first)
            self._is_rgb = is_rgb(first.format)
            self.info = self._describe(first, alpha)
            self._want_alpha = alpha and self.info.has_alpha
            if unnamed is not None:
                self._note_left_out(unnamed)
        except BaseException:
            self.close()
            raise

    def _note_left_out(self, unnamed: Collection[str]) -> None:
        taken = (self._video, self._audio)
        others = [s for s in self._container.streams if all(s is not each for each in taken)]
        with self._demuxer.late_streams() as late:
            parts = streams.left_out([*others, *late], unnamed)
            self._awaits_late_audio = "audio" not in unnamed and not late
        chapters = ["the chapters"] if self._container.chapters() else []
        streams.note_left_out(self._file.name, chapters + parts)

    def _skip(self) -> av.VideoFrame:
        """Returns the first frame to encode."""
        for number, frame in enumerate(self._decoded):
            self._skipped_jumps += self._restarts(frame)
            if number == self._span.skip or self._file.is_stopped:
                return frame
        if not self._decoder.frames:
            self._damage.explain_no_frames()
        self._damage.check_length(None)
        raise self._span.nothing_left(self._file.name, self._decoder.frames)

    def _seconds(self, pts: int | None) -> Fraction:
        return (pts or 0) * self._tick

    def _restarts(self, frame: av.VideoFrame) -> bool:
        return frame.pts is not None and self._jumps.restarts_video(float(self._seconds(frame.pts)))

    def _framing_of(self, frame: av.VideoFrame) -> Framing:
        crop = Crop(*(self._track.get(edge, 0) for edge in matroska.CROP))
        return Framing(frame, crop, self._decoder.pixel_aspect)

    def _describe(self, first: av.VideoFrame, alpha: bool) -> VideoInfo:
        name, stream, framing = self._file.name, self._video, self._framing
        check_size(name, first.width, first.height)
        is_420 = first.format.name in ("yuv420p", "yuvj420p", "yuva420p", "nv12")
        if not is_420 and not self._is_rgb:
            logger.warning("%s is %s; converting it to 8-bit 4:2:0", name, first.format.name)
        if first.interlaced_frame:
            logger.warning("%s is interlaced; coding its frames as progressive", name)
        is_timed = first.pts is not None and not self._retime
        # Many formats have an alpha channel that is opaque, and not worth a notice.
        has_alpha = pixels.has_alpha(first.format) if alpha else pixels.shows_through(first)
        info = VideoInfo(
            kind=stream.codec_context.name,
            width=framing.width,
            height=framing.height,
            fps=self._rate.fps,
            frames=self._span.kept(stream.frames or None),
            timebase=(self._tick or None) if is_timed else None,
            is_evenly_timed=self._rate.is_even,
            pixel_aspect=framing.pixel_aspect,
            chroma_siting=self._chroma_siting(first),
            has_alpha=has_alpha or has_side_alpha(stream),
            audio=self._audio,
            **self._colours._asdict(),
        )
        assumed = assumed_color_space(first.width, first.height, info.color_range)
        is_misjudged = assumed != assumed_color_space(info.width, info.height, info.color_range)
        if info.color_space == "unknown" and is_misjudged:  # once it is cropped or turned
            return replace(info, color_space=assumed)
        return info

    def _chroma_siting(self, first: av.VideoFrame) -> str:
        siting = "center" if self._is_rgb else matroska.chroma_siting(self._track)
        return "unspecified" if self._framing.is_turned and siting != "center" else siting

    def _demux(self) -> Iterator[av.Packet[Any]]:
        return self._demuxer.packets()

    def _decode(self) -> Iterator[av.VideoFrame]:
        """All that decodes. `_finish` tells whether that is all there should be."""
        with self._damage.reading():
            for packet in self._demux():
                if packet.stream_index == self._video.index:
                    yield from self._decoder.decode(packet)
                elif self._audio and packet.stream_index == self._audio.index:
                    self._waiting_audio.append(packet)
                    if packet.pts is not None and not packet.is_discard:
                        self._jumps.note_audio(packet.pts * float(packet.time_base))
        yield from self._decoder.decode(None)

    def frames(self, staging: Staging, config: Config) -> Generator[InputFrame | None, None, None]:
        staged = self._staged(staging, config)

        def read(index: int) -> InputFrame | None:
            self._is_reading = True
            try:
                return None if self._is_closed else next(staged, None)
            finally:
                self._is_reading = False

        return read_ahead(self._file, read, None)

    def _staged(self, staging: Staging, config: Config) -> Iterator[InputFrame]:
        retimer = self._retimer(config)
        sound = self._soundtrack(retimer)
        converter = pixels.StreamConverter(
            None if self._is_rgb else self._colours, self.info, config
        )
        framing, count = self._framing, 0
        frames = itertools.chain([self._first], self._decoded)
        for frame in itertools.islice(frames, self._span.length):
            picture, alpha = converter.convert(frame, self._want_alpha)
            if not framing.holds_for(frame, self._decoder.pixel_aspect):
                framing = self._framing_of(frame)
            if self._restarts(frame):
                retimer.restart(self._seconds(frame.pts))
            pts, duration = retimer.place(frame.pts, self._true_duration(frame.duration))
            count += 1
            shape = framing.shape_against(self._framing)
            yield InputFrame(
                pixels.stage(staging, framing.picture(picture), shape),
                pts,
                duration=duration,
                alpha=None if alpha is None else framing.plane(alpha),
                audio=sound.take(self._waiting_audio, retimer.origin) if self._audio else (),
            )
        has_ended = count != self._span.length
        if self._audio:
            is_whole = self._catch_up_audio(float(retimer.origin + retimer.end_seconds))
            rest = sound.take(self._waiting_audio, retimer.origin, is_last=True)
            yield InputFrame(None, 0, audio=rest, ends_input=is_whole)
        self._finish(None if has_ended else self._span.limit, retimer.end_seconds)

    def _finish(self, limit: int | None, seconds: Fraction) -> None:
        """Raises if frames are missing. `limit` is `None` if the input has ended."""
        if self._awaits_late_audio and self._demuxer.has_met_late_audio():
            streams.note_left_out(self._file.name, ["audio that starts late"])
        if self._file.is_stopped:
            return
        if limit is None:
            self._damage.check_length(self._rate.fps, seconds)
        self._damage.check_frames(self._span.skip, limit)

    def _true_duration(self, ticks: int | None) -> int | None:
        return None if ticks and self._rate.is_guess(ticks * self._tick) else ticks

    def _retimer(self, config: Config) -> Retimer:
        """The output starts with the video, or with the audio if that comes first."""
        origin = start = self._seconds(self._first.pts)
        if self._audio and self._audio.start_time is not None and not self._span.skip:
            audio = self._audio.start_time * (fraction(self._audio.time_base) or Fraction(0))
            # Before 0 lies what the input hides, unless its pictures start there too.
            origin = min(start, audio if start < 0 else max(audio, Fraction(0)))
        return Retimer(self._file.name, self.info.timebase, start, origin, config)

    def _soundtrack(self, retimer: Retimer) -> Soundtrack:
        longest_wait = self._interleaved_frames() + MAX_REORDERING
        skipped = self._skipped_jumps if self._span.skip else None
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
