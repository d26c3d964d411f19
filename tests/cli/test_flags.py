"""The table of flags, held against vpxenc's help, the parser, `Config` and the manual."""

import dataclasses
import inspect
import re
import subprocess

import media
import pytest

import vp9gpu
from vp9gpu._cli.flags import FLAGS, Class
from vp9gpu._cli.main import main, make_parser

DOCS = media.ROOT / "docs"
BY_NAME = {name: flag for flag in FLAGS for name in flag.names}


def documented():
    """Each name in the manual's tables, with its class."""
    rows = re.findall(
        r"^\| (`-.*?`) \| ([a-z]+) \|", (DOCS / "command.md").read_text(), re.MULTILINE
    )
    return {name.strip("`"): Class(kind) for names, kind in rows for name in names.split(", ")}


def values(flag):
    """Every choice of a flag, or the ends of its range."""
    if bounds := re.fullmatch(r"an integer from (\S+) to (\S+)", flag.value.allowed):
        least, most = map(int, bounds.groups())
        return [str(value) for value in (least, least + 1, most)]
    return flag.value.metavar.split("|") if "|" in flag.value.metavar else ["2"]


def test_the_manual_gives_every_flag_the_class_that_the_parser_does():
    assert documented().keys() == BY_NAME.keys()
    for name, kind in documented().items():
        flag = BY_NAME[name]
        outcomes = set()
        for words in [[name, value] for value in values(flag)] if flag.value else [[name]]:
            try:
                outcomes.add(
                    "notice"
                    if make_parser().parse(["--end-usage=cq", *words]).ignored
                    else "silent"
                )
            except vp9gpu.ConfigError as error:
                assert str(error).startswith(flag.name) and "is not supported" in str(error)
                outcomes.add("refused")
        if flag.neutral:
            assert not make_parser().parse([name, str(flag.neutral[0])]).ignored
            outcomes.discard("silent")
        expected = {Class.NOTICE: {"notice"}, Class.REFUSED: {"refused"}}.get(kind, {"silent"})
        assert outcomes == expected, name


@media.needs("vpxenc")
def test_every_flag_of_vpxenc_has_a_class():
    text = subprocess.run(["vpxenc", "--help"], capture_output=True, text=True).stdout
    theirs = re.findall(r"^  (?:(-\w)[^,]*,)? +(--[\w-]+)(=?)", text, re.MULTILINE)
    assert len(theirs) > 100
    for short, long, equals in theirs:
        is_cut_off = len(long) >= 26  # The help cuts long names at the width of its column.
        (flag,) = [f for f in FLAGS if f.name == long or (is_cut_off and f.name.startswith(long))]
        assert flag.kind is not Class.OWN, long
        assert not short or short in flag.names, long
        assert is_cut_off or bool(flag.value) == bool(equals), long


def test_whatever_a_flag_allows_is_a_valid_setting():
    fields = {field.name for field in dataclasses.fields(vp9gpu.Config)}
    keywords = inspect.signature(vp9gpu.encode).parameters
    for flag in (flag for flag in FLAGS if flag.setting and flag.setting not in keywords):
        assert flag.setting in fields
        for words in [[flag.name, v] for v in values(flag)] if flag.value else [[flag.name]]:
            settings = {"width": 8, "height": 8, "keyframe_max_distance": None}
            vp9gpu.Config(**settings | make_parser().parse(words).settings)


def test_the_manual_names_every_setting():
    text = (DOCS / "python.md").read_text()
    names = [field.name for field in dataclasses.fields(vp9gpu.Config)]
    names += [
        n
        for n, p in inspect.signature(vp9gpu.encode).parameters.items()
        if p.kind is p.KEYWORD_ONLY
    ]
    assert [name for name in names if f"`{name}`" not in text] == []


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--min-q=64", "--min-q is '64', but must be an integer from 0 to 63"),
        ("--cpu-used fast", "--cpu-used is 'fast', but must be an integer from -9 to 9"),
        ("--end-usage=abr", "--end-usage is 'abr', but must be one of vbr, cbr, cq, q"),
        ("--aq-mode=2", "--aq-mode is '2', but must be one of 0, 1, 3"),
        ("--fps=30/0", "--fps is '30/0', but must be a positive number or ratio"),
        ("-w 0", "--width is '0', but must be an integer from 1 to 8192"),
        ("--min-q=9 --max-q=8", "--min-q is 9, but must be from 0 to --max-q, which is 8"),
        ("--skip=5 --limit=5", "--limit is 5, but must be an integer above 5"),
        ("--alpha", "--alpha needs WebM"),
        ("--codec=vp8", "--codec=vp8 is not supported: the codec is VP9"),
        ("--codec=vp8", "--codec=vp8 is not supported"),
        ("--target-level=4", "--target-level is '4', but must be one of 0, 1, 10, 11, 20"),
        ("--target-level=31 -w 1920 -h 1080", "the size is 1920x1080, but must be at most 983040"),
        ("--target-level=10 -w 514", "--width is 514, but must be at most 512 at level 1"),
        ("--target-level=40 -w 1920 -h 1080 --fps=60", "--fps is 60, but must be at most 40.29"),
        ("--target-bit=5", "--target-bit is not a flag"),
        ("--limit", "argument --limit: expected one argument"),
        ("other.y4m", "other.y4m is one input too many"),
        ("--recon=./in.y4m", "--recon=./in.y4m is the same file as the input"),
        ("--stats=out.ivf", "--stats=out.ivf is the same file as the output"),
    ],
)
def test_a_bad_flag_gets_one_line(line, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["in.y4m", "-o", "out.ivf", *line.split()]) == 2
    (said,) = capsys.readouterr().err.splitlines()
    assert said.startswith(f"vp9gpu: error: {message}")
    assert not list(tmp_path.iterdir())
