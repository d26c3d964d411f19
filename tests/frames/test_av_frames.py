"""FFmpeg's conversions give the same samples on every processor."""

import ctypes
from pathlib import Path

import av
import numpy as np
import pytest

from vp9gpu import Config, InputError
from vp9gpu._frames.arrays import recognise
from vp9gpu._input.pixels import Converter

WIDTH, HEIGHT = 96, 40
FORMATS = ["yuv444p", "yuv422p", "yuv410p", "yuv422p10le", "yuyv422", "yuvj444p", "gray16le"]
FORMATS += ["yuva444p10le", "rgb48le", "rgb565le", "gbrp10le"]


def noise_frame(format):
    rgba = np.random.default_rng(0).integers(256, size=(HEIGHT, WIDTH, 4), dtype=np.uint8)
    return av.VideoFrame.from_ndarray(rgba, "rgba").reformat(format=format)


def from_a_caller(frame, format=None, **settings):
    config = Config(width=WIDTH, height=HEIGHT, **settings)
    return b"".join(plane.tobytes() for plane in recognise(frame, format, config)[1])


def from_a_file(frame):
    picture, _ = Converter(Config(width=1, height=1)).convert(frame, want_alpha=False)
    return b"".join(plane.tobytes() for plane in picture.arrays)


@pytest.mark.parametrize("format", FORMATS)
def test_vector_instructions_change_no_sample(format):
    def converted():
        frame.colorspace = 2
        ranges = [from_a_caller(frame, color_range=each) for each in ("limited", "full")]
        frame.colorspace = 9
        ranges.append(from_a_caller(frame, color_space="bt709"))
        return *ranges, from_a_caller(frame, "alpha"), from_a_file(frame)

    paths = Path("/proc/self/maps").read_text().split()
    library = ctypes.CDLL(next(path for path in paths if "/libavutil" in path))
    frame = noise_frame(format)
    expected = converted()
    library.av_force_cpu_flags(0)
    try:
        assert converted() == expected
    finally:
        library.av_force_cpu_flags(-1)


@pytest.mark.parametrize("size", [(35, 20), (36, 19), (35, 19)])
@pytest.mark.parametrize("format", ["yuyv422", "uyvy422", "nv24", "nv42"])
def test_an_odd_size_leaves_no_chroma_unwritten(format, size):
    frame = av.VideoFrame(*size, format)
    for plane in frame.planes:
        plane.update(bytes([77]) * plane.buffer_size)
    assert set(from_a_file(frame)) == {77}


@pytest.mark.parametrize(("format", "dtype"), [("yaf32le", "<f4"), ("yaf32be", ">f4")])
def test_grey_and_alpha_as_floats(format, dtype):
    frame = av.VideoFrame(WIDTH, HEIGHT, format)
    frame.planes[0].update(
        np.array([1.5, 0.2], dtype).tobytes() * (frame.planes[0].buffer_size // 8)
    )
    assert set(from_a_caller(frame)) == {255}
    assert set(from_a_caller(frame, "alpha")) == {51}


def test_a_format_that_ffmpeg_cannot_convert_is_refused():
    for convert in (from_a_caller, from_a_file):
        with pytest.raises(InputError, match="rgb4 cannot be converted"):
            convert(av.VideoFrame(WIDTH, HEIGHT, "rgb4"))


@pytest.mark.parametrize("format", ["yuv444p", "yuv422p10le", "yuyv422"])
def test_a_callers_frame_is_converted_as_a_files_is(format):
    frame = noise_frame(format)
    assert from_a_caller(frame) == from_a_file(frame)
