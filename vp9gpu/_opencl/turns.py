"""Lets the streams of a process drive the device one at a time.

Enqueuing a frame makes a dozen short calls that each release the GIL. Between streams every one of
them would be a hand-over, which costs more than the call. So a stream holds the turn for a whole
frame, and gives it up only while it really waits.

Even one hand-over a frame adds a third to the frame's time, since the next thread's core has none
of the code in its caches. Streams whose packets may be late avoid most of them, each `Manner` in
its own way.
"""

import enum
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")

_PAUSE_S = 1e-3
_PATIENCE_S = 50e-3
_SERVICE_S = 20e-3


class Manner(enum.Enum):
    PROMPT = enum.auto()
    """Takes the turn as soon as it is free."""
    RUNNING = enum.auto()
    """For frames that lie ready. While they follow each other without a pause, the thread leaves
    the turn to its holder until that one waits, or for `_PATIENCE_S`."""
    SHARING = enum.auto()
    """Offers its work to the holder for `_SERVICE_S`. As the holder it takes up offers for that
    long, and stays with the last to its end, waits included."""


class _Holding(threading.local):
    has_turn = False
    is_alone = False
    is_running = False
    shares = False
    last_end = 0.0


class _Outcome(NamedTuple):
    result: Any
    error: BaseException | None


_this_thread = _Holding()
_turn = threading.Lock()
_last_holder = 0
_queuing: list[bool] = []  # for each thread that is blocked on the lock, whether it shares
_vacancies: SimpleQueue[None] = SimpleQueue()  # wakes a running thread
# Work, and where its outcome goes. None asks its owner to take it back.
_offers: deque[tuple[Callable[[], Any], SimpleQueue[_Outcome | None]]] = deque()


def in_turn(work: Callable[[], T], manner: Manner) -> T:
    me = _this_thread
    me.is_running = manner is Manner.RUNNING and time.monotonic() - me.last_end < _PAUSE_S
    # Signals interrupt the main thread, and must not end another stream's frame half-way.
    is_main = threading.current_thread() is threading.main_thread()
    me.shares = manner is Manner.SHARING and not is_main
    if me.shares and (_turn.locked() or _offers) and all(_queuing) and (outcome := _offer(work)):
        me.is_alone = False
        if outcome.error:
            raise outcome.error
        result: T = outcome.result
        return result
    try:
        _take()
        result = work()
        if me.shares and _offers:
            _serve_offers()
        _give()  # Here, so that an interrupt on the way into it is followed by the one below.
        return result
    finally:
        _give()
        me.last_end = time.monotonic()
        if not me.is_running:
            _announce_vacancy()


def out_of_turn(waiting: Callable[..., T], *arguments: object) -> T:
    """Runs a call that blocks, in a turn or between two. An exception leaves the turn given up."""
    had_turn = _this_thread.has_turn
    _give()
    if had_turn or _this_thread.is_running:
        _announce_vacancy()
    result = waiting(*arguments)
    if had_turn:
        _take()
    return result


def is_taken() -> bool:
    return _turn.locked()


def is_alone() -> bool:
    """Whether no other stream came between this thread's last two turns."""
    return _this_thread.is_alone


def _take() -> None:
    global _last_holder
    if _this_thread.is_running and _turn.locked():
        with suppress(Empty):
            _vacancies.get(timeout=_PATIENCE_S)
    _queuing.append(_this_thread.shares)
    try:
        _this_thread.has_turn = _turn.acquire()
    finally:
        _queuing.remove(_this_thread.shares)
    before, _last_holder = _last_holder, threading.get_ident()
    _this_thread.is_alone = before == _last_holder


def _give() -> None:
    if _this_thread.has_turn:
        _this_thread.has_turn = False
        _turn.release()
    if _offers:
        _return_an_offer()


def _announce_vacancy() -> None:
    if _vacancies.empty():
        _vacancies.put(None)


def _offer(work: Callable[[], object]) -> _Outcome | None:
    """Returns None if nobody has taken the work up."""
    answer: SimpleQueue[_Outcome | None] = SimpleQueue()
    _offers.append((work, answer))
    _return_an_offer()  # The holder may have left meanwhile.
    with suppress(Empty):
        if outcome := answer.get(timeout=_SERVICE_S):
            return outcome
    try:
        _offers.remove((work, answer))
    except ValueError:
        while not (outcome := answer.get()):
            pass
        return outcome
    return None


def _return_an_offer() -> None:
    """Sees to it that some thread will come by the offers."""
    if not _turn.locked() and not _queuing:
        with suppress(IndexError):
            _offers[0][1].put(None)


def _serve_offers() -> None:
    end = time.monotonic() + _SERVICE_S
    while _this_thread.has_turn and not _queuing and time.monotonic() < end:
        try:
            work, answer = _offers.popleft()
        except IndexError:
            break
        try:
            answer.put(_Outcome(work(), None))
        except BaseException as error:
            answer.put(_Outcome(None, error))
        _this_thread.is_alone = False
