"""Whatever the size, the settings and the content, both decoders show the reconstruction."""

import dataclasses
from collections import defaultdict

import numpy as np
import pytest
import scenes
from reference import SAFE_VALUE, InverseTransform, dequantize
from round_trip import (
    SPEEDS,
    assert_decodes,
    assert_same_planes,
    encoder_for,
    fixed,
    round_trip,
    written_frames,
)

from vp9gpu import Config
from vp9gpu._opencl.runtime import runtime_for
from vp9gpu._vp9.quantizer import coded_steps
from vp9gpu._vp9.records import const
from vp9gpu._vp9.tables import table

SIZES = [(1, 1), (2, 2), (1, 70), (70, 1), (7, 9), (8, 8), (17, 33), (63, 65), (64, 64), (65, 49)]
ODD_UNIT_COUNTS = [(24, 40), (72, 88), (104, 56), (136, 72)]


def inter_frame_blocks(written):
    return np.concatenate([frame.units for frame in written if not frame.header.is_key])


def transform_peak(written):
    """The largest value inside any luma inverse transform. Only some decoders show an overflow."""
    alike = defaultdict(list)
    for frame in written:
        steps = coded_steps(frame.header.qindex, 8)
        for kind, levels in frame.luma_levels():
            alike[kind, len(levels)].append(dequantize(levels[None], *steps)[0])
    return max(InverseTransform(np.array(alike[key]), key[0]).peak.max() for key in alike)


def test_the_harness_names_the_first_difference():
    packets = round_trip(scenes.moving(16, 16, 2))
    y, u, v = (plane.copy() for plane in packets[1].reconstruction)
    u[3, 5] ^= 1
    packets[1] = dataclasses.replace(packets[1], reconstruction=(y, u, v))
    with pytest.raises(AssertionError, match="frame 1, plane U, x=5, y=3"):
        assert_decodes(packets)


@pytest.mark.parametrize(("width", "height"), SIZES + ODD_UNIT_COUNTS)
def test_small_and_odd_sizes(width, height):
    packets = round_trip(scenes.moving(width, height, 5, seed=width), **fixed(16))
    assert min(packet.psnr for packet in packets) > 30


@pytest.mark.parametrize("seed", range(16))
def test_random_sizes_and_settings(seed):
    rng = np.random.RandomState(seed)
    width, height = rng.randint(1, 180, 2)
    round_trip(
        scenes.moving(width, height, 6, seed, grain=rng.randint(8)),
        speed=rng.choice(SPEEDS),
        rate_control=["vbr", "cbr", "cq", "q"][rng.randint(4)],
        bitrate_kbps=10 << rng.randint(7),
        cq_level=rng.randint(64),
        aq_mode=[None, 0, 1, 3][rng.randint(4)],
        sharpness=rng.randint(8),
        error_resilient=rng.randint(4) == 0,
        frame_parallel=rng.randint(4) == 0,
        temporal_layers=[1, 1, 2, 3][rng.randint(4)],
        content=["default", "screen", "film"][rng.randint(3)],
        static_threshold=[0, 0, 100, 5000][rng.randint(4)],
    )


@pytest.mark.parametrize(("width", "tile_columns"), [(520, 0), (520, 1), (1100, 1), (1100, 2)])
def test_tile_columns(width, tile_columns):
    round_trip(scenes.moving(width, 66, 3), tile_columns=tile_columns, **fixed(30))


@pytest.mark.parametrize(
    ("width", "height", "tile_columns"), [(8192, 3, 6), (8185, 9, 0), (3, 8192, None)]
)
def test_the_largest_sides(width, height, tile_columns):
    round_trip(scenes.moving(width, height, 2), tile_columns=tile_columns, speed=9, **fixed(30))


@pytest.mark.parametrize(("width", "height"), [(360, 360), (960, 540), (1920, 857), (7680, 3840)])
def test_large_pictures(width, height):
    if width > 1920 and not runtime_for(Config(width=width, height=height)).device.is_gpu:
        pytest.skip("too slow without a GPU")
    packets = round_trip(scenes.moving(width, height, 2), speed=9, **fixed(30))
    assert [packet.is_keyframe for packet in packets] == [True, False]
    assert min(packet.psnr for packet in packets) > 30


@pytest.mark.parametrize("speed", SPEEDS)
def test_presets_for_longer_than_any_reference_is_kept(speed):
    round_trip(scenes.moving(88, 56, 45, seed=speed), speed=speed, bitrate_kbps=60)


def test_every_quantizer():
    frames, sizes, qualities = scenes.moving(56, 40, 3), [], []
    for quantizer in range(64):
        packets = round_trip(frames, speed=SPEEDS[quantizer % 5], **fixed(quantizer))
        assert {packet.quantizer for packet in packets} == {quantizer}
        sizes.append(sum(len(packet.data) for packet in packets))
        qualities.append(np.mean([packet.psnr for packet in packets]))
    for series in (sizes, qualities):
        assert series[::15] == sorted(series[::15], reverse=True)
    assert qualities[0] > 48


def test_every_tool_is_used_and_so_tested():
    with written_frames(200, 136) as written:
        for quantizer in (6, 24, 48, 60):
            round_trip(scenes.moving(200, 136, 7, grain=3), speed=5, **fixed(quantizer))
        round_trip(scenes.pan(200, 136, [(0, 0), (1, 1)]), speed=5, **fixed(30))
    blocks = inter_frame_blocks(written)
    inter = blocks[blocks["reference"] != const.REF_INTRA]
    every = np.concatenate([frame.units for frame in written])
    intra = every[every["reference"] == const.REF_INTRA]
    assert set(blocks["reference"]) == set(range(const.REF_KINDS))
    assert set(inter["size"]) == set(range(const.BLOCK_8X8, const.BLOCK_SIZES))
    assert set(inter["filter"]) == set(range(const.FILTERS))
    assert set(inter["skip"]) == {0, 1}
    assert set(inter["mv"][:, 0] & 7) == {0, 2, 4, 6}
    for kind in (inter, intra):
        assert set(kind["tx_size"][kind["skip"] == 0]) == set(range(const.TX_SIZES))
    assert set(intra["y_modes"].ravel()) == set(range(const.INTRA_MODES))
    assert (intra["size"] < const.BLOCK_8X8).any()


def test_noise_at_the_lowest_quantizer():
    packets = round_trip(scenes.noise(130, 130, 3), **fixed(0))
    assert min(packet.psnr for packet in packets) > 48


@pytest.mark.parametrize("quantizer", [0, 20, 45, 63])
def test_flashes(quantizer):
    packets = round_trip(scenes.flat(72, 64, [0, 255, 0, 255, 255, 0]), **fixed(quantizer))
    assert min(packet.psnr for packet in packets) > 25


@pytest.mark.parametrize("speed", [5, 7, 9])
@pytest.mark.parametrize("quantizer", [0, 35, 55, 63])
def test_residuals_that_could_overflow_the_inverse_transform(quantizer, speed):
    frames = scenes.chequers(96, 64, (32, 16, 11, 8, 4, 1), seed=quantizer)
    frames += scenes.flat(96, 64, [0, 255, 0])
    with written_frames(96, 64) as written:
        packets = round_trip(frames, speed=speed, keyframe_max_distance=None, **fixed(quantizer))
    assert transform_peak(written) <= SAFE_VALUE
    assert min(packet.psnr for packet in packets[:8]) > 15, "the large squares must survive"


def test_fast_motion_off_every_edge():
    corners = [(0, 0), (45, 0), (0, 38), (-70, -9), (-20, -60), (61, 3)]
    with written_frames(150, 101) as written:
        round_trip(scenes.pan(150, 101, corners), keyframe_max_distance=None, **fixed(30))
    vectors = inter_frame_blocks(written)["mv"][:, 0].copy().view(np.int16).reshape(-1, 2)
    assert (vectors.max(axis=0) >= 8 * 38).all()
    assert (vectors.min(axis=0) <= -8 * 45).all()


@pytest.mark.parametrize("speed", [5, 7, 9])
@pytest.mark.parametrize(("width", "height"), [(1, 1), (75, 67)])
def test_lossless_is_exact(width, height, speed):
    frames = scenes.moving(width, height, 3) + scenes.noise(width, height, 1)
    frames += scenes.chequers(width, height, (1, 8)) + scenes.flat(width, height, [7, 7, 8])
    packets = round_trip(frames, lossless=True, speed=speed, static_threshold=1000)
    for packet, frame in zip(packets, frames, strict=True):
        assert_same_planes(packet.reconstruction, frame, f"frame {packet.frame_number}")


@pytest.mark.parametrize("error_resilient", [False, True])
@pytest.mark.parametrize("aq_mode", [0, 1, 3])
def test_adaptive_quantization(aq_mode, error_resilient):
    frames = scenes.moving(192, 72, 8)
    flat_and_still = 100 + frames[0][0][:, :64] // 16
    for luma, *_ in frames:
        luma[:, :64] = flat_and_still
    with written_frames(192, 72) as written:
        round_trip(frames, aq_mode=aq_mode, error_resilient=error_resilient, rate_control="cbr")
    segments = max(len(set(frame.units["segment"])) for frame in written)
    assert (segments > 1) == (aq_mode != 0)


def test_sharpness_changes_the_picture():
    frames = scenes.moving(64, 64, 3)
    pictures = [round_trip(frames, sharpness=each, **fixed(45))[-1] for each in range(8)]
    assert len({packet.reconstruction[0].tobytes() for packet in pictures}) >= 4


@pytest.mark.parametrize("setting", ["error_resilient", "frame_parallel"])
def test_modes_without_adaptation(setting):
    with written_frames(100, 70) as written:
        round_trip(scenes.moving(100, 70, 10), **{setting: True})
    assert all(getattr(frame.header, setting) for frame in written)


def test_forced_key_frames_and_joining_at_each():
    packets = round_trip(scenes.moving(70, 50, 14), keyframes={1, 6, 7})
    assert [packet.frame_number for packet in packets if packet.is_keyframe] == [0, 1, 6, 7]
    for start in (1, 6, 7):
        assert_decodes(packets[start:])


@pytest.mark.parametrize("content", ["default", "screen"])
def test_screen_content(content):
    packets = round_trip(scenes.screen(160, 100, 8), content=content, **fixed(25))
    assert max(len(packet.data) for packet in packets[1:]) < len(packets[0].data) / 2


def test_every_setting_that_changes_without_a_key_frame():
    frames, packets = scenes.moving(130, 66, 24), []
    changes = [{"aq_mode": 3}, {"sharpness": 5}, {"aq_mode": 1}, fixed(63), {"min_q": 0}]
    changes += [{"aq_mode": 0, "static_threshold": 900}, {"rate_control": "q", "aq_mode": 3}]
    with encoder_for(frames, reconstruction=True) as encoder:
        for number, frame in enumerate(frames):
            if number and number % 3 == 0:
                encoder.reconfigure(**changes.pop(0))
            packets += encoder.encode(frame)
    assert not any(packet.is_keyframe for packet in packets[1:])
    assert packets[12].qindex == table("quantizer_to_qindex")[63]
    assert_decodes(packets)
