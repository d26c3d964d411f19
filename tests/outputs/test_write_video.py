"""`write_video`: whole clips, rescaled, and with sound from files and arrays."""

import io

import av
import media
import numpy as np
import pytest

import vp9gpu

#: One second at 10 frames a second: red on the left, and transparent blue on the right.
VIDEO = np.zeros((10, 4, 32, 64), np.float32)
VIDEO[:, [0, 3], :, :32] = VIDEO[:, 2, :, 32:] = 1
RGB = VIDEO[:, :3]
RATE = 16000


def write(destination, frames=RGB, **settings):
    return vp9gpu.write_video(destination, frames, **{"fps": 10, "speed": 9} | settings)


def tones(*hertz, seconds=2):
    """A channel for each, silent for the first half second."""
    times = np.arange(round(seconds * RATE)) / RATE
    return 0.5 * np.sin(2 * np.pi * np.outer(hertz, times)) * (times >= 0.5)


def heard(path):
    """When the sound sets in, when it ends, and each channel's pitch."""
    with av.open(path) as file:
        frames = list(file.decode(audio=0))
    samples, rate = np.hstack([frame.to_ndarray() for frame in frames]), frames[0].sample_rate
    pitches = np.abs(np.fft.rfft(samples, rate)).argmax(axis=1)
    start = frames[0].time + (np.abs(samples[0]) > 0.05).argmax() / rate
    return start, frames[0].time + samples.shape[1] / rate, list(pitches)


def test_it_writes_what_a_writer_does(tmp_path):
    summary = write(tmp_path / "whole.mp4")
    with vp9gpu.Writer(tmp_path / "each.mp4", fps=10, speed=9) as writer:
        for frame in RGB:
            writer.write(frame)
    write(tmp_path / "lazy.mp4", (frame for frame in RGB))
    assert len({path.read_bytes() for path in tmp_path.iterdir()}) == 1
    assert (summary.frames, summary.duration, summary.config.lookahead) == (10, 1, 225)


@pytest.mark.parametrize(
    ("size", "expected"),
    [
        ({"height": 16}, (32, 16)),
        ({"width": 96}, (96, 48)),
        ({"width": 40, "height": 40}, (40, 40)),
    ],
)
def test_it_rescales(size, expected):
    file = io.BytesIO()
    write(file, VIDEO[:2], alpha=True, crf=10, **size)
    played = media.play(file.getvalue(), "libvpx-vp9")
    rgba = played.frames[-1].to_ndarray(format="rgba", src_colorspace="ITU709").astype(int)
    assert played.size == expected
    assert abs(rgba[8, [4, -4]] - [(255, 0, 0, 255), (0, 0, 255, 0)]).max() < 10


def test_the_size_given_is_that_of_flat_frames():
    summary = write(io.BytesIO(), media.pictures(2), width=32, height=16)
    assert (summary.frames, summary.config.width) == (2, 32)


@pytest.mark.parametrize(
    ("name", "audio", "pitches"),
    [
        ("mono.webm", tones(440)[0], [440]),
        ("stereo.mp4", tones(440, 660).astype(np.float32), [440, 660]),
        ("columns.webm", (tones(440, 660).T * 32767).astype(np.int16), [440, 660]),
        ("surround.webm", tones(300, 400, 500, 60, 700, 800), [300, 400, 500, 60, 700, 800]),
    ],
)
def test_sound_from_an_array_is_in_step_and_ends_with_the_video(name, audio, pitches, tmp_path):
    write(tmp_path / name, audio=audio, sample_rate=RATE)
    start, end, found = heard(tmp_path / name)
    assert start == pytest.approx(0.5, abs=0.01) and 0.99 < end < 1.1
    assert found == pytest.approx(pitches, abs=2)


def test_sound_from_a_tensor_may_be_short_and_too_loud(tmp_path, caplog):
    torch = pytest.importorskip("torch")
    audio = torch.tensor(3 * tones(440, seconds=0.75), requires_grad=True).bfloat16()
    write(tmp_path / "out.webm", audio=audio, sample_rate=RATE)
    assert heard(tmp_path / "out.webm")[:2] == pytest.approx((0.5, 0.75), abs=0.02)
    assert media.notices(caplog) == ["audio has samples outside -1 to 1, which are clipped"]
    assert len(media.play(tmp_path / "out.webm").frames) == 10


@media.needs("ffmpeg")
@pytest.mark.parametrize("source", ["a.wav", "a.mp3", "a.m4a", "a.opus", "a.flac"])
@pytest.mark.parametrize("name", ["out.webm", "out.mp4"])
def test_sound_from_a_file(source, name, tmp_path):
    audio = media.made(tmp_path / source, "-f lavfi -i sine=440:d=2:r=48000 -af adelay=500")
    write(tmp_path / name, audio=audio)
    start, end, pitches = heard(tmp_path / name)
    assert start == pytest.approx(0.5, abs=0.01) and 0.97 < end < 1.1
    assert pitches == pytest.approx([440], abs=2)


def test_the_sounds_bitrate_and_channels(tmp_path):
    noise = np.random.default_rng(0).uniform(-0.5, 0.5, (RATE, 2))
    write(
        tmp_path / "out.webm", audio=noise, sample_rate=RATE, audio_bitrate="24k", audio_channels=1
    )
    with av.open(tmp_path / "out.webm") as container:
        assert container.streams.audio[0].codec_context.layout.nb_channels == 1
        assert sum(each.size for each in container.demux(audio=0)) == pytest.approx(3000, rel=0.3)


def test_ivf_has_no_sound(tmp_path, caplog):
    write(tmp_path / "out.ivf", audio=tones(440), sample_rate=RATE)
    assert media.notices(caplog) == ["leaving the audio out, as IVF holds none"]


@pytest.mark.parametrize(
    ("frames", "keywords", "message"),
    [
        (RGB[0], {}, r"frames has shape \(3, 32, 64\), but must be \(count"),
        (RGB[None], {}, r"frames has shape \(1, 10, 3, 32, 64\)"),
        (RGB[:0], {}, "frames is empty"),
        (None, {}, r"frames has shape \(\)"),
        ("in.mp4", {}, "vp9gpu.encode reads files"),
        (RGB, {"audio": tones(440)}, "sample_rate is None, but must be an integer"),
        (RGB, {"sample_rate": RATE}, "must be left out without audio"),
        (RGB, {"audio": "text", "sample_rate": RATE}, "must be left out for a file"),
        (RGB, {"audio": np.zeros((3, 99)), "sample_rate": RATE}, r"audio has shape \(3, 99\)"),
        (RGB, {"audio": np.zeros(0), "sample_rate": RATE}, r"audio has shape \(0,\)"),
        (RGB, {"audio": np.zeros(99, int), "sample_rate": RATE}, "audio has dtype int64"),
        (RGB, {"audio": True}, "audio has type bool"),
        (RGB, {"audio": "missing.wav"}, "cannot read missing.wav"),
        (RGB, {"audio": "text"}, "text is not audio"),
        (RGB, {"audio": "silent.y4m"}, "silent.y4m holds no audio"),
        (RGB, {"audio": "./out.webm"}, "out.webm is also the input"),
    ],
)
def test_a_mistake_is_named_and_harms_nothing(frames, keywords, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "silent.y4m").write_bytes(media.y4m(media.pictures(1)))
    for name in ("out.webm", "text"):
        (tmp_path / name).write_text("old")
    with pytest.raises(vp9gpu.Error, match=message):
        write("out.webm", frames, **keywords)
    assert (tmp_path / "out.webm").read_text() == "old"


def test_a_frame_of_another_size_leaves_those_before_it(tmp_path):
    with pytest.raises(vp9gpu.InputError, match="64x32 needs"):
        write(tmp_path / "out.webm", [*RGB[:2], RGB[0, :, :16]], height=16)
    assert len(media.play(tmp_path / "out.webm").frames) == 2
