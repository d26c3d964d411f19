"""Which streams are taken, and the notice of the others."""

import media
import pytest
from media import Pipe, encode, made, notices, play

pytestmark = media.needs("ffmpeg")

# Inputs 0 and 1 are pictures, the second larger. 2 and 3 are mono, and 4 is stereo.
INPUTS = "-f lavfi -i testsrc2=s=32x16:r=25:d=0.4 -f lavfi -i testsrc2=s=48x32:r=25:d=0.4"
INPUTS += " -f lavfi -i sine=d=0.4" * 2 + " -f lavfi -i anoisesrc=d=0.4,aformat=cl=stereo"
LANGUAGES = "-metadata:s:a:0 language=eng -metadata:s:a:1 language=fra"


def taken(data):
    with media.open_media(data) as container:
        return container.streams.video[0].codec_context.width, *(
            s.language for s in container.streams.audio
        )


@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("in.mp4", "-map 0 -map 2 -map 3 -b:a:1 192k -disposition:a default", (32, "eng")),
        ("in.ts", "-map 0 -map 2 -map 3 -b:a:0 64k -b:a:1 192k", (32, "eng")),
        ("in.ts", "-map 0 -map 1 -map 2 -map 4", (48, "fra")),
        ("in.mkv", "-map 0 -map 1 -map 2 -map 4", (32, "eng")),
        ("in.mkv", "-map 0 -map 2 -map 3 -disposition:a:0 0 -disposition:a:1 default", (32, "fra")),
    ],
    ids=["first of equals", "first without defaults", "largest", "default first", "default last"],
)
def test_the_streams_are_those_that_ffmpeg_takes(name, arguments, expected, tmp_path, caplog):
    source = made(tmp_path / name, f"{INPUTS} {arguments} {LANGUAGES}")
    assert taken(made(tmp_path / "reference.mkv", f"-i {source}")) == expected
    assert taken(encode(source, "webm")) == expected
    (notice,) = notices(caplog)
    assert f"({'fra' if expected[1] == 'eng' else 'eng'}, " in notice


@pytest.mark.parametrize(
    ("programmes", "expected"),
    [
        ("-program st=0:st=3 -program st=1:st=2", (48, "eng")),
        ("-program st=0 -program st=3 -program st=1:st=2", (48, "eng")),
        ("-program st=0:st=2:st=3 -program st=1", (48,)),
    ],
    ids=["two programmes", "beside radio", "a silent programme"],
)
def test_the_sound_is_that_of_the_pictures_programme(programmes, expected, tmp_path):
    arguments = f"{INPUTS} -map 0 -map 1 -map 2 -map 4 {programmes} {LANGUAGES}"
    assert taken(encode(made(tmp_path / "in.ts", arguments), "webm")) == expected


@pytest.mark.parametrize(
    ("container", "settings", "audio"),
    [
        ("webm", {}, [3]),
        ("webm", {"passes": 2}, [3]),
        ("ivf", {}, [2, 3]),
        ("webm", {"audio": 0}, []),
    ],
)
def test_one_notice_names_all_that_is_left_out(container, settings, audio, tmp_path, caplog):
    (tmp_path / "in.srt").write_text("1\n00:00:00,000 --> 00:00:00,300\nHello\n")
    arguments = f"{INPUTS} -i {tmp_path}/in.srt -map 0 -map 1 -map 2 -map 3 -map 5 -c:v mpeg4"
    source = made(tmp_path / "in.mkv", f"{arguments} -c:a flac -c:s srt")
    encode(source, container, **settings)
    parts = ["video stream 1 (mpeg4)", *(f"audio stream {n} (flac)" for n in audio)]
    parts += ["subtitle stream 4 (subrip)"] * (container == "ivf")
    assert notices(caplog) == [f"leaving out of {source}: {', '.join(parts)}"]


@pytest.mark.parametrize(
    ("first_audio", "is_piped", "named"),
    [("-map 2", False, "audio stream 2 (mp2)"), ("", False, "stream 1"), ("", True, "starts late")],
)
def test_a_stream_that_starts_late_is_named(first_audio, is_piped, named, tmp_path, caplog):
    # The noise keeps the late sound out of the file's end, where FFmpeg looks too.
    video = "-f lavfi -i testsrc2=s=192x128:r=5:d=20,noise=alls=99:allf=t"
    sounds = "-itsoffset 12 -f lavfi -i sine=d=1 -f lavfi -i sine=d=20"
    arguments = f"{video} {sounds} -map 0 {first_audio} -map 1 -c:v mpeg2video -q:v 1"
    source = made(tmp_path / "in.mpg", arguments)
    data = encode(Pipe(source.read_bytes()) if is_piped else source, "webm", lookahead=0, width=32)
    assert len(play(data).frames) == 100
    (notice,) = notices(caplog)
    assert named in notice
