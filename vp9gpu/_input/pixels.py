"""PyAV's frames as the arrays that the device takes."""

import struct
from dataclasses import replace
from typing import Any, NamedTuple, Self, cast

import av
import numpy as np
from av.video.reformatter import ColorRange
from numpy.typing import NDArray

from vp9gpu._config import Config
from vp9gpu._errors import InputError
from vp9gpu._frames import av_frames
from vp9gpu._frames.av_frames import RANGES, Reformatter, is_rgb, samples_in, view
from vp9gpu._frames.layout import Picture
from vp9gpu._frames.samples import BT709, Hdr
from vp9gpu._input.side_data import side_data_of
from vp9gpu._input.y4m import Planar
from vp9gpu._media.colour import RGB_COLOR_SPACE, assumed_color_space, color_space_name, matrix_code
from vp9gpu._media.video import UNSPECIFIED, HdrMetadata, VideoInfo
from vp9gpu._stages.staging import Staged, Staging

Plane = NDArray[Any]

_WITH_ALPHA = {"rgb24": "rgba", "yuv420p": "yuva420p"}
# FFmpeg's AVMasteringDisplayMetadata is ten ratios, and whether the first eight and the last two
# are known. Its AVContentLightMetadata is two numbers.
_MASTERING_DISPLAY = struct.Struct("22i")
_LIGHT_LEVELS = struct.Struct("2I")


def stage(staging: Staging, picture: Picture, **changes: Any) -> Staged:
    """Copies a picture of any size into pinned memory. `changes` are to its layout."""
    staged = staging.acquire(replace(picture.layout, **changes))
    for target, plane in zip(staged.layout.planes(staged.data), picture.arrays, strict=True):
        np.copyto(target, plane)
    return staged


class Colours(NamedTuple):
    """The colour fields of `VideoInfo`."""

    color_space: str
    color_range: str
    color_primaries: int
    color_transfer: int

    @classmethod
    def of(cls, frame: av.VideoFrame) -> Self:
        is_yuv = not is_rgb(frame.format)
        return cls(
            color_space_name(frame.colorspace) if is_yuv else RGB_COLOR_SPACE,
            "full" if is_yuv and frame.color_range == ColorRange.JPEG else "limited",
            frame.color_primaries or UNSPECIFIED,
            frame.color_trc or UNSPECIFIED,
        )


def colours(frame: av.VideoFrame) -> dict[str, Any]:
    return Colours.of(frame)._asdict()


def hdr_metadata(frame: av.VideoFrame) -> HdrMetadata:
    found, side_data = HdrMetadata(), side_data_of(frame)
    if (data := side_data.get("MASTERING_DISPLAY_METADATA")) is not None:
        *terms, has_primaries, has_luminance = _MASTERING_DISPLAY.unpack_from(data)
        ratios = tuple(a / (b or 1) for a, b in zip(terms[::2], terms[1::2], strict=True))
        found = HdrMetadata(ratios[:8] * bool(has_primaries), ratios[:7:-1] * bool(has_luminance))
    if (data := side_data.get("CONTENT_LIGHT_LEVEL")) is not None:
        found = found._replace(light_levels=_LIGHT_LEVELS.unpack_from(data))
    return found


def has_alpha(format: av.VideoFormat) -> bool:
    return format.has_palette or any(component.is_alpha for component in format.components)


def shows_through(frame: av.VideoFrame) -> bool:
    """Whether any pixel is less than opaque."""
    try:
        return has_alpha(frame.format) and bool(av_frames.alpha_of(frame).min() < 255)
    except av.FFmpegError as error:
        raise av_frames.refusal(frame, error) from error


def from_planar(data: Plane, planar: Planar, info: VideoInfo) -> av.VideoFrame:
    width, height = info.width, info.height
    if planar.order in ("yv12", "nv12"):
        luma, chroma = np.split(data.view(planar.dtype), [width * height])
        u_and_v = (
            np.split(chroma, 2)[::-1] if planar.order == "yv12" else [chroma[::2], chroma[1::2]]
        )
        data = np.concatenate([luma, *u_and_v]).view(np.uint8)
    try:
        frame = av.VideoFrame(width, height, planar.pixel_format)
    except ValueError:
        raise InputError(f"FFmpeg has no pixel format for {planar.samples}") from None
    frame.color_range = RANGES[info.color_range]
    start = 0
    for plane, (rows, row_bytes) in zip(frame.planes, planar.shapes(width, height), strict=True):
        end = start + rows * row_bytes
        view(plane, (rows, row_bytes))[:] = data[start:end].reshape(rows, row_bytes)
        start = end
    return frame


class Converter:
    """Brings a frame to a format that the device reads, with all that the stream can use of it."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._reformatter = Reformatter()

    def convert(self, frame: av.VideoFrame, want_alpha: bool) -> tuple[Picture, Plane | None]:
        """Views of the picture, and of its alpha if that is wanted."""
        try:
            return self._convert(frame, av_frames.hdr_of(frame, self._config), want_alpha)
        except av.FFmpegError as error:
            raise av_frames.refusal(frame, error) from error

    def _convert(
        self, frame: av.VideoFrame, hdr: Hdr | None, want_alpha: bool
    ) -> tuple[Picture, Plane | None]:
        format = av_frames.readable_format(frame, self._config)
        has_alpha = want_alpha and format in _WITH_ALPHA
        readable = self._reformat(frame, _WITH_ALPHA[format] if has_alpha else format)
        alpha = av_frames.alpha_of(readable if has_alpha else frame) if want_alpha else None
        if samples_in(format).is_yuv and not hdr:
            readable = self._recoloured(readable, frame)
        return av_frames.picture_of(readable, self._config, hdr), alpha

    def _reformat(self, frame: av.VideoFrame, format: str) -> av.VideoFrame:
        if frame.format.name == format or (frame.format.name, format) == ("yuvj420p", "yuv420p"):
            return frame
        # The scaler takes all grey for full range.
        is_full = frame.color_range == ColorRange.JPEG or frame.format.name.startswith("gray")
        levels = "full" if is_full or is_rgb(frame.format) else "limited"
        return cast(av.VideoFrame, self._reformatter.reformat(frame, format, levels, levels))

    def _recoloured(self, planar: av.VideoFrame, source: av.VideoFrame) -> av.VideoFrame:
        """Each frame keeps its own colours."""
        return planar


class StreamConverter(Converter):
    """Also converts to the stream's tags whatever differs from the input's `first` frame.

    What is as it was there stays, since the caller may have given it another label.
    """

    def __init__(self, first: av.VideoFrame, info: VideoInfo, config: Config) -> None:
        super().__init__(config)
        self._recolourer = Reformatter()
        hdr = av_frames.hdr_of(first, config)
        light = (BT709, BT709) if hdr else (info.color_primaries, info.color_transfer)
        self._tags = Colours(config.color_space, config.color_range, *light)
        self._first = self._tags if hdr or is_rgb(first.format) else Colours.of(first)
        self._matrix = _matrix(self._tags, config.width, config.height)
        self.has_recoloured = False

    def _recoloured(self, planar: av.VideoFrame, source: av.VideoFrame) -> av.VideoFrame:
        own, first, tags = Colours.of(source), self._first, self._tags
        if own == first:
            return planar
        has_new_matrix = own.color_space != first.color_space
        before = av_frames.Tags(
            _matrix(own, source.width, source.height) if has_new_matrix else self._matrix,
            tags.color_range if own.color_range == first.color_range else own.color_range,
            own.color_primaries,
            own.color_transfer,
        )
        after = av_frames.Tags(self._matrix, *tags[1:])
        result = cast(av.VideoFrame, self._recolourer.recolour(planar, before, after))
        self.has_recoloured |= result is not planar
        return result


def _matrix(colours: Colours, width: int, height: int) -> int:
    name = colours.color_space
    if matrix_code(name) == UNSPECIFIED:
        name = assumed_color_space(width, height, colours.color_range)
    return matrix_code(name)
