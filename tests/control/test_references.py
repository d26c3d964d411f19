"""The reference slots, against a decoder's."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vp9gpu._control.plan import Reference
from vp9gpu._control.references import SLOTS, ReferenceSlots, key_frame


def inter_frame(display_index, coding_index, refresh_mask):
    spec = key_frame(display_index, coding_index)
    return replace(spec, is_key=False, level=1, refresh_mask=refresh_mask)


def test_a_key_frame_replaces_every_frame():
    slots = ReferenceSlots()
    slots.store(inter_frame(1, 1, 0b0110))
    slots.store(key_frame(9, 7))
    assert list(slots.held) == [7] * SLOTS
    assert slots.reference(7, 12) == Reference(slot=0, coding_index=7, distance=-3)
    with pytest.raises(ValueError):
        slots.reference(1, 12)


def test_distances_are_signed_and_in_display_order():
    """A pyramid, coded as 0, 8, 4, and seen from 2."""
    slots = ReferenceSlots()
    slots.store(key_frame(0, 0))
    slots.store(inter_frame(8, 1, 1 << 7))
    slots.store(inter_frame(4, 2, 1 << 3))
    assert [slots.reference(frame, 2) for frame in range(3)] == [(0, 0, -2), (7, 1, 6), (3, 2, 2)]


def test_a_second_copy_of_a_needed_frame_is_free():
    slots = ReferenceSlots(3)
    slots.store(key_frame(0, 0))
    assert (slots.free_slot(()), slots.free_slot({0})) == (0, 1)
    slots.store(inter_frame(1, 1, 0b010))
    assert slots.free_slot({0, 1}) == 2
    slots.store(inter_frame(2, 2, 0b100))
    assert slots.free_slot({0, 2}) == 1
    with pytest.raises(AssertionError, match="all 3 slots are needed"):
        slots.free_slot({0, 1, 2})


def test_restricted_slots_are_still_followed_but_no_longer_given_out():
    slots = ReferenceSlots(4)
    slots.store(key_frame(0, 0))
    slots.store(inter_frame(1, 1, 0b1010))
    slots.restrict(2)
    with pytest.raises(AssertionError, match="all 2 slots are needed"):
        slots.free_slot({0, 1})
    slots.store(key_frame(2, 2))
    assert list(slots.held) == [2] * 4


@given(st.integers(2, SLOTS), st.permutations(range(1, 25)), st.data())
def test_the_slots_follow_a_decoders_and_lose_no_needed_frame(count, order, data):
    slots, decoder = ReferenceSlots(count), [(0, 0)] * SLOTS
    slots.store(key_frame(0, 0))
    for coding_index, display_index in enumerate(order, 1):
        assert list(slots.held) == [frame for frame, _ in decoder[:count]]
        needed = data.draw(st.sets(st.sampled_from(list(slots.held)), max_size=count - 1))
        for frame in needed:
            slot, named, distance = slots.reference(frame, display_index)
            assert decoder[slot] == (named, display_index + distance) and named == frame
        free = slots.free_slot(needed)
        mask = data.draw(st.just(1 << free) | st.integers(0, 255))
        slots.store(inter_frame(display_index, coding_index, mask))
        assert mask != 1 << free or {*needed, coding_index} <= {*slots.held}
        for slot in range(SLOTS):
            if mask >> slot & 1:
                decoder[slot] = (coding_index, display_index)
