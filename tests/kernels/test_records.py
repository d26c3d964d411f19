"""The shared records and tables are the same in Python, C and OpenCL."""

import re

import numpy as np
import pyopencl as cl
import pytest
from vp9gpu._native._bitstream import ffi, lib

from vp9gpu._config import Config
from vp9gpu._opencl.runtime import runtime_for
from vp9gpu._opencl.source import expand, read
from vp9gpu._vp9.records import HEADERS, const, record_dtype
from vp9gpu._vp9.tables import declare, table, table_names

STRUCTS = re.findall(r"\} (\w+);", "".join(map(read, HEADERS)))


def evaluate_on_device(expressions, prelude=""):
    runtime = runtime_for(Config(width=64, height=64))
    stores = "".join(f"out[{i}] = {expression};\n" for i, expression in enumerate(expressions))
    source = f"{prelude}__kernel void evaluate(__global long *out) {{\n{stores}}}\n"
    queue, values = runtime.queue(), np.zeros(len(expressions), np.int64)
    out = cl.Buffer(runtime.context, cl.mem_flags.WRITE_ONLY, values.nbytes)
    cl.Kernel(runtime.program(expand(HEADERS, {}) + source), "evaluate")(queue, (1,), None, out)
    cl.enqueue_copy(queue, values, out)
    return dict(zip(expressions, values.tolist(), strict=True))


@pytest.mark.parametrize("name", ["Block", "Superblock", "Rates"])
def test_c_lays_out_records_as_python_does(name):
    dtype = record_dtype(name)
    assert ffi.sizeof(name) == dtype.itemsize
    in_c = {field: (at.offset, ffi.sizeof(at.type)) for field, at in ffi.typeof(name).fields}
    assert in_c == {field: (at, kind.itemsize) for field, (kind, at) in dtype.fields.items()}


def test_c_has_the_constants_of_python():
    shared = vars(const).keys() & set(dir(lib))
    assert {"MAX_SB_CELLS", "REF_GOLDEN_ALTREF", "MV_RATE_SPAN"} <= shared
    assert all(getattr(lib, name) == getattr(const, name) for name in shared)


def test_opencl_lays_out_records_as_python_does():
    assert {"Block", "Superblock", "Rates", "Geometry"} <= set(STRUCTS)
    expected = dict(vars(const))
    for name in STRUCTS:
        expected[f"sizeof({name})"] = record_dtype(name).itemsize
        for field, (kind, offset) in record_dtype(name).fields.items():
            member = f"((__global {name} *)out)->{field}"
            expected[f"sizeof({member})"] = kind.itemsize
            expected[f"(__global char *)&{member} - (__global char *)out"] = offset
    assert evaluate_on_device(list(expected)) == expected


def test_opencl_reads_the_extremes_of_every_table():
    expected = {}
    for name in table_names():
        values = table(name)
        for flat in (values.argmin(), values.argmax()):
            index = np.unravel_index(flat, values.shape)
            expected[name + "".join(f"[{i}]" for i in index)] = values[index]
    assert evaluate_on_device(list(expected), declare(table_names(), "__constant")) == expected


def test_tables_take_the_smallest_type():
    lines = declare(["energy_class", "subpel_filters", "mv_ref_blocks", "ac_qlookup"], "const")
    assert re.findall(r"const (\w+)", lines) == ["uint8_t", "int16_t", "int8_t", "uint16_t"]


def test_an_unknown_constant_is_named():
    with pytest.raises(AttributeError, match="BLOCK_128X128"):
        _ = const.BLOCK_128X128
