"""VP9 over RTP, in the payload format of RFC 9628. Sending the datagrams is the caller's job."""

import enum
import ipaddress
import random
import struct
from typing import TYPE_CHECKING

from vp9gpu._config import Config, checked_integer, pixel_format_of, tick_of
from vp9gpu._errors import ConfigError, InputError
from vp9gpu._vp9.layers import LAYER_PATTERNS

if TYPE_CHECKING:
    from vp9gpu._packet import Packet

__all__ = ["CLOCK_RATE", "HEADER_BYTES", "Packetizer", "depacketize", "sdp"]

CLOCK_RATE = 90_000

_RTP_HEADER = struct.Struct("!BBHII")
HEADER_BYTES = _RTP_HEADER.size
_RTP_VERSION_2 = 0x80
_RTP_MARKER = 0x80
_LONG_PICTURE_ID = 0x8000
_SWITCHING_UP_POINT = 0x10
_HAS_SIZE, _HAS_PICTURE_GROUP = 0x10, 0x08
_ONE_REFERENCE = 1 << 2

_random = random.SystemRandom()


class _Flag(enum.IntEnum):
    """The first byte of the payload descriptor (section 4.2)."""

    PICTURE_ID = 0x80
    PREDICTED = 0x40
    LAYER_INDICES = 0x20
    FLEXIBLE = 0x10
    BEGINS_FRAME = 0x08
    ENDS_FRAME = 0x04
    STRUCTURE = 0x02


class Packetizer:
    """Cuts the packets of one encoder into RTP datagrams. Give it all of them, in order.

    `config` is the encoder's at the start. No datagram is longer than `mtu` bytes, its RTP header
    included. `layer_indices=False` hides temporal layers from receivers that misread them. The
    remaining arguments are starting values, which are random unless given.
    """

    def __init__(
        self,
        config: Config,
        *,
        payload_type: int = 96,
        mtu: int = 1200,
        layer_indices: bool = True,
        ssrc: int | None = None,
        sequence_number: int | None = None,
        timestamp: int | None = None,
        picture_id: int | None = None,
    ) -> None:
        self.payload_type = checked_integer("payload_type", payload_type, 0, 127)
        self.ssrc = _starting_value("ssrc", ssrc, 32)
        self.mtu = checked_integer("mtu", mtu, 64, 65507)
        self._sequence_number = _starting_value("sequence_number", sequence_number, 16)
        self._first_timestamp = _starting_value("timestamp", timestamp, 32)
        self._picture_id = _starting_value("picture_id", picture_id, 15)
        self._clock_per_pts = CLOCK_RATE * tick_of(config)
        self.temporal_layers = config.temporal_layers if layer_indices else 1
        """The layers described. Set it anew when the encoder is reconfigured to another count."""
        self._tl0_index = _random.getrandbits(8)

    def packetize(self, packet: "Packet") -> list[bytes]:
        """The datagrams of one frame, all of about the same length."""
        flags, fields = self._describe(packet)
        # The structure belongs to the first datagram's descriptor, which is where this puts it.
        body = (self._structure(packet.data) if packet.is_keyframe else b"") + packet.data
        room = self.mtu - HEADER_BYTES - 1 - len(fields)
        count = -(-len(body) // room)
        share = -(-len(body) // count)
        timestamp = (self._first_timestamp + round(packet.pts * self._clock_per_pts)) % 2**32
        first_flags = _Flag.BEGINS_FRAME | (_Flag.STRUCTURE if packet.is_keyframe else 0)

        datagrams = []
        for start in range(0, len(body), share):
            is_last = start + share >= len(body)
            position = (0 if start else first_flags) | (_Flag.ENDS_FRAME if is_last else 0)
            kind = self.payload_type | (_RTP_MARKER if is_last else 0)
            header = _RTP_HEADER.pack(
                _RTP_VERSION_2, kind, self._sequence_number, timestamp, self.ssrc
            )
            datagrams.append(
                header + bytes([flags | position]) + fields + body[start : start + share]
            )
            self._sequence_number = (self._sequence_number + 1) % 2**16
        self._picture_id = (self._picture_id + 1) % 2**15
        return datagrams

    def _describe(self, packet: "Packet") -> tuple[int, bytes]:
        """The descriptor's flags and fields that all of a frame's datagrams share."""
        flags = _Flag.PICTURE_ID | (0 if packet.is_keyframe else _Flag.PREDICTED)
        fields = struct.pack("!H", _LONG_PICTURE_ID | self._picture_id)
        if self.temporal_layers == 1:
            return flags, fields
        layer = packet.temporal_layer
        if layer >= self.temporal_layers:
            raise InputError(
                f"the packet is in layer {layer}, but temporal_layers is {self.temporal_layers}"
            )
        self._tl0_index = (self._tl0_index + (layer == 0)) % 2**8
        # Upper layers depend on lower ones alone, so a receiver may add one at any picture.
        indices = bytes([layer << 5 | _SWITCHING_UP_POINT, self._tl0_index])
        return flags | _Flag.LAYER_INDICES, fields + indices

    def _structure(self, key_frame: bytes) -> bytes:
        """The scalability structure (section 4.2.1), for one spatial layer."""
        size = struct.pack("!HH", *_size_of(key_frame))
        if self.temporal_layers == 1:
            return bytes([_HAS_SIZE]) + size
        group = LAYER_PATTERNS[self.temporal_layers]
        pictures = b"".join(
            bytes([layer << 5 | _SWITCHING_UP_POINT | _ONE_REFERENCE, distance])
            for layer, distance in group
        )
        return bytes([_HAS_SIZE | _HAS_PICTURE_GROUP]) + size + bytes([len(group)]) + pictures


def _size_of(key_frame: bytes) -> tuple[int, int]:
    """It follows the colour config, whose length depends on the profile (section 6.2)."""
    header = f"{int.from_bytes(key_frame[:10].ljust(10)):080b}"
    has_more_chroma, is_deep = int(header[2]), int(header[3])
    color_space = 32 + (has_more_chroma & is_deep) + is_deep
    is_rgb = header[color_space : color_space + 3] == "111"
    at = color_space + 3 + (1 if is_rgb else 1 + 3 * has_more_chroma)
    return int(header[at : at + 16], 2) + 1, int(header[at + 16 : at + 32], 2) + 1


def depacketize(payload: bytes) -> bytes:
    """The part of a frame that an RTP payload holds after its descriptor."""
    try:
        flags, at = payload[0], 1
        if flags & _Flag.PICTURE_ID:
            at += 2 if payload[at] << 8 & _LONG_PICTURE_ID else 1
        if flags & _Flag.LAYER_INDICES:
            at += 1 if flags & _Flag.FLEXIBLE else 2
        if flags & _Flag.FLEXIBLE and flags & _Flag.PREDICTED:
            while payload[at] & 1:  # Another reference follows.
                at += 1
            at += 1
        if flags & _Flag.STRUCTURE:
            structure, at = payload[at], at + 1
            if structure & _HAS_SIZE:
                at += 4 * ((structure >> 5) + 1)
            if structure & _HAS_PICTURE_GROUP:
                pictures, at = payload[at], at + 1
                for _ in range(pictures):
                    at += 1 + (payload[at] >> 2 & 3)
    except IndexError:
        at = len(payload)
    if at >= len(payload):
        raise InputError(f"the payload of {len(payload)} bytes holds no more than a descriptor")
    return payload[at:]


def sdp(address: str, port: int, *, payload_type: int = 96, config: Config | None = None) -> str:
    """The session description that tells a receiver at an IP address and port what to expect.

    `config` is the encoder's, for a stream in another profile than 0.
    """
    try:
        receiver = ipaddress.ip_address(address)
    except ValueError:
        raise ConfigError(f"address is {address!r}, but must be an IPv4 or IPv6 address") from None
    port = checked_integer("port", port, 1, 65535)
    payload_type = checked_integer("payload_type", payload_type, 0, 127)
    network = f"IN IP{receiver.version} {receiver}"
    # IPv4 multicast needs a time to live; 1 is what a socket sends with by default.
    scope = "/1" if receiver.version == 4 and receiver.is_multicast else ""
    lines = [
        "v=0",
        f"o=- 0 0 {network}",
        "s=vp9gpu",
        f"c={network}{scope}",
        "t=0 0",
        f"m=video {port} RTP/AVP {payload_type}",
        f"a=rtpmap:{payload_type} VP9/{CLOCK_RATE}",
        f"a=fmtp:{payload_type} profile-id={pixel_format_of(config).profile if config else 0}",
    ]
    return "".join(line + "\r\n" for line in lines)


def _starting_value(field: str, value: int | None, bits: int) -> int:
    if value is None:
        return _random.getrandbits(bits)
    return checked_integer(field, value, 0, 2**bits - 1)
