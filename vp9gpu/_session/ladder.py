"""One input as several renditions, whose key frames lie at the same times."""

import logging
import math
import os
import threading
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from numbers import Integral
from pathlib import PurePath
from typing import TypeGuard

from vp9gpu._config import MAX_SIZE, Config
from vp9gpu._errors import ConfigError, Error
from vp9gpu._media.files import File
from vp9gpu._media.video import VideoInfo
from vp9gpu._output.segment_files import SEGMENTED, SegmentFiles
from vp9gpu._packet import Packet
from vp9gpu._session.options import Opened, Options
from vp9gpu._session.session import Session, run_side_by_side
from vp9gpu._session.settings import Settings, rendition_size
from vp9gpu._session.summary import Summary
from vp9gpu._threads import import_whole

_SEGMENT_SECONDS = 4

logger = logging.getLogger("vp9gpu")


def is_manifest(file: File) -> TypeGuard[str | os.PathLike[str]]:
    return isinstance(file, str | os.PathLike) and PurePath(file).suffix.lower() in SEGMENTED


class Ladder:
    """Without `heights`, it has one rendition, of the size that the settings give."""

    def __init__(self, heights: object, destination: File, options: Options) -> None:
        if not is_manifest(destination):
            raise ConfigError("ladder needs an output whose name ends in .mpd or .m3u8")
        self.files = SegmentFiles(destination)
        self._settings = settings = options.settings
        self._heights = [] if heights is None else _checked_heights(heights)
        settings.top_height = self._heights[0] if self._heights else None
        options.check_for_segments(self.files)
        _check_settings(settings)

    def configs(self, name: str, opened: Opened) -> list[Config]:
        """From the largest down. `opened` has the size of that one."""
        settings, top, source = self._settings, opened.config, opened.video.info
        if self._heights and (settings.width or settings.height) and not source.is_raw:
            raise ConfigError(
                "ladder gives the sizes, so a width or a height is only for raw video"
            )
        if too_high := [str(each) for each in self._heights if each > source.height]:
            logger.warning(
                "%s is %d high, so that takes the place of %s in the ladder",
                *(name, source.height, ", ".join(too_high)),
            )
        distance = top.keyframe_max_distance or 1
        if not settings.is_given("keyframe_max_distance"):
            distance = max(round(_SEGMENT_SECONDS * top.fps), 1)
        top = replace(top, keyframe_min_distance=distance, keyframe_max_distance=distance)
        return [top, *(_below(top, source, each) for each in self._heights if each < top.height)]

    def run(
        self,
        opened: Opened,
        configs: list[Config],
        on_packet: Callable[[Packet], None] | None,
        stop: threading.Event | None,
    ) -> Summary:
        """`on_packet` and the summary are the top rendition's."""
        import_whole("vp9gpu._output.segmented")
        from vp9gpu._output.segmented import SegmentedOutput

        output = SegmentedOutput(self.files, configs, opened.info)
        try:
            with ExitStack() as stack:
                sessions: list[Session] = []
                for config, sink in zip(configs, output.renditions, strict=True):
                    listener = None if sessions else on_packet
                    session = Session(
                        config, sink, opened.most_frames, alpha=False, on_packet=listener
                    )
                    sessions.append(stack.enter_context(session))
                frames = opened.video.frames(sessions[0].encoder, configs[0])
                summaries = run_side_by_side(sessions, stack.enter_context(closing(frames)), stop)
            output.close()
        except BaseException:
            with suppress(Error):  # The first failure names the cause.
                output.close()
            raise
        return replace(summaries[0], renditions=tuple(summaries))


def _below(top: Config, source: VideoInfo, height: int) -> Config:
    """A bitrate that is given falls with the area as the default does."""
    share = height / top.height
    kbps = top.bitrate_kbps and max(top.bitrate_kbps * share * math.sqrt(share), 1)
    width, _ = rendition_size(source, height)
    return replace(top, width=width, height=height, bitrate_kbps=kbps, reconstruction=False)


def _checked_heights(heights: object) -> list[int]:
    given = list(heights) if isinstance(heights, Iterable) else []
    if not given or not all(isinstance(h, Integral) and 1 <= int(h) <= MAX_SIZE for h in given):
        raise ConfigError(
            f"ladder is {heights!r}, but must be heights from 1 to {MAX_SIZE}, such as [720, 360]"
        )
    return sorted(set(map(int, given)), reverse=True)


def _check_settings(settings: Settings) -> None:
    base = settings.base
    if base.passes == 2:
        name = "target_size" if base.target_size else "passes"
        raise ConfigError(f"{name} is {getattr(base, name)}, but must be left out of a ladder")
    if base.keyframe_max_distance is None:
        raise ConfigError("a ladder needs key frames, since each segment starts with one")
    if base.keyframe_min_distance not in (0, base.keyframe_max_distance):
        logger.warning(
            "keyframe_min_distance is ignored, as a ladder's key frames are evenly spaced"
        )
