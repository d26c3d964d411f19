"""The audio tracks, subtitles, chapters and tags that come along, as ffprobe sees them."""

import io
import json
import subprocess

import media
import pytest
from media import encode, made, notices

import vp9gpu

pytestmark = media.needs("ffmpeg")

TITLE = "Æ <b> & 100%"
TAGS = f""";FFMETADATA1
title={TITLE}
location=+48.8577+002.2950/
comment=private
[CHAPTER]\nTIMEBASE=1/10\nSTART=0\nEND=10\ntitle=One
[CHAPTER]\nTIMEBASE=1/10\nSTART=10\nEND=20\ntitle=Två
[CHAPTER]\nTIMEBASE=1/10\nSTART=20\nEND=30\ntitle=Three
"""
CUES = """1\n00:00:00,200 --> 00:00:00,800\nFirst\n
2\n00:00:01,000 --> 00:00:01,900\n1 < 2 & ça\nva\n
3\n00:00:02,400 --> 00:00:02,900\nLast\n\n"""


@pytest.fixture(scope="module")
def films(tmp_path_factory):
    folder = tmp_path_factory.mktemp("films")
    (folder / "tags").write_text(TAGS)
    (folder / "in.srt").write_text(CUES)
    arguments = (
        "-f lavfi -i testsrc2=s=32x16:r=4:d=3 -f lavfi -i sine=d=3 "
        f"-f lavfi -i anoisesrc=d=3,aformat=cl=5.1 -i {folder}/in.srt -i {folder}/tags "
        "-map 0 -map 1 -map 2 -map 3 -map_metadata 4 -c:a aac -disposition:a:0 default "
        "-metadata:s:v language=swe -metadata:s:a:0 language=eng -metadata:s:a:1 language=fra "
        "-metadata:s:s language=deu"
    )
    codecs = {"in.mkv": "srt", "ass.mkv": "ass", "in.mp4": "mov_text"}
    return {name: made(folder / name, f"{arguments} -c:s {codecs[name]}") for name in codecs}


def probed(path):
    command = ["ffprobe", "-v", "error", "-of", "json", "-show_format", "-show_streams"]
    return json.loads(subprocess.check_output([*command, "-show_chapters", path]))


def sounds(data):
    """Each track's language, channels and kbit/s."""
    with media.open_media(data) as container:
        packets = [(packet.stream_index, packet.size) for packet in container.demux()]
        return [
            (s.language, s.codec_context.channels, sum(n for i, n in packets if i == s.index) / 375)
            for s in container.streams.audio
        ]


def cues(path):
    return media.ffmpeg("-i", path, "-c:s", "text", "-f", "srt", "-").decode().replace("\r", "")


@pytest.mark.parametrize(
    ("name", "container"),
    [
        ("in.mkv", "webm"),
        ("in.mkv", "mkv"),
        ("ass.mkv", "mp4"),
        ("in.mp4", "webm"),
        ("in.mp4", "mp4"),
    ],
)
def test_what_comes_along_and_what_does_not(name, container, films, tmp_path, caplog):
    output = tmp_path / f"out.{container}"
    vp9gpu.encode(films[name], output, audio_track="all", speed=9, lookahead=0)
    found = probed(output)
    languages = [s["tags"]["language"] for s in found["streams"] if s["codec_type"] != "data"]
    assert languages == ["swe", "eng", "fra", "deu"]
    assert found["format"]["tags"]["title"] == TITLE
    chapters = [(float(c["start_time"]), c["tags"]["title"]) for c in found["chapters"]]
    assert chapters == [
        (pytest.approx(n, abs=0.03), t) for n, t in enumerate(["One", "Två", "Three"])
    ]
    assert "1 < 2 & ça\nva\n" in cues(output) and cues(output).count("-->") == 3
    assert "48.8577" in str(probed(films[name])) and "48.8577" not in str(found)
    assert b"private" not in output.read_bytes()
    assert notices(caplog) == []


@pytest.mark.parametrize("container", ["webm", "mp4"])
def test_subtitles_and_chapters_are_cut_with_the_video(container, films, tmp_path):
    output = tmp_path / f"out.{container}"
    vp9gpu.encode(films["in.mp4"], output, start=1.5, end=2.5, audio=False, speed=9, lookahead=0)
    times = [line for line in cues(output).splitlines() if "-->" in line]
    assert times == ["00:00:00,000 --> 00:00:00,400", "00:00:00,900 --> 00:00:01,000"]
    found = probed(output)
    chapters = [(float(c["end_time"]), c["tags"]["title"]) for c in found["chapters"]]
    assert chapters == [(0.5, "Två"), (1, "Three")]
    assert float(found["format"]["duration"]) == 1


@pytest.mark.parametrize(("track", "expected"), [(None, "eng"), (2, "fra"), ("FRA", "fra")])
def test_a_track_is_chosen_by_number_or_language(track, expected, films):
    data = encode(films["in.mkv"], "webm", audio_track=track, lookahead=0)
    assert [language for language, _, _ in sounds(data)] == [expected]


@pytest.mark.parametrize("container", ["webm", "mp4"])
def test_bitrate_and_channels(container, films):
    asked = {"audio_track": 2, "audio_channels": 2, "audio_bitrate": "48k", "lookahead": 0}
    assert sounds(encode(films["in.mp4"], container, **asked)) == [
        ("fra", 2, pytest.approx(48, rel=0.3))
    ]


def test_a_target_size_counts_every_track_and_surround_has_a_least_rate(films, caplog):
    data = encode(films["in.mkv"], "webm", audio_track="all", audio_bitrate=64, target_size=48_000)
    assert len(sounds(data)) == 2 and 44_000 < len(data) <= 48_000
    assert notices(caplog) == ["5.1 audio cannot take 64 kbit/s; giving it 120"]


def test_subtitles_can_be_left_out(films, caplog):
    data = encode(films["in.mkv"], "webm", subtitles=False, audio_track="all", lookahead=0)
    with media.open_media(data) as container:
        assert not container.streams.subtitles
    assert notices(caplog) == []


@pytest.mark.parametrize("output", [io.BytesIO, media.Pipe])
def test_fragments_have_chapters_but_no_subtitles(output, films, tmp_path, caplog):
    file, path = output(), tmp_path / "out.mp4"
    asked = {"container": "mp4", "fragmented": output is io.BytesIO, "audio_track": "all"}
    vp9gpu.encode(films["in.mkv"], file, keyframe_max_distance=2, speed=9, lookahead=0, **asked)
    path.write_bytes(getattr(file, "data", file).getvalue())
    found = probed(path)
    kinds = [each["codec_type"] for each in found["streams"] if each["codec_type"] != "data"]
    assert kinds == ["video", "audio", "audio"] and len(found["chapters"]) == 3
    assert len(media.play(path).frames) == 12
    assert notices(caplog) == ["leaving the subtitles out, as MP4 in fragments holds none"]


def test_chunks_carry_the_same_tracks(films, tmp_path):
    job = vp9gpu.BatchJob(films["in.mkv"], tmp_path / "out.webm")
    settings = {"audio_track": "all", "speed": 9, "keyframe_max_distance": 4}
    (result,) = vp9gpu.encode_many([job], chunk_seconds=1, **settings)
    whole = encode(films["in.mkv"], "webm", **settings)
    assert result.chunks > 1 and sounds(job.destination) == sounds(whole)
    assert cues(job.destination).count("-->") == len(probed(job.destination)["chapters"]) == 3


def test_a_track_that_is_not_there_names_those_that_are(films):
    with pytest.raises(
        vp9gpu.InputError, match=r"no audio track 3; it has 1 \(eng, aac\), 2 \(fra"
    ):
        encode(films["in.mkv"], "webm", audio_track=3)


@pytest.mark.parametrize(
    "wrong", [{"audio_track": 0}, {"audio_bitrate": 128000}, {"audio_channels": 3}]
)
def test_wrong_settings_are_refused(wrong):
    with pytest.raises(vp9gpu.ConfigError, match=f"{next(iter(wrong))} is .* but must be"):
        encode(b"", **wrong)
