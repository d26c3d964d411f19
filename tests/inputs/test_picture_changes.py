"""Colour and shape: what changes in a source, what its container says, and the output's tags."""

import io
import re

import av
import media
import numpy as np
import pytest
from media import encode, made, plane_arrays, play

import vp9gpu

pytestmark = media.needs("ffmpeg")

GREEN = (32, 192, 64)
EXACT = {"lossless": True, "lookahead": 0}


def joined(tmp_path, *parts):
    """One transport stream, from ffmpeg's arguments for each part of three frames."""
    return b"".join(
        made(
            tmp_path / "part.ts", f"-f lavfi -i {part} -frames:v 3 -c:v libx264 -qp 1"
        ).read_bytes()
        for part in parts
    )


def green(matrix, levels, format="yuv420p"):
    scale = f"scale=out_color_matrix={matrix}:out_range={levels},format={format}"
    name = {"bt601": "smpte170m", "bt2020": "bt2020nc"}.get(matrix, matrix)
    return f"color=0x20c040:s=32x16,format=rgb24,{scale} -colorspace {name} -color_range {levels}"


def colour_of(frame):
    return frame.to_ndarray(format="rgb24")[8, 16].astype(int)


@pytest.mark.parametrize(
    "parts",
    [
        [("bt709", "tv"), ("bt709", "pc"), ("bt709", "tv")],
        [("bt709", "pc"), ("bt709", "tv")],
        [("bt601", "tv"), ("bt709", "tv"), ("bt2020", "pc", "yuv444p10le")],
    ],
    ids=["range and back", "from full range", "matrix and format"],
)
def test_later_frames_are_converted_to_the_streams_tags(parts, tmp_path):
    source = joined(tmp_path, *(green(*p) for p in parts))
    frames = play(encode(source, "webm", max_q=0, lookahead=0)).frames
    assert len(frames) == 3 * len(parts)
    assert abs(np.array([colour_of(frame) for frame in frames]) - GREEN).max() <= 4


@pytest.mark.parametrize("ranges", [("pc", "unknown"), ("unknown", "pc", "unknown")], ids=str)
def test_h264_that_states_no_range_is_limited_whatever_came_before(ranges, tmp_path):
    grey = "color=0x202020:s=32x16,format=rgb24,scale=out_range="
    tagged = {"pc": "pc,format=yuvj420p", "unknown": "tv,format=yuv420p,setparams=range=unknown"}
    parts = [grey + tagged[each] for each in ranges]
    frames = play(encode(joined(tmp_path, *parts), "webm", **EXACT)).frames
    assert [colour_of(frame)[0] for frame in frames] == pytest.approx([32] * 3 * len(parts), abs=2)


def test_a_range_that_changes_inside_matroska(tmp_path):
    (tmp_path / "in.ts").write_bytes(joined(tmp_path, green("bt709", "pc"), green("bt709", "tv")))
    source = made(tmp_path / "in.mkv", f"-i {tmp_path}/in.ts -c copy")
    frames = play(encode(source, "webm", **EXACT)).frames
    assert abs(np.array([colour_of(frame) for frame in frames]) - GREEN).max() <= 4


def test_a_given_tag_relabels_the_first_frames_and_converts_those_that_differ(tmp_path):
    mislabelled = green("bt709", "tv").replace("-colorspace bt709", "-colorspace smpte170m")
    source = joined(tmp_path, mislabelled, green("bt2020", "tv"))
    frames = play(encode(source, "webm", color_space="bt709", **EXACT)).frames
    assert abs(np.array([colour_of(frame) for frame in frames]) - GREEN).max() <= 4


def test_a_new_transfer_is_converted(tmp_path):
    grey = "color=0x808080:s=32x16 -colorspace bt709 -color_primaries bt709 -color_trc"
    played = play(encode(joined(tmp_path, f"{grey} bt709", f"{grey} linear"), "webm", **EXACT))
    before, after = (colour_of(played.frames[n])[1] for n in (0, -1))
    assert played.tags[3] == 1 and abs(before - 128) <= 2
    assert after == pytest.approx(255 * 0.5 ** (1 / 2.4), abs=12)


def test_a_writer_converts_frames_with_another_matrix():
    rgb = av.VideoFrame.from_ndarray(np.full((16, 32, 3), GREEN, np.uint8), "rgb24")
    output = io.BytesIO()
    with vp9gpu.Writer(output, speed=9, **EXACT) as writer:
        for matrix in ("ITU709", "ITU601"):
            writer.write(rgb.reformat(format="yuv420p", dst_colorspace=matrix, dst_color_range=1))
    assert abs(np.array([colour_of(f) for f in play(output.getvalue()).frames]) - GREEN).max() <= 4


@pytest.mark.parametrize(
    ("size", "width", "matrix"), [((1280, 16), 160, 1), ((320, 4), 160, 5), ((1280, 16), 1280, 2)]
)
def test_untagged_video_is_tagged_once_it_is_rescaled(size, width, matrix):
    source = media.y4m(media.pictures(1, *size), b"YUV4MPEG2 W%d H%d F30:1\n" % size)
    played = play(encode(source, "webm", width=width, lookahead=0), "vp9")
    assert played.tags[0] == played.frames[0].colorspace == matrix


@pytest.mark.parametrize("lookahead", [0, 4])
def test_an_encoder_tags_the_rgb_that_it_converts(lookahead):
    config = vp9gpu.Config(width=32, height=16, speed=9, max_q=0, lookahead=lookahead)
    with vp9gpu.Encoder(config) as encoder:
        (packet,) = encoder.encode(np.full((16, 32, 3), GREEN, np.uint8)) + encoder.flush()
    (frame,) = av.CodecContext.create("vp9", "r").decode(av.Packet(packet.data))
    assert frame.colorspace == 5 and abs(colour_of(frame) - GREEN).max() <= 2


@pytest.mark.parametrize(
    ("name", "siting", "code", "in_webm"),
    [
        ("in.mp4", "left", 0, (1, 2)),
        ("in.mkv", "topleft", 1, (1, 1)),
        ("in.y4m", "left", 0, (1, 2)),
        ("in.y4m", "center", 0, (2, 2)),
    ],
)
def test_chroma_siting_is_tagged(name, siting, code, in_webm, tmp_path):
    source = made(
        tmp_path / name, f"-f lavfi -i color=s=32x16:d=0.04 -chroma_sample_location {siting}"
    )
    assert encode(source, "mp4").partition(b"vpcC")[2][6] >> 1 & 7 == code
    webm = encode(source, "webm")
    assert b"\x03\x01\x08\x04\x01%c" % code in webm, "CodecPrivate"
    assert b"\x55\xb7\x81%c\x55\xb8\x81%c" % in_webm in webm


def white_box(frame):
    """The left, top, width and height of what is white. All else must be black."""
    luma, *chroma = plane_arrays(frame)[:3]
    rows, columns = np.nonzero(luma > 200)
    assert all((plane == 128).all() for plane in chroma)
    assert set(luma[luma <= 200]) <= {0 if frame.color_range == 2 else 16}
    return columns.min(), rows.min(), np.ptp(columns) + 1, np.ptp(rows) + 1


@pytest.mark.parametrize(
    ("first", "second", "settings", "box"),
    [
        ("64x36", "36x64", {}, (22, 0, 20, 36)),
        ("36x64", "64x36", {}, (0, 22, 36, 20)),
        ("64x36", "36x64", {"width": 128, "color_range": "full"}, (44, 0, 40, 72)),
        ("64x36", "128x72", {}, (0, 0, 64, 36)),
        ("64x36", "64x36,setsar=3/4", {}, (8, 0, 48, 36)),
        ("64x36", "48x36,setsar=4/3", {}, (0, 0, 64, 36)),
    ],
)
def test_a_new_shape_is_fitted_with_bars(first, second, settings, box, tmp_path):
    source = joined(tmp_path, *(f"color=white:s={size}" for size in (first, second, first)))
    played = play(encode(source, "webm", **EXACT, **settings))
    whole = (0, 0, *played.size)
    assert [white_box(frame) for frame in played.frames] == [whole] * 3 + [box] * 3 + [whole] * 3


def test_bars_are_transparent(tmp_path):
    part = "-f lavfi -i color=white:s={}:d=0.04,format=rgba -c:v png -f image2pipe"
    source = b"".join(made(tmp_path / "p", part.format(s)).read_bytes() for s in ("64x36", "36x64"))
    frame = play(encode(source, "webm", alpha=True, **EXACT), "libvpx-vp9").frames[1]
    assert white_box(frame) == (22, 0, 20, 36)
    assert np.array_equal(plane_arrays(frame)[3], 255 * (plane_arrays(frame)[0] > 200))


@pytest.mark.parametrize("edges", [(0, 4, 0, 2), (6, 2, 4, 0), (1, 0, 0, 0)], ids=str)
def test_a_matroska_crop_is_applied(edges, tmp_path):
    arguments = "-f lavfi -i testsrc2=s=32x16:d=0.04 -c:v ffv1 -write_crc32 0"
    data = made(tmp_path / "in.mkv", f"{arguments} -metadata:s:v title={'x' * 13}").read_bytes()
    # The crop takes the bytes of the track's name, at the end of its Video element.
    name = b"\x53\x6e\x8d" + b"x" * 13
    ids = (b"\x54\xcc", b"\x54\xbb", b"\x54\xdd", b"\x54\xaa")
    crop = b"".join(each + bytes([0x81, edge]) for each, edge in zip(ids, edges, strict=True))
    video = re.search(rb"\xe0(\x01\0{6})?(.)(?=\xb0\x81\x20)", data, re.DOTALL)
    grown = video[0][:-1] + bytes([video[2][0] + len(crop)]) + crop
    data = data.replace(video[0] + b"\xb0", grown + b"\xb0").replace(name, b"")
    left, top, right, bottom = edges
    luma = plane_arrays(play(data).frames[0])[0][top : 16 - bottom, left : 32 - right]
    assert np.array_equal(plane_arrays(play(encode(data, "mp4", **EXACT)).frames[0])[0], luma)
