"""VP9's names for colour matrices, and the codes of ITU-T H.273 that containers use."""

from vp9gpu._media.video import UNSPECIFIED

#: The matrix that RGB is converted with, and tagged with, unless the caller names another.
RGB_COLOR_SPACE = "bt709"

_MATRIX_CODES = {"bt709": 1, "bt601": 5, "smpte170": 6, "smpte240": 7, "bt2020": 9}
_NAMES = {code: name for name, code in _MATRIX_CODES.items()} | {10: "bt2020"}


def matrix_code(color_space: str) -> int:
    return _MATRIX_CODES.get(color_space, UNSPECIFIED)


def color_space_name(code: int) -> str:
    return _NAMES.get(code, "unknown")
