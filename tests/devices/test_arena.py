"""How device memory is divided: arenas into blocks, and blocks into pictures and motion fields."""

import gc
from dataclasses import replace
from itertools import combinations, pairwise
from types import SimpleNamespace

import numpy as np
import pyopencl as cl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vp9gpu import Config
from vp9gpu._core.live import live_settings
from vp9gpu._opencl.arena import ALIGNMENT, Arenas, Block, Divider, aligned
from vp9gpu._opencl.queues import CommandQueue
from vp9gpu._opencl.runtime import device_buffer, runtime_for
from vp9gpu._stages.sources import SourcePool
from vp9gpu._vp9.geometry import Geometry
from vp9gpu._vp9.records import record_dtype


@pytest.fixture(scope="module")
def runtime():
    return runtime_for(Config(width=16, height=16))


@settings(deadline=None)
@given(st.lists(st.integers(-8, 6 * ALIGNMENT) | st.integers(-8, 0), max_size=60))
def test_blocks_are_aligned_and_never_overlap(runtime, steps):
    """A positive step allocates so many bytes, and any other frees a block."""
    arenas, blocks = Arenas(runtime), []
    for step in steps:
        if step > 0:
            blocks.append(block := arenas.allocate(step))
            assert block.start % ALIGNMENT == 0
            assert 0 <= block.start < block.start + step <= block.end <= block.arena.size
            assert block.end - block.start < step + ALIGNMENT
        elif blocks:
            arenas.free(blocks.pop(step % len(blocks)))
        for one, other in combinations(blocks, 2):
            assert one.arena != other.arena or one.end <= other.start or other.end <= one.start


def arena_sizes(blocks):
    return [arena.size // ALIGNMENT for arena in dict.fromkeys(block.arena for block in blocks)]


def test_a_lone_block_fills_its_arena_and_later_arenas_have_room_for_many(runtime):
    arenas = Arenas(runtime)
    blocks = [arenas.allocate(ALIGNMENT) for _ in range(10)]
    assert arena_sizes(blocks) == [1, 8, 72]
    assert [block.is_whole_arena for block in blocks] == [True] + [False] * 9


def test_past_a_little_memory_a_new_arena_is_only_as_large_as_all_before(runtime, monkeypatch):
    monkeypatch.setattr("vp9gpu._opencl.arena._LITTLE_BYTES", 3 * ALIGNMENT)
    arenas = Arenas(runtime)
    assert arena_sizes([arenas.allocate(ALIGNMENT) for _ in range(9)]) == [1, 3, 4, 8]


def test_expected_blocks_get_one_arena(runtime):
    arenas = Arenas(runtime)
    assert arena_sizes([arenas.allocate(ALIGNMENT, 5) for _ in range(6)]) == [5, 40]


def test_only_expected_blocks_get_a_large_arena(runtime, monkeypatch):
    monkeypatch.setattr("vp9gpu._opencl.arena._MOST_GROWN_BYTES", 3 * ALIGNMENT)
    arenas = Arenas(runtime)
    blocks = [arenas.allocate(ALIGNMENT, expected) for expected in [5] * 5 + [0] * 4]
    assert arena_sizes(blocks) == [5, 3, 3]


def test_a_small_device_gets_small_arenas_unless_one_block_needs_more(runtime):
    device = replace(runtime.device, memory_bytes=16 * 3 * ALIGNMENT)
    arenas = Arenas(
        SimpleNamespace(context=runtime.context, device=device, largest_buffer_bytes=1 << 20)
    )
    blocks = [arenas.allocate(count * ALIGNMENT) for count in [1] * 10 + [7]]
    assert arena_sizes(blocks) == [1, 3, 3, 3, 7]
    assert arena_sizes([arenas.allocate(ALIGNMENT, 9)]) == [3]


def test_freed_neighbours_make_room_for_one_larger_block(runtime):
    arenas = Arenas(runtime)
    first, second, third, _ = (arenas.allocate(ALIGNMENT, 4) for _ in range(4))
    arenas.free(third)
    arenas.free(second)
    assert arenas.allocate(3 * ALIGNMENT).arena != first.arena
    joined = arenas.allocate(2 * ALIGNMENT)
    assert (joined.arena, joined.start, joined.end) == (first.arena, second.start, third.end)


def test_an_arena_is_released_with_its_last_block(runtime):
    arenas = Arenas(runtime)
    first, second = (arenas.allocate(ALIGNMENT, 2) for _ in range(2))
    handle = cl.Buffer.from_int_ptr(first.arena.int_ptr)
    counts = []
    blocks, first, second = [first, second], None, None
    while blocks:
        arenas.free(blocks.pop())
        gc.collect()
        counts.append(handle.reference_count)
    assert counts == [2, 1]


@pytest.mark.parametrize("fill_bytes", [1 << 28, 3 * ALIGNMENT, ALIGNMENT])
def test_clearing_a_block_touches_nothing_else(runtime, monkeypatch, fill_bytes):
    monkeypatch.setattr("vp9gpu._opencl.arena._FILL_BYTES", fill_bytes)
    memory, queue = np.full((10, ALIGNMENT), 7, np.uint8), runtime.queue()
    arena, expected = device_buffer(runtime, memory), memory.copy()
    Block(arena, ALIGNMENT, 8 * ALIGNMENT).clear(CommandQueue(queue))
    cl.enqueue_copy(queue, memory, arena)
    expected[1:8] = 0
    np.testing.assert_array_equal(memory, expected)


def test_a_divider_hands_out_aligned_parts_up_to_the_blocks_end():
    divider = Divider(Block(None, 2 * ALIGNMENT, 6 * ALIGNMENT))
    starts = [divider.take(size) for size in (1, ALIGNMENT + 1, ALIGNMENT)]
    assert starts == [2 * ALIGNMENT, 3 * ALIGNMENT, 5 * ALIGNMENT]
    with pytest.raises(AssertionError):
        divider.take(1)


def pool_of(size, pictures, own_fields, shared_fields):
    """It gets exactly the bytes that it asks for."""
    own = replace(
        live_settings(Config(width=size[0], height=size[1])),
        source_pictures=pictures,
        resident_sources=pictures,
        own_fields=own_fields,
        shared_fields=shared_fields,
    )
    block = Block(None, ALIGNMENT, ALIGNMENT + SourcePool.nbytes(own))
    return SourcePool(Divider(block), own, None, None), block


@pytest.mark.parametrize("size", [(1, 1), (65, 49), (1920, 1080)])
def test_pictures_and_fields_fill_their_block_without_overlap(size):
    geometry = Geometry(*size)
    pool, block = pool_of(size, 3, 2, 3)
    spans = []
    for picture in [pool.take() for _ in range(3)]:
        spans.append((picture.offset, geometry.picture_bytes + geometry.small_picture_bytes))
        field_bytes = geometry.sbs * record_dtype("SuperblockMotion").itemsize
        spans += [(pool.add_field(picture, distance), field_bytes) for distance in (-1, 4, 5)]
    spans = [(block.start, 0), *sorted(spans), (block.end, 0)]
    assert all(start + aligned(size) == after for (start, size), (after, _) in pairwise(spans))


def test_a_picture_comes_back_with_its_fields():
    pool, _ = pool_of((16, 16), 2, 1, 1)
    first, second = pool.take(), pool.take()
    fields = {distance: pool.add_field(first, distance) for distance in (-1, 2)}
    kept = {-1: pool.add_field(second, -1)}
    assert (pool.available, first.motion, second.motion) == (0, fields, kept)
    pool.release(first)
    assert (pool.available, first.motion, second.motion) == (1, {}, kept)
    assert pool.take() is first
    assert {pool.add_field(first, distance) for distance in (1, 3)} == {*fields.values()}


def test_a_picture_can_keep_its_first_fields():
    pool, _ = pool_of((16, 16), 1, 2, 1)
    picture = pool.take()
    near, *far = (pool.add_field(picture, distance) for distance in (-1, 8, 9))
    pool.keep_fields(picture, 1)
    assert picture.motion == {-1: near}
    assert [pool.add_field(picture, distance) for distance in (2, 3)] == far


def test_releasing_all_leaves_each_picture_and_field_free_once():
    pool, _ = pool_of((16, 16), 3, 1, 1)
    first = pool.take()
    pool.add_field(first, -1), pool.add_field(first, 1)
    pool.release_all()
    assert pool.available == 3
    pictures = [pool.take() for _ in range(3)]
    assert [picture.motion for picture in pictures] == [{}] * 3
    assert len({pool.add_field(picture, -1) for picture in pictures}) == 3
    pool.add_field(pictures[0], 1)
    with pytest.raises(IndexError):
        pool.add_field(pictures[1], 1)
