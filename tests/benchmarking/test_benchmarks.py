"""The arithmetic behind every published figure, and the conditions under which a run counts."""

import shutil
from dataclasses import replace
from fractions import Fraction

import av
import numpy as np
import pytest

from benchmarks import anchor, tables
from benchmarks.bd_rate import bd_rate
from benchmarks.clips import ClipSettings, load_clip, video_frame
from benchmarks.devices import differences
from benchmarks.quality import CodedFrame, Run, measure, squared_error
from benchmarks.rate_control import settling_time_s
from benchmarks.yardstick import broken_conditions, buffer_levels_ms, look_ahead_faults

FPS = Fraction(25)
KBPS = 200
MEAN_FRAME = 1000  # bytes, at that rate and frame rate
WIDTH, HEIGHT, FRAMES = 65, 49, 4
CURVE = [(100, 30.0), (220, 33.5), (390, 35.0), (800, 39.0)]


@pytest.fixture
def samples():
    return np.random.default_rng(1).integers(0, 256, (FRAMES, 65 * 49 + 2 * 33 * 25), np.uint8)


@pytest.fixture
def clip(tmp_path, samples):
    source = tmp_path / "noise.y4m"
    header = f"YUV4MPEG2 W{WIDTH} H{HEIGHT} F25:1 C420jpeg\n".encode()
    source.write_bytes(header + b"".join(b"FRAME\n" + frame.tobytes() for frame in samples))
    return load_clip(source, tmp_path / "work", ClipSettings((KBPS,)))


def test_bd_rate_of_a_scaled_curve_is_the_scale():
    cheaper = [(0.8 * rate, psnr) for rate, psnr in reversed(CURVE)]
    assert bd_rate(CURVE, cheaper) == pytest.approx(-20)
    assert bd_rate(cheaper, CURVE) == pytest.approx(25)


def test_bd_rate_averages_over_the_common_range_only():
    # Over 34 to 42 dB the ratio of the rates grows from 1 to 4; its geometric mean is 2.
    reference = [(2 ** (psnr / 4), psnr) for psnr in (30, 34, 38, 42)]
    steeper = [(2 ** (psnr / 4 + (psnr - 34) / 4), psnr) for psnr in (34, 39, 43, 50)]
    assert bd_rate(reference, steeper) == pytest.approx(100)
    with pytest.raises(ValueError, match="in common"):
        bd_rate(CURVE, [(rate, psnr + 10) for rate, psnr in CURVE])


def test_buffer_starts_half_full_and_is_capped():
    assert buffer_levels_ms([1000, 3000, 500], KBPS, FPS) == pytest.approx([500, 420, 440])
    assert buffer_levels_ms([0] * 20 + [2000], KBPS, FPS)[-2:] == pytest.approx([1000, 960])


@pytest.mark.parametrize(
    ("sizes", "anchor_key_frame", "fault"),
    [
        ([3300] + [1000] * 99, 1000, None),
        ([3400] + [1000] * 99, 1000, "key frame"),
        ([3400] + [1000] * 99, 3400, None),
        ([1049] * 100, 1000, None),
        ([1051] * 100, 1000, "rate is off by +5.1%"),
        ([901] * 100, 1000, None),
        ([899] * 100, 1000, "rate is off by -10.1%"),
        ([1000, 14000] + [870] * 98, 1000, "buffer falls to -20 ms"),
        ([1000] * 99, 1000, "1 frames dropped"),
    ],
)
def test_conditions(clip, sizes, anchor_key_frame, fault):
    run = Run(KBPS, sizes, key_frames=[0])
    faults = broken_conditions(clip.with_length(100), run, replace(run, sizes=[anchor_key_frame]))
    assert [fault in text for text in faults] == ([True] if fault else [])


def test_look_ahead_is_a_packet_that_depends_on_later_frames():
    assert not look_ahead_faults([b"a", b"b", b"c"], [b"a", b"b"])
    assert "packet 1" in look_ahead_faults([b"a", b"b", b"c"], [b"a", b"x"])[0]


def test_settling_time():
    assert settling_time_s([1000] * 50, KBPS, FPS) == 0
    assert settling_time_s([4000] * 11 + [1000] * 50, KBPS, FPS) == pytest.approx(0.4)
    assert settling_time_s([4000] * 50, KBPS, FPS) is None


def test_squared_error_does_not_overflow():
    black, white = np.zeros((64, 8192), np.uint8), np.full((64, 8192), 255, np.uint8)
    assert squared_error(black, white) == squared_error(white, black) == 255**2 * black.size


def test_a_lengthened_clip_plays_forwards_and_backwards(clip, samples):
    longer = load_clip(clip.with_length(9).file(), clip.y4m.parent, ClipSettings((KBPS,)))
    assert np.array_equal(list(longer.packed_frames()), samples[[0, 1, 2, 3, 2, 1, 0, 1, 2]])


def test_measuring_finds_errors_and_a_wrong_reconstruction(clip):
    codec = av.CodecContext.create("libvpx-vp9", "w")
    codec.width, codec.height, codec.pix_fmt, codec.time_base = WIDTH, HEIGHT, "yuv420p", 1 / FPS
    codec.options = {"lossless": "1", "lag-in-frames": "0"}
    pictures = [tuple(plane.copy() for plane in planes) for planes in clip.frames()]
    pictures[1][2][3, 4] ^= 8
    payloads = [bytes(codec.encode(video_frame(picture))[0]) for picture in pictures]

    run = measure(clip, KBPS, map(CodedFrame, payloads, pictures))
    assert (run.squared_errors, run.key_frames, run.faults) == ([0, 64, 0, 0], [0], [])
    assert run.psnr(clip) == pytest.approx(10 * np.log10(255**2 * FRAMES * clip.frame_bytes / 64))
    run = measure(clip, KBPS, map(CodedFrame, payloads, clip.frames()))
    assert run.faults == ["vp9 differs at frame 1, plane V, row 3, column 4"]


@pytest.mark.skipif(not shutil.which("vpxenc"), reason="needs vpxenc")
def test_the_anchor_cache_tells_clips_and_flags_apart(clip, tmp_path):
    (run,) = anchor.AnchorCache(tmp_path / "anchor.json").curve(clip)
    cache, flags = anchor.AnchorCache(tmp_path / "anchor.json"), anchor.vpxenc_flags(clip, KBPS)
    assert cache.get(clip, flags) == run
    assert cache.get(clip, flags, vmaf_stride=5) is None
    assert cache.get(clip, anchor.vpxenc_flags(clip, KBPS, error_resilient=True)) is None
    clip.y4m.write_bytes(clip.y4m.read_bytes()[:-8] + bytes(8))
    assert cache.get(clip, flags) is None


def test_the_table_marks_runs_that_do_not_count_and_keeps_lengthened_clips_out_of_the_mean():
    def curve(clip, first_scored, encoder, preset, scale, faults=()):
        fixed = {"clip": clip, "frames": 450, "first_scored": first_scored, "faults": faults}
        return [
            fixed
            | {"encoder": encoder, "preset": preset, "target_kbps": r, "kbps": r * scale, "psnr": q}
            for r, q in CURVE
        ]

    points = curve("a", 0, "vp9gpu", 7, 0.9) + curve("b", 0, "vp9gpu", 7, 0.7, ["too big"])
    points += curve("a", 150, "vp9gpu", 7, 0.5) + curve("a", 150, "vpxenc", 6, 1)
    points += curve("a", 0, "vpxenc", 6, 1) + curve("b", 0, "vpxenc", 6, 1)
    record = dict.fromkeys(["error_resilient", "settings", "verified", "vmaf_stride"], False)
    text = tables.compression(record | {"vpxenc": "v1", "anchor_preset": 6, "points": points})
    cells = [line.split(" | ")[-1] for line in text.splitlines() if line.startswith("|")]
    assert cells[2:] == ["-10.0% |", "-30.0% † |", "-20.0% † |", "-50.0% |"]


def test_streams_that_differ_or_lack_a_reference_are_reported():
    reference = {"a": ["1", "2", "3"]}
    assert not differences(reference, {"a": ["1", "2"]})
    assert differences(reference, {"a": ["1", "x"], "b": ["1"]}) == [
        "a: packet 1 differs",
        "b: the reference has 0 of 1 packets",
    ]
