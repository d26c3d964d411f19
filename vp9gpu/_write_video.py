"""`write_video`: a program's frames, and sound for them, to a file in one call."""

import dataclasses
import logging
import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from vp9gpu._config import Config, pixel_format_of, tick_of
from vp9gpu._errors import ConfigError, InputError
from vp9gpu._frames.arrays import size_of
from vp9gpu._frames.cuda_floats import is_cuda_video, rounded_frames
from vp9gpu._frames.tensors import as_array
from vp9gpu._media.files import File
from vp9gpu._media.video import AudioSettings, InputFrame, VideoInfo
from vp9gpu._session.options import audio_settings
from vp9gpu._session.summary import Summary
from vp9gpu._threads import import_whole
from vp9gpu._writer import Writer

if TYPE_CHECKING:
    from vp9gpu._input.sound import Sound

logger = logging.getLogger("vp9gpu")


def write_video(
    destination: File,
    frames: Any,
    *,
    audio: Any = None,
    sample_rate: int | None = None,
    audio_bitrate: float | str | None = None,
    audio_channels: int | None = None,
    **settings: Any,
) -> Summary:
    """Writes a 4-D array or tensor, or any iterable of frames, to a path or a binary file object.

    `settings` are the keywords of `Writer`, such as `fps` and `crf`, but `width` and `height`
    rescale. With only one of them, the other keeps the shape.

    Args:
        audio: A path, or an array of int16 or of floats from -1 to 1. It ends with the video.
        sample_rate: That array's samples a second.
        audio_bitrate: In kbit/s, or such as "96k".
        audio_channels: 1, 2, 6 or 8.
    """
    frames = _iterable(frames, settings.get("format"))
    wanted = audio_settings(audio_bitrate, audio_channels)
    with _ClipWriter(destination, **settings) as writer:
        if audio is not None:
            writer.add_sound(audio, sample_rate, wanted)
        elif sample_rate is not None:
            raise ConfigError(f"sample_rate is {sample_rate!r}, but must be left out without audio")
        if is_cuda_video(frames) and writer.rounds_floats:
            frames = rounded_frames(frames)
        for frame in frames:
            writer.write(frame)
        if writer.is_empty:
            raise InputError("frames is empty, but must hold a frame")
    if writer.sound:  # After an interrupt the writer's thread may still need it.
        writer.sound.close()
    assert writer.summary
    return writer.summary


def _iterable(frames: Any, format: object) -> Iterable[object]:
    """A tensor on a device stays there, until its frames are written."""
    if isinstance(frames, str | bytes | os.PathLike):
        raise InputError(
            f"frames is a {type(frames).__name__}, but must be an array or an iterable of frames; "
            "vp9gpu.encode reads files"
        )
    if not isinstance(frames, Iterable) and not hasattr(frames, "__getitem__"):
        frames = as_array(frames, "frames")
    shape = getattr(frames, "shape", None)
    # Without a format, one picture would pass for a video of its rows or its channels.
    if shape is not None and len(shape) != 4 and not (format and len(shape) in (2, 3)):
        raise InputError(
            f"frames has shape {tuple(shape)}, but must be (count, height, width, channels) or "
            "(count, channels, height, width), or have a format such as 'grey'"
        )
    result: Iterable[object] = frames
    return result


class _ClipWriter(Writer):
    """It rescales its frames to the size of its settings, and can have sound."""

    sound: "Sound | None" = None

    @property
    def is_empty(self) -> bool:
        return self._worker is None

    @property
    def rounds_floats(self) -> bool:
        """Whether the nearest bytes are sure to give the same file."""
        base = self._settings.base
        is_plain = not (self._format or base.lossless or base.input_transfer)
        return is_plain and pixel_format_of(base).bit_depth == 8

    def add_sound(self, audio: object, sample_rate: object, wanted: AudioSettings) -> None:
        self._audio_settings = wanted
        if self._container == "ivf":
            logger.warning("leaving the audio out, as IVF holds none")
        else:
            module = import_whole("vp9gpu._input.sound")
            self.sound = module.open_sound(audio, sample_rate, self._output)

    def _size(self, frame: object, format: str | None) -> tuple[int, int]:
        return size_of(frame, format, self._channels_first) or super()._size(frame, format)

    def _describe(self, frame: object, format: str | None) -> VideoInfo:
        info = super()._describe(frame, format)
        if self.sound is None:
            return info
        fps = self._settings.base.fps if self._settings.has_fps else info.fps  # It retimes nothing.
        return dataclasses.replace(
            info, audio=self.sound.stream, audio_settings=self._audio_settings, fps=fps
        )

    def _with_sound(self, frame: InputFrame, config: Config) -> InputFrame:
        if self.sound is None:
            return frame
        end = frame.pts * tick_of(config) + 1 / config.fps
        return frame._replace(audio=self.sound.until(float(end)))
