"""Long inputs in chunks: the same frames at the same times as in one piece."""

import re
from fractions import Fraction
from pathlib import Path

import av
import media
import numpy as np
import pytest
from media import HEIGHT, WIDTH, pictures, play, y4m

import vp9gpu
from vp9gpu._batch.chunks import chunk_frames
from vp9gpu._batch.seeking import SeekingSource

COUNT = 40
FRAMES = pictures(COUNT)
THIRD = {"chunk_seconds": 0.4, "speed": 9}  # of 12 frames each


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def make_video(name, codec, *, uneven=False, audio=None, pixels="yuv420p", **options):
    """Key frames come every 7 frames, so that chunks start between them."""
    with av.open(name, "w") as container:
        video = container.add_stream(codec, 30, options={"g": "7", **options})
        context = video.codec_context
        context.width, context.height, context.pix_fmt = WIDTH, HEIGHT, pixels
        sound = audio and container.add_stream(audio, 48000, layout="mono")
        for number, data in enumerate(FRAMES):
            samples = np.frombuffer(data, np.uint8).reshape(-1, WIDTH)
            frame = av.VideoFrame.from_ndarray(samples, "yuv420p").reformat(format=pixels)
            if pixels == "yuva420p":
                media.plane_arrays(frame)[3][:] = 5 * number
            frame.pts, frame.time_base = number + uneven * (number // 3), Fraction(1, 30)
            container.mux(video.encode(frame))
        container.mux(video.encode())
        if sound:
            wave = np.sin(np.arange(2 * 48000, dtype=np.float32) / 9)[None] / 2
            frame = av.AudioFrame.from_ndarray(wave, "flt", "mono")
            frame.sample_rate, frame.pts = 48000, 0
            container.mux([*sound.encode(frame), *sound.encode()])


def packets(name, kind):
    with av.open(name) as container:
        return [
            (packet.pts, packet.duration, bytes(packet) if kind == "audio" else None)
            for packet in container.demux()
            if packet.size and packet.stream.type == kind
        ]


def both_ways(source, suffix, **settings):
    """Lossless, so that a frame that is lost, repeated or badly decoded shows."""
    whole, cut = f"whole.{suffix}", f"cut.{suffix}"
    summary = vp9gpu.encode(source, whole, speed=9, lossless=True, **settings)
    (result,) = vp9gpu.encode_many([(source, cut)], lossless=True, **THIRD, **settings)
    assert result.error is None
    assert (result.frames, result.duration) == (summary.frames, summary.duration)
    assert play(cut).pictures == play(whole).pictures
    for kind in ("video", "audio"):
        assert packets(cut, kind) == packets(whole, kind)
    assert not list(Path().glob(".*"))
    return result


@pytest.mark.parametrize(
    ("source", "codec", "making", "suffix", "settings", "chunks"),
    [
        ("in.mp4", "libx264", {"audio": "aac", "bf": "3"}, "mp4", {}, 4),
        ("in.mkv", "libx264", {"audio": "aac", "uneven": True}, "webm", {}, 5),
        ("in.mp4", "mpeg4", {"audio": "aac", "bf": "2"}, "mp4", {"skip": 9, "limit": 35}, 3),
        ("in.ts", "mpeg2video", {"bf": "2"}, "ivf", {}, 4),
        ("in.webm", "libvpx", {"audio": "libopus"}, "webm", {"fps": 50}, 2),
    ],
)
def test_compressed_inputs(source, codec, making, suffix, settings, chunks, caplog):
    make_video(source, codec, **making)
    result = both_ways(source, suffix, **settings)
    assert result.chunks == chunks
    assert all("fps" in settings and "retimes" in notice for notice in media.notices(caplog))
    assert bool(packets(f"cut.{suffix}", "audio")) == ("audio" in making)


def test_a_late_chunk_does_not_decode_from_the_start(monkeypatch):
    make_video("in.mp4", "libx264")
    counts, close = [], SeekingSource.close
    monkeypatch.setattr(
        SeekingSource, "close", lambda s: (counts.append(s._decoder.frames), close(s))
    )
    (result,) = vp9gpu.encode_many([("in.mp4", "out.ivf")], lossless=True, **THIRD)
    assert result.chunks == 4 and 12 <= max(counts) <= 1 + 7 + 12


def test_alpha_is_cut_and_joined_with_its_colour():
    make_video("in.mkv", "ffv1", pixels="yuva420p")
    assert both_ways("in.mkv", "webm", alpha=True).chunks == 4
    frames = play("cut.webm", "libvpx-vp9").frames
    assert [media.plane_arrays(frame)[3][0, 0] for frame in frames] == list(range(0, 5 * COUNT, 5))


def test_y4m_keeps_a_fractional_rate_on_a_coarse_time_base():
    Path("in.y4m").write_bytes(y4m(FRAMES, media.HEADER.replace(b"30:1", b"30000:1001")))
    assert both_ways("in.y4m", "ivf", skip=3, timebase=Fraction(1, 1000)).chunks == 4
    assert play("cut.ivf").pictures == FRAMES[3:]


@pytest.mark.parametrize("source", ["in.h264", "in.avi"])
def test_an_input_without_timestamps_is_encoded_in_one_piece(source, caplog):
    make_video(source, "libx264")
    assert both_ways(source, "ivf").chunks == 1
    (notice,) = media.notices(caplog)
    assert re.search("no timestamp.*in one piece", notice)


def test_a_file_cut_short_in_its_last_chunk_fails_whole():
    Path("in.y4m").write_bytes(y4m(FRAMES[:26])[:-9])
    (result,) = vp9gpu.encode_many([("in.y4m", "out/cut.ivf")], **THIRD)
    assert "cut short in frame 26" in result.error and not list(Path("out").iterdir())


@pytest.mark.parametrize("lookahead", [0, None])
def test_warm_up_is_discarded_and_streams_change_no_byte(lookahead):
    Path("in.y4m").write_bytes(y4m(FRAMES))
    for streams in (1, 3):
        jobs = [("in.y4m", f"{streams}.ivf")]
        (result,) = vp9gpu.encode_many(
            jobs, streams=streams, psnr=True, lookahead=lookahead, **THIRD
        )
    data = Path("1.ivf").read_bytes()
    assert data == Path("3.ivf").read_bytes()
    stored = media.ivf_packets(data)
    assert [pts for pts, _ in stored] == list(range(COUNT))
    assert result.payload_bytes == sum(len(payload) for _, payload in stored)
    played = play(data, "libvpx-vp9")
    assert {0, 12, 24, 36} <= set(played.keyframes) and played.pictures == play(data).pictures
    a, b = (np.frombuffer(b"".join(p), np.uint8).astype(int) for p in (played.pictures, FRAMES))
    assert result.psnr == pytest.approx(10 * np.log10(255**2 / np.mean((a - b) ** 2)))


def test_quality_does_not_dip_at_a_join():
    rng = np.random.default_rng(1)
    texture = rng.normal(size=(80, 200))
    for axis in (0, 1, 0, 1):
        texture = texture + np.roll(texture, 1, axis)
    lumas = [128 + 6 * texture[:64, n : n + 64] + rng.normal(0, 2, (64, 64)) for n in range(90)]
    frames = [luma.clip(0, 255).astype(np.uint8).tobytes() + b"\x80" * 2048 for luma in lumas]
    Path("in.y4m").write_bytes(y4m(frames, media.HEADER.replace(b"W32 H16", b"W64 H64")))
    settings = {"speed": 9, "bitrate_kbps": 60, "keyframe_max_distance": 75, "rate_control": "cbr"}
    settings |= {"buffer_ms": 1000, "buffer_initial_ms": 500, "buffer_optimal_ms": 500}
    vp9gpu.encode("in.y4m", "whole.ivf", **settings)
    vp9gpu.encode_many([("in.y4m", "cut.ivf")], chunk_seconds=2.5, **settings)

    def error(name):
        both = (play(name).pictures[75:], frames[75:])
        a, b = (np.frombuffer(b"".join(each), np.uint8).astype(int) for each in both)
        return np.mean((a - b) ** 2)

    assert 10 * np.log10(error("whole.ivf") / error("cut.ivf")) > -0.5


@pytest.mark.parametrize(
    ("seconds", "interval", "frames"),
    [(5, None, 150), (5, 128, 128), (10, 128, 256), (2, 128, 60), (5, 0, 150), (0.001, 128, 1)],
)
def test_chunks_are_whole_key_frame_intervals(seconds, interval, frames):
    config = vp9gpu.Config(width=8, height=8, keyframe_max_distance=interval)
    assert chunk_frames(seconds, config) == frames
