"""Other formats than 8-bit 4:2:0 from file to file: flags, notices, containers and HDR."""

import io
import json
import struct
import subprocess
from unittest import mock

import av
import hdr
import media
import numpy as np
import pytest
from media import encode, play
from planar import av_frame, ffmpeg_name, noise, raw, y4m_of, yuv_noise
from profiles import each_format

import vp9gpu
from vp9gpu import rtp
from vp9gpu._cli.main import main
from vp9gpu._cli.parser import in_flag_terms
from vp9gpu._config import pixel_format_of
from vp9gpu._frames.notices import note_conversion
from vp9gpu._frames.samples import PQ, Hdr, Samples, with_format_for
from vp9gpu._stages.staging import BUFFERS

LIVE = {"lookahead": 0, "speed": 9}
FLAGS = ["--lag-in-frames=0", "--cpu-used=9"]
HDR_TAGS = {"pq": "smpte2084", "hlg": "arib-std-b67"}
DISPLAY = "G(13250,34500)B(7500,3000)R(34000,16000)WP(15635,16450)L(10000000,50)"
ORANGE_NITS = np.array([150.0, 70, 20])


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def hdr_planes(transfer):
    levels = np.rint(hdr.yuv_of(hdr.signal_of(ORANGE_NITS, transfer), "bt2020", 10))
    return [np.full((n, n), v, np.uint16) for n, v in zip((64, 32, 32), levels, strict=True)]


def hdr_file(folder, transfer):
    (folder / "hdr.y4m").write_bytes(y4m_of(hdr_planes(transfer), "420p10"))
    tags = f"-color_trc {HDR_TAGS[transfer]} -color_primaries bt2020 -colorspace bt2020nc"
    options = f"lossless=1:log-level=0:master-display={DISPLAY}:max-cll=1100,180"
    return media.made(
        folder / "hdr.mp4", f"-i hdr.y4m {tags} -c:v libx265 -x265-params '{options}'"
    )


def probed(path):
    command = ["ffprobe", "-v", "error", "-show_streams", "-of", "json", path]
    (stream,) = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)[
        "streams"
    ]
    return stream | {k: v for data in stream.get("side_data_list", []) for k, v in data.items()}


def assert_tone_mapped(file, transfer):
    played = play(file)
    expected = hdr.tone_mapped(hdr.signal_of(ORANGE_NITS, transfer), transfer)
    assert played.tags == (1, 1, 1, 1) and not played.frames[0].side_data
    means = [plane.mean() for plane in media.plane_arrays(played.frames[-1])]
    assert means == pytest.approx(hdr.yuv_of(expected, "bt709"), abs=1)


@media.needs("ffmpeg")
@pytest.mark.parametrize("transfer", HDR_TAGS)
def test_hdr_is_tone_mapped_at_8_bits_by_every_way_in(transfer, tmp_path, capsys):
    source = hdr_file(tmp_path, transfer)
    assert main([str(source), "-o", "out.webm", "-w", "32", *FLAGS]) == 0
    notice = f"is HDR ({transfer.upper()}); tone-mapping it to 8-bit 4:2:0 BT.709, unless you give"
    assert f"{notice} --bit-depth=10\n" in capsys.readouterr().err
    assert_tone_mapped("out.webm", transfer)
    assert_tone_mapped(encode(source, "mp4", filters="hflip", **LIVE), transfer)
    assert_tone_mapped(encode("hdr.y4m", "webm", input_transfer=transfer, **LIVE), transfer)
    stated = {"input_transfer": transfer, "input_bit_depth": 10}
    for frames, settings in ((play(source).frames, {}), ([hdr_planes(transfer)], stated)):
        vp9gpu.write_video("out.webm", frames, fps=30, **LIVE | settings)
        assert_tone_mapped("out.webm", transfer)


@media.needs("ffmpeg")
@pytest.mark.parametrize("name", ["out.webm", "out.mp4"])
@pytest.mark.parametrize("transfer", HDR_TAGS)
def test_hdr_stays_hdr_at_10_bits(transfer, name, tmp_path, caplog):
    source = hdr_file(tmp_path, transfer)
    vp9gpu.encode(source, name, bit_depth=10, max_q=0, **LIVE)
    vp9gpu.encode(name, f"again-{name}", bit_depth=10, max_q=0, **LIVE)
    vp9gpu.write_video(f"written-{name}", play(source).frames, fps=30, bit_depth=10, **LIVE)
    assert not caplog.records
    expected = {
        **{"profile": "Profile 2", "color_transfer": HDR_TAGS[transfer], "color_range": "tv"},
        **{"color_primaries": "bt2020", "color_space": "bt2020nc"},
        **{"max_content": 1100, "max_average": 180},
    }
    display = {"red_x": 0.68, "green_y": 0.69, "blue_x": 0.15, "white_point_y": 0.329}
    display |= {"max_luminance": 1000, "min_luminance": 0.005}
    for path in (name, f"again-{name}", f"written-{name}"):
        found = probed(path)
        assert {key: found.get(key) for key in expected} == expected
        ratios = {key: np.divide(*map(int, found[key].split("/"))) for key in display}
        assert ratios == pytest.approx(display)
    for plane, given in zip(
        media.plane_arrays(play(name).frames[0]), hdr_planes(transfer), strict=True
    ):
        assert np.abs(plane.astype(int) - given).max() <= 1


@media.needs("ffmpeg")
def test_hdr_that_a_filter_cuts_to_8_bits_gets_a_notice_whose_remedy_works(tmp_path, caplog):
    source, box = hdr_file(tmp_path, "hlg"), "drawbox=t=0"
    assert play(encode(source, "webm", filters=box, **LIVE)).tags == (9, 1, 9, 18)
    (notice,) = caplog.messages
    assert "is HDR (HLG) in 8 bits, and stays so" in notice
    played = play(encode(source, "webm", filters=f"{box},{notice.split()[-1]}", **LIVE))
    assert played.tags == (1, 1, 1, 1)


@pytest.mark.parametrize(
    ("tag", "filters", "settings", "left"),
    [
        ("420p10", "drawbox", {"bit_depth": 10}, "8-bit 4:2:0"),
        ("420p10", "drawbox", {"lossless": True}, "8-bit 4:2:0"),
        ("444", "split,overlay", {"chroma": 444}, "8-bit 4:2:0"),
        ("444", "split,overlay", {}, None),
        ("420p10", "drawbox", {}, None),
        ("420p10", "hflip", {"lossless": True}, None),
    ],
)
def test_a_filter_that_drops_what_the_stream_has_room_for(tag, filters, settings, left, caplog):
    planes = yuv_noise(32, 16, int(tag[4:] or 8), tag[:3])
    encode(y4m_of(planes, tag), filters=filters, **LIVE | settings)
    said = [message.partition(" of ")[0] for message in caplog.messages]
    assert said == [f"the filters leave only {left}"] * bool(left)


def test_hdr_in_ivf_gets_a_notice(caplog):
    encode(y4m_of(hdr_planes("pq"), "420p10"), "ivf", input_transfer="pq", bit_depth=10, **LIVE)
    (notice,) = caplog.messages
    assert notice.startswith("IVF cannot state that")


def test_stated_hdr_gets_bt2100s_tags():
    light = np.full((16, 16, 3), 0.5, np.float32)
    vp9gpu.write_video("out.webm", [light], input_transfer="hlg", bit_depth=10, **LIVE)
    assert play("out.webm").tags == (9, 1, 9, 18)


def test_an_encoder_tone_maps_a_pyav_frame_with_one_notice(caplog):
    frame = av_frame("yuv420p10le", hdr_planes("pq"), color_trc=16)
    config = vp9gpu.Config(width=64, height=64, reconstruction=True, **LIVE)
    with vp9gpu.Encoder(config) as encoder:
        key_frame, packet = encoder.encode(frame) + encoder.encode(frame)
    assert av.CodecContext.create("vp9", "r").decode(av.Packet(key_frame.data))[0].colorspace == 1
    expected = hdr.yuv_of(hdr.tone_mapped(hdr.signal_of(ORANGE_NITS, "pq"), "pq"), "bt709")
    assert [plane.mean() for plane in packet.reconstruction] == pytest.approx(expected, abs=1)
    assert len(caplog.messages) == 1 and "tone-mapping" in caplog.messages[0]


@pytest.mark.parametrize("kind", ["floats", "planes", "pyav"])
def test_an_encoder_keeps_hdr_in_bt2020s_matrix(kind):
    planes = hdr_planes("pq")
    frame = {
        "floats": np.tile(hdr.signal_of(ORANGE_NITS, "pq"), (64, 64, 1)),
        "planes": planes,
        "pyav": av_frame("yuv420p10le", planes, color_trc=16),
    }[kind]
    settings = LIVE | {
        "bit_depth": 10,
        "max_q": 0,
        "input_transfer": None if kind == "pyav" else "pq",
    }
    with vp9gpu.Encoder(vp9gpu.Config(width=64, height=64, **settings)) as encoder:
        key_frame, second = encoder.encode(frame) + encoder.encode(frame)
    (shown,) = av.CodecContext.create("vp9", "r").decode(av.Packet(key_frame.data))
    assert shown.colorspace == 9 and not second.is_keyframe
    means = [plane.mean() for plane in media.plane_arrays(shown)]
    assert means == pytest.approx([plane[0, 0] for plane in planes], abs=1)


@each_format
def test_the_containers_and_rtp_state_the_format(pixel_format):
    depth, chroma, profile = pixel_format.bit_depth, pixel_format.chroma, pixel_format.profile
    source, packets = y4m_of(yuv_noise(34, 18, 8, "420"), "420mpeg2", 1), []
    settings = LIVE | {"bit_depth": depth, "chroma": chroma}
    code = {"420": 0, "422": 2, "444": 3}.get(chroma)
    features = bytes(
        [1, 1, profile, 2, 1, 10, 3, 1, depth, *([] if code is None else [4, 1, code])]
    )
    assert bytes([0x63, 0xA2, 0x80 | len(features)]) + features in encode(
        source, "webm", **settings
    )
    mp4 = encode(source, "mp4", on_packet=packets.append, **settings)
    stated, _, packed = struct.unpack_from("3B", mp4, mp4.index(b"vpcC") + 8)
    assert (stated, packed >> 4) == (profile, depth) and code in (None, packed >> 1 & 7)
    assert play(mp4).frames[0].format.name == ffmpeg_name(depth, chroma)

    config = vp9gpu.Config(width=34, height=18, **settings)
    assert f"profile-id={profile}\r" in rtp.sdp("127.0.0.1", 5004, config=config)
    assert size_in_rtp(config, packets[0]) == (34, 18)


def size_in_rtp(config, key_frame):
    datagram = rtp.Packetizer(config).packetize(key_frame)[0]
    return struct.unpack_from("!HH", datagram, rtp.HEADER_BYTES + 4)


def test_an_rgb_stream_from_yuv():
    packets, red = [], [np.full((n, 2 * n), v, np.uint8) for n, v in ((16, 81), (8, 90), (8, 240))]
    data = encode(y4m_of(red, "420"), "webm", color_space="srgb", on_packet=packets.append, **LIVE)
    played = play(data)
    assert played.tags[:2] == (0, 2)
    assert np.abs(played.frames[0].to_ndarray(format="rgb24") - [255, 0, 0]).max() <= 2
    assert size_in_rtp(vp9gpu.Config(width=32, height=16), packets[0]) == (32, 16)


@media.needs("ffmpeg")
@pytest.mark.parametrize(
    ("depth", "chroma", "flags"),
    [
        (10, "420", "--input-bit-depth=10 --profile=2"),
        (8, "444", "--i444 --profile=1"),
        (12, "422", "--i422 --input-bit-depth=12 --profile=3 -b 12"),
    ],
)
def test_vpxencs_flags_with_recon_psnr_and_test_decode(depth, chroma, flags, tmp_path, capsys):
    planes, name = yuv_noise(34, 18, depth, chroma), ffmpeg_name(depth, chroma)
    (tmp_path / "in.yuv").write_bytes(raw(planes) * 2)
    checks = "--recon=recon.y4m --psnr --test-decode --min-q=30 --max-q=30"
    assert main([*f"in.yuv -w 34 -h 18 --fps=30 -o out.ivf {flags} {checks}".split(), *FLAGS]) == 0
    played = play("out.ivf")
    assert played.frames[0].format.name == name
    assert play("recon.y4m").pictures == played.pictures
    shown = np.frombuffer(b"".join(played.pictures), planes[0].dtype).astype(float)
    error = np.mean((shown - np.tile(np.concatenate(planes, axis=None), 2)) ** 2)
    said = capsys.readouterr().err
    assert f"(Overall/Avg/Y/U/V) {10 * np.log10((2**depth - 1) ** 2 / error):.3f}" in said
    assert "notice" not in said and f"34x18 {depth}-bit {':'.join(chroma)} at" in said


def test_the_notice_of_a_conversion_names_the_flags_that_avoid_it(tmp_path, capsys):
    (tmp_path / "in.y4m").write_bytes(y4m_of(yuv_noise(32, 16, 12, "422"), "422p12"))
    assert main(["in.y4m", "-o", "out.webm", *FLAGS]) == 0
    assert (
        "in.y4m is 12-bit 4:2:2; converting it to 8-bit 4:2:0, "
        "unless you give --bit-depth=12 and --chroma=422\n"
    ) in capsys.readouterr().err
    assert play("out.webm").frames[0].format.name == "yuv420p"


@pytest.mark.parametrize(
    ("samples", "is_hdr", "settings", "remedy"),
    [
        (("420", 10), False, {"chroma": 444}, "--bit-depth=10"),
        (("420", 10), True, {"color_space": "srgb"}, "--bit-depth=10"),
        (("420", 10), True, {"profile": 1}, "--profile=3 and --bit-depth=10"),
        (("422", 10), False, {"profile": 2}, "--profile=3 and --chroma=422"),
        (("rgb", 12), False, {}, "--bit-depth=12 and --color-space=srgb"),
        (("rgb", 16), True, {}, "--bit-depth=10"),
        (("420", 8), False, {"lossless": True, "profile": 1}, "--profile=0 and --chroma=420"),
    ],
)
def test_a_remedy_keeps_what_is_lost_and_fits_the_other_settings(
    samples, is_hdr, settings, remedy, caplog
):
    config = vp9gpu.Config(width=8, height=8, **settings)
    note_conversion("it", Samples(*samples), Hdr(PQ) if is_hdr else None, config)
    assert in_flag_terms(caplog.messages[0]).endswith(f", unless you give {remedy}")


@media.needs("ffmpeg")
def test_turning_422_upright_keeps_its_chroma_in_place(tmp_path):
    planes = [np.tile(np.linspace(200, 800, n).astype("H"), (16, 1)) for n in (32, 16, 16)]
    (tmp_path / "in.y4m").write_bytes(y4m_of(planes, "422p10"))
    media.made(tmp_path / "flat.mp4", "-i in.y4m -c:v libx264 -qp 0")
    source = media.made(tmp_path / "in.mp4", "-i flat.mp4 -c copy -metadata:s:v rotate=90")
    frame = play(encode(source, "webm", bit_depth=10, lossless=True, chroma=420, **LIVE)).frames[0]
    y, u, _ = media.plane_arrays(frame)
    np.testing.assert_array_equal(y, np.rot90(planes[0]))
    np.testing.assert_array_equal(u, np.rot90(planes[1])[:, ::2])


@media.needs("ffmpeg")
@pytest.mark.parametrize(("own", "siting"), [("444", "center"), ("422", "left")])
def test_webm_states_where_the_new_chroma_lies(own, siting, tmp_path):
    """y4m would have all chroma in the centre, and H.264 all to the left."""
    (tmp_path / "in.y4m").write_bytes(y4m_of(yuv_noise(32, 16, 10, own), f"{own}p10"))
    for source in ("in.y4m", media.made(tmp_path / "in.mp4", "-i in.y4m -c:v libx264")):
        vp9gpu.encode(source, "out.webm", bit_depth=10, **LIVE)
        assert probed("out.webm")["chroma_location"] == siting


def test_a_batch_in_chunks_measures_psnr_at_its_depth(tmp_path):
    (tmp_path / "in.y4m").write_bytes(y4m_of(yuv_noise(32, 16, 10, "420"), "420p10", 8))
    settings = LIVE | {"bit_depth": 10, "psnr": True, "min_q": 20, "max_q": 20}
    settings |= {"keyframe_max_distance": 4}
    whole = vp9gpu.encode("in.y4m", "whole.webm", **settings)
    (result,) = vp9gpu.encode_many([("in.y4m", "cut.webm")], chunk_seconds=0.13, **settings)
    assert result.chunks == 2 and result.psnr == pytest.approx(whole.psnr.overall, abs=1)
    assert play("cut.webm").frames[-1].format.name == "yuv420p10le"


def test_raw_video_of_another_depth_than_stated_is_refused():
    with pytest.raises(vp9gpu.InputError, match="sample of 65535, so it is not of 10 bits"):
        encode(b"\xff" * 1536, width=32, height=16, input_bit_depth=10, **LIVE)


def refusals(take, frame, count):
    """Of a 10-bit frame with one sample spoilt. The errors hold their tracebacks."""
    spoilt, errors = [plane.copy() for plane in frame], []
    spoilt[2][-1, -1] = 1024
    for _ in range(count):
        with pytest.raises(vp9gpu.InputError, match="sample of 1024, but 10 bits hold") as error:
            take(spoilt)
        errors.append(error)
    return errors


def ten_bit_frames(count):
    shapes = ((16, 32), (8, 16), (8, 16))
    return [[noise(shape, 10, seed) for shape in shapes] for seed in range(count)]


@pytest.mark.parametrize("settings", [{}, {"max_delay": 16}, {"lookahead": 8}])
def test_an_encoder_loses_nothing_by_frames_with_too_many_bits(settings):
    config = vp9gpu.Config(width=32, height=16, input_bit_depth=10, speed=9, **settings)

    def coded(refused):
        packets, errors = [], []
        with vp9gpu.Encoder(config) as encoder:
            for frame, count in zip(ten_bit_frames(len(refused)), refused, strict=True):
                errors += refusals(encoder.encode, frame, count)
                packets += encoder.encode(frame)
            return [(packet.pts, packet.data) for packet in packets + encoder.flush()]

    assert coded([1, 1, 0, 2, 10 * BUFFERS, 0]) == coded([0] * 6)


def test_interrupts_in_the_copy_that_a_caller_keeps_hold_no_buffer():
    frame, kept = np.zeros((24, 32), np.uint8), []
    with vp9gpu.Encoder(vp9gpu.Config(width=32, height=16, speed=9)) as encoder:
        with mock.patch("vp9gpu._core.stream.copy_arrays", side_effect=KeyboardInterrupt):
            for _ in range(2 * BUFFERS):
                with pytest.raises(KeyboardInterrupt) as error:
                    encoder.encode(frame)
                kept.append(error)
        assert len(encoder.encode(frame)) == 1


def test_a_frame_with_too_many_bits_does_not_change_the_streams_format():
    config = vp9gpu.Config(width=32, height=16, input_bit_depth=10, lossless=True, speed=9)
    with vp9gpu.Encoder(config) as encoder:
        refusals(encoder.encode, ten_bit_frames(1)[0], 1)
        assert encoder.config == config


@pytest.mark.parametrize("lookahead", [0, 8])
def test_a_writer_loses_nothing_by_frames_with_too_many_bits(lookahead):
    def written(refused):
        file, errors = io.BytesIO(), []
        with vp9gpu.Writer(file, input_bit_depth=10, speed=9, lookahead=lookahead) as writer:
            for frame, count in zip(ten_bit_frames(len(refused)), refused, strict=True):
                errors += refusals(writer.write, frame, count)
                writer.write(frame)
        return file.getvalue()

    assert written([1, 1, 0, 2, 10 * BUFFERS, 0]) == written([0] * 6)


def test_a_dark_first_frame_of_16_bits_gets_a_notice(caplog):
    vp9gpu.write_video(io.BytesIO(), [noise((16, 16), 10)], **LIVE)
    assert "reach only 1023 of 65535" in caplog.text


@pytest.mark.parametrize(
    ("profile", "samples", "expected"),
    [
        (None, ("444", 10), "8-bit 4:2:0"),
        (1, ("420", 10), "8-bit 4:4:4"),
        (1, ("440", 8), "8-bit 4:4:0"),
        (2, ("444", 8), "10-bit 4:2:0"),
        (3, ("rgb", 16), "12-bit 4:4:4"),
    ],
)
def test_a_profile_follows_the_input(profile, samples, expected):
    config = vp9gpu.Config(width=8, height=8, profile=profile)
    assert str(pixel_format_of(with_format_for(Samples(*samples), config, "it"))) == expected


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"bit_depth": 9}, "bit_depth is 9, but must be one of 8, 10, 12"),
        ({"chroma": "4:1:1"}, "chroma is '411', but must be one of 420, 422, 440, 444"),
        ({"profile": 2, "bit_depth": 8}, "must be 10 or 12 in profile 2"),
        ({"profile": 0, "chroma": 444}, "must be 420 in profile 0"),
        ({"color_space": "srgb", "chroma": 420}, "must be 444 for RGB"),
        ({"color_space": "srgb", "profile": 2}, "must be 1 or 3 for RGB"),
        ({"color_space": "srgb", "color_range": "limited"}, "must be full for RGB"),
        ({"input_transfer": "hdr10"}, "must be one of pq, hlg"),
        ({"input_bit_depth": 17}, "from 8 to 16"),
        ({"alpha": True, "bit_depth": 10}, "alpha needs 8-bit 4:2:0"),
    ],
)
def test_a_format_that_cannot_be_is_refused(settings, message):
    with pytest.raises(vp9gpu.ConfigError, match=message):
        vp9gpu.Writer("out.webm", **settings)
