"""Bad input to the writer gives an error that names it, and never a crash or a broken stream."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from vp9gpu._native._bitstream import ffi, lib
from writer_frames import (
    INTER,
    KEY,
    Block,
    Frame,
    Transform,
    between_guard_pages,
    measure,
    opened,
    random_stream,
    write,
)
from writer_meaning import decode_with

from vp9gpu._errors import BitstreamError
from vp9gpu._native.writer import BitstreamWriter
from vp9gpu._vp9.geometry import Geometry
from vp9gpu._vp9.pixel_format import PixelFormat
from vp9gpu._vp9.records import const, record_dtype
from vp9gpu._vp9.superblock import superblock_dtype

SUPERBLOCK = superblock_dtype(PixelFormat())
STILL = {"reference": const.REF_LAST, "vectors": ((0, 0),), "tx_size": const.TX_32X32}


def description(status):
    return ffi.string(lib.vp9w_describe(getattr(lib, f"VP9W_{status}"))).decode()


def raises(status, place=""):
    return pytest.raises(BitstreamError, match=f"{description(status)}.*{place}")


def two_superblocks(header=INTER, **second):
    """A frame of 128x64 whose second block has the given fields."""
    blocks = [Block(0, 0, const.BLOCK_64X64), Block(0, 8, **{"size": const.BLOCK_64X64, **second})]
    return Frame(128, 64, header, blocks)


def with_levels(*levels, y=0, tx_size=const.TX_4X4):
    transform = Transform(0, y, 64, tx_size, np.array(levels, np.int16))
    return {"tx_size": tx_size, "transforms": [transform]}


@pytest.fixture
def writer():
    """One that has had its key frame."""
    with opened(128, 64, depth=2) as writer:
        writer.submit(KEY, two_superblocks().sub_frames())
        writer.collect()
        yield writer


def test_every_status_has_its_own_description():
    statuses = [name[5:] for name in dir(lib) if name.startswith("VP9W_")]
    assert len({description(status) for status in statuses}) == lib.VP9W_STATUSES + 1


@pytest.mark.parametrize(
    ("width", "height", "threads", "depth"),
    [
        (0, 64, 1, 1),
        (64, 8193, 1, 1),
        (64, 1 << 40, 1, 1),
        (64, 64, 0, 1),
        (64, 64, 1, 0),
        (64, 64, 1, lib.MAX_WRITER_DEPTH + 1),
    ],
)
def test_bad_settings(width, height, threads, depth):
    with raises("BAD_SETTINGS"):
        BitstreamWriter(Geometry(width, height), threads, depth)


@pytest.mark.parametrize(("width", "log2_tile_columns"), [(448, 1), (4097, 0), (64, -1)])
def test_tile_columns_that_the_width_does_not_allow(width, log2_tile_columns):
    geometry = Geometry(width, 64)
    vars(geometry)["log2_tile_columns"] = log2_tile_columns  # past its own clamp
    with raises("BAD_SETTINGS"):
        BitstreamWriter(geometry, 1, 1)


@pytest.mark.parametrize("changes", [{"bit_depth": 9}, {"subsampling_x": 2}, {"subsampling_y": -1}])
def test_pixel_formats_that_vp9_lacks_are_refused(changes):
    with raises("BAD_PIXEL_FORMAT"):
        BitstreamWriter(Geometry(64, 64, pixel_format=PixelFormat(**changes)), 1, 1)


@pytest.mark.parametrize(
    "changes",
    [
        {"is_key": True, "is_shown": False},
        {"qindex": 256},
        {"qindex": -1},
        {"qindex": 0, "segment_qindex": (4,)},
        {"filter_level": 64},
        {"sharpness": 8},
        {"reference_slots": (0, 1, 8)},
        {"refresh_mask": 256},
        {"context": 4},
        {"altref_sign_bias": True, "error_resilient": True},
        {"segment_qindex": (40, 0)},
        {"color_space": 7},
        {"segment_qindex": (40,) * 9},
        {"qindex": 1 << 40},
        {"reference_slots": (0, 1)},
    ],
)
def test_a_bad_header_is_refused_and_changes_nothing(writer, changes):
    sub_frames = two_superblocks().sub_frames()
    with raises("BAD_HEADER"):
        writer.submit(replace(INTER, **changes), sub_frames)
    writer.submit(INTER, sub_frames)
    assert writer.collect() == write([two_superblocks(KEY), two_superblocks()])[1]


def test_bad_sub_frames(writer):
    ((_, data),) = two_superblocks().sub_frames()
    misaligned = np.concatenate([data[:1], data])[1:]
    for sub_frames in (
        [],
        [(0, data)],
        [(2, data)],
        [(1, data)] * 2,
        [(1, data[:-1])],
        [(1, misaligned)],
    ):
        with raises("BAD_SUB_FRAMES"):
            writer.submit(INTER, sub_frames)


def test_calls_out_of_turn(writer):
    sub_frames = two_superblocks().sub_frames()
    with raises("NO_FRAME"):
        writer.collect()
    writer.submit(INTER, sub_frames)
    with raises("BUSY"):
        writer.submit(INTER, sub_frames, measure_only=True)
    writer.submit(INTER, sub_frames)
    with raises("BUSY"):
        writer.submit(INTER, sub_frames)
    with pytest.raises(BitstreamError, match="rates must hold"):
        writer.collect(np.zeros(3))
    assert writer.collect()
    assert writer.collect()
    writer.close()
    with pytest.raises(BitstreamError, match="closed"):
        writer.ready()


def test_no_frame_joins_one_that_is_measured(writer):
    sub_frames = two_superblocks().sub_frames()
    writer.submit(INTER, sub_frames, measure_only=True)
    with raises("BUSY"):
        writer.submit(INTER, sub_frames)
    measured = writer.collect()
    writer.submit(INTER, sub_frames)
    assert writer.collect() == measured


def test_a_key_frame_must_come_first():
    with raises("NEEDS_KEY_FRAME"):
        write([two_superblocks()])


def test_a_key_frame_mends_the_stream_after_a_failure(writer):
    good = two_superblocks(**STILL)
    writer.submit(INTER, two_superblocks(uv_mode=10).sub_frames())
    writer.submit(INTER, good.sub_frames())
    with raises("BAD_MODE"):
        writer.collect()
    with raises("NEEDS_KEY_FRAME"):
        writer.collect()
    writer.submit(KEY, two_superblocks().sub_frames())
    writer.submit(INTER, good.sub_frames())
    assert [writer.collect(), writer.collect()] == write([two_superblocks(KEY), good])


@pytest.mark.parametrize(
    ("status", "header", "fields"),
    [
        ("BAD_REFERENCE", KEY, STILL),
        ("BAD_REFERENCE", INTER, {**STILL, "reference": const.REF_LAST_ALTREF}),
        (
            "BAD_REFERENCE",
            replace(INTER, altref_sign_bias=True),
            {**STILL, "reference": const.REF_KINDS},
        ),
        ("BAD_REFERENCE", INTER, {**STILL, "size": const.BLOCK_4X4}),
        ("BAD_MODE", INTER, {"y_modes": (10,) * 4}),
        ("BAD_MODE", INTER, {"y_modes": (0, 0, 0, 1)}),
        ("BAD_MODE", INTER, {"y_modes": (0, 1, 1, 0), "size": const.BLOCK_4X8}),
        ("BAD_MODE", INTER, {**STILL, "filter": const.FILTERS}),
        ("BAD_TX_SIZE", INTER, {"tx_size": const.TX_SIZES}),
        ("BAD_TX_SIZE", INTER, {**STILL, "tx_size": const.TX_16X16}),
        ("BAD_TX_SIZE", replace(INTER, qindex=0), {"tx_size": const.TX_8X8}),
        ("BAD_SEGMENT", INTER, {"segment": 1}),
        ("BAD_SEGMENT", replace(INTER, segment_qindex=(1, 2)), {"segment": 2}),
        ("BAD_VECTOR", INTER, {**STILL, "vectors": ((0, 1),)}),
        ("BAD_VECTOR", INTER, {**STILL, "vectors": ((-16384, 0),)}),
        ("BAD_VECTOR", INTER, {**STILL, "vectors": ((0, 0), (2, 0))}),
        ("BAD_VECTOR", INTER, {"vectors": ((2, 0),)}),
        ("BAD_EOB", INTER, with_levels(*[1] * 17)),
        ("BAD_EOB", INTER, with_levels(*[1] * 6145)),
        ("BAD_LEVEL", INTER, with_levels(1, 0)),
        ("BAD_LEVEL", INTER, with_levels(67 + (1 << 14))),
        ("BAD_LEVEL", INTER, with_levels(-32768)),
        ("BAD_SKIP", INTER, with_levels(1, y=4, tx_size=const.TX_8X8)),
    ],
)
def test_a_bad_block_is_named(writer, status, header, fields):
    with raises(status, "x=64, y=0"):
        measure(writer, header, two_superblocks(header, **fields).sub_frames())


@pytest.mark.parametrize(
    ("status", "field", "where", "value"),
    [
        ("BAD_PARTITION", "size", np.s_[:], const.BLOCK_SIZES),
        ("BAD_SKIP", "skip", np.s_[:], 2),
    ],
)
def test_bad_units(writer, status, field, where, value):
    ((rows, data),) = two_superblocks(**with_levels(1)).sub_frames()
    data[: 2 * SUPERBLOCK.itemsize].view(SUPERBLOCK)["blocks"][field][1, where] = value
    with raises(status, "x=64, y=0"):
        measure(writer, INTER, [(rows, data)])


def test_an_eob_where_no_transform_block_starts(writer):
    ((rows, data),) = two_superblocks(**with_levels(1, 1, tx_size=const.TX_8X8)).sub_frames()
    data[: 2 * SUPERBLOCK.itemsize].view(SUPERBLOCK)["eobs"][1, :2] = 1
    with raises("BAD_EOB", "x=64, y=0"):
        measure(writer, INTER, [(rows, data)])


def test_halves_that_differ_in_size(writer):
    frame = two_superblocks(size=const.BLOCK_64X32)
    frame.blocks += [Block(4, column, const.BLOCK_32X32) for column in (8, 12)]
    with raises("BAD_PARTITION", "x=64, y=32"):
        measure(writer, INTER, frame.sub_frames())


def test_a_block_that_the_edge_does_not_allow():
    with raises("BAD_PARTITION"):
        write([Frame(64, 32, KEY, [Block(0, 0, const.BLOCK_64X64)])])


def test_a_vector_too_far_from_its_prediction(writer):
    frame = two_superblocks(**{**STILL, "vectors": ((16382, 0),)})
    frame.blocks[0] = Block(0, 0, const.BLOCK_64X64, **{**STILL, "vectors": ((-4, 0),)})
    with raises("BAD_VECTOR", "x=64, y=0"):
        measure(writer, INTER, frame.sub_frames())


def test_levels_cut_short(writer):
    ((rows, data),) = two_superblocks(**with_levels(1, 2, 3)).sub_frames()
    with raises("SHORT_SUB_FRAME", "x=64, y=0"):
        measure(writer, INTER, [(rows, between_guard_pages(data[:-2]))])


@pytest.mark.unsanitised
def test_running_out_of_memory():
    program = """
import resource
from vp9gpu._native.writer import BitstreamWriter
from vp9gpu._vp9.geometry import Geometry
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + (100 << 20),) * 2)
BitstreamWriter(Geometry(8192, 8192), 1, 64)
"""
    result = subprocess.run([sys.executable, "-Pc", program], capture_output=True, text=True)
    assert result.returncode == 1
    assert description("NO_RESOURCES") in result.stderr


def damaged(rng, data):
    data = data[: rng.integers(len(data)) if rng.random() < 0.05 else None].copy()
    for _ in range(rng.choice([0, 0, 1, 3]) if len(data) else 0):
        at, value = rng.integers(len(data)), rng.choice([0, 1, 2, 5, 255, rng.integers(256)])
        # With the stride of a Block, all of a block's units change alike and pass for one.
        stride = record_dtype("Block").itemsize
        data[at : at + stride * rng.choice([1, 1, 64]) : stride] = value
    return between_guard_pages(data)


@pytest.mark.parametrize(("width", "height"), [(8, 8), (64, 64), (100, 70)])
def test_damaged_sub_frames_give_an_error_or_a_stream_that_decodes(width, height):
    rng = np.random.default_rng(width)
    frames = [
        (frame.header, frame.sub_frames(2)) for frame in random_stream(width, height, 8, width)
    ]
    packets, errors, has_failed = [], set(), True
    with opened(width, height) as writer:
        for _ in range(600):
            header, sub_frames = frames[0 if has_failed else rng.integers(len(frames))]
            try:
                writer.submit(header, [(rows, damaged(rng, data)) for rows, data in sub_frames])
                packets.append(writer.collect())
                has_failed = False
            except BitstreamError as error:
                errors.add(str(error).partition(" (")[0])
                has_failed = True
    assert len(errors) >= 4
    assert len(decode_with("libvpx-vp9", packets)) == len(packets) > 50
