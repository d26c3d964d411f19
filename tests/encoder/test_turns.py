"""Streams take turns, whatever their manners, and none is forgotten."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from vp9gpu._opencl import turns
from vp9gpu._opencl.turns import Manner, in_turn, out_of_turn

LONG_S = 60


@pytest.fixture
def pool():
    with ThreadPoolExecutor(9) as pool:
        yield pool


def until_offered(count):
    deadline = time.monotonic() + LONG_S
    while len(turns._offers) < count:
        assert time.monotonic() < deadline
        time.sleep(0.001)


@pytest.mark.parametrize("manners", [[each] * 6 for each in Manner] + [list(Manner) * 3])
def test_one_works_at_a_time_and_each_gets_its_own_results(pool, manners):
    inside = []

    def alone(token):
        inside.append(token)
        time.sleep(0)
        assert inside == [token]
        inside.pop()

    def work(token):
        alone(token)
        if token[1] % 5 == 0:
            out_of_turn(time.sleep, 1e-4)
            alone(token)
        return token

    def stream(number, manner):
        return [in_turn(lambda n=n: work((number, n)), manner) for n in range(200)]

    results = pool.map(stream, range(len(manners)), manners, timeout=LONG_S)
    assert list(results) == [[(number, n) for n in range(200)] for number in range(len(manners))]


@pytest.mark.parametrize("while_waiting", [False, True])
def test_the_holder_does_offered_work_and_errors_go_to_their_owner(
    pool, monkeypatch, while_waiting
):
    monkeypatch.setattr(turns, "_SERVICE_S", LONG_S)
    offered, workers = [], []

    def fail():
        workers.append(threading.get_ident())
        return out_of_turn(int, "x") if while_waiting else int("x")

    def hold():
        for work in (fail, lambda: "next"):
            offered.append(pool.submit(in_turn, work, Manner.SHARING))
            until_offered(len(offered))
        return threading.get_ident()

    holder = pool.submit(in_turn, hold, Manner.SHARING).result(LONG_S)
    assert isinstance(offered[0].exception(LONG_S), ValueError)
    assert offered[1].result(LONG_S) == "next"
    assert workers == [holder]
    assert not turns.is_taken()


def test_the_main_thread_does_no_other_streams_work(pool, monkeypatch):
    monkeypatch.setattr(turns, "_SERVICE_S", LONG_S)

    def hold():
        offered = pool.submit(in_turn, threading.current_thread, Manner.SHARING)
        until_offered(1)
        return offered

    assert in_turn(hold, Manner.SHARING).result(LONG_S) is not threading.main_thread()


def test_a_running_stream_that_never_returns_keeps_nobody_out(pool, monkeypatch):
    monkeypatch.setattr(turns, "_PAUSE_S", float("inf"))

    def hold():
        other = pool.submit(in_turn, lambda: "done", Manner.RUNNING)
        time.sleep(0.01)
        return other

    assert in_turn(hold, Manner.RUNNING).result(LONG_S) == "done"


@pytest.mark.parametrize("manner", [Manner.RUNNING, Manner.SHARING])
def test_prompt_streams_that_never_rest_starve_no_other(pool, manner):
    is_over = threading.Event()

    def prompt():
        while not is_over.is_set():
            in_turn(lambda: time.sleep(1e-3), Manner.PROMPT)
            time.sleep(1e-4)

    def delayed():
        time.sleep(0.05)
        return [in_turn(int, manner) for _ in range(30)]

    for _ in range(8):
        pool.submit(prompt)
    try:
        assert pool.submit(delayed).result(LONG_S) == [0] * 30
    finally:
        is_over.set()


def test_an_offer_that_nobody_answers_is_taken_back(pool, monkeypatch):
    monkeypatch.setattr(turns, "_return_an_offer", lambda: None)

    def hold():
        offered = pool.submit(in_turn, lambda: "done", Manner.SHARING)
        time.sleep(0.01)
        return offered

    assert in_turn(hold, Manner.PROMPT).result(LONG_S) == "done"
