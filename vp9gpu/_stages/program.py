"""The encoder's OpenCL program, and the tables that its kernels take."""

import functools
from collections.abc import Mapping, Sequence

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from vp9gpu._control.exact import log2
from vp9gpu._opencl.runtime import Runtime
from vp9gpu._opencl.source import expand
from vp9gpu._stages.butterflies import transforms_header
from vp9gpu._vp9.pixel_format import PixelFormat
from vp9gpu._vp9.records import const, record_dtype
from vp9gpu._vp9.superblock import superblock_counts
from vp9gpu._vp9.tables import declare, definition, table

FILES = (
    "lookahead/propose.cl",
    *("analyse/search.cl", "analyse/intra_search.cl", "analyse/trial.cl", "analyse/decide.cl"),
    *("encode/predict.cl", "encode/reconstruct.cl", "encode/settle.cl", "encode/pack.cl"),
    *(
        "filter/filter_level.cl",
        "filter/loop_filter.cl",
        "filter/borders.cl",
        "filter/squared_error.cl",
    ),
)
LOOKAHEAD_FILES = (
    *("lookahead/exhaustive.cl", "lookahead/refine.cl", "lookahead/costs.cl"),
    *("lookahead/propagate.cl", "lookahead/temporal_filter.cl"),
    *("analyse/decide_intra.cl", "analyse/trial_finalists.cl"),
)
_TABLES = ("mode2txfm_map", "mv_ref_blocks", "mode_2_counter", "counter_to_context")


def cubic_filter() -> NDArray[np.int64]:
    """Keys's with a slope of -3/4, as eight taps for each sixteenth of a sample."""
    t = np.arange(16) / 16
    taps = np.zeros((len(t), 8), np.int64)
    taps[:, 2], taps[:, 5] = np.rint(-96 * t * (1 - t) * [1 - t, t])
    taps[:, 4] = np.rint(t * (96 + t * (192 - 160 * t)))
    taps[:, 3] = 128 - taps.sum(axis=1)
    return taps


def _mode_rates(probabilities: Sequence[int], node: int = 0, bits: float = 0) -> dict[int, int]:
    """By intra mode, from a node of their tree on."""
    rates: dict[int, int] = {}
    shares = probabilities[node], 256 - probabilities[node]
    for share, child in zip(shares, table("intra_mode_tree")[node].tolist(), strict=True):
        own = bits - log2(share / 256)
        if child > 0:
            rates |= _mode_rates(probabilities, child // 2, own)
        else:
            rates[-child] = round(const.RATE_ONE_BIT * own)
    return rates


def _key_mode_rates() -> NDArray[np.int64]:
    """[mode above][mode to the left][mode]. A key frame's probabilities for them never change."""
    by_mode = [list(map(_mode_rates, row)) for row in table("kf_y_mode_probs").tolist()]
    return np.array([[[own[mode] for mode in sorted(own)] for own in row] for row in by_mode])


def _tables_header() -> str:
    filters = [*table("subpel_filters")[: const.FILTERS], cubic_filter()]
    taps = np.array(filters).astype(np.uint8).view("<u4")
    return (
        '#pragma once\n#include "shared/bitstream_records.h"\n'
        + declare(_TABLES, "__constant")
        + definition("packed_filters", taps, "__constant")
        + definition("key_mode_rates", _key_mode_rates(), "__constant")
    )


def _pixel_format_header(pixel_format: PixelFormat) -> str:
    values = {
        "bit_depth": pixel_format.bit_depth,
        "ss_x": pixel_format.subsampling_x,
        "ss_y": pixel_format.subsampling_y,
        **superblock_counts(pixel_format)._asdict(),
    }
    lines = [f"#define {name.upper()} {value}\n" for name, value in values.items()]
    return "".join(["#pragma once\n", *lines])


@functools.cache
def generated_headers(pixel_format: PixelFormat) -> Mapping[str, str]:
    """The text of each header that `cl/` includes and does not hold."""
    return {
        "generated/pixel_format.h": _pixel_format_header(pixel_format),
        "generated/tables.h": _tables_header(),
        "generated/transforms.h": transforms_header(),
    }


@functools.cache
def program_source(files: tuple[str, ...], pixel_format: PixelFormat) -> str:
    """The files of `cl/` and all that they include, as one text."""
    return expand(files, generated_headers(pixel_format))


def main_program(runtime: Runtime, pixel_format: PixelFormat) -> cl.Program:
    return runtime.program(program_source(FILES, pixel_format))


def lookahead_program(runtime: Runtime, pixel_format: PixelFormat) -> cl.Program:
    """Live streams need not wait for its compilation."""
    return runtime.program(program_source(LOOKAHEAD_FILES, pixel_format))


@functools.cache
def scans() -> NDArray[np.void]:
    """The `Scans` record."""
    record = np.zeros((), record_dtype("Scans"))
    kinds = {const.DEFAULT_SCAN: "default", const.ROW_SCAN: "row", const.COLUMN_SCAN: "col"}
    for index, kind in kinds.items():
        start = 0
        for n in (4, 8, 16, 32):
            order = table(f"{kind if n < 32 else 'default'}_scan_{n}x{n}")
            bands = table("coefband_4x4" if n == 4 else "coefband_8x8plus")[: n * n]
            span = slice(start, start + n * n)
            places = order // n << const.SCAN_ROW_SHIFT | order % n
            record["position"][index, span] = bands << const.SCAN_BAND_SHIFT | places
            record["index"][index, span] = np.argsort(order)
            start += n * n
    return record
