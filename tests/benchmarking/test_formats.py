"""The benchmarks of other pixel formats, and the steady rate that they are timed by."""

import json

import pytest
import scenes
from media import needs, y4m

from benchmarks import api_timing, formats
from benchmarks.clips import ClipSettings, load_clip
from vp9gpu import Config


@pytest.fixture
def clip(tmp_path):
    frames = [b"".join(map(bytes, planes)) for planes in scenes.moving(64, 48, 6)]
    source = tmp_path / "boxes.y4m"
    source.write_bytes(y4m(frames, b"YUV4MPEG2 W64 H48 F25:1 C420jpeg\n"))
    return load_clip(source, tmp_path, ClipSettings((100,)))


def test_the_steady_rate_leaves_out_both_ends():
    assert api_timing._steady_rate([0, 5, 5.5, 6, 6.5, 60]) == 2


def test_each_format_is_timed_in_its_own_stream(clip, monkeypatch):
    streams, timed = [], api_timing._rate_in_a_loop

    def noted(frames, count, config):
        streams.append((config.bit_depth, config.chroma, bool(config.lookahead)))
        return timed(frames, count, config)

    monkeypatch.setattr(api_timing, "_rate_in_a_loop", noted)
    figures = api_timing.pixel_formats(clip, Config(width=64, height=48, speed=9))
    assert len(set(streams)) == len(figures) == 6


@needs("vpxenc")
def test_a_format_is_scored_against_vpxenc_in_that_format(clip, tmp_path, capsys):
    output = tmp_path / "formats.json"
    places = ["--work", tmp_path, "-o", output, "--anchor-cache", tmp_path / "cache.json"]
    flags = ["--formats", "420", "420p10", "--modes=file", "--presets=9", "--jobs=1"]
    formats.main(list(map(str, [clip.y4m, *places, *flags])))
    shallow, deep = json.loads(output.read_text())["curves"]
    for side in ("points", "anchor"):
        psnrs = [[psnr for _, psnr in each[side]] for each in (shallow, deep)]
        assert psnrs[0] != psnrs[1] == pytest.approx(psnrs[0], abs=1)
    assert f"| file | 9 | 420p10 | {deep['bd_rate']:+.1f}% |" in capsys.readouterr().out
