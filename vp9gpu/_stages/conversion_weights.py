"""The fixed-point weights of colour conversion and resizing.

They come from IEEE additions, multiplications and divisions alone, so every machine gets the same.
"""

from fractions import Fraction
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from vp9gpu._vp9.records import const, record_dtype

# The shares of red and blue in luma. The other names of Config.color_space mean BT.601's.
_BT601 = (0.299, 0.114)
_LUMA_SHARES = {"bt709": (0.2126, 0.0722), "smpte240": (0.212, 0.087), "bt2020": (0.2627, 0.0593)}
_GBR = np.array([[0, 1, 0], [0, 0, 1], [1, 0, 0]])
_ONE = 1 << const.MATRIX_SHIFT


class Coding(NamedTuple):
    """How the samples of three planes stand for red, green and blue."""

    color_space: str
    zeros: tuple[int, int, int]
    """Black."""
    luma_span: int
    chroma_span: int

    @classmethod
    def of(cls, color_space: str, color_range: str, depth: int, spare_bits: int = 0) -> Self:
        """`spare_bits` lie below those of the depth."""
        step, most = 1 << (depth - 8 + spare_bits), ((1 << depth) - 1) << spare_bits
        if color_space == "srgb":
            return cls(color_space, (0, 0, 0), most, most)
        if color_range == "full":
            return cls(color_space, (0, 128 * step, 128 * step), most, most)
        return cls(color_space, (16 * step, 128 * step, 128 * step), 219 * step, 224 * step)

    def from_rgb(self, white: int) -> NDArray[np.int64]:
        """For each plane, the weights of red, green and blue that run from 0 to `white`."""
        luma_gain, chroma_gain = _ONE * self.luma_span / white, _ONE * self.chroma_span / white / 2
        if self.color_space == "srgb":
            return np.array(_GBR * round(luma_gain), np.int64)
        red, blue = _LUMA_SHARES.get(self.color_space, _BT601)
        rows = []
        for red_weight, blue_weight, total in (
            (luma_gain * red, luma_gain * blue, luma_gain),
            (-chroma_gain * red / (1 - blue), chroma_gain, 0),
            (chroma_gain, -chroma_gain * blue / (1 - red), 0),
        ):
            r, b = round(red_weight), round(blue_weight)
            # Green takes the rounding error, so that greys stay exactly neutral.
            rows.append((r, round(total) - r - b, b))
        return np.array(rows, np.int64)

    def to_rgb(self, white: int) -> NDArray[np.int64]:
        """For red, green and blue from 0 to `white`, the weights of the planes."""
        luma_gain, chroma_gain = _ONE * white / self.luma_span, _ONE * white / self.chroma_span * 2
        if self.color_space == "srgb":
            return np.array(_GBR.T * round(luma_gain), np.int64)
        red, blue = _LUMA_SHARES.get(self.color_space, _BT601)
        u, v, green = chroma_gain * (1 - blue), chroma_gain * (1 - red), 1 - red - blue
        rows = [(0, v), (-u * blue / green, -v * red / green), (u, 0)]
        return np.array([[round(each) for each in (luma_gain, *row)] for row in rows], np.int64)


def color_matrix(color_space: str, color_range: str, depth: int = 8) -> NDArray[np.int32]:
    """For each plane: the weights of 8-bit red, green and blue, and an offset."""
    coding = Coding.of(color_space, color_range, depth)
    return np.column_stack([coding.from_rgb(255), np.array(coding.zeros) * _ONE]).astype(np.int32)


def depth_change(before: Coding, depth: int, after: Coding, new_depth: int) -> NDArray[np.void]:
    """The `DepthChange` record between two codings of one range."""
    gain = round(Fraction(_ONE * after.luma_span << depth, before.luma_span << new_depth))
    middle = before.zeros[1] << (const.FINE_BITS - depth)
    offset = middle - (middle * gain >> const.MATRIX_SHIFT)
    return np.array((gain, offset, depth > new_depth), record_dtype("DepthChange"))


def resize_taps(
    source: int, target: int, scale: Fraction | None = None, shift: Fraction = Fraction(0)
) -> NDArray[np.int16]:
    """For each of `target` positions: its first of `source` positions, then a weight for each on.

    The filter is the Catmull-Rom cubic, stretched when shrinking so that it does not alias. The
    part that hangs over an edge is dropped, and the rest is scaled up to sum to one.
    The targets lie `scale` source samples apart, by default so as to cover them, and `shift` on.
    """
    scale = scale or Fraction(source, target)
    if scale == 1 and not shift:
        taps = np.column_stack([np.arange(target), np.full(target, 1 << const.TAP_SHIFT)])
        return taps.astype(np.int16)
    # In units of which a source sample has 2 * half, every sample's centre is an integer.
    half = scale.denominator * shift.denominator
    centres = (2 * np.arange(target)[:, None] + 1) * int(scale * half) + int(2 * half * shift)
    unit = int(2 * half * max(scale, Fraction(1)))
    count = min(-(-2 * unit // half), source)
    first = np.clip((centres - 2 * unit + half) // (2 * half), 0, source - count)
    x = np.abs((2 * (first + np.arange(count)) + 1) * half - centres) / unit
    near = (1.5 * x - 2.5) * x * x + 1
    far = ((2.5 - 0.5 * x) * x - 4) * x + 2
    running = np.cumsum(np.select([x < 1, x < 2], [near, far]), axis=1)
    # Rounding the running sum, not each weight, keeps the total exact however many there are.
    rounded = np.rint(running / running[:, -1:] * (1 << const.TAP_SHIFT))
    weights = np.diff(rounded, axis=1, prepend=0)
    return np.hstack([first, weights]).astype(np.int16)
