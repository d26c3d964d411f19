"""The self-test, with drivers whose faults are put in by a `sitecustomize` module."""

import re
import shutil
import sys
from dataclasses import replace

import pytest
from sharing import close_kept_stages

import vp9gpu
from vp9gpu import _known_answers
from vp9gpu._cli.main import main
from vp9gpu._known_answers import STREAMS
from vp9gpu._opencl import discovery, runtime, self_test, source
from vp9gpu._opencl.launches import Launch
from vp9gpu._opencl.self_test import Outcome, Part
from vp9gpu._opencl.traits import Traits
from vp9gpu._stages import program
from vp9gpu._stages.coding_launches import CodingLaunches

CONFIG = vp9gpu.Config(width=16, height=16)
WRONG = Outcome(fault="it writes wrong bytes")
MISCOMPILING = """
from vp9gpu._opencl import source
read = source.read
source.read = lambda name: read(name).replace("void ingest_yuv(", "void unused(") + (
    "\\n__kernel void ingest_yuv(__global int *a, __global int *b, Geometry c, __global int *d,"
    " FramePlanes e, int f) {}" if name == "input/ingest.cl" else ""
)
"""
CRASHING = """
import ctypes, pyopencl, resource
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
pyopencl.Program.build = lambda *_: ctypes.string_at(0)
"""


@pytest.fixture
def new_process(tmp_path, monkeypatch):
    """No verdict is recorded, and the kernels are compiled already. Call it to start again."""

    def forget():
        monkeypatch.setattr(self_test, "_verdicts", {})
        monkeypatch.setattr(runtime, "_runtimes", {})
        discovery._notice_once.cache_clear()

    monkeypatch.delenv(self_test.SWITCH)
    monkeypatch.setattr(self_test, "cache_folder", lambda: tmp_path)
    forget()
    return forget


@pytest.fixture
def driver(tmp_path, monkeypatch, new_process):
    def install(fault):
        (tmp_path / "sitecustomize.py").write_text(fault)
        monkeypatch.syspath_prepend(tmp_path)

    return install


class Cards:
    """Two models on the real device's handle. Their children are stand-ins."""

    def __init__(self, monkeypatch):
        real = vp9gpu.devices()[0]
        handle = discovery.handle_of(real)
        names = ("first", "second")
        found = {replace(real, index=n, name=name): handle for n, name in enumerate(names)}
        self.outcomes, self.tested = {}, []
        monkeypatch.setattr(discovery, "_handles", lambda: found)
        monkeypatch.setattr(discovery, "traits_of", lambda _: Traits(intrinsics=("-DOWN",)))
        monkeypatch.setattr(self_test, "_run_child", self.run)

    def run(self, device, part, *, portable):
        self.tested.append(f"{device.name} {part.mode}" + " portable" * portable)
        return self.outcomes.get(self.tested[-1], Outcome())


@pytest.fixture
def cards(monkeypatch, new_process):
    return Cards(monkeypatch)


def chosen(**settings):
    return runtime.runtime_for(replace(CONFIG, **settings)).device.name


def test_each_mode_is_tested_once(cards, new_process, caplog):
    assert [chosen(), chosen(), chosen(lookahead=4)] == ["first"] * 3
    assert len(caplog.messages) == 2
    new_process()
    assert [chosen(lookahead=4), chosen()] == ["first"] * 2
    assert cards.tested == ["first live", "first lookahead"]
    assert len(caplog.messages) == 2


def test_the_test_with_lookahead_covers_live_streams(cards):
    assert chosen(lookahead=4) == chosen() == chosen(bit_depth=10) == "first"
    assert cards.tested == ["first lookahead", "first live"]


def test_each_pixel_format_is_tested_for_itself(cards):
    assert chosen() == chosen(bit_depth=10) == chosen(profile=2) == chosen(chroma="444")
    assert cards.tested == ["first live"] * 3


def test_a_deeper_format_must_decode_to_its_reconstruction(monkeypatch):
    arguments = (vp9gpu.devices()[0], Part("live", 10), False, print)
    assert _known_answers._test(*arguments) == {}
    monkeypatch.setattr(CodingLaunches, "_loop_filter", lambda _: [])
    assert "differs from its reconstruction" in _known_answers._test(*arguments)["fault"]


def test_a_faulty_device_is_named_and_passed_over_in_every_run(cards, new_process, caplog):
    cards.outcomes = {"first live": WRONG, "first live portable": WRONG}
    for _ in range(2):
        new_process()
        caplog.clear()
        assert chosen() == chosen() == "second"
        [notice] = [each for each in caplog.messages if "unusable" in each]
        assert re.match(r"first .* is unusable: it writes wrong bytes; using second", notice)
    assert cards.tested == ["first live", "first live portable", "second live"]
    first, second, *_ = vp9gpu.device_report().splitlines()
    assert first.endswith("(unusable: it writes wrong bytes)") and "unusable" not in second


def test_one_that_was_asked_for_is_refused_and_gets_another_try_in_the_next_run(cards, new_process):
    cards.outcomes = {"first live": WRONG, "first live portable": WRONG}
    for wanted in (0, "first"):
        with pytest.raises(vp9gpu.DeviceError, match=r"first .* unusable: it writes wrong bytes"):
            chosen(device=wanted)
    assert len(cards.tested) == 2
    cards.outcomes = {}
    new_process()
    assert chosen(device=0) == "first"


def test_the_portable_twins_stand_in_for_faulty_instructions(cards, new_process, caplog):
    cards.outcomes = {"first lookahead": WRONG}
    assert not runtime.runtime_for(CONFIG).is_portable
    assert chosen(lookahead=4) == "first"
    assert "portable kernels" in caplog.messages[-1]
    new_process()
    probe = "#if !defined(NVIDIA_SM) && !defined(CPU_X86)\n__kernel void portable(void) {}\n#endif"
    assert runtime.runtime_for(CONFIG).program(probe).kernel_names == "portable"
    assert cards.tested[1:] == ["first lookahead", "first lookahead portable"]


def test_a_busy_device_is_used_with_a_notice_and_tested_next_time(cards, new_process, caplog):
    cards.outcomes = {"first live": Outcome(obstacle="memory ran out")}
    assert chosen() == "first"
    assert caplog.messages[-1].endswith("without a self-test: memory ran out")
    new_process()
    assert chosen() == "first"
    assert cards.tested == ["first live"] * 2


@pytest.mark.parametrize("damage", [b"", b"[1]", b'{"other": 1}', b"\xff"])
def test_a_damaged_verdict_is_made_again(cards, new_process, tmp_path, damage):
    chosen()
    [record] = tmp_path.glob("self-test-*")
    record.write_bytes(damage)
    new_process()
    chosen()
    assert cards.tested == ["first live"] * 2


def test_a_verdict_is_for_one_driver_and_build(tmp_path, monkeypatch):
    device = vp9gpu.devices()[0]
    kernels = shutil.copytree(self_test.CL_FOLDER, tmp_path / "cl")
    monkeypatch.setattr(self_test, "CL_FOLDER", kernels)
    monkeypatch.setattr(self_test, "_build", self_test._build.__wrapped__)
    before = self_test._record_of(device, Traits())
    assert self_test._record_of(replace(device, index=7), Traits()) == before
    assert self_test._record_of(replace(device, driver="newer"), Traits()) != before
    assert self_test._record_of(device, Traits(groups_may_wait=True)) != before
    (kernels / "base/pixel.h").write_text("")
    assert self_test._record_of(device, Traits()) != before


@pytest.mark.parametrize("schedule", ["wait", "steps"])
def test_the_streams_launch_every_coding_kernel(monkeypatch, schedule):
    monkeypatch.setenv("VP9GPU_SCHEDULE", schedule)
    launched, command_for = set(), Launch.command_for

    def noted(launch, jobs):
        launched.add(launch._kernel.function_name)
        return command_for(launch, jobs)

    close_kept_stages()
    monkeypatch.setattr(Launch, "command_for", noted)
    for stream in STREAMS["lookahead"].values():
        stream()
    text = "".join(map(source.read, program.FILES + program.LOOKAHEAD_FILES))
    kernels = set(re.findall(r"__kernel[^;{]*?void (\w+)", text))
    assert (
        kernels - launched
        == {  # those of other schedules
            "wait": {"loop_filter_round", "loop_filter_step"},
            "steps": {"loop_filter"},
        }[schedule]
    )


def test_the_real_device_passes_and_the_report_says_so(new_process, capsys, monkeypatch):
    assert main(["--self-test"]) == 0
    report = capsys.readouterr().out
    assert all(
        part in report for part in ("pyopencl ", "live-420p8: passed", "ahead-420p8: passed")
    )
    monkeypatch.setattr(self_test, "_run_child", None)
    assert chosen() == chosen(lookahead=4) == vp9gpu.devices()[0].name


def test_a_crashing_compiler_takes_only_the_child_down(driver, capsys):
    driver(CRASHING)
    with pytest.raises(vp9gpu.DeviceError, match="crashed with signal 11 while compiling"):
        vp9gpu.Encoder(replace(CONFIG, device=0))


def test_the_report_shows_where_it_crashed(driver, capsys, monkeypatch):
    driver(CRASHING)
    monkeypatch.setenv("VP9GPU_PORTABLE", "1")  # so that one child is enough
    assert main(["--self-test", "--device=0"]) == 1
    assert re.search(r"(?s)live-420p8: FAILED: it crashed.* in _build\n", capsys.readouterr().out)


def test_a_miscompiled_kernel_is_found(driver):
    driver(MISCOMPILING)
    outcome = self_test._run_child(vp9gpu.devices()[0], Part(), portable=False)
    assert outcome.fault == "it writes wrong bytes for the stream 'thorough'", outcome


@pytest.mark.parametrize(
    "accident",
    [
        "import os; os._exit(0)",
        "import os, pyopencl; pyopencl.Context = lambda _: os.kill(os.getpid(), 9)",
        "import pyopencl; pyopencl.Context = lambda _: pyopencl._cl.Context([])",
    ],
    ids=["no Python", "killed", "no context"],
)
def test_an_accident_is_not_blamed_on_the_device(driver, accident):
    driver(accident)
    outcome = self_test._run_child(vp9gpu.devices()[0], Part(), portable=False)
    assert outcome.obstacle and not outcome.fault, outcome


def test_a_hang_is_a_fault(driver, monkeypatch):
    driver("import time; time.sleep(600)")
    monkeypatch.setattr(self_test, "PATIENCE_SECONDS", 0.1)
    assert (
        "did not finish" in self_test._run_child(vp9gpu.devices()[0], Part(), portable=True).fault
    )


def test_a_hanging_compiler_is_named_with_the_place(driver, monkeypatch):
    driver("import pyopencl, time; pyopencl.Program.build = lambda *_: time.sleep(600)")
    monkeypatch.setattr(self_test, "PATIENCE_SECONDS", 5)
    monkeypatch.setattr(self_test, "_MOST_STEPS", 100)
    outcome = self_test._run_child(vp9gpu.devices()[0], Part(), portable=True)
    assert outcome.fault.startswith("it hung for 5 s while compiling"), outcome
    assert " in _build\n" in outcome.log


def test_each_stream_is_a_step_and_the_parent_outwaits_them_all():
    steps = []
    assert _known_answers._test(vp9gpu.devices()[0], Part("lookahead"), False, steps.append) == {}
    assert len(STREAMS["lookahead"]) < len(steps) < self_test._MOST_STEPS


def test_a_frozen_program_is_not_started_again(monkeypatch):
    monkeypatch.setattr(sys, "frozen", True, raising=False)
    assert self_test._run_child(vp9gpu.devices()[0], Part(), portable=False).obstacle
