"""Pillow's images, whose arrays are the picture only in some modes."""

import sys
from typing import Any

from vp9gpu._errors import InputError

# Arrays of these modes hold indices, bits or other channels than red, green, blue and alpha.
_CONVERTED = ("1", "P", "PA", "LA", "La", "CMYK", "YCbCr", "HSV", "LAB", "RGBa", "RGBX")
_MODES = {"rgb": "RGB", "rgba": "RGBA", "alpha": "RGBA", "grey": "L", None: "RGBA"}


def _is_image(frame: object) -> bool:
    """A program that has not imported Pillow holds none of its images."""
    return isinstance(frame, getattr(sys.modules.get("PIL.Image"), "Image", ()))


def readable(frame: Any, format: str | None) -> Any:
    """The frame, converted to `format` if it is an image whose array would be misread."""
    if not _is_image(frame):
        return frame
    mode = _MODES.get(format)
    has_colour_key = frame.mode in ("L", "RGB") and "transparency" in frame.info
    try:
        frame.load()
        if frame.mode not in _CONVERTED and not (has_colour_key and mode == "RGBA"):
            return frame
        if mode:
            return (frame.convert("LA") if frame.mode == "La" else frame).convert(mode)
    except (OSError, ValueError) as error:
        raise InputError(f"the frame's image cannot be read: {error}") from error
    raise InputError(f"the frame is an image of mode {frame.mode}, so it cannot be {format}")
