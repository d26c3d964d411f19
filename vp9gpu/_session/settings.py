"""Completing the caller's settings from what the input says and the container can hold."""

import dataclasses
import difflib
import logging
from collections.abc import Mapping
from fractions import Fraction
from typing import Any, cast

from vp9gpu._config import Config, asks_for_lossless, note_unused
from vp9gpu._errors import ConfigError
from vp9gpu._frames.samples import HLG, PQ
from vp9gpu._media.colour import assumed_color_space
from vp9gpu._media.video import VideoInfo, frame_ticks, settled_rate
from vp9gpu._modes import AUTO
from vp9gpu._session.formats import checked_format, settled_format
from vp9gpu._vp9.levels import LEVELS

#: Frames in flight. A live stream's are flushed whenever its input pauses.
LIVE_MAX_DELAY = 12
UNAWAITED_MAX_DELAY = 24  # live, where nobody can be waiting: more frames share each call
LOOKAHEAD_MAX_DELAY = 64
FROM_INPUT = ("width", "height", "fps", "color_space", "color_range")

logger = logging.getLogger("vp9gpu")


class Settings:
    """Keywords of `Config`, checked before any file or device is touched."""

    def __init__(self, keywords: Mapping[str, Any], *, alpha: bool = False) -> None:
        known = [field.name for field in dataclasses.fields(Config)]
        for name in keywords:
            if name not in known:
                hint = "".join(f"; try {n}" for n in difflib.get_close_matches(name, known, 1))
                raise ConfigError(f"{name!r} is not a setting{hint}")
        self._given = {k: v for k, v in keywords.items() if v is not None or k not in FROM_INPUT}
        # Until the input is known, its size and rate are those that every level allows.
        defaults: dict[str, Any] = {"width": 1, "height": 1, "fps": 1}
        # The mode decides what a speed means, so it is settled first, as for a file.
        checked = Config(**{**defaults, **self._given, "speed": Config.speed})
        self._names_mode = checked.lookahead is not None
        is_default = self._given.get("lookahead") in (None, AUTO)
        self.lookahead = AUTO if is_default else checked.lookahead
        """The default's length waits for the size."""
        self.base = dataclasses.replace(
            checked,
            lookahead=cast(Any, self.lookahead),
            speed=self._given.get("speed", Config.speed),
            lossless=checked.lossless if "lossless" in self._given else _is_lossless(checked),
        )
        self._alpha = alpha
        self.base = checked_format(self.base, self._given, alpha=alpha)
        note_unused(self.base, self._given)
        if checked.crf is not None and self._given.get("cq_level", checked.crf) != checked.crf:
            logger.warning("cq_level is ignored, as crf sets the quality")
        self.width = self.base.width if "width" in self._given else None
        self.height = self.base.height if "height" in self._given else None
        self.has_fps = "fps" in self._given
        self.top_height: int | None = None
        """A ladder sets it, and it outranks the width and the height."""

    def is_given(self, name: str) -> bool:
        return name in self._given

    def complete(
        self,
        name: str,
        info: VideoInfo,
        container: str,
        *,
        is_awaited: bool,
        is_filtered: bool = False,
    ) -> tuple[Config, VideoInfo]:
        """The encoder's configuration, and the description of the output.

        `is_awaited` tells whether anybody can be waiting for a packet. If the input `is_filtered`,
        the caller's frame rate has gone into the filters.
        """
        base, info = settled_format(name, info, self.base, self._given, alpha=self._alpha)
        if container == "ivf" and info.color_transfer in (PQ, HLG):
            logger.warning("IVF cannot state that %s is HDR; WebM and MP4 can", name)
        is_live = not base.lookahead or (is_awaited and not self._names_mode)
        live_delay = LIVE_MAX_DELAY if is_awaited else UNAWAITED_MAX_DELAY
        max_delay = live_delay if is_live else LOOKAHEAD_MAX_DELAY
        fps = settled_rate(name, info, base.fps if self.has_fps and not is_filtered else None)
        width, height, aspect = self._size(name, info, container)
        color_space, color_range = base.color_space, base.color_range
        if color_range == "full" and color_space == "unknown":
            color_space = "bt601"  # What browsers assume; without it they ignore the range.
        is_rescaled = self.top_height or (width, height) != (info.width, info.height)
        if color_space == "unknown" and "color_space" not in self._given and is_rescaled:
            color_space = assumed_color_space(info.width, info.height, color_range)
        # Players misjudge an IVF's rate and duration unless one tick is one frame.
        counts_frames = container == "ivf" and info.is_evenly_timed
        config = dataclasses.replace(
            base,
            width=width,
            height=height,
            fps=fps,
            timebase=base.timebase or (None if counts_frames else info.timebase),
            color_space=color_space,
            lookahead=0 if is_live else cast(Any, self.lookahead),
            max_delay=self._given.get("max_delay", max_delay),
        )
        if base.timebase and frame_ticks(config) < 1:
            raise ConfigError(
                f"timebase is {base.timebase}, but must be at most one frame, {1 / config.fps}"
            )
        return config, dataclasses.replace(info, width=width, height=height, pixel_aspect=aspect)

    def _size(self, name: str, info: VideoInfo, container: str) -> tuple[int, int, Fraction]:
        """The coded size and its pixel aspect. Any rescaling gives square pixels."""
        if self.top_height:
            return *rendition_size(info, min(self.top_height, info.height)), Fraction(1)
        shape = info.width * info.pixel_aspect / info.height
        width, height = self.width, self.height
        if width and not height:
            height = info.height if width == info.width else _even(width / shape)
        elif height and not width:
            width = info.width if height == info.height else _even(height * shape)
        if width and height and (width, height) != (info.width, info.height):
            return width, height, Fraction(1)
        aspect = info.pixel_aspect
        if aspect == 1 or container == "mp4":
            return info.width, info.height, aspect
        stated = f"{name} has a pixel aspect of {aspect.numerator}:{aspect.denominator}"
        if width or container == "ivf" or self.base.lossless:
            logger.warning("%s, which only MP4 output keeps", stated)
            return info.width, info.height, Fraction(1)
        if abs(info.width * (aspect - 1)) < 2:
            return info.width, info.height, Fraction(1)
        width = _even(info.height * shape)
        logger.warning("%s; scaling it to square pixels, %dx%d", stated, width, info.height)
        return width, info.height, Fraction(1)


def rendition_size(info: VideoInfo, height: int) -> tuple[int, int]:
    if height == info.height and info.pixel_aspect == 1:
        return info.width, height
    return _even(height * info.width * info.pixel_aspect / info.height), height


def _is_lossless(config: Config) -> bool:
    """As in vpxenc, a constant quality of 0 is, unless something else bounds the size."""
    is_bounded = config.min_q or config.level in LEVELS or config.target_size
    return asks_for_lossless(config) and not is_bounded


def _even(size: Fraction) -> int:
    return max(2 * round(size / 2), 2)
