"""The encoder's OpenCL program, and the tables that its kernels take."""

import functools
from collections.abc import Mapping

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from vp9gpu._opencl.runtime import Runtime
from vp9gpu._opencl.source import expand
from vp9gpu._stages.butterflies import transforms_header
from vp9gpu._vp9.pixel_format import PixelFormat
from vp9gpu._vp9.records import const, record_dtype
from vp9gpu._vp9.superblock import superblock_counts
from vp9gpu._vp9.tables import declare, table

FILES = (
    "lookahead/propose.cl",
    *("analyse/search.cl", "analyse/intra_search.cl", "analyse/trial.cl"),
    *("analyse/trial_closed_loop.cl", "analyse/decide.cl"),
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
)
_TABLES = ("mode2txfm_map", "mv_ref_blocks", "mode_2_counter", "counter_to_context")


def _tables_header() -> str:
    taps = table("subpel_filters")[: const.FILTERS].astype(np.uint8).view("<u4")
    words = str(taps.tolist()).replace("[", "{").replace("]", "}")
    return (
        '#pragma once\n#include "shared/bitstream_records.h"\n'
        + declare(_TABLES, "__constant")
        + f"__constant uint packed_filters[FILTERS][16][2] = {words};\n"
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
