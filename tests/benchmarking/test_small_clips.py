"""The benchmark of small clips and many streams."""

import json

import av
import numpy as np

from benchmarks import small_clips
from benchmarks.clips import ClipSettings, load_clip


def noise_clip(tmp_path):
    samples = np.random.default_rng(1).integers(0, 256, (3, 48 * 32 * 3 // 2), np.uint8)
    source = tmp_path / "noise.y4m"
    frames = b"".join(b"FRAME\n" + frame.tobytes() for frame in samples)
    source.write_bytes(b"YUV4MPEG2 W48 H32 F25:1 C420jpeg\n" + frames)
    return source


def test_crops_run_from_corner_to_corner(tmp_path):
    clip = load_clip(noise_clip(tmp_path), tmp_path / "work", ClipSettings(()))
    first, *_, last = small_clips.crops(clip, 16, 12, 5)
    for (y, u, _), top, bottom in zip(
        clip.with_length(5).frames(), first.frames(), last.frames(), strict=True
    ):
        np.testing.assert_array_equal(top[0], y[:12, :16])
        np.testing.assert_array_equal(bottom[0], y[-12:, -16:])
        np.testing.assert_array_equal(bottom[1], u[-6:, -8:])


def test_each_part_gives_its_figures(tmp_path, capsys):
    output = tmp_path / "small.json"
    flags = "--presets 9 --sizes 16x16 --frames=4 --jobs=3 --few-jobs=1 --threads=2 --writers=3"
    flags += " --key-frames=6 --encoders=2 --live-size=32x16 --seconds=0.1"
    small_clips.main(
        [str(noise_clip(tmp_path)), *flags.split(), f"--work={tmp_path / 'work'}", f"-o={output}"]
    )
    peer, batch, *_, live = rows = json.loads(output.read_text())["rows"]
    assert [row["part"] for row in rows] == ["batch", "batch", "writers", "keys", "live"]
    speeds = batch["figures"]["frames/s"], peer["figures"]["frames/s"]
    assert batch["figures"]["times x264"] == speeds[0] / speeds[1]
    assert 0 <= live["figures"]["within a frame time, %"] <= 100
    assert "### live" in capsys.readouterr().out


def test_the_batch_can_take_h264(tmp_path, monkeypatch):
    inputs, batch_seconds = [], small_clips._batch_seconds

    def noting_inputs(links, flags):
        with av.open(str(links[-1])) as container:
            stream = container.streams.video[0]
            context = stream.codec_context
            inputs.append((context.name, context.width, context.height, stream.frames))
        return batch_seconds(links, flags)

    monkeypatch.setattr(small_clips, "_batch_seconds", noting_inputs)
    output = tmp_path / "small.json"
    flags = "--parts batch --presets 9 --sizes 32x16 --frames=4 --jobs=2 --few-jobs=1"
    flags += " --h264 --no-x264"
    small_clips.main(
        [str(noise_clip(tmp_path)), *flags.split(), f"--work={tmp_path / 'work'}", f"-o={output}"]
    )
    [row] = json.loads(output.read_text())["rows"]
    assert (row["encoder"], row["figures"]["input"]) == ("vp9gpu", "mp4")
    assert set(inputs) == {("h264", 32, 16, 4)}


def test_mixed_crops_differ_in_size_by_a_quarter_at_most_and_fit_the_picture(tmp_path):
    clip = load_clip(noise_clip(tmp_path), tmp_path / "work", ClipSettings(()))
    crops = small_clips.mixed_crops(clip, 32, 32, 2, 20)
    sizes = [next(crop.frames())[0].shape for crop in crops]
    assert sizes == [(crop.height, crop.width) for crop in crops]
    assert len(set(sizes)) > 10
    assert all(24 <= height <= 32 and 24 <= width <= 40 for height, width in sizes)
