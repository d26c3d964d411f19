"""The code around AMD's and Intel's instructions, with plain C in each instruction's place."""

import numpy as np
import pyopencl as cl
import pytest

from vp9gpu import Config
from vp9gpu._opencl.runtime import device_buffer, runtime_for
from vp9gpu._stages.program import program_source
from vp9gpu._vp9.pixel_format import PixelFormat
from vp9gpu._vp9.tables import table

PATHS = {
    "portable": (),
    "gfx803": ("HAS_AMD_SAD",),
    "gfx1030": ("HAS_AMD_SAD", "HAS_AMD_DOT"),
    "gfx1100": ("HAS_AMD_SAD", "HAS_AMD_DOT", "HAS_AMD_MIXED_DOT"),
    "intel": ("INTEGER_DOT_PRODUCT",),
}
INSTRUCTIONS = """
#undef CPU_X86
#undef NVIDIA_SM
#undef AMD_GPU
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
PROBE = """
__kernel void probe(const __global uchar *windows, const __global uint4 *taps,
                    __global Pixels8x8 *filtered, __global uint4 *sums)
{
    const int i = get_global_id(0);
    const __global uchar *window = windows + 256 * i;
    const Pixels8x8 a = load_8x8(window, 16), b = load_8x8(window + 8, 16);
    filtered[i] = convolve_8x8(window, 16, taps[i].lo, taps[i].hi);
    sums[i] = (uint4)(add_sad16((uint2)(1, 2), load16(window), load16(window + 16)),
                      cell_pair_errors(&a, &b, 4));
}
"""


def filtered_rows(samples, taps, most=255):
    """Transposed, so that a second call filters the columns."""
    runs = np.lib.stride_tricks.sliding_window_view(samples, 8, axis=2)[:, :, :8]
    return ((np.einsum("nyxk,nk->nxy", runs, taps) + 64) >> 7).clip(0, most)


@pytest.mark.parametrize("path", PATHS)
def test_filters_and_differences_equal_numpys(path):
    rng = np.random.default_rng(0)
    filters = table("subpel_filters")[:3].reshape(-1, 8).astype(int)
    taps = filters[rng.integers(len(filters), size=(512, 2))]
    windows = rng.integers(0, 256, (len(taps), 16, 16))
    windows[::2] = windows[::2] // 128 * 255
    filtered, sums = np.zeros((len(taps), 8, 8), np.uint8), np.zeros((len(taps), 4), np.uint32)

    runtime = runtime_for(Config(width=1, height=1))
    macros = "".join(f"#define {name}\n" for name in PATHS[path])
    source = INSTRUCTIONS + macros + program_source(("base/intrinsics.h",), PixelFormat()) + PROBE
    arrays = windows.astype(np.uint8), taps.astype(np.uint8), filtered, sums
    buffers, queue = [device_buffer(runtime, each) for each in arrays], runtime.queue()
    cl.Kernel(runtime.program(source), "probe")(queue, (len(taps),), (1,), *buffers)
    for array, buffer in zip(arrays[2:], buffers[2:], strict=True):
        cl.enqueue_copy(queue, array, buffer)

    assert np.array_equal(filtered, filtered_rows(filtered_rows(windows, taps[:, 0]), taps[:, 1]))
    differences = abs(windows[:, 0] - windows[:, 1]).reshape(-1, 2, 8).sum(axis=2)
    assert np.array_equal(sums[:, :2], differences + np.array([1, 2]))
    squares = (windows[:, 4:8, :8] - windows[:, 4:8, 8:]) ** 2
    assert np.array_equal(sums[:, 2:], squares.reshape(-1, 4, 2, 4).sum(axis=(1, 3)))


DEEP_PROBE = """
__kernel void probe(const __global ushort *windows, const __global uint4 *taps,
                    __global Pixels8x8 *filtered)
{
    const int i = get_global_id(0);
    filtered[i] = convolve_8x8(windows + 256 * i, 16, taps[i].lo, taps[i].hi);
}
"""


@pytest.mark.parametrize("depth", [10, 12])
def test_the_filter_by_pairs_of_deep_samples_equals_numpys(depth):
    rng, most = np.random.default_rng(0), 2**depth - 1
    filters = table("subpel_filters")[:3].reshape(-1, 8).astype(int)
    taps = filters[rng.integers(len(filters), size=(512, 2))]
    windows = rng.integers(0, most + 1, (len(taps), 16, 16))
    windows[::2] = windows[::2] % 2 * most
    filtered = np.zeros((len(taps), 8, 8), np.uint16)

    runtime = runtime_for(Config(width=1, height=1))
    header = program_source(("base/intrinsics.h",), PixelFormat(depth))
    source = INSTRUCTIONS + "#define HAS_DP2A\n#define DOT_OFFSET 0\n" + header + DEEP_PROBE
    arrays = windows.astype(np.uint16), taps.astype(np.uint8), filtered
    buffers, queue = [device_buffer(runtime, each) for each in arrays], runtime.queue()
    cl.Kernel(runtime.program(source), "probe")(queue, (len(taps),), (1,), *buffers)
    cl.enqueue_copy(queue, filtered, buffers[2])

    across = filtered_rows(windows, taps[:, 0], most)
    assert np.array_equal(filtered, filtered_rows(across, taps[:, 1], most))
