"""Batches of small clips, which several processes share."""

import io
import logging
import os
import pickle
import signal
import subprocess
import sys
import threading
from dataclasses import replace
from pathlib import Path

import av
import media
import pytest
from media import pictures, y4m

import vp9gpu
from vp9gpu import _system
from vp9gpu._batch import child, children, run, tasks
from vp9gpu._batch.order import Order
from vp9gpu._cli.batch import main
from vp9gpu._interpreter import child_environment

CLIP = y4m(pictures(3))
SHARED = {"streams": 1, "processes": 2, "speed": 9}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.y4m").write_bytes(CLIP)


@pytest.fixture
def started(monkeypatch):
    """The child processes."""
    processes = []

    class Watched(subprocess.Popen):
        def __init__(self, command, **keywords):
            super().__init__(command, **keywords)
            if "vp9gpu._batch.child" in command:
                processes.append(self)

    monkeypatch.setattr(subprocess, "Popen", Watched)
    yield processes
    assert all(each.returncode is not None for each in processes)


@pytest.fixture
def here(monkeypatch):
    """The outputs that this process has set about. It has no room, so a child is asked first."""
    names, begin = [], tasks.begin
    monkeypatch.setattr(children.Threads, "has_room", False)
    monkeypatch.setattr(
        tasks, "begin", lambda order, stop: names.append(order.destination) or begin(order, stop)
    )
    return lambda: sorted(Path(name).stem for name in names)


def test_a_child_makes_the_same_files_and_gives_back_what_is_not_for_it(
    started, here, caplog, monkeypatch
):
    Path("combed.y4m").write_bytes(y4m(pictures(3), media.HEADER.replace(b" Ip", b" It")))
    Path("cut.y4m").write_bytes(Path("combed.y4m").read_bytes()[:-5])
    # A child prints as it starts, and lacks the class of a setting, as it would a script's.
    Path("sitecustomize.py").write_text("print('Loading hooks', end='', flush=True)")
    monkeypatch.syspath_prepend(os.getcwd())
    own_text = type("OwnText", (str,), {"__module__": "__main__"})
    monkeypatch.setattr(sys.modules["__main__"], "OwnText", own_text, raising=False)
    with open("a.y4m", "rb") as file:
        jobs = [
            ("combed.y4m", "out/combed.ivf"),
            ("a.y4m", "out/a.webm"),
            ("cut.y4m", "out/cut.ivf"),
            (f"/dev/fd/{file.fileno()}", "out/own.ivf"),
            vp9gpu.BatchJob("a.y4m", "script.ivf", {"container": own_text("ivf")}),
            vp9gpu.BatchJob("a.y4m", "out/large.ivf", {"width": 4160, "height": 72, "limit": 1}),
        ]
        results = vp9gpu.encode_many(jobs, **SHARED | {"streams": 6})
    assert [result.status for result in results] == ["done", "done", "failed"] + ["done"] * 3
    assert "cut short" in results[2].error
    assert (len(started), here()) == (1, ["cut", "large", "own", "script"])
    assert sum("combed.y4m is interlaced" in text for text in caplog.messages) == 1
    assert sum("cut.y4m is interlaced" in text for text in caplog.messages) == 1
    assert "ended with status" not in caplog.text
    assert Path("out/a.webm").read_bytes() == media.encode("a.y4m", "webm")
    assert Path("out/own.ivf").read_bytes() == media.encode("a.y4m", "ivf")
    assert results[1].frames == 3
    assert results[1].devices == results[3].devices
    assert sorted(os.listdir("out")) == ["a.webm", "combed.ivf", "large.ivf", "own.ivf"]
    assert vp9gpu.encode_many(jobs[:2], **SHARED)[1].status == "skipped"


def test_the_jobs_of_a_child_that_dies_are_done_here(started, here, monkeypatch, caplog):
    offer = children._Child.offer

    def offer_and_kill(process, order, on_end):
        is_taken = offer(process, order, on_end)
        started[0].send_signal(signal.SIGKILL)
        return is_taken

    monkeypatch.setattr(children._Child, "offer", offer_and_kill)
    results = vp9gpu.encode_many([("a.y4m", f"{name}.ivf") for name in "xyz"], **SHARED)
    assert [result.status for result in results] == ["done"] * 3
    assert here() == ["x", "y", "z"]
    assert "ended with status -9; others do its jobs" in caplog.text


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fork_does_not_keep_a_child_alive(started):
    process = children._Child(1)
    end, release = os.pipe()
    if not (fork := os.fork()):
        os.read(end, 1)
        os._exit(0)
    try:
        started[0].stdin.close()  # as when this process is killed
        assert started[0].wait(30) == 0
    finally:
        os.write(release, b"x")
        os.waitpid(fork, 0)
        os.close(end)
        os.close(release)
        process.join()


def test_a_fifo_is_not_offered_to_a_child(started, here, monkeypatch):
    offered = []
    monkeypatch.setattr(children._Child, "offer", lambda _, order, __: offered.append(order.source))
    os.mkfifo("fifo.y4m")
    feeder = threading.Thread(target=Path("fifo.y4m").write_bytes, args=[CLIP], daemon=True)
    feeder.start()
    results = vp9gpu.encode_many([("fifo.y4m", "x.ivf"), ("a.y4m", "y.ivf")], **SHARED)
    feeder.join(10)
    assert [result.status for result in results] == ["done"] * 2
    assert offered == [os.path.abspath("a.y4m")]


def test_the_look_at_a_job_hides_its_notices_from_filters_that_came_earlier():
    Path("combed.y4m").write_bytes(y4m(pictures(3), media.HEADER.replace(b" Ip", b" It")))
    script = """if True:
        import logging
        logging.getLogger("vp9gpu").addFilter(print)
        from vp9gpu._batch.order import BatchJob, Order
        print(Order(BatchJob("combed.y4m", "x.ivf"), {}, [], None).is_small_clip())
    """
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "True\n"


@pytest.fixture
def two_videos():
    """A job whose notice comes from the thread that opens compressed inputs."""
    with av.open("two.mkv", "w") as container:
        for stream in [container.add_stream("mpeg4", 30, width=64, height=64) for _ in range(2)]:
            container.mux(stream.encode(av.VideoFrame(64, 64, "yuv420p")) + stream.encode())
    return Order(vp9gpu.BatchJob("two.mkv", "x.ivf"), {"speed": 9}, [], None)


def test_the_look_at_a_compressed_input_gives_no_notice(two_videos, caplog):
    assert two_videos.is_small_clip()
    assert caplog.messages == []


def test_a_child_sends_the_notices_of_a_compressed_input_only_once_it_is_done(
    two_videos, monkeypatch
):
    pipe = io.BytesIO()
    parent = child._Parent(pipe)
    monkeypatch.setattr(logging.getLogger("vp9gpu"), "handlers", [parent])
    with monkeypatch.context() as patch:
        patch.setattr(Order, "publish", lambda *_: open("/", "wb").close())
        with pytest.raises(IsADirectoryError):
            parent.encode_if_small(pickle.dumps(two_videos), None)
    assert b"leaving out of" not in pipe.getvalue()
    assert parent.encode_if_small(pickle.dumps(two_videos), None).frames == 1
    assert pipe.getvalue().count(b"leaving out of") == 1


def test_stopping_ends_the_children_and_leaves_nothing(started):
    Path("long.y4m").write_bytes(y4m(pictures(3) * 2000))
    stop, jobs = threading.Event(), [("long.y4m", f"out/{name}.ivf") for name in "xyz"]

    def stop_once_both_write():
        while len(list(Path().glob("out/.*/*.part"))) < 2 and not stop.wait(0.02):
            pass
        stop.set()

    watcher = threading.Thread(target=stop_once_both_write)
    watcher.start()
    try:
        results = vp9gpu.encode_many(jobs, stop=stop, lookahead=0, **SHARED)
    finally:
        stop.set()
        watcher.join()
    assert [result.status for result in results] == ["cancelled"] * 3
    assert [each.returncode for each in started] == [0]
    assert os.listdir("out") == []


@pytest.mark.parametrize("reason", ["chunks", "large", "frozen", "streams", "processor"])
def test_no_child_starts_where_it_has_no_work(reason, started, monkeypatch):
    keywords = {
        "chunks": SHARED | {"chunk_seconds": 1},
        "large": SHARED | {"width": 4160, "height": 72},
        "frozen": SHARED,
        "streams": {"streams": 1},
        "processor": {},
    }[reason]
    monkeypatch.setattr(sys, "frozen", reason == "frozen", raising=False)
    monkeypatch.setattr(run, "_JOBS_A_PROCESS", 1)
    monkeypatch.setattr(_system, "usable_cores", lambda: 16)
    if reason == "streams":
        monkeypatch.setattr(run, "_default_processes", lambda *_: 2)
    stop = threading.Event()
    stop.set()
    vp9gpu.encode_many([("a.y4m", "x.ivf"), ("a.y4m", "y.ivf")], stop=stop, **keywords)
    assert not started
    monkeypatch.setattr(sys, "frozen", False)
    vp9gpu.encode_many([("a.y4m", "x.ivf"), ("a.y4m", "y.ivf")], stop=stop, **SHARED)
    assert len(started) == 1


def test_children_share_the_jobs_and_end_while_the_last_one_runs(started, here, monkeypatch):
    taken, offer, begin = [], children._Child.offer, tasks.begin

    def last(order, stop):
        for process in started:
            process.wait(60)
        return begin(order, stop)

    monkeypatch.setattr(children._Child, "offer", lambda *a: offer(*a) and not taken.append(a[0]))
    monkeypatch.setattr(tasks, "begin", last)
    Path("cut.y4m").write_bytes(CLIP[:-5])
    jobs = [("a.y4m", "w.ivf"), ("a.y4m", "x.ivf"), ("cut.y4m", "y.ivf")]
    results = vp9gpu.encode_many(jobs, **SHARED | {"streams": 2, "processes": 3})
    assert [result.status for result in results] == ["done", "done", "failed"]
    assert here() == ["y"]
    assert taken[0] is not taken[1]


@pytest.mark.parametrize(
    ("gib", "cores", "jobs", "expected"),
    [(80, 16, 336, 6), (80, 16, 64, 2), (80, 16, 63, 1), (80, 4, 336, 2), (24, 16, 336, 3)],
)
def test_the_default_follows_the_card_the_cores_and_the_jobs(
    gib, cores, jobs, expected, monkeypatch
):
    monkeypatch.setattr(_system, "usable_cores", lambda: cores)
    card = replace(vp9gpu.devices()[0], is_gpu=True, memory_bytes=gib << 30)
    assert run._default_processes([card], jobs) == expected


def test_the_flag_and_its_limits(started, capsys):
    Path("b.y4m").write_bytes(CLIP)
    assert main(["a.y4m", "b.y4m", "--out-dir=out", "--cpu-used=9", "--processes=2"]) == 0
    assert len(started) == 1
    assert main(["a.y4m", "--out-dir=out", "--processes=2", "--scheduler=tcp://localhost:1"]) == 2
    assert "cannot be set for a cluster" in capsys.readouterr().err
    with pytest.raises(vp9gpu.ConfigError, match="processes is 0"):
        vp9gpu.encode_many([("a.y4m", "x.ivf")], processes=0)


def test_a_child_imports_this_package_whatever_the_current_folder_holds(monkeypatch):
    Path("vp9gpu.py").write_text("raise SystemExit('the wrong one')")
    monkeypatch.setattr(sys, "path", ["", *sys.path])
    command = [sys.executable, "-P", "-c", "import vp9gpu; print(vp9gpu.__file__)"]
    found = subprocess.check_output(command, env=child_environment(), text=True)
    assert found.strip() == vp9gpu.__file__
