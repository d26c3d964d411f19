"""PyAV's frames: views of their planes, and every conversion by FFmpeg's scaler."""

import sys
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vp9gpu._config import Config
from vp9gpu._errors import InputError
from vp9gpu._frames.layout import YUV_FORMATS, FrameLayout

# FFmpeg's pixel formats that the device reads as they are.
_FORMATS = {
    "yuv420p": "i420",
    "yuvj420p": "i420",
    "yuva420p": "i420",
    "nv12": "nv12",
    "rgb24": "rgb",
    "bgr24": "bgr",
    "rgba": "rgba",
    "rgb0": "rgba",
    "bgra": "bgra",
    "bgr0": "bgra",
    "gray": "grey",
}
# FFmpeg's AVColorRange; 0 is unspecified.
RANGES = {"limited": 1, "full": 2}
_RANGE_NAMES = {code: name for name, code in RANGES.items()}
#: The codes of ITU-T H.273 for the matrices that VP9 can state.
MATRIX_CODES = {"bt709": 1, "bt601": 5, "smpte170": 6, "smpte240": 7, "bt2020": 9}
# What the scaler converts, by those codes. Those that differ only in name count as one.
_MATRICES = {1: "ITU709", 5: "ITU601", 6: "ITU601", 7: "SMPTE240M", 9: "BT2020"}
_PRIMARIES = {code: code for code in (1, 4, 5, 6, 8, 9, 11, 12, 22)} | {7: 6}
_TRANSFERS = {code: code for code in (1, 4, 5, 7, 8, 13, 16, 18)} | dict.fromkeys((6, 14, 15), 1)


class Tags(NamedTuple):
    """What YUV samples mean. The numbers are codes of ITU-T H.273, in which 2 is unknown."""

    matrix: int
    range: str
    primaries: int = 2
    transfer: int = 2


def is_av_frame(frame: object) -> bool:
    """A program that has not imported PyAV holds none of its frames."""
    return isinstance(frame, getattr(sys.modules.get("av"), "VideoFrame", ()))


def is_rgb(format: Any) -> bool:
    return bool(format.is_rgb or format.has_palette)


def view(plane: Any, shape: tuple[int, ...]) -> NDArray[np.uint8]:
    """FFmpeg pads its rows, and runs them backwards in a bottom-up picture."""
    strides = (plane.line_size, *((shape[2], 1) if len(shape) == 3 else (1,)))
    first_row = max(-plane.line_size, 0) * (shape[0] - 1)
    return np.ndarray(shape, np.uint8, np.frombuffer(plane, np.uint8), first_row, strides)


class Reformatter:
    """Gives the same samples on every processor. Keep it for frames that are alike."""

    def __init__(self) -> None:
        from av.video.reformatter import Interpolation, VideoReformatter

        self._reformatter = VideoReformatter()
        self._flags = Interpolation.BICUBIC | Interpolation.ACCURATE_RND | Interpolation.BITEXACT

    def reformat(
        self, frame: Any, format: str, own_range: str = "full", new_range: str = "full"
    ) -> Any:
        """Equal ranges leave the levels alone."""
        if frame.format.name.startswith("yaf32"):
            frame = _grey_in_bytes(frame)
        elif frame.format.name == "yuvj420p" and own_range == "limited":
            frame = _without_implied_range(frame)
        if format in ("yuv420p", "yuva420p") and (planar := _detour(frame)):
            frame = Reformatter().reformat(frame, planar)
        return self._reformatter.reformat(
            frame,
            format=format,
            interpolation=self._flags,
            src_color_range=RANGES[own_range],
            dst_color_range=RANGES[new_range],
        )

    def recolour(self, frame: Any, own: Tags, new: Tags) -> Any:
        """Planar 4:2:0 with the new tags. What either leaves unknown is not converted."""
        changes: dict[str, Any] = {}
        if _differ(_MATRICES, own.matrix, new.matrix):
            changes["dst_colorspace"] = _MATRICES[new.matrix]
        if _differ(_PRIMARIES, own.primaries, new.primaries):
            changes["dst_color_primaries"] = new.primaries
        if _differ(_TRANSFERS, own.transfer, new.transfer):
            changes["dst_color_trc"] = new.transfer
        if not changes and own.range == new.range:
            return frame
        from av.video.reformatter import Interpolation

        if frame.format.name == "yuvj420p":
            frame = _without_implied_range(frame)
        # Another matrix is reached by way of RGB, where the scaler's short cuts darken the picture.
        full_chroma = Interpolation.FULL_CHR_H_INT | Interpolation.FULL_CHR_H_INP
        matrix = _MATRICES.get(own.matrix)
        changes = {"src_colorspace": matrix, "dst_colorspace": matrix} | changes
        return self._reformatter.reformat(
            frame,
            format="yuv420p",
            interpolation=self._flags | full_chroma,
            src_color_range=RANGES[own.range],
            dst_color_range=RANGES[new.range],
            **changes,
        )


def _differ(meanings: dict[int, Any], one: int, other: int) -> bool:
    return one in meanings and other in meanings and meanings[one] != meanings[other]


def refusal(frame: Any, cause: Exception) -> InputError:
    return InputError(f"pixel format {frame.format.name} cannot be converted: {cause}")


def _without_implied_range(frame: Any) -> Any:
    """A decoder may keep that format when the range changes, and the scaler would trust it."""
    copy = type(frame)(frame.width, frame.height, "yuv420p")
    copy.color_primaries, copy.color_trc = frame.color_primaries, frame.color_trc
    for target, plane in zip(copy.planes, frame.planes, strict=True):
        shape = (plane.height, plane.width)
        view(target, shape)[:] = view(plane, shape)
    return copy


def _grey_in_bytes(frame: Any) -> Any:
    """The scaler aborts the process on grey and alpha as 32-bit floats."""
    floats = view(frame.planes[0], (frame.height, frame.width * 8)).copy()
    floats = floats.view(">f4" if frame.format.is_big_endian else "<f4")
    grey = type(frame)(frame.width, frame.height, "ya8")
    view(grey.planes[0], floats.shape)[:] = np.rint(255 * np.nan_to_num(floats).clip(0, 1))
    return grey


def _detour(frame: Any) -> str | None:
    """The scaler's shortcuts to 4:2:0 leave the last chroma row or column of these unwritten."""
    name = frame.format.name
    if name in ("yuyv422", "uyvy422") and frame.height % 2:
        return "yuv422p"
    return "yuv444p" if name in ("nv24", "nv42") and frame.width % 2 else None


def av_planes(
    frame: Any, format: str | None, config: Config
) -> tuple[str, tuple[NDArray[np.uint8], ...]]:
    """The frame's format and planes. A frame knows its own, so `format` only asks for "alpha"."""
    if (frame.width, frame.height) != (config.width, config.height):
        raise InputError(
            f"the frame is {frame.width}x{frame.height}, "
            f"but the stream is {config.width}x{config.height}"
        )
    from av import FFmpegError

    try:
        if format == "alpha":
            return format, (_alpha(frame),)
        frame = _readable(frame, config)
    except FFmpegError as error:
        raise refusal(frame, error) from error
    layout = FrameLayout(_FORMATS[frame.format.name], frame.width, frame.height)
    pairs = zip(frame.planes, layout.plane_shapes, strict=False)
    return layout.format, tuple(view(plane, shape) for plane, shape in pairs)


def _readable(frame: Any, config: Config) -> Any:
    """The frame, converted by FFmpeg if its format is unusual or its tags are not the stream's."""
    name = frame.format.name
    if is_rgb(frame.format):
        return frame if name in _FORMATS else Reformatter().reformat(frame, "rgba")
    wanted = config.color_range
    is_full = name.startswith(("yuvj", "gray", "ya", "mono"))
    own = _RANGE_NAMES.get(frame.color_range, "full" if is_full else wanted)
    if name == "gray" and own == "full":
        return frame
    matrix = MATRIX_CODES.get(config.color_space, 2)
    if _differ(_MATRICES, frame.colorspace, matrix):
        planar = Reformatter().reformat(frame, "yuv420p", own, own)
        return Reformatter().recolour(planar, Tags(frame.colorspace, own), Tags(matrix, wanted))
    if _FORMATS.get(name) in YUV_FORMATS and own == wanted:
        return frame
    return Reformatter().reformat(frame, "yuv420p", own, wanted)


def _alpha(frame: Any) -> NDArray[np.uint8]:
    shape = (frame.height, frame.width)
    if frame.format.name in ("yuva420p", "yuva422p", "yuva444p"):
        return view(frame.planes[3], shape)
    if frame.format.name not in ("rgba", "bgra"):
        frame = Reformatter().reformat(frame, "rgba")
    return view(frame.planes[0], (*shape, 4))[..., 3]
