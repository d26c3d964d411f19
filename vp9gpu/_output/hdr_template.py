"""A Matroska file of one frame, from which FFmpeg's muxers take a stream's HDR metadata.

PyAV has no other way to give a stream side data.
"""

import struct

from vp9gpu._media.matroska import CLUSTER, COLOUR, SEGMENT, TRACK_ENTRY, TRACKS, VIDEO
from vp9gpu._media.video import HdrMetadata

_EBML, _DOC_TYPE = 0x1A45DFA3, 0x4282
_TRACK_NUMBER, _TRACK_TYPE, _CODEC_ID, _WIDTH, _HEIGHT = 0xD7, 0x83, 0x86, 0xB0, 0xBA
_TIMESTAMP, _SIMPLE_BLOCK = 0xE7, 0xA3
_LIGHT_LEVELS = (0x55BC, 0x55BD)
_MASTERING = 0x55D0
_CHROMATICITIES, _LUMINANCES = range(0x55D1, 0x55D9), (0x55D9, 0x55DA)
_KEY_FRAME_OF_TRACK_1 = b"\x81\0\0\x80"


def hdr_template(width: int, height: int, metadata: HdrMetadata, key_frame: bytes) -> bytes:
    mastering = [
        *map(_number, _CHROMATICITIES, metadata.chromaticities),
        *map(_number, _LUMINANCES, metadata.luminances),
    ]
    levels = map(_number, _LIGHT_LEVELS, metadata.light_levels)
    colour = _element(COLOUR, *levels, _element(_MASTERING, *mastering))
    video = _element(VIDEO, _number(_WIDTH, width), _number(_HEIGHT, height), colour)
    kind = _number(_TRACK_NUMBER, 1), _number(_TRACK_TYPE, 1), _element(_CODEC_ID, b"V_VP9")
    tracks = _element(TRACKS, _element(TRACK_ENTRY, *kind, video))
    block = _element(_SIMPLE_BLOCK, _KEY_FRAME_OF_TRACK_1, key_frame)
    cluster = _element(CLUSTER, _number(_TIMESTAMP, 0), block)
    return _element(_EBML, _element(_DOC_TYPE, b"webm")) + _element(SEGMENT, tracks, cluster)


def _element(id: int, *parts: bytes) -> bytes:
    content = b"".join(parts)
    return id.to_bytes(-(-id.bit_length() // 8)) + b"\x01" + len(content).to_bytes(7) + content


def _number(id: int, value: float) -> bytes:
    return _element(id, struct.pack(">Q" if isinstance(value, int) else ">d", value))
