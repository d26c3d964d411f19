"""Which mode runs, for each caller, source and setting."""

import io
import os
import threading

import media
import pytest
from media import notices, pictures, y4m

import vp9gpu
from vp9gpu._cli.main import main, make_parser

DEFAULT, SHORT = 225, 65  # frames of look-ahead, for vbr on small pictures and otherwise
FRAMES = pictures(2)
CLIP = y4m(FRAMES)
SIZE = {"width": media.WIDTH, "height": media.HEIGHT}


def config_for(source, line):
    seen = []
    settings = make_parser().parse(line.split()).settings
    summary = vp9gpu.encode(source, io.BytesIO(), container="ivf", on_start=seen.append, **settings)
    assert summary.config == seen[0].config
    return summary.config


@pytest.mark.parametrize(
    ("line", "from_file", "from_pipe"),
    [
        ("", DEFAULT, 0),
        ("--end-usage=q", SHORT, 0),
        ("--good --crf=30", SHORT, SHORT),
        ("--crf=30", SHORT, SHORT),
        ("--lag-in-frames=0", 0, 0),
        ("--lag-in-frames=30", 30, 30),
        *[(on, DEFAULT, DEFAULT) for on in ("--good", "--best", "-d 0", "-d 1000000")],
        *[(f"{on} --lag-in-frames=0", 0, 0) for on in ("--good", "--crf=30")],
        *[(f"{live} --lag-in-frames=5", 5, 5) for live in ("--rt", "--end-usage=cbr")],
        *[
            (f"{live} {on}", 0, 0)
            for live in ("--rt", "-d 1", "--end-usage=cbr", "--temporal-layers=2", "--drop-frame=9")
            for on in ("", "--good", "--crf=30")
        ],
        ("--error-resilient=1 --best", 0, 0),
    ],
)
def test_the_mode_of_a_file_and_of_a_pipe(line, from_file, from_pipe):
    sources = ((io.BytesIO(CLIP), from_file, 24), (media.Pipe(CLIP), from_pipe, 12))
    for source, lookahead, live_delay in sources:
        config = config_for(source, line)
        assert (config.lookahead, config.max_delay) == (lookahead, 64 if lookahead else live_delay)


@pytest.mark.parametrize(
    ("width", "height", "settings", "frames"),
    [
        (1280, 720, {}, DEFAULT),
        (1600, 900, {}, 129),
        (1920, 1080, {}, SHORT),
        (3840, 2160, {}, SHORT),
        (1920, 1080, {"bitrate_kbps": 4000}, DEFAULT),
        (2560, 1440, {"bitrate_kbps": 4000}, DEFAULT),
        (3840, 2160, {"bitrate_kbps": 4000}, 129),
        (1920, 1080, {"bitrate_kbps": 4000, "bit_depth": 10}, 193),
        (1920, 1080, {"bitrate_kbps": 4000, "profile": 3}, 129),
        (7680, 4320, {"bitrate_kbps": 4000}, SHORT),
        *[
            (640, 480, own, SHORT)
            for own in ({"passes": 2}, {"lossless": True}, {"min_q": 9, "max_q": 9}, {"crf": 9})
        ],
        (640, 480, {"rate_control": "cbr"}, 0),
        (640, 480, {"temporal_layers": 2}, 0),
    ],
)
def test_one_pass_of_vbr_sees_as_far_as_the_memory_allows(width, height, settings, frames, caplog):
    config = vp9gpu.Config(width=width, height=height, lookahead="auto", **settings)
    assert (config.lookahead, notices(caplog)) == (frames, [])


def test_other_text_for_the_lookahead_is_refused():
    with pytest.raises(vp9gpu.ConfigError, match="'Auto', but must be 'auto' or an integer"):
        vp9gpu.Config(width=8, height=8, lookahead="Auto")


def test_the_lookahead_follows_the_size_of_the_output():
    keywords = {"width": 1600, "height": 900, "limit": 1, "speed": 9, "container": "ivf"}
    assert vp9gpu.encode(io.BytesIO(CLIP), io.BytesIO(), **keywords).config.lookahead == 129


def test_a_fifo_and_a_device_are_live(tmp_path):
    os.mkfifo(fifo := tmp_path / "fifo")
    threading.Thread(target=fifo.write_bytes, args=(CLIP,), daemon=True).start()
    assert config_for(fifo, "").lookahead == 0
    assert config_for("/dev/zero", "--i420 -w 8 -h 8 --limit=2").lookahead == 0


@pytest.mark.parametrize(
    ("destination", "keywords", "lookahead"),
    [
        ("out.ivf", {}, DEFAULT),
        (io.BytesIO, {}, DEFAULT),
        (io.BytesIO, {"on_packet": id}, 0),
        (io.BytesIO, {"rate_control": "cbr"}, 0),
        (os.devnull, {}, 0),
        (media.Pipe, {}, 0),
        (media.Pipe, {"crf": 30}, SHORT),
        (media.Pipe, {"lookahead": "auto"}, DEFAULT),
        (media.Pipe, {"lookahead": 3, "on_packet": id}, 3),
    ],
)
def test_the_mode_of_a_writer(destination, keywords, lookahead, tmp_path):
    destination = destination() if callable(destination) else tmp_path / destination
    with vp9gpu.Writer(destination, container="ivf", **SIZE, **keywords) as writer:
        writer.write(FRAMES[0])
    assert (writer.summary.config.lookahead, writer.summary.frames) == (lookahead, 1)


@pytest.mark.parametrize(
    ("setting", "reason"),
    [
        ({"temporal_layers": 2}, "temporal layers"),
        ({"drop_frame_pct": 30, "rate_control": "cbr"}, "dropped frames"),
        ({"error_resilient": True}, "error resilience"),
    ],
)
def test_some_settings_stay_live_with_one_notice(setting, reason, caplog):
    live = media.encode(CLIP, lookahead=0, **setting)
    assert media.encode(CLIP, lookahead=9, **setting) == live
    assert notices(caplog) == [f"lookahead is ignored, as a stream with {reason} is live"]
    with vp9gpu.Encoder(vp9gpu.Config(lookahead=9, **SIZE)) as encoder:
        assert encoder.encode(FRAMES[0]) == []
        encoder.reconfigure(**setting)
        assert [packet.is_keyframe for packet in encoder.encode(FRAMES[1])] == [True, True]


@pytest.mark.parametrize(
    ("kind", "line", "speed"),
    [(io.BytesIO, "", 2), (io.BytesIO, "--rt", 5), (media.Pipe, "", 5), (media.Pipe, "--good", 2)],
)
def test_the_slow_speeds_need_lookahead(kind, line, speed, caplog):
    assert config_for(kind(CLIP), f"--cpu-used=-2 {line}").speed == speed
    assert len(notices(caplog)) == (speed == 5)


@pytest.mark.parametrize(
    ("given", "mode"),
    [({}, "q"), ({"bitrate_kbps": 9}, "cq"), ({"rate_control": "cq"}, "cq")],
)
def test_crf_is_constant_quality_under_any_bitrate(given, mode):
    same = given | {"rate_control": mode, "cq_level": 41}
    config = vp9gpu.Config(crf=41, **SIZE, **given)
    assert (config.rate_control, config.cq_level, config.lookahead) == (mode, 41, SHORT)
    assert media.encode(CLIP, crf=41, **given) == media.encode(CLIP, **same)


def test_crf_can_change_and_give_way_in_a_running_encoder():
    changes = [{}, {"crf": 50}, {"cq_level": 20}, {"crf": 30}, {"rate_control": "vbr"}]
    states = []
    with vp9gpu.Encoder(vp9gpu.Config(**SIZE)) as encoder:
        for change in changes:
            encoder.reconfigure(**change)
            (packet,) = encoder.encode(FRAMES[0])
            states.append(
                (packet.is_keyframe, encoder.config.rate_control, encoder.config.cq_level)
            )
    later = [("q", 50), ("q", 20), ("q", 30), ("vbr", 30)]
    assert states == [(True, "vbr", 10), *((False, *state) for state in later)]


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("", [f", look-ahead of {DEFAULT}, on "]),
        ("--rt", [", live, on "]),
        ("--lag-in-frames=9 --temporal-layers=2", ["notice: --lag-in-frames is ignored", "live"]),
        ("--crf=9 --end-usage=cbr", ["notice: --crf is ignored in cbr", "live"]),
        ("--crf=9 --cq-level=9", ["ignoring --cq-level (--crf sets the quality)", "look-ahead"]),
    ],
)
def test_the_command_says_which_mode_runs(line, said, tmp_path, capsys):
    (source := tmp_path / "in.y4m").write_bytes(CLIP)
    assert main([str(source), "-qo", os.devnull, "--ivf", *line.split()]) == 0
    lines = [each for each in capsys.readouterr().err.splitlines() if "compiling" not in each]
    assert all(part in each for part, each in zip(said, lines, strict=True)), lines


@pytest.mark.parametrize(
    ("line", "ignored"),
    [
        ("--good --auto-alt-ref=1 --enable-tpl=1", []),
        ("--rt --auto-alt-ref=0 --arnr-maxframes=0", []),
        ("--end-usage=cbr --auto-alt-ref=0", []),
        ("--good --auto-alt-ref=0 --arnr-strength=5", ["--auto-alt-ref", "--arnr-strength"]),
        ("--rt --auto-alt-ref=1", ["--auto-alt-ref"]),
        ("--auto-alt-ref=1 --enable-tpl=0", ["--auto-alt-ref", "--enable-tpl"]),
    ],
)
def test_vpxencs_lookahead_flags_are_silent_where_they_ask_for_what_happens(line, ignored):
    assert list(make_parser().parse(line.split()).ignored) == ignored
