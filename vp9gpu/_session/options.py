"""What the caller asks of one input, checked, and that input opened accordingly."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from vp9gpu._config import Config
from vp9gpu._errors import ConfigError
from vp9gpu._input.sources import check_raw_format, open_source
from vp9gpu._media.files import InputFile, OutputFile
from vp9gpu._media.video import Source, Span, VideoInfo
from vp9gpu._output.sinks import choose_container
from vp9gpu._session.settings import Settings

logger = logging.getLogger("vp9gpu")


@dataclass(frozen=True)
class Opened:
    """An open input, and the stream that it becomes."""

    video: Source
    config: Config
    info: VideoInfo
    alpha: bool
    most_frames: int | None


class Options:
    """The keywords of `encode` that describe the job. Nothing is opened to check them."""

    def __init__(
        self,
        *,
        container: str | None = None,
        raw_format: str | None = None,
        skip: int = 0,
        limit: int | None = None,
        audio: bool = True,
        alpha: bool = False,
        **settings: Any,
    ) -> None:
        self.settings = Settings(settings)
        self.span = _checked_span(skip, limit)
        check_raw_format(raw_format)
        self._container = container
        self._alpha = bool(alpha)
        self._raw_format = raw_format
        self._audio = bool(audio)

    def container_for(self, output: OutputFile) -> str:
        return choose_container(output, self._container, alpha=self._alpha)

    @contextmanager
    def open(
        self,
        file: InputFile,
        container: str,
        part: Span | None = None,
        decoder: Callable[..., Source] | None = None,
    ) -> Iterator[Opened]:
        """The whole job, or a `part` of its frames without their audio."""
        wanted, span = self.settings, part or self.span
        video = open_source(
            file,
            span,
            raw_format=self._raw_format,
            width=wanted.width,
            height=wanted.height,
            audio=self._audio and part is None and container != "ivf",
            alpha=self._alpha,
            retime=wanted.has_fps,
            unnamed=None if part else () if self._audio else ("audio",),
            decoder=decoder,
        )
        try:
            if self._alpha and not video.info.has_alpha:
                logger.warning("%s has no transparency to keep", file.name)
            elif video.info.has_alpha and not self._alpha:
                logger.warning("%s has an alpha channel, which is kept only on request", file.name)
            config, info = wanted.complete(
                file.name, video.info, container, is_awaited=file.is_stream
            )
            alpha = self._alpha and info.has_alpha
            yield Opened(video, config, info, alpha, info.most_frames or span.length)
            video.close()
        except BaseException:  # Unlike `finally`, this also follows an interrupt in `close`.
            video.close()
            raise


def _checked_span(skip: object, limit: object) -> Span:
    if not isinstance(skip, Integral) or int(skip) < 0:
        raise ConfigError(f"skip is {skip!r}, but must be an integer from 0")
    if limit is None:
        return Span(int(skip))
    if not isinstance(limit, Integral) or int(limit) <= int(skip):
        raise ConfigError(
            f"limit is {limit!r}, but must be an integer above {skip}, as it counts skipped frames"
        )
    return Span(int(skip), int(limit))
