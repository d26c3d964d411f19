"""The writer spends no bits that change no pixel, and its rates tell the truth."""

from dataclasses import replace

import numpy as np
import pytest
from writer_frames import INTER, KEY, SEGMENTS, RandomFrames, Style, opened, with_headers, write

from vp9gpu._native.writer import default_rates
from vp9gpu._vp9.records import const
from vp9gpu._vp9.tables import table

STILL = Style(split=0, intra=0, skip=1, references=(const.REF_LAST,), new_vector=0)


def with_blocks(frame, change):
    return replace(frame, blocks=[replace(block, **change(block)) for block in frame.blocks])


def rates_after(frames):
    rates = default_rates(False)
    with opened(frames[0].width, frames[0].height) as writer:
        for frame in frames:
            writer.submit(frame.header, frame.sub_frames())
            writer.collect(rates)
    return rates


def chances(rates):
    return 2.0 ** (-rates.astype(float) / const.RATE_ONE_BIT)


@pytest.fixture(scope="module")
def key():
    return RandomFrames(256, 128, seed=1).draw(KEY, Style(split=0.3))


@pytest.fixture
def source():
    return RandomFrames(256, 128, seed=2)


def test_a_still_1080p_frame_costs_under_40_bytes():
    source = RandomFrames(1920, 1080, seed=1)
    source.vectors = [(0, 0)]
    source._pick = lambda options: options[0]
    frames = [source.draw(KEY, STILL)] + [source.draw(INTER, STILL)] * 12
    assert len(write(frames, log2_tile_columns=0)[-1]) < 40


def test_the_filter_of_whole_sample_vectors_is_free(key, source):
    source.vectors = [(0, 0), (16, -32), (2, 6)]
    mixed = source.draw(INTER, Style(new_vector=0, filters=(0, 1, 2)))
    sharp = with_blocks(mixed, lambda block: {"filter": const.FILTER_SHARP})
    sharp_where_it_matters = with_blocks(
        mixed, lambda block: {"filter": const.FILTER_SHARP} if (2, 6) in block.vectors else {}
    )
    assert write([key, sharp_where_it_matters]) == write([key, sharp])
    assert len(write([key, sharp])[1]) < len(write([key, mixed])[1])


def test_the_segment_of_skipped_blocks_is_free(key, source):
    frame = source.draw(replace(INTER, segment_qindex=SEGMENTS), Style(stray_segment=1))
    zeroed = with_blocks(frame, lambda block: {"segment": 0} if block.record()["skip"] else {})
    assert write([key, frame, frame]) == write([key, zeroed, zeroed])


def test_segments_that_change_no_quantiser_are_free(key, source):
    frame = source.draw(replace(INTER, segment_qindex=(INTER.qindex,) * 3), Style(stray_segment=1))
    plain = replace(with_blocks(frame, lambda block: {"segment": 0}), header=INTER)
    assert write([key, frame]) == write([key, plain])


def test_a_segment_map_is_paid_for_once(key, source):
    frame = source.draw(replace(INTER, segment_qindex=SEGMENTS), Style(split=0.8, stray_segment=1))
    plain = replace(with_blocks(frame, lambda block: {"segment": 0}), header=INTER)
    coded = next(block for block in frame.blocks if not block.record()["skip"])
    touched = with_blocks(
        frame, lambda block: {"segment": (block.segment + (block is coded)) % len(SEGMENTS)}
    )
    sizes = [len(packet) for packet in write([key, frame, frame, touched])]
    _, first, again, changed = np.subtract(sizes, [len(p) for p in write([key, *[plain] * 3])])
    assert first > 50
    assert again <= 1
    assert 1 < changed < 12


def test_forward_updates_reach_the_best_probabilities_for_the_tail(source):
    frame = source.draw(replace(KEY, error_resilient=True), Style(skip=0, empty_transform=0))
    levels = 0
    for block in frame.blocks:
        for transform in block.transforms:
            transform.levels = np.full(16 << 2 * transform.tx_size, 4, np.int16)
            levels += len(transform.levels)
    # A 4 is more than one, takes the tail's branches 0, 1, 1, and has a sign.
    tail = table("pareto_table") / 256
    chance = (1 - np.arange(1, 256) / 256) * tail[:, 0] * (1 - tail[:, 1]) * (1 - tail[:, 2]) / 2
    assert 8 * len(write([frame])[0]) == pytest.approx(-np.log2(chance.max()) * levels, rel=0.04)


def test_adaptation_shrinks_a_repeated_frame(key, source):
    sizes = [len(packet) for packet in write([key, *[source.draw(INTER)] * 6])]
    assert sizes[-1] < 0.95 * sizes[1]


@pytest.mark.parametrize("is_key", [False, True])
def test_default_rates_are_whole_distributions(is_key):
    rates = default_rates(is_key)
    for name in ("partition", "skip", "inter_mode", "filter", "y_mode", "uv_mode", "mv_joint"):
        assert chances(rates[name]).sum(-1) == pytest.approx(1, abs=0.01), name
    for largest in range(1, const.TX_SIZES):
        sizes = rates["tx_size"][largest, :, : largest + 1]
        assert chances(sizes).sum(-1) == pytest.approx(1, abs=0.01)

    tokens = chances(rates["token"][:, :, :, 1:])
    values_of_token = [1, 2, 2, 2, 2, *(2 << table("extra_bits")[:, 0])]
    assert tokens[..., : const.RATE_END] @ values_of_token == pytest.approx(1, abs=0.01)
    assert tokens[..., const.RATE_END] + tokens[..., const.RATE_MORE] == pytest.approx(1, abs=0.01)
    assert 2 * chances(rates["mv_component"][:, 1:]).sum(-1) == pytest.approx(0.99, abs=0.03)

    partition = table("kf_partition_probs" if is_key else "default_partition_probs")
    assert chances(rates["partition"][:, 0]) == pytest.approx(partition[:, 0] / 256, rel=0.01)
    if is_key:
        assert not rates["reference"].any()
    else:
        single = rates["reference"][..., : const.REF_LAST_ALTREF]
        assert chances(single).sum(-1) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("mode", ["error_resilient", "frame_parallel"])
def test_rates_follow_the_statistics_in_every_mode(key, source, mode):
    frames = [key, *[source.draw(INTER, Style(references=(const.REF_GOLDEN,), intra=0))] * 4]
    adaptive = rates_after(frames)
    rates = rates_after(with_headers(frames, **{mode: True}))
    for name in ("token", "partition", "skip", "tx_size", "reference", "filter"):
        assert np.array_equal(rates[name], adaptive[name]), name
    golden = (const.REF_GOLDEN + 1, const.REF_GOLDEN + 1, const.REF_GOLDEN)
    assert adaptive["reference"][golden] < default_rates(False)["reference"][golden] / 2


def test_contexts_keep_their_own_rates_until_a_key_frame(key, source):
    first, other = source.draw(INTER), source.draw(replace(INTER, context=2))
    alone = rates_after([key, first, first])["skip"]
    assert np.array_equal(rates_after([key, first, other, first])["skip"], alone)
    assert rates_after([key, first, key]).tobytes() == rates_after([key]).tobytes()


def test_a_key_frame_leaves_the_default_rates_of_inter_symbols(key):
    rates, defaults = rates_after([key]), default_rates(False)
    for name in set(rates.dtype.names) - {"token"}:
        assert np.array_equal(rates[name], defaults[name]), name
    assert np.array_equal(rates["token"][:, :, 1], defaults["token"][:, :, 1])
    assert not np.array_equal(rates["token"][:, :, 0], defaults["token"][:, :, 0])


def test_rare_tools_stay_affordable(key, source):
    source.vectors = [(2, 6)]
    style = Style(split=1, intra=0, new_vector=0, references=(const.REF_LAST,), filters=(0,))
    frame = source.draw(replace(INTER, altref_sign_bias=True), style)
    frame.blocks[0] = replace(
        frame.blocks[0], filter=1, reference=const.REF_LAST_ALTREF, vectors=((2, 6), (2, 6))
    )
    rates = rates_after([key, *[frame] * 8])
    last = const.REF_LAST + 1
    assert rates["filter"][const.FILTER_REGULAR].max() < 8 * const.RATE_ONE_BIT
    assert rates["reference"][last, last, const.REF_LAST_ALTREF] < 8 * const.RATE_ONE_BIT
