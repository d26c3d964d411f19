"""Lets the streams of a process drive the device one at a time.

Enqueuing a frame makes a dozen short calls that each release the GIL. Between streams every one of
them would be a hand-over, which costs more than the call. So a stream holds the turn for a whole
frame, and gives it up only while it really waits.

Even one hand-over a frame costs a third of the frame's time, since the next thread's core has none
of the code in its caches. So streams in a hurry, whose frames follow each other without a pause,
do not ask for a turn that is taken until its holder waits or their patience ends.
"""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import TypeVar

T = TypeVar("T")

_PAUSE_S = 400e-6  # about what a hand-over costs
_PATIENCE_S = 20e-3

_turn = threading.Lock()
_vacancies: SimpleQueue[None] = SimpleQueue()
_last_holder = 0


class _Holding(threading.local):
    has_turn = False
    is_alone = False
    is_in_a_hurry = False
    last_end = 0.0


_this_thread = _Holding()


def in_turn(work: Callable[[], T], may_be_late: bool) -> T:
    me = _this_thread
    me.is_in_a_hurry = may_be_late and time.monotonic() - me.last_end < _PAUSE_S
    try:
        _take()
        return work()
    finally:
        _give()
        me.last_end = time.monotonic()
        if not me.is_in_a_hurry:
            _announce_vacancy()


def out_of_turn(waiting: Callable[..., T], *arguments: object) -> T:
    """Runs a call that blocks, in a turn or between two. An exception leaves the turn given up."""
    had_turn = _this_thread.has_turn
    _give()
    if had_turn or _this_thread.is_in_a_hurry:
        _announce_vacancy()
    result = waiting(*arguments)
    if had_turn:
        _take()
    return result


def is_taken() -> bool:
    return _turn.locked()


def is_alone() -> bool:
    """Whether this thread's last two turns had no other thread's between them."""
    return _this_thread.is_alone


def _take() -> None:
    global _last_holder
    if _this_thread.is_in_a_hurry and _turn.locked():
        with suppress(Empty):
            _vacancies.get(timeout=_PATIENCE_S)
    _this_thread.has_turn = _turn.acquire()
    before, _last_holder = _last_holder, threading.get_ident()
    _this_thread.is_alone = before == _last_holder


def _give() -> None:
    if _this_thread.has_turn:
        _this_thread.has_turn = False
        _turn.release()


def _announce_vacancy() -> None:
    if _vacancies.empty():
        _vacancies.put(None)
