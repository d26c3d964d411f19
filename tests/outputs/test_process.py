"""Closed descriptors, forks, a kill and a full disk."""

import json
import re
import resource
import signal
import subprocess
import sys
from pathlib import Path

import av
import media
import pytest
from media import COMMAND, PATIENCE, ffmpeg, needs, pictures, play, y4m

import vp9gpu

FRAMES = pictures(60)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in.y4m").write_bytes(y4m(FRAMES[:3]))


def shell(redirections, *command):
    line = ["sh", "-c", f'exec "$@" {redirections}', "sh", *command]
    return subprocess.run(line, capture_output=True, timeout=PATIENCE, check=False)


def python(script):
    subprocess.run([sys.executable, "-c", script], check=True, timeout=PATIENCE)


def test_no_text_lands_in_the_video():
    line = [*COMMAND, "in.y4m", "--rt", "--cpu-used=9", "--tune=ssim", "--ivf", "-o", "-"]
    closed = shell("2>&-", *line)
    assert closed.returncode == 0 and len(media.ivf_packets(closed.stdout)) == 3
    shared = shell("2>&1", *line)
    assert shared.returncode == 2 and b"also stderr" in shared.stdout
    assert b"cannot write stdout" in shell(">&-", *line).stderr


def test_a_file_never_takes_the_number_of_a_closed_stream():
    python("""
import os, vp9gpu
vp9gpu.encode("in.y4m", "first.ivf", speed=9, lookahead=0)
os.close(1), os.close(2)
vp9gpu.encode("in.y4m", "out.ivf", speed=9, lookahead=0, on_packet=lambda _: os.write(2, b"text"))
""")
    assert Path("out.ivf").read_bytes() == Path("first.ivf").read_bytes()


@needs("ffmpeg")
def test_a_child_forked_after_an_encode_can_collect_garbage_and_exit():
    ffmpeg("-f", "lavfi", "-i", "testsrc2=32x16:d=2", "-f", "lavfi", "-i", "sine=d=2", "in.mp4")
    python("""
import gc, os, signal, sys, vp9gpu
gc.disable()
vp9gpu.encode("in.mp4", "out.webm", limit=3, speed=9, lookahead=0)
try:
    vp9gpu.encode("in.mp4", "out.webm", speed=9, lookahead=0, on_packet=lambda _: 1 / 0)
except ZeroDivisionError as error:
    kept = error
if not os.fork():
    signal.alarm(20)
    del kept
    gc.collect()
    sys.exit()
sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
""")


def test_a_forked_worker_finishes_the_writers_that_it_leaves_open():
    python("""
import multiprocessing, threading, time, numpy, vp9gpu
frame = numpy.zeros((16, 32, 3), numpy.uint8)
def work():
    global writers
    writers = [vp9gpu.Writer(name, speed=9) for name in ("a.mp4", "b.webm")]
    for writer in writers:
        writer.write(frame)
    threading.Timer(0.3, writer.write, [frame]).start()
worker = multiprocessing.get_context("fork").Process(target=work)
worker.start()
worker.join()
""")
    assert [len(play(name).frames) for name in ("a.mp4", "b.webm")] == [1, 2]


def test_a_live_webm_outlasts_an_ignored_hangup_and_a_kill():
    command = ["nohup", *COMMAND, "-", "-o", "out.webm", "--cpu-used=9", "--stats=-"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, bufsize=0, **pipes) as process:
        process.stdin.write(y4m(FRAMES[:1]))
        assert process.stdout.readline()
        process.send_signal(signal.SIGHUP)
        process.stdin.write(y4m(FRAMES[1:], header=b""))
        assert [json.loads(process.stdout.readline()) for _ in FRAMES[1:]][-1]["frame"] == 59
        process.kill()
    assert len(play("out.webm").frames) >= 45


def test_a_live_writer_keeps_its_webm_up_to_date():
    lags = []

    def on_packet(packet):
        if packet.frame_number >= 15:
            lags.append(packet.frame_number + 1 - len(play("out.webm").frames))

    with vp9gpu.Writer("out.webm", width=32, height=16, speed=9, on_packet=on_packet) as writer:
        for frame in FRAMES:
            writer.write(frame)
    assert len(lags) == 45 and max(lags) <= 15


@needs("ffmpeg")
def test_a_live_webm_stays_up_to_date_while_its_sound_stalls():
    inputs = "-f lavfi -i testsrc2=s=32x16:r=10:d=4 -f lavfi -i sine=d=4:r=48000 -c:a libopus"
    gap = "-c copy -bsf:a \"noise=drop='between(pts*tb,0.5,3)'\""
    source = media.made(Path("in.mkv"), f"-i {media.made('whole.mkv', inputs)} {gap}")
    lags = []

    def on_packet(packet):
        if packet.frame_number >= 10:
            lags.append(packet.frame_number + 1 - len(play("out.webm").frames))

    vp9gpu.encode(media.Pipe(source.read_bytes()), "out.webm", speed=9, on_packet=on_packet)
    assert len(lags) == 30 and max(lags) <= 10
    with media.open_media("out.webm") as container:  # FFmpeg takes Opus's delay off its times.
        blocks = [p.pts + 7 * (p.stream.type == "audio") for p in container.demux() if p.size]
    assert 110 < len(blocks) < 120 and blocks == sorted(blocks)


def whole_packets(name):
    try:
        with media.open_media(name) as container:
            return sum(bool(each.size and not each.is_corrupt) for each in container.demux())
    except av.FFmpegError:
        return 0


@pytest.mark.parametrize("name", ["out.ivf", "out.webm", "out.mp4"])
@pytest.mark.parametrize("room", [50, 3000])
def test_after_a_full_disk_the_file_plays_or_the_error_says_that_it_will_not(name, room):
    Path("in.y4m").write_bytes(y4m(FRAMES[:24]))
    vp9gpu.encode("in.y4m", name, lossless=True, speed=9)  # The kernel cache needs room too.
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        with pytest.raises(vp9gpu.OutputError, match="File too large") as failure:
            vp9gpu.encode("in.y4m", name, lossless=True, speed=9)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    plays = room == 3000 and name != "out.mp4"
    assert (whole_packets(name) > 0, "will not play" in str(failure.value)) == (plays, not plays)


@needs("ffmpeg")
@pytest.mark.parametrize("name", ["out.webm", "out.mp4"])
def test_a_disk_that_fills_before_the_first_frame_leaves_nothing_that_plays(name):
    line = "-f lavfi -i anoisesrc=d=2 -itsoffset 1 -f lavfi -i testsrc2=64x48:r=10:d=1"
    line += " -fps_mode passthrough -c:v ffv1 -c:a libvorbis in.mkv"
    subprocess.run(["ffmpeg", "-v", "error", *line.split()], check=True, timeout=PATIENCE)
    keywords = {"speed": 9, "lookahead": 0, "keyframe_max_distance": 5}
    keywords["fragmented"] = name == "out.mp4"

    def failure_with(room):
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
        try:
            with pytest.raises(vp9gpu.OutputError, match="File too large") as failure:
                vp9gpu.encode("in.mkv", name, **keywords)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        return str(failure.value)

    packets = []
    vp9gpu.encode("in.mkv", name, on_packet=packets.append, **keywords)
    failure_with(Path(name).stat().st_size - 1000)  # No index has moved the frames in this file.
    start = Path(name).read_bytes().index(packets[0].data)
    end = start + len(packets[0].data)
    enough = end + 100
    if name == "out.mp4":
        end = enough = Path(name).read_bytes().index(b"moof", start) - 4
    assert start > 1200
    assert "will not play" in failure_with(end - 1)
    assert "will not play" not in failure_with(enough) and whole_packets(name)


@pytest.mark.parametrize("room", [3, 8, 40, 70])
def test_a_disk_that_fills_in_a_fragments_index_keeps_the_fragments_before_it(room):
    Path("in.y4m").write_bytes(y4m(FRAMES[:24]))
    keywords = {"speed": 9, "lookahead": 0, "keyframe_max_distance": 5, "fragmented": True}

    def fill_at(size):
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
        try:
            with pytest.raises(vp9gpu.OutputError, match=r"File too large$"):
                vp9gpu.encode("in.y4m", "out.mp4", **keywords)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        return Path("out.mp4").read_bytes()

    vp9gpu.encode("in.y4m", "out.mp4", **keywords)
    unmoved = fill_at(Path("out.mp4").read_bytes().rindex(b"moof") - 200)
    third = [found.start() - 4 for found in re.finditer(b"moof", unmoved)][2]
    assert fill_at(third + room) == unmoved[:third]
    assert whole_packets("out.mp4") == 10
