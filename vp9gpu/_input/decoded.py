"""Any other input that FFmpeg reads, decoded through PyAV."""

from __future__ import annotations

import itertools
import logging
from collections import deque
from collections.abc import Generator, Iterator
from fractions import Fraction
from typing import Any, cast

import av
from av.stream import Disposition

from vp9gpu._config import Config
from vp9gpu._errors import InputError
from vp9gpu._frames.av_frames import is_rgb
from vp9gpu._input import pixels
from vp9gpu._input.demuxer import DECODER_OPTIONS, Demuxer
from vp9gpu._input.jumps import Jumps
from vp9gpu._input.readahead import read_ahead
from vp9gpu._input.timestamps import TOLERANCE_SECONDS, Retimer
from vp9gpu._media.files import InputFile, reason
from vp9gpu._media.soundtrack import Soundtrack
from vp9gpu._media.video import InputFrame, Span, VideoInfo, check_size
from vp9gpu._opencl.process import keep_in_children
from vp9gpu._stages.staging import Staging

# FFmpeg would draw text files as pictures of a terminal.
_TEXT_CODECS = ("ansi", "bintext", "idf", "xbin")
# How far audio may lie behind its video in a file.
_INTERLEAVE_SECONDS = 2
#: No codec stores a frame this far from its place in the order of display.
MAX_REORDERING = 64

logger = logging.getLogger("vp9gpu")


class DecodedSource:
    """The main video stream, upright and in the order of display, and the main audio stream."""

    def __init__(
        self, file: InputFile, span: Span, *, audio: bool, alpha: bool, retime: bool
    ) -> None:
        keep_in_children(self)
        self._file = file
        self._span = span
        self._retime = retime
        self._demuxer = Demuxer(file)
        self._container = self._demuxer.container
        self._waiting_audio: deque[av.Packet[av.AudioStream]] = deque()
        self._avi_times: deque[int | None] = deque()
        self._jumps = Jumps(self._container.format.name)
        self._skipped_jumps = 0
        self._frames_decoded = 0
        self._has_noted_damage = False
        self._is_reading = self._is_closed = False
        self._decoded: Iterator[av.VideoFrame] = iter(())
        try:
            self._video = self._choose_video()
            self._audio = self._choose_audio() if audio else None
            self._decoded = self._decode(self._make_decoder(alpha))
            self._first = first = self._skip()
            self._orientation = pixels.Orientation(first)
            self.info = self._describe(first, alpha)
            self._want_alpha = alpha and self.info.has_alpha
        except BaseException:
            self.close()
            raise

    def _choose_video(self) -> av.VideoStream:
        streams = self._container.streams
        best = cast(av.VideoStream | None, streams.best("video"))
        for stream in [best, *streams.video] if best else streams.video:
            if Disposition.attached_pic in stream.disposition:
                continue
            if stream.codec_context is None:
                raise InputError(f"{self._file.name} holds video in a codec that PyAV cannot read")
            codec = stream.codec_context
            if codec.name not in _TEXT_CODECS:
                if codec.width or codec.height:
                    check_size(self._file.name, codec.width, codec.height)
                return stream
        raise InputError(f"{self._file.name} holds no video")

    def _choose_audio(self) -> av.AudioStream | None:
        stream = cast(av.AudioStream | None, self._container.streams.best("audio"))
        if self._container.streams.audio and (stream is None or stream.codec_context is None):
            logger.warning("%s has audio that PyAV cannot read; leaving it out", self._file.name)
            return None
        return stream

    def _has_side_alpha(self) -> bool:
        return any(k.lower() == "alpha_mode" and v == "1" for k, v in self._video.metadata.items())

    def _make_decoder(self, alpha: bool) -> av.VideoCodecContext:
        decoder = self._video.codec_context
        if alpha and self._has_side_alpha() and decoder.name in ("vp8", "vp9"):
            name = "libvpx" if decoder.name == "vp8" else "libvpx-vp9"  # Only these read it.
            decoder = cast(av.VideoCodecContext, av.CodecContext.create(name, "r"))
        decoder.options = dict(DECODER_OPTIONS)
        # Each thread that decodes a frame of its own delays the output by one.
        decoder.thread_type = "SLICE" if self._file.is_live else "AUTO"
        return decoder

    def _skip(self) -> av.VideoFrame:
        """Returns the first frame to encode."""
        for number, frame in enumerate(self._decoded):
            self._skipped_jumps += self._restarts(frame)
            if number == self._span.skip or self._file.is_stopped:
                return frame
        raise self._span.nothing_left(self._file.name, self._frames_decoded)

    def _seconds(self, pts: int | None) -> Fraction:
        return (pts or 0) * (_fraction(self._video.time_base) or Fraction(0))

    def _restarts(self, frame: av.VideoFrame) -> bool:
        return frame.pts is not None and self._jumps.restarts_video(float(self._seconds(frame.pts)))

    def _describe(self, first: av.VideoFrame, alpha: bool) -> VideoInfo:
        name, stream = self._file.name, self._video
        check_size(name, first.width, first.height)
        is_420 = first.format.name in ("yuv420p", "yuvj420p", "yuva420p", "nv12")
        if not is_420 and not is_rgb(first.format):
            logger.warning("%s is %s; converting it to 8-bit 4:2:0", name, first.format.name)
        if first.interlaced_frame:
            logger.warning("%s is interlaced; coding its frames as progressive", name)
        width, height = first.width, first.height
        aspect = _fraction(stream.sample_aspect_ratio) or Fraction(1)
        if self._orientation.swaps_axes:
            width, height, aspect = height, width, 1 / aspect
        average, guessed = _fraction(stream.average_rate), _fraction(stream.guessed_rate)
        is_timed = first.pts is not None and not self._retime
        is_even = first.pts is None or not (average and guessed) or self._is_even(average, guessed)
        # Many formats have an alpha channel that is opaque, and not worth a notice.
        has_alpha = pixels.has_alpha(first.format) if alpha else pixels.shows_through(first)
        return VideoInfo(
            kind=stream.codec_context.name,
            width=width,
            height=height,
            fps=(guessed or average) if is_even else average,
            frames=self._span.kept(stream.frames or None),
            timebase=_fraction(stream.time_base) if is_timed else None,
            is_evenly_timed=is_even,
            pixel_aspect=aspect,
            has_alpha=has_alpha or self._has_side_alpha(),
            audio=self._audio,
            **pixels.colours(first),
        )

    def _is_even(self, average: Fraction, guessed: Fraction) -> bool:
        """Whether frames follow each other at the guessed rate, by the index if it lists all."""
        entries = self._video.index_entries
        if not 0 < self._video.frames == len(entries):
            return abs(average / guessed - 1) < 0.001
        tick, step = float(self._video.time_base or 0), float(1 / guessed)
        start = entries[0].timestamp
        return all(
            abs((entries[number].timestamp - start) * tick - number * step) <= TOLERANCE_SECONDS
            for number in range(len(entries))
        )

    def _demux(self) -> Iterator[av.Packet[Any]]:
        return self._demuxer.packets()

    def _decode(self, decoder: av.VideoCodecContext) -> Iterator[av.VideoFrame]:
        failure: Exception | None = None
        try:
            for packet in self._demux():
                if packet.stream_index == self._video.index:
                    yield from self._decode_packet(decoder, packet)
                elif self._audio and packet.stream_index == self._audio.index:
                    self._waiting_audio.append(packet)
                    if packet.pts is not None and not packet.is_discard:
                        self._jumps.note_audio(packet.pts * float(packet.time_base))
        except (av.FFmpegError, EOFError) as error:
            failure = error
        yield from self._decode_packet(decoder, None)
        is_piped_mp4 = self._file.is_live and "mp4" in self._container.format.name
        if is_piped_mp4 and not self._frames_decoded:
            raise InputError(
                f"no frame of {self._file.name} can be read: an MP4 with its index at the end "
                "cannot come through a pipe, so name the file instead"
            )
        if failure:
            number = self._frames_decoded + 1
            if isinstance(failure, EOFError):
                raise InputError(f"{self._file.name} is cut short at frame {number}")
            raise InputError(f"cannot read frame {number} of {self._file.name}: {reason(failure)}")

    def _decode_packet(
        self, decoder: av.VideoCodecContext, packet: av.Packet[Any] | None
    ) -> Iterator[av.VideoFrame]:
        try:
            frames = decoder.decode(packet)
        except av.FFmpegError as error:
            # A stream joined part-way has nothing to show before its first key frame.
            if self._frames_decoded and not self._has_noted_damage:
                self._has_noted_damage = True
                logger.warning(
                    "%s is damaged near frame %d (%s); going on with what decodes",
                    *(self._file.name, self._frames_decoded + 1, reason(error)),
                )
            return
        if packet is not None and self._container.format.name == "avi":
            self._avi_times.append(packet.dts)
        for frame in frames:
            if self._avi_times:  # AVI's times are in the order of display, whatever the frames'.
                frame.pts = self._avi_times.popleft()
            self._frames_decoded += 1
            yield frame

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
        converter = pixels.Converter()
        frames = itertools.chain([self._first], self._decoded)
        for frame in itertools.islice(frames, self._span.length):
            picture, alpha = converter.convert(frame, self._want_alpha)
            if self._restarts(frame):
                retimer.restart(self._seconds(frame.pts))
            pts, duration = retimer.place(frame.pts, frame.duration)
            yield InputFrame(
                pixels.stage(staging, self._orientation.picture(picture)),
                pts,
                duration=duration,
                alpha=None if alpha is None else self._orientation.plane(alpha),
                audio=sound.take(self._waiting_audio, retimer.origin) if self._audio else (),
            )
        if self._audio:
            is_whole = self._catch_up_audio(float(retimer.origin + retimer.end_seconds))
            rest = sound.take(self._waiting_audio, retimer.origin, is_last=True)
            yield InputFrame(None, 0, audio=rest, ends_input=is_whole)

    def _retimer(self, config: Config) -> Retimer:
        """The output starts with the video, or with the audio if that comes first."""
        origin = start = self._seconds(self._first.pts)
        if self._audio and self._audio.start_time is not None and not self._span.skip:
            audio = self._audio.start_time * (_fraction(self._audio.time_base) or Fraction(0))
            origin = min(start, max(audio, Fraction(0)))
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
            try:
                if next(self._decoded, None) is None:
                    return read == 0
            except InputError:  # Past the limit, damage does not matter.
                break
            if self._jumps.audio_seconds >= end_seconds:
                break
        return False

    def close(self) -> None:
        self._is_closed = True
        # A thread blocked on a silent file object is inside the container, and frees it later.
        if not self._is_reading:
            self._container.close()
            self._decoded = iter(())


def _fraction(value: Any) -> Fraction | None:
    return Fraction(value.numerator, value.denominator) if value else None
