"""The tables and matrices with which the device maps HLG and PQ to BT.709.

The curves are those of ITU-R BT.2100 and BT.1886, with BT.2408's reference white. They are worked
out in decimal arithmetic, whose powers, unlike the C library's, are the same on every machine.
"""

import functools
from collections.abc import Callable, Iterable
from decimal import Context, Decimal, localcontext
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from vp9gpu._frames.samples import BT709, BT2020, DISPLAY_P3, HLG, PQ
from vp9gpu._stages.conversion_weights import Coding
from vp9gpu._vp9.records import const, record_dtype

_REFERENCE_WHITE_NITS = 203
_PEAK_NITS = {PQ: 10_000, HLG: 1000}
_HLG_SYSTEM_GAMMA = Decimal("1.2")
_SDR_GAMMA = Decimal("2.4")
_KNEE = Decimal("0.5")
"""Light up to this share of the reference white is kept as it is."""

# x and y of red, green and blue, in thousandths. All have the white D65.
_PRIMARIES = {
    BT709: ((640, 330), (300, 600), (150, 60)),
    BT2020: ((708, 292), (170, 797), (131, 46)),
    DISPLAY_P3: ((680, 320), (265, 690), (150, 60)),
}
_D65 = (Fraction("312.7"), Fraction(329))


def tone_map(transfer: int, primaries: int, before: Coding, after: Coding) -> NDArray[np.void]:
    """The `ToneMap` record."""
    record = np.zeros((), record_dtype("ToneMap"))
    white = 1 << const.SIGNAL_BITS
    to_xyz = _to_xyz(primaries if primaries in _PRIMARIES else BT2020)
    record["to_signal"]["zero_before"] = before.zeros
    record["to_signal"]["weights"] = before.to_rgb(white)
    record["to_bt709"]["weights"] = [_shares(row) for row in _inverse(_to_xyz(BT709)) @ to_xyz]
    record["to_samples"]["weights"] = after.from_rgb(white)
    record["to_samples"]["zero_after"] = after.zeros
    record["luminance"] = _shares(to_xyz[1])
    for name, table in _tables(transfer).items():
        record[name] = table
    return record


@functools.cache
def _tables(transfer: int) -> dict[str, list[int]]:
    with localcontext(Context(prec=12)):
        peak = Decimal(_PEAK_NITS[transfer]) / _REFERENCE_WHITE_NITS
        steps = 1 << const.SIGNAL_INDEX_BITS
        signals = [Decimal(min(index, steps)) / steps for index in range(const.SIGNAL_ENTRIES)]
        to_light = _pq_light if transfer == PQ else _hlg_scene_light
        exponent = 0 if transfer == PQ else _HLG_SYSTEM_GAMMA - 1
        signal = _by_light(lambda x: x.min(1) ** (1 / _SDR_GAMMA), const.SIGNAL_BITS)
        return {
            "light": [round(to_light(each) * peak * (1 << const.LIGHT_BITS)) for each in signals],
            "system_gain": _by_light(lambda x: (x / peak).min(2) ** exponent, const.GAIN_BITS),
            "roll_off": _by_light(lambda x: _rolled_off(x, peak) / x, const.GAIN_BITS),
            "signal": [0, *signal[1:]],  # The first entry also serves black.
        }


def _by_light(curve: Callable[[Decimal], Decimal], fraction_bits: int) -> list[int]:
    steps = 1 << const.OCTAVE_BITS
    places = ((steps + index % steps) << index // steps for index in range(const.LIGHT_ENTRIES))
    lights = (Decimal(place) / (steps << const.LIGHT_BITS) for place in places)
    return [round(curve(light) * (1 << fraction_bits)) for light in lights]


def _pq_light(signal: Decimal) -> Decimal:
    m1, m2 = Decimal(2610) / 16384, Decimal(2523) / 32
    c1, c2, c3 = Decimal(3424) / 4096, Decimal(2413) / 128, Decimal(2392) / 128
    root = signal ** (1 / m2)
    return ((root - c1).max(0) / (c2 - c3 * root)) ** (1 / m1)


def _hlg_scene_light(signal: Decimal) -> Decimal:
    a, b, c = Decimal("0.17883277"), Decimal("0.28466892"), Decimal("0.55991073")
    return signal * signal / 3 if 2 * signal <= 1 else (((signal - c) / a).exp() + b) / 12


def _rolled_off(light: Decimal, peak: Decimal) -> Decimal:
    """A hyperbola, which leaves the knee at the same slope and reaches 1 at the peak."""
    above = min(light, peak) - _KNEE
    bend = 1 / (1 - _KNEE) - 1 / (peak - _KNEE)
    return light if above <= 0 else _KNEE + above / (1 + bend * above)


def _to_xyz(primaries: int) -> NDArray[np.object_]:
    """In fractions. Equal primaries give D65 at a luminance of 1."""
    points = [*((Fraction(x), Fraction(y)) for x, y in _PRIMARIES[primaries]), _D65]
    xyz = np.array([[x / y, Fraction(1), (1000 - x - y) / y] for x, y in points])
    matrix: NDArray[np.object_] = xyz[:3].T * (_inverse(xyz[:3].T) @ xyz[3])
    return matrix


def _inverse(matrix: NDArray[np.object_]) -> NDArray[np.object_]:
    columns = matrix.T
    rows = np.array([np.cross(columns[index - 2], columns[index - 1]) for index in range(3)])
    inverse: NDArray[np.object_] = rows / (rows[0] @ columns[0])
    return inverse


def _shares(row: Iterable[Fraction]) -> tuple[int, int, int]:
    """Weights that sum to exactly one, so that greys stay grey."""
    one = 1 << const.MATRIX_SHIFT
    red, _, blue = (round(each * one) for each in row)
    return red, one - red - blue, blue
