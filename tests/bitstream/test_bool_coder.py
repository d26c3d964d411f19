"""The boolean coder against a reader written from the specification."""

import numpy as np
import pytest
from vp9gpu._native._bitstream import ffi, lib

GUARD = 16
# At twice the probability, plus the bit.
CODED_BOOLS = np.array([lib.vp9w_coded_bool(*divmod(i, 2)) for i in range(512)], np.uint16)


def code(probabilities, bits, cuts=None):
    """Codes the bits at once, or in pieces that are then joined."""
    bools = CODED_BOOLS[(2 * np.asarray(probabilities) + bits).astype(int)]
    first, *rest = [bools] if cuts is None else np.split(bools, cuts)
    out = room_for(bools)
    whole = ffi.new("Piece *", code_piece(first, lib.FIRST_RANGE, out))
    for part in rest:
        own = room_for(part)
        piece = code_piece(part, whole.last_range, own)
        lib.vp9w_join_piece(whole, pointer(out), piece, pointer(own))
    assert (out[-GUARD:] == 0xA5).all()
    return out[: lib.vp9w_piece_size(whole[0])].tobytes()


def room_for(bools):
    return np.full(len(bools) + lib.BOOL_CODER_SLACK + GUARD, 0xA5, np.uint8)


def pointer(array):
    return ffi.from_buffer("uint8_t[]", array)


def code_piece(bools, first_range, out):
    arguments = ffi.from_buffer("CodedBool[]", bools), len(bools), first_range
    piece = lib.vp9w_code_piece(*arguments, pointer(out))
    assert piece.last_range == lib.vp9w_range_after(*arguments)
    return piece


def read(data, probabilities):
    """The bits after the marker, and the padding. Reading past the end raises IndexError."""
    supply = np.unpackbits(np.frombuffer(data[1:], np.uint8)).tolist()[::-1]
    value, span, bits = data[0], 255, []
    for probability in [128, *map(int, probabilities)]:
        split = 1 + ((span - 1) * probability >> 8)
        bits.append(int(value >= split))
        value, span = (value - split, span - split) if bits[-1] else (value, split)
        while span < 128:
            value, span = 2 * value + supply.pop(), 2 * span
    assert bits[0] == 0
    return bits[1:], supply


def assert_round_trip(probabilities, bits):
    data = code(probabilities, bits)
    decoded, padding = read(data, probabilities)
    assert decoded == list(bits)
    assert 1 <= len(padding) <= 8
    assert not any(padding)
    for length in (1, 7, 150):
        assert code(probabilities, bits, range(0, len(bits) + 1, length)) == data
    return data


@pytest.mark.parametrize("count", [*range(12), 100, 20_000])
def test_random_bits_come_back(count):
    rng = np.random.default_rng(count)
    assert_round_trip(rng.integers(1, 256, count), rng.integers(2, size=count))


@pytest.mark.parametrize("probability", [1, 2, 127, 128, 129, 254, 255])
@pytest.mark.parametrize("bit", [0, 1])
def test_runs_at_the_extremes(probability, bit):
    assert_round_trip([probability] * 3000, [bit] * 3000)


def test_a_carry_runs_through_many_bytes():
    # A value just at a power of two keeps the coder's low end at 0x3fff... until the last moment.
    probabilities = np.random.default_rng(1).integers(1, 256, 400)
    bits, _ = read(bytes([0x40, *[0] * 40, 0xFF, *[0x55] * 400]), probabilities)
    assert assert_round_trip(probabilities, bits).startswith(bytes([0x40, *[0] * 40]))


def test_size_is_close_to_the_entropy():
    rng = np.random.default_rng(2)
    probabilities = rng.integers(1, 256, 50_000)
    bits = rng.integers(256, size=50_000) >= probabilities
    entropy = -np.log2(np.where(bits, 256 - probabilities, probabilities) / 256).sum()
    assert 8 * len(code(probabilities, bits)) == pytest.approx(entropy, rel=0.003)


LANES_SHAPE = lib.LANES, lib.PIECE_BOOLS


@pytest.mark.parametrize("choices", [range(1, 256), [1], [255], [1, 255], [128]])
@pytest.mark.parametrize("share_of_ones", [0, 0.5, 0.99, 1])
def test_lanes_equal_pieces_coded_one_by_one(choices, share_of_ones):
    rng = np.random.default_rng(len(choices))
    bools = 2 * rng.choice(choices, LANES_SHAPE) + (rng.random(LANES_SHAPE) < share_of_ones)
    assert_lanes_equal_pieces(bools, rng)


@pytest.mark.parametrize("bit", [0, 1])
@pytest.mark.parametrize("burst", [3, 4, 6, 7, 8, 12])
def test_lanes_code_bursts_of_improbable_bools(burst, bit):
    """The lengths lie on both sides of what the lanes' partial sums hold."""
    rng = np.random.default_rng(burst)
    for gap in (1, 2) * 20:
        probabilities = rng.integers(1, 256, LANES_SHAPE)
        bools = 2 * probabilities + (rng.integers(256, size=LANES_SHAPE) >= probabilities)
        for row, start in zip(bools, rng.integers(500, size=lib.LANES), strict=True):
            chances = rng.integers(1, 8, burst)
            row[start::gap][:burst] = 2 * (256 - chances if bit else chances) + bit
        assert_lanes_equal_pieces(bools, rng)


def assert_lanes_equal_pieces(bools, rng):
    if not lib.vp9w_has_avx2():
        pytest.skip("this CPU has no vector coder")
    bools = CODED_BOOLS[bools]
    outs = [room_for(row) for row in bools]
    lanes = ffi.new("Lane[]", lib.LANES)
    for lane, row, out in zip(lanes, bools, outs, strict=True):
        lane.bools, lane.out = ffi.from_buffer("CodedBool[]", row), pointer(out)
        lane.piece.first_range = int(rng.integers(128, 256))
    lib.vp9w_code_lanes(lanes)

    for lane, row, out in zip(lanes, bools, outs, strict=True):
        expected = room_for(row)
        piece = code_piece(row, lane.piece.first_range, expected)
        size = lib.vp9w_piece_size(piece)
        assert (lane.piece.last_range, lane.piece.bits) == (piece.last_range, piece.bits)
        assert out[:size].tobytes() == expected[:size].tobytes()
        assert (out[-GUARD:] == expected[-GUARD:]).all()
