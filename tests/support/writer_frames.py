"""Random but legal input for the bitstream writer, made without the kernels."""

import contextlib
import ctypes
import mmap
from dataclasses import dataclass, field, replace

import numpy as np

from vp9gpu._native.writer import BitstreamWriter
from vp9gpu._vp9.frame_header import FrameHeader
from vp9gpu._vp9.geometry import Geometry
from vp9gpu._vp9.pixel_format import PixelFormat
from vp9gpu._vp9.quantizer import coded_steps
from vp9gpu._vp9.records import const, record_dtype
from vp9gpu._vp9.superblock import superblock_dtype
from vp9gpu._vp9.tables import table

UNITS_WIDE = table("num_8x8_blocks_wide_lookup").tolist()
UNITS_HIGH = table("num_8x8_blocks_high_lookup").tolist()
LARGEST_TX = table("max_txsize_lookup").tolist()
PROFILE_0 = PixelFormat()
# Keeps every stage of the inverse transforms far inside 16 bits, or 8 more than a sample has.
COEFFICIENT_BUDGET = 6000

KEY = FrameHeader(is_key=True, qindex=40, filter_level=0)
INTER = replace(KEY, is_key=False)
SEGMENTS = (40, 1, 90, 255, 20, 60, 130, 41)


@dataclass
class Transform:
    plane: int
    y: int  # in samples of its plane
    x: int
    tx_size: int
    levels: np.ndarray  # in scan order, up to the last nonzero one


@dataclass
class Block:
    row: int  # in units
    column: int
    size: int
    reference: int = const.REF_INTRA
    vectors: tuple = ()  # (row, column) for each reference
    filter: int = 0
    y_modes: tuple = (0, 0, 0, 0)
    uv_mode: int = 0
    tx_size: int = 0
    segment: int = 0
    transforms: list = field(default_factory=list)

    def record(self):
        packed = [row & 0xFFFF | (column & 0xFFFF) << 16 for row, column in self.vectors]
        skip = not any(len(transform.levels) for transform in self.transforms)
        values = {**vars(self), "mv": [*packed, 0, 0][:2], "skip": skip}
        dtype = record_dtype("Block")
        return np.array(tuple(values.get(name, 0) for name in dtype.names), dtype)


@dataclass(frozen=True)
class Style:
    """The odds that a random frame is drawn with."""

    split: float = 0.55
    intra: float = 0.15
    skip: float = 0.5
    empty_transform: float = 0.4
    mean_eob: float = 8
    new_vector: float = 0.3
    references: tuple = (1, 1, 2, 3, 4, 5)
    filters: tuple = (0, 0, 1, 2)
    stray_segment: float = 0.1  # of a block leaving the map that all frames share


@dataclass
class Frame:
    width: int
    height: int
    header: FrameHeader
    blocks: list
    pixel_format: PixelFormat = PROFILE_0

    def sub_frames(self, count=1):
        """The frame as the kernels would deliver it, in at most `count` sub-frames."""
        superblocks, levels = self._superblocks()
        sub_frames = []
        for rows in np.array_split(range(len(superblocks)), min(count, len(superblocks))):
            records, runs, total = superblocks[rows], [np.zeros(0, np.int16)], 0
            for (y, x), _ in np.ndenumerate(records["first_level"]):
                records["first_level"][y, x] = total
                for _, run in sorted(levels.get((rows[y], x), {}).items()):
                    runs.append(run)
                    total += len(run)
            data = records.tobytes() + np.concatenate(runs).astype(np.int16).tobytes()
            sub_frames.append((len(rows), np.frombuffer(data, np.uint8).copy()))
        return sub_frames

    def _superblocks(self):
        shape = (-(-self.height // 64), -(-self.width // 64))
        superblocks, levels = np.zeros(shape, superblock_dtype(self.pixel_format)), {}
        units = np.full((shape[0] * 8, shape[1] * 8, record_dtype("Block").itemsize), 0xA5, "u1")
        units = units.view(record_dtype("Block"))[..., 0]  # undefined outside the grid
        grid = units[: -(-self.height // 8), : -(-self.width // 8)]
        for block in self.blocks:
            high, wide = UNITS_HIGH[block.size], UNITS_WIDE[block.size]
            grid[block.row :, block.column :][:high, :wide] = block.record()
            place = (block.row // 8, block.column // 8)
            for transform in block.transforms:
                cell = cell_index(self.pixel_format, transform.plane, transform.y, transform.x)
                superblocks["eobs"][place][cell] = len(transform.levels)
                levels.setdefault(place, {})[cell] = transform.levels
        by_superblock = units.reshape(shape[0], 8, shape[1], 8).swapaxes(1, 2)
        superblocks["blocks"] = by_superblock.reshape(*shape, 64)
        return superblocks, levels


def z_order(row, column):
    return sum((column >> i & 1) << 2 * i | (row >> i & 1) << 2 * i + 1 for i in range(4))


def cell_index(pixel_format, plane, y, x):
    """In its superblock, of the cell that holds a sample of the picture."""
    high, wide = pixel_format.plane_shape(plane, 64, 64)
    y, x = y % high, x % wide
    first = const.SB_LUMA_CELLS + (plane - 1) * high * wide // 16 if plane else 0
    return first + 64 * (y // 32 * wide // 32 + x // 32) + z_order(y % 32 // 4, x % 32 // 4)


def plane_tx_size(pixel_format, plane, size, luma_tx_size):
    shape = pixel_format.plane_shape(plane, 8 * UNITS_WIDE[size], 8 * UNITS_HIGH[size])
    return min(int(luma_tx_size), min(shape).bit_length() - 3)


def is_codable(pixel_format, size):
    """Whether the format has the block's chroma among its own sizes."""
    shape = pixel_format.plane_shape(1, 8 * UNITS_WIDE[size], 8 * UNITS_HIGH[size])
    return max(shape) <= 2 * min(shape)


def steps(header, segment, bit_depth=8):
    """The DC and AC quantiser steps."""
    qindex = header.segment_qindex[segment] if header.segment_qindex else header.qindex
    return coded_steps(qindex, bit_depth)


def transforms_of(block, width, height, pixel_format=PROFILE_0):
    """The block's transform blocks, without levels, in coding order."""
    for plane in range(3):
        high, wide = pixel_format.plane_shape(plane, 8, 8)
        tx_size = plane_tx_size(pixel_format, plane, block.size, block.tx_size)
        bottom = min(block.row + UNITS_HIGH[block.size], -(-height // 8)) * high
        right = min(block.column + UNITS_WIDE[block.size], -(-width // 8)) * wide
        for y in range(block.row * high, bottom, 4 << tx_size):
            for x in range(block.column * wide, right, 4 << tx_size):
                yield Transform(plane, y, x, tx_size, np.zeros(0, np.int16))


class RandomFrames:
    """Draws frames of one size from a seed."""

    def __init__(self, width, height, seed, pixel_format=PROFILE_0):
        self.width, self.height, self.pixel_format = width, height, pixel_format
        self.rng = np.random.default_rng(seed)
        self.vectors = [(0, 0), (16, -32), (-16, 32), (2, 6), (-2, -6)]

    def draw(self, header, style=None):
        style = style or Style()
        blocks = [
            self._block(header, style, *place)
            for row in range(0, -(-self.height // 8), 8)
            for column in range(0, -(-self.width // 8), 8)
            for place in self._partition(style, row, column, 3)
        ]
        return Frame(self.width, self.height, header, blocks, self.pixel_format)

    def _pick(self, options):
        return options[self.rng.integers(len(options))]

    def _partition(self, style, row, column, level):
        if row * 8 >= self.height or column * 8 >= self.width:
            return
        square, half = const.BLOCK_8X8 + 3 * level, (1 << level) // 2
        has_lower, has_right = (row + half) * 8 < self.height, (column + half) * 8 < self.width
        shapes = [const.PARTITION_NONE] * (has_lower and has_right) * 2
        shapes += [const.PARTITION_HORZ] * has_right + [const.PARTITION_VERT] * has_lower
        sizes = table("subsize_lookup")[:, square]
        shapes = [shape for shape in shapes if is_codable(self.pixel_format, sizes[shape])]
        if level and (not shapes or self.rng.random() < style.split):
            for y, x in ((0, 0), (0, half), (half, 0), (half, half)):
                yield from self._partition(style, row + y, column + x, level - 1)
            return
        shape = self._pick(shapes) if level else const.PARTITION_NONE
        size = int(sizes[shape])
        yield row, column, size
        if shape == const.PARTITION_HORZ and has_lower:
            yield row + half, column, size
        if shape == const.PARTITION_VERT and has_right:
            yield row, column + half, size

    def _block(self, header, style, row, column, size):
        block = Block(row, column, size)
        if header.is_key or self.rng.random() < style.intra:
            self._make_intra(block)
        else:
            self._make_inter(block, header, style)
        if header.segment_qindex:
            is_stray = self.rng.random() < style.stray_segment
            segment = self.rng.integers(8) if is_stray else row // 8 + column // 8
            block.segment = int(segment) % len(header.segment_qindex)

        skip = self.rng.random() < style.skip
        if header.qindex:
            largest = LARGEST_TX[block.size]
            block.tx_size = largest if skip and block.reference else self._pick(range(largest + 1))
        block.transforms = list(transforms_of(block, self.width, self.height, self.pixel_format))
        if not skip:
            certain = self._pick(block.transforms)
            for transform in block.transforms:
                if transform is certain or self.rng.random() >= style.empty_transform:
                    step = max(steps(header, block.segment, self.pixel_format.bit_depth))
                    transform.levels = self._levels(style, transform.tx_size, step)
        return block

    def _make_intra(self, block):
        if block.size == const.BLOCK_8X8:
            block.size = self._pick(range(const.BLOCK_8X8 + 1))
        modes = self.rng.integers(const.INTRA_MODES, size=5).tolist()
        layouts = {const.BLOCK_4X4: 3, const.BLOCK_4X8: 1, const.BLOCK_8X4: 2}
        block.y_modes = tuple(modes[i & layouts.get(block.size, 0)] for i in range(4))
        block.uv_mode = modes[4]

    def _make_inter(self, block, header, style):
        allowed = [r for r in style.references if header.altref_sign_bias or r <= const.REF_ALTREF]
        block.reference = self._pick(allowed)
        block.filter = self._pick(style.filters)
        block.vectors = tuple(
            self._vector(style) for _ in range(1 + (block.reference > const.REF_ALTREF))
        )

    def _vector(self, style):
        if self.rng.random() >= style.new_vector:
            return self._pick(self.vectors)
        reach = 1 << self.rng.integers(1, 13, size=2)
        self.vectors[self.rng.integers(3, 5)] = vector = tuple(
            (2 * self.rng.integers(-reach, reach)).tolist()
        )
        return vector

    def _levels(self, style, tx_size, step):
        capacity = 16 << 2 * tx_size
        is_full = self.rng.random() < 0.01
        eob = capacity if is_full else min(self.rng.geometric(1 / style.mean_eob), capacity)
        gain = 1 << self.pixel_format.bit_depth - 8
        magnitudes = (self.rng.pareto(1.3, eob) * 1.2 * gain).astype(np.int64)
        budget = gain * COEFFICIENT_BUDGET // step - 1
        magnitudes[np.cumsum(magnitudes) > budget] = 0
        magnitudes[-1] = max(magnitudes[-1], 1)
        return (magnitudes * self.rng.choice((-1, 1), eob)).astype(np.int16)


def random_header(rng, is_key):
    error_resilient = rng.random() < 0.2
    return FrameHeader(
        is_key=is_key,
        qindex=int(rng.choice([1, 40, 40, 200])),
        filter_level=0,
        reference_slots=tuple(rng.integers(8, size=3).tolist()),
        refresh_mask=int(rng.integers(256)),
        altref_sign_bias=not error_resilient and rng.random() < 0.6,
        context=int(rng.integers(4)),
        error_resilient=error_resilient,
        frame_parallel=rng.random() < 0.2,
        segment_qindex=SEGMENTS[: rng.choice([0, 1, 3, 3, 3, 8])],
    )


def random_style(rng):
    return Style(
        split=rng.choice([0.1, 0.5, 0.8]),
        intra=rng.choice([0, 0.15, 0.6]),
        skip=rng.choice([0.2, 0.6, 0.95]),
        references=[(1,), (4, 5, 5, 5, 2), (1, 1, 2, 3, 4, 5)][rng.integers(3)],
        filters=[(0,), (1,), (2,), (0, 1, 2), (0, 2, 2, 2)][rng.integers(5)],
        stray_segment=rng.choice([0, 0.05, 1]),
    )


def random_stream(width, height, count, seed, pixel_format=PROFILE_0):
    source = RandomFrames(width, height, seed, pixel_format)
    rng = source.rng
    return [
        source.draw(random_header(rng, is_key=i == 0 or rng.random() < 0.08), random_style(rng))
        for i in range(count)
    ]


def with_headers(frames, **changes):
    return [replace(frame, header=replace(frame.header, **changes)) for frame in frames]


def write(frames, *, log2_tile_columns=0, threads=2, depth=3, sub_frames=Frame.sub_frames):
    """The frames' packets, with as many in flight as `depth` allows."""
    geometry = Geometry(
        frames[0].width, frames[0].height, log2_tile_columns, frames[0].pixel_format
    )
    writer = BitstreamWriter(geometry, threads, depth)
    packets = []
    for submitted, frame in enumerate(frames):
        if submitted >= depth:
            packets.append(writer.collect())
        writer.submit(frame.header, sub_frames(frame))
    packets += [writer.collect() for _ in range(len(frames) - len(packets))]
    writer.close()
    return packets


def opened(width, height, log2_tile_columns=0, threads=2, depth=1, prompt=True):
    geometry = Geometry(width, height, log2_tile_columns)
    return contextlib.closing(BitstreamWriter(geometry, threads, depth, prompt=prompt))


def measure(writer, header, sub_frames, rates=None):
    writer.submit(header, sub_frames, measure_only=True)
    return writer.collect(rates)


def between_guard_pages(data):
    """A copy in a mapping of its own, which ends within 4 bytes of a page that faults."""
    page = mmap.PAGESIZE
    inner = -(-data.nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, inner + 2 * page), np.uint8)
    for guard in (memory[:page], memory[-page:]):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(guard.ctypes.data), page, 0) == 0
    copy = memory[(page + inner - data.nbytes) & ~3 :][: data.nbytes]
    copy[:] = data
    return copy
