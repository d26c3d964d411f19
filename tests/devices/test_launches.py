"""A series of launches, which the driver gets from C."""

import numpy as np
import pyopencl as cl
import pytest

from vp9gpu import Config, DeviceError
from vp9gpu._opencl.launches import Launcher, Series, StageClock, Variable
from vp9gpu._opencl.runtime import device_buffer, runtime_for

SOURCE = """
__kernel void append(__global int *numbers, int digit)
{
    if (get_global_id(0) == 5 && get_global_id(1) == 1)
        numbers[get_global_id(2)] = 10 * numbers[get_global_id(2)] + digit;
}
"""


def appending(digits, clock=None):
    """The series, and a function that reads the numbers of four jobs."""
    runtime, numbers = runtime_for(Config(width=1, height=1)), np.zeros(4, np.int32)
    queue, buffer = runtime.queue(clock is not None), device_buffer(runtime, numbers)
    launcher = Launcher(runtime.program(SOURCE), queue, clock)

    def read():
        cl.enqueue_copy(queue, numbers, buffer)
        return numbers.tolist()

    return Series([launcher.prepare("append", (3, 1), (2, 2), buffer, d) for d in digits]), read


@pytest.mark.parametrize("clock", [None, StageClock()], ids=["plain", "timed"])
def test_the_launches_go_in_order_for_any_number_of_jobs(clock):
    series, read = appending([1, 2, 3], clock)
    for jobs in (3, 1):
        series(jobs).wait()
    assert read() == [123123, 123, 123, 0]


def test_a_refused_launch_is_an_error_and_ends_the_series():
    series, read = appending([1, Variable(), 3])
    with pytest.raises(DeviceError, match="refused: INVALID_KERNEL_ARGS"):
        series(1)
    assert read() == [1, 0, 0, 0]
