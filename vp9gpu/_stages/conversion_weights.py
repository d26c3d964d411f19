"""The fixed-point weights of colour conversion and resizing.

They come from IEEE additions, multiplications and divisions alone, so every machine gets the same.
"""

import numpy as np
from numpy.typing import NDArray

from vp9gpu._vp9.records import const

# The shares of red and blue in luma. The other names of Config.color_space mean BT.601's.
_BT601 = (0.299, 0.114)
_LUMA_SHARES = {"bt709": (0.2126, 0.0722), "smpte240": (0.212, 0.087), "bt2020": (0.2627, 0.0593)}


def color_matrix(color_space: str, color_range: str) -> NDArray[np.int32]:
    """For each of Y, U and V: the weights of red, green and blue, and an offset."""
    red, blue = _LUMA_SHARES.get(color_space, _BT601)
    luma_span, chroma_span, black = (255, 255, 0) if color_range == "full" else (219, 224, 16)
    one = 1 << const.MATRIX_SHIFT
    luma_gain, chroma_gain = one * luma_span / 255, one * chroma_span / 255 / 2
    rows = []
    for red_weight, blue_weight, total, offset in (
        (luma_gain * red, luma_gain * blue, luma_gain, black),
        (-chroma_gain * red / (1 - blue), chroma_gain, 0, 128),
        (chroma_gain, -chroma_gain * blue / (1 - red), 0, 128),
    ):
        r, b = round(red_weight), round(blue_weight)
        # Green takes the rounding error, so that greys stay exactly neutral.
        rows.append((r, round(total) - r - b, b, offset * one))
    return np.array(rows, np.int32)


def resize_taps(source: int, target: int) -> NDArray[np.int16]:
    """For each of `target` positions: its first of `source` positions, then a weight for each on.

    The filter is the Catmull-Rom cubic, stretched when shrinking so that it does not alias. The
    part that hangs over an edge is dropped, and the rest is scaled up to sum to one.
    """
    # In units of 1 / (2 * target) source samples, every sample's centre is an integer.
    centres = (2 * np.arange(target)[:, None] + 1) * source
    unit = 2 * max(source, target)
    count = min(-(-2 * unit // target), source)
    first = np.clip((centres - 2 * unit + target) // (2 * target), 0, source - count)
    x = np.abs((2 * (first + np.arange(count)) + 1) * target - centres) / unit
    near = (1.5 * x - 2.5) * x * x + 1
    far = ((2.5 - 0.5 * x) * x - 4) * x + 2
    running = np.cumsum(np.select([x < 1, x < 2], [near, far]), axis=1)
    # Rounding the running sum, not each weight, keeps the total exact however many there are.
    rounded = np.rint(running / running[:, -1:] * (1 << const.TAP_SHIFT))
    weights = np.diff(rounded, axis=1, prepend=0)
    return np.hstack([first, weights]).astype(np.int16)
