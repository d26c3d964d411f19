"""Whole streams in profiles 1 to 3: both decoders show the reconstruction, and it is good."""

import math

import numpy as np
import pytest
import scenes
from profiles import each_format, scene_in, settings_for
from round_trip import assert_same_planes, encode, fixed, payloads, round_trip

from vp9gpu._vp9.pixel_format import PIXEL_FORMATS, PixelFormat
from vp9gpu._vp9.quantizer import AC_STEPS

pytestmark = each_format


def coded(pixel_format, frames, **settings):
    return round_trip(frames, **settings_for(pixel_format), **settings)


def plane_psnrs(pixel_format, packet):
    peaks = (pixel_format.max_sample**2 * plane.size for plane in packet.reconstruction)
    pairs = zip(peaks, packet.squared_error, strict=True)
    return [10 * math.log10(peak / max(error, 1)) for peak, error in pairs]


def worst_psnr(pixel_format, packets):
    return min(min(plane_psnrs(pixel_format, packet)) for packet in packets)


def size_of(packets):
    return sum(map(len, payloads(packets)))


@pytest.mark.parametrize("seed", range(10))
def test_random_sizes_and_settings_at_every_preset(pixel_format, seed):
    rng = np.random.RandomState([seed, PIXEL_FORMATS.index(pixel_format)])
    width, height = rng.randint(1, 150, 2)
    frames = scene_in(pixel_format, scenes.moving, width, height, 5, seed, grain=rng.randint(12))
    shared = {"sharpness": rng.randint(8), "cq_level": rng.randint(64)}
    shared |= {"rate_control": ["vbr", "q"][rng.randint(2)], "bitrate_kbps": 20 << rng.randint(7)}
    coded(pixel_format, frames, speed=seed, lookahead=4, **shared)
    aq_mode = [None, 0, 1, 3][rng.randint(4)]
    coded(pixel_format, frames, speed=5 + seed % 5, aq_mode=aq_mode, **shared)


def test_every_way_that_the_edge_cuts_a_superblock(pixel_format):
    """A still scene asks for the largest blocks, which 4:2:2 and 4:4:0 lack half of."""
    for wide in range(1, 9):
        for high in range(1 + wide % 2, 9, 2):
            frames = scene_in(pixel_format, scenes.pan, 8 * wide, 8 * high, [(0, 0), (2, 0)])
            coded(pixel_format, frames, speed=9, **fixed(40))


def test_tiles_and_both_wavefront_schedules(pixel_format, monkeypatch):
    frames = scene_in(pixel_format, scenes.moving, 520, 72, 2)
    settings = {"tile_columns": 1, "sub_frames": 2, "speed": 8, **fixed(36)}
    streams = []
    for schedule in ("steps", "wait"):
        monkeypatch.setenv("VP9GPU_SCHEDULE", schedule)
        streams.append(payloads(coded(pixel_format, frames, **settings)))
    assert streams[0] == streams[1]


@pytest.mark.parametrize(("quantizer", "speed"), [(0, 5), (1, 9), (30, 7), (55, 9), (63, 5)])
def test_residuals_that_could_overflow_the_inverse_transform(pixel_format, quantizer, speed):
    frames = scene_in(pixel_format, scenes.chequers, 72, 64, (64, 32, 22, 16, 8, 2), quantizer)
    frames += scene_in(pixel_format, scenes.flat, 72, 64, [0, 255, 0])
    settings = {"speed": speed, "keyframe_max_distance": None, **fixed(quantizer)}
    packets = coded(pixel_format, frames, **settings)
    assert worst_psnr(pixel_format, packets[:4]) > 15, "the large squares must survive"
    if quantizer == 0:
        assert worst_psnr(pixel_format, packets) > 45
    coded(pixel_format, frames, lookahead=8, **settings)


def test_the_finest_quantizer_uses_the_whole_depth(pixel_format):
    packets = coded(pixel_format, scene_in(pixel_format, scenes.noise, 72, 40, 2), **fixed(0))
    assert worst_psnr(pixel_format, packets) > 48 + 5 * (pixel_format.bit_depth - 8)


@pytest.mark.parametrize("settings", [{"speed": 5}, {"speed": 9}, {"lookahead": 4}], ids=str)
def test_lossless_is_exact(pixel_format, settings):
    frames = scene_in(pixel_format, scenes.moving, 75, 35, 3)
    frames += scene_in(pixel_format, scenes.noise, 75, 35, 1)
    frames += scene_in(pixel_format, scenes.chequers, 75, 35, (2, 8))
    packets = coded(pixel_format, frames, lossless=True, **settings)
    for packet, frame in zip(packets, frames, strict=True):
        assert_same_planes(packet.reconstruction, frame, f"frame {packet.frame_number}")


@pytest.mark.parametrize("settings", [fixed(40), {"crf": 44}], ids=["live", "lookahead"])
def test_a_format_that_adds_nothing_costs_nothing(pixel_format, settings):
    """With flat chroma and empty low bits, any loss against profile 0 is a cost scaled wrongly."""
    extra_bits = pixel_format.bit_depth - 8
    lumas = [luma for luma, *_ in scenes.moving(192, 128, 9)]

    def result(own, shift):
        chroma = np.full(own.plane_shape(1, 192, 128), 128 << shift, own.dtype)
        frames = [(luma.astype(own.dtype) << shift, chroma, chroma) for luma in lumas]
        packets = encode(frames, psnr=True, **settings_for(own), **settings)
        error = sum(packet.squared_error[0] for packet in packets) / 4**shift
        return size_of(packets), error, AC_STEPS[own.bit_depth][packets[-1].qindex]

    assert result(pixel_format, extra_bits) == pytest.approx(result(PixelFormat(), 0), rel=0.05)


@pytest.mark.parametrize("lookahead", [0, 8])
def test_the_rate_is_kept(pixel_format, lookahead):
    frames = scene_in(pixel_format, scenes.moving, 64, 48, 60)
    settings = {"rate_control": "vbr" if lookahead else "cbr", "bitrate_kbps": 100, "speed": 9}
    settings |= {"buffer_ms": 600, "buffer_initial_ms": 400, "buffer_optimal_ms": 400}
    packets = encode(frames, lookahead=lookahead, **settings_for(pixel_format), **settings)
    assert 8 * size_of(packets) / 2 == pytest.approx(100_000, rel=0.1)
