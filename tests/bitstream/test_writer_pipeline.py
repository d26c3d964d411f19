"""The writer's bytes and rates depend on its frames alone."""

import gc
import time
import weakref
from dataclasses import replace

import numpy as np
import pytest
from writer_frames import between_guard_pages, opened, random_stream, write

from vp9gpu._native.writer import BitstreamWriter, default_rates

WIDTH, HEIGHT, LOG2_TILES = 520, 330, 1


@pytest.fixture(scope="module")
def frames():
    return random_stream(WIDTH, HEIGHT, 6, seed=11)


@pytest.fixture(scope="module")
def bands(frames):
    return [frame.bands() for frame in frames]


@pytest.fixture(scope="module")
def packets(frames):
    return write(frames, log2_tile_columns=LOG2_TILES, threads=1, depth=1)


@pytest.mark.parametrize("count", [1, 2, 3, 6])
def test_scattered_bands_give_the_same_bytes(frames, packets, count):
    rng = np.random.default_rng(count)

    def scattered(frame):
        bands = frame.bands(count)
        assert len(bands) == count
        for i in rng.permutation(count):
            bands[i] = (bands[i][0], between_guard_pages(bands[i][1]))
        return bands

    assert write(frames, log2_tile_columns=LOG2_TILES, bands=scattered) == packets


def run(frames, bands, threads, depth, prompt=True, repeats=8):
    rates, results = default_rates(False), []
    with opened(WIDTH, HEIGHT, LOG2_TILES, threads, depth, prompt) as writer:
        order = [0, *list(range(1, len(frames))) * repeats]
        for step in range(len(order) + depth):
            if step >= depth:
                results.append((writer.collect(rates), rates.tobytes()))
            if step < len(order):
                writer.submit(frames[order[step]].header, bands[order[step]])
    return results


@pytest.mark.parametrize(("threads", "depth"), [(1, 4), (2, 1), (3, 2), (None, 3), (16, 8)])
@pytest.mark.parametrize("prompt", [True, False])
def test_scheduling_changes_nothing(frames, bands, threads, depth, prompt):
    assert run(frames, bands, threads, depth, prompt) == run(frames, bands, 1, 1)


@pytest.mark.parametrize("seed", range(6))
def test_a_run_for_each_superblock_row_gives_the_same_bytes(seed):
    frames = random_stream(136, 450, 5, seed)
    assert write(frames, threads=8, depth=8) == write(frames, threads=1, depth=1)


def test_the_portable_code_gives_the_same_bytes_and_rates(frames, bands, monkeypatch):
    expected = run(frames, bands, 4, 2, repeats=1)
    monkeypatch.setenv("VP9GPU_PORTABLE", "1")
    assert run(frames, bands, 4, 2, repeats=1) == expected


def test_measuring_is_exact_and_leaves_no_trace(frames, bands, packets):
    measured_rates, rates = default_rates(False), default_rates(False)
    with opened(WIDTH, HEIGHT, LOG2_TILES) as writer:
        for number, frame in enumerate(frames):
            writer.measure(replace(frames[0].header, filter_level=9), bands[0])
            if number:
                writer.measure(frames[-number].header, bands[-number])
            size = writer.measure(frame.header, bands[number], measured_rates)
            writer.submit(frame.header, bands[number])
            assert writer.collect(rates) == packets[number]
            assert size == len(packets[number])
            assert measured_rates.tobytes() == rates.tobytes()


def test_a_frame_gets_ready_without_being_waited_for(frames, bands, packets):
    with opened(WIDTH, HEIGHT, LOG2_TILES) as writer:
        assert not writer.ready()
        writer.submit(frames[0].header, bands[0])
        for _ in range(6000):
            if not writer.ready():
                time.sleep(0.01)
        assert writer.ready()
        assert writer.collect() == packets[0]
        assert not writer.ready()


@pytest.mark.parametrize("explicitly", [True, False])
def test_ending_with_frames_in_flight_lets_the_bands_go(frames, explicitly):
    writer = BitstreamWriter(WIDTH, HEIGHT, LOG2_TILES, 4, 3)
    watched = []
    for frame in frames[:3]:
        ((rows, data),) = frame.bands()
        writer.submit(frame.header, [(rows, data)])
        watched.append(weakref.ref(data))
        del data
    assert all(band() is not None for band in watched)
    if explicitly:
        writer.close()
    else:
        del writer
    gc.collect()
    assert all(band() is None for band in watched)
