"""Powers that come out the same on every machine.

The C library's `pow` may differ in its last bit between systems, and one differing quantiser would
change the rest of a stream. These use only operations that IEEE 754 defines exactly.
"""

import math
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
_Value = TypeVar("_Value", float, Floats)

_LN2 = 0.6931471805599453


def log2(value: float) -> float:
    """Good to about six digits."""
    return _log2(*math.frexp(value))


def each_log2(values: Floats) -> Floats:
    mantissas, exponents = np.frexp(values)
    return _log2(mantissas, exponents.astype(np.float64))


def _log2(mantissa: _Value, exponent: _Value) -> _Value:
    z = (mantissa - 0.75) / (mantissa + 0.75)
    square = z * z
    return exponent - 0.4150374992788438 + 2 * z * (1 + square * (1 / 3 + square / 5)) / _LN2


def exp2(value: float) -> float:
    """Good to about five digits."""
    whole = math.floor(value + 0.5)
    return math.ldexp(_near_exp2(value - whole), whole)


def each_exp2(values: Floats) -> Floats:
    wholes = np.floor(values + 0.5)
    return np.ldexp(_near_exp2(values - wholes), wholes.astype(np.int32))


def _near_exp2(value: _Value) -> _Value:
    x = value * _LN2
    return 1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x / 120))))


def total(values: Floats) -> float:
    """From the first to the last. NumPy's `sum` and Python's have orders of their own."""
    return float(values.cumsum()[-1])


def power(base: float, exponent: float) -> float:
    return exp2(log2(base) * exponent)


def clamp(value: float, least: float, most: float) -> float:
    return least if value < least else most if value > most else value
