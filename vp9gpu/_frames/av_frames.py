"""PyAV's frames: views of their planes, and every conversion by FFmpeg's scaler."""

import functools
import re
import sys
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vp9gpu._config import Config
from vp9gpu._errors import InputError
from vp9gpu._frames.layout import UINT8, UINT16, FrameLayout, Picture
from vp9gpu._frames.samples import (
    FLOAT_DEPTH,
    TRANSFER_CODES,
    Hdr,
    Samples,
    as_read,
    check_depth,
    needs_tone_map,
    stream_samples,
)
from vp9gpu._vp9.pixel_format import SUBSAMPLINGS

# FFmpeg's pixel formats that the device reads as they are, beside those of planar YUV.
_FORMATS = {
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
_KINDS = {shifts: kind for kind, shifts in SUBSAMPLINGS.items()} | {(2, 0): "411", (2, 2): "410"}
# FFmpeg's AVColorRange; 0 is unspecified.
RANGES = {"limited": 1, "full": 2}
_RANGE_NAMES = {code: name for name, code in RANGES.items()}
#: The codes of ITU-T H.273 for the matrices that VP9 can state.
MATRIX_CODES = {"bt709": 1, "bt601": 5, "smpte170": 6, "smpte240": 7, "bt2020": 9}
MATRIX_NAMES = {code: name for name, code in MATRIX_CODES.items()} | {10: "bt2020"}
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


@functools.cache
def samples_in(name: str) -> Samples:
    """Of one of FFmpeg's pixel formats."""
    format = sys.modules["av"].VideoFormat(name)
    bits = [each.bits for each in format.components if not each.is_alpha]
    depth = FLOAT_DEPTH if re.search("f16|f32", name) else max([8, *bits])
    if is_rgb(format):
        return Samples("rgb", depth)
    shifts = tuple(
        5 - size(16).bit_length() for size in (format.chroma_width, format.chroma_height)
    )
    return Samples("grey" if len(bits) == 1 else _KINDS[shifts[0], shifts[1]], depth)


def samples_of(frame: Any, config: Config) -> Samples:
    return as_read(samples_in(frame.format.name), config)


def hdr_of(frame: Any, config: Config) -> Hdr | None:
    """None unless the frame is to be tone-mapped."""
    transfer = TRANSFER_CODES.get(config.input_transfer or "", frame.color_trc)
    if not needs_tone_map(samples_in(frame.format.name), transfer, config):
        return None
    color_range = _RANGE_NAMES.get(frame.color_range, config.color_range)
    return Hdr(transfer, frame.color_primaries, hdr_matrix_of(frame), color_range)


def hdr_matrix_of(frame: Any) -> str:
    return MATRIX_NAMES.get(frame.colorspace, "bt2020")


def readable_format(frame: Any, config: Config) -> str:
    """FFmpeg's name for a format that the device reads, and that keeps what the stream can use."""
    own, stream = samples_in(frame.format.name), stream_samples(config)
    bits = "" if own.depth == 8 else f"{min(own.depth, 16)}le"
    if own.kind == "rgb" or (stream.kind == "rgb" and own.is_yuv):
        return f"gbrp{bits}" if bits else "rgb24"
    if own.kind == "grey":
        is_limited = frame.color_range == RANGES["limited"] and not config.lossless
        return (
            f"gray{bits}" if (bits and not is_limited) or stream.kind == "rgb" else f"yuv420p{bits}"
        )
    if stream == Samples() and not bits:
        return "yuv420p"
    return f"yuv{own.kind if own.kind in SUBSAMPLINGS else '444'}p{bits}"


def picture_of(frame: Any, config: Config, hdr: Hdr | None = None) -> Picture:
    """Views of a frame whose format the device reads."""
    name, samples = frame.format.name, samples_of(frame, config)
    format = _FORMATS.get(name) or (f"i{samples.kind}" if samples.is_yuv else samples.kind)
    dtype, is_planar = UINT8 if samples.depth == 8 else UINT16, name.startswith("gbrp")
    layout = FrameLayout(format, frame.width, frame.height, 1, dtype, is_planar, samples.depth, hdr)
    pairs = zip(frame.planes, layout.plane_shapes, strict=False)
    arrays = [view(plane, shape, dtype) for plane, shape in pairs]
    if name == "gray16le":
        check_depth(arrays, samples.depth)
    return Picture(layout, [arrays[2], *arrays[:2]] if is_planar else arrays)


def view(plane: Any, shape: tuple[int, ...], dtype: np.dtype[Any] = UINT8) -> NDArray[Any]:
    """FFmpeg pads its rows, and runs them backwards in a bottom-up picture."""
    strides = (plane.line_size, *((shape[2], 1) if len(shape) == 3 else (dtype.itemsize,)))
    first_row = max(-plane.line_size, 0) * (shape[0] - 1)
    return np.ndarray(shape, dtype, np.frombuffer(plane, np.uint8), first_row, strides)


class Reformatter:
    """Gives the same samples on every processor. Keep it for frames that are alike."""

    def __init__(self) -> None:
        from av.video.reformatter import Interpolation, VideoReformatter

        self._reformatter = VideoReformatter()
        self._flags = Interpolation.BICUBIC | Interpolation.ACCURATE_RND | Interpolation.BITEXACT
        # Without these, the scaler's short cuts to RGB darken the picture.
        self._full_chroma = (
            self._flags | Interpolation.FULL_CHR_H_INT | Interpolation.FULL_CHR_H_INP
        )

    def reformat(
        self, frame: Any, format: str, own_range: str = "full", new_range: str = "full"
    ) -> Any:
        """Equal ranges leave the levels alone."""
        if frame.format.name.startswith("yaf32"):
            frame = _grey_in_integers(frame)
        elif frame.format.name == "yuvj420p" and own_range == "limited":
            frame = _without_implied_range(frame)
        elif format.startswith("gbrp") and frame.format.name == format.replace("gbr", "gbra"):
            # The scaler leaves half of the last row of each of its slices unwritten.
            return _relabelled(frame, format)
        if format in ("yuv420p", "yuva420p") and (planar := _detour(frame)):
            frame = Reformatter().reformat(frame, planar)
        to_rgb = samples_in(format).kind == "rgb" and samples_in(frame.format.name).is_yuv
        return self._reformatter.reformat(
            frame,
            format=format,
            interpolation=self._full_chroma if to_rgb and format != "rgba" else self._flags,
            src_color_range=RANGES[own_range],
            dst_color_range=RANGES["full" if to_rgb else new_range],
        )

    def recolour(self, frame: Any, own: Tags, new: Tags) -> Any:
        """Planar YUV with the new tags. What either leaves unknown is not converted."""
        changes: dict[str, Any] = {}
        if _differ(_MATRICES, own.matrix, new.matrix):
            changes["dst_colorspace"] = _MATRICES[new.matrix]
        if _differ(_PRIMARIES, own.primaries, new.primaries):
            changes["dst_color_primaries"] = new.primaries
        if _differ(_TRANSFERS, own.transfer, new.transfer):
            changes["dst_color_trc"] = new.transfer
        if not changes and own.range == new.range:
            return frame
        if frame.format.name == "yuvj420p":
            frame = _without_implied_range(frame)
        matrix = _MATRICES.get(own.matrix)
        changes = {"src_colorspace": matrix, "dst_colorspace": matrix} | changes
        return self._reformatter.reformat(
            frame,
            interpolation=self._full_chroma,  # Another matrix is reached by way of RGB.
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
    return _relabelled(frame, "yuv420p")


def _relabelled(frame: Any, format: str) -> Any:
    """A copy of as many planes as that format has."""
    copy = type(frame)(frame.width, frame.height, format)
    copy.color_primaries, copy.color_trc = frame.color_primaries, frame.color_trc
    dtype = UINT8 if samples_in(format).depth == 8 else UINT16
    for target, plane in zip(copy.planes, frame.planes, strict=False):
        shape = (plane.height, plane.width)
        view(target, shape, dtype)[:] = view(plane, shape, dtype)
    return copy


def _grey_in_integers(frame: Any) -> Any:
    """The scaler aborts the process on grey and alpha as 32-bit floats."""
    floats = view(frame.planes[0], (frame.height, frame.width * 8)).copy()
    floats = floats.view(">f4" if frame.format.is_big_endian else "<f4")
    grey = type(frame)(frame.width, frame.height, "ya16le")
    view(grey.planes[0], floats.shape, UINT16)[:] = np.rint(
        65535 * np.nan_to_num(floats).clip(0, 1)
    )
    return grey


def _detour(frame: Any) -> str | None:
    """The scaler's shortcuts to 4:2:0 leave the last chroma row or column of these unwritten."""
    name = frame.format.name
    if name in ("yuyv422", "uyvy422") and frame.height % 2:
        return "yuv422p"
    return "yuv444p" if name in ("nv24", "nv42") and frame.width % 2 else None


def av_picture(frame: Any, format: str | None, config: Config) -> Picture:
    """A frame knows its own format, so `format` only asks for "alpha"."""
    if (frame.width, frame.height) != (config.width, config.height):
        raise InputError(
            f"the frame is {frame.width}x{frame.height}, "
            f"but the stream is {config.width}x{config.height}"
        )
    from av import FFmpegError

    try:
        if format == "alpha":
            return Picture(FrameLayout(format, frame.width, frame.height), [alpha_of(frame)])
        hdr = hdr_of(frame, config)
        return picture_of(_readable(frame, config, hdr), config, hdr)
    except FFmpegError as error:
        raise refusal(frame, error) from error


def range_of(frame: Any, default: str) -> str:
    is_full = frame.format.name.startswith(("yuvj", "gray", "ya", "mono"))
    return _RANGE_NAMES.get(frame.color_range, "full" if is_full else default)


def has_other_tags(frame: Any, config: Config) -> bool:
    """Whether `av_picture` converts its YUV to another range or matrix."""
    return samples_in(frame.format.name).is_yuv and (
        range_of(frame, config.color_range) != config.color_range
        or _differ(_MATRICES, frame.colorspace, MATRIX_CODES.get(config.color_space, 2))
    )


def _readable(frame: Any, config: Config, hdr: Hdr | None) -> Any:
    """The frame, converted by FFmpeg if its format is unusual or its tags are not the stream's."""
    name, format = frame.format.name, readable_format(frame, config)
    if is_rgb(frame.format) and format == "rgb24":
        return frame if name in _FORMATS else Reformatter().reformat(frame, "rgba")
    wanted = config.color_range
    own = "full" if is_rgb(frame.format) else range_of(frame, wanted)
    if name == "gray" and own == "full":
        return frame
    if hdr or not samples_in(format).is_yuv:
        own = range_of(frame, "limited") if samples_in(name).is_yuv else own
        return frame if name == format else Reformatter().reformat(frame, format, own, own)
    matrix = MATRIX_CODES.get(config.color_space, 2)
    if _differ(_MATRICES, frame.colorspace, matrix):
        planar = Reformatter().reformat(frame, format, own, own)
        return Reformatter().recolour(planar, Tags(frame.colorspace, own), Tags(matrix, wanted))
    is_readable = name.replace("yuvj", "yuv") == format or name in ("yuva420p", "nv12")
    if is_readable and own == wanted:
        return frame
    return Reformatter().reformat(frame, format, own, wanted)


def alpha_of(frame: Any) -> NDArray[np.uint8]:
    shape = (frame.height, frame.width)
    if frame.format.name in ("yuva420p", "yuva422p", "yuva444p"):
        return view(frame.planes[3], shape)
    if frame.format.name not in ("rgba", "bgra"):
        frame = Reformatter().reformat(frame, "rgba")
    return view(frame.planes[0], (*shape, 4))[..., 3]
