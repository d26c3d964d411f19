"""Settling and all schedules of the loop filter, against the reference in raster order."""

import numpy as np
import pytest
import scenes
from kernel_rig import Rig
from reference import LoopFilter
from writer_frames import PROFILE_0, cell_index

from vp9gpu._stages.schedules import Coverage, filter_steps
from vp9gpu._vp9.records import const, record_dtype

TASKS = 2


def blocky_picture(rig, rng):
    """Steps between 8x8s, on patches from flat to rough and from black to white."""
    picture = rig.noise(rng)
    for plane in rig.planes(picture, const.SB_SIZE):
        y, x = np.indices(plane.shape)
        base = rng.choice([2, 90, 110, 150, 253], plane.shape)[y // 43, x // 43]
        steps = rng.integers(-6, 7, plane.shape)[y // 8, x // 8]
        roughness = rng.choice([1, 2, 2, 2, 3, 6, 40], plane.shape)[y // 21, x // 21]
        plane[:] = np.clip(base + steps + rng.integers(0, roughness), 0, 255)
    return picture


def settled_layout(rig, rng, split_chance, skip_chance):
    """Random blocks with levels in one random plane or none; the grid's units and their edges."""
    geometry = rig.geometry
    field, places = rig.random_blocks(rng, split_chance)
    analyses = np.zeros(geometry.sbs, record_dtype("Analysis"))
    costs = analyses["residuals"]
    costs["luma"] = rng.integers(0, 1 << 16, costs["luma"].shape)
    costs["dropped"] = 1 << 24
    rig.frame["tools"]["tx_depth"] = const.TX_SIZES - 1
    expected_skips = []
    for _, row, column in places:
        expected_skips.append(is_skipped := rng.random() < skip_chance)
        sb = row // 8 * geometry.sbs_wide + column // 8
        plane = rng.integers(const.PLANES)
        corner = PROFILE_0.plane_shape(plane, 8 * column, 8 * row)
        analyses["eobs"][sb, cell_index(PROFILE_0, plane, *corner)] = not is_skipped
    edges = np.zeros((geometry.sbs, geometry.per_superblock.sb_edges_8x8, 2), np.uint8)
    rig.run("settle", geometry.sbs, analyses=analyses, blocks=field, edges=edges)
    for (block, row, column), is_skipped in zip(places, expected_skips, strict=True):
        inside = block[: geometry.units_high - row, : geometry.units_wide - column]
        assert (inside["skip"] == is_skipped).all()
        assert (inside["tx_size"] == inside["tx_size"][0, 0]).all()
    np.testing.assert_array_equal(analyses["level_count"], analyses["eobs"].sum(axis=1))
    return field[: geometry.units_high, : geometry.units_wide], edges


def filtered_every_way(rig, edges, unfiltered):
    tasks = rig.geometry.sbs * TASKS
    progress = np.full(const.PROGRESS_WORDS * tasks, 0xFFFF, np.uint32)
    for rounds in (0, 1, 2, 3, 4, 7):  # Each leaves the steps a task at another pass.
        places = {"edges": edges, "target": unfiltered.copy(), "filter_progress": progress}
        for index in range(rounds):
            rig.run("loop_filter_round", tasks, index, **places)
        for step, first_row, rows in filter_steps(Coverage.of(rig.geometry)):
            rig.run("loop_filter_step", (rows, TASKS), step, first_row, rounds, **places)
        yield places["target"]

    tickets, progress = np.zeros(1, np.uint32), np.zeros(tasks, np.uint32)
    for serial in (1, 2):  # the second launch meets what the first left behind
        rig.frame["serial"], picture = serial, unfiltered.copy()
        waits = {"tickets": tickets, "filter_progress": progress}
        rig.run("loop_filter", progress.size, edges=edges, target=picture, **waits)
        yield picture


def assert_filters(width, height, seed, level, split_chance, skip_chance):
    """Returns the widths of the filters that had an effect."""
    rig, rng = Rig(width, height), np.random.default_rng([width, seed, level])
    rig.frame["filter_level"], rig.frame["sharpness"] = level, seed % 8
    units, edges = settled_layout(rig, rng, split_chance, skip_chance)
    unfiltered = blocky_picture(rig, rng)
    expected, model = unfiltered.copy(), LoopFilter(units, level, seed % 8)
    for index, plane in enumerate(rig.planes(expected, const.SB_SIZE)):
        model.apply(plane, int(index > 0))
    for picture in filtered_every_way(rig, edges, unfiltered):
        rig.assert_picture(picture, expected, const.UNIT_SIZE, const.SB_SIZE)
    return model.widths


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(("width", "height"), [(8, 8), (24, 40), (65, 49), (88, 72)])
def test_small_and_odd_grids_at_every_sharpness(width, height, seed):
    for level in (1 + seed, 15 + seed, 31 + seed, 63 - seed):
        assert_filters(width, height, seed, level, split_chance=0.5, skip_chance=0.3)


@pytest.mark.parametrize(
    ("seed", "split_chance", "skip_chance"),
    [(0, 0.2, 0), (1, 0.3, 0.9), (2, 0.6, 0.5), (8, 0.5, 0.7), (16, 0.95, 0.1), (24, 0.8, 0.8)],
)
def test_wavefronts_over_sparse_and_dense_edges(seed, split_chance, skip_chance):
    assert assert_filters(264, 200, seed, 63 - 2 * seed, split_chance, skip_chance) >= {4, 8}


@pytest.mark.parametrize(("split_chance", "rounds"), [(0, 5), (0.95, 18)])
def test_rounds_alone_finish_a_frame_and_sooner_with_large_blocks(split_chance, rounds):
    rig, rng = Rig(320, 256), np.random.default_rng(0)
    rig.frame["filter_level"], tasks = 30, rig.geometry.sbs * TASKS
    edges = settled_layout(rig, rng, split_chance, not split_chance)[1]
    picture, progress = blocky_picture(rig, rng), np.zeros(const.PROGRESS_WORDS * tasks, np.uint32)
    expected, is_finished = next(filtered_every_way(rig, edges, picture)), []
    for index in range(rounds):
        places = {"edges": edges, "target": picture, "filter_progress": progress}
        rig.run("loop_filter_round", tasks, index, **places)
        is_finished.append((picture == expected).all())
    assert is_finished[-1]
    assert is_finished[4] == (not split_chance)


def test_a_frame_at_level_0_is_left_alone():
    """It may share the filter's launch with frames at other levels."""
    rig, rng = Rig(88, 72), np.random.default_rng(0)
    edges, unfiltered = settled_layout(rig, rng, 0.5, 0.3)[1], blocky_picture(rig, rng)
    for level in (0, 1):
        rig.frame["filter_level"] = level
        for picture in filtered_every_way(rig, edges, unfiltered):
            assert (picture != unfiltered).any() == bool(level)


@pytest.mark.parametrize(("step", "sharpness"), [(0, 0), (3, 0), (8, 4), (14, 0)])
def test_the_searched_level_is_about_the_best(step, sharpness):
    """For a picture that differs from its source by up to `step` in each 8x8."""
    rig, rng = Rig(136, 120), np.random.default_rng(step)
    edges, source = settled_layout(rig, rng, 0.7, 0)[1], rig.noise(rng)
    unfiltered = source.copy()
    pairs = zip(*(rig.planes(each, const.SB_SIZE) for each in (source, unfiltered)), strict=True)
    for seed, (wanted, plane) in enumerate(pairs):
        y, x = np.indices(plane.shape)
        wanted[:] = 32 + scenes.texture(seed)[y, x] * 3 // 4
        plane[:] = wanted + rng.integers(-step, step + 1, plane.shape)[y // 8, x // 8]
    rig.frame["sharpness"] = sharpness

    def error(level):
        rig.frame["filter_level"] = level
        return ((next(filtered_every_way(rig, edges, unfiltered)).astype(int) - source) ** 2).sum()

    search = np.zeros(1, record_dtype("FilterSearch"))
    pictures = {"source": source, "target": unfiltered}
    rig.run("try_filter_levels", rig.geometry.sbs, edges=edges, filter_search=search, **pictures)
    rig.run("choose_filter_level", 1, filter_search=search)
    assert not search["changes"].any(), "the next frame starts from nothing"
    assert error(search["level"][0]) <= 1.02 * min(map(error, range(0, const.FILTER_LEVELS, 4)))


def test_all_three_filters_are_reached():
    assert assert_filters(128, 128, 0, 16, split_chance=0.4, skip_chance=0.3) == {4, 8, 16}
