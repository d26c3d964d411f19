"""VP9 for aiortc, which has none of its own and no way to add a codec but to patch it."""

import dataclasses
from collections.abc import Callable
from fractions import Fraction
from typing import Any, cast

import av
from aiortc import codecs, rtcpeerconnection, rtcrtpreceiver, rtcrtpsender
from aiortc.codecs import base
from aiortc.jitterbuffer import JitterFrame
from aiortc.rtcrtpparameters import RTCRtcpFeedback, RTCRtpCodecParameters
from av.frame import Frame

from vp9gpu._config import Config, refuse_two_passes
from vp9gpu._encoder import Encoder
from vp9gpu._errors import ConfigError
from vp9gpu._frames.av_frames import hdr_of
from vp9gpu._input import pixels
from vp9gpu._opencl.runtime import runtime_for
from vp9gpu._packet import Packet
from vp9gpu._session.settings import Settings
from vp9gpu.rtp import CLOCK_RATE, HEADER_BYTES, Packetizer, depacketize

__all__ = ["register"]

_TICK = Fraction(1, CLOCK_RATE)
_LEAST_KBPS = 20
_DEFAULTS = {
    "rate_control": "cbr",
    "buffer_ms": 1000,
    "buffer_initial_ms": 500,
    "buffer_optimal_ms": 600,
    "max_intra_rate_pct": 900,
    "keyframe_max_distance": None,  # Receivers ask for those that they need.
}
# aiortc sends each frame as it comes, at its own size, on RTP's clock.
_FIXED = {"width": None, "height": None, "timebase": _TICK, "lookahead": 0, "max_delay": 0}

_find_common_codecs = rtcpeerconnection.find_common_codecs


def register(**settings: Any) -> None:
    """Makes aiortc's connections offer VP9, prefer it, and encode it with vp9gpu.

    `settings` are fields of `Config`. `bitrate_kbps` is the rate at the start, and the most that
    the receiver's estimate can raise it to. Another call changes them for the senders to come.
    """
    if fixed := sorted(settings.keys() & _FIXED.keys()):
        raise ConfigError(f"{fixed[0]} must be left out, as aiortc's frames decide it")
    if settings.get("profile"):
        raise ConfigError(f"profile is {settings['profile']}, but must be 0, which is offered")
    settings = _DEFAULTS | settings | _FIXED | {"profile": 0}
    checked = Settings(settings).base
    refuse_two_passes(checked, "aiortc sends each frame once")
    runtime_for(checked)  # A sender would only log that there is no device.

    if not any(map(_is_vp9, codecs.CODECS["video"])):
        codecs.CODECS["video"][:0] = _codec_parameters()
    for module, name, ours in (
        (rtcrtpsender, "get_encoder", lambda: _Encoder(settings)),
        (rtcrtpreceiver, "get_decoder", _Decoder),
        (rtcrtpreceiver, "depayload", depacketize),
        (rtcrtpreceiver, "is_keyframe", _is_keyframe),
    ):
        setattr(module, name, _for_vp9(ours, getattr(codecs, name)))
    rtcpeerconnection.find_common_codecs = _vp9_first


def _is_vp9(codec: RTCRtpCodecParameters) -> bool:
    return codec.mimeType.lower() == "video/vp9"


def _for_vp9(ours: Any, theirs: Callable[..., object]) -> Callable[..., object]:
    return lambda codec, *rest: ours(*rest) if _is_vp9(codec) else theirs(codec, *rest)


def _codec_parameters() -> list[RTCRtpCodecParameters]:
    """VP9, and its retransmissions."""
    number = 1 + max(codec.payloadType or 0 for codec in codecs.CODECS["video"])
    feedback = [("nack", None), ("nack", "pli"), ("ccm", "fir"), ("goog-remb", None)]
    return [
        RTCRtpCodecParameters(
            "video/VP9",
            CLOCK_RATE,
            payloadType=number,
            rtcpFeedback=[RTCRtcpFeedback(*each) for each in feedback],
            parameters={"profile-id": "0"},
        ),
        RTCRtpCodecParameters(
            "video/rtx", CLOCK_RATE, payloadType=number + 1, parameters={"apt": number}
        ),
    ]


def _vp9_first(
    local_codecs: list[RTCRtpCodecParameters], remote_codecs: list[RTCRtpCodecParameters]
) -> list[RTCRtpCodecParameters]:
    """aiortc would follow the peer's order, and take any of its profiles for ours."""
    usable = [
        codec
        for codec in remote_codecs
        if not _is_vp9(codec) or str(codec.parameters.get("profile-id", 0)) == "0"
    ]
    return _find_common_codecs(local_codecs, sorted(usable, key=lambda codec: not _is_vp9(codec)))


def _is_keyframe(frame: bytes) -> bool:
    """The frame marker, profile 0, and neither a frame shown again nor an inter frame."""
    return bool(frame) and frame[0] >> 2 == 0b100000


def _ticks(source: "Frame | av.Packet[Any]") -> int:
    if source.pts is None or not source.time_base:
        raise ValueError("a track's frames need a pts and a time_base")
    base = source.time_base
    return round(Fraction(source.pts * CLOCK_RATE * base.numerator, base.denominator))


class _Encoder(base.Encoder):
    """One sender's. aiortc never closes it, so its stream ends when it is dropped."""

    def __init__(self, settings: dict[str, Any]) -> None:
        self._settings = settings
        self._encoder: Encoder | None = None
        self._packetizer = Packetizer(Config(width=1, height=1))
        self._last_pts: int | None = None
        self._offset = 0

    def _open(self, frame: av.VideoFrame) -> Encoder:
        self._close()
        tags = pixels.colours(frame)
        settings: dict[str, Any] = {name: tags[name] for name in ("color_space", "color_range")}
        if hdr_of(frame, Config(width=1, height=1)):
            settings["color_space"] = "bt709"  # It is tone-mapped.
        settings |= self._settings | {"width": frame.width, "height": frame.height}
        config = Config(**settings)
        self._most_kbps = config.target_kbps
        self._encoder = Encoder(dataclasses.replace(config, bitrate_kbps=self._most_kbps))
        return self._encoder

    def encode(
        self, frame: Frame, *, config: base.EncoderConfig, force_keyframe: bool = False
    ) -> tuple[list[bytes], int]:
        assert isinstance(frame, av.VideoFrame)
        encoder, size = self._encoder, (frame.width, frame.height)
        if encoder is None or size != (encoder.config.width, encoder.config.height):
            encoder = self._open(frame)
        if config.target_bitrate is not None:
            kbps = min(max(config.target_bitrate / 1000, _LEAST_KBPS), self._most_kbps)
            if kbps != encoder.config.bitrate_kbps:
                encoder.reconfigure(bitrate_kbps=kbps)
        pts = self._place(_ticks(frame), encoder.config.fps)
        packets = encoder.encode(frame, pts=pts, keyframe=force_keyframe)
        layers = encoder.config.temporal_layers
        return self._payloads(packets[0], layers, config) if packets else [], pts

    def _place(self, ticks: int, fps: Fraction) -> int:
        """Where a track's time starts again, as when a file is looped, it goes on at its pace."""
        if self._last_pts is not None and ticks + self._offset <= self._last_pts:
            self._offset = self._last_pts + round(CLOCK_RATE / fps) - ticks
        self._last_pts = ticks + self._offset
        return self._last_pts

    def pack(
        self, packet: "av.Packet[Any]", *, config: base.EncoderConfig
    ) -> tuple[list[bytes], int]:
        data = bytes(packet)
        coded = Packet(
            data=data,
            pts=_ticks(packet),
            is_keyframe=_is_keyframe(data),
            frame_number=0,
            qindex=0,
            quantizer=0,
            temporal_layer=0,
            buffer_ms=0,
            encode_ms=0,
        )
        return self._payloads(coded, 1, config), coded.pts

    def _payloads(self, packet: Packet, layers: int, config: base.EncoderConfig) -> list[bytes]:
        self._packetizer.mtu = HEADER_BYTES + config.max_payload_size
        self._packetizer.temporal_layers = layers
        return [datagram[HEADER_BYTES:] for datagram in self._packetizer.packetize(packet)]

    def reset(self) -> None:
        self._last_pts, self._offset = None, 0
        self._close()

    def _close(self) -> None:
        encoder, self._encoder = self._encoder, None
        if encoder:
            encoder.close()


class _Decoder(base.Decoder):
    """A peer that is offered VP9 may send it too."""

    def __init__(self) -> None:
        self._context = av.CodecContext.create("vp9", "r")

    def decode(self, encoded_frame: JitterFrame) -> list[Frame]:
        if not encoded_frame.data:  # Padding, which FFmpeg would take for the end.
            return []
        packet = av.Packet(encoded_frame.data)
        packet.pts, packet.time_base = encoded_frame.timestamp, _TICK
        return cast("list[Frame]", self._context.decode(packet))
