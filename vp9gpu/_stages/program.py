"""The encoder's OpenCL program, and the buffers that its kernels take."""

import functools
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from vp9gpu._opencl.runtime import Runtime
from vp9gpu._opencl.source import expand
from vp9gpu._stages.butterflies import transform_source
from vp9gpu._vp9.records import const, record_dtype
from vp9gpu._vp9.tables import declare, table

FILES = (
    *("shared/kernel_records.h", "prelude"),
    *("platform.h", "common.h", "bands.h", "cost.h"),
    *("inter_predict.h", "intra_predict.h", "tile.h", "transform.h"),
    *("levels.h", "tx_choice.h", "neighbours.h", "decide_parts.h"),
    *("decide_node.h", "wavefront.h", "edges.h", "edge_filter.h"),
    *("propose.cl", "search.cl", "intra_search.cl", "trial.cl"),
    *("decide.cl", "predict.cl", "reconstruct.cl", "settle.cl"),
    *("loop_filter.cl", "picture.cl"),
)
_TABLES = ("mode2txfm_map", "mv_ref_blocks", "mode_2_counter", "counter_to_context")


@functools.cache
def prelude() -> str:
    """The generated part of the source: tables and transforms."""
    taps = table("subpel_filters")[: const.FILTERS].astype(np.uint8).view("<u4")
    words = str(taps.tolist()).replace("[", "{").replace("]", "}")
    filters = f"__constant uint packed_filters[FILTERS][16][2] = {words};\n"
    return declare(_TABLES, "__constant") + filters + transform_source()


def main_program(runtime: Runtime) -> cl.Program:
    return runtime.program(expand(FILES, {"prelude": prelude()}))


@functools.cache
def scans() -> NDArray[np.void]:
    """The `Scans` record."""
    record = np.zeros((), record_dtype("Scans"))
    for index, kind in enumerate(("default", "row", "col")):
        start = 0
        for n in (4, 8, 16, 32):
            order = table(f"{kind if n < 32 else 'default'}_scan_{n}x{n}")
            bands = table("coefband_4x4" if n == 4 else "coefband_8x8plus")[: n * n]
            span = slice(start, start + n * n)
            record["position"][index, span] = bands << 10 | order // n << 5 | order % n
            record["index"][index, span] = np.argsort(order)
            start += n * n
    return record


def device_buffer(runtime: Runtime, contents: NDArray[Any]) -> cl.Buffer:
    flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
    return cl.Buffer(runtime.context, flags, hostbuf=contents)


def zeroed_buffer(runtime: Runtime, queue: cl.CommandQueue, nbytes: int) -> cl.Buffer:
    """Filling it also makes the driver allocate it now rather than in mid-stream."""
    buffer = cl.Buffer(runtime.context, cl.mem_flags.READ_WRITE, nbytes)
    clear(queue, buffer)
    return buffer


def clear(queue: cl.CommandQueue, buffer: cl.Buffer) -> None:
    cl.enqueue_fill_buffer(queue, buffer, np.zeros(1, np.uint8), 0, buffer.size)
