"""Packets for streams with hidden frames. Each packet holds exactly one shown frame, its last."""

from collections.abc import Sequence

from vp9gpu._errors import BitstreamError

MAX_SUPERFRAME_FRAMES = 8
_SLOTS = 8
_PROFILE_BITS = ("00", "10", "01", "110")  # the low bit first; profile 3 has a reserved one
_INDEX_MARKER = 0b110_00_000  # with room for the bytes of a size and the frames, each less one


def show_existing_frame(slot: int, profile: int) -> bytes:
    """The frame that shows a slot's picture. It changes no state, so the writer need not know."""
    if not 0 <= slot < _SLOTS:
        raise BitstreamError(f"a slot is from 0 to {_SLOTS - 1}, not {slot}")
    bits = f"10{_PROFILE_BITS[profile]}1{slot:03b}"  # after the marker, and show_existing_frame
    size = -(-len(bits) // 8)
    return int(bits.ljust(8 * size, "0"), 2).to_bytes(size)


def index_bytes(count: int, largest: int) -> int:
    """Of a packet with so many frames, whose largest has so many bytes."""
    return 2 + count * _size_bytes(largest) if count > 1 else 0


def _size_bytes(largest: int) -> int:
    return (largest.bit_length() + 7) // 8


def superframe(frames: Sequence[bytes]) -> bytes:
    """The frames as one packet. A single frame needs no index, and gives itself."""
    if not 1 <= len(frames) <= MAX_SUPERFRAME_FRAMES:
        raise BitstreamError(
            f"a packet holds from 1 to {MAX_SUPERFRAME_FRAMES} frames, not {len(frames)}"
        )
    if not all(frames):
        raise BitstreamError("a packet cannot hold an empty frame")
    if len(frames) == 1:
        return frames[0]
    size_bytes = _size_bytes(max(map(len, frames)))
    marker = bytes([_INDEX_MARKER | (size_bytes - 1) << 3 | len(frames) - 1])
    sizes = (len(frame).to_bytes(size_bytes, "little") for frame in frames)
    return b"".join([*frames, marker, *sizes, marker])
