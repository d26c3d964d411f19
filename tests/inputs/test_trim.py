"""`start` and `end`: the frames that are kept, the little that is decoded, and the sound."""

import io
from datetime import timedelta

import media
import numpy as np
import pytest
from media import Pipe, encode, made, notices, pictures, play, y4m

import vp9gpu
from vp9gpu._input.decoder import Decoder
from vp9gpu._input.demuxer import Demuxer

pytestmark = media.needs("ffmpeg")

EXACT = {"lossless": True, "lookahead": 0}
VIDEO = "-f lavfi -i testsrc2=s=32x16:r=10:d=40,noise=alls=30:allf=t -pix_fmt yuv420p"
H264 = "-c:v libx264 -g 20 -sc_threshold 0 -bf 3"
SOURCES = {
    "in.mp4": H264,
    "in.mkv": f"{H264} -x264-params open-gop=1",
    "in.ts": H264,
    "in.avi": "-c:v mpeg4 -g 20 -bf 2",
    "in.h264": H264,
}


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sources")
    return {name: made(folder / name, f"{VIDEO} {codec}") for name, codec in SOURCES.items()}


def decoded(path):
    with media.open_media(path) as container:
        frames = container.decode(video=0)
        return [b"".join(p.tobytes() for p in media.plane_arrays(frame)) for frame in frames]


def count_calls(monkeypatch, owner, name):
    calls, method = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args: calls.append(1) or method(*args))
    return calls


@pytest.mark.parametrize("name", SOURCES)
@pytest.mark.parametrize(("start", "first"), [(33.9, 339), ("0:33.85", 339), (34, 340)])
def test_the_cut_is_exact_to_the_frame(name, start, first, sources, monkeypatch, caplog):
    expected = decoded(sources[name])[first:343]
    sent = count_calls(monkeypatch, Decoder, "decode")
    read = count_calls(monkeypatch, Demuxer, "read_ahead")
    played = play(encode(sources[name], "webm", start=start, end=34.3, **EXACT))
    assert played.pictures == expected
    assert played.times == pytest.approx(np.arange(len(expected)) / 10, abs=0.001)
    assert notices(caplog) == []
    assert len(sent) < 70 or name == "in.h264"  # It has no timestamps.
    assert len(read) < 200 or name not in ("in.mp4", "in.mkv")


def test_a_pipe_a_part_to_the_end_and_two_passes(sources):
    frames = decoded(sources["in.mkv"])
    piped = Pipe(sources["in.mkv"].read_bytes())
    assert (
        play(encode(piped, start=timedelta(seconds=2.5), end=3, **EXACT)).pictures == frames[25:30]
    )
    assert play(encode(sources["in.mkv"], start=39.7, end=99, **EXACT)).pictures == frames[397:]
    assert play(encode(sources["in.mkv"], end=0.2, **EXACT)).pictures == frames[:2]
    assert play(encode(sources["in.mkv"], skip=396, limit=398, **EXACT)).pictures == frames[396:398]
    assert len(play(encode(sources["in.mp4"], start=30, end=30.5, passes=2)).frames) == 5


def test_skip_and_limit_count_from_the_start(sources):
    data = encode(sources["in.mp4"], start=20, skip=2, limit=5, **EXACT)
    assert play(data).pictures == decoded(sources["in.mp4"])[202:205]


@pytest.mark.parametrize("wrap", [io.BytesIO, Pipe])
def test_uncompressed_video_is_cut_by_its_rate(wrap):
    frames = pictures(9)
    assert play(encode(wrap(y4m(frames)), start=0.1, end=0.2, **EXACT)).pictures == frames[3:6]
    raw = {"raw_format": "yuv420p", "width": 32, "height": 16, "fps": 2}
    assert play(encode(wrap(b"".join(frames)), start=3.5, **raw, **EXACT)).pictures == frames[7:]


def test_a_recording_that_rests_starts_with_the_picture_that_shows(tmp_path):
    arguments = "-vf \"select='not(between(n,5,24))'\" -fps_mode passthrough -t 3"
    source = made(tmp_path / "in.mkv", f"{VIDEO} {arguments} {H264}")
    played = play(encode(source, "webm", start=1.5, end=2.7, **EXACT))
    assert played.pictures == decoded(source)[4:7]
    assert played.times == pytest.approx([0, 1, 1.1])


def test_time_goes_on_through_joined_files(tmp_path):
    part = made(tmp_path / "part.ts", f"{VIDEO} {H264} -t 3")
    frames = decoded(part)
    joined = play(encode(part.read_bytes() * 2, start=4, end=4.3, **EXACT))
    assert joined.pictures == frames[10:13]


@pytest.mark.parametrize(
    ("name", "codec", "container"),
    [
        ("in.mp4", "aac", "webm"),
        ("in.mp4", "aac", "mp4"),
        ("in.mkv", "libopus", "webm"),
        ("in.ts", "mp2", "mp4"),
    ],
)
@pytest.mark.parametrize("filters", [None, "hflip,fps=4"])
def test_the_sound_stays_in_step(name, codec, container, filters, tmp_path):
    source = made(tmp_path / name, f"{media.flashes_and_beeps(16)} -g 6 -c:a {codec}")
    flashes, beeps, _ = media.events(source)
    data = encode(source, container, start=12.2, end=14.2, filters=filters, lookahead=0)
    our_flashes, our_beeps, start = media.events(data)
    assert start < 0.01 and our_flashes - start == pytest.approx([0.25, 1.25], abs=0.002)
    lead = beeps[12] - flashes[12]
    assert our_beeps - our_flashes == pytest.approx([lead, lead], abs=0.008)
    assert play(data).duration == pytest.approx(2, abs=0.06)


@pytest.mark.parametrize("times", [{"start": 41}, {"start": 3.01, "end": 3.05}])
def test_a_part_without_frames_is_an_error(times, sources, tmp_path):
    (tmp_path / "in.y4m").write_bytes(y4m(pictures(9), b"YUV4MPEG2 W32 H16 F10:1\n"))
    for source in (sources["in.mp4"], sources["in.ts"], tmp_path / "in.y4m"):
        with pytest.raises(vp9gpu.InputError, match=r"no frame to encode from|410 leaves none"):
            vp9gpu.encode(source, tmp_path / "out.webm", **times)
    assert not (tmp_path / "out.webm").exists()


@pytest.mark.parametrize("time", ["", "-1", "1:5:", "1:75", "1,5", "10s", float("nan"), True])
def test_a_wrong_time_is_refused(time):
    with pytest.raises(vp9gpu.ConfigError, match=r"start is .* must be a time such as"):
        encode(b"", start=time)


def test_the_end_must_follow_the_start():
    with pytest.raises(vp9gpu.ConfigError, match="must be after the start, 1:00:05"):
        encode(b"", start="1:00:05", end=3605)
