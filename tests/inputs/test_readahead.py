"""Which gaps in a live source count as pauses."""

import threading
import time

import pytest

from vp9gpu._input import readahead
from vp9gpu._threads import Queue


def send(queue, item):
    queue.put(item)
    queue.notify()


def take(detector, queue, during_pause=None):
    """The next item, and how many pauses were reported before it."""
    pauses = 0
    while not detector.wait(queue):
        pauses += 1
        if during_pause:
            send(queue, during_pause)
    return queue.get(), pauses


@pytest.fixture
def source():
    return readahead.PauseDetector(), Queue()


def test_a_gap_in_a_fast_source_is_no_pause(source, monkeypatch):
    monkeypatch.setattr(readahead, "FAST_GAP_SECONDS", 60)
    detector, queue = source
    assert take(detector, queue, "first") == ("first", 1)
    assert take(detector, queue, "second") == ("second", 1)
    threading.Timer(0.02, send, [queue, "third"]).start()
    assert take(detector, queue) == ("third", 0)


def test_a_fast_source_that_stops_pauses(source):
    detector, queue = source
    queue.put("first")
    assert take(detector, queue) == ("first", 0)
    assert take(detector, queue, "second") == ("second", 1)


def test_a_slow_source_pauses_however_little_of_the_gap_is_spent_waiting(source, monkeypatch):
    detector, queue = source
    take(detector, queue, "first")
    time.sleep(2 * readahead.FAST_GAP_SECONDS)
    take(detector, queue, "second")
    monkeypatch.setattr(readahead, "FAST_GAP_SECONDS", 60)
    threading.Timer(0.5, send, [queue, "late"]).start()
    assert take(detector, queue, "third") == ("third", 1)
