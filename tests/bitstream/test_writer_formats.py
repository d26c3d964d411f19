"""The writer's streams in profiles 1 to 3, as libvpx and FFmpeg decode them."""

import contextlib
from dataclasses import replace

import av
import numpy as np
import pytest
from writer_frames import (
    INTER,
    KEY,
    Block,
    Frame,
    RandomFrames,
    Style,
    random_stream,
    transforms_of,
    with_headers,
    write,
)
from writer_meaning import assert_same_pictures, assert_stream_means, decode

from vp9gpu._errors import BitstreamError
from vp9gpu._native.writer import BitstreamWriter
from vp9gpu._vp9.geometry import Geometry
from vp9gpu._vp9.pixel_format import PIXEL_FORMATS, PixelFormat
from vp9gpu._vp9.records import const
from vp9gpu._vp9.superframe import show_existing_frame, superframe

RGB = 7
ONE_OF_EACH_PROFILE = {each.profile: each for each in PIXEL_FORMATS}.values()


def decoded_format(packet):
    decoder = av.CodecContext.create("vp9", "r")
    (frame,) = decoder.decode(av.Packet(packet)) + decoder.decode(None)
    return frame.format.name


@pytest.mark.parametrize("pixel_format", PIXEL_FORMATS[1:], ids=str)
def test_decoders_see_the_blocks_given(pixel_format):
    seed = PIXEL_FORMATS.index(pixel_format)
    width, height = np.random.RandomState(seed).randint(65, 128, 2).tolist()
    frames = random_stream(width, height, 5, seed, pixel_format)
    packets = write(frames)
    assert_stream_means(frames, packets)
    depth = "" if pixel_format.bit_depth == 8 else f"{pixel_format.bit_depth}le"
    assert decoded_format(packets[0]) == f"yuv{pixel_format.chroma}p{depth}"


@pytest.mark.parametrize("pixel_format", PIXEL_FORMATS[1:4], ids=str)
def test_slices_and_sub_frames_change_no_byte(pixel_format):
    frames = random_stream(100, 200, 3, 0, pixel_format)
    cut = write(frames, threads=4, depth=4, sub_frames=lambda frame: frame.sub_frames(3))
    assert cut == write(frames, threads=1)


@pytest.mark.parametrize(("depth", "name"), [(8, "gbrp"), (10, "gbrp10le"), (12, "gbrp12le")])
def test_rgb_is_444_by_another_name(depth, name):
    frames = random_stream(24, 24, 3, depth, PixelFormat(depth, 0, 0))
    packets = write(with_headers(frames, color_space=RGB))
    assert decoded_format(packets[0]) == name
    assert_same_pictures(decode(packets), decode(write(frames)))


@pytest.mark.parametrize("pixel_format", [PixelFormat(8, 1, 0), PixelFormat(10, 1, 1)], ids=str)
def test_subsampled_rgb_is_refused(pixel_format):
    frames = with_headers(random_stream(8, 8, 1, 0, pixel_format), color_space=RGB)
    with pytest.raises(BitstreamError, match="frame header"):
        write(frames)


@pytest.mark.parametrize(
    ("pixel_format", "size", "second"),
    [
        (PixelFormat(8, 1, 0), const.BLOCK_32X64, (0, 4)),
        (PixelFormat(8, 0, 1), const.BLOCK_64X32, (4, 0)),
    ],
)
def test_a_block_whose_chroma_has_no_size_is_refused(pixel_format, size, second):
    frame = Frame(64, 64, KEY, [Block(0, 0, size), Block(*second, size)], pixel_format)
    with pytest.raises(BitstreamError, match="block size in this pixel format"):
        write([frame])
    assert write([replace(frame, pixel_format=PixelFormat(8, 0, 0))])


@pytest.mark.parametrize(("depth", "largest"), [(10, 20000), (12, 32767)])
def test_levels_that_need_more_extra_bits(depth, largest):
    pixel_format, blocks = PixelFormat(depth), []
    for index, level in enumerate([67, -1000, 16450, -16451, largest, -largest]):
        block = Block(0, 8 * index, const.BLOCK_64X32, tx_size=const.TX_32X32)
        block.transforms = list(transforms_of(block, 384, 32, pixel_format))
        block.transforms[0].levels = np.array([level], np.int16)
        blocks.append(block)
    frames = [Frame(384, 32, replace(KEY, qindex=1), blocks, pixel_format)]
    assert_stream_means(frames, write(frames))


def test_a_superblock_of_444_full_of_the_longest_tokens_fits():
    pixel_format = PixelFormat(12, 0, 0)
    source = RandomFrames(64, 64, 1, pixel_format)
    frame = source.draw(replace(KEY, qindex=0), Style(skip=0))
    for block in frame.blocks:
        for transform in block.transforms:
            transform.levels = source.rng.integers(-4000, 4000, 16).astype(np.int16) | 1
    assert_stream_means([frame], write([frame]))


@pytest.mark.parametrize("pixel_format", ONE_OF_EACH_PROFILE, ids=str)
@pytest.mark.parametrize("slot", [2, 5])
def test_a_hidden_frame_is_shown_later(pixel_format, slot):
    source = RandomFrames(24, 24, slot, pixel_format)
    frames = [source.draw(KEY), source.draw(replace(INTER, refresh_mask=1 << slot))]
    key, hidden = write([frames[0], *with_headers(frames[1:], is_shown=False)])
    showing = show_existing_frame(slot, pixel_format.profile)
    pictures = decode([key, superframe([hidden, showing]), showing])
    expected = decode(write(frames))
    assert_same_pictures(pictures, [*expected, expected[-1]])


def test_a_sub_frame_of_another_format_is_refused():
    frame = RandomFrames(64, 64, 0).draw(KEY, Style(skip=1))
    geometry = Geometry(64, 64, pixel_format=PixelFormat(8, 0, 0))
    with (
        contextlib.closing(BitstreamWriter(geometry, 1, 1)) as writer,
        pytest.raises(BitstreamError, match="sub-frames"),
    ):
        writer.submit(KEY, frame.sub_frames())
