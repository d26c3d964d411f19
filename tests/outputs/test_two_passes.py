"""Two passes: the rate, the size of the file, and the statistics file between them."""

import io
import threading
from collections import defaultdict
from itertools import pairwise
from unittest import mock

import media
import numpy as np
import pytest
import scenes

import vp9gpu
from vp9gpu._cli.main import main
from vp9gpu._control.rate.coefficient_model import STATISTICS, Scales
from vp9gpu._control.rate.lookahead import LookaheadRate
from vp9gpu._media.files import OutputFile
from vp9gpu._session import two_passes
from vp9gpu._session.first_pass_file import read_first_pass, write_first_pass
from vp9gpu._stages.stages import Stages

FPS = 20
PINNED = """\
{"format":"vp9gpu first pass","version":1,"width":64,"height":64,"fps":"20","lookahead":48,\
"keyframe_min_distance":0,"keyframe_max_distance":128,"frames":2}
[0,0.05,20000,9000,10,9,8,7,6,5,4,3,2,1]
[1,0.1,65536,8000,5,4,3,2,1,0,0,0,0,0]
"""
CONFIG = vp9gpu.Config(width=64, height=64, fps=FPS, lookahead=48)


def y4m(frames):
    data = [b"".join(plane.tobytes() for plane in frame) for frame in frames]
    return media.y4m(data, b"YUV4MPEG2 W64 H64 F%d:1\n" % FPS)


SECOND = y4m(scenes.moving(64, 64, FPS))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.y4m").write_bytes(SECOND)
    return tmp_path


def run(line):
    return main(["-q", *line.split()])


@pytest.mark.parametrize("rate", [30, 200])
def test_one_second_lands_on_its_rate(rate):
    packets = []
    data = media.encode(SECOND, passes=2, bitrate_kbps=rate, on_packet=packets.append)
    assert [(p.pts, p.data) for p in packets] == media.ivf_packets(data)
    assert len(media.play(data).frames) == FPS
    assert sum(len(packet.data) for packet in packets) / 125 == pytest.approx(rate, rel=0.02)


def attempts_at(rate, monkeypatch, **settings):
    """Each one's rate, and the scales that it started from."""
    found, attempt = [], two_passes.Passes._attempt

    def noted(passes, stack, config, own, keeps_packets):
        scales = own.scales.values(1)
        result = attempt(passes, stack, config, own, keeps_packets)
        found.append((result.size / 125, scales))
        return result

    with monkeypatch.context() as patch:
        patch.setattr(two_passes.Passes, "_attempt", noted)
        media.encode(SECOND, passes=2, bitrate_kbps=rate, speed=9, **settings)
    return found


def test_attempts_end_at_a_bound_of_the_quantiser_but_not_at_the_other(monkeypatch):
    rates = [rate for rate, _ in attempts_at(5000, monkeypatch)]
    assert rates == rates[:1] * 2
    finest = rates[0]
    monkeypatch.setattr(Scales, "values", lambda *_: [0.45] * 4)  # The model promises too much.
    rates = [rate for rate, _ in attempts_at(0.8 * finest, monkeypatch)]
    assert rates[:2] == [finest] * 2
    assert rates[-1] == pytest.approx(0.8 * finest, rel=0.02)


def test_attempts_end_where_a_cap_holds_the_size(monkeypatch):
    rates = [rate for rate, _ in attempts_at(3000, monkeypatch, max_inter_rate_pct=3)]
    assert len(rates) <= 3
    assert rates[-1] == rates[-2] < 0.9 * attempts_at(3000, monkeypatch)[0][0]


def test_an_attempt_learns_from_the_last_frames_of_the_one_before(monkeypatch):
    monkeypatch.setattr(two_passes, "_RATE_SHARES", (1, 1, 1))
    _, scales = attempts_at(100, monkeypatch)[1]
    assert len(set(scales)) == len(scales), "each kind of frame has taught its own"


def test_feedback_alone_lands_a_long_clip(monkeypatch):
    monkeypatch.setattr(two_passes, "_LAST_FRAMES", 4)
    monkeypatch.delattr(two_passes.Passes, "_land")
    data = media.encode(y4m(scenes.moving(64, 64, 15 * FPS)), passes=2, bitrate_kbps=40)
    size = sum(len(payload) for _, payload in media.ivf_packets(data))
    assert size / 125 / 15 == pytest.approx(40, rel=0.02)


def test_attempts_close_in_on_a_size_that_moves_much_further_than_the_share():
    share, bounds = 1.0, {}
    for _ in range(6):
        size = (share / 0.88) ** 2.3
        share = two_passes._next_share(share, 1 - 1 / size, bounds)
    assert size == pytest.approx(1, abs=0.015)


@pytest.fixture
def bases(monkeypatch):
    """Each attempt's base steps."""
    commit, found = LookaheadRate.commit, defaultdict(list)

    def noted(rate):
        if rate._second:
            found[rate].append(rate.base)
        commit(rate)

    monkeypatch.setattr(LookaheadRate, "commit", noted)
    return found.values()


def test_the_second_pass_does_not_pour_its_last_bits_into_a_still_picture(bases):
    media.encode(y4m(scenes.screen(64, 64, 1) * 100), passes=2, bitrate_kbps=6, speed=9)
    falls = [after / before for own in bases for before, after in pairwise(own)]
    assert min(falls) == pytest.approx(0.75)


def test_a_forecast_that_is_too_low_costs_attempts_and_no_coarse_ending(bases, monkeypatch):
    monkeypatch.setattr(Scales, "values", lambda *_: [0.7] * 4)
    data = media.encode(y4m(scenes.moving(64, 64, 5 * FPS)), passes=2, bitrate_kbps=30, speed=9)
    size = sum(len(payload) for _, payload in media.ivf_packets(data))
    assert size / 125 / 5 == pytest.approx(30, rel=0.02)
    *_, last = bases
    assert max(last) < 1.5 * min(last)


@pytest.mark.parametrize("rate", [10, 30])
def test_a_clip_whose_bits_all_come_early_lands_too(rate, monkeypatch):
    frames = scenes.moving(64, 64, 40, seed=5, grain=10) + scenes.screen(64, 64, 1) * 160
    monkeypatch.setattr(Scales, "values", lambda *_: [0.5] * 4)
    data = media.encode(y4m(frames), passes=2, bitrate_kbps=rate, speed=9)
    size = sum(len(payload) for _, payload in media.ivf_packets(data))
    assert size / 125 / 10 == pytest.approx(rate, rel=0.02)


def test_the_second_pass_saves_for_a_hard_end():
    easy, hard = scenes.moving(64, 64, 1) * 140, scenes.moving(64, 64, 60, seed=5, grain=10)
    packets = media.ivf_packets(media.encode(y4m(easy + hard), passes=2, bitrate_kbps=25))
    sizes = np.array([len(data) for _, data in packets])
    assert sizes.sum() / 125 / 10 == pytest.approx(25, rel=0.02)
    assert sizes[140:].sum() > 0.6 * sizes.sum()


def test_the_passes_give_the_same_file_one_by_one(folder):
    assert run("in.y4m -o both.webm --passes=2 --target-bitrate=60") == 0
    with mock.patch.object(Stages, "code", side_effect=AssertionError):
        assert run("in.y4m -o two.webm --pass=1 --fpf=log --target-bitrate=60") == 0
    assert not (folder / "two.webm").exists()
    assert run("in.y4m -o two.webm --passes=2 --pass=2 --fpf=log --target-bitrate=60") == 0
    assert (folder / "two.webm").read_bytes() == (folder / "both.webm").read_bytes()


@media.needs("ffmpeg")
@pytest.mark.parametrize("container", ["webm", "mp4"])
def test_the_target_size_counts_audio_and_container(container, folder):
    media.ffmpeg("-i", "in.y4m", "-f", "lavfi", "-i", "anoisesrc=d=1", "-c:v", "ffv1", "sound.mkv")
    assert run(f"sound.mkv -o out.{container} --target-size=0.02M") == 0
    assert 19_000 <= (folder / f"out.{container}").stat().st_size <= 20_000
    with media.open_media(folder / f"out.{container}") as played:
        assert sum(packet.size for packet in played.demux(audio=0)) > 4000


def test_a_size_that_nothing_fits_leaves_no_file(folder, capsys):
    assert run("in.y4m -o out.ivf --target-size=300") == 2
    message = capsys.readouterr().err
    assert "--target-size is 300, but must be about" in message
    assert "audio" not in message
    assert not (folder / "out.ivf").exists()


@media.needs("ffmpeg")
def test_a_size_that_the_audio_alone_passes_is_refused_before_any_attempt(capsys):
    media.ffmpeg("-i", "in.y4m", "-f", "lavfi", "-i", "anoisesrc=d=1", "-c:v", "ffv1", "sound.mkv")
    with mock.patch("vp9gpu._session.two_passes.Passes._attempt") as attempt:
        assert run("sound.mkv -o out.webm --target-size=4k") == 2
    attempt.assert_not_called()
    assert "most of that is audio, so lower --audio-bitrate" in capsys.readouterr().err
    assert run("sound.mkv -o out.webm --target-size=4k --no-audio") == 0


def test_an_input_that_is_cut_short_leaves_no_file(folder, capsys):
    (folder / "in.y4m").write_bytes(SECOND[:-1])
    assert run("in.y4m --passes=2 -o out.webm") == 1
    assert f"cut short in frame {FPS}," in capsys.readouterr().err
    assert not (folder / "out.webm").exists()


def test_the_first_pass_alone_names_no_container_and_no_bitrate(capsys):
    assert main(["in.y4m", "--pass=1", "--fpf=in.log"]) == 0
    *_, closing = lines = capsys.readouterr().err.splitlines()
    assert any(line.startswith("vp9gpu: y4m 64x64 to statistics 64x64 ") for line in lines)
    assert closing.startswith(f"vp9gpu: {FPS} frames analysed, ")
    assert "kbit/s" not in closing


def test_a_quality_that_needs_less_than_the_size_stays():
    assert len(media.encode(SECOND, crf=50, target_size="1M")) < 10_000


@pytest.mark.parametrize("scale", [0.5, 2])
def test_a_quality_that_needs_more_than_the_size_uses_it(scale, monkeypatch):
    monkeypatch.setattr(Scales, "values", lambda *_: [scale] * 4)
    assert 3800 <= len(media.encode(SECOND, crf=5, target_size=4000, speed=9)) <= 4000


def test_each_job_of_a_batch_has_its_own_size(folder):
    jobs = [vp9gpu.BatchJob("in.y4m", f"{n}.ivf", {"target_size": n}) for n in (5000, 9000)]
    assert [each.status for each in vp9gpu.encode_many(jobs, chunk_seconds=0.5)] == ["done"] * 2
    for size in (5000, 9000):
        assert 0.95 * size <= (folder / f"{size}.ivf").stat().st_size <= size


def test_a_stop_in_the_first_pass_leaves_no_file(folder):
    stop = threading.Event()
    stop.set()
    summary = vp9gpu.encode("in.y4m", "out.ivf", passes=2, first_pass_file="log", stop=stop)
    assert (summary.stopped, summary.frames) == (True, 0)
    assert [path.name for path in folder.iterdir()] == ["in.y4m"]


@pytest.mark.parametrize("settings", [{"passes": 2}, {"target_size": 9000}], ids=str)
def test_frames_that_come_once_are_refused(settings):
    name = next(iter(settings))
    with pytest.raises(vp9gpu.ConfigError, match=f"^{name} is .* cannot be read twice"):
        media.encode(media.Pipe(SECOND), **settings)
    with pytest.raises(vp9gpu.ConfigError, match=f"^{name} is .* a Writer sees each frame once"):
        vp9gpu.Writer(io.BytesIO(), **settings)
    with pytest.raises(vp9gpu.ConfigError, match=f"^{name} is .* an Encoder sees each frame once"):
        vp9gpu.Encoder(vp9gpu.Config(width=64, height=64, **settings))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--target-size=8MB", "--target-size is '8MB', but must be a number of bytes"),
        ("--target-size=0", "--target-size is '0', but must be a number of bytes"),
        ("--target-size=8k --target-bitrate=9", "--target-bitrate is 9, but must be left out"),
        ("--target-size=8K --rt", "--target-size is 8000, but must be left out, as a live stream"),
        ("--pass=2", "--fpf is missing, but must be given"),
        ("--pass=1 --passes=1 --fpf=log", "--pass is 1, but must be left out with one pass"),
        ("--pass=1 --fpf=in.y4m", "--fpf=in.y4m is the same file as the input"),
        ("--pass=2 --fpf=log", "cannot read log: No such file"),
    ],
)
def test_a_bad_request_gets_a_clear_error(line, message, capsys):
    assert run(f"in.y4m -o out.ivf {line}")
    assert f"vp9gpu: error: {message}" in capsys.readouterr().err


def test_a_live_stream_has_one_pass_and_says_so(caplog):
    assert media.encode(SECOND, passes=2, lookahead=0) == media.encode(SECOND, lookahead=0)
    assert media.notices(caplog) == ["passes is ignored, as a live stream has one pass"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("other.y4m --limit=8", "log does not fit this input: frame 0 differs"),
        ("in.y4m --limit=5", "log does not fit this input: it has 8 frames, and the input 5"),
        ("in.y4m", "log does not fit this input: it has 8 frames, and the input more"),
        ("in.y4m --limit=8 --kf-max-dist=5", "--kf-max-dist is 5, but must be 128, as it was for"),
    ],
)
def test_statistics_must_fit_the_input_and_the_settings(line, message, folder, capsys):
    (folder / "other.y4m").write_bytes(y4m(scenes.moving(64, 64, 8, seed=1)))
    assert run("in.y4m --limit=8 --pass=1 --fpf=log") == 0
    assert run(f"{line} -o out.ivf --pass=2 --fpf=log")
    assert f"vp9gpu: error: {message}" in capsys.readouterr().err
    assert not (folder / "out.ivf").exists()


def test_the_statistics_file_keeps_its_format(folder):
    frames = [
        (0, 0.05, 20000, 9000, (10, 9, 8, 7, 6, 5, 4, 3, 2, 1)),
        (1, 0.1, 65536, 8000, (5, 4, 3, 2, 1, 0, 0, 0, 0, 0)),
    ]
    write_first_pass(OutputFile("log"), CONFIG, np.array(frames, STATISTICS))
    assert (folder / "log").read_text() == PINNED
    assert np.array_equal(read_first_pass("log", CONFIG), np.array(frames, STATISTICS))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (PINNED, "", "log is not from a first pass of vp9gpu"),
        (PINNED, "\0\xff" * 999, "log is not from a first pass of vp9gpu"),
        ('"version":1', '"version":2', "log has version 2 of its format, not 1"),
        ('"frames":2', '"frames":3', "log is damaged: it holds 2 frames, and states 3"),
        ("0,0,0]\n", "0,", "log is damaged at line 3"),
        ("[0,0.05", "[9,0.05", "log is damaged at line 2"),
        ("0.05", "NaN", "log is damaged at line 2"),
        ("9000", "-1", "log is damaged at line 2"),
    ],
    ids=range(8),
)
def test_a_damaged_statistics_file_is_named(old, new, message, folder):
    (folder / "log").write_text(PINNED.replace(old, new))
    with pytest.raises(vp9gpu.InputError, match=f"^{message}"):
        read_first_pass("log", CONFIG)
