"""Sizes of files, as people write them."""

import re
from fractions import Fraction

SIZE_RULE = "a number of bytes, such as 8000000 or 8M; k, M and G are powers of 1000"

_UNITS = {"": 1, "k": 10**3, "M": 10**6, "G": 10**9}
_MOST_BYTES = 10**15


def size_in_bytes(value: object) -> int:
    """Raises ValueError for anything but what SIZE_RULE allows."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?)([kMG]?)", str(value), re.ASCII)
    size = int(Fraction(match[1]) * _UNITS[match[2]]) if match else 0
    if not 1 <= size <= _MOST_BYTES:
        raise ValueError
    return size
