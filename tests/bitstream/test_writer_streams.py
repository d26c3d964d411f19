"""The writer's streams, as libvpx and FFmpeg decode them."""

from dataclasses import replace

import numpy as np
import pytest
from writer_frames import (
    INTER,
    KEY,
    SEGMENTS,
    Block,
    Frame,
    RandomFrames,
    Style,
    opened,
    random_stream,
    transforms_of,
    with_headers,
    write,
)
from writer_meaning import assert_same_pictures, assert_stream_means, decode

from vp9gpu._vp9.records import const


@pytest.mark.parametrize(
    ("width", "height", "log2_tile_columns", "count"),
    [
        (1, 1, 0, 30),
        (9, 23, 0, 30),
        (65, 49, 0, 40),
        (136, 120, 0, 30),
        (96, 168, 0, 20),
        (513, 72, 1, 10),
        (1090, 17, 2, 8),
        (1030, 8, 1, 4),
        (4100, 3, 1, 3),
    ],
)
def test_decoders_see_the_blocks_given(width, height, log2_tile_columns, count):
    frames = random_stream(width, height, count, seed=width)
    packets = write(frames, log2_tile_columns=log2_tile_columns)
    assert_stream_means(frames, packets, log2_tile_columns)


@pytest.mark.parametrize(("width", "height"), [(104, 168), (200, 200)])
def test_candidates_near_the_clamping_limits(width, height):
    source = RandomFrames(width, height, seed=8)
    source.vectors = [(0, 0), (120, -60), (-130, 128), (190, 70), (-640, 642)]
    style = Style(split=0.3, intra=0, skip=0.9, new_vector=0, references=(const.REF_LAST,))
    frames = [source.draw(KEY), *(source.draw(INTER, style) for _ in range(12))]
    assert_stream_means(frames, write(frames))


def test_blocks_are_counted_by_reference():
    frames = random_stream(513, 72, 6, seed=3)
    with opened(513, 72, log2_tile_columns=1) as writer:
        for frame in frames:
            writer.submit(frame.header, frame.sub_frames())
            writer.collect()
            kinds = [block.reference for block in frame.blocks]
            assert writer.references == np.bincount(kinds, minlength=const.REF_KINDS).tolist()


def test_the_check_notices_a_wrong_vector():
    source = RandomFrames(64, 64, seed=1)
    frames = [source.draw(KEY), source.draw(INTER, Style(intra=0, new_vector=0))]
    packets = write(frames)
    ((row, column),) = frames[1].blocks[-1].vectors
    frames[1].blocks[-1].vectors = ((row, column + 2),)
    with pytest.raises(AssertionError, match="frame 1"):
        assert_stream_means(frames, packets)


def test_lossless_frames_mix_with_others():
    source = RandomFrames(75, 70, seed=2)
    headers = [replace(KEY, qindex=0), replace(INTER, qindex=0, altref_sign_bias=True), INTER] * 2
    frames = [source.draw(header) for header in headers]
    assert_stream_means(frames, write(frames))


def test_frames_of_compound_blocks_alone():
    source = RandomFrames(130, 70, seed=3)
    pairs = Style(references=(const.REF_LAST_ALTREF, const.REF_GOLDEN_ALTREF))
    frames = [source.draw(KEY)]
    frames += [
        source.draw(replace(INTER, altref_sign_bias=True, refresh_mask=i), pairs) for i in (1, 2, 4)
    ]
    assert_stream_means(frames, write(frames))


def test_entropy_settings_change_no_pixel():
    source = RandomFrames(130, 100, seed=4)
    frames = [
        source.draw(
            replace(
                INTER if i else KEY,
                filter_level=5 + 6 * i,
                sharpness=i % 8,
                refresh_mask=1 << i % 3,
                segment_qindex=SEGMENTS[:3],
            )
        )
        for i in range(10)
    ]
    contexts = [with_headers([frame], context=i % 4)[0] for i, frame in enumerate(frames)]
    pictures = decode(write(frames))
    for variant in (
        with_headers(frames, error_resilient=True),
        with_headers(frames, frame_parallel=True),
        contexts,
    ):
        assert_same_pictures(pictures, decode(write(variant)))


def test_the_filter_level_reaches_the_decoder():
    frames = [RandomFrames(64, 64, seed=5).draw(KEY, Style(split=0.9, mean_eob=1.5))]
    weak, strong = (decode(write(with_headers(frames, filter_level=level))) for level in (20, 29))
    assert not np.array_equal(weak[0][0], strong[0][0])


def test_every_token_and_the_longest_vectors():
    magnitudes = [*range(1, 70), 130, 515, 1000, 2047]
    key, inter = [], []
    for i, magnitude in enumerate(magnitudes):
        block = Block(0, 8 * i, const.BLOCK_64X32, tx_size=const.TX_32X32)
        block.transforms = list(transforms_of(block, 64 * len(magnitudes), 32))
        block.transforms[0].levels = np.array([magnitude * (-1) ** i], np.int16)
        key.append(block)
        vector = (16382 if i % 2 else -2, -16382 if i % 2 else 0)
        empty = list(transforms_of(block, 64 * len(magnitudes), 32))
        inter.append(replace(block, reference=const.REF_LAST, vectors=(vector,), transforms=empty))
    frames = [
        Frame(64 * len(magnitudes), 32, replace(KEY, qindex=1), key),
        Frame(64 * len(magnitudes), 32, INTER, inter),
    ]
    assert_stream_means(frames, write(frames, log2_tile_columns=1), 1)


def test_incompressible_noise_fits():
    source = RandomFrames(128, 64, seed=6)
    frame = source.draw(replace(KEY, qindex=0), Style(skip=0))
    for block in frame.blocks:
        for transform in block.transforms:
            transform.levels = source.rng.integers(-1020, 1020, 16).astype(np.int16) | 1
    packets = write([frame])
    assert len(packets[0]) > 128 * 64 * 3 // 2
    assert_stream_means([frame], packets)


def test_the_stored_segment_map_stays_in_step():
    source = RandomFrames(200, 70, seed=7)
    rng, frames = source.rng, []
    for i in range(30):
        header = replace(
            INTER if i % 20 else KEY,
            segment_qindex=SEGMENTS[:3] if i % 7 != 5 else (),
            error_resilient=i in (9, 12, 16),
        )
        style = Style(split=0.4, skip=rng.choice([0.3, 0.8]), stray_segment=rng.choice([0, 0.1]))
        frames.append(source.draw(header, style))
    assert_stream_means(frames, write(frames))
