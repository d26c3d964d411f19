"""What people who know ffmpeg type: its flags, its bitrates, and the page written for them."""

import re
import shlex

import media
import pytest

import vp9gpu
from vp9gpu._cli import batch
from vp9gpu._cli.ffmpeg_flags import ADVICE
from vp9gpu._cli.flags import FLAGS
from vp9gpu._cli.main import main, make_parser

PAGE = (media.ROOT / "docs/ffmpeg.md").read_text()
ROWS = re.findall(r"^\| [^|]+ \| (.+) \| `vp9gpu (.+)` \|$", PAGE, re.MULTILINE)


def refusal(line, parser=make_parser):
    with pytest.raises(vp9gpu.ConfigError) as caught:
        parser().parse(shlex.split(line))
    return str(caught.value)


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        ("-crf 31", "use --crf"),
        ("-crf=31", "use --crf"),
        ("-b:v 2M", "use --target-bitrate"),
        ("-b:v:0 2M", "use --target-bitrate"),
        ("-b 2M", "use --target-bitrate"),
        ("-b:a 96k", ADVICE["-b:a"]),
        ("-ss 5", ADVICE["-ss"]),
        ("-t 0:10", "use --end"),
        ("-t 2.5", "use --end"),
        ("-t 300", "use --end"),
        ("-t 10s", "use --end"),
        ("-q 5", "use --crf"),
        ("-v error", "use --quiet"),
        ("-dash 1", "use --ladder"),
        ("-c:s webvtt", "leave it out"),
        ("-q:a 3", "use --audio-bitrate"),
        ("-q:v 5", "use --crf"),
        ("-threads 4", "use --threads"),
        ("-pass 1", "use --passes=2, which runs both"),
        ("-overshoot-pct 15", "use --overshoot-pct"),
    ],
)
def test_a_flag_of_ffmpeg_names_ours(words, advice):
    flag = re.split("[ =]", words)[0]
    assert refusal(f"in.mp4 {words} -o out.webm") == f"{flag} is ffmpeg's flag: {advice}"


def test_a_whole_line_of_ffmpeg_gets_one_answer(capsys):
    assert main(shlex.split("-y -i in.mp4 -c:v libvpx-vp9 -crf 31 -b:v 0 -an out.webm")) == 2
    (said,) = capsys.readouterr().err.splitlines()
    assert re.findall(r"(\S+) \(", said) == ["-i", "-c:v", "-crf", "-b:v", "-an"]
    assert "use --crf" in refusal("in.mp4 -crf 31 --out-dir out", batch.make_parser)


@pytest.mark.parametrize("command", [main, batch.main])
@pytest.mark.parametrize(
    ("words", "notice"),
    [
        ("-t 10", "-t 10 sets the threads, like --threads; for a duration, use --end"),
        ("--target-bitrate=2000000", "so 2000000 is 2000M; 2000000 bit/s is 2000k"),
        ("--threads=10 --target-bitrate=99999", None),
        ("--target-bitrate=2000000 --target-bitrate=200M", None),
        ("-t 10 --disable-warnings", None),
    ],
)
def test_what_is_valid_but_may_be_meant_as_ffmpegs_gets_a_notice(command, words, notice, capsys):
    assert command([*words.split(), "--version"]) == 0
    said = capsys.readouterr().err.splitlines()
    assert [line.endswith(notice) for line in said] == [True] if notice else not said


def test_other_mistakes_keep_their_own_message():
    assert refusal("in.mp4 -b 9").startswith("--bit-depth is '9'")
    assert refusal("-q --min-q=64 -- -crf").startswith("--min-q is '64'")
    assert make_parser().parse(["-o-i", "--", "-crf"]).input == "-crf"


@pytest.mark.parametrize("flag", ["-hls_flags", "-tag:v", "-bsf:v", "-vtag", "-disposition:a:0"])
def test_a_flag_that_starts_like_a_short_one_of_ours_is_named_whole(flag):
    assert refusal(f"in.mp4 {flag} x -o out.webm").startswith(f"{flag} is not a flag")


def test_an_output_without_its_flag():
    assert refusal("in.mp4 out.webm") == "out.webm is one input too many; the output follows -o"


def test_advice_names_only_flags_that_exist():
    named = set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", " ".join(ADVICE.values())))
    assert len(named) > 20 and named <= {name for flag in FLAGS for name in flag.names}


@pytest.mark.parametrize(("text", "kbps"), [("300k", 300), ("2M", 2000), ("1.5M", 1500), ("8K", 8)])
def test_a_bitrate_may_have_a_unit(text, kbps):
    assert make_parser().parse([f"--target-bitrate={text}"]).settings == {"bitrate_kbps": kbps}
    assert vp9gpu.Config(width=8, height=8, bitrate_kbps=text).bitrate_kbps == kbps


@pytest.mark.parametrize("text", ["", "k", "0k", "0.5k", "2m", "2MB", "-2M", "10001M", "1e3k"])
def test_a_wrong_bitrate_is_refused(text):
    assert "such as 300k or 2M" in refusal(f"--target-bitrate={text}")
    with pytest.raises(vp9gpu.ConfigError, match="bitrate_kbps is"):
        vp9gpu.Config(width=8, height=8, bitrate_kbps=text)


def test_the_page_shows_the_real_error():
    line, error = re.search(r"\$ vp9gpu (.*)\nvp9gpu: error: (.*)", PAGE).groups()
    assert refusal(line) == error


def test_the_pages_lines_are_accepted_and_ffmpegs_are_explained():
    assert len(ROWS) > 10
    for theirs, ours in ROWS:
        options = make_parser().parse(shlex.split(ours))
        assert not options.ignored and options.input and options.output
        for line in re.findall(r"`… (.*?)`", theirs):
            said = refusal(f"-i in.mp4 {line}")
            assert all(flag in said for flag in re.findall(r"(?<!\S)-[a-z]\S+", line)), said
