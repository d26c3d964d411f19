"""The benchmark of a ladder against its top rendition."""

import json

import numpy as np

import vp9gpu
from benchmarks import ladder


def test_it_times_the_whole_of_a_repeated_clip(tmp_path, capsys):
    clip, output = tmp_path / "clip.mp4", tmp_path / "ladder.json"
    vp9gpu.write_video(clip, np.zeros((3, 32, 32, 3), np.uint8), fps=30, speed=9)
    flags = ["--heights", "16", "32", "--presets", "9", "--laps=1", "--repeat=2"]
    assert ladder.main([str(clip), *flags, "-o", str(output)]) == 0
    (point,) = json.loads(output.read_text())["points"]
    assert (point["frames"], point["heights"]) == (6, [32, 16])
    assert f"| {point['seconds'] / point['top_seconds']:.2f} |" in capsys.readouterr().out
