"""Queues that keep their commands, which the driver then gets from C, and launches on them."""

import numpy as np
import pyopencl as cl
import pytest

from vp9gpu import Config, DeviceError
from vp9gpu._native.commands import Mapping
from vp9gpu._opencl.fence import Fence
from vp9gpu._opencl.launches import Launcher, Series, StageClock, Variable
from vp9gpu._opencl.queues import CommandQueue, Event, flush_together
from vp9gpu._opencl.runtime import device_buffer, runtime_for

SOURCE = """
__kernel void append(__global int *numbers, int digit)
{
    if (get_global_id(0) == 5 && get_global_id(1) == 1)
        numbers[get_global_id(2)] = 10 * numbers[get_global_id(2)] + digit;
}
"""
COMPLETE = cl.command_execution_status.COMPLETE


class Numbers:
    """Four on the device, to which launches append digits."""

    def __init__(self, clock=None):
        self.runtime = runtime = runtime_for(Config(width=1, height=1))
        self.queue = CommandQueue(runtime.queue(clock is not None))
        self.buffer = device_buffer(runtime, np.zeros(4, np.int32))
        self._launcher = Launcher(runtime.program(SOURCE), self.queue, clock)

    def appending(self, *digits, buffer=None):
        shared = "append", (3, 1), (2, 2), buffer or self.buffer
        return Series([self._launcher.prepare(*shared, digit) for digit in digits])

    def read(self):
        """Without a flush."""
        numbers = np.empty(4, np.int32)
        cl.enqueue_copy(self.queue.direct, numbers, self.buffer)
        return numbers.tolist()


@pytest.mark.parametrize("clock", [None, StageClock()], ids=["plain", "timed"])
def test_launches_go_in_order_at_the_flush_for_any_number_of_jobs(clock):
    numbers = Numbers(clock)
    series = numbers.appending(1, 2, 3)
    series(3)
    series(1)
    assert numbers.read() == [0, 0, 0, 0]
    numbers.queue.flush()
    assert numbers.read() == [123123, 123, 123, 0]


def test_each_launch_has_the_arguments_that_were_bound_before_it():
    numbers, other, digit, buffer = Numbers(), Numbers(), Variable(), Variable()
    series = numbers.appending(digit, buffer=buffer)
    for value, target in ((4, numbers), (5, other), (6, numbers), (6, numbers)):
        digit.bind(value)
        buffer.bind(target.buffer)
        series(1)
    numbers.queue.finish()
    assert (numbers.read()[0], other.read()[0]) == (466, 5)


def test_writes_reads_and_maps_keep_their_order():
    numbers, given, found = Numbers(), np.array([7, 8], np.int32), np.zeros(3, np.int32)
    queue, series, mapping = numbers.queue, numbers.appending(1), Mapping(numbers.buffer.int_ptr)
    queue.commands.append(mapping.unmap)
    queue.write(numbers.buffer, given.data, 4)
    series(4)
    queue.read(numbers.buffer, found.data, 4)
    queue.commands.append(mapping.map(8))
    queue.event().wait()
    assert found.tolist() == [71, 81, 1]
    assert mapping.view(8).cast("i").tolist() == [1, 71]
    assert numbers.buffer.map_count == 1
    queue.commands += [mapping.unmap] * 2
    queue.finish()
    assert numbers.buffer.map_count == 0


def test_a_command_waits_for_another_queues_event():
    numbers, other = Numbers(), Numbers()
    gate, fence = cl.UserEvent(numbers.runtime.context), Fence(other.runtime, other.queue)
    first, second = other.appending(1, buffer=numbers.buffer), numbers.appending(2)
    cl.enqueue_barrier(other.queue.direct, [gate])
    first(1)
    numbers.queue.wait_for([fence()])
    second(1)
    event = numbers.queue.event()
    assert numbers.queue.event() is event
    is_early = event.is_done()
    gate.set_status(COMPLETE)
    event.wait()
    assert not is_early and event.is_done()
    assert numbers.read()[0] == 12


def test_a_refused_command_is_an_error_and_ends_the_list_but_for_unmaps_and_arguments():
    numbers, mapped, digit = Numbers(), Numbers().buffer, Variable()
    queue, mapping = numbers.queue, Mapping(mapped.int_ptr)
    refused, later = numbers.appending(1, Variable(), 3), numbers.appending(digit)
    queue.commands.append(mapping.map(4))
    before = queue.event()
    refused(1)
    after = queue.event()
    digit.bind(9)
    queue.commands.append(mapping.unmap)
    with pytest.raises(DeviceError, match="refused: INVALID_KERNEL_ARGS"):
        queue.finish()
    assert numbers.read() == [1, 0, 0, 0]
    assert before.is_done() and mapped.map_count == 0
    with pytest.raises(DeviceError, match="refused an earlier command"):
        after.is_done()
    later(1)
    queue.flush()
    assert numbers.read() == [19, 0, 0, 0]


def test_queues_that_are_flushed_together_fail_apart():
    first, refused, last = all_three = Numbers(), Numbers(), Numbers()
    kept = [
        each.appending(digit) for each, digit in zip(all_three, (1, Variable(), 3), strict=True)
    ]
    for series in kept:
        series(1)
    errors = flush_together([each.queue for each in all_three])
    assert list(errors) == [refused.queue] and "INVALID_KERNEL_ARGS" in str(errors[refused.queue])
    assert (first.read()[0], last.read()[0]) == (1, 3)


def test_an_event_tells_when_it_is_done_and_raises_when_failed():
    numbers = Numbers()
    event, failed = Event(numbers.queue), Event(numbers.queue)
    event.made, failed.made = (cl.UserEvent(numbers.runtime.context) for _ in range(2))
    assert not event.is_done()
    event.made.set_status(COMPLETE)
    assert event.is_done()
    failed.made.set_status(cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE)
    failed.wait()
    with pytest.raises(DeviceError, match="out of memory"):
        failed.is_done()
