"""With `lossless` and no format asked for, the ffmpeg command returns the very samples given."""

import io

import av
import media
import numpy as np
import pytest
from planar import av_frame, ffmpeg_name, noise, raw, y4m_of, yuv_noise
from profiles import TESTED, each_format

import vp9gpu
from vp9gpu._vp9.pixel_format import PixelFormat

pytestmark = media.needs("ffmpeg")
EXACT = {"lossless": True, "speed": 9, "lookahead": 0}
SHAPE = (19, 35)


def returned(path, format):
    return media.ffmpeg("-i", path, "-f", "rawvideo", "-pix_fmt", format, "-")


def written(path, frame, **settings):
    vp9gpu.write_video(path, [frame] * 2, **EXACT | settings)
    return path


def frames_of(data):
    with av.open(io.BytesIO(data)) as file:
        return list(file.decode(video=0))


def decoded(packets):
    decoder = av.CodecContext.create("vp9", "r")
    decoder.thread_count = 1
    return [frame for packet in packets for frame in decoder.decode(av.Packet(packet.data))]


@pytest.mark.parametrize("name", ["out.webm", "out.mp4", "out.ivf"])
@pytest.mark.parametrize(("channels", "format"), [((), "gray"), ((3,), "rgb24")])
def test_grey_and_rgb(name, channels, format, tmp_path, caplog):
    frame = noise(SHAPE + channels, 8)
    assert returned(written(tmp_path / name, frame), format) == frame.tobytes() * 2
    assert not caplog.records


@pytest.mark.parametrize("chroma", ["422", None][: 1 + (PixelFormat(12) in TESTED)], ids=str)
def test_grey_of_12_bits_from_arrays_images_and_y4m(chroma, tmp_path):
    frame, output = noise(SHAPE, 12), tmp_path / "out.webm"
    assert returned(written(output, frame, chroma=chroma), "gray12le") == frame.tobytes() * 2
    (tmp_path / "in.raw").write_bytes(frame.tobytes())
    png = media.made(
        tmp_path / "in.png", f"-f rawvideo -s 35x19 -pix_fmt gray16le -i {tmp_path}/in.raw"
    )
    for source in (png, *(io.BytesIO(y4m_of([frame], f"mono{n}", 1)) for n in (12, 16))):
        vp9gpu.encode(source, output, chroma=chroma, **EXACT)
        assert returned(output, "gray12le") == frame.tobytes()


@pytest.mark.parametrize("format", ["gray", "rgb24", "pal8"])
def test_images(format, tmp_path):
    source = media.made(
        tmp_path / "in.png", f"-f lavfi -i testsrc2=s=36x20 -frames 1 -pix_fmt {format}"
    )
    vp9gpu.encode(source, tmp_path / "out.webm", **EXACT)
    format = format.replace("pal8", "rgb24")
    assert returned(tmp_path / "out.webm", format) == returned(source, format)


@each_format
def test_yuv_by_every_way_in(pixel_format, tmp_path, caplog):
    depth, chroma, output = pixel_format.bit_depth, pixel_format.chroma, tmp_path / "out.webm"
    planes, name = yuv_noise(35, 19, depth, chroma), ffmpeg_name(depth, chroma)
    expected = raw(planes) * 2
    assert returned(written(output, planes, format=name), name) == expected
    assert returned(written(output, av_frame(name, planes)), name) == expected
    source, y4m = tmp_path / "in.yuv", tmp_path / "in.y4m"
    source.write_bytes(expected)
    y4m.write_bytes(y4m_of(planes, chroma + f"p{depth}" * (depth > 8)))
    described = {"width": 35, "height": 19, "raw_format": f"i{chroma}", "input_bit_depth": depth}
    for file, settings in (
        (source, described),
        (y4m, {}),
        (y4m, {"filters": "null"}),
        (output, {}),
    ):
        vp9gpu.encode(file, tmp_path / "again.mp4", fps=30, **EXACT | settings)
        assert returned(tmp_path / "again.mp4", name) == expected
    assert not caplog.records


def test_an_encoder_follows_its_frames():
    rgb, grey, yuv = noise((*SHAPE, 3), 8), noise(SHAPE, 8), yuv_noise(35, 19, 10, "420")
    frames = [rgb, rgb, grey, av_frame("yuv420p10le", yuv, color_range=2)]
    with vp9gpu.Encoder(vp9gpu.Config(width=35, height=19, **EXACT)) as encoder:
        packets = [packet for frame in frames for packet in encoder.encode(frame)]
        assert (encoder.config.bit_depth, encoder.config.color_range) == (10, "full")
        encoder.reconfigure(lossless=False)
        packets += encoder.encode(rgb)
    assert [packet.is_keyframe for packet in packets] == [True, False, True, True, True]
    _, second, third, fourth, last = decoded(packets)
    assert raw(media.plane_arrays(second)) == raw(rgb.transpose(2, 0, 1)[[1, 2, 0]])
    assert raw(media.plane_arrays(third)[:1]) == grey.tobytes() and third.color_range == 2
    assert raw(media.plane_arrays(fourth)) == raw(yuv)
    assert last.format.name == "yuv420p"


@pytest.mark.parametrize(
    ("frames", "message"),
    [
        ([np.full(SHAPE, 4096, "H")], "12 bits hold 0 to 4095 exactly; give input_bit_depth=16"),
        ([np.zeros((*SHAPE, 3), "f")], "RGB in floats, but lossless needs integers of at most 12"),
        ([av.VideoFrame(16, 16, "yuv444p16le")], "16-bit 4:4:4, .* give bit_depth=12"),
        ([av.VideoFrame(16, 16, "yuv411p")], "4:1:1, .* give chroma=444"),
        ([np.zeros(SHAPE, "B"), np.zeros((*SHAPE, 3), "B")], "later frame .* color_space=srgb"),
    ],
)
def test_what_cannot_be_exact_is_an_error(frames, message):
    with pytest.raises(vp9gpu.InputError, match=message):
        vp9gpu.write_video(io.BytesIO(), frames, **EXACT)


@pytest.mark.parametrize(
    "settings",
    [{"profile": 0}, {"chroma": 420}, {"color_space": "bt601"}, {"color_range": "limited"}],
    ids=str,
)
def test_a_format_that_is_named_is_kept_with_a_notice(settings, tmp_path, caplog):
    path = written(tmp_path / "out.webm", noise((*SHAPE, 3), 8), **settings)
    assert media.play(path).frames[0].format.name == "yuv420p"
    (notice,) = caplog.messages
    assert "8-bit RGB; converting it to 8-bit 4:2:0" in notice


def test_a_later_raw_frame_with_too_many_bits_is_an_error():
    samples = np.repeat(np.array([1023, 1024], "<u2"), 384)
    with pytest.raises(vp9gpu.InputError, match="sample of 1024, so it is not of 10 bits"):
        media.encode(samples.tobytes(), width=16, height=16, input_bit_depth=10, **EXACT)


@pytest.mark.parametrize(
    ("later", "difference"),
    [
        ("-s 32x32", "sizes"),
        ("-colorspace bt709", "colour tags"),
        ("-color_range pc", "colour tags"),
    ],
)
def test_later_frames_that_are_fitted_to_the_stream_get_one_notice(
    later, difference, tmp_path, caplog
):
    common = "-f lavfi -i testsrc2=s=32x16 -frames 2 -c:v libx264 -colorspace bt470bg"
    parts = [media.made(tmp_path / "in.264", f"{common} {x}").read_bytes() for x in ("", later)]
    ways = [lambda source, **settings: media.encode(source, fps=25, **settings)]
    if difference != "sizes":
        ways += [
            lambda source, **k: vp9gpu.write_video(io.BytesIO(), frames_of(source), fps=25, **k)
        ]
    for way in ways:
        caplog.clear()
        way(parts[0] * 2, **EXACT)
        way(b"".join(parts), **EXACT | {"lossless": False})
        assert not caplog.messages
        way(b"".join(parts), **EXACT)
        (notice,) = caplog.messages
        assert notice.startswith(f"frames with other {difference} than the stream's are converted")


@pytest.mark.parametrize(("container", "notices"), [("mp4", 0), ("webm", 1), ("ivf", 1)])
def test_pixels_that_are_not_square_stay_exact(container, notices, caplog):
    planes = yuv_noise(32, 16, 8, "420")
    data = media.encode(y4m_of(planes, "420 A2:1", 1), container, **EXACT)
    assert media.play(data).pictures == [raw(planes)]
    assert caplog.text.count("aspect of 2:1, which only MP4 output keeps") == notices


def test_a_quality_of_zero_keeps_profile_0(tmp_path):
    vp9gpu.write_video(tmp_path / "out.webm", [noise((*SHAPE, 3), 8)], crf=0, lookahead=0, speed=9)
    assert media.play(tmp_path / "out.webm").frames[0].format.name == "yuv420p"
