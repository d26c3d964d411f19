"""`filters`: the pictures that the ffmpeg command makes of the same graph, and their times."""

import shlex
from fractions import Fraction

import media
import numpy as np
import pytest
from media import Pipe, encode, made, notices, pictures, play, y4m

import vp9gpu
from vp9gpu._cli.main import main

pytestmark = media.needs("ffmpeg")

EXACT = {"lossless": True, "lookahead": 0}
VIDEO = "-f lavfi -i testsrc2=s=48x32:r=25:d=0.4 -pix_fmt yuv420p"


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return made(tmp_path_factory.mktemp("source") / "in.mkv", f"{VIDEO} -c:v libx264")


def by_ffmpeg(source, graph):
    raw = ("-fps_mode", "passthrough", "-f", "rawvideo", "-pix_fmt", "yuv420p", "-")
    return media.ffmpeg("-i", source, "-vf", graph, *raw)


@pytest.mark.parametrize(
    ("graph", "size", "rate"),
    [
        ("crop=16:16,fps=10", (16, 16), 10),
        ("fps=30000/1001", (48, 32), Fraction(30000, 1001)),
        (" transpose = clock , pad=w=iw+8:h=ih:color=black", (40, 48), 25),
        ("split[a][b];[b]hflip[c];[a][c]hstack", (96, 32), 25),
        (r"select='not(mod(n,2))',crop=min(iw\,ih):ih", (32, 32), Fraction(25, 2)),
        ("setpts=2*PTS,reverse", (48, 32), Fraction(25, 2)),
        ("trim=end_frame=3", (48, 32), 25),
    ],
)
def test_a_graph_gives_what_ffmpeg_gives(graph, size, rate, source, caplog):
    started = []
    played = play(encode(source, "webm", filters=graph, on_start=started.append, **EXACT))
    assert b"".join(played.pictures) == by_ffmpeg(source, graph)
    assert (played.size, started[0].config.fps) == (size, rate)
    count = len(played.frames)
    assert played.times == pytest.approx(np.arange(count) / float(rate), abs=0.001)
    assert played.duration == pytest.approx(count / rate, abs=0.002)
    assert notices(caplog) == []


def test_uncompressed_video_and_a_pipe():
    frames = pictures(4)
    assert play(encode(Pipe(y4m(frames)), filters="fps=15", **EXACT)).pictures == frames[::2]
    raw = {"width": 32, "height": 16, "filters": "null", **EXACT}
    for layout in ("yv12", "nv12"):
        plain = encode(b"".join(frames), raw_format=layout, **raw | {"filters": None})
        assert (
            play(encode(b"".join(frames), raw_format=layout, **raw)).pictures
            == play(plain).pictures
        )


@pytest.mark.parametrize("name", ["in.ts", "in.y4m"])
def test_the_notice_on_interlacing_names_the_filter_that_ends_it(name, tmp_path, caplog):
    codec = "-flags +ilme+ildct" * (name == "in.ts")
    source = made(tmp_path / name, f"{VIDEO} -vf interlace=scan=bff,setpts=N/25/TB -r 25 {codec}")
    fields = 2 * len(play(encode(source, lookahead=0)).frames)
    (notice,) = notices(caplog)
    assert "--vf=bwdif" in notice
    caplog.clear()
    played = play(encode(source, "webm", filters="bwdif", lookahead=0))
    assert played.times == pytest.approx(np.arange(fields) / 50, abs=0.001)
    assert notices(caplog) == []
    first = play(encode(source, filters="separatefields", **EXACT)).frames[0]
    assert (
        media.plane_arrays(first)[0] == media.plane_arrays(play(source).frames[0])[0][1::2]
    ).all()


def test_the_notice_on_a_frame_rate_names_the_filter(tmp_path, caplog):
    encode(made(tmp_path / "in.mkv", f"-f lavfi -i sine=d=0.4 {VIDEO}"), "webm", fps=10)
    (notice,) = notices(caplog)
    assert "--vf=fps=10" in notice


def test_filters_see_the_picture_upright_and_keep_its_tags(tmp_path):
    tags = "-colorspace bt709 -color_primaries bt709 -color_trc bt709 -color_range pc"
    flat = made(tmp_path / "flat.mp4", f"{VIDEO} {tags}")
    source = made(tmp_path / "in.mp4", f"-i {flat} -c copy -metadata:s:v rotate=90")
    played = play(encode(source, "webm", filters="crop=32:16:0:0", **EXACT))
    upright = play(encode(source, "webm", **EXACT))
    assert played.tags == upright.tags == (1, 2, 1, 1)
    assert [p[:512] for p in played.pictures] == [p[:512] for p in upright.pictures]


def test_the_pixel_aspect_and_the_size_follow_the_filters(source):
    assert play(encode(source, "mp4", filters="scale=24:32", lookahead=0)).aspect == 2
    assert play(encode(source, "webm", filters="crop=32:32", height=16, lookahead=0)).size == (
        16,
        16,
    )


def test_a_size_that_changes_gets_a_new_graph(tmp_path):
    parts = [
        made(tmp_path / f"{w}.ts", f"{VIDEO} -vf scale={w}:32,setsar=1 -c:v libx264")
        for w in (48, 64)
    ]
    data = encode(b"".join(part.read_bytes() for part in parts), filters="crop=32:32", **EXACT)
    assert b"".join(play(data).pictures) == b"".join(by_ffmpeg(p, "crop=32:32") for p in parts)


@pytest.mark.parametrize(
    ("graph", "cause"),
    [
        ("", "a filter is missing"),
        ("hflip,", "a filter is missing"),
        ("crop='16", "cannot read"),
        ("mirror", "has no filter mirror"),
        ("crop=1080:1080", "Invalid too big or non positive size"),
        ("crop=wide=3", "wide"),
        ("split", "one input and one output, and has 1 and 2"),
        ("volume=2", "type mismatch"),
    ],
)
def test_a_wrong_graph_is_refused_with_the_cause(graph, cause, source, tmp_path, capfd):
    assert main([str(source), f"--vf={graph}", "-o", str(tmp_path / "out.webm")]) == 2
    (said,) = capfd.readouterr().err.splitlines()
    assert cause in said and not (tmp_path / "out.webm").exists()


def test_a_graph_that_leaves_nothing_and_an_input_that_is_cut(source, tmp_path):
    with pytest.raises(vp9gpu.InputError, match="the filters leave no frame"):
        encode(source, filters="select=0")
    with pytest.raises(vp9gpu.InputError, match="frame 4"):
        vp9gpu.encode(Pipe(y4m(pictures(4))[:-9]), tmp_path / "out.ivf", filters="hflip", speed=9)
    assert len(play(tmp_path / "out.ivf").frames) == 3


def test_a_clip_of_a_talk_within_a_size(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    made("talk.mov", "-f lavfi -i testsrc2=s=48x32:r=12:d=70 -f lavfi -i sine=d=70:r=8000")
    line = "talk.mov --start=1:05 --end=1:06 --vf=crop=32:32,fps=30 --target-size=14k -o clip.webm"
    assert main([*shlex.split(line), "--cpu-used=9"]) == 0
    played = play(tmp_path / "clip.webm")
    assert (played.size, len(played.frames)) == ((32, 32), 30)
    assert 12_000 < (tmp_path / "clip.webm").stat().st_size <= 14_000
