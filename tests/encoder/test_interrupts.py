"""Interrupts and exits, in programs of their own. support/interrupts.py also runs for longer."""

import gc
import json
import os
import signal
import subprocess
import sys
import threading
from functools import partial

import exits
import interrupts
import pytest
from media import PATIENCE, play

import vp9gpu


def run(module, *arguments):
    command = [sys.executable, module.__file__, *map(str, arguments)]
    result = subprocess.run(command, input="", capture_output=True, text=True, timeout=PATIENCE)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout.splitlines()


@pytest.fixture(scope="module", autouse=True)
def compiled_kernels():
    interrupts.short_stream()
    with exits.new_encoder(lookahead=8) as encoder:
        exits.payloads(encoder, exits.FRAMES * 3)
    exits.expected_payloads()


@pytest.mark.parametrize("way", interrupts.WAYS)
def test_an_interrupt_reaches_the_caller_and_harms_nothing(way):
    outcomes = list(map(json.loads, run(interrupts, way, "timed,placed", 8)))
    assert [outcome for outcome in outcomes if outcome["faults"]] == []
    assert sum(bool(outcome["place"]) for outcome in outcomes) > 8


@pytest.mark.parametrize("name", interrupts.WAYS)
def test_no_finaliser_in_python_runs_on_the_main_thread(tmp_path, name):
    """It would swallow an interrupt."""
    way, found = interrupts.WAYS[name](tmp_path), []

    def watch(frame, event, _):
        function = frame.f_code.co_qualname
        if event == "call" and function.endswith(("__del__", "remove", "finalize.__call__")):
            found.append(function)

    interrupts.undisturbed(way, way.run)
    way.prepare()
    gc.collect()
    gc.disable()
    sys.setprofile(watch)
    try:
        way.run()
    finally:
        sys.setprofile(None)
        gc.enable()
    assert found + way.check() == []
    way.tidy()


@pytest.mark.parametrize("seconds", [0.02, 0.2, 0.5])
def test_a_program_ends_quietly_while_daemon_threads_encode(tmp_path, seconds):
    assert run(exits, "daemon_threads_encode", tmp_path, seconds) == ["ok"]


@pytest.mark.parametrize(
    "program",
    [
        "an_encoder_is_left_open",
        "an_encoder_is_left_open 8",
        "an_atexit_handler_encodes",
        "an_atexit_handler_makes_a_writer",
        "a_del_encodes_in_a_cycle",
        "a_del_encodes_as_python_ends",
    ],
)
def test_encoders_work_to_the_very_end(tmp_path, program):
    name, *arguments = program.split()
    assert run(exits, name, tmp_path, *arguments) == ["ok"]


@pytest.mark.parametrize(
    "program",
    [
        "a_writer_is_left_open",
        "the_collector_closes_on_the_submitter",
        "a_child_is_forked closed",
        "a_child_is_forked open",
    ],
)
def test_a_writer_finishes_its_file(tmp_path, program):
    name, *arguments = program.split()
    assert run(exits, name, tmp_path, *arguments) == ["ok"]
    assert len(play(tmp_path / "out.mp4").frames) == len(exits.FRAMES)


def silent_pipe(folder, sent):
    reading, writing = os.pipe()
    with open(reading, "rb", buffering=0) as pipe, open(writing, "wb", buffering=0) as sender:
        sender.write(sent)
        vp9gpu.encode(pipe, folder / "out.ivf", speed=9)


def long_batch(folder):
    with (folder / "long.yuv").open("wb") as file:
        file.truncate(768 << 20)
    vp9gpu.encode_many([(folder / "long.yuv", folder / "out.ivf")], width=32, height=16, speed=9)


def stalled_writer(folder):
    gate = threading.Event()
    with vp9gpu.Writer(
        folder / "out.ivf", on_packet=lambda _: gate.wait(), **interrupts.CONFIG
    ) as writer:
        try:
            while True:
                writer.write(interrupts.FRAMES[0])
        finally:
            gate.set()


WAITS = {
    "header": partial(silent_pipe, sent=b""),
    "probe": partial(silent_pipe, sent=bytes(200)),
    "batch": long_batch,
    "writer": stalled_writer,
}


@pytest.mark.parametrize("name", WAITS)
def test_a_signal_that_does_not_wake_the_main_thread_still_ends_its_wait(tmp_path, name):
    """So it is with one that comes just before the wait begins, or goes to another thread."""
    late = threading.Timer(30, signal.pthread_kill, [threading.get_ident(), signal.SIGINT])
    late.start()
    threading.Timer(0.4, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        WAITS[name](tmp_path)
    was_prompt = not late.finished.is_set() and late.is_alive()
    late.cancel()
    assert was_prompt


def test_an_interrupt_in_the_first_import_breaks_nothing(tmp_path):
    assert run(exits, "the_first_import_is_interrupted", tmp_path, "numpy.linalg") == ["ok"]
