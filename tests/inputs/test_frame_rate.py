"""The frame rate follows the timestamps, whatever a header says."""

import io
from fractions import Fraction
from types import SimpleNamespace

import av
import media
import numpy as np
import pytest
from media import Pipe, encode, notices, play

import vp9gpu
from vp9gpu._input.frame_rate import Survey
from vp9gpu._input.jumps import Jumps

JITTERED = [round(n * 100 / 3 + 14 * (n * 0.618 % 1)) for n in range(60)]
IDLE_AT_FIRST = [4000 * n for n in range(6)] + [round(24000 + n * 1000 / 24) for n in range(40)]


def recording(format, times, stated=1000, last_ms=None):
    """Frames at `times` in ms, in a file that states another rate."""
    file, codec = io.BytesIO(), "libvpx" if format in ("webm", "ivf") else "libx264"
    with av.open(file, "w", format) as container:
        stream = container.add_stream(codec, stated, width=32, height=16)
        stream.codec_context.time_base = Fraction(1, 1000)
        packets = []
        for time in times:
            frame = av.VideoFrame.from_ndarray(np.full((24, 32), time % 200, np.uint8), "yuv420p")
            frame.pts, frame.time_base = time, Fraction(1, 1000)
            packets += stream.encode(frame)
        for packet in packets + stream.encode():
            packet.duration = last_ms if last_ms and packet.pts == times[-1] else 1000 // stated
            container.mux(packet)
    return file.getvalue()


def summary_of(source, **settings):
    output = io.BytesIO()
    return vp9gpu.encode(source, output, speed=9, lookahead=0, **settings), output.getvalue()


@pytest.mark.parametrize(
    ("format", "kind"),
    [(format, io.BytesIO) for format in ("webm", "matroska", "flv", "mp4", "mpegts", "ivf", "nut")]
    + [("webm", Pipe), ("flv", Pipe)],
)
def test_a_jittered_recording_has_its_true_rate(format, kind):
    summary, data = summary_of(kind(recording(format, JITTERED)))
    played = play(data)
    assert summary.config.fps == played.rate == 30
    assert played.times == pytest.approx(np.array(JITTERED) / 1000)
    assert played.duration == pytest.approx(JITTERED[-1] / 1000 + 1 / 30, abs=0.002)


@pytest.mark.parametrize("format", ["matroska", "flv", "mp4"])
def test_idle_stretches_do_not_lower_the_rate(format):
    summary, data = summary_of(io.BytesIO(recording(format, IDLE_AT_FIRST)))
    assert summary.config.fps == play(data).rate == 24


def test_a_pipe_that_is_idle_at_first_is_not_starved(caplog):
    assert summary_of(Pipe(recording("webm", IDLE_AT_FIRST)))[0].config.fps == 30
    assert "using 30 frames a second" in notices(caplog)[0]


@pytest.mark.parametrize("stated", [5, 60, 1000])
def test_even_frames_overrule_the_header(stated):
    summary, data = summary_of(io.BytesIO(recording("webm", range(0, 800, 40), stated)))
    assert (summary.config.fps, play(data).duration) == (25, 0.8)


def test_the_rate_is_that_of_the_frames_after_the_skipped_ones():
    times = [*range(0, 400, 10), *range(400, 2400, 100)]
    assert summary_of(io.BytesIO(recording("webm", times)), skip=40)[0].config.fps == 10


def test_a_long_last_frame_keeps_its_duration():
    data = encode(recording("matroska", JITTERED, last_ms=3000), "webm", lookahead=0)
    assert play(data).duration == pytest.approx(JITTERED[-1] / 1000 + 3)


@pytest.mark.parametrize("kind", [io.BytesIO, Pipe])
def test_in_webm_a_frame_lasts_through_the_gap_after_it(kind):
    data = encode(kind(recording("webm", IDLE_AT_FIRST)), "webm", limit=8)
    with media.open_media(data) as output:
        assert [packet.duration for packet in output.demux()][:6] == [4000] * 6


def measured(seconds, stated=1000, *, interlaced=False):
    stream = SimpleNamespace(
        codec_context=SimpleNamespace(name="h264"),
        time_base=Fraction(1, 1000),
        guessed_rate=Fraction(stated),
        average_rate=None,
        frames=len(seconds),
        index_entries=[SimpleNamespace(timestamp=round(1000 * s), is_discard=0) for s in seconds],
    )
    first = SimpleNamespace(pts=0, interlaced_frame=interlaced)
    rate = Survey(stream, 0, is_live=False).frame_rate(first, Jumps("mpegts").is_jump)
    return rate.fps, rate.is_even


@pytest.mark.parametrize(
    ("seconds", "expected"),
    [
        (np.arange(900) * 1.001 / 30, (Fraction(30000, 1001), True)),
        (np.arange(900) / 12.5, (Fraction(25, 2), True)),
        (np.arange(20) * 5, (Fraction(1, 5), True)),
        (np.arange(900) / 1000, (1000, True)),
        (np.arange(900) % 300 / 25, (25, True)),
        (np.delete(np.arange(300), np.s_[::11]) / 30, (30, False)),
        (np.arange(320) // 8 * 0.4 + np.arange(320) % 8 * 0.001, (20, False)),
        (np.r_[0:200, 200:203:0.02], (50, False)),
        (np.arange(300) * 5 // 2 / 60, (24, False)),
    ],
    ids=["NTSC", "odd", "slow", "fast", "joined", "drops", "bursts", "mostly idle", "pull-down"],
)
def test_the_measured_rate(seconds, expected):
    assert measured(seconds) == expected


def test_fields_in_packets_of_their_own_count_as_half_a_frame():
    assert measured(np.arange(200) / 50, 25, interlaced=True) == (25, True)


def test_a_notice_names_why_timestamps_are_moved(caplog):
    encode(recording("webm", JITTERED[:9]), timebase=Fraction(1, 50))
    encode(recording("mpegts", range(0, 800, 100)) + recording("mpegts", range(800, 1600, 100)))
    too_coarse, stepping_back = notices(caplog)
    assert "1/50 cannot hold" in too_coarse and "Its own, 1/1000, keeps" in too_coarse
    assert "step back" in stepping_back and "time base" not in stepping_back


@media.needs("ffmpeg")
def test_avi_frames_keep_their_times_after_packets_that_give_none(tmp_path):
    source = media.made(tmp_path / "in.avi", "-f lavfi -i testsrc2=s=32x16:r=10:d=1 -c:v mjpeg")
    data = bytearray(source.read_bytes())
    with media.open_media(source) as container:
        for packet in list(container.demux())[2:5]:
            data[packet.pos : packet.pos + packet.size] = bytes(packet.size)
    with pytest.raises(vp9gpu.InputError, match=r"at frame 3, 0\.20 s in: 3 of its frames"):
        vp9gpu.encode(io.BytesIO(data), tmp_path / "out.webm", speed=9)
    assert play(tmp_path / "out.webm").times == [0, 0.1, 0.5, 0.6, 0.7, 0.8, 0.9]
