"""The little that is done to an MP4's boxes without the muxer."""

import numpy as np

from vp9gpu._media.files import OutputFile

BOX_HEADER_BYTES = 8
_WAY_TO_CHUNK_OFFSETS = (b"moov", b"trak", b"mdia", b"minf", b"stbl")
_OFFSET_TYPES = {b"stco": ">u4", b"co64": ">u8"}
_COUNT_BYTES = 8  # with the version and the flags


def drop_torn_index(file: OutputFile) -> None:
    """FFmpeg refuses the whole file if it ends inside a `moof`, a fragment's index."""
    position = 0
    while header := file.read_at(position, BOX_HEADER_BYTES):
        size, kind = int.from_bytes(header[:4], "big"), header[4:]
        if len(kind) < 4 or (kind == b"moof" and not file.read_at(position + size, 1)):
            file.truncate(position)
            return
        if size < BOX_HEADER_BYTES:
            return
        position += size


def free_header(size: int) -> bytes:
    """Of a box that players pass over, and that takes so many bytes in all."""
    return b"\0\0\0\1free" + size.to_bytes(8)


def with_offsets_moved(boxes: bytes, distance: int) -> bytes:
    """A `moov` for samples that lie so much later. It grows only if they then pass 4 GiB."""
    moved, position = [], 0
    while header := boxes[position : position + BOX_HEADER_BYTES]:
        size, kind = int.from_bytes(header[:4]), header[4:]
        content = boxes[position + BOX_HEADER_BYTES : position + size]
        if kind in _WAY_TO_CHUNK_OFFSETS:
            content = with_offsets_moved(content, distance)
        elif kind in _OFFSET_TYPES:
            stated = np.frombuffer(content[_COUNT_BYTES:], _OFFSET_TYPES[kind])
            offsets = stated.astype(np.int64) + distance
            if (offsets >= 2**32).any():
                kind = b"co64"
            content = content[:_COUNT_BYTES] + offsets.astype(_OFFSET_TYPES[kind]).tobytes()
        moved.append((BOX_HEADER_BYTES + len(content)).to_bytes(4) + kind + content)
        position += size
    return b"".join(moved)
