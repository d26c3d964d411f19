"""PyAV's frames as the arrays that the device takes."""

from typing import Any, NamedTuple, Self, cast

import av
import numpy as np
from av.video.reformatter import ColorRange
from numpy.typing import NDArray

from vp9gpu._config import Config
from vp9gpu._frames import av_frames
from vp9gpu._frames.av_frames import RANGES, Reformatter, is_rgb, view
from vp9gpu._frames.layout import FrameLayout
from vp9gpu._input.y4m import Planar
from vp9gpu._media.colour import RGB_COLOR_SPACE, assumed_color_space, color_space_name, matrix_code
from vp9gpu._media.video import UNSPECIFIED, VideoInfo
from vp9gpu._stages.staging import Staged, Staging

Plane = NDArray[np.uint8]
Picture = Plane | tuple[Plane, ...]


def stage(staging: Staging, picture: Picture, shape: float = 1) -> Staged:
    """Copies a picture of any size into pinned memory. The device scales it if need be."""
    if isinstance(picture, tuple):
        format, planes = "i420", picture
    else:
        format, planes = "rgb" if picture.shape[2] == 3 else "rgba", (picture,)
    height, width = planes[0].shape[:2]
    staged = staging.acquire(FrameLayout(format, width, height, shape))
    for target, plane in zip(staged.layout.planes(staged.data), planes, strict=True):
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


def has_alpha(format: av.VideoFormat) -> bool:
    return format.has_palette or any(component.is_alpha for component in format.components)


def shows_through(frame: av.VideoFrame) -> bool:
    """Whether any pixel is less than opaque."""
    _, alpha = Converter().convert(frame, has_alpha(frame.format))
    return alpha is not None and bool(alpha.min() < 255)


def from_planar(data: Plane, planar: Planar, info: VideoInfo) -> av.VideoFrame:
    width, height = info.width, info.height
    frame = av.VideoFrame(width, height, planar.pixel_format)
    frame.color_range = RANGES[info.color_range]
    start = 0
    for plane, (rows, row_bytes) in zip(frame.planes, planar.shapes(width, height), strict=True):
        end = start + rows * row_bytes
        view(plane, (rows, row_bytes))[:] = data[start:end].reshape(rows, row_bytes)
        start = end
    return frame


def from_layout(data: Plane, layout: FrameLayout, info: VideoInfo) -> av.VideoFrame:
    """Of I420, YV12 or NV12."""
    luma, chroma = np.split(data, [layout.width * layout.height])
    if layout.format == "yv12":
        data = np.concatenate([luma, *np.split(chroma, 2)[::-1]])
    elif layout.format == "nv12":
        data = np.concatenate([luma, chroma[::2], chroma[1::2]])
    return from_planar(data, Planar(), info)


class Converter:
    """Leaves RGB to the device, and brings any other format to 8-bit 4:2:0."""

    def __init__(self) -> None:
        self._reformatter = Reformatter()

    def convert(self, frame: av.VideoFrame, want_alpha: bool) -> tuple[Picture, Plane | None]:
        """Views of the picture, and of its alpha if that is wanted."""
        try:
            return self._convert(frame, want_alpha)
        except av.FFmpegError as error:
            raise av_frames.refusal(frame, error) from error

    def _convert(self, frame: av.VideoFrame, want_alpha: bool) -> tuple[Picture, Plane | None]:
        if is_rgb(frame.format):
            channels = 4 if want_alpha else 3
            frame = self._reformat(frame, "rgba" if want_alpha else "rgb24")
            pixels = view(frame.planes[0], (frame.height, frame.width, channels))
            return pixels, pixels[..., 3] if want_alpha else None
        planar = frame
        if want_alpha or frame.format.name not in ("yuv420p", "yuvj420p"):
            planar = self._reformat(frame, "yuva420p" if want_alpha else "yuv420p")
        alpha = _views(planar)[3] if want_alpha else None
        return _views(self._recoloured(planar, frame))[:3], alpha

    def _reformat(self, frame: av.VideoFrame, format: str) -> av.VideoFrame:
        if frame.format.name == format:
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

    def __init__(self, first: Colours | None, info: VideoInfo, config: Config) -> None:
        """`first` is `None` if that frame was RGB."""
        super().__init__()
        self._recolourer = Reformatter()
        self._tags = Colours(
            config.color_space, config.color_range, info.color_primaries, info.color_transfer
        )
        self._first = first or self._tags
        self._matrix = _matrix(self._tags, config.width, config.height)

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
        return cast(av.VideoFrame, self._recolourer.recolour(planar, before, after))


def _matrix(colours: Colours, width: int, height: int) -> int:
    name = colours.color_space
    if matrix_code(name) == UNSPECIFIED:
        name = assumed_color_space(width, height, colours.color_range)
    return matrix_code(name)


def _views(frame: av.VideoFrame) -> tuple[Plane, ...]:
    return tuple(view(plane, (plane.height, plane.width)) for plane in frame.planes)
