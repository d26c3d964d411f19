"""The code around vendors' instructions, with plain C in each instruction's place."""

import numpy as np
import pyopencl as cl
import pytest

from vp9gpu import Config
from vp9gpu._opencl.runtime import device_buffer, runtime_for
from vp9gpu._stages.program import cubic_filter, program_source
from vp9gpu._vp9.pixel_format import PixelFormat
from vp9gpu._vp9.records import const
from vp9gpu._vp9.tables import table

PATHS = {
    "portable": (),
    "cpu": ("CPU_COMPILER",),
    "gfx803": ("HAS_AMD_SAD", "HAS_FAST_SHORTS"),
    "gfx1030": ("HAS_AMD_SAD", "HAS_AMD_DOT"),
    "gfx1100": ("HAS_AMD_SAD", "HAS_AMD_DOT", "HAS_AMD_MIXED_DOT"),
    "khronos": ("INTEGER_DOT_PRODUCT",),
    "intel": ("INTEGER_DOT_PRODUCT", "LOADS_WORDS", "HAS_BYTE_OPERANDS"),
}
INSTRUCTIONS = """
#undef CPU_COMPILER
#undef CPU_X86
#undef NVIDIA_SM
#undef AMD_GPU
#undef INTEL_GPU
#undef INTEGER_DOT_PRODUCT
static int4 lanes(uint word, bool is_signed)
{
    return is_signed ? convert_int4(as_char4(word)) : convert_int4(as_uchar4(word));
}
static int total(int4 v) { return v.x + v.y + v.z + v.w; }
#define DOT(sa, a, sb, b) total(lanes(a, sa) * lanes(b, sb))
#define __builtin_amdgcn_sad_u8(a, b, sum) (sum + total(as_int4(abs(lanes(a, 0) - lanes(b, 0)))))
#define __builtin_amdgcn_udot4(a, b, sum, clamp) (sum + DOT(0, a, 0, b))
#define __builtin_amdgcn_sdot4(a, b, sum, clamp) (sum + DOT(1, a, 1, b))
#define __builtin_amdgcn_sudot4(sa, a, sb, b, sum, clamp) (sum + DOT(sa, a, sb, b))
#define dot_4x8packed_uu_uint(a, b) DOT(0, a, 0, b)
#define dot_4x8packed_us_int(a, b) DOT(0, a, 1, b)
"""
FILTER_PROBE = """
__kernel void probe(const __global pixel *windows, const __global uint4 *taps,
                    __global Pixels8x8 *filtered)
{
    const int i = get_global_id(0);
    const __global pixel *window = windows + 256 * i;
    filtered[2 * i] = convolve_8x8(window, 16, taps[2 * i].lo, taps[2 * i].hi, FULL_FILTER);
    filtered[2 * i + 1] =
        convolve_8x8(window, 16, taps[2 * i + 1].lo, taps[2 * i + 1].hi, SHORT_FILTER);
}
"""
DIFFERENCE_PROBE = """
__kernel void probe(const __global uchar *windows, __global uint4 *sums)
{
    const int i = get_global_id(0);
    const __global uchar *window = windows + 256 * i;
    const Pixels8x8 a = load_8x8(window, 16), b = load_8x8(window + 8, 16);
    const bytes16 first = load16(window + 16, 0), skewed = load16(window + 16 + i % 8, 32);
    sums[i] = (uint4)(add_sad16((uint2)(1, 2), first, skewed), cell_pair_errors(&a, &b, 4));
}
"""
HADAMARD_PROBE = """
__kernel void probe(const __global Pixels8x8 *pairs, __global int8 *all, __global uint4 *lowest)
{
    const int i = get_global_id(0);
    const Pixels8x8 a = pairs[2 * i], b = pairs[2 * i + 1];
    int8 rows[8];
    uint4 low_rows[4];
    hadamard_8x8(rows, &a, &b);
    low_hadamard_8x8(low_rows, &a, &b);
    for (int y = 0; y < 8; y++) {
        all[8 * i + y] = rows[y];
        lowest[4 * i + y / 2] = low_rows[y / 2];
    }
}
"""
COUNT = 512


def probe(source, header, depth, macros, *arrays):
    """Runs a work-item for each of COUNT entries, and reads all the arrays back."""
    runtime = runtime_for(Config(width=1, height=1))
    defined = "".join(f"#define {name}\n" for name in macros)
    program = INSTRUCTIONS + defined + program_source((header,), PixelFormat(depth)) + source
    buffers, queue = [device_buffer(runtime, each) for each in arrays], runtime.queue()
    cl.Kernel(runtime.program(program), "probe")(queue, (COUNT,), (1,), *buffers)
    for array, buffer in zip(arrays, buffers, strict=True):
        cl.enqueue_copy(queue, array, buffer)


def samples(depth, *shape):
    """Every other entry has only the two extremes."""
    values = np.random.default_rng(depth).integers(0, 2**depth, (COUNT, *shape))
    values[::2] = values[::2] % 2 * (2**depth - 1)
    return values.astype(np.uint8 if depth == 8 else np.uint16)


def filtered_rows(windows, taps, depth):
    """Transposed, so that a second call filters the columns."""
    runs = np.lib.stride_tricks.sliding_window_view(windows, 8, axis=2)[:, :, :8]
    return ((np.einsum("nyxk,nk->nxy", runs, taps) + 64) >> 7).clip(0, 2**depth - 1)


@pytest.mark.parametrize(
    ("depth", "macros"),
    [
        *((8, macros) for macros in PATHS.values()),
        (10, ()),
        (10, ("CPU_COMPILER",)),
        *((depth, ("HAS_DP2A", "DOT_OFFSET 0")) for depth in (10, 12)),
    ],
)
def test_filters_of_both_lengths_equal_numpys(depth, macros):
    rng = np.random.default_rng(0)
    kinds = table("subpel_filters")[:3].reshape(-1, 8), cubic_filter()
    taps = np.stack([each[rng.integers(len(each), size=(COUNT, 2))] for each in kinds], axis=1)
    windows = samples(depth, 16, 16)
    filtered = np.zeros((COUNT, 2, 8, 8), windows.dtype)
    probe(FILTER_PROBE, "dsp/convolve.h", depth, macros, windows, taps.astype(np.uint8), filtered)
    for kind in range(2):
        across = filtered_rows(windows.astype(int), taps[:, kind, 0], depth)
        assert np.array_equal(filtered[:, kind], filtered_rows(across, taps[:, kind, 1], depth))


def test_the_cubic_filter_follows_the_regular_one_up_to_half_of_the_highest_frequency():
    waves = np.exp(1j * np.outer(np.arange(8), np.linspace(0, np.pi / 2)))
    assert np.abs((cubic_filter() - table("subpel_filters")[0]) @ waves).max() < 0.06 * 128


@pytest.mark.parametrize("path", PATHS)
def test_differences_equal_numpys(path):
    windows, sums = samples(8, 16, 16), np.zeros((COUNT, 4), np.uint32)
    probe(DIFFERENCE_PROBE, "base/intrinsics.h", 8, PATHS[path], windows, sums)
    windows = windows.astype(int)
    skewed = [own.ravel()[48 + i % 8 :][:16] for i, own in enumerate(windows)]
    differences = abs(windows[:, 1] - skewed).reshape(-1, 2, 8).sum(axis=2)
    assert np.array_equal(sums[:, :2], differences + np.array([1, 2]))
    squares = (windows[:, 4:8, :8] - windows[:, 4:8, 8:]) ** 2
    assert np.array_equal(sums[:, 2:], squares.reshape(-1, 4, 2, 4).sum(axis=(1, 3)))


@pytest.mark.parametrize("depth", [8, 10, 12])
def test_hadamard_transforms_by_pairs_have_numpys_coefficients(depth):
    pairs = samples(depth, 2, 8, 8)
    pairs[0, 0], pairs[0, 1] = 2**depth - 1, 0
    pairs[1] = pairs[0, ::-1]
    whole, lowest = np.zeros((COUNT, 64), np.int32), np.zeros((COUNT, 16), np.int32)
    probe(HADAMARD_PROBE, "dsp/distortion.h", depth, (), pairs, whole, lowest)
    kept = pairs.astype(int) >> max(depth - const.MODEL_DEPTH, 0)
    signs = (-1) ** np.bitwise_count(np.arange(8)[:, None] & np.arange(8)).astype(int)
    expected = signs @ (kept[:, 0] - kept[:, 1]) @ signs
    for found, own in ((whole, expected), (lowest, expected[:, ::2, ::2])):
        assert np.array_equal(found[:, 0], own[:, 0, 0])
        assert np.array_equal(np.sort(found), np.sort(own.reshape(COUNT, -1)))
