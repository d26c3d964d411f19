"""Scenes whose best coding is known, against what the encoder chose.

A round trip passes whatever is chosen, so only these tests see a search or a decision go wrong.
Vectors are (across, down) in quarter samples, and point from a block into its reference.
"""

import functools

import numpy as np
import pytest
import scenes
from level_costs import LevelCosts
from reference import predict_inter
from round_trip import SPEEDS, encode, fixed, written_frames

from vp9gpu._vp9.records import const
from vp9gpu._vp9.tables import table

SIDE = 128
UNITS = SIDE // 8
INNER = np.s_[2:-2, 2:-2]
"""The units that motion does not take over the picture's edge."""
Y, X = np.mgrid[:SIDE, :SIDE]
GREY = np.full((SIDE, SIDE), 128)


def detail(seed=0):
    """A surface with detail in every unit, and room for a residual."""
    return 32 + scenes.texture(seed, 4) * 3 // 4


def view(surface, across=0, down=0):
    """Through the format's own interpolation, so that the right vector predicts it exactly."""
    return predict_inter(surface, 64, 64, SIDE, (4 * across, 4 * down), const.FILTER_REGULAR)


def code(lumas, quantizer=20, chroma=GREY, **settings):
    """What was written for each picture, and its packet."""
    frames = [scenes.planes(np.round(luma), chroma, chroma) for luma in lumas]
    settings |= fixed(quantizer) | {"keyframe_max_distance": None, "reconstruction": True}
    with written_frames(SIDE, SIDE) as written:
        packets = encode(frames, **settings)
    assert len(written) == len(frames)
    return written, packets


def last_units(lumas, quantizer=20, **settings):
    return grid(code(lumas, quantizer, **settings)[0][-1])


@functools.cache
def first_reconstruction(quantizer, speed):
    return code([view(detail())], quantizer, speed=speed)[1][0].reconstruction[0].astype(int)


def second_frame(change, quantizer=20, speed=7):
    """What is written for a frame that `change` makes of the first one's reconstruction.

    The right prediction then leaves none of the first frame's coding error.
    """
    lumas = [view(detail()), change(first_reconstruction(quantizer, speed))]
    return code(lumas, quantizer, speed=speed)[0][1]


def moved(picture, vector):
    return predict_inter(picture, 0, 0, SIDE, 4 * np.array(vector), const.FILTER_REGULAR)


def grid(frame):
    return frame.units.reshape(UNITS, UNITS)


def follows(units, vectors, reference=None):
    """For each unit, whether it has its vector, into `reference` or else into any."""
    found = np.ascontiguousarray(units["mv"][..., :1]).view(np.int16)[..., ::-1]
    kinds = units["reference"]
    is_taken = kinds != const.REF_INTRA if reference is None else kinds == reference
    return is_taken & (found == 2 * np.asarray(vectors)).all(axis=-1)


def assert_share(is_right, least, what=""):
    assert is_right.size
    right, count = int(is_right.sum()), is_right.size
    assert right >= least * count, f"{right} of {count} are right {what}"


def block_count(units):
    wide, high = (table(f"num_8x8_blocks_{way}_lookup")[units["size"]] for way in ("wide", "high"))
    return (1 / (wide * high)).sum()


def held_by(reference, count, speed):
    """Which frame `reference` is to the last of `count` frames of one scene."""
    *earlier, last = code([view(detail())] * count, speed=speed)[0]
    slot = last.header.reference_slots[reference - const.REF_LAST]
    headers = [frame.header for frame in earlier]
    return max(n for n, each in enumerate(headers) if each.is_key or each.refresh_mask >> slot & 1)


OLDER_REFERENCES = [
    *(pytest.param(const.REF_ALTREF, speed, id=f"ALTREF-{speed}") for speed in (5, 7, 8)),
    *(pytest.param(const.REF_GOLDEN, speed, id=f"GOLDEN-{speed}") for speed in (5, 6)),
]
FRAMES_FOR_THREE_REFERENCES = 11


@pytest.mark.parametrize("speed", SPEEDS)
def test_the_search_finds_every_phase_of_a_sample(speed):
    surface = detail()
    for across, down in np.ndindex(4, 4):
        vector = (across + 4 * (2 * down - 3), down + 4 * (1 - across))
        units = last_units([view(surface), view(surface, *vector)], 10, speed=speed)
        assert_share(follows(units, vector)[INNER], 0.9, vector)


@pytest.mark.parametrize("speed", [5, 7, 9])
@pytest.mark.parametrize("vector", [(161, -6), (-3, 203), (-141, -130)], ids=str)
def test_the_search_finds_far_motion(vector, speed):
    units = grid(second_frame(lambda picture: moved(picture, vector), speed=speed))
    left, top = (8 * (each < 0) for each in vector)  # of the superblock that stays in view
    assert_share(follows(units, vector)[top : top + 8, left : left + 8], 0.9)


@pytest.mark.parametrize(("reference", "speed"), OLDER_REFERENCES)
def test_the_search_follows_a_pan_back_to_an_older_reference(reference, speed):
    """Grain spoils every picture but that one and the last. The lower left stays in view."""
    surface, count, step = detail(), FRAMES_FOR_THREE_REFERENCES, np.array((5, -3))
    clean, rng = held_by(reference, count, speed), np.random.RandomState(0)
    lumas = [view(surface, *(number - clean) * step) for number in range(count)]
    for number in set(range(count - 1)) - {clean}:
        lumas[number] += rng.randint(-12, 13, (SIDE, SIDE))
    units = last_units(lumas, 10, speed=speed)
    assert_share(follows(units, (count - 1 - clean) * step, reference)[8:, :8], 0.9)


@pytest.mark.parametrize(("reference", "speed"), OLDER_REFERENCES)
def test_an_older_reference_is_taken_where_only_it_matches(reference, speed):
    """One superblock shows something new in each frame, and at last something old, moved."""
    count, vector, is_inside = FRAMES_FOR_THREE_REFERENCES, (2, -1), (X >= 64) & (Y >= 64)
    shown = [view(detail(1 + number)) for number in range(count - 1)]
    shown.append(view(detail(1 + held_by(reference, count, speed)), *vector))
    still = view(detail())
    units = last_units([np.where(is_inside, each, still) for each in shown], 10, speed=speed)
    assert_share(follows(units, vector, reference)[9:-1, 9:-1], 0.9)
    assert_share(follows(units, (0, 0))[:8], 1)


ROW, COLUMN = np.mgrid[:UNITS, :UNITS]
# The units of an object, and the fewest blocks that follow its outline.
OBJECTS = {
    "left halves": (COLUMN % 8 < 4, 8),
    "top halves": (ROW % 8 < 4, 8),
    "32x32": ((ROW // 4 == 1) & (COLUMN // 4 == 2), 7),
    "16x32": ((ROW // 4 == 1) & (COLUMN // 2 == 5), 8),
    "16x16": ((ROW // 2 == 5) & (COLUMN // 2 == 2), 10),
    "16x8": ((ROW == 5) & (COLUMN // 2 == 2), 11),
    "8x8": ((ROW == 10) & (COLUMN == 11), 13),
}


@pytest.mark.parametrize(
    ("name", "speed"),
    [(name, s) for name in OBJECTS for s in (5, 7, 9) if s < 9 or not name.endswith("x8")],
)
def test_partitions_follow_an_object_and_go_no_finer(name, speed):
    is_object, fewest_blocks = OBJECTS[name]
    own, others, is_inside = (-14, -7), (9, 2), is_object[Y // 8, X // 8]

    def change(picture):
        return np.where(is_inside, moved(picture, own), moved(picture, others))

    units = grid(second_frame(change, speed=speed))
    assert_share(follows(units, np.where(is_object[..., None], own, others)), 1)
    assert block_count(units) <= fewest_blocks + 1


@pytest.mark.parametrize("speed", SPEEDS)
def test_a_pan_is_whole_superblocks_that_inherit_one_vector(speed):
    vector = (7, -5)
    units = grid(second_frame(lambda picture: moved(picture, vector), speed=speed))
    assert_share(follows(units, vector) & (units["size"] == const.BLOCK_64X64), 1)
    modes = units["inter_mode"][::8, ::8].ravel().tolist()
    assert modes == [const.NEWMV, *[const.NEARESTMV] * 3]


@pytest.mark.parametrize("speed", SPEEDS)
def test_intra_is_taken_where_nothing_matches_and_nowhere_else(speed):
    surface, is_new = detail(), (X // 32 % 3 != 0) & (Y >= 64)
    second = np.where(is_new, 200 + (X + Y) // 8, view(surface, 4, 4))
    is_intra = last_units([view(surface), second], speed=speed)["reference"] == const.REF_INTRA
    assert_share(is_intra[is_new[::8, ::8]], 0.9)
    assert_share(~is_intra[~is_new[::8, ::8]], 0.98)


# Each directional mode, and the (across, down) along which it copies.
DIRECTIONS = {
    "V_PRED": (0, 1),
    "H_PRED": (1, 0),
    "D45_PRED": (-1, 1),
    "D135_PRED": (1, 1),
    "D117_PRED": (1, 2),
    "D153_PRED": (2, 1),
    "D207_PRED": (2, -1),
    "D63_PRED": (-1, 2),
}


def stripes(mode, scale=1):
    across, down = DIRECTIONS[mode]
    distance = (X * down - Y * across) / np.hypot(across, down) / scale
    return np.round(128 + 50 * np.sin(distance / 2.3) + 30 * np.sin(distance / 1.4))


@pytest.mark.parametrize("mode", DIRECTIONS)
def test_intra_modes_follow_stripes(mode):
    units = last_units([stripes(mode)])[INNER]
    assert_share(units["y_modes"] == getattr(const, mode), 0.8)
    units = last_units([GREY], chroma=stripes(mode, 2))[INNER]
    assert_share(units["uv_mode"] == getattr(const, mode), 0.8)


@pytest.mark.parametrize("settings", [{"speed": 5}, {"speed": 9, "content": "screen"}], ids=str)
@pytest.mark.parametrize("mode", ["D135_PRED", "D63_PRED"])
def test_intra_modes_follow_stripes_in_an_inter_frame(mode, settings):
    units = last_units([view(detail()), stripes(mode)], **settings)[INNER]
    is_intra = units["reference"] == const.REF_INTRA
    assert_share(is_intra & (units["y_modes"][..., 0] == getattr(const, mode)), 0.7)


def with_residual(residual, quantizer=20, speed=7):
    return second_frame(lambda picture: picture + residual, quantizer, speed)


def patches(side, spacing, seed=0):
    """Squares that each hold a few of their own transform's waves, and nothing between them."""
    rng, wave = np.random.RandomState(seed), np.pi * (np.arange(side) + 0.5) / side
    residual = np.zeros((SIDE, SIDE))
    for top, left in np.mgrid[:SIDE:spacing, :SIDE:spacing].reshape(2, -1).T:
        down, across = (np.cos(k * wave) for k in rng.randint(1, 3, 2))
        residual[top : top + side, left : left + side] = np.outer(down, across) * rng.choice(
            (-1, 1)
        )
    return residual


@pytest.mark.parametrize(
    ("tx_size", "speed"), [(size, speed) for size in range(4) for speed in (5, 7)] + [(2, 9)]
)
def test_the_transform_size_is_that_of_the_residual(tx_size, speed):
    side = 4 << tx_size
    residual = patches(side, min(2 * side, 32)) * (8 + 64 / side)
    units = grid(with_residual(residual, speed=speed))
    units = units[np.abs(residual).reshape(UNITS, 8, UNITS, 8).any(axis=(1, 3))]
    assert_share((units["tx_size"] == tx_size) & (units["skip"] == 0), 0.9)


@pytest.mark.parametrize("speed", [5, 7, 9])
def test_a_residual_that_is_not_worth_its_bits_is_dropped(speed):
    """Rounding alone would keep some of this grain's coefficients."""
    grain = np.random.RandomState(0).normal(0, 3, (SIDE, SIDE)).round()
    frame = with_residual(grain, speed=speed)
    assert LevelCosts(grain[:32, :32], frame.header.qindex).rounded(0.37).any()
    assert_share(frame.units["skip"] == 1, 0.9)


def even_bits(z_index):
    return sum((z_index >> 2 * bit & 1) << bit for bit in range(4))


@pytest.mark.parametrize(("quantizer", "strength"), [(8, 5), (14, 10), (20, 5), (35, 7)])
def test_levels_beat_plain_rounding(quantizer, strength):
    """By about half of what a slow search gains, over the best of four dead zones."""
    change = view(scenes.texture(9, 12)) - 128.0
    residual = np.round(change * strength / change.std())
    frame = with_residual(residual, quantizer)
    is_still = follows(grid(frame), (0, 0))
    totals, samples = np.zeros(6), 0
    for superblock, cell, _, levels in frame.placed_luma_levels():
        row, column = divmod(superblock, SIDE // 64)
        top, left = 64 * row + 4 * even_bits(cell >> 1), 64 * column + 4 * even_bits(cell)
        if is_still[top // 8, left // 8]:
            block = residual[top : top + len(levels), left : left + len(levels)]
            costs = LevelCosts(block, frame.header.qindex)
            plain = map(costs.rounded, (0.5, 0.4, 0.33, 0.25))
            totals += [costs.cost(each) for each in (levels, costs.searched(), *plain)]
            samples += levels.size
    chosen, searched, *plain = totals
    assert samples > SIDE * SIDE / 2
    assert min(plain) - chosen > 0.44 * (min(plain) - searched) > 0
