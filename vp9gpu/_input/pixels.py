"""PyAV's frames as the arrays that the device takes."""

from typing import Any, cast

import av
import numpy as np
from av.video.reformatter import ColorRange
from numpy.typing import NDArray

from vp9gpu._frames.av_frames import RANGES, Reformatter, is_rgb, view
from vp9gpu._frames.layout import FrameLayout
from vp9gpu._input.y4m import Planar
from vp9gpu._media.colour import RGB_COLOR_SPACE, color_space_name
from vp9gpu._media.video import UNSPECIFIED, VideoInfo
from vp9gpu._stages.staging import Staged, Staging

Plane = NDArray[np.uint8]
Picture = Plane | tuple[Plane, ...]


def stage(staging: Staging, picture: Picture) -> Staged:
    """Copies a picture of any size into pinned memory. The device scales it if need be."""
    if isinstance(picture, tuple):
        format, planes = "i420", picture
    else:
        format, planes = "rgb" if picture.shape[2] == 3 else "rgba", (picture,)
    height, width = planes[0].shape[:2]
    staged = staging.acquire(FrameLayout(format, width, height))
    for target, plane in zip(staged.layout.planes(staged.data), planes, strict=True):
        np.copyto(target, plane)
    return staged


def colours(frame: av.VideoFrame) -> dict[str, Any]:
    """The colour fields of `VideoInfo`."""
    is_yuv = not is_rgb(frame.format)
    return {
        "color_space": color_space_name(frame.colorspace) if is_yuv else RGB_COLOR_SPACE,
        "color_range": "full" if is_yuv and frame.color_range == ColorRange.JPEG else "limited",
        "color_primaries": frame.color_primaries or UNSPECIFIED,
        "color_transfer": frame.color_trc or UNSPECIFIED,
    }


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


class Converter:
    """Leaves RGB to the device, and brings any other format to 8-bit 4:2:0 in its own range."""

    def __init__(self) -> None:
        self._reformatter = Reformatter()

    def convert(self, frame: av.VideoFrame, want_alpha: bool) -> tuple[Picture, Plane | None]:
        """Views of the picture, and of its alpha if that is wanted."""
        if is_rgb(frame.format):
            channels = 4 if want_alpha else 3
            frame = self._reformat(frame, "rgba" if want_alpha else "rgb24")
            pixels = view(frame.planes[0], (frame.height, frame.width, channels))
            return pixels, pixels[..., 3] if want_alpha else None
        if want_alpha or frame.format.name not in ("yuv420p", "yuvj420p"):
            frame = self._reformat(frame, "yuva420p" if want_alpha else "yuv420p")
        planes = tuple(view(plane, (plane.height, plane.width)) for plane in frame.planes)
        return planes[:3], planes[3] if want_alpha else None

    def _reformat(self, frame: av.VideoFrame, format: str) -> av.VideoFrame:
        if frame.format.name == format:
            return frame
        # The scaler takes all grey for full range.
        is_full = frame.color_range == ColorRange.JPEG or frame.format.name.startswith("gray")
        levels = "full" if is_full or is_rgb(frame.format) else "limited"
        return cast(av.VideoFrame, self._reformatter.reformat(frame, format, levels, levels))


class Orientation:
    """The quarter turns and mirroring that a frame's display matrix asks for."""

    def __init__(self, frame: av.VideoFrame) -> None:
        side_data: Any = frame.side_data.get("DISPLAYMATRIX")
        matrix = np.eye(3) if side_data is None else np.frombuffer(side_data, np.int32)
        # A sample at (x, y) is shown at (a x + c y, b x + d y).
        a, b, _, c, d = (int(term) for term in matrix.flat[:5])
        self.swaps_axes = abs(b) > abs(a)
        across, down = (c, b) if self.swaps_axes else (a, d)
        self._steps = (-1 if down < 0 else 1, -1 if across < 0 else 1)

    def plane(self, plane: Plane) -> Plane:
        turned = plane.swapaxes(0, 1) if self.swaps_axes else plane
        return turned[:: self._steps[0], :: self._steps[1]]

    def picture(self, picture: Picture) -> Picture:
        if isinstance(picture, tuple):
            return tuple(map(self.plane, picture))
        return self.plane(picture)
