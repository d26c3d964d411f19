"""The RTP payload against the layout of RFC 9628, and on loopback against FFmpeg's receiver."""

import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from fractions import Fraction
from pathlib import Path
from types import SimpleNamespace

import av
import numpy as np
import pytest
import scenes
from round_trip import round_trip

import vp9gpu
from vp9gpu import rtp
from vp9gpu._config import Config
from vp9gpu._errors import ConfigError, InputError

LOOPBACK = "127.0.0.1"
SAMPLE = Path(__file__).parents[2] / "samples" / "stream_rtp.py"
KEY_FRAME_352X288 = bytes.fromhex("82 49 83 42 00 15 f0 11 f6")

needs_ffmpeg = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="ffmpeg is not installed")


def config(**settings):
    return Config(width=352, height=288, **settings)


def packet(pts=0, *, key=False, layer=0, data=b"\x86\x00"):
    data = KEY_FRAME_352X288 + data if key else data
    return SimpleNamespace(data=data, pts=pts, is_keyframe=key, temporal_layer=layer)


def parse(datagram):
    """The fields of a datagram under the RFC's names, read a bit at a time."""
    bits = "".join(f"{byte:08b}" for byte in datagram)
    fields = SimpleNamespace()

    def read(**widths):
        nonlocal bits
        for name, width in widths.items():
            setattr(fields, name, int(bits[:width], 2))
            bits = bits[width:]
        return tuple(getattr(fields, name) for name in widths)

    assert read(version=2, padding=1, extension=1, csrc_count=4) == (2, 0, 0, 0)
    read(marker=1, payload_type=7, sequence=16, timestamp=32, ssrc=32)
    read(I=1, P=1, L=1, F=1, B=1, E=1, V=1, Z=1)
    assert not fields.F
    if fields.I:
        read(picture_id=15 if read(M=1) == (1,) else 7)
    if fields.L:
        read(TID=3, U=1, SID=3, D=1, TL0PICIDX=8)
    if fields.V:
        assert read(N_S=3, Y=1) == (0, 1)
        read(G=1, reserved=3, width=16, height=16)
        count = read(N_G=8)[0] if fields.G else 0
        fields.group = [read(t=3, u=1, r=2, reserved=2, p_diff=8) for _ in range(count)]
    fields.payload = datagram[len(datagram) - len(bits) // 8 :]
    return fields


def test_exact_bytes_of_a_layered_start():
    packetizer = rtp.Packetizer(
        config(temporal_layers=2),
        ssrc=0xAABBCCDD,
        sequence_number=7,
        timestamp=1,
        picture_id=0x1234,
    )
    (key,) = packetizer.packetize(packet(key=True, data=b""))
    (upper,) = packetizer.packetize(packet(1, layer=1))
    tl0 = f"{key[16]:02x}"
    structure = "18 0160 0120 02 1402 3401"
    assert key == bytes.fromhex(f"80e0 0007 00000001 aabbccdd ae 9234 10 {tl0} {structure}") + (
        KEY_FRAME_352X288
    )
    assert upper == bytes.fromhex(f"80e0 0008 00000bb9 aabbccdd ec 9235 30 {tl0} 8600")


@pytest.mark.parametrize("mtu", [64, 1200])
@pytest.mark.parametrize("key", [False, True])
def test_fragments_fit_and_join_up(mtu, key):
    packetizer = rtp.Packetizer(config(temporal_layers=3), mtu=mtu, payload_type=98)
    for size in (*range(1, 110), *range(1150, 1190), 5000):
        sent = packet(key=key, data=np.random.default_rng(size).bytes(size))
        datagrams = packetizer.packetize(sent)
        parts = [parse(datagram) for datagram in datagrams]
        rest = [0] * (len(parts) - 1)
        assert max(map(len, datagrams)) <= mtu
        assert b"".join(part.payload for part in parts) == sent.data
        assert all(part.payload for part in parts)
        assert [part.B for part in parts] == [1, *rest]
        assert [part.V for part in parts] == [key, *rest]
        assert [part.E for part in parts] == [part.marker for part in parts] == [*rest, 1]
        shared = {(p.P, p.payload_type, p.ssrc, p.timestamp, p.picture_id) for p in parts}
        assert [fields[:3] for fields in shared] == [(not key, 98, packetizer.ssrc)]


def test_counters_wrap():
    starts = {"sequence_number": 2**16 - 1, "timestamp": 2**32 - 3, "picture_id": 2**15 - 1}
    packetizer = rtp.Packetizer(config(fps="30000/1001", temporal_layers=2), **starts)
    parts = [parse(*packetizer.packetize(packet(pts))) for pts in range(300)]
    assert [(part.sequence, part.timestamp, part.picture_id) for part in parts[:2]] == [
        (2**16 - 1, 2**32 - 3, 2**15 - 1),
        (0, 3000, 0),
    ]
    assert {int(step) % 256 for step in np.diff([part.TL0PICIDX for part in parts])} == {1}


def test_timestamps_follow_the_callers_timebase():
    packetizer = rtp.Packetizer(config(timebase=Fraction(1, 1000)), timestamp=0)
    stamps = [parse(*packetizer.packetize(packet(pts))).timestamp for pts in (0, 17, 1000)]
    assert stamps == [0, 1530, 90000]


def test_three_layers():
    packetizer = rtp.Packetizer(config(temporal_layers=3))
    sent = [packet(key=layer == "K", layer=int(layer.replace("K", "0"))) for layer in "K21202K2"]
    parts = [parse(*packetizer.packetize(each)) for each in sent]
    assert [part.TID for part in parts] == [0, 2, 1, 2, 0, 2, 0, 2]
    assert [(part.TL0PICIDX - parts[0].TL0PICIDX) % 256 for part in parts] == [0] * 4 + [1, 1, 2, 2]
    assert {(part.L, part.F, part.U, part.SID, part.D) for part in parts} == {(1, 0, 1, 0, 0)}
    for key in (parts[0], parts[6]):
        assert (key.width, key.height) == (352, 288)
        assert key.group == [(0, 1, 1, 0, 4), (2, 1, 1, 0, 1), (1, 1, 1, 0, 2), (2, 1, 1, 0, 1)]


@pytest.mark.parametrize("layers", [2, 3])
def test_the_encoder_keeps_the_announced_pattern_through_dropped_frames(layers):
    starved = {"rate_control": "cbr", "bitrate_kbps": 20, "buffer_ms": 500, "drop_frame_pct": 50}
    settings = Config(width=64, height=48, temporal_layers=layers, max_q=30, **starved)
    frames = np.random.default_rng(0).integers(0, 256, (20, 48, 64), np.uint8)
    with vp9gpu.Encoder(settings) as encoder:
        packets = [p for n, f in enumerate(frames) for p in encoder.encode(f, keyframe=n == 9)]
    assert len(packets) < len(frames)
    packetizer = rtp.Packetizer(settings)
    for part in (parse(packetizer.packetize(each)[0]) for each in packets):
        if part.V:
            key = part
        place = (part.picture_id - key.picture_id) % 2**15 % len(key.group)
        assert key.group[place][0] == part.TID


def test_packets_with_lookahead_are_carried_whole():
    frames = scenes.moving(64, 48, 20)
    packets = round_trip(frames, lookahead=18, crf=10)
    packetizer = rtp.Packetizer(Config(width=64, height=48), mtu=100, timestamp=0)
    for number, each in enumerate(packets):
        parts = [parse(datagram) for datagram in packetizer.packetize(each)]
        assert b"".join(part.payload for part in parts) == each.data
        assert {part.timestamp for part in parts} == {3000 * number}
        assert (parts[0].B, parts[-1].E, parts[-1].marker, parts[0].P) == (1, 1, 1, number > 0)


def test_layers_can_be_hidden():
    packetizer = rtp.Packetizer(config(temporal_layers=3), layer_indices=False)
    key = parse(*packetizer.packetize(packet(key=True)))
    assert (key.L, key.G, parse(*packetizer.packetize(packet(layer=2))).L) == (0, 0, 0)


def test_bad_arguments_are_named():
    for name, value in [("mtu", 20), ("payload_type", 128), ("ssrc", -1), ("picture_id", 2**15)]:
        with pytest.raises(ConfigError, match=f"{name} is {value}, but must be an integer from"):
            rtp.Packetizer(config(), **{name: value})
    with pytest.raises(InputError, match="layer 2, but temporal_layers is 2"):
        rtp.Packetizer(config(temporal_layers=2)).packetize(packet(layer=2))
    with pytest.raises(ConfigError, match="IPv4 or IPv6"):
        rtp.sdp("a name", 5004)
    with pytest.raises(ConfigError, match="port is 0"):
        rtp.sdp(LOOPBACK, 0)


def test_sdp_lines():
    lines = rtp.sdp("::1", 5004, payload_type=98).split("\r\n")
    assert {"c=IN IP6 ::1", "m=video 5004 RTP/AVP 98", "a=rtpmap:98 VP9/90000"} <= set(lines)
    assert "c=IN IP4 239.0.0.1/1\r\n" in rtp.sdp("239.0.0.1", 5004)


def udp_socket():
    return socket.socket(socket.AF_INET, socket.SOCK_DGRAM)


def free_port_pair():
    """FFmpeg also listens on the next port, for RTCP."""
    while True:
        with udp_socket() as first, udp_socket() as second, suppress(OSError, OverflowError):
            first.bind((LOOPBACK, 0))
            port = first.getsockname()[1]
            second.bind((LOOPBACK, port + 1))
            return port


@contextmanager
def ffmpeg_receiver(folder, description, port, frames):
    """Yields a list that afterwards holds the time and bytes of each frame that FFmpeg received.

    FFmpeg stops only when it is sent one frame more than `frames`.
    """
    (folder / "stream.sdp").write_text(description)
    options = f"""-nostdin -v error -protocol_whitelist file,udp,rtp -localaddr {LOOPBACK}
        -listen_timeout 300 -analyzeduration 1 -fpsprobesize 0 -i stream.sdp
        -c copy -copyinkf -frames:v {frames} received.ivf"""
    received = []
    with subprocess.Popen(["ffmpeg", *options.split()], cwd=folder) as process:
        try:
            while f":{port:04X} " not in Path("/proc/net/udp").read_text():
                assert process.poll() is None
                time.sleep(0.02)
            yield received
            assert process.wait(timeout=30) == 0
        finally:
            process.kill()
    with av.open(folder / "received.ivf") as file:
        received += [(each.pts * each.time_base, bytes(each)) for each in file.demux() if each.size]


@needs_ffmpeg
@pytest.mark.parametrize("layers", [1, 3])
def test_ffmpeg_receives_the_encoders_frames_exactly(tmp_path, layers):
    settings = Config(width=64, height=48, temporal_layers=layers, min_q=30, max_q=30)
    frames = np.random.default_rng(0).integers(0, 256, (10, 48, 64), np.uint8)
    with vp9gpu.Encoder(settings) as encoder:
        packets = [p for n, f in enumerate(frames) for p in encoder.encode(f, keyframe=n == 5)]
    packetizer = rtp.Packetizer(settings, mtu=600, layer_indices=False, sequence_number=65530)
    datagrams = [datagram for each in packets for datagram in packetizer.packetize(each)]
    assert len(datagrams) > len(packets)
    assert (parse(datagrams[0]).width, parse(datagrams[0]).height) == (64, 48)

    port = free_port_pair()
    with ffmpeg_receiver(tmp_path, rtp.sdp(LOOPBACK, port), port, 9) as got, udp_socket() as udp:
        for datagram in datagrams:
            udp.sendto(datagram, (LOOPBACK, port))
    assert got == [(Fraction(number, 30), each.data) for number, each in enumerate(packets[:9])]


@needs_ffmpeg
def test_the_sample_streams_to_ffmpeg(tmp_path):
    port = free_port_pair()
    sample = [sys.executable, SAMPLE, LOOPBACK, str(port)]
    description = subprocess.check_output([*sample, "--sdp"], text=True)
    with ffmpeg_receiver(tmp_path, description, port, 6) as received:
        subprocess.run([*sample, "--size", "96", "64", "--frames", "7"], check=True)
    decoder = av.CodecContext.create("vp9", "r")
    pictures = [picture for _, data in received for picture in decoder.decode(av.Packet(data))]
    pictures += decoder.decode(None)
    assert [(picture.width, picture.height) for picture in pictures] == [(96, 64)] * 6
