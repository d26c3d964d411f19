"""Inputs that go through PyAV: their times, tags, orientation, audio and damage."""

import io
import signal
import threading
from collections import deque
from fractions import Fraction
from itertools import pairwise
from types import SimpleNamespace

import av
import media
import numpy as np
import pytest
from media import HEIGHT, WIDTH, Pipe, encode, notices, pictures, play

import vp9gpu
from vp9gpu._input.decoder import _thread_count
from vp9gpu._input.jumps import Jumps
from vp9gpu._media.soundtrack import Soundtrack

FRAMES = pictures(8)
SAMPLE_RATE = 48000
CLICK_SECONDS = 0.5


def movie(format="mp4", *, times=None, audio=None, layout="mono", options=None, prepare=None):
    """FRAMES as lossless H.264 at 10 a second, or at `times` in ms; audio is silent but a click."""
    file = io.BytesIO()
    tick, duration = (Fraction(1, 1000), 100) if times else (Fraction(1, 10), 1)
    reordered = {"qp": "4", "x264-params": "bframes=3:b-adapt=0:scenecut=0"}
    x264 = reordered if format == "avi" else {"qp": "0"}
    with av.open(file, "w", format, container_options=options or {}) as container:
        video = container.add_stream("libx264", 10, x264, width=WIDTH, height=HEIGHT)
        video.codec_context.time_base = tick
        sound = audio and container.add_stream(audio, SAMPLE_RATE, layout=layout)
        if prepare:
            prepare(video)
        for picture, time in zip(FRAMES, times or range(8), strict=False):
            array = np.frombuffer(picture, np.uint8).reshape(-1, WIDTH)
            frame = av.VideoFrame.from_ndarray(array, "yuv420p")
            frame.pts, frame.time_base = time, tick
            for packet in video.encode(frame):
                packet.duration = duration
                container.mux(packet)
        for packet in video.encode(None):
            packet.duration = duration
            container.mux(packet)
        if sound:
            samples = np.zeros(
                (sound.codec_context.layout.nb_channels, SAMPLE_RATE * 8 // 10), np.float32
            )
            start = int(CLICK_SECONDS * SAMPLE_RATE)
            samples[:, start : start + 2400] = 0.5 * np.sin(np.arange(2400) / 4)
            frame = av.AudioFrame.from_ndarray(samples, "fltp", layout)
            frame.sample_rate, frame.pts = SAMPLE_RATE, 0
            container.mux([*sound.encode(frame), *sound.encode(None)])
    return file.getvalue()


def listen(data):
    """The codec and channels of the audio, and when it clicks and ends, from the first picture."""
    start = play(data).times[0]
    with media.open_media(data) as container:
        stream = container.streams.audio[0]
        click = end = None
        for frame in container.decode(stream):
            loud = np.flatnonzero(abs(frame.to_ndarray()[0]) > 0.1)
            if click is None and loud.size:
                click = frame.time + loud[0] / frame.sample_rate - start
            end = frame.time + frame.samples / frame.sample_rate - start
        context = stream.codec_context
        return context.codec.canonical_name, context.layout.nb_channels, click, end


@pytest.mark.parametrize("format", ["mp4", "matroska", "mpegts", "h264"])
def test_pictures_and_times_come_through(format, tmp_path):
    (tmp_path / "http:in %d").write_bytes(movie(format))
    for source in (tmp_path / "http:in %d", Pipe(movie(format))):
        if format == "mp4" and isinstance(source, Pipe):
            source = Pipe(movie(options={"movflags": "frag_keyframe+empty_moov"}))
        played = play(encode(source, "webm", lossless=True))
        assert played.pictures == FRAMES
        assert played.times == pytest.approx(np.arange(8) / 10)
        assert played.duration == 0.8


@pytest.mark.parametrize("container", ["webm", "mp4", "ivf"])
def test_uneven_timestamps_are_kept(container):
    times = [0, 100, 130, 500, 517, 900]
    played = play(encode(movie(times=times), container))
    assert played.times == pytest.approx(np.array(times) / 1000)


def test_even_timestamps_count_frames_in_ivf():
    assert [pts for pts, _ in media.ivf_packets(encode(movie("matroska")))] == list(range(8))


def test_reordered_frames_in_avi_get_rising_times():
    assert play(encode(movie("avi"), "webm")).times == pytest.approx(np.arange(8) / 10)


@pytest.mark.parametrize("format", ["mp4", "matroska"])
def test_reordered_frames_that_were_stamped_in_the_order_of_decoding(format, caplog):
    file = io.BytesIO()
    with media.open_media(movie("avi")) as source, av.open(file, "w", format) as container:
        stream = container.add_stream_from_template(source.streams.video[0])
        for packet in filter(lambda packet: packet.size, source.demux()):
            packet.pts, packet.stream = packet.dts, stream
            container.mux(packet)
    assert play(encode(file.getvalue(), "webm")).times == pytest.approx(np.arange(8) / 10)
    assert media.notices(caplog) == []


def test_time_goes_on_where_two_files_were_joined():
    played = play(encode(movie("mpegts") * 2, "webm"))
    assert played.times == pytest.approx(np.arange(16) / 10)


def clicks(data):
    """When each sound starts, in seconds from the first picture."""
    start, times = play(data).times[0], []
    with media.open_media(data) as container:
        for frame in container.decode(audio=0):
            loud = np.flatnonzero(abs(frame.to_ndarray()[0]) > 0.1)
            times += [frame.time + sample / frame.sample_rate - start for sample in loud]
    return [time for before, time in pairwise([-1, *times]) if time - before > 0.1]


@pytest.mark.parametrize(("codec", "container"), [("aac", "webm"), ("ac3", "webm"), ("ac3", "mp4")])
def test_audio_goes_on_in_step_where_files_were_joined(codec, container):
    data = encode(movie("mpegts", audio=codec) * 3, container)
    assert clicks(data) == pytest.approx(CLICK_SECONDS + 0.8 * np.arange(3), abs=0.003)


@pytest.mark.parametrize("offsets", [(0, 100), (100, 0), (0, 3600, 20)], ids=str)
def test_joined_transport_streams_follow_on_from_any_time(offsets):
    parts = (movie("mpegts", audio="ac3", options={"output_ts_offset": str(s)}) for s in offsets)
    data, count = encode(b"".join(parts), "webm"), len(offsets)
    assert np.diff(play(data).times) == pytest.approx([0.1] * (8 * count - 1), abs=0.002)
    assert clicks(data) == pytest.approx(CLICK_SECONDS + 0.8 * np.arange(count), abs=0.007)


def test_skipping_past_a_join_skips_its_audio():
    data = encode(movie("mpegts", audio="ac3") * 3, "webm", skip=10)
    assert clicks(data) == pytest.approx([0.3, 1.1], abs=0.003)


def test_a_gap_in_the_video_is_real_if_the_audio_plays_through():
    for audio, is_restart in [(range(31), False), ([0, 30], True), ([0], True), ([], True)]:
        jumps = Jumps("mpegts")
        assert not jumps.restarts_video(0)
        for seconds in audio:
            jumps.note_audio(seconds)
        assert jumps.restarts_video(30) == is_restart


def test_a_long_gap_in_the_audio_is_not_filled():
    file = io.BytesIO()
    with (
        media.open_media(movie("matroska", audio="ac3")) as source,
        av.open(file, "w", "nut") as nut,
    ):
        streams = [nut.add_stream_from_template(stream) for stream in source.streams]
        for packet in source.demux():
            if packet.size:
                packet.pts = packet.dts = packet.pts + 3_600_000 * (packet.pts >= 350)
                packet.stream = streams[packet.stream_index]
                nut.mux(packet)
    data = encode(file.getvalue(), "webm")
    assert len(data) < 20_000 and clicks(data) == pytest.approx([3600.5], abs=0.02)


@pytest.mark.parametrize(("later", "placed"), [((2, 3), [2, 3]), ((50, 51), [45, 46])])
def test_audio_that_jumps_alone_follows_on_or_keeps_its_gap(later, placed):
    packets = deque(
        SimpleNamespace(pts=pts, duration=1, time_base=Fraction(1), is_discard=False)
        for pts in (5, 6, *later)
    )
    sound = Soundtrack(Fraction(5), Jumps("mpegts").is_jump, longest_wait=2, skipped=None)
    taken = [[packet.pts for packet in sound.take(packets, Fraction(5))] for _ in range(3)]
    assert taken == [[0, 1], [], placed]


@pytest.mark.parametrize("fps", [10, 20])
def test_fps_keeps_the_start_of_late_video_and_warns_of_a_new_pace(fps, caplog):
    source = movie("matroska", times=range(330, 1100, 100), audio="pcm_f32le")
    assert clicks(encode(source, "webm", fps=fps)) == pytest.approx([0.17], abs=0.003)
    assert ["not its audio" in notice for notice in notices(caplog)] == [True] * (fps != 10)


def test_fps_relabels_and_a_size_rescales():
    played = play(encode(movie(times=[0, 50, 700]), "webm", fps=25, width=16, height=8))
    assert (played.size, played.times, played.duration) == ((16, 8), [0, 0.04, 0.08], 0.12)


@pytest.mark.parametrize("container", ["webm", "mp4"])
def test_colour_tags_are_kept(container):
    def tag(stream):
        context = stream.codec_context
        context.colorspace, context.color_range = 9, 2
        context.color_primaries, context.color_trc = 9, 14

    played = play(encode(movie(prepare=tag), container, lossless=True, limit=1))
    assert (played.tags, played.pictures) == ((9, 2, 9, 14), FRAMES[:1])


@pytest.mark.parametrize("mirror", [False, True])
@pytest.mark.parametrize("turns", range(4))
def test_rotated_video_is_turned_upright(turns, mirror):
    source = movie(prepare=lambda stream: stream.set_display_rotation(90 * turns, hflip=mirror))
    result = play(encode(source, "webm", lossless=True, limit=1)).frames[0]
    stored = media.plane_arrays(play(source).frames[0])
    for ours, plane in zip(media.plane_arrays(result), stored, strict=True):
        assert np.array_equal(ours, np.rot90(plane, turns)[:, :: -1 if mirror else 1])
    assert result.rotation == 0


@pytest.mark.parametrize(
    ("format", "codec", "layout", "container", "expected"),
    [
        ("mp4", "aac", "stereo", "webm", ("opus", 2)),
        ("mp4", "ac3", "5.1(side)", "webm", ("opus", 6)),
        ("mp4", "aac", "mono", "mp4", ("aac", 1)),
        ("matroska", "libopus", "mono", "webm", ("opus", 1)),
        ("matroska", "pcm_s16le", "mono", "mp4", ("aac", 1)),
        ("mpegts", "aac", "mono", "mp4", ("aac", 1)),
    ],
)
def test_audio_comes_along_in_step(format, codec, layout, container, expected):
    source = movie(format, audio=codec, layout=layout)
    name, channels, click, end = listen(encode(source, container))
    assert (name, channels) == expected
    assert click == pytest.approx(CLICK_SECONDS, abs=0.003)
    assert end == pytest.approx(0.8, abs=0.04)


@pytest.mark.parametrize("container", ["webm", "mp4"])
def test_audio_is_cut_with_the_video(container):
    _, _, click, end = listen(encode(movie(audio="aac"), container, skip=3, limit=6))
    assert click == pytest.approx(CLICK_SECONDS - 0.3, abs=0.003)
    assert end == pytest.approx(0.3, abs=0.04)


@media.needs("ffmpeg")
@pytest.mark.parametrize(("rate", "expected"), [(11025, "aac"), (44100, "mp3")])
def test_audio_that_the_muxer_refuses_is_encoded_again(rate, expected):
    inputs = f"-f lavfi -i testsrc2=s=32x16:d=0.2 -f lavfi -i sine=d=0.2:r={rate}"
    source = media.ffmpeg(*inputs.split(), "-c:a", "mp3", "-f", "flv", "-")
    assert listen(encode(source, "mp4"))[0] == expected


@pytest.mark.parametrize("container", ["webm", "mp4"])
def test_an_output_that_takes_no_header_is_an_output_error(container):
    with pytest.raises(vp9gpu.OutputError, match="No space left"):
        vp9gpu.encode(io.BytesIO(movie(audio="aac")), "/dev/full", container=container, speed=9)


def test_audio_that_outlasts_the_video_is_kept():
    assert listen(encode(movie(times=[0, 100], audio="aac"), "webm"))[3] >= 0.8


def test_audio_can_be_left_out():
    with media.open_media(encode(movie(audio="aac"), "webm", audio=False, limit=1)) as container:
        assert [stream.type for stream in container.streams] == ["video"]


def test_alpha_is_kept_on_request(caplog):
    rgba = np.zeros((HEIGHT, WIDTH, 4), np.uint8)
    rgba[..., 0], rgba[..., 3] = 200, np.arange(WIDTH) * 8
    file = io.BytesIO()
    with av.open(file, "w", "mov") as container:
        stream = container.add_stream("png", 10, width=WIDTH, height=HEIGHT, pix_fmt="rgba")
        container.mux([*stream.encode(av.VideoFrame.from_ndarray(rgba, "rgba")), *stream.encode()])
    once = encode(file.getvalue(), "webm", alpha=True, lossless=True)
    twice = encode(once, "webm", alpha=True, lossless=True)
    for data in (once, twice):
        y, _, _, alpha = media.plane_arrays(play(data, "libvpx-vp9").frames[0])
        assert np.array_equal(alpha, rgba[..., 3])
        assert set(y.flat) == {round(16 + 219 * 0.2126 * 200 / 255)}
    assert play(encode(once, "webm"), "libvpx-vp9").frames[0].format.name == "yuv420p"
    inexact, left_out = notices(caplog)
    assert "8-bit 4:2:0, as alpha needs" in inexact and "alpha channel" in left_out


@pytest.mark.parametrize("format", ["mp4", "matroska"])
def test_a_file_cut_short_keeps_its_whole_frames(format, tmp_path):
    data = movie(
        format, options={"movflags": "frag_keyframe+empty_moov"} if format == "mp4" else {}
    )
    with media.open_media(data) as container:
        fifth = list(container.demux())[4]
        cut = fifth.pos + fifth.size // 2
    with pytest.raises(vp9gpu.InputError, match="cut short at frame 5"):
        vp9gpu.encode(io.BytesIO(data[:cut]), tmp_path / "out.webm", lossless=True, speed=9)
    assert play(tmp_path / "out.webm").pictures == FRAMES[:4]


@pytest.mark.parametrize("kind", [io.BytesIO, Pipe])
@pytest.mark.parametrize("format", ["mp4", "matroska", "avi"])
def test_a_cut_between_two_packets_is_found(format, kind, tmp_path):
    path = tmp_path / "in"
    with (
        media.open_media(movie(format)) as source,
        av.open(path, "w", format, {"movflags": "faststart"} if format == "mp4" else {}) as copy,
    ):
        stream = copy.add_stream_from_template(source.streams.video[0])
        for packet in source.demux():
            if packet.size:
                packet.stream = stream
                copy.mux(packet)
    with media.open_media(path) as container:
        fifth = list(container.demux())[4]
        cut = fifth.pos + fifth.size + 4 * (format == "matroska")  # Its position is a header's.
    assert len(play(encode(kind(path.read_bytes()))).frames) == 8
    with pytest.raises(vp9gpu.InputError, match="cut short at frame 6"):
        encode(kind(path.read_bytes()[:cut]))


def test_an_interrupt_while_a_pipe_is_probed_reaches_the_caller(capfd):
    class Interrupted(Pipe):
        has_signalled = False

        def readinto(self, buffer):
            if self.data.tell() > 200 and not self.has_signalled:
                self.has_signalled = True
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            return super().readinto(buffer)

    with pytest.raises(KeyboardInterrupt):
        encode(Interrupted(movie("matroska")))
    assert "Traceback" not in capfd.readouterr().err


def test_a_name_is_never_a_pattern(tmp_path):
    for name in ("%d.png", "1.png", "2.png"):
        codec = av.CodecContext.create("png", "w")
        codec.width, codec.height, codec.pix_fmt = WIDTH, HEIGHT, "gray"
        grey = av.VideoFrame.from_ndarray(np.zeros((HEIGHT, WIDTH), np.uint8), "gray")
        (tmp_path / name).write_bytes(bytes(codec.encode(grey)[0]))
    assert len(play(encode(tmp_path / "%d.png")).frames) == 1


@pytest.mark.parametrize("options", [{}, {"mpegts_m2ts_mode": "1"}])
def test_a_size_rescales_a_piped_transport_stream(options):
    played = play(encode(Pipe(movie("mpegts", options=options)), width=16, height=8))
    assert (played.size, len(played.frames)) == ((16, 8), 8)


def test_an_mp4_that_cannot_be_piped_says_why():
    with pytest.raises(vp9gpu.InputError, match="index at the end cannot come through a pipe"):
        encode(Pipe(movie(audio="pcm_f32le", layout="5.1")))


def test_what_is_not_video_is_refused(tmp_path):
    (tmp_path / "notes.txt").write_text("FFmpeg would draw this text.\n" * 200)
    (tmp_path / "index at the end.mp4").write_bytes(movie()[:300])
    (tmp_path / "raw.y4m").write_bytes(FRAMES[0])
    with av.open(tmp_path / "sound.wav", "w") as container:
        stream = container.add_stream("pcm_s16le", 8000, layout="mono")
        frame = av.AudioFrame.from_ndarray(np.zeros((1, 800), np.int16), "s16", "mono")
        frame.sample_rate = 8000
        container.mux(stream.encode(frame))
    for source in list(tmp_path.iterdir()):
        with pytest.raises(
            vp9gpu.InputError,
            match=r"holds no video|is not video|is not y4m|without a readable index",
        ):
            vp9gpu.encode(source, tmp_path / "out.webm")
    assert not (tmp_path / "out.webm").exists()


@pytest.mark.parametrize(
    ("samples", "cores", "threads"),
    [(256 * 256, 16, 2), (640 * 480, 16, 5), (640 * 480, 4, 0), (1280 * 720, 64, 0), (0, 16, 0)],
)
def test_small_pictures_get_few_decoding_threads(monkeypatch, samples, cores, threads):
    monkeypatch.setattr("vp9gpu._system.usable_cores", lambda: cores)
    assert _thread_count(samples) == threads
