"""Estimates the bytes of a file that are not VP9, without any packets."""

from __future__ import annotations

import tempfile
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING

from vp9gpu._media.video import InputFrame, VideoInfo
from vp9gpu._output.sinks import Sink

if TYPE_CHECKING:
    from vp9gpu._output.tracks import Tracks

_HEADER_BYTES = {"ivf": 32, "webm": 450, "mkv": 500, "mp4": 800}
_PACKET_BYTES = {"ivf": 12, "webm": 7, "mkv": 7, "mp4": 12}


class OverheadSink(Sink):
    """Writes the audio alone to a temporary file, as the container would hold it."""

    def __init__(self, container: str, info: VideoInfo) -> None:
        self._kind = container
        self.bytes = _HEADER_BYTES[container]
        self._stack = ExitStack()
        self._tracks: Tracks | None = None
        self._errors: tuple[type[Exception], ...] = ()
        if info.audio:
            import av

            from vp9gpu._output.muxed import FORMATS
            from vp9gpu._output.tracks import Tracks

            self._errors = av.FFmpegError, OSError  # The real output will name them.
            with suppress(*self._errors):
                file = self._stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
                self._stack.callback(lambda: self._count(file.seek(0, 2)))
                muxer = self._stack.enter_context(av.open(file, "w", FORMATS[container]))
                self._tracks = Tracks(muxer, info, FORMATS[container])
                self._stack.callback(self._tracks.finish)

    def _count(self, size: int) -> None:
        self.bytes += size

    def note(self, frame: InputFrame) -> None:
        if frame.picture is not None:
            self._count(_PACKET_BYTES[self._kind])
        if self._tracks:
            with suppress(*self._errors):
                self._tracks.add(frame.audio)
                self._tracks.write()

    def write(self, data: bytes, pts: int, is_keyframe: bool, alpha: bytes | None) -> None:
        """A first pass has no packets."""

    def close(self) -> None:
        with suppress(*self._errors):
            self._stack.close()
