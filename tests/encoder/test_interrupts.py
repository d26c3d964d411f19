"""Interrupts and exits, in programs of their own. support/interrupts.py also runs for longer."""

import json
import subprocess
import sys

import exits
import interrupts
import pytest
from media import PATIENCE, play


def run(module, *arguments):
    command = [sys.executable, module.__file__, *map(str, arguments)]
    result = subprocess.run(command, input="", capture_output=True, text=True, timeout=PATIENCE)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout.splitlines()


@pytest.fixture(scope="module", autouse=True)
def compiled_kernels():
    interrupts.short_stream()
    exits.expected_payloads()


@pytest.mark.parametrize("way", interrupts.WAYS)
def test_an_interrupt_reaches_the_caller_and_harms_nothing(way):
    outcomes = list(map(json.loads, run(interrupts, way, "timed,placed", 8)))
    assert [outcome for outcome in outcomes if outcome["faults"]] == []
    assert sum(bool(outcome["place"]) for outcome in outcomes) > 8


@pytest.mark.parametrize("seconds", [0.02, 0.2, 0.5])
def test_a_program_ends_quietly_while_daemon_threads_encode(tmp_path, seconds):
    assert run(exits, "daemon_threads_encode", tmp_path, seconds) == ["ok"]


@pytest.mark.parametrize(
    "program",
    [
        "an_encoder_is_left_open",
        "an_atexit_handler_encodes",
        "an_atexit_handler_makes_a_writer",
        "a_del_encodes_in_a_cycle",
        "a_del_encodes_as_python_ends",
    ],
)
def test_encoders_work_to_the_very_end(tmp_path, program):
    assert run(exits, program, tmp_path) == ["ok"]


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
