"""Checks that decoders see in a stream the blocks that the writer was given.

Each transform block is predicted from the decoder's own pictures, and its residual comes from a
floating-point transform, so nothing here shares code or rounding with an encoder. Directional
intra modes are left out: a stream that lost its way in one shows in the blocks after it.
"""

import functools
import shutil
import struct
import subprocess

import av
import numpy as np
import pytest
from writer_frames import steps

from vp9gpu._vp9.records import const
from vp9gpu._vp9.tables import table

PROFILE_HIGH_BIT = 0x10
PAIRS = {
    const.REF_LAST_ALTREF: (const.REF_LAST, const.REF_ALTREF),
    const.REF_GOLDEN_ALTREF: (const.REF_GOLDEN, const.REF_ALTREF),
}


def decode(packets):
    """The (y, u, v) planes of each frame, on which libvpx and FFmpeg must agree."""
    libvpx, ffmpeg = (decode_with(name, packets) for name in ("libvpx-vp9", "vp9"))
    assert len(libvpx) == len(packets)
    assert_same_pictures(libvpx, ffmpeg)
    return libvpx


def assert_same_pictures(first, second):
    for number, pictures in enumerate(zip(first, second, strict=True)):
        for plane, planes in enumerate(zip(*pictures, strict=True)):
            assert np.array_equal(*planes), f"frame {number}, plane {plane}"


def _decode_deep_with_libvpx(packets):
    """PyAV's libvpx is built for 8 bits only. Raw video has no sizes, so FFmpeg lends them."""
    if not shutil.which("vpxdec"):
        pytest.skip("vpxdec is not installed")
    ivf = struct.pack("<4sHH4sHHIIII", b"DKIF", 0, 32, b"VP90", 0, 0, 30, 1, len(packets), 0)
    ivf += b"".join(struct.pack("<IQ", len(data), pts) + data for pts, data in enumerate(packets))
    command = ["vpxdec", "--rawvideo", "-o", "-", "-"]
    result = subprocess.run(command, input=ivf, capture_output=True)
    assert result.returncode == 0, result.stderr
    samples, pictures = np.frombuffer(result.stdout, np.uint16), decode_with("vp9", packets)
    for plane in (plane for picture in pictures for plane in picture):
        plane[:], samples = samples[: plane.size].reshape(plane.shape), samples[plane.size :]
    assert not samples.size
    return pictures


def decode_with(name, packets, threads=1):
    if name == "libvpx-vp9" and packets and packets[0][0] & PROFILE_HIGH_BIT:
        return _decode_deep_with_libvpx(packets)
    decoder = av.CodecContext.create(name, "r")
    decoder.thread_count, decoder.thread_type = threads, "AUTO"
    return [
        [
            np.frombuffer(plane, np.uint8)
            .reshape(-1, plane.line_size)
            .view(np.uint8 if frame.format.components[0].bits == 8 else np.uint16)[:, : plane.width]
            .astype(int)
            for plane in frame.planes
        ]
        for packet in [*map(av.Packet, packets), None]
        for frame in decoder.decode(packet)
    ]


def assert_stream_means(frames, packets, log2_tile_columns=0):
    """The frames must not be loop filtered."""
    slots = [None] * 8
    for number, (frame, picture) in enumerate(zip(frames, decode(packets), strict=True)):
        header = frame.header
        assert picture[0].shape == (frame.height, frame.width)
        references = [None, *(slots[slot] for slot in header.reference_slots)]
        superblocks = -(-frame.width // 64)
        tile_starts = {
            (i * superblocks >> log2_tile_columns) * 64 for i in range(1 << log2_tile_columns)
        }
        for block in frame.blocks:
            for transform in block.transforms:
                error = _error(frame, block, transform, picture, references, tile_starts)
                tolerance = 1 if len(transform.levels) and header.qindex else 0
                assert error <= tolerance, f"frame {number}: {transform} of {block}"
        mask = 0xFF if header.is_key else header.refresh_mask
        slots = [picture if mask >> slot & 1 else old for slot, old in enumerate(slots)]


def _error(frame, block, transform, picture, references, tile_starts):
    header, pixel_format = frame.header, frame.pixel_format
    plane, side = picture[transform.plane], 4 << transform.tx_size
    decoded = plane[transform.y : transform.y + side, transform.x : transform.x + side]
    mode = block.uv_mode if transform.plane else block.y_modes[_quarter(transform)]
    if block.reference != const.REF_INTRA:
        prediction = _predict_inter(block, transform, references, pixel_format)
    elif decoded.shape == (side, side):
        has_left = transform.x << _shifts(transform, pixel_format)[1] not in tile_starts
        prediction = _predict_intra(mode, transform, plane, has_left, pixel_format.max_sample)
    else:
        prediction = None  # its neighbours lie partly outside the decoded picture
    if prediction is None:
        return 0
    is_intra_luma = block.reference == const.REF_INTRA and transform.plane == 0
    kind = table("mode2txfm_map")[mode] if is_intra_luma and side < 32 and header.qindex else 0
    residual = _residual(header, block, transform, kind, pixel_format.bit_depth)
    expected = np.clip(prediction + residual, 0, pixel_format.max_sample)
    return np.abs(expected[: len(decoded), : decoded.shape[1]] - decoded).max(initial=0)


def _quarter(transform):
    return (transform.y >> 1 & 2) + (transform.x >> 2 & 1)


def _shifts(transform, pixel_format):
    """The subsampling of its rows and of its columns."""
    return pixel_format.subsampling[::-1] if transform.plane else (0, 0)


def _predict_inter(block, transform, references, pixel_format):
    names = PAIRS.get(block.reference, (block.reference,))
    halves = [
        _displace(references[name][transform.plane], transform, vector, block.filter, pixel_format)
        for name, vector in zip(names, block.vectors, strict=True)
    ]
    return (halves[0] + halves[-1] + 1) >> 1


def _displace(reference, transform, vector, filter_type, pixel_format):
    sixteenths = np.multiply(vector, 2) >> _shifts(transform, pixel_format)
    corner = (transform.y, transform.x) + (sixteenths >> 4)
    span = np.arange(-3, (4 << transform.tx_size) + 4)
    rows, columns = (np.clip(corner[i] + span, 0, reference.shape[i] - 1) for i in range(2))
    samples = reference[rows[:, None], columns]
    for axis in (1, 0):
        taps = table("subpel_filters")[filter_type][sixteenths[axis] & 15]
        windows = np.lib.stride_tricks.sliding_window_view(samples, 8, axis)
        samples = np.clip((windows @ taps + 64) >> 7, 0, pixel_format.max_sample)
    return samples


def _predict_intra(mode, transform, plane, has_left, most):
    grey = (most + 1) // 2
    y, x, side = transform.y, transform.x, 4 << transform.tx_size
    above = plane[y - 1, x : x + side] if y else np.full(side, grey - 1)
    left = plane[y : y + side, x - 1] if has_left else np.full(side, grey + 1)
    if mode == const.DC_PRED:
        edge = [*above[: side * (y > 0)], *left[: side * has_left]] or [grey]
        return np.full((side, side), (sum(edge) + len(edge) // 2) // len(edge))
    if mode == const.V_PRED:
        return np.tile(above, (side, 1))
    if mode == const.H_PRED:
        return np.tile(left, (side, 1)).T
    if mode == const.TM_PRED:
        corner = grey - 1 if y == 0 else plane[y - 1, x - 1] if has_left else grey + 1
        return np.clip(left[:, None] + above - corner, 0, most)
    return None


def _residual(header, block, transform, kind, bit_depth):
    side = 4 << transform.tx_size
    if not len(transform.levels):
        return 0
    scan = table(f"{('default', 'row', 'col', 'default')[kind]}_scan_{side}x{side}")
    levels = np.zeros((side, side), int)
    levels.flat[scan[: len(transform.levels)]] = transform.levels
    if header.qindex == 0:
        return _inverse_hadamard(_inverse_hadamard(levels.T).T)
    dc_step, ac_step = steps(header, block.segment, bit_depth)
    step = np.full((side, side), ac_step)
    step[0, 0] = dc_step
    coefficients = np.sign(levels) * (np.abs(levels) * step >> (side == 32))
    samples = _basis(side, kind & 1) @ coefficients @ _basis(side, kind >> 1).T
    return np.rint(samples / (4 if side == 32 else 8))


@functools.cache
def _basis(side, is_sine):
    """Orthonormal, as [sample][frequency]."""
    n, k = np.mgrid[:side, :side]
    if not is_sine:
        basis = np.cos(np.pi * (2 * n + 1) * k / (2 * side))
    elif side == 4:
        basis = np.sin(np.pi * (n + 1) * (2 * k + 1) / 9)
    else:
        basis = np.sin(np.pi * (2 * n + 1) * (2 * k + 1) / (4 * side))
    return basis / np.linalg.norm(basis, axis=0)


def _inverse_hadamard(rows):
    total, difference = rows[0] + rows[1], rows[2] - rows[3]
    middle = (total - difference) >> 1
    second, third = middle - rows[3], middle - rows[1]
    return np.array([total - second, second, third, difference + third])
