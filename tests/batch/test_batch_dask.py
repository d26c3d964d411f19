"""Batches on a real Dask cluster: two worker processes on the loopback interface."""

import json
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import media
import pytest
from media import PATIENCE, pictures, y4m

import vp9gpu
from vp9gpu._cli.batch import main

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def client():
    media.encode(y4m(pictures(3)))  # The workers find the kernels compiled.
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            memory_limit=0,
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return value


def has_open(pid, path):
    return any(os.path.realpath(link) == str(path) for link in Path(f"/proc/{pid}/fd").iterdir())


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_worker_killed_in_mid_job_costs_no_output(client, tmp_path):
    clips = {name: y4m(pictures(count)) for name, count in zip("abcd", (12, 30, 5, 7), strict=True)}
    for name, clip in clips.items():
        (tmp_path / f"{name}.y4m").write_bytes(clip)

    def run(folder, **keywords):
        jobs = [(tmp_path / f"{name}.y4m", tmp_path / folder / f"{name}.ivf") for name in clips]
        return vp9gpu.encode_many(jobs, chunk_seconds=0.4, speed=9, **keywords)

    run("local")
    # A pipe holds the first job half-way, until the file takes the pipe's place for the retry.
    held, spare = tmp_path / "a.y4m", tmp_path / "spare"
    held.rename(spare)
    os.mkfifo(held)
    pids = client.run(os.getpid).values()
    with ThreadPoolExecutor(1) as pool, open(held, "r+b", buffering=0) as pipe:
        pipe.write(y4m(pictures(6)))
        running = pool.submit(run, "cluster", client=client)
        (victim,) = wait_until(lambda: [pid for pid in pids if has_open(pid, held)])
        wait_until(lambda: [p for p in tmp_path.glob("cluster/.*/*.part") if has_open(victim, p)])
        assert not (tmp_path / "cluster/a.ivf").exists()
        spare.replace(held)
        os.kill(victim, signal.SIGKILL)
        results = running.result(PATIENCE)
    assert [(result.status, result.chunks) for result in results] == [
        ("done", chunks) for chunks in (1, 3, 1, 1)
    ]
    assert contents(tmp_path / "cluster") == contents(tmp_path / "local")


def test_the_command_takes_an_address_and_relative_paths(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("good.y4m").write_bytes(y4m(pictures(3)))
    Path("bad.y4m").touch()
    line = f"good.y4m bad.y4m --out-dir out --cpu-used=9 --scheduler {client.scheduler.address}"
    assert main(line.split()) == 1
    good, bad = json.loads(Path("out/report.json").read_text())["jobs"]
    assert good["status"] == "done" and bad["error"].endswith("bad.y4m is empty")
    assert Path("out/good.webm").read_bytes() == media.encode("good.y4m", "webm")


@pytest.mark.parametrize("address", ["nonsense://x", "tcp://127.0.0.1:port", "127.0.0.1"])
def test_what_is_no_address_is_refused_before_a_client_starts(address, monkeypatch):
    monkeypatch.setattr(distributed, "Client", None)
    with pytest.raises(vp9gpu.Error, match="cannot reach the Dask scheduler"):
        vp9gpu.encode_many([], client=address)
