"""The `vp9gpu` command: in this process where that is enough, and from a shell where not."""

import json
import os
import re
import runpy
import signal
import subprocess
import sys
from types import SimpleNamespace

import media
import numpy as np
import pytest
from media import COMMAND, HEADER, PATIENCE, ROOT, ffmpeg, needs, pictures, play, y4m

import vp9gpu
from vp9gpu._cli import reports
from vp9gpu._cli.main import main
from vp9gpu._cli.scene import Loop, Scene

FRAMES = pictures(4)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.y4m").write_bytes(y4m(FRAMES))
    return tmp_path


def said(capsys):
    return [line for line in capsys.readouterr().err.splitlines() if "compiling" not in line]


def test_a_run_names_its_device_and_writes_its_reports(folder, capsys):
    line = "--test-decode in.y4m -o out.ivf --recon=recon.y4m --stats=stats.json --psnr"
    assert main(line.split()) == 0
    first, closing, psnr = said(capsys)
    mode, device = "look-ahead of 225", vp9gpu.devices()[0]
    assert first == f"vp9gpu: y4m 32x16 to ivf 32x16 at 30 frames/s, {mode}, on {device}"
    sizes = [len(data) for _, data in media.ivf_packets((folder / "out.ivf").read_bytes())]
    assert closing.startswith(f"vp9gpu: 4 frames, {sum(sizes)} bytes, ")
    assert re.fullmatch(r"Stream 0 PSNR \(Overall/Avg/Y/U/V\)( \d+\.\d{3}){5}", psnr)
    assert play("recon.y4m").pictures == play("out.ivf", "libvpx-vp9").pictures
    rows = [json.loads(line) for line in (folder / "stats.json").read_text().splitlines()]
    assert [(row["frame"], row["size"]) for row in rows] == list(enumerate(sizes))
    assert rows[0]["type"] == "key" and {"quantizer", "buffer_ms", "encode_ms"} < rows[0].keys()
    assert np.mean([row["psnr"] for row in rows]) == pytest.approx(float(psnr.split()[5]), abs=0.01)


def test_flags_without_effect_get_one_notice_and_change_no_byte(folder, capsys):
    assert main(["in.y4m", "-qo", "plain.ivf", "--row-mt=1", "--passes=1"]) == 0
    assert len(said(capsys)) == 1
    ignored = ["--tune=ssim", "--arnr-strength=5", "--auto-alt-ref=0"]
    assert main(["in.y4m", "-qo", "tuned.ivf", *ignored]) == 0
    notice, _ = said(capsys)
    assert all(flag.partition("=")[0] in notice for flag in ignored)
    assert (folder / "plain.ivf").read_bytes() == (folder / "tuned.ivf").read_bytes()
    assert main(["in.y4m", "-qo", "tuned.ivf", "--disable-warnings", *ignored]) == 0
    assert len(said(capsys)) == 1


@pytest.mark.parametrize(("mode", "is_ignored"), [("vbr", True), ("cq", False), ("q", False)])
def test_a_quality_level_that_the_mode_does_not_use_gets_a_notice(mode, is_ignored, capsys):
    assert main(["in.y4m", "-o", "out.ivf", "--cq-level=30", f"--end-usage={mode}"]) == 0
    assert ("ignoring --cq-level" in said(capsys)[0]) == is_ignored


def test_a_quantiser_of_zero_is_lossless_as_in_vpxenc():
    assert main(["in.y4m", "-o", "exact.ivf", "--min-q=0", "--max-q=0"]) == 0
    assert play("exact.ivf").pictures == play("in.y4m").pictures
    assert main(["in.y4m", "-o", "lossy.ivf", "--max-q=0", "--lossless=0"]) == 0
    assert play("lossy.ivf").pictures != play("in.y4m").pictures


@pytest.mark.parametrize(
    "flags", ["--end-usage=q --cq-level=0", "--end-usage=q --cq-level=0 --rt", "--crf=0"]
)
def test_a_constant_quality_of_zero_is_lossless_as_in_vpxenc(flags, capsys):
    assert main(["in.y4m", "-qo", "exact.ivf", *flags.split()]) == 0
    assert play("exact.ivf").pictures == FRAMES and len(said(capsys)) == 1
    assert main(["in.y4m", "-qo", "lossy.ivf", "--min-q=4", *flags.split()]) == 0
    assert play("lossy.ivf").pictures != FRAMES and "not lossless" in said(capsys)[0]


@pytest.mark.parametrize(
    ("name", "is_noted"),
    [("out.mov", True), ("out.wmv", True), ("out.WEBM", False), ("out", False)],
)
def test_an_extension_that_names_no_container_gets_a_notice(name, is_noted, capsys):
    assert main(["in.y4m", "-qo", name, "--rt"]) == 0
    assert (f"writing {name} as webm" in said(capsys)[0]) == is_noted


def test_a_terminal_gets_a_progress_bar(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert main(["in.y4m", "-o", "out.ivf", "--skip=1"]) == 0
    assert "0/3" in capsys.readouterr().err


def test_test_decode_names_the_first_difference(caplog):
    packets = []
    media.encode(y4m(FRAMES[:1]), reconstruction=True, on_packet=packets.append)
    y, u, v = (plane.copy() for plane in packets[0].reconstruction)
    u[3, 5:] ^= 1
    wrong = SimpleNamespace(data=packets[0].data, frame_number=0, reconstruction=(y, u, v))
    with pytest.raises(vp9gpu.BitstreamError, match=r"frame 0 differs .* in U at x=5, y=3"):
        reports.DecodeCheck(fatal=True).add(wrong)
    wrong.data = b"\xff" * 9
    reports.DecodeCheck(fatal=False).add(wrong)
    assert "frame 0 does not decode" in caplog.text


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("", 2, "no input was named"),
        ("in.y4m", 2, "no output was named"),
        ("none.y4m -o out.ivf", 1, "cannot read none.y4m: No such file or directory"),
        ("in.y4m -o in.y4m", 1, "in.y4m is also the input"),
        ("in.y4m -o /dev/full", 1, "cannot write /dev/full: No space left on device"),
        ("in.y4m -o out.ivf --stats=/dev/full", 1, "cannot write /dev/full: No space left"),
        ("in.y4m -o out.ivf --device=abacus", 1, "--device is 'abacus', but must be an index"),
    ],
)
def test_a_failure_ends_with_one_line(line, status, message, capsys):
    assert main(line.split()) == status
    *before, last = said(capsys)
    assert last.startswith(f"vp9gpu: error: {message}") and len(before) <= 1


def test_gpu_fails_on_any_other_device(capsys):
    device = vp9gpu.devices()[-1]
    status = main(["in.y4m", "-o", "out.ivf", "--gpu", f"--device={device.index}"])
    assert status == (0 if device.is_gpu else 1)
    assert ("a GPU is required" in capsys.readouterr().err) != device.is_gpu


def test_help_and_the_list_of_devices(capsys):
    assert main(["--help"]) == main(["--list-devices"]) == 0
    text = capsys.readouterr().out
    assert "--target-bitrate" in text and f"0: {vp9gpu.devices()[0]}" in text


def test_the_benchmark_prints_rates_and_stages(capsys):
    assert main(["--benchmark", "-w", "96", "-h", "54", "--cpu-used=9"]) == 0
    text = capsys.readouterr().out
    median, best = re.search(r"96x54: median (\S+) frames/s, best (\S+),", text).groups()
    assert 0 < float(median) <= float(best)
    assert " ms  on the device" in text and " ms  on the host" in text


def test_the_benchmark_video_moves_and_has_no_cuts():
    scene = Scene(320, 180)
    loop = Loop([scene.frame(number) for number in range(4)])
    frames = np.array([np.frombuffer(loop.read(320 * 270), np.uint8) for _ in range(9)], int)
    change = abs(np.diff(frames, axis=0)).mean(axis=1)
    assert change.min() > 1 and change.max() < 1.5 * change.min()
    assert abs(frames[3] - frames[0]).mean() > 1.3 * change.max()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_finishes_the_file_while_the_input_is_silent(number):
    command = [*COMMAND, "-", "-o", "out.webm", "--lossless=1", "--stats=-"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, bufsize=0, **pipes) as process:
        process.stdin.write(y4m(FRAMES[:3]) + b"FRAME\nhalf a frame")
        assert [json.loads(process.stdout.readline())["frame"] for _ in range(3)] == [0, 1, 2]
        process.send_signal(number)
        assert process.wait(PATIENCE) == 128 + number
        assert process.stderr.read().decode().endswith(f"stopped by {number.name}\n")
    played = play("out.webm")
    assert (played.pictures, played.duration) == (FRAMES[:3], 0.1)


def test_a_signal_codes_the_frames_that_lookahead_holds():
    command = [*COMMAND, "-", "-o", "out.webm", "--lossless=1", "--stats=-", "--lag-in-frames=3"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, bufsize=0, **pipes) as process:
        process.stdin.write(y4m(FRAMES))
        assert json.loads(process.stdout.readline())["frame"] == 0
        process.send_signal(signal.SIGINT)
        assert process.wait(PATIENCE) == 128 + signal.SIGINT
    assert play("out.webm").pictures == FRAMES


@pytest.mark.parametrize("is_terminal", [False, True])
def test_two_signals_before_the_first_packet(is_terminal, folder, capfd, monkeypatch):
    def interrupt_twice(*_):
        signal.raise_signal(signal.SIGINT)
        signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    monkeypatch.setattr("vp9gpu._cli.console._ECHO_SECONDS", -1)
    monkeypatch.setattr("vp9gpu._session.session.Session.flush", interrupt_twice)
    (folder / "out.webm").write_bytes(b"older")
    assert main(["in.y4m", "-o", "out.webm"]) == 128 + signal.SIGINT
    said = capfd.readouterr().err
    assert ("finishing the frames read so far" in said) == is_terminal
    assert said.endswith("vp9gpu: no frame was written\nvp9gpu: stopped by SIGINT\n")
    assert (folder / "out.webm").read_bytes() == b"older"


def test_a_closed_pipe_ends_the_run_while_the_input_is_silent():
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*COMMAND, "-", "--ivf", "-o", "-"], bufsize=0, **pipes) as process:
        process.stdin.write(HEADER + b"FRAME\n" + FRAMES[0])
        assert process.stdout.read(4) == b"DKIF"
        process.stdout.close()
        process.stdin.write(b"FRAME\n" + FRAMES[1])
        assert process.wait(PATIENCE) == 1
        assert process.stderr.read().decode().endswith("has closed the pipe\n")


def example(comment, before=""):
    """Runs one of the manual's examples as typed."""
    text = (ROOT / "docs/command.md").read_text()
    line = re.search(rf"^# {comment}.*\n((?:[^`\n].*\n)+)", text, re.MULTILINE)[1]
    script = f'set -o pipefail; vp9gpu() {{ "$PYTHON" -m vp9gpu "$@"; }}\n{before}\n{line}'
    environment = os.environ | {"PYTHON": sys.executable}
    subprocess.run(
        ["bash", "-c", script],
        env=environment,
        stdin=subprocess.DEVNULL,
        check=True,
        timeout=PATIENCE,
    )


def luma_psnr(file, reference, *filters):
    """As the ffmpeg program sees the two."""
    ours, theirs = (
        np.frombuffer(ffmpeg(*source, "-vf", chain, "-f", "rawvideo", "-"), np.uint8).astype(float)
        for source, chain in [
            (["-i", file], "extractplanes=y"),
            (reference, ",".join([*filters, "format=yuv420p,extractplanes=y"])),
        ]
    )
    return 10 * np.log10(255**2 / np.mean((ours - theirs) ** 2))


@needs("ffmpeg")
@pytest.mark.parametrize(
    "comment", ["Any video to WebM", "Constant quality", "Between two ffmpegs"]
)
def test_examples_with_audio(comment):
    ffmpeg("-i", ROOT / "samples/clip.y4m", "-f", "lavfi", "-i", "sine", "-t", "0.25", "in.mp4")
    example(comment)
    assert luma_psnr("out.webm", ["-i", "in.mp4"]) > 28
    sound = np.frombuffer(ffmpeg("-i", "out.webm", "-f", "f32le", "-ar", "8000", "-"), np.float32)
    assert abs(sound.size - 2000) < 300 and sound.std() > 0.05


@needs("ffmpeg")
def test_the_example_that_rescales():
    ffmpeg("-i", ROOT / "samples/clip.y4m", "-frames:v", "2", "in.y4m")
    example("Rescaled")
    assert play("small.webm").size == (640, 360)
    assert luma_psnr("small.webm", ["-i", "in.y4m"], "scale=640:360") > 30


@needs("ffmpeg")
def test_the_example_with_a_fifo():
    ffmpeg("-i", ROOT / "samples/clip.y4m", "-frames:v", "2", "-s", "1280x720", "in.y4m")
    capture = "ffmpeg -v error -y -i in.y4m -pix_fmt nv12 -f rawvideo capture.fifo &"
    example("Raw frames", before=f"mkfifo capture.fifo; {capture}")
    assert play("out.ivf").times == [0, 1 / 60]
    assert luma_psnr("out.ivf", ["-i", "in.y4m"]) > 30


@needs("ffmpeg")
def test_the_real_time_example():
    example("A real-time")
    assert luma_psnr("out.ivf", ["-i", "in.y4m"]) > 35


def sample(name, monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
    try:
        runpy.run_path(str(ROOT / "samples" / name), run_name="__main__")
    except SystemExit as exit:
        assert not exit.code


def test_the_sample_clip_is_what_its_script_makes(folder, monkeypatch):
    sample("make_clip.py", monkeypatch, "clip.y4m")
    assert (folder / "clip.y4m").read_bytes() == (ROOT / "samples/clip.y4m").read_bytes()


def test_the_sample_from_y4m_to_ivf(monkeypatch):
    sample("y4m_to_ivf.py", monkeypatch, "in.y4m", "out.ivf")
    assert len(play("out.ivf").frames) == 4


def test_the_sample_from_numpy_to_webm(monkeypatch):
    sample("numpy_to_webm.py", monkeypatch, "out.webm")
    frames = play("out.webm", "libvpx-vp9").frames
    alpha = media.plane_arrays(frames[-1])[3]
    assert len(frames) == 15 and alpha[45, 128] > 240 and alpha[45, 30] < 15


@needs("ffmpeg")
def test_the_sample_with_an_ffmpeg_pipe(monkeypatch):
    sample("ffmpeg_pipe.py", monkeypatch, "in.y4m", "out.webm")
    assert luma_psnr("out.webm", ["-i", "in.y4m"], "hflip") > 28
