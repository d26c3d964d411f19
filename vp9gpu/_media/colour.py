"""VP9's names for colour matrices, and the codes of ITU-T H.273 that containers use."""

from vp9gpu._frames.av_frames import MATRIX_CODES, MATRIX_NAMES
from vp9gpu._media.video import UNSPECIFIED

#: The matrix that RGB is converted with, and tagged with, unless the caller names another.
RGB_COLOR_SPACE = "bt709"
_IDENTITY = 0


def matrix_code(color_space: str) -> int:
    return _IDENTITY if color_space == "srgb" else MATRIX_CODES.get(color_space, UNSPECIFIED)


def color_space_name(code: int) -> str:
    return MATRIX_NAMES.get(code, "unknown")


def assumed_color_space(width: int, height: int, color_range: str) -> str:
    """The likely matrix of untagged video. That in full range mostly comes from JPEG."""
    is_hd = width >= 1280 or height > 576
    return "bt709" if is_hd and color_range != "full" else "bt601"
