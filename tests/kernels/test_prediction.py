"""The kernels that predict, and the border that they rely on, against the reference."""

import numpy as np
import pytest
import reference
from kernel_rig import Rig
from writer_meaning import PAIRS

from vp9gpu._vp9.records import const

BORDER = const.PICTURE_BORDER
SIZES = [(1, 1), (9, 7), (64, 64), (65, 49), (129, 131), (184, 120)]


def picture_for(rig, rng, is_extreme):
    """Black and white samples drive the filters past both ends of the range."""
    picture = rig.noise(rng)
    return picture // 128 * 255 if is_extreme else picture


def extend_borders(rig, picture):
    items = rig.geometry.height + 2 * BORDER * rig.geometry.stride // 16
    rig.run("extend_borders", (items // 64 + 1, const.PLANES), target=picture)


@pytest.mark.parametrize(("width", "height"), [*SIZES, (8191, 2), (2, 1000)])
def test_border_extension(width, height):
    rig = Rig(width, height)
    picture = rig.noise(np.random.default_rng(width))
    expected = picture.copy()
    for plane, padded in zip(rig.planes(picture, 1), rig.planes(expected, 1, BORDER), strict=True):
        padded[:] = np.pad(plane, BORDER, "edge")
    extend_borders(rig, picture)
    rig.assert_picture(picture, expected, 1, const.SB_SIZE, BORDER)


@pytest.mark.parametrize("is_extreme", [False, True])
@pytest.mark.parametrize(("width", "height"), SIZES)
def test_inter_prediction(width, height, is_extreme):
    rig, rng = Rig(width, height), np.random.default_rng([width, is_extreme])
    references = [picture_for(rig, rng, is_extreme) for _ in range(const.REFERENCES)]
    field, _ = rig.random_blocks(rng, 0.75)
    picture = rig.noise(rng)
    expected = picture.copy()
    for plane, target in enumerate(rig.planes(expected, const.UNIT_SIZE)):
        side = 4 if plane else 8
        sources = [rig.planes(each, 1)[plane] for each in references]
        for row, column in np.ndindex(rig.geometry.units_high, rig.geometry.units_wide):
            block, x, y = field[row, column], column * side, row * side
            if (kind := block["reference"]) == const.REF_INTRA:
                continue
            vectors = block["mv"].view(np.int16).reshape(2, 2)[:, ::-1].astype(int) * side // 4
            halves = [
                reference.predict_inter(sources[name - 1], x, y, side, vector, block["filter"])
                for name, vector in zip(PAIRS.get(kind, [kind]), vectors, strict=False)
            ]
            target[y : y + side, x : x + side] = (halves[0] + halves[-1] + 1) >> 1
    for each in references:
        extend_borders(rig, each)
    rig.run("predict", rig.geometry.sbs, references=references, blocks=field, target=picture)
    rig.assert_picture(picture, expected, const.UNIT_SIZE, const.SB_SIZE)


def intra_places(rig, rng, plane, n):
    """Transform blocks on every edge of the grid and the tiles, and some inside."""
    rows, columns = rig.planes(rig.noise(rng), const.UNIT_SIZE)[plane].shape
    across, down = range(0, columns, n), range(0, rows, n)
    lefts = {*across[:2], *across[-2:], rng.choice(across), tile_start(rig, plane)}
    return [(x, y, n, plane) for x in sorted(lefts) for y in {*down[:2], down[-1]}]


def tile_start(rig, plane):
    """Of the last of at most two tile columns."""
    return rig.geometry.log2_tile_columns * rig.geometry.sbs_wide // 2 * (32 if plane else 64)


@pytest.mark.parametrize("is_extreme", [False, True])
@pytest.mark.parametrize(("width", "height"), [(1, 1), (65, 49), (96, 128), (563, 83)])
def test_intra_prediction(width, height, is_extreme):
    rig, rng = Rig(width, height), np.random.default_rng(width)
    picture = picture_for(rig, rng, is_extreme)
    shapes = [(plane, n) for plane in (0, 1 + is_extreme) for n in (4, 8, 16, 32)]
    places = [place for shape in shapes for place in intra_places(rig, rng, *shape)]
    predictions = np.zeros((len(places), const.INTRA_MODES, 32, 32), np.uint8)
    rig.run("probe_intra", len(places), picture, np.array(places, np.int32), predictions)
    grids = rig.planes(picture, const.UNIT_SIZE)
    for (x, y, n, plane), by_mode in zip(places, predictions, strict=True):
        # The encoder uses 4x4 intra transforms only in 8x8 blocks.
        neighbours = (x not in (0, tile_start(rig, plane)), plane == 0 and n == 4 and x % 8 == 0)
        for mode, found in enumerate(by_mode):
            expected = reference.predict_intra(grids[plane], x, y, n, mode, *neighbours)
            assert np.array_equal(found[:n, :n], expected), f"{mode=} {x=} {y=} {n=} {plane=}"
