"""y4m and raw video as they really come, from files, pipes and file objects."""

import gzip
import io
import os
import random
import threading
from fractions import Fraction
from functools import partial

import media
import numpy as np
import pytest
from media import HEADER, HEIGHT, WIDTH, Pipe, notices, pictures, play, y4m

import vp9gpu
from vp9gpu._input import y4m as y4m_format
from vp9gpu._input.edits import Edits
from vp9gpu._input.uncompressed import open_y4m
from vp9gpu._media.files import InputFile
from vp9gpu._media.video import Span

FRAMES = pictures(3)
encode = partial(media.encode, lookahead=0)  # so that files and pipes give the same bytes


@pytest.fixture(params=["file", "pipe"])
def deliver(request, tmp_path):
    """Regular files are read in parallel, and everything else in order."""

    def deliver(data):
        if request.param == "pipe":
            return Pipe(data)
        (tmp_path / "input").write_bytes(data)
        return tmp_path / "input"

    return deliver


@pytest.fixture(scope="module")
def clean():
    return encode(y4m(FRAMES))


def test_frames_arrive_whole_and_in_order(deliver):
    frames = pictures(20)
    assert play(encode(deliver(y4m(frames)), lossless=True)).pictures == frames


@pytest.mark.parametrize(
    "data",
    [
        y4m(FRAMES, b"YUV4MPEG2 C420mpeg2 F30:1 H16 A1:1 W32\n"),
        y4m(FRAMES, b"YUV4MPEG2  W32   H16 F60:2 C420paldv XYSCSS=420PALDV X\xff=1 Z7 \r\n"),
        y4m(FRAMES, b"YUV4MPEG2 W32 H16 F30:1 A0:0 I? X" + b"long" * 4000 + b"\n"),
        y4m(FRAMES, b"YUV4MPEG2 W32 H16 F30:1 C420 XCOLORRANGE=LIMITED\n", b"FRAME Ip X=1\n"),
        y4m(FRAMES[:1]) + b"FRAME Xonce\n" + FRAMES[1] + b"FRAME\n" + FRAMES[2] + b"\n",
    ],
    ids=["reordered", "spaces", "long", "parameters", "one parameter and a last newline"],
)
def test_untidy_y4m_gives_the_clean_stream(deliver, clean, data, caplog):
    assert encode(deliver(data)) == clean
    assert notices(caplog) == []


@pytest.mark.parametrize(
    ("tags", "notice"),
    [(b"", "using 30 frames"), (b"F0:0", "using 30 frames"), (b"F30:1 It", "as progressive")],
)
def test_what_is_assumed_is_said(clean, tags, notice, caplog):
    assert encode(y4m(FRAMES, b"YUV4MPEG2 W32 H16 %s\n" % tags)) == clean
    (message,) = notices(caplog)
    assert notice in message


@pytest.mark.parametrize(
    ("tag", "chroma_samples", "depth"),
    [
        ("C422", WIDTH * HEIGHT // 2, 8),
        ("C444", WIDTH * HEIGHT, 8),
        ("C411", WIDTH * HEIGHT // 4, 8),
        ("Cmono", 0, 8),
        ("C420p10", WIDTH * HEIGHT // 4, 10),
        ("XYSCSS=444P12", WIDTH * HEIGHT, 12),
    ],
)
def test_other_formats_are_converted(tag, chroma_samples, depth, caplog):
    luma = np.frombuffer(FRAMES[0], np.uint8, WIDTH * HEIGHT)
    samples = np.concatenate([luma, [90] * chroma_samples, [170] * chroma_samples]).astype(int)
    frame = (samples << (depth - 8)).astype("u1" if depth == 8 else "<u2").tobytes()
    header = f"YUV4MPEG2 W32 H16 F30:1 {tag}\n".encode()
    data = encode(y4m([frame], header), lossless=True, profile=0, color_range="limited")
    y, u, v = media.plane_arrays(play(data).frames[0])
    assert np.array_equal(y.ravel(), luma)
    assert (set(u.flat), set(v.flat)) == (({90}, {170}) if chroma_samples else ({128}, {128}))
    assert "converting it to 8-bit 4:2:0" in notices(caplog)[0]


@pytest.mark.parametrize("size", [(1, 1), (65, 49)])
def test_odd_sizes_round_chroma_up(size):
    frames = pictures(2, *size)
    played = play(encode(y4m(frames, b"YUV4MPEG2 W%d H%d F30:1\n" % size), "webm", lossless=True))
    assert (played.size, played.pictures) == (size, frames)


@pytest.mark.parametrize("container", ["ivf", "webm", "mp4"])
@pytest.mark.parametrize("rate", ["30000:1001", "10000000:333333", "1:5", "240:1"])
def test_rates_are_exact(container, rate):
    fps = Fraction(rate.replace(":", "/"))
    data = encode(y4m(FRAMES, f"YUV4MPEG2 W32 H16 F{rate}\n".encode()), container)
    played = play(data)
    tick = 0.00051 if container == "webm" else 1e-6
    assert played.times == pytest.approx([float(n / fps) for n in range(3)], abs=tick)
    assert played.duration == pytest.approx(float(3 / fps), abs=tick)
    if container == "ivf":
        assert Fraction(*np.frombuffer(data, "<u4", 2, 16).tolist()) == fps


@pytest.mark.parametrize("raw_format", [None, "yv12", "nv12"])
def test_raw_layouts(deliver, raw_format):
    def arrange(frame):
        luma, u, v = np.split(np.frombuffer(frame, np.uint8), [512, 640])
        chroma = {None: (u, v), "yv12": (v, u), "nv12": (np.stack([u, v], 1),)}[raw_format]
        return b"".join(plane.tobytes() for plane in (luma, *chroma))

    source = deliver(b"".join(map(arrange, FRAMES)))
    data = encode(source, width=WIDTH, height=HEIGHT, raw_format=raw_format, lossless=True)
    assert play(data).pictures == FRAMES


@pytest.mark.parametrize("size", [{}, {"width": WIDTH, "height": HEIGHT}])
def test_a_container_is_not_raw_video_if_its_name_and_its_signature_agree(size, tmp_path, clean):
    (tmp_path / "in.webm").write_bytes(clean)
    with pytest.raises(vp9gpu.InputError, match=r"in\.webm is not raw video, .* give chroma$"):
        encode(tmp_path / "in.webm", raw_format="i444", **size)


@pytest.mark.parametrize(("name", "head"), [("in.mp4", b""), ("in.bin", b"\0\0\0\x20ftyp")])
def test_a_raw_layout_outranks_a_name_or_a_signature_alone(name, head, tmp_path):
    frame = head + FRAMES[0][len(head) :]
    (tmp_path / name).write_bytes(frame)
    data = encode(tmp_path / name, width=WIDTH, height=HEIGHT, raw_format="i420", lossless=True)
    assert play(data).pictures == [frame]


def test_the_limit_counts_skipped_frames(deliver):
    frames = pictures(10)
    played = play(encode(deliver(y4m(frames)), skip=5, limit=8, lossless=True))
    assert (played.pictures, played.times[0]) == (frames[5:8], 0)


def test_nothing_past_the_limit_is_taken_from_a_pipe():
    pipe = Pipe(y4m(FRAMES))
    encode(pipe, limit=2)
    assert pipe.data.read() == b"FRAME\n" + FRAMES[2]


def test_file_objects_are_read_from_where_they_stand(tmp_path, clean):
    (tmp_path / "padded").write_bytes(b"junk" + y4m(FRAMES))
    (tmp_path / "in.y4m.gz").write_bytes(gzip.compress(y4m(FRAMES)))
    with open(tmp_path / "padded", "rb") as padded, gzip.open(tmp_path / "in.y4m.gz") as zipped:
        padded.read(4)
        assert encode(padded) == encode(zipped) == clean
        assert not padded.closed


class Inverted(io.FileIO):
    """Holds the complement of every byte."""

    read = io.RawIOBase.read

    def readinto(self, buffer):
        count = super().readinto(buffer)
        np.frombuffer(buffer, np.uint8)[:count] ^= 255
        return count


@pytest.mark.parametrize("wrap", [lambda raw: raw, io.BufferedReader], ids=["raw", "buffered"])
def test_a_subclass_of_a_file_is_not_bypassed(wrap, tmp_path, clean):
    data = bytes(byte ^ 255 for byte in y4m(FRAMES))
    (tmp_path / "inverted").write_bytes(data)
    reading, writing = os.pipe()
    os.write(writing, data)
    os.close(writing)
    for source in (tmp_path / "inverted", reading):
        with wrap(Inverted(source)) as file:
            assert encode(file) == clean


def test_a_non_blocking_pipe_is_waited_for(clean):
    reading, writing = os.pipe()
    os.set_blocking(reading, False)
    os.write(writing, y4m(FRAMES[:1]))

    def send_the_rest(packet):
        if packet.frame_number == 0:
            os.write(writing, y4m(FRAMES[1:], b""))
            os.close(writing)

    with open(reading, "rb", buffering=0) as pipe:
        assert encode(pipe, on_packet=send_the_rest) == clean


@pytest.mark.parametrize(
    ("tail", "message"),
    [
        (b"FRAME\n" + FRAMES[0][:100], "cut short in frame 4, after 100 of its 768 bytes"),
        (b"FRA", "cut short in frame 4"),
        (b"garbage" * 200, "where frame 4 should start"),
    ],
    ids=["in the samples", "in the marker", "garbage"],
)
def test_whole_frames_before_a_broken_one_are_kept(deliver, tail, message, tmp_path):
    with pytest.raises(vp9gpu.InputError, match=message):
        vp9gpu.encode(deliver(y4m(FRAMES) + tail), tmp_path / "out.webm", lossless=True, speed=9)
    played = play(tmp_path / "out.webm")
    assert (played.pictures, played.duration) == (FRAMES, 0.1)


@pytest.mark.parametrize(
    ("data", "settings", "message"),
    [
        (b"", {}, "is empty"),
        (HEADER, {}, "holds no frames"),
        (HEADER[:20], {}, "ends inside its y4m header"),
        (b"YUV4MPEG2 " + b"X" * 70000, {}, "more than 65536 bytes"),
        (b"Dear reader,\nthis is no film.\n" * 9, {}, "is not video"),
        (b"YUV4MPEG2 W0 H16\nFRAME\n", {}, "0x16; width and height must be 1 to 8192"),
        (b"YUV4MPEG2 W32 H-16\nFRAME\n", {}, "32x-16"),
        (b"YUV4MPEG2 W8193 H99999999999\nFRAME\n", {}, "must be 1 to 8192"),
        (b"YUV4MPEG2 W32\nFRAME\n", {}, "no height"),
        (b"YUV4MPEG2 W3.5 H16\nFRAME\n", {}, "width '3.5'"),
        (b"YUV4MPEG2 W32 H16 F-30:1\nFRAME\n", {}, "frame rate '-30:1'"),
        (b"YUV4MPEG2 W32 H16 F4294967297:1\nFRAME\n", {}, "up to 2147483647"),
        (b"YUV4MPEG2 W32 H16 Crgb\nFRAME\n", {}, "colour format 'rgb'"),
        (y4m(FRAMES), {"skip": 3}, "has 3 frames, so skipping 3 leaves none"),
        (FRAMES[0], {"raw_format": "nv12", "width": 32}, "both its width and height"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_refused_before_anything_is_made(
    deliver, data, settings, message, tmp_path, monkeypatch
):
    monkeypatch.delattr("vp9gpu._session.session.SessionEncoder")
    (tmp_path / "old.webm").write_bytes(b"precious")
    for name in ("old.webm", "new.webm"):
        with pytest.raises(vp9gpu.InputError, match=message):
            vp9gpu.encode(deliver(data), tmp_path / name, **settings)
    assert (tmp_path / "old.webm").read_bytes() == b"precious"
    assert not (tmp_path / "new.webm").exists()


def test_a_live_source_gets_each_packet_before_it_sends_the_next_frame(tmp_path, clean):
    os.mkfifo(tmp_path / "capture")
    written = threading.Semaphore(0)
    counts = []

    def capture():
        with open(tmp_path / "capture", "wb", buffering=0) as fifo:
            for frame in FRAMES:
                fifo.write(frame)
                written.acquire(timeout=media.PATIENCE)
                counts.append(len(media.ivf_packets((tmp_path / "out.ivf").read_bytes())))

    camera = threading.Thread(target=capture, daemon=True)
    camera.start()
    settings = {"width": WIDTH, "height": HEIGHT, "fps": 30, "speed": 9}
    vp9gpu.encode(
        tmp_path / "capture",
        tmp_path / "out.ivf",
        on_packet=lambda _: written.release(),
        **settings,
    )
    camera.join()
    assert counts == [1, 2, 3]
    assert (tmp_path / "out.ivf").read_bytes() == clean


class HostMemory:
    """Slots without a device, as the readers see them."""

    class Slot:
        def __init__(self, layout):
            self.layout, self.data = layout, np.empty(layout.nbytes, np.uint8)

    def acquire(self, layout):
        assert layout.nbytes <= 8192 * 8192 * 3 // 2
        return self.Slot(layout)

    def acquire_run(self, layout, count):
        return [self.acquire(layout) for _ in range(count)]


def read_all(file):
    """The frames that a y4m holds, and whether reading ended in an error."""
    frames = []
    source = InputFile(file)
    try:
        config = vp9gpu.Config(width=1, height=1)
        for frame in open_y4m(source, Span(), Edits()).frames(HostMemory(), config):
            frames += [frame.picture.data.tobytes()] if frame else []
    except vp9gpu.InputError as error:
        assert str(error).isprintable()
        return frames, True
    finally:
        source.close()
    return frames, False


def test_mutated_y4m_is_read_or_refused_and_both_readers_agree(tmp_path):
    choose = random.Random(6)
    seed = y4m(pictures(9, 4, 2), b"YUV4MPEG2 W4 H2 F30:1 Ip A1:1 C420 XCOLORRANGE=FULL\n")
    pieces = [b"", b" ", b"\n", b"-", b":", b"0", b"9" * 30, b"\xff", b"\0", b"FRAME", b" C444p10 "]
    outcomes = set()
    for _ in range(600):
        data = bytearray(seed)
        for _ in range(choose.randint(1, 3)):
            start = choose.randrange(len(y4m_format.MAGIC), len(data))
            data[start : start + choose.choice([0, 1, 2, 18])] = choose.choice(pieces)
        (tmp_path / "in.y4m").write_bytes(data)
        frames, failed = read_all(io.BytesIO(data))
        assert read_all(tmp_path / "in.y4m") == (frames, failed), bytes(data)
        outcomes.add((bool(frames), failed))
    assert outcomes == {(True, False), (True, True), (False, True)}
