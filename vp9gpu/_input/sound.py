"""Sound for frames that come without any, from a file or an array."""

from __future__ import annotations

import logging
import os
import tempfile
import weakref
from contextlib import closing
from fractions import Fraction
from typing import Any

import av
import numpy as np
from numpy.typing import NDArray

from vp9gpu._config import checked_integer
from vp9gpu._errors import ConfigError, InputError
from vp9gpu._frames.tensors import BFLOAT16, as_array
from vp9gpu._input.demuxer import Demuxer
from vp9gpu._media.files import InputFile, OutputFile

# As in a WAV file.
_LAYOUTS = {1: "mono", 2: "stereo", 4: "quad", 6: "5.1", 8: "7.1"}

logger = logging.getLogger("vp9gpu")


class Sound:
    """A file's main audio stream, with times that count from its start."""

    def __init__(self, path: str | os.PathLike[str], output: OutputFile) -> None:
        with closing(InputFile(path)) as file:  # FFmpeg opens a regular file for itself.
            self._name = file.name
            if file.is_stream:
                raise InputError(f"audio is {file.name}, but must be a regular file")
            output.refuse_to_overwrite(file)
            output.refuse_to_overwrite_parts(file)
            try:
                demuxer = Demuxer(file)
            except InputError as error:
                raise InputError(f"{file.name} is not audio that FFmpeg can read") from error
        self._container = demuxer.container
        stream = self._container.streams.best("audio")
        if not isinstance(stream, av.AudioStream) or stream.codec_context is None:
            self.close()
            raise InputError(f"{file.name} holds no audio that PyAV can read")
        self.stream = stream
        self._origin = stream.start_time or 0
        self._packets = (each for each in demuxer.packets() if each.stream_index == stream.index)
        self._seconds = -1.0

    def until(self, seconds: float) -> list[av.Packet[av.AudioStream]]:
        """The next packets, up to the first that starts after that time."""
        taken = []
        try:
            while self._seconds < seconds and (packet := next(self._packets, None)) is not None:
                if packet.pts is not None:
                    packet.pts = packet.dts = packet.pts - self._origin
                    self._seconds = packet.pts * float(packet.time_base)
                taken.append(packet)
        except (av.FFmpegError, EOFError):
            logger.warning("the audio of %s breaks off after %.1f s", self._name, self._seconds)
        return taken

    def close(self) -> None:
        self._container.close()


def open_sound(audio: Any, sample_rate: object, output: OutputFile) -> Sound:
    if isinstance(audio, str | os.PathLike):
        if sample_rate is not None:
            raise ConfigError(f"sample_rate is {sample_rate!r}, but must be left out for a file")
        return Sound(audio, output)
    samples = _interleaved(audio)
    rate = checked_integer("sample_rate", sample_rate, 1000, 768_000)
    layout = _LAYOUTS[samples.shape[1]]
    frame = av.AudioFrame.from_ndarray(samples.reshape(1, -1), "flt", layout)
    frame.sample_rate, frame.time_base, frame.pts = rate, Fraction(1, rate), 0
    # An open file outlasts its name, except on Windows, where it can be removed only once closed.
    folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
    with folder:
        path = os.path.join(folder.name, "sound.wav")
        with av.open(f"file:{path}", "w", "wav") as wav:
            stream = wav.add_stream("pcm_f32le", rate, layout=layout)
            wav.mux([*stream.encode(frame), *stream.encode(None)])
        sound = Sound(path, output)
    weakref.finalize(sound, folder.cleanup)
    return sound


def _interleaved(audio: object) -> NDArray[np.float32]:
    """With a column for each channel, which the shorter axis counts."""
    array = as_array(audio, "audio")
    if array.dtype == BFLOAT16:
        array = (array.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    elif array.dtype == np.int16:
        array = array / np.float32(2**15)
    elif array.dtype.kind != "f":
        found = f"dtype {array.dtype}" if array.ndim else f"type {type(audio).__name__}"
        raise InputError(f"audio has {found}, but must be a path, int16, or floats from -1 to 1")
    rows = np.atleast_2d(array)
    if rows.ndim != 2 or min(rows.shape) not in _LAYOUTS:
        raise InputError(
            f"audio has shape {array.shape}, but must be (samples,), (channels, samples) or "
            "(samples, channels), with 1, 2, 4, 6 or 8 channels"
        )
    if not (np.abs(rows) <= 1).all():
        logger.warning("audio has samples outside -1 to 1, which are clipped")
        rows = np.nan_to_num(rows).clip(-1, 1)
    return np.ascontiguousarray(rows.T if len(rows) < rows.shape[1] else rows, np.float32)
