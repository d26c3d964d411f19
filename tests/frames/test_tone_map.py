"""The device's tone mapping, against the ITU's curves in floating point."""

import hashlib

import av
import hdr
import numpy as np
import pytest
from ingest_rig import Rig

from vp9gpu._frames.av_frames import view
from vp9gpu._frames.samples import BT709, BT2020, TRANSFER_CODES
from vp9gpu._stages.conversion_weights import Coding
from vp9gpu._stages.tone_map import tone_map

transfers = pytest.mark.parametrize("transfer", ["pq", "hlg"])
PATCH = 16


def mapped(yuv, transfer, depth=10):
    """For each colour, the mean of a patch of it: dither carries the bits below the eighth."""
    rig = Rig(PATCH * len(yuv), PATCH, input_transfer=transfer, color_space="bt709")
    planes = [
        np.tile(np.repeat(levels, side), (side, 1)).astype(np.uint16)
        for levels, side in zip(yuv.T, (PATCH, PATCH // 2, PATCH // 2), strict=True)
    ]
    got = rig.planes(planes, f"yuv420p{depth}le")
    return np.column_stack([p.reshape(len(p), len(yuv), -1).mean(axis=(0, 2)) for p in got])


def sdr_of(nits, transfer):
    """BT.709's signal for light in BT.709's primaries."""
    signal = hdr.signal_of(nits @ hdr.BT709_TO_BT2020.T, transfer)
    return hdr.rgb_of(mapped(np.rint(hdr.yuv_of(signal, "bt2020", 16)), transfer, 16), "bt709")


@transfers
@pytest.mark.parametrize("depth", [10, 12])
def test_it_equals_the_reference(transfer, depth):
    random = np.random.default_rng(depth)
    greys = np.linspace(0, 1, 100)[:, None] + random.normal(0, 0.02, (100, 3))
    yuv = np.rint(hdr.yuv_of(np.vstack([greys, random.random((300, 3))]), "bt2020", depth))
    yuv = np.vstack([yuv, random.integers(2, size=(30, 3)) * (2**depth - 1)])  # no legal colours
    expected = hdr.yuv_of(hdr.tone_mapped(hdr.rgb_of(yuv, "bt2020", depth), transfer), "bt709")
    errors = np.abs(mapped(yuv, transfer, depth) - expected)
    # BT.1886 is infinitely steep at 0, which is where the gamut's edge puts one primary.
    assert errors.max() < 1
    assert errors[:100].max() < 0.2
    assert errors.mean() < 0.1


@transfers
def test_white_is_bright_and_highlights_roll_off(transfer):
    nits = np.array([1e-9, 26, 100, 203, 300, 500, 750, 1000])
    sdr = sdr_of(np.repeat(nits[:, None], 3, axis=1), transfer)
    assert np.ptp(sdr, axis=1).max() < 1e-9
    levels = sdr[:, 0]
    assert levels[:3] == pytest.approx((nits[:3] / 203) ** (1 / 2.4), abs=0.002)
    assert 0.85 < levels[3] < 0.9
    assert (np.diff(levels) > 1 / 219).all()
    assert 0.97 < levels[-1] <= 1


@transfers
@pytest.mark.parametrize("nits", [20, 200, 700])
def test_hues_hold_at_any_brightness(transfer, nits):
    colours = np.array([(1, 0.5, 0.35), (0.3, 0.5, 1), (0.3, 1, 0.1), (1, 0.3, 0.05), (1, 0.1, 1)])
    light = sdr_of(nits * colours, transfer).clip(0) ** 2.4
    assert light / light.max(axis=1, keepdims=True) == pytest.approx(colours, abs=0.005)


def test_a_pyav_frame_brings_its_own_tags():
    """RGB in BT.709's primaries needs neither a matrix nor another gamut."""
    nits = np.array([80, 20, 5])
    frame = av.VideoFrame(16, 16, "rgb48le")
    view(frame.planes[0], (16, 96)).view("<u2")[:] = np.tile(hdr.signal_of(nits, "pq") * 65535, 16)
    frame.color_trc, frame.color_primaries = TRANSFER_CODES["pq"], BT709
    got = [plane.mean() for plane in Rig(16, 16, color_space="bt709").planes(frame)]
    assert got == pytest.approx(hdr.yuv_of((nits / 203) ** (1 / 2.4), "bt709"), abs=0.1)


@pytest.mark.parametrize(("transfer", "digest"), [("pq", "6c15a989cbb7"), ("hlg", "fe5c41ddd6f5")])
def test_the_tables_are_the_same_on_every_machine(transfer, digest):
    codings = Coding.of("bt2020", "limited", 10), Coding.of("bt709", "limited", 8, 8)
    record = tone_map(TRANSFER_CODES[transfer], BT2020, *codings)
    assert hashlib.sha256(record.tobytes()).hexdigest()[:12] == digest
