"""Look-ahead from a source to a file: containers, pauses, stops, alpha, chunks and memory."""

import io
import json
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import av
import media
import numpy as np
import pyopencl as cl
import pytest
import scenes
from media import PATIENCE, ffmpeg, needs, pictures, play, y4m
from sharing import close_kept_stages

import vp9gpu
from vp9gpu._cli.main import main
from vp9gpu._opencl.arena import Arenas
from vp9gpu._opencl.runtime import Runtime, runtime_for
from vp9gpu._session.alpha import AlphaTrack
from vp9gpu._stages.ingest import Ingest

PLANES = scenes.moving(media.WIDTH, media.HEIGHT, 40)
FRAMES = [b"".join(plane.tobytes() for plane in frame) for frame in PLANES]
CLIP = y4m(FRAMES)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.y4m").write_bytes(CLIP)
    return tmp_path


@pytest.mark.parametrize("container", ["ivf", "webm", "mp4"])
def test_each_container_with_every_report(container, folder):
    line = f"in.y4m -o out.{container} --test-decode --recon=recon.y4m --stats=stats --psnr"
    assert main([*line.split(), "--skip=2", "--limit=37", "--kf-max-dist=20", "--crf=30"]) == 0
    rows = [json.loads(row) for row in (folder / "stats").read_text().splitlines()]
    assert [row["frame"] for row in rows] == list(range(35))
    assert any(row["size"] == 1 for row in rows), "a frame is shown from its slot"
    for decoder in ("vp9", "libvpx-vp9"):
        played = play(f"out.{container}", decoder)
        assert played.pictures == play("recon.y4m").pictures
        assert played.times == pytest.approx([number / 30 for number in range(35)], abs=1e-3)
        assert played.keyframes == [0, 20]


@pytest.mark.parametrize("container", ["webm", "mp4"])
def test_containers_on_a_pipe(container):
    pipe = media.Pipe()
    vp9gpu.encode("in.y4m", pipe, container=container, speed=9, keyframe_max_distance=20)
    expected = media.encode("in.y4m", keyframe_max_distance=20)
    assert play(pipe.data.getvalue()).pictures == play(expected).pictures


def test_a_pause_hands_over_what_is_decided_and_changes_no_byte():
    """Seven frames of look-ahead make groups of six, after the key frame."""
    packets, written = [], threading.Semaphore(0)

    def on_packet(packet):
        packets.append(packet)
        written.release()

    reader, writer = (open(end, mode, 0) for end, mode in zip(os.pipe(), ("rb", "wb"), strict=True))  # noqa: SIM115
    with reader, ThreadPoolExecutor(1) as pool, writer:
        stream = pool.submit(media.encode, reader, lookahead=7, on_packet=on_packet)
        writer.write(y4m(FRAMES[:10]))
        assert all(written.acquire(timeout=PATIENCE) for _ in range(7))
        time.sleep(0.3)
        assert len(packets) == 7
        writer.write(y4m(FRAMES[10:], header=b""))
    assert stream.result() == media.encode(CLIP, lookahead=7)


def test_a_writer_that_pauses_writes_the_same_bytes():
    output = io.BytesIO()
    with vp9gpu.Writer(output, container="ivf", speed=9) as writer:
        for number, frame in enumerate(PLANES):
            writer.write(frame)
            time.sleep(0.05 * (number % 9 == 0))
    assert output.getvalue() == media.encode(CLIP)


def test_a_stop_codes_the_frames_that_were_held_back():
    stop = threading.Event()
    settings = {"lookahead": 7, "max_delay": 0}
    summary = vp9gpu.encode(
        "in.y4m", "out.webm", stop=stop, on_packet=lambda _: stop.set(), **settings
    )
    assert (summary.stopped, summary.frames) == (True, 8)
    vp9gpu.encode("in.y4m", "limited.webm", limit=8, **settings)
    assert play("out.webm").pictures == play("limited.webm").pictures


@needs("ffmpeg")
@pytest.mark.parametrize("container", ["webm", "mp4"])
def test_audio_lies_beside_its_video(container):
    sources = ["-f", "lavfi", "-i", "testsrc=s=32x16:r=5", "-f", "lavfi", "-i", "sine=r=8000"]
    ffmpeg(*sources, "-t", "14", "-pix_fmt", "yuv420p", "-c:v", "ffv1", "-c:a", "flac", "in.mkv")
    assert vp9gpu.encode("in.mkv", f"out.{container}", speed=9).config.lookahead
    with av.open(f"out.{container}") as file:
        packets = sorted(
            (p.pos, float(p.pts * p.time_base), p.stream.type) for p in file.demux() if p.size
        )
    times = np.array([seconds for _, seconds, _ in packets])
    assert (np.maximum.accumulate(times) - times).max() < 0.5
    assert sum(kind == "video" for *_, kind in packets) == 70
    assert max(seconds for _, seconds, kind in packets if kind == "audio") > 13.8


def test_alpha_has_the_colours_key_frames_and_holds_few_planes(monkeypatch):
    held, add = [], AlphaTrack.add

    def counting_add(track, *arguments):
        add(track, *arguments)
        held.append(len(track._planes))

    monkeypatch.setattr(AlphaTrack, "add", counting_add)
    colours = scenes.moving(64, 48, 13) + scenes.moving(64, 48, 17, seed=1)
    alphas = [luma for luma, *_ in scenes.moving(64, 48, 30, seed=2)]
    with vp9gpu.Writer("out.webm", alpha=True, lookahead=7, max_delay=2, crf=4) as writer:
        for number, ((luma, *_), alpha) in enumerate(zip(colours, alphas, strict=True)):
            writer.write(np.dstack((luma, luma, luma, alpha)), keyframe=number == 22)
    assert max(held) <= 7 + 2 + 1
    with av.open("out.webm") as file:
        packets = [packet for packet in file.demux() if packet.size]
        assert [n for n, packet in enumerate(packets) if packet.is_keyframe] == [0, 13, 22]
        for start in (0, 13, 22):
            decoder = av.CodecContext.create("libvpx-vp9", "r")
            for packet, alpha in zip(packets[start:], alphas[start:], strict=True):
                (frame,) = decoder.decode(packet)
                assert abs(media.plane_arrays(frame)[3] - alpha.astype(int)).mean() < 3


def test_each_chunk_is_the_stream_of_its_own_frames():
    settings = {"speed": 9, "keyframe_max_distance": None}
    (result,) = vp9gpu.encode_many([("in.y4m", "out.webm")], chunk_seconds=0.5, **settings)
    assert (result.status, result.chunks) == ("done", 3)
    parts = [media.encode("in.y4m", skip=at, limit=at + 15, **settings) for at in (0, 15, 30)]
    assert play("out.webm").pictures == [each for part in parts for each in play(part).pictures]


@pytest.fixture
def blocks(monkeypatch):
    close_kept_stages()
    sizes, allocate = [], Arenas.allocate

    def noting(arenas, nbytes, expected=0):
        sizes.append(nbytes)
        return allocate(arenas, nbytes)

    monkeypatch.setattr(Arenas, "allocate", noting)
    return sizes


@pytest.mark.parametrize("count", [1, 2, 3, 4, 8, 16, 17, 32])
def test_a_short_file_takes_less_memory_for_the_same_bytes(count, folder, blocks):
    (folder / "short.y4m").write_bytes(clip := y4m(FRAMES[:count]))
    expected = media.encode(clip)
    assert media.encode("short.y4m") == expected
    close_kept_stages()
    assert media.encode(CLIP, limit=count) == expected
    unknown, short, limited = blocks
    assert short == limited < unknown


def test_a_short_file_that_grows_keeps_its_first_frames(folder):
    def grow(_):
        with (folder / "in.y4m").open("ab") as file:
            file.write(y4m(pictures(50), header=b""))

    with pytest.raises(vp9gpu.InputError, match="grew while it was read"):
        vp9gpu.encode("in.y4m", "out.ivf", on_start=grow)
    assert len(play("out.ivf").frames) == len(FRAMES)


def test_a_stream_that_does_not_fit_names_the_lookahead(monkeypatch, blocks, capsys):
    media.encode("in.y4m", lookahead=2)
    monkeypatch.setattr(Runtime, "largest_buffer_bytes", blocks[0])
    with pytest.raises(vp9gpu.DeviceError, match=r"out of memory .* or lower lookahead$"):
        media.encode("in.y4m")
    assert main(["in.y4m", "-o", "out.ivf"]) == 1
    assert capsys.readouterr().err.endswith("or lower --lag-in-frames\n")
    assert not os.path.exists("out.ivf")
    assert main(["in.y4m", "-o", "out.ivf", "--cpu-used=9", "--lag-in-frames=2"]) == 0


@pytest.mark.parametrize(("lookahead", "advice"), [(8, "lower lookahead"), (0, "smaller streams")])
def test_so_does_memory_that_runs_out_at_its_first_use(monkeypatch, lookahead, advice):
    def refuse(*_):
        cl.Buffer(runtime_for(vp9gpu.Config(width=1, height=1)).context, 0, 1 << 60)

    monkeypatch.setattr(Ingest, "upload", refuse)
    with pytest.raises(vp9gpu.DeviceError, match=f"out of memory .*{advice}$"):
        media.encode(CLIP, lookahead=lookahead)
