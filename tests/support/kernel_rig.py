"""Runs one kernel at a time on NumPy arrays, between guard bytes."""

from pathlib import Path

import numpy as np
import pyopencl as cl

from vp9gpu import Config
from vp9gpu._opencl.arena import aligned
from vp9gpu._opencl.runtime import device_buffer, runtime_for
from vp9gpu._stages.program import FILES, program_source
from vp9gpu._vp9.geometry import Geometry
from vp9gpu._vp9.records import const, record_dtype
from vp9gpu._vp9.tables import table

GUARD = 0xA5
MARGIN = 4096
PROBES = (str(Path(__file__).parent / "probes.cl"),)


class Rig:
    """A picture size, with the `FrameParams` record that kernels take first."""

    def __init__(self, width=64, height=64):
        self.geometry = geometry = Geometry(width, height)
        self.runtime = runtime_for(Config(width=width, height=height))
        self.queue = self.runtime.queue()
        self._jobs = np.zeros(1, record_dtype("FrameParams"))
        self.frame = self._jobs[0]
        self.frame["geometry"] = geometry.record()

    def run(self, name, groups, *arguments, **places):
        """Launches a kernel on `groups`, a count or a pair, and updates the arrays in place.

        `places` go into an arena, each by the field of the job or its workspace that points to it.
        A probe takes no arena.
        """
        if name.startswith("probe_"):
            self._launch(PROBES, name, groups, arguments)
            return
        spans, end = [], MARGIN
        for field, given in places.items():
            arrays, offsets = given if isinstance(given, list) else [given], []
            for data in map(_bytes_of, arrays):
                offsets.append(end)
                spans.append((slice(end, end + data.size), data))
                end += aligned(data.size) + MARGIN
            owner = self.frame if field in self.frame.dtype.names else self.frame["workspace"]
            owner[field] = offsets if arrays is given else offsets[0]
        arena = np.full(end, GUARD, np.uint8)
        for span, data in spans:
            arena[span] = data
        self._launch(FILES, name, groups, (arena, *arguments))
        for span, data in spans:
            data[:], arena[span] = arena[span], GUARD
        assert (arena == GUARD).all(), f"{name} wrote outside its places in the arena"

    def _launch(self, files, name, groups, arguments):
        source = program_source(files, self.geometry.pixel_format)
        kernel = cl.Kernel(self.runtime.program(source), name)
        required = cl.kernel_work_group_info.COMPILE_WORK_GROUP_SIZE
        size = kernel.get_work_group_info(required, self.queue.device)[0] or 64
        margin = max(self.runtime.alignment, MARGIN)
        values, copies = [], []
        for argument in (self._jobs, *arguments):
            if isinstance(argument, np.ndarray):
                data = _bytes_of(argument)
                padded = np.pad(data, margin, constant_values=GUARD)
                copies.append((data, padded, parent := device_buffer(self.runtime, padded)))
                values.append(parent.get_sub_region(margin, data.size))
            else:
                values.append(np.int32(argument))
        kernel.set_args(*values)
        across, layers = groups if isinstance(groups, tuple) else (groups, 1)
        cl.enqueue_nd_range_kernel(self.queue, kernel, (across * size, layers), (size, 1)).wait()
        for index, (data, padded, parent) in enumerate(copies):
            cl.enqueue_copy(self.queue, padded, parent)
            guards = np.append(padded[:margin], padded[-margin:])
            assert (guards == GUARD).all(), f"{name} wrote outside its buffer {index}"
            data[:] = padded[margin:-margin]

    def noise(self, rng):
        """A picture with noise in every byte, so that a stray read or write shows."""
        return rng.integers(0, 256, self.geometry.picture_bytes, np.uint8)

    def planes(self, picture, multiple, border=0):
        """Views of a picture's planes, with the luma size rounded up to a multiple."""
        geometry, views = self.geometry, []
        for plane, origin in enumerate(geometry.origins):
            top, left = divmod(origin, geometry.stride)
            height, width = (
                -(-size // multiple) * multiple + bool(plane) >> bool(plane)
                for size in (geometry.height, geometry.width)
            )
            rows = picture.reshape(-1, geometry.stride)[top - border : top + height + border]
            views.append(rows[:, left - border : left + width + border])
        return views

    def assert_picture(self, picture, expected, multiple, free_multiple, border=0):
        """All bytes must match, but for those between the two roundings of the picture's size."""
        matters = np.ones(picture.size, bool)
        for value, rounding in ((False, free_multiple), (True, multiple)):
            for view in self.planes(matters, rounding, border):
                view[:] = value
        pairs = zip(*(self.planes(p, multiple, border) for p in (picture, expected)), strict=True)
        for plane, pair in enumerate(pairs):
            np.testing.assert_array_equal(*pair, f"plane {plane}")
        np.testing.assert_array_equal(picture[matters], expected[matters], "outside the planes")

    def random_blocks(self, rng, split_chance):
        """A legal layout: the field of Blocks, and each block's view of it with its first unit."""
        geometry, places = self.geometry, []
        shape = (geometry.sbs_high * const.SB_UNITS, geometry.sbs_wide * const.SB_UNITS)
        field = np.zeros(shape, record_dtype("Block"))

        def divide(row, column, square, side):
            if row >= geometry.units_high or column >= geometry.units_wide:
                return
            half = side // 2
            cuts = (row + half >= geometry.units_high, column + half >= geometry.units_wide)
            partition = rng.integers(const.PARTITION_SPLIT) if half else const.PARTITION_NONE
            if half and (all(cuts) or rng.random() < split_chance):
                partition = const.PARTITION_SPLIT
            elif any(cuts) and half:
                partition = const.PARTITION_HORZ if cuts[0] else const.PARTITION_VERT
            size = table("subsize_lookup")[partition, square]
            high, wide = (table(f"num_8x8_blocks_{way}_lookup")[size] for way in ("high", "wide"))
            for top in range(row, min(row + side, geometry.units_high), high):
                for left in range(column, min(column + side, geometry.units_wide), wide):
                    if partition == const.PARTITION_SPLIT:
                        divide(top, left, size, half)
                    else:
                        block = field[top : top + high, left : left + wide]
                        _fill_block(rng, block, size)
                        places.append((block, top, left))

        for row, column in np.ndindex(geometry.sbs_high, geometry.sbs_wide):
            divide(row * const.SB_UNITS, column * const.SB_UNITS, const.BLOCK_64X64, const.SB_UNITS)
        return field, places


def _bytes_of(array):
    return array.view(np.uint8).reshape(-1, copy=False)


def _fill_block(rng, block, size):
    reference = const.REF_INTRA if rng.random() < 0.25 else rng.integers(1, const.REF_KINDS)
    if reference == const.REF_INTRA and size == const.BLOCK_8X8:
        size = rng.integers(const.BLOCK_8X8 + 1)
    largest = table("max_txsize_lookup")[size]
    block["size"], block["reference"] = size, reference
    block["tx_size"] = largest
    if reference != const.REF_INTRA:
        reach = rng.choice([1, 8, 200, 2000])
        vectors = (2 * rng.integers(1 - reach, reach, 4)).astype(np.int16).view(np.uint32)
        block["mv"] = vectors[0], vectors[1] if reference >= const.REF_LAST_ALTREF else 0
        block["filter"] = rng.integers(const.FILTERS)
    else:
        block["tx_size"] = rng.integers(largest + 1)
