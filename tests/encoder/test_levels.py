"""Real streams and their containers, held to the limits of their levels."""

import io

import media
import numpy as np
import pytest
import scenes
from frame_headers import read_headers
from round_trip import (
    assert_decodes,
    assert_same_planes,
    encode,
    encoder_for,
    feed,
    fixed,
    payloads,
    round_trip,
    written_frames,
)

import vp9gpu
from vp9gpu._cli.main import main

WIDTH, HEIGHT, FPS = 128, 72, 30
# Level 1 allows 200 kbit/s, and 400 kbit in any four frames.
KBPS, CPB_BITS = 200, 400_000
MODES = {
    "q": {"rate_control": "q", "cq_level": 0},
    "cq": {"rate_control": "cq", "cq_level": 0, "bitrate_kbps": 200, "keyframe_max_distance": 7},
    "vbr": {"bitrate_kbps": 5000},
    "cbr": {"rate_control": "cbr", "bitrate_kbps": 200, "temporal_layers": 3},
    "fixed": fixed(4),
    "max_q": {"bitrate_kbps": 50, "max_q": 8},
}


def refreshed_slots(frames):
    """The slots that inter frames refresh."""
    masks = [header.refresh_mask for header in read_headers(frames) if not header.is_key]
    return {slot for slot in range(8) for mask in masks if mask >> slot & 1}


def stated_level(data, container):
    """None if the container leaves it open."""
    if container == "mp4":
        version, *_, profile, level = data.partition(b"vpcC")[2][:6]
        assert (version, profile) == (1, 0)
        return level or None
    private = data.partition(b"V_VP9")[2].partition(b"\x63\xa2")[2]
    private = private[1 : 1 + (private[0] & 0x7F)]
    assert set(private[1::3]) == {1}
    features = dict(zip(private[::3], private[2::3], strict=True))
    assert (features[1], features[3], features[4]) == (0, 8, 0)
    return features.get(2)


def bits(packets):
    return np.array([8 * len(packet.data) for packet in packets])


def mean_kbps(packets):
    """Had the stream ended after each frame, from half a second on."""
    means = np.cumsum(bits(packets)) / np.arange(1, len(packets) + 1) * FPS / 1000
    return means[FPS // 2 - 1 :]


@pytest.mark.parametrize(
    ("width", "height", "fps", "level", "tiles"),
    [(2048, 1080, 60, 41, 4), (2560, 1440, 30, 50, 8), (4096, 2160, 60, 51, 8)],
)
def test_large_pictures_keep_their_tiles_and_state_their_level(width, height, fps, level, tiles):
    output, packets = io.BytesIO(), []
    settings = {"fps": fps, "speed": 9, "on_packet": packets.append, **fixed(40)}
    with vp9gpu.Writer(output, container="mp4", **settings) as writer:
        writer.write(scenes.flat(width, height, [80])[0])
    (header,) = read_headers(payloads(packets))
    assert (header.size, header.tile_columns) == ((width, height), tiles)
    assert stated_level(output.getvalue(), "mp4") == level


@pytest.mark.parametrize(
    ("settings", "tiles"),
    [({}, 4), ({"tile_columns": 6}, 8), ({"tile_columns": 6, "level": 41}, 4)],
)
def test_only_tile_columns_without_a_level_pass_the_limit(settings, tiles):
    packets = round_trip(scenes.moving(2048, 8, 3), speed=9, **settings)
    assert [header.tile_columns for header in read_headers(payloads(packets))] == [tiles] * 3


def test_a_side_of_level_5_is_enough_for_four_slots():
    packets = encode(scenes.flat(4168, 8, [80] * 22), speed=9)
    assert refreshed_slots(payloads(packets)) == set(range(4))


@pytest.mark.parametrize(("speed", "layers"), [(6, 1), (7, 1), (6, 3)])
def test_four_slots_give_the_pictures_of_six(speed, layers):
    frames = scenes.moving(64, 48, 40)
    settings = {"speed": speed, "temporal_layers": layers, "max_delay": 12, **fixed(30)}
    six, four = (round_trip(frames, level=level, **settings) for level in (41, 50))
    assert 4 < len(refreshed_slots(payloads(six))) <= 6
    assert refreshed_slots(payloads(four)) == set(range(4))
    for one, other in zip(six, four, strict=True):
        assert len(one.data) == len(other.data)
        assert_same_planes(one.reconstruction, other.reconstruction, f"frame {one.frame_number}")
    for top in range(layers - 1):
        assert_decodes([packet for packet in four if packet.temporal_layer <= top])


def test_a_frame_rate_that_raises_the_level_needs_no_key_frame():
    frames = scenes.moving(64, 48, 60)
    with encoder_for(frames, timebase="1/900000", reconstruction=True, **fixed(30)) as encoder:
        packets = feed(encoder, frames[:23])
        encoder.reconfigure(fps=60_000)
        packets += feed(encoder, frames[23:])
    assert_decodes(packets)
    assert [packet.frame_number for packet in packets if packet.is_keyframe] == [0]
    assert max(refreshed_slots(payloads(packets[:23]))) == 4
    assert max(refreshed_slots(payloads(packets[:1] + packets[23:]))) == 3


def test_with_lookahead_too_a_raised_level_takes_slots_away():
    frames = scenes.moving(24, 16, 49)
    settings = {"timebase": "1/900000", "reconstruction": True, "lookahead": 20, **fixed(30)}
    with written_frames(24, 16) as written, encoder_for(frames, **settings) as encoder:
        packets = feed(encoder, frames[:23])
        encoder.reconfigure(fps=450_000)
        packets += feed(encoder, frames[23:])
    assert_decodes(packets)
    assert [packet.frame_number for packet in packets if packet.is_keyframe] == [0]
    masks = [frame.header.refresh_mask for frame in written]
    assert (max(masks[1:23]), max(masks[23:])) == (1 << 4, 1 << 3)


def test_a_running_encoder_refuses_to_leave_its_target_level():
    frames = scenes.moving(WIDTH, HEIGHT, 3)
    with encoder_for(frames, level=10) as encoder:
        packets = feed(encoder, frames[:1])
        for changes in ({"fps": 91}, {"width": 520}):
            with pytest.raises(vp9gpu.ConfigError, match=r"at level 1$"):
                encoder.reconfigure(**changes)
        encoder.reconfigure(bitrate_kbps=900)
        assert encoder.config.bitrate_kbps == KBPS
        packets += feed(encoder, frames[1:2])
        encoder.reconfigure(level=11, fps=91)
        packets += feed(encoder, frames[2:])
    assert [packet.is_keyframe for packet in packets] == [True, False, True]


@pytest.mark.parametrize("container", ["mp4", "webm", "mkv"])
@pytest.mark.parametrize(
    ("settings", "level"),
    [
        ({"fps": 90}, 10),
        ({"fps": 91}, 11),
        ({"fps": 30, "bitrate_kbps": 1000}, 20),
        ({"fps": 30, "level": 31}, 31),
        ({"fps": 600_000}, None),
    ],
    ids=str,
)
def test_the_container_states_the_level(container, settings, level):
    for output in (file := io.BytesIO(), pipe := media.Pipe()):
        with vp9gpu.Writer(output, container=container, speed=9, **settings) as writer:
            writer.write(scenes.flat(WIDTH, HEIGHT, [80])[0])
    assert stated_level(file.getvalue(), container) == level
    assert stated_level(pipe.data.getvalue(), container) == level


@pytest.mark.parametrize("mode", MODES)
def test_every_mode_keeps_the_levels_bitrate_and_cpb(mode, caplog):
    size = WIDTH, HEIGHT
    frames = scenes.noise(*size, 20) + scenes.flat(*size, [90] * 60) + scenes.noise(*size, 6)
    frames += scenes.moving(*size, 10, grain=20)
    packets = round_trip(frames, level=10, speed=9, **MODES[mode])
    assert 0.8 * KBPS < mean_kbps(packets).max() <= KBPS
    assert bits(packets).max() <= CPB_BITS / 4
    assert not [text for text in media.notices(caplog) if "needs more bits" in text]


def test_the_cpb_limits_frames_that_the_bitrate_would_allow():
    frames, settings = scenes.noise(192, 192, 4), {"fps": 1, "speed": 9, **fixed(40)}
    assert bits(encode(frames, **settings)).sum() > CPB_BITS
    assert 0.6 * CPB_BITS < bits(encode(frames, level=10, **settings)).sum() <= CPB_BITS


def test_the_compression_ratio_limits_what_the_bitrate_would_allow():
    packets = encode(scenes.noise(64, 48, 30), level=50, speed=9, **fixed(0))
    assert 6 <= 30 * 64 * 48 * 12 / bits(packets).sum() < 8


def test_a_level_that_is_far_off_leaves_the_quantiser_alone():
    packets = encode(scenes.moving(WIDTH, HEIGHT, 20), level=31, speed=9, **fixed(40))
    assert {packet.quantizer for packet in packets} == {40}


def test_a_level_that_no_quantiser_can_keep_gets_one_notice(caplog):
    """A frame's headers alone are more than half of its samples."""
    encode(scenes.noise(2, 2, 30), level=10)
    (notice,) = media.notices(caplog)
    assert notice.endswith("needs more bits than level 1 leaves it")


def test_only_coded_frames_get_that_notice(tmp_path, caplog):
    (source := tmp_path / "in.y4m").write_bytes(b"YUV4MPEG2 W2 H2 F30:1\n" + b"FRAME\nsample" * 30)
    for only_pass in (1, 2):
        keywords = {"only_pass": only_pass, "first_pass_file": tmp_path / "log", "level": 10}
        vp9gpu.encode(source, tmp_path / "out.ivf", passes=2, speed=9, **keywords)
        assert ("needs more bits" in caplog.text) == (only_pass == 2)


def test_the_command_holds_its_input_to_the_level(tmp_path, capsys):
    """At 30 frames a second, the default, this size would be beyond level 1."""
    source, output = tmp_path / "in.y4m", tmp_path / "out.webm"
    line = [str(source), "-o", str(output), "-q", "-w", "256", "-h", "144", "--target-level=10"]
    source.write_bytes(media.y4m(media.pictures(2, 64, 36), b"YUV4MPEG2 W64 H36 F25:1\n"))
    assert main(line) == 2
    assert "fps is 25, but must be at most 22.5 for 256x144 at level 1" in capsys.readouterr().err
    assert not output.exists()
    source.write_bytes(media.y4m(media.pictures(2, 64, 36), b"YUV4MPEG2 W64 H36 F15:1\n"))
    assert main(line) == 0
    assert stated_level(output.read_bytes(), "webm") == 10
