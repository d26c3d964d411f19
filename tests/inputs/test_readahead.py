"""Which gaps in a live source count as pauses."""

import threading
import time
from queue import SimpleQueue

import pytest

from vp9gpu._input import readahead


def take(pace, queue, during_pause=None):
    """The next item, and how many pauses were reported before it."""
    waiting, pauses = pace.wait_for(queue), 0
    try:
        while True:
            next(waiting)
            pauses += 1
            if during_pause:
                queue.put(during_pause)
    except StopIteration as end:
        return end.value, pauses


@pytest.fixture
def source():
    return readahead.Pace(), SimpleQueue()


def test_a_gap_in_a_fast_source_is_no_pause(source, monkeypatch):
    monkeypatch.setattr(readahead, "FAST_GAP_SECONDS", 60)
    pace, queue = source
    assert take(pace, queue, "first") == ("first", 1)
    assert take(pace, queue, "second") == ("second", 1)
    threading.Timer(0.02, queue.put, ["third"]).start()
    assert take(pace, queue) == ("third", 0)


def test_a_fast_source_that_stops_pauses(source):
    pace, queue = source
    queue.put("first")
    assert take(pace, queue) == ("first", 0)
    assert take(pace, queue, "second") == ("second", 1)


def test_a_slow_source_pauses_however_little_of_the_gap_is_spent_waiting(source, monkeypatch):
    pace, queue = source
    take(pace, queue, "first")
    time.sleep(2 * readahead.FAST_GAP_SECONDS)
    take(pace, queue, "second")
    monkeypatch.setattr(readahead, "FAST_GAP_SECONDS", 60)
    threading.Timer(0.5, queue.put, ["late"]).start()
    assert take(pace, queue, "third") == ("third", 1)
