"""Batches that meet what other runs have left, or are doing, in their folder."""

import errno
import json
import os
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from media import PATIENCE, pictures, play, y4m

import vp9gpu
from vp9gpu._batch import fifos, tasks
from vp9gpu._cli.batch import main

CLIP = y4m(pictures(3))
JOBS = [("a.y4m", "out/a.ivf"), ("b.y4m", "out/b.ivf")]
#: As version 0.1.0 wrote it for `vp9gpu-batch . --out-dir=. --ivf` in /videos.
VERSION_1 = Path(__file__).with_name("report_version_1.json").read_text()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "ab":
        Path(f"{name}.y4m").write_bytes(CLIP)


def run(jobs=JOBS, **keywords):
    return [result.status for result in vp9gpu.encode_many(jobs, **{"speed": 9} | keywords)]


def report(folder="."):
    return json.loads(Path(folder, "report.json").read_text())


@pytest.mark.parametrize("has_attributes", [True, False])
def test_a_job_runs_again_if_its_settings_differ(has_attributes, monkeypatch):
    def unsupported(*arguments):
        raise OSError(errno.ENOTSUP, "not supported")

    if not has_attributes:
        monkeypatch.setattr(os, "setxattr", unsupported)
    assert run(bitrate_kbps=50) == ["done", "done"]
    same = {"bitrate_kbps": 50.0, "psnr": True, "threads": 1, "max_q": 63, "audio": True}
    assert run(**same, container="ivf", width=None) == ["skipped", "skipped"]
    own = vp9gpu.BatchJob(*JOBS[1], {"limit": 2})
    assert run([JOBS[0], own], bitrate_kbps=50) == ["skipped", "done"]
    assert len(play("out/b.ivf").frames) == 2
    for other in ({}, {"fps": 1}, {"lookahead": 0}, {"lookahead": 225}, {"chunk_seconds": 9}):
        assert run(JOBS[:1], **other) + run(JOBS[:1], **other) == ["done", "skipped"]


def test_the_command_runs_again_with_other_flags(capsys):
    for flags, closing in [("", "done"), ("--good", "skipped"), ("--crf=40", "done")]:
        assert main(["a.y4m", "--out-dir=out", "--cpu-used=9", *flags.split()]) == 0
        assert f"1 {closing}" in capsys.readouterr().err


def test_the_report_keeps_the_settings_through_a_copy_without_attributes(capsys):
    assert main(["a.y4m", "--out-dir=out", "--cpu-used=9"]) == 0
    assert main(["b.y4m", "--out-dir=out", "--cpu-used=9"]) == 0
    for flags, closing in [([], "2 skipped"), (["--crf=40"], "2 done")]:
        shutil.copytree("out", closing, copy_function=shutil.copyfile)
        assert main(["a.y4m", "b.y4m", f"--out-dir={closing}", "--cpu-used=9", *flags]) == 0
        assert closing in capsys.readouterr().err


def test_a_report_of_version_1_opens_and_its_outputs_are_skipped(capsys):
    Path("report.json").write_text(VERSION_1.replace("/videos", os.getcwd()))
    for name in "ab":
        Path(f"{name}.ivf").write_bytes(b"made by version 0.1.0")
    stored = report()
    assert main([".", "--out-dir=.", "--ivf", "--crf=40"]) == 0
    assert "2 skipped" in capsys.readouterr().err
    assert report()["sources"] == stored["sources"] and report().keys() >= stored.keys()
    assert report()["jobs"][0].keys() == stored["jobs"][0].keys()
    Path("b.y4m").rename("a.nut")
    assert main(["a.nut", "--out-dir=.", "--ivf"]) == 2
    assert "which was made from" in capsys.readouterr().err


def test_a_rerun_into_the_inputs_folder_goes_on_after_a_kill(capsys):
    line = [".", "--out-dir=.", "--cpu-used=9", "--streams=1"]
    script = f"""
import os
from vp9gpu._batch import tasks
from vp9gpu._cli.batch import main
encode = tasks.encode
def killed_in_b(source, *arguments, **keywords):
    kill = lambda _: source.endswith("b.y4m") and os.kill(os.getpid(), 9)
    return encode(source, *arguments, on_packet=kill, **keywords)
tasks.encode = killed_in_b
main({line})
"""
    assert subprocess.run([sys.executable, "-c", script], timeout=PATIENCE).returncode == -9
    assert list(Path().glob(".*/*.part")) and not Path("report.json").exists()
    assert main(line) == 0
    assert "1 done, 1 skipped" in capsys.readouterr().err
    assert report()["sources"].keys() == {"a.webm", "b.webm"} and not list(Path().glob(".*/*.part"))


def test_one_batchs_outputs_may_be_the_inputs_of_another(capsys):
    run()
    assert main(["out", "--out-dir=.", "--cpu-used=9"]) == 0
    assert "2 done" in capsys.readouterr().err


def test_another_inputs_output_is_neither_replaced_nor_taken_for_done():
    run(JOBS[:1])
    (result,) = vp9gpu.encode_many([("b.y4m", "out/a.ivf")], speed=9)
    assert result.status == "failed" and "was made from" in result.error
    assert run([("b.y4m", "out/a.ivf")], overwrite=True) == ["done"]


def test_two_batches_share_their_jobs_and_their_report(monkeypatch, caplog):
    encode, is_in_a, has_waited = tasks.encode, threading.Event(), threading.Event()
    encoded = []

    def held_in_a(source, *arguments, **keywords):
        def on_packet(packet):
            if source.endswith("a.y4m"):
                is_in_a.set()
                assert has_waited.wait(PATIENCE)

        encoded.append(Path(source).stem)
        return encode(source, *arguments, on_packet=on_packet, **keywords)

    monkeypatch.setattr(tasks, "encode", held_in_a)
    Path("c.y4m").write_bytes(CLIP)
    flags = ["--out-dir=out", "--cpu-used=9"]
    with ThreadPoolExecutor() as pool:
        first = pool.submit(main, ["a.y4m", "b.y4m", *flags])
        assert is_in_a.wait(PATIENCE)
        second = pool.submit(main, ["a.y4m", "c.y4m", *flags])
        while "another batch is making out/a.webm" not in caplog.text and not second.done():
            time.sleep(0.01)
        has_waited.set()
        assert (first.result(), second.result()) == (0, 0)
    outputs = ["a.webm", "b.webm", "c.webm"]
    assert sorted(encoded) == ["a", "b", "c"] and sorted(report("out")["sources"]) == outputs
    assert [(row["status"], row["frames"]) for row in report("out")["jobs"]] == [("done", 3)] * 3
    assert not list(Path("out").glob(".*/"))


def test_a_fifo_in_a_folder_is_passed_over(capsys):
    os.mkfifo("pipe.y4m")
    assert main([".", "--out-dir=out", "--cpu-used=9"]) == 0
    said = capsys.readouterr().err
    assert "passing over 'pipe.y4m'" in said and "2 done" in said


def test_a_fifo_is_read_if_a_program_writes_to_it_and_fails_if_none_does(monkeypatch):
    for name in ("fed", "unfed"):
        os.mkfifo(name)
    threading.Timer(0.3, Path("fed").write_bytes, [CLIP]).start()
    assert run([("fed", "fed.ivf")]) == ["done"]
    monkeypatch.setattr(fifos, "PATIENCE_SECONDS", 0.2)
    unfed, other = vp9gpu.encode_many([("unfed", "unfed.ivf"), JOBS[0]], streams=1, speed=9)
    assert "no program writes to the FIFO" in unfed.error and other.status == "done"


def test_a_batch_that_waits_for_a_fifo_can_be_stopped():
    os.mkfifo("unfed")
    stop = threading.Event()
    threading.Timer(0.3, stop.set).start()
    assert run([("unfed", "a.ivf"), ("unfed", "b.ivf")], streams=1, stop=stop) == ["cancelled"] * 2


def test_paths_do_not_follow_a_later_change_of_directory():
    run(JOBS[:1])
    assert run(on_result=lambda _: os.chdir("/")) == ["skipped", "done"]


def test_no_output_replaces_a_part_of_a_playlist():
    Path("list.ffconcat").write_text("ffconcat version 1.0\nfile b.y4m\n")
    with pytest.raises(vp9gpu.ConfigError, match="would replace the input"):
        run([("list.ffconcat", "b.y4m")], overwrite=True)
