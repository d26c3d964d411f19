"""The header of YUV4MPEG2, and the marker before each of its frames."""

import re
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from vp9gpu._config import Config
from vp9gpu._errors import InputError
from vp9gpu._frames.layout import UINT8, UINT16, FrameLayout
from vp9gpu._frames.samples import Samples, stated_hdr, stream_samples
from vp9gpu._media.files import InputFile
from vp9gpu._media.video import VideoInfo, check_size
from vp9gpu._vp9.pixel_format import SUBSAMPLINGS, PixelFormat

MAGIC = b"YUV4MPEG2"
MARKER = b"FRAME\n"
MAX_LINE_BYTES = 65536
MAX_RATIO_TERM = 2**31 - 1

_SUBSAMPLINGS = SUBSAMPLINGS | {"411": (2, 0)}
_SITINGS = {"420mpeg2": "left", "420paldv": "topleft"}
_FIELD_ORDERS = {"t": "tff", "b": "bff", "m": "tff"}
_COLORSPACE = re.compile(
    r"(?P<eight>420|422|440|444|411)|420(?:jpeg|mpeg2|paldv)|(?P<alpha>444alpha)"
    r"|(?P<deep>420|422|440|444)p(?P<depth>9|10|12|14|16)|(?P<mono>mono)(?P<mono_depth>9|10|12|16)?"
)


@dataclass(frozen=True)
class Planar:
    """A layout of whole planes, one after the other."""

    sampling: str = "420"
    depth: int = 8
    has_alpha: bool = False
    order: str | None = None
    """yv12 or nv12, for raw video whose chroma is not U and then V."""

    @property
    def samples(self) -> Samples:
        return Samples("grey" if self.sampling == "mono" else self.sampling, self.depth)

    @property
    def dtype(self) -> np.dtype[Any]:
        return UINT8 if self.depth == 8 else UINT16

    def layout(self, info: VideoInfo, config: Config) -> FrameLayout | None:
        """None where FFmpeg must convert it first."""
        stream = stream_samples(config)
        if self.has_alpha or self.sampling not in SUBSAMPLINGS:
            return None
        if self.sampling != "444" and stream.kind == "rgb":
            return None
        if self.depth == 8 and self.sampling != "420" and stream == Samples():
            return None  # So it gives the same stream as the same frames from a decoder.
        return FrameLayout(
            self.order or f"i{self.sampling}",
            *(info.width, info.height, 1, self.dtype),
            depth=self.depth,
            hdr=stated_hdr(self.samples, config),
            is_cosited=info.is_cosited,
        )

    @property
    def pixel_format(self) -> str:
        """FFmpeg's name for it."""
        family = "yuva" if self.has_alpha else "yuv"
        name = "gray" if self.sampling == "mono" else f"{family}{self.sampling}p"
        return name if self.depth == 8 else f"{name}{self.depth}le"

    def shapes(self, width: int, height: int) -> list[tuple[int, int]]:
        """Each plane's rows, and bytes in a row."""
        sample_bytes = self.dtype.itemsize
        luma = (height, width * sample_bytes)
        if self.sampling == "mono":
            return [luma]
        format = PixelFormat(self.depth, *_SUBSAMPLINGS[self.sampling])
        rows, columns = format.plane_shape(1, width, height)
        chroma = (rows, columns * sample_bytes)
        return [luma, chroma, chroma] + [luma] * self.has_alpha


def read_header(file: InputFile) -> tuple[VideoInfo, Planar]:
    """Reads the first line. Tags come in any order, and unknown ones are passed over."""
    line = file.take_line(MAX_LINE_BYTES)
    if len(line) == MAX_LINE_BYTES and not line.endswith(b"\n"):
        raise InputError(f"{file.name} has a y4m header of more than {MAX_LINE_BYTES} bytes")
    if not line.endswith(b"\n"):
        raise InputError(f"{file.name} ends inside its y4m header")
    tags = {}
    for field in line[len(MAGIC) :].split():
        text = field.decode("ascii", "replace")
        key, _, value = text.partition("=") if text[0] == "X" else (text[0], "", text[1:])
        tags[key] = value

    width = _size(file.name, tags, "W", "width")
    height = _size(file.name, tags, "H", "height")
    check_size(file.name, width, height)
    colorspace = tags.get("C", tags.get("XYSCSS", "420"))
    planar = _planar(file.name, colorspace)
    info = VideoInfo(
        kind="y4m",
        width=width,
        height=height,
        fps=_ratio(file.name, tags, "F", "frame rate"),
        pixel_aspect=_ratio(file.name, tags, "A", "pixel aspect") or Fraction(1),
        color_range="full" if tags.get("XCOLORRANGE", "").upper() == "FULL" else "limited",
        chroma_siting=_SITINGS.get(colorspace.lower(), "center"),
        has_alpha=planar.has_alpha,
        samples=planar.samples,
        field_order=_FIELD_ORDERS.get(tags.get("I", "")),
    )
    return info, planar


def is_marker(line: bytes) -> bool:
    """Whether a line is a frame's marker, with or without parameters."""
    return line.endswith(b"\n") and line.startswith(b"FRAME") and line[5:6].isspace()


def _malformed(name: str, what: str, value: str, expected: str) -> InputError:
    return InputError(f"{name} has the y4m {what} {value[:40]!r}; expected {expected}")


def _size(name: str, tags: dict[str, str], key: str, what: str) -> int:
    if key not in tags:
        raise InputError(f"{name} has no {what} ({key} tag) in its y4m header")
    if not re.fullmatch(r"-?\d{1,20}", tags[key]):
        raise _malformed(name, what, tags[key], "a whole number")
    return int(tags[key])


def _ratio(name: str, tags: dict[str, str], key: str, what: str) -> Fraction | None:
    """A ratio's value. One that is missing or holds a zero is unknown."""
    match = re.fullmatch(r"(\d{1,20})(?::(\d{1,20}))?", tags.get(key, "0:0"))
    if not match:
        raise _malformed(name, what, tags[key], "two whole numbers, as in 30:1")
    numerator, denominator = int(match[1]), int(match[2] or 1)
    if not numerator or not denominator:
        return None
    ratio = Fraction(numerator, denominator)
    if max(ratio.as_integer_ratio()) > MAX_RATIO_TERM:
        raise _malformed(name, what, tags[key], f"numbers up to {MAX_RATIO_TERM}")
    return ratio


def _planar(name: str, colorspace: str) -> Planar:
    match = _COLORSPACE.fullmatch(colorspace.lower())
    if not match:
        expected = "420, 422, 440, 444, 411 or mono, with an optional depth as in 420p10"
        raise _malformed(name, "colour format", colorspace, expected)
    if match["alpha"]:
        return Planar("444", has_alpha=True)
    sampling = match["eight"] or match["deep"] or match["mono"] or "420"
    return Planar(sampling, int(match["depth"] or match["mono_depth"] or 8))
