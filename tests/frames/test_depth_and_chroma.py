"""Frames of any depth and subsampling into pictures of any other, without the coding kernels."""

import itertools
import shutil
import subprocess
import sys

import hdr
import numpy as np
import pytest
from ingest_rig import Rig
from planar import av_frame, dtype_of, ffmpeg_name, noise, yuv_noise

from vp9gpu import Config, InputError
from vp9gpu._frames.arrays import recognise
from vp9gpu._frames.layout import UINT16, FrameLayout
from vp9gpu._input.pixels import Converter
from vp9gpu._vp9.pixel_format import SUBSAMPLINGS

# Each costs a compilation. Between them they have every depth and every subsampling.
STREAMS = [(8, "420"), (8, "444"), (10, "420"), (10, "440"), (12, "422")]
streams = pytest.mark.parametrize(("depth", "chroma"), STREAMS)


def assert_near(got, expected, most):
    for plane, wanted in zip(got, expected, strict=True):
        assert np.abs(plane.astype(float) - wanted).max() <= most


def means(plane, side=8):
    return plane.reshape(len(plane) // side, side, -1, side).mean(axis=(1, 3))


@streams
@pytest.mark.parametrize(("width", "height"), [(1, 1), (35, 19), (80, 66)])
def test_the_streams_own_format_passes_unchanged(depth, chroma, width, height):
    rig = Rig(width, height, bit_depth=depth, chroma=chroma)
    planes, name = yuv_noise(width, height, depth, chroma), ffmpeg_name(depth, chroma)
    flat = np.concatenate(planes, axis=None)
    frames = [(planes, None), (flat, f"i{chroma}"), (flat.tobytes(), name)]
    frames += [([plane.astype(plane.dtype.newbyteorder()) for plane in planes], name)]
    frames += [(av_frame(name, planes), None)]
    if chroma == "444":
        frames += [(np.dstack(planes), name), (np.stack(planes), name)][: 1 + (width > 3)]
    for frame, format in frames:
        assert_near(rig.planes(frame, format), planes, 0)


@streams
def test_a_depth_that_the_stream_holds_is_shifted(depth, chroma):
    rig, planes = Rig(35, 19, bit_depth=depth, chroma=chroma), yuv_noise(35, 19, 8, chroma)
    for own in (8, 10, 12, 16):
        given = [plane.astype(dtype_of(own)) << own - 8 for plane in planes]
        expected = [plane.astype(int) << depth - 8 for plane in planes]
        assert_near(rig.planes(given, ffmpeg_name(own, chroma)), expected, 0)


@pytest.mark.parametrize(("own", "depth"), [(8, 10), (10, 8), (16, 10)])
def test_full_range_keeps_black_white_and_grey(own, depth):
    rig = Rig(16, 16, bit_depth=depth, color_range="full")
    for luma in (0, 1):
        levels = luma * ((1 << own) - 1), 1 << own - 1, 1 << own - 1
        planes = [
            np.full((n, n), v, dtype_of(own)) for n, v in zip((16, 8, 8), levels, strict=True)
        ]
        expected = luma * ((1 << depth) - 1), 1 << depth - 1, 1 << depth - 1
        assert_near(rig.planes(planes, ffmpeg_name(own, "420")), expected, 0)


@pytest.mark.parametrize(("own", "depth"), [(10, 8), (16, 8), (12, 10)])
@pytest.mark.parametrize("scale", [1, 2])
def test_a_slow_gradient_gets_no_bands(own, depth, scale):
    """It rises by two of the stream's steps. Rounding would be off by half a step."""
    step, width = 1 << own - depth, 128 * scale
    ramp = np.tile(100 * step + np.arange(width) * 2 * step // width, (16 * scale, 1))
    planes = [each.astype(np.uint16) for each in (ramp, ramp[::2, ::2], ramp[::2, ::2])]
    layout = FrameLayout("i420", width, 16 * scale, dtype=UINT16, depth=own)
    got = Rig(128, 16, bit_depth=depth).resized(layout, *planes)
    assert_near(map(means, got), [means(plane, 8 * scale) / step for plane in planes], 0.03)


def wave(width, height, chroma, is_cosited=False):
    """Smooth planes from 0 to 1, sampled at each plane's own places."""
    for shifts in ((0, 0), SUBSAMPLINGS[chroma], SUBSAMPLINGS[chroma]):
        x, y = (
            (np.arange(-(-size >> shift)) + 0.5) * 2**shift
            for size, shift in zip((width, height), shifts, strict=True)
        )
        x -= 0.5 * (is_cosited and shifts[0])
        yield 0.5 + 0.2 * np.sin(x / 6) + 0.2 * np.cos(y[:, None] / 5)


@streams
def test_other_chroma_is_resampled_in_its_place(depth, chroma):
    rig, inside = Rig(45, 37, bit_depth=depth, chroma=chroma), np.s_[3:-3, 3:-3]
    for own, is_cosited in itertools.product(SUBSAMPLINGS, (False, True)):
        planes = [np.rint(4096 * each).astype(np.uint16) for each in wave(45, 37, own, is_cosited)]
        layout = FrameLayout(f"i{own}", 45, 37, dtype=UINT16, depth=12, is_cosited=is_cosited)
        got = rig.resized(layout, *planes)
        expected = wave(45, 37, chroma, is_cosited and SUBSAMPLINGS[own][0])
        expected = [each[inside] * 2**depth for each in expected]
        assert_near([each[inside] for each in got], expected, 1 + 2**depth / 1500)


@streams
def test_rgb_of_any_type_has_the_standards_colours(depth, chroma):
    rig = Rig(35, 19, bit_depth=depth, chroma=chroma, color_space="bt709")
    for colour in np.array([(0, 0, 0), (255, 255, 255), (255, 0, 0), (13, 200, 77)], np.uint8):
        rgb = np.tile(colour, (19, 35, 1))
        wide = rgb.astype(np.uint16) * 257
        planar = av_frame(
            "gbrp12le", [np.rint(rgb[..., n] / 255 * 4095).astype("H") for n in (1, 2, 0)]
        )
        frames = [(rgb, None), (wide, None), (wide[..., ::-1].copy(), "bgr48le"), (planar, None)]
        frames += [(wide.transpose(2, 0, 1).copy(), None), (rgb / np.float32(255), None)]
        for frame, format in frames:
            assert_near(rig.planes(frame, format), hdr.yuv_of(colour / 255, "bt709", depth), 1.3)


def test_floats_keep_the_bits_of_a_deep_stream():
    ramp = np.tile(np.linspace(0, 1, 1024, dtype=np.float32), (2, 1))
    luma, *_ = Rig(1024, 2, bit_depth=10, color_range="full").planes(ramp)
    np.testing.assert_array_equal(luma[0], np.arange(1024))


def test_an_rgb_stream_has_green_blue_and_red():
    rig, rgb = Rig(35, 19, color_space="srgb"), noise((19, 35, 3), 8)
    gbr = [rgb[..., channel] for channel in (1, 2, 0)]
    for frame, format in [(rgb, None), (rgb[..., ::-1].copy(), "bgr"), (gbr, None)]:
        assert_near(rig.planes(frame, format), gbr, 0)
    assert_near(rig.planes(rgb.astype(np.uint16) * 257), gbr, 0)
    red = [np.full((19, 35), level, np.uint8) for level in (63, 102, 240)]
    assert_near(rig.planes(av_frame("yuv444p", red, colorspace=1)), (0, 0, 255), 1)
    bars = rig.resized(FrameLayout("rgb", 35, 19, 0.5), rgb)
    assert_near([plane[:, :8] for plane in bars], (0, 0, 0), 0)


@pytest.mark.parametrize("depth", [10, 12, 14, 16])
def test_deep_planar_rgb_with_alpha_keeps_every_sample(depth):
    planes = [noise((19, 35), depth, seed) for seed in range(4)]
    frame, config = av_frame(f"gbrap{depth}le", planes), Config(width=35, height=19)
    for picture in (recognise(frame, None, config), Converter(config).convert(frame, False)[0]):
        assert_near(picture.arrays, (planes[2], *planes[:2]), 0)


def test_samples_beyond_the_depth_never_reach_the_picture():
    layout = FrameLayout("i420", 32, 2, dtype=UINT16, depth=10)
    got = Rig(32, 2, bit_depth=10).resized(layout, np.full(96, 65535, np.uint16))
    assert_near(got, (1023,) * 3, 0)


@pytest.mark.parametrize(
    ("frame", "format", "settings", "message"),
    [
        (np.zeros((9, 8), "H"), None, {}, "YUV in uint16, so it needs an input_bit_depth"),
        (np.full((9, 8), 1024, "H"), None, {"bit_depth": 10}, "1024, but 10 bits hold 0 to 1023"),
        (np.full((6, 8), 4096, "H"), None, {"lossless": True}, "12 bits hold 0 to 4095"),
        (np.zeros((9, 8), "B"), "yuv420p10le", {}, "must be uint16 for 10 bits"),
        ([np.zeros((6, 8), t) for t in "BHH"], None, {}, "planes of uint8 and of uint16"),
    ],
)
def test_a_frame_of_unclear_depth_is_refused(frame, format, settings, message):
    with pytest.raises(InputError, match=message):
        recognise(frame, format, Config(width=8, height=6, **settings))


@pytest.mark.skipif(not shutil.which("oclgrind"), reason="Oclgrind is not installed")
def test_no_stray_access_or_race_under_oclgrind(tmp_path):
    log = tmp_path / "log"
    command = ["oclgrind", "--data-races", "--log", str(log), sys.executable, __file__]
    simulated = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "Oclgrind" in simulated
    assert log.read_text() == ""
    assert simulated.splitlines()[-1] == every_kernels_samples()[1]


def every_kernels_samples():
    deep, mapped = Rig(9, 5, bit_depth=10), Rig(9, 5, input_transfer="pq", input_bit_depth=10)
    pictures = [rig.planes(yuv_noise(9, 5, 10, "420")) for rig in (deep, mapped)]
    pictures.append(deep.planes(noise((5, 9, 3), 8) / np.float32(255)))
    samples = np.concatenate([plane for planes in pictures for plane in planes], axis=None)
    return deep.runtime.device, samples.tobytes().hex()


if __name__ == "__main__":
    print(*every_kernels_samples(), sep="\n")
