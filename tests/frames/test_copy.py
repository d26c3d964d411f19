"""Callers' arrays, laid end to end by C threads."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from vp9gpu import InputError
from vp9gpu._frames import copy as ingest_copy


@pytest.mark.parametrize(
    "shapes", [[(900, 1400)], [(1, 3_000_001)], [(701, 1001, 3)], [(1001, 999), (501, 500, 2)]]
)
@pytest.mark.parametrize("view", [np.s_[:], np.s_[::-1], np.s_[:, 3:], np.s_[:, ::-1]])
def test_a_long_copy_is_whole_however_its_rows_lie(shapes, view):
    rng = np.random.default_rng(0)
    arrays = [rng.integers(256, size=shape, dtype=np.uint8)[view] for shape in shapes]
    expected = np.concatenate(arrays, axis=None)
    memory = np.zeros(expected.size + 1, np.uint8)
    ingest_copy.copy_arrays(memory[:-1], arrays)
    np.testing.assert_array_equal(memory, np.append(expected, 0))


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float16, np.float32])
@pytest.mark.parametrize("shape", [(1, 1), (5, 1), (5, 7, 3)])
@pytest.mark.parametrize("view", [np.s_[:], np.s_[::-1], np.s_[:, ::2]])
def test_a_short_copy_is_whole(dtype, shape, view):
    array = np.random.default_rng(0).integers(256, size=shape).astype(dtype)[view]
    target = np.zeros(array.nbytes, np.uint8)
    ingest_copy.copy_arrays(target, [array])
    assert target.tobytes() == array.tobytes()


@pytest.mark.parametrize("width", [1, 15, 63, 64, 65, 127, 128, 200])
def test_rows_are_whole_wherever_they_start_in_a_cache_line(width):
    rows = np.random.default_rng(0).integers(1, 256, (3, width + 1), np.uint8)[:, 1:]
    memory = np.zeros(64 + rows.size, np.uint8)
    for start in range(64):
        memory[:] = 0
        ingest_copy.copy_arrays(memory[start : start + rows.size], [rows])
        assert memory.tobytes() == bytes(start) + rows.tobytes() + bytes(64 - start)


@pytest.mark.parametrize("depth", [9, 10, 12])
@pytest.mark.parametrize(
    "shapes", [[(5, 7)], [(5, 7), (3, 5), (3, 5)], [(1001, 999), (501, 500), (501, 499)]]
)
@pytest.mark.parametrize("view", [np.s_[:], np.s_[::-1], np.s_[:, 3:], np.s_[:, ::2]])
def test_a_sample_with_too_many_bits_is_found_wherever_it_lies(depth, shapes, view):
    most = (1 << depth) - 1
    arrays = [np.full(shape, 65535, np.uint16)[view] for shape in shapes]
    for array in arrays:  # What lies between the samples does not count.
        array[:] = most
    target = np.zeros(sum(array.nbytes for array in arrays), np.uint8)
    ingest_copy.copy_arrays(target, arrays, depth)
    assert (target.view(np.uint16) == most).all()
    for array in arrays:
        for place in ((0, 0), (len(array) // 2, 1), (-1, -1)):
            array[place] = most + 1
            with pytest.raises(InputError, match=f"sample of {most + 1}, but {depth} bits hold"):
                ingest_copy.copy_arrays(target, arrays, depth)
            array[place] = most


def test_words_at_odd_addresses_are_checked():
    words = np.zeros(2_000_001, np.uint8)[1:].view(np.uint16)
    target = np.zeros(words.nbytes, np.uint8)
    words[:] = 1023
    ingest_copy.copy_arrays(target, [words], 10)
    assert target.tobytes() == words.tobytes()
    words[-1] = 32768
    with pytest.raises(InputError, match="sample of 32768"):
        ingest_copy.copy_arrays(target, [words], 10)


def test_the_threads_that_share_a_long_copy_end_and_start_again():
    script = """
import os, time, numpy as np
from vp9gpu._frames.copy import copy_arrays
before = os.listdir("/proc/self/task")
for value in (1, 2):
    target = np.zeros(3_000_000, np.uint8)
    copy_arrays(target, [np.full_like(target, value)])
    assert (target == value).all()
    while os.listdir("/proc/self/task") != before:
        time.sleep(0.05)
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=60)


def test_threads_copy_side_by_side():
    def copies(seed):
        source = np.random.default_rng(seed).integers(256, size=(1100, 1000), dtype=np.uint8)
        for _ in range(50):
            target = np.zeros(source.size, np.uint8)
            source += 1
            ingest_copy.copy_arrays(target, [source[::-1]])
            assert np.array_equal(target, source[::-1].ravel())

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(copies, range(4)))
