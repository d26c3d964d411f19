"""Sizes of files and bitrates, as people write them."""

import re
from fractions import Fraction

SIZE_RULE = "a number of bytes, such as 8000000 or 8M; k, M and G are powers of 1000"

_UNITS = {"": 1, "k": 10**3, "K": 10**3, "M": 10**6, "G": 10**9}
_MOST_BYTES = 10**15


def size_in_bytes(value: object) -> int:
    """Raises ValueError for anything but what SIZE_RULE allows."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?)([kKMG]?)", str(value), re.ASCII)
    size = int(Fraction(match[1]) * _UNITS[match[2]]) if match else 0
    if not 1 <= size <= _MOST_BYTES:
        raise ValueError
    return size


def rate_in_kbps(text: str) -> float:
    """Raises ValueError for anything but bits a second with a unit, such as 300k or 2M."""
    if not (match := re.fullmatch(r"(\d{1,9}(?:\.\d+)?)([kKM])", text, re.ASCII)):
        raise ValueError
    rate = Fraction(match[1]) * (1000 if match[2] == "M" else 1)
    return int(rate) if rate.denominator == 1 else float(rate)
