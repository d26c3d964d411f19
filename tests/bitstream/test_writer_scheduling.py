"""The writer's bytes and rates depend on its frames alone."""

import gc
import math
import time
import weakref
from dataclasses import replace

import numpy as np
import pytest
from vp9gpu._native._bitstream import lib
from writer_frames import between_guard_pages, measure, opened, random_stream, write

from vp9gpu._native.writer import BitstreamWriter, default_rates
from vp9gpu._vp9.geometry import Geometry

WIDTH, HEIGHT, LOG2_TILES = 520, 330, 1


@pytest.fixture(scope="module")
def frames():
    return random_stream(WIDTH, HEIGHT, 6, seed=11)


@pytest.fixture(scope="module")
def sub_frames(frames):
    return [frame.sub_frames() for frame in frames]


@pytest.fixture(scope="module")
def packets(frames):
    return write(frames, log2_tile_columns=LOG2_TILES, threads=1, depth=1)


@pytest.mark.parametrize("count", [1, 2, 3, 6])
def test_scattered_sub_frames_give_the_same_bytes(frames, packets, count):
    rng = np.random.default_rng(count)

    def scattered(frame):
        sub_frames = frame.sub_frames(count)
        assert len(sub_frames) == count
        for i in rng.permutation(count):
            sub_frames[i] = (sub_frames[i][0], between_guard_pages(sub_frames[i][1]))
        return sub_frames

    assert write(frames, log2_tile_columns=LOG2_TILES, sub_frames=scattered) == packets


def run(frames, sub_frames, threads, depth, prompt=True, repeats=8):
    rates, results = default_rates(False), []
    with opened(WIDTH, HEIGHT, LOG2_TILES, threads, depth, prompt) as writer:
        order = [0, *list(range(1, len(frames))) * repeats]
        for step in range(len(order) + depth):
            if step >= depth:
                results.append((writer.collect(rates), rates.tobytes()))
            if step < len(order):
                writer.submit(frames[order[step]].header, sub_frames[order[step]])
    return results


@pytest.mark.parametrize(("threads", "depth"), [(1, 4), (2, 1), (3, 2), (None, 3), (16, 8)])
@pytest.mark.parametrize("prompt", [True, False])
def test_scheduling_changes_nothing(frames, sub_frames, threads, depth, prompt):
    assert run(frames, sub_frames, threads, depth, prompt) == run(frames, sub_frames, 1, 1)


@pytest.mark.parametrize("seed", range(6))
def test_a_run_for_each_superblock_row_gives_the_same_bytes(seed):
    frames = random_stream(136, 450, 5, seed)
    assert write(frames, threads=8, depth=8) == write(frames, threads=1, depth=1)


def test_the_portable_code_gives_the_same_bytes_and_rates(frames, sub_frames, monkeypatch):
    expected = run(frames, sub_frames, 4, 2, repeats=1)
    monkeypatch.setenv("VP9GPU_PORTABLE", "1")
    assert run(frames, sub_frames, 4, 2, repeats=1) == expected


def test_measuring_is_exact_and_leaves_no_trace(frames, sub_frames, packets):
    measured_rates, rates = default_rates(False), default_rates(False)
    with opened(WIDTH, HEIGHT, LOG2_TILES) as writer:
        for number, frame in enumerate(frames):
            measure(writer, replace(frames[0].header, filter_level=9), sub_frames[0])
            if number:
                measure(writer, frames[-number].header, sub_frames[-number])
            measured = measure(writer, frame.header, sub_frames[number], measured_rates)
            writer.submit(frame.header, sub_frames[number])
            assert writer.collect(rates) == packets[number]
            assert measured == packets[number]
            assert measured_rates.tobytes() == rates.tobytes()


def test_a_frame_gets_ready_without_being_waited_for(frames, sub_frames, packets):
    with opened(WIDTH, HEIGHT, LOG2_TILES) as writer:
        assert not writer.ready()
        writer.submit(frames[0].header, sub_frames[0])
        for _ in range(6000):
            if not writer.ready():
                time.sleep(0.01)
        assert writer.ready()
        assert writer.collect() == packets[0]
        assert not writer.ready()


def test_waiting_ends_when_the_oldest_frame_is_finished(frames, sub_frames, packets):
    with opened(WIDTH, HEIGHT, LOG2_TILES, depth=len(frames)) as writer:
        for frame, parts in zip(frames, sub_frames, strict=True):
            writer.submit(frame.header, parts)
        for packet in packets:
            assert writer.wait(math.inf)
            assert writer.ready()
            assert writer.collect() == packet
        assert not writer.wait(math.inf)


def test_expecting_frames_changes_no_byte_whether_they_come_or_not(frames, sub_frames, packets):
    with opened(WIDTH, HEIGHT, LOG2_TILES, threads=4, prompt=True) as writer:
        for number in [*range(len(frames))] * 5:
            writer.expect()
            time.sleep(number % 2 / 1000)
            writer.submit(frames[number].header, sub_frames[number])
            writer.expect()
            assert writer.collect() == packets[number]
        writer.expect()


@pytest.mark.parametrize("prompt", [True, False])
def test_waits_that_run_out_lose_no_frame(frames, sub_frames, packets, prompt):
    outcomes = set()
    with opened(WIDTH, HEIGHT, LOG2_TILES, threads=1, prompt=prompt) as writer:
        for number in [*range(len(frames))] * 50:
            writer.submit(frames[number].header, sub_frames[number])
            outcomes.add(writer.wait(1e-9))
            while not writer.wait(50e-6):
                pass
            assert writer.collect() == packets[number]
    assert False in outcomes


def test_the_deepest_writer_gives_the_same_bytes(frames, sub_frames):
    deepest = run(frames, sub_frames, 3, lib.MAX_WRITER_DEPTH, prompt=False, repeats=60)
    assert deepest == run(frames, sub_frames, 1, 1, repeats=60)


@pytest.mark.parametrize("explicitly", [True, False])
def test_ending_with_frames_in_flight_lets_the_sub_frames_go(frames, explicitly):
    writer = BitstreamWriter(Geometry(WIDTH, HEIGHT, LOG2_TILES), 4, 3)
    watched = []
    for frame in frames[:3]:
        ((rows, data),) = frame.sub_frames()
        writer.submit(frame.header, [(rows, data)])
        watched.append(weakref.ref(data))
        del data
    assert all(data() is not None for data in watched)
    if explicitly:
        writer.close()
    else:
        del writer
    gc.collect()
    assert all(data() is None for data in watched)
