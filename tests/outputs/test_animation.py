"""matplotlib's animations, saved by our writer."""

import media
import numpy as np
import pytest
from matplotlib.animation import FuncAnimation
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

import vp9gpu.animation

COLOURS = [(200, 40, 30), (30, 190, 60), (40, 70, 210)]


def animation(inches=(0.65, 0.33), **figure):
    """Its left half takes each colour in turn."""
    figure = Figure(inches, dpi=100, **figure)
    patch = figure.add_artist(Rectangle((0, 0), 0.5, 1))
    return FuncAnimation(figure, patch.set_color, list(np.divide(COLOURS, 255)), interval=80)


def test_it_is_chosen_by_name(tmp_path, caplog):
    path = tmp_path / "out.mp4"
    animation(facecolor="none").save(path, writer="vp9gpu", bitrate=500, metadata={"title": "a"})
    played = media.play(path)
    assert played.size == (65, 33) and played.times == pytest.approx([0, 0.08, 0.16])
    for frame, colour in zip(played.frames, COLOURS, strict=True):
        rgb = frame.to_ndarray(format="rgb24", src_colorspace="ITU709").astype(int)
        assert abs(rgb[16, 10] - colour).max() < 8 and rgb[16, 55].min() > 247
    assert media.notices(caplog) == ["ignoring metadata, which only ffmpeg's writer takes"]


def test_it_takes_a_writers_settings_and_keeps_transparency(tmp_path):
    writer = vp9gpu.animation.MovieWriter(fps=10, bitrate=300, alpha=True, speed=9, lookahead=0)
    animation((0.29, 0.17), facecolor="none").save(tmp_path / "out.webm", writer, dpi=200)
    played = media.play(tmp_path / "out.webm", "libvpx-vp9")
    alpha = media.plane_arrays(played.frames[-1])[3]
    assert played.size == (58, 34) and alpha[17, 10] > 245 and alpha[17, 50] < 10
    config = writer.summary.config
    assert (writer.summary.frames, config.fps, config.bitrate_kbps, config.speed) == (3, 10, 300, 9)
