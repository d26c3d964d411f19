"""PyAV's frames on their way to the encoder: what the first one tells, and the staging of each."""

from __future__ import annotations

import copy
import logging
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import av

from vp9gpu._config import Config
from vp9gpu._frames.av_frames import hdr_of, is_rgb, samples_in, samples_of
from vp9gpu._frames.notices import LaterFrames
from vp9gpu._frames.samples import Samples
from vp9gpu._input import pixels
from vp9gpu._input.shape import Framing
from vp9gpu._media.colour import assumed_color_space
from vp9gpu._media.video import INTERLACED, InputFrame, VideoInfo, check_size
from vp9gpu._stages.staging import Staging

logger = logging.getLogger("vp9gpu")


class Decoded(NamedTuple):
    frame: av.VideoFrame
    framing: Framing


def described(
    name: str, info: VideoInfo, first: Decoded, *, alpha: bool, is_final: bool = True
) -> VideoInfo:
    """With the size and colours of that picture. Unless it `is_final`, filters are to come."""
    frame, framing = first
    check_size(name, frame.width, frame.height)
    if is_final and frame.interlaced_frame:
        logger.warning(INTERLACED, name)
    # Many formats have an alpha channel that is opaque, and not worth a notice.
    has_alpha = pixels.has_alpha(frame.format) if alpha else pixels.shows_through(frame)
    colours = pixels.Colours.of(frame)
    if colours.color_space == "unknown":
        # Players judge by the size, which cropping, turning and filters change.
        before = [(frame.width, frame.height), (info.width, info.height)][info.width > 0]
        assumed = assumed_color_space(*before, colours.color_range)
        if info.color_space != "unknown" and info.samples.kind != "rgb":
            colours = colours._replace(color_space=info.color_space)
        elif assumed != assumed_color_space(framing.width, framing.height, colours.color_range):
            colours = colours._replace(color_space=assumed)
    return replace(
        info,
        width=framing.width,
        height=framing.height,
        pixel_aspect=framing.pixel_aspect,
        has_alpha=has_alpha,
        samples=framing.samples(samples_in(frame.format.name)),
        hdr_metadata=pixels.hdr_metadata(frame),
        chroma_siting="center" if is_rgb(frame.format) else info.chroma_siting,
        **colours._asdict(),
    )


class Stager:
    """Converts pictures to the stream's colours, into pinned memory. It serves one thread."""

    def __init__(
        self, staging: Staging, first: Decoded, info: VideoInfo, config: Config, *, alpha: bool
    ) -> None:
        self._staging, self._framing, self._alpha = staging, first.framing, alpha
        self._config, self._is_cosited = config, info.is_cosited
        self._new_converter = partial(pixels.StreamConverter, first.frame, info, config)
        self._converter = self._new_converter()
        self._later = LaterFrames(self._samples(first), hdr_of(first.frame, config), config)

    def for_another_thread(self) -> Stager:
        """The two give each notice once between them."""
        other = copy.copy(self)
        other.renew_converter()
        return other

    def renew_converter(self) -> None:
        self._converter = self._new_converter()

    def _samples(self, picture: Decoded) -> Samples:
        return picture.framing.samples(samples_of(picture.frame, self._config))

    def stage(self, item: InputFrame) -> InputFrame:
        if item.picture is None:
            return item
        frame, framing = item.picture
        picture, alpha = self._converter.convert(frame, self._alpha)
        self._later.check(self._samples(item.picture), picture.layout.hdr)
        first, shape = self._framing, framing.shape_against(self._framing)
        if (framing.width, framing.height, shape) != (first.width, first.height, 1):
            self._later.note_fitted("sizes")
        if self._converter.has_recoloured:
            self._later.note_fitted("colour tags")
        place = {"shape": shape, "is_cosited": self._is_cosited}
        return item._replace(
            picture=pixels.stage(self._staging, framing.picture(picture), **place),
            alpha=None if alpha is None else framing.plane(alpha),
        )
