"""Reads back the uncompressed headers of profile 0 frames, with nothing from the encoder."""

from typing import NamedTuple


class Header(NamedTuple):
    is_key: bool
    size: tuple[int, int]
    refresh_mask: int
    tile_columns: int


class Bits:
    def __init__(self, data):
        self._text = "".join(f"{byte:08b}" for byte in data[:128])

    def __call__(self, count=1):
        head, self._text = self._text[:count], self._text[count:]
        return int(head, 2)

    def skip_flagged(self, *lengths):
        for length in lengths:
            if self() and length:
                self(length)


def read_headers(frames):
    """Of shown frames, from a key frame on."""
    headers = []
    for data in frames:
        headers.append(_header(Bits(data), headers[-1].size if headers else None))
    return headers


def _header(bits, size):
    assert bits(5) == 0b10000, "not a coded frame of profile 0"
    is_key, is_shown, is_resilient = not bits(), bits(), bits()
    assert is_shown
    if is_key:
        assert bits(24) == 0x498342
        bits(4)
        refresh_mask, size = 0xFF, (bits(16) + 1, bits(16) + 1)
        bits.skip_flagged(32)
    else:
        if not is_resilient:
            bits(2)
        refresh_mask = bits(8)
        bits(12)
        if not (bits() or bits() or bits()):
            size = bits(16) + 1, bits(16) + 1
        bits.skip_flagged(32)
        bits()
        if not bits():
            bits(2)
    bits(2 if is_resilient else 4)
    _skip_filter_and_quantisers(bits)
    return Header(is_key, size, refresh_mask, _tile_columns(bits, size[0]))


def _skip_filter_and_quantisers(bits):
    bits(9)
    if bits() and bits():
        bits.skip_flagged(*[7] * 6)
    bits(8)
    bits.skip_flagged(5, 5, 5)
    if not bits():
        return
    if bits():
        bits.skip_flagged(*[8] * 7)
        if bits():
            bits.skip_flagged(8, 8, 8)
    if bits():
        bits()
        bits.skip_flagged(*[9, 7, 2, 0] * 8)


def _tile_columns(bits, width):
    superblocks, columns = -(-width // 64), 1
    while superblocks > 64 * columns:
        columns *= 2
    while superblocks >= 8 * columns and bits():
        columns *= 2
    return columns
