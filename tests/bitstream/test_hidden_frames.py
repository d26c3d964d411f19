"""Hidden frames, superframes and show-existing frames, as libvpx and FFmpeg decode them."""

from dataclasses import replace

import numpy as np
import pytest
from writer_frames import (
    INTER,
    KEY,
    SEGMENTS,
    RandomFrames,
    Style,
    random_header,
    random_style,
    with_headers,
    write,
)
from writer_meaning import assert_same_pictures, assert_stream_means, decode, decode_with

from vp9gpu._errors import BitstreamError
from vp9gpu._vp9.superframe import show_existing_frame, superframe


def slot_of(frame):
    """One of those that it refreshes."""
    return frame.header.refresh_mask.bit_length() - 1


def showing(frame):
    return show_existing_frame(slot_of(frame), frame.pixel_format.profile)


def checked_pictures(frames, coded):
    """Shows each hidden frame at once, so that every frame's blocks can be checked."""
    packets = [
        data if frame.header.is_shown else superframe([data, showing(frame)])
        for frame, data in zip(frames, coded, strict=True)
    ]
    assert_stream_means(frames, packets)
    return decode(packets)


def assert_plays(frames, order):
    """`order` holds each frame's number where it is coded, and again wherever it is shown later."""
    coded = write(frames)
    pictures = checked_pictures(frames, coded)
    packets, expected, pending, seen = [], [], [], set()
    for number in order:
        is_repeat = number in seen
        seen.add(number)
        pending.append(showing(frames[number]) if is_repeat else coded[number])
        if is_repeat or frames[number].header.is_shown:
            packets.append(superframe(pending))
            expected.append(pictures[number])
            pending = []
    assert_same_pictures(decode(packets), expected)
    for name in ("libvpx-vp9", "vp9"):
        assert_same_pictures(decode_with(name, packets, threads=4), expected)


def pyramid(first, last, level=1):
    """Yields (display number, level, is hidden) between two pictures, and None for a repeat."""
    if last - first > 1:
        middle, is_hidden = (first + last) // 2, last - first > 2
        yield middle, level, is_hidden
        yield from pyramid(first, middle, level + 1)
        if is_hidden:
            yield middle, level, None
        yield from pyramid(middle, last, level + 1)


def pyramid_stream(width, height, length, groups, hides_leaves=False):
    source = RandomFrames(width, height, seed=length)
    frames, order, numbers = [source.draw(KEY)], [0], {0: 0}
    for group, first in enumerate(range(0, groups * length, length)):
        last = first + length
        for display, level, is_hidden in [(last, 0, True), *pyramid(first, last), (last, 0, None)]:
            if is_hidden is not None:
                past = max(known for known in numbers if known < display)
                future = min((known for known in numbers if known > display), default=past)
                slots = [slot_of(frames[numbers[known]]) for known in (past, first, future)]
                header = replace(
                    INTER,
                    is_shown=not (is_hidden or hides_leaves),
                    reference_slots=tuple(slots),
                    refresh_mask=1 << (level + 1 if level else 1 - group % 2),
                    altref_sign_bias=future > display,
                    context=min(level, 3),
                    segment_qindex=SEGMENTS[:3] if level != 2 else (),
                )
                numbers[display] = len(frames)
                frames.append(source.draw(header, Style(stray_segment=0.05 * (level % 2))))
            order += [numbers[display]] * (2 if is_hidden is False and hides_leaves else 1)
    return frames, order


@pytest.mark.parametrize("hides_leaves", [False, True])
@pytest.mark.parametrize(("length", "groups"), [(2, 4), (8, 3), (32, 1)])
def test_a_pyramid_plays_in_display_order(length, groups, hides_leaves):
    assert_plays(*pyramid_stream(100, 70, length, groups, hides_leaves))


@pytest.mark.parametrize("seed", range(4))
def test_showing_a_slot_changes_nothing_for_later_frames(seed):
    """It follows key, shown and hidden frames alike, and shows any frame that is still held."""
    source = RandomFrames(72, 72, seed)
    rng, frames, order, slots = source.rng, [], [], np.zeros(8, int)
    for number in range(40):
        header = random_header(rng, is_key=number == 0 or rng.random() < 0.08)
        mask = 0xFF if header.is_key else header.refresh_mask or 1
        is_shown = header.is_key or number % 8 == 7 or rng.random() < 0.5
        header = replace(header, refresh_mask=mask, is_shown=is_shown)
        frames.append(source.draw(header, random_style(rng)))
        slots[[slot for slot in range(8) if mask >> slot & 1]] = number
        held = [known for known in slots.tolist() if slots[slot_of(frames[known])] == known]
        order += [number, *rng.choice(held, rng.choice([0, 1, 1, 2])).tolist()]
    assert_plays(frames, order)


@pytest.mark.parametrize("is_shown", [True, False])
def test_only_a_shown_frame_lends_its_vectors_to_the_next(is_shown):
    source = RandomFrames(128, 128, seed=1)
    style = Style(split=0.8, intra=0, skip=1, new_vector=1, references=(1,), filters=(0,))
    key, moving, other = source.draw(KEY), source.draw(INTER, style), source.draw(INTER, style)
    # Another context keeps the earlier frame's statistics out of it.
    earlier = with_headers([moving, other], is_shown=is_shown, context=1)
    after_same, after_other = (write([key, frame, moving])[2] for frame in earlier)
    assert (after_same != after_other) == is_shown


def test_a_packet_of_eight_frames():
    source = RandomFrames(64, 64, seed=2)
    hidden = [replace(INTER, is_shown=False, refresh_mask=2 << i) for i in range(7)]
    assert_plays([source.draw(header) for header in (KEY, *hidden)], [*range(8), *range(1, 8)])


@pytest.mark.parametrize(
    ("sizes", "index"),
    [
        ([5], ""),
        ([255, 1], "c1 ff 01 c1"),
        ([1, 256, 2], "ca 0100 0001 0200 ca"),
        ([1 << 16, 1], "d1 000001 010000 d1"),
        ([1 << 24, 1], "d9 00000001 01000000 d9"),
    ],
)
def test_the_index_takes_the_fewest_bytes(sizes, index):
    frames = [bytes([number]) * size for number, size in enumerate(sizes)]
    assert superframe(frames) == b"".join(frames) + bytes.fromhex(index)


@pytest.mark.parametrize("frames", [[], [b"a"] * 9, [b"a", b""]])
def test_frames_that_make_no_packet(frames):
    with pytest.raises(BitstreamError, match="a packet"):
        superframe(frames)


@pytest.mark.parametrize("slot", [-1, 8])
def test_a_slot_that_does_not_exist(slot):
    with pytest.raises(BitstreamError, match=f"not {slot}"):
        show_existing_frame(slot, 0)
