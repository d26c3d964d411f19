"""Containers, and what is left in them when things go wrong."""

import errno
import io
import os
import struct
import threading
from fractions import Fraction

import media
import numpy as np
import pytest
from media import Pipe, encode, notices, pictures, play, y4m

import vp9gpu

FRAMES = pictures(6)
CLIP = y4m(FRAMES)
CONTAINERS = ["ivf", "webm", "mp4"]
CLOSED = io.BytesIO()
CLOSED.close()


def test_the_ivf_header():
    header = struct.unpack_from("<4sHH4sHHIIII", encode(CLIP, fps="30000/1001"))
    assert header == (b"DKIF", 0, 32, b"VP90", 32, 16, 30000, 1001, 6, 0)


def test_a_time_base_scales_the_timestamps():
    data = encode(CLIP, timebase=Fraction(1, 1000), limit=4)
    assert [pts for pts, _ in media.ivf_packets(data)] == [0, 33, 67, 100]
    with pytest.raises(vp9gpu.ConfigError, match="at most one frame, 1/30"):
        encode(CLIP, timebase=Fraction(1, 10))


@pytest.mark.parametrize("container", [*CONTAINERS, "mkv"])
def test_files_objects_and_pipes_hold_the_same_video(container, tmp_path):
    settings = {"speed": 9, "lossless": True, "keyframe_max_distance": 4}
    path, shared, pipe = tmp_path / f"a: %d.{container}", io.BytesIO(b"prefix"), Pipe()
    shared.seek(6)
    for destination in (path, shared, pipe):
        vp9gpu.encode(io.BytesIO(CLIP), destination, container=container, **settings)
    assert shared.getvalue() == b"prefix" + path.read_bytes()
    for played in (play(path), play(pipe.data.getvalue())):
        assert (played.pictures, played.keyframes) == (FRAMES, [0, 4])
        assert played.times == pytest.approx([n / 30 for n in range(6)], abs=0.0005)
    assert (play(path).duration, play(path).rate) == (0.2, 30)


@pytest.mark.parametrize("container", ["webm", "mp4"])
def test_seeking_lands_on_the_key_frame_before(container):
    data = encode(CLIP, container, fps=1, lossless=True, keyframe_max_distance=2)
    with media.open_media(data) as file:
        file.seek(3_500_000)
        assert next(file.decode(video=0)).time == 2


def test_a_file_opened_for_appending_is_treated_as_a_pipe(tmp_path):
    with open(tmp_path / "out.ivf", "ab") as file:
        vp9gpu.encode(io.BytesIO(CLIP), file, speed=9)
    assert len(media.ivf_packets((tmp_path / "out.ivf").read_bytes())) == 6


def test_the_extension_chooses_first(tmp_path, caplog):
    for name, container, magic in [("a.IVF", "webm", b"DKIF"), ("b", None, b"\x1a\x45\xdf\xa3")]:
        vp9gpu.encode(io.BytesIO(CLIP), tmp_path / name, container=container, limit=1, speed=9)
        assert (tmp_path / name).read_bytes()[:4] == magic
    (notice,) = notices(caplog)
    assert "as ivf" in notice


def test_the_extension_of_another_format_gets_a_notice(tmp_path, caplog):
    vp9gpu.encode(io.BytesIO(CLIP), tmp_path / "a.MOV", limit=1, speed=9)
    (notice,) = notices(caplog)
    assert "as webm" in notice and "does not write .mov" in notice


@pytest.mark.parametrize("container", ["webm", "mp4"])
@pytest.mark.parametrize(
    ("extra", "settings", "tags"),
    [
        (b"", {"color_space": "bt709"}, (1, 1)),
        (b"", {"color_space": "bt2020", "color_range": "full"}, (9, 2)),
        (b" XCOLORRANGE=FULL", {}, (5, 2)),
    ],
)
def test_container_and_bitstream_carry_the_same_colour_tags(container, extra, settings, tags):
    data = encode(y4m(FRAMES[:1], b"YUV4MPEG2 W32 H16 F30:1%s\n" % extra), container, **settings)
    frame = play(data, decoder="vp9").frames[0]
    assert (frame.colorspace, frame.color_range) == tags
    if container == "webm":
        assert b"\x55\xb1\x81%c" % tags[0] in data and b"\x55\xb9\x81%c" % tags[1] in data
    else:
        flags, _, _, matrix = data.partition(b"vpcC")[2][6:10]
        assert (matrix, 1 + flags % 2) == tags


@pytest.mark.parametrize(
    ("container", "settings", "size", "aspect", "notice"),
    [
        ("mp4", {}, (32, 16), Fraction(3, 2), None),
        ("webm", {}, (48, 16), 1, "scaling it to square pixels, 48x16"),
        ("ivf", {}, (32, 16), 1, "only MP4 output keeps"),
        ("mp4", {"width": 24}, (24, 8), 1, None),
        ("webm", {"width": 20, "height": 30}, (20, 30), 1, None),
    ],
)
def test_pixel_aspect_and_rescaling(container, settings, size, aspect, notice, caplog):
    flat = bytes([60] * 512 + [90] * 128 + [200] * 128)
    clip = y4m([flat], b"YUV4MPEG2 W32 H16 F30:1 A3:2\n")
    played = play(encode(clip, container, min_q=1, max_q=1, **settings))
    assert (played.size, played.aspect or 1) == (size, aspect)
    assert [set(p.flat) for p in media.plane_arrays(played.frames[0])] == [{60}, {90}, {200}]
    assert [notice in message for message in notices(caplog)] == [True] * bool(notice)


def test_the_summary_and_the_callbacks_describe_the_file():
    jobs, packets, output = [], [], io.BytesIO()
    summary = vp9gpu.encode(
        io.BytesIO(CLIP),
        output,
        container="ivf",
        psnr=True,
        speed=9,
        on_start=jobs.append,
        on_packet=packets.append,
    )
    stored = media.ivf_packets(output.getvalue())
    assert [(packet.pts, packet.data) for packet in packets] == stored
    assert [(job.source, job.container, job.config) for job in jobs] == [
        ("y4m 32x16", "ivf", summary.config)
    ]
    payload = sum(len(data) for _, data in stored)
    assert (summary.frames, summary.payload_bytes, summary.duration) == (6, payload, 0.2)
    assert summary.bitrate_kbps == pytest.approx(payload * 8 / 200)

    def samples(frames):
        return np.array([np.frombuffer(frame, np.uint8) for frame in frames], float)

    def decibels(squares, axis=None):
        return np.minimum(10 * np.log10(255**2 / np.maximum(squares.mean(axis), 1e-12)), 100)

    squares = (samples(play(output.getvalue()).pictures) - samples(FRAMES)) ** 2
    planes = map(decibels, np.split(squares, [512, 640], axis=1))
    assert summary.psnr == pytest.approx((decibels(squares), decibels(squares, 1).mean(), *planes))


def test_stop_finishes_the_file():
    stop, output = threading.Event(), io.BytesIO()
    settings = {"lookahead": 0, "max_delay": 2, "on_packet": lambda _: stop.set(), "stop": stop}
    summary = vp9gpu.encode(io.BytesIO(CLIP), output, **settings)
    assert summary.stopped and 1 <= summary.frames <= 3
    played = play(output.getvalue())
    assert len(played.frames) == summary.frames
    assert played.duration == pytest.approx(summary.frames / 30, abs=0.001)


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("failure", [vp9gpu.DeviceError("out of memory"), KeyboardInterrupt()])
def test_a_failure_in_mid_stream_leaves_a_file_that_plays(container, failure, monkeypatch):
    real = vp9gpu.Encoder.encode

    def fail_on_the_fourth(encoder, frame, **keywords):
        if keywords["pts"] == 3:
            raise failure
        return real(encoder, frame, **keywords)

    monkeypatch.setattr(vp9gpu.Encoder, "encode", fail_on_the_fourth)
    output, threads = io.BytesIO(), set(threading.enumerate())
    with pytest.raises(type(failure)):
        vp9gpu.encode(
            io.BytesIO(CLIP), output, container=container, lossless=True, max_delay=0, lookahead=0
        )
    played = play(output.getvalue())
    assert (played.pictures, played.duration) == (FRAMES[:3], 0.1)
    assert not [t for t in set(threading.enumerate()) - threads if t.name == "vp9gpu-read"]


class SmallDisk(io.BytesIO):
    def write(self, data):
        if self.tell() + len(data) > 700:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return super().write(data)


@pytest.mark.parametrize("container", CONTAINERS)
def test_a_full_disk_and_a_closed_pipe_are_output_errors(container, capfd):
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "wb", buffering=0) as pipe:
        for destination, message in [(SmallDisk(), "No space left"), (pipe, "closed the pipe")]:
            with pytest.raises(vp9gpu.OutputError, match=message):
                vp9gpu.encode(
                    io.BytesIO(CLIP), destination, container=container, lossless=True, speed=9
                )
    assert "Traceback" not in capfd.readouterr().err


def test_ivf_counts_and_reports_the_packets_that_a_full_disk_has_taken():
    class Disk(io.BytesIO):
        def write(self, data):
            if self.tell() >= room:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            return super().write(data[: room - self.tell()])

    def encode(destination):
        settings = {"container": "ivf", "speed": 9, "on_packet": packets.append}
        vp9gpu.encode(io.BytesIO(media.y4m(media.pictures(9))), destination, **settings)

    packets = []
    encode(io.BytesIO())
    room, packets = 32 + sum(12 + len(packet.data) for packet in packets[:6]) - 1, []
    with pytest.raises(vp9gpu.OutputError, match="No space left"):
        encode(disk := Disk())
    assert len(packets) == int.from_bytes(disk.getvalue()[24:28], "little") == 5


@pytest.mark.parametrize("container", CONTAINERS)
def test_an_interrupted_write_to_a_pipe_is_the_last(container, capfd):
    class Stalled(Pipe):
        writes = 0

        def write(self, data):
            self.writes += 1
            raise KeyboardInterrupt

    pipe = Stalled()
    with pytest.raises(KeyboardInterrupt):
        vp9gpu.encode(io.BytesIO(CLIP), pipe, container=container, speed=9)
    assert pipe.writes == 1 and "Traceback" not in capfd.readouterr().err


def test_the_input_is_never_the_output(tmp_path):
    source = tmp_path / "in.y4m"
    source.write_bytes(CLIP)
    (tmp_path / "soft.webm").symlink_to(source)
    (tmp_path / "hard.ivf").hardlink_to(source)
    with open(source, "r+b") as opened:
        for destination in (source, tmp_path / "soft.webm", tmp_path / "hard.ivf", opened):
            with pytest.raises(vp9gpu.OutputError, match="is also the input"):
                vp9gpu.encode(source, destination)
    assert source.read_bytes() == CLIP


@pytest.mark.parametrize(
    ("source", "destination", "settings", "message"),
    [
        ("missing.y4m", "a.ivf", {}, "cannot read missing.y4m: No such file"),
        (".", "a.ivf", {}, "cannot read .: it is a folder that holds no images"),
        (io.StringIO(), "a.ivf", {}, "open for reading bytes"),
        ("in.y4m", io.StringIO(), {}, "open for writing bytes"),
        (CLOSED, "a.ivf", {}, "cannot read the input: it is closed"),
        ("in.y4m", CLOSED, {}, "cannot write the output: it is closed"),
        ("in.y4m", "nowhere/a.ivf", {}, "its folder does not exist"),
        ("in.y4m", ".", {}, "not a folder"),
        ("in.y4m", "a.ivf", {"bitrate": 5}, "'bitrate' is not a setting; try bitrate_kbps"),
        ("in.y4m", "a", {"container": "avi"}, "one of ivf, webm, mkv, mp4"),
        ("in.y4m", "a.ivf", {"raw_format": "rgb"}, "one of i420, yv12, nv12"),
        ("in.y4m", "a.mp4", {"alpha": True}, "alpha needs WebM"),
        ("in.y4m", "a.ivf", {"skip": -1}, "skip is -1"),
        ("in.y4m", "a.ivf", {"skip": 5, "limit": 5}, "counts skipped frames"),
    ],
)
def test_bad_arguments_name_their_cause(
    source, destination, settings, message, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.y4m").write_bytes(CLIP)
    with pytest.raises(vp9gpu.Error, match=message):
        vp9gpu.encode(source, destination, **settings)
    assert os.listdir() == ["in.y4m"]
