"""An image sequence. Each file is decoded by itself, so they may differ in format and size."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from contextlib import closing
from fractions import Fraction

import av

from vp9gpu._config import Config
from vp9gpu._errors import InputError
from vp9gpu._input import pictures
from vp9gpu._input.demuxer import DECODER_OPTIONS, open_container
from vp9gpu._input.edits import Edits
from vp9gpu._input.pictures import Decoded, Stager
from vp9gpu._input.readahead import read_ahead
from vp9gpu._input.shape import Crop, Framing
from vp9gpu._media.files import reason
from vp9gpu._media.image_files import ImageFiles
from vp9gpu._media.paths import shown
from vp9gpu._media.video import InputFrame, Span, VideoInfo, frame_ticks, nearest
from vp9gpu._stages.staging import Staging

_THREADS = 4


class ImageSource:
    def __init__(self, files: ImageFiles, span: Span, edits: Edits, *, alpha: bool) -> None:
        self._files = files
        span = edits.in_frames(files.name, span, None, len(files.paths))
        self._paths = files.paths[span.skip : span.limit]
        if not self._paths:
            raise span.nothing_left(files.name, len(files.paths))
        self._first = _decode(self._paths[0])
        count = len(self._paths)
        info = VideoInfo(
            kind="images",
            width=0,
            height=0,
            frames=count,
            most_frames=count,
            chroma_siting="center",
        )
        self.info = pictures.described(
            files.name, info, self._first, alpha=alpha, is_final=not edits.filters
        )
        self._want_alpha = alpha and self.info.has_alpha

    def _frame(self, index: int, config: Config) -> InputFrame:
        return InputFrame(_decode(self._paths[index]), nearest(index, frame_ticks(config)))

    def decoded(self, config: Config) -> Iterator[InputFrame]:
        return (self._frame(index, config) for index in range(len(self._paths)))

    def frames(self, staging: Staging, config: Config) -> Generator[InputFrame | None, None, None]:
        stager = Stager(staging, self._first, self.info, config, alpha=self._want_alpha)
        stagers = [stager.for_another_thread() for _ in range(_THREADS)]

        def read(index: int) -> InputFrame:
            return stagers[index % _THREADS].stage(self._frame(index, config))

        return read_ahead(self._files, read, len(self._paths), threads=_THREADS)

    def close(self) -> None:
        """No file stays open."""


def _decode(path: str) -> Decoded:
    name = shown(path)
    try:
        with closing(open_container(f"file:{path}", {})) as container:
            for stream in container.streams.video:
                stream.codec_context.options = dict(DECODER_OPTIONS)
                stream.codec_context.thread_count = 1
                for frame in container.decode(stream):
                    return Decoded(frame, Framing(frame, Crop(), Fraction(1)))
    except av.FFmpegError as error:
        raise InputError(f"cannot read the image {name}: {reason(error)}") from error
    raise InputError(f"cannot read the image {name}: it holds no picture")
