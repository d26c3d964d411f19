"""The yardstick for files: its arithmetic, its recorded curves, and whole runs on a tiny clip."""

import json
import math
import sys
from dataclasses import replace

import pytest
import scenes
from media import ROOT, needs, y4m

from benchmarks import api_timing, command_timing, files, report, speed, tables
from benchmarks.clips import KNOWN_CLIPS, ClipSettings, load_clip
from benchmarks.curves import Curves, Preset
from benchmarks.file_yardstick import LEVELS, TIMING_LEVEL
from benchmarks.peers import FILE_ANCHOR, PEERS, run_peer
from benchmarks.quality import Run, measure_file
from benchmarks.recorded import BUNDLED, RecordedCurves
from vp9gpu import Config

SIZE, FRAMES = 64, 8
CURVE = [(800, 39.0), (390, 35.0), (220, 33.5), (100, 30.0)]
OURS = Preset("vp9gpu", 9)


@pytest.fixture
def clip(tmp_path):
    frames = [b"".join(map(bytes, planes)) for planes in scenes.moving(SIZE, SIZE, FRAMES)]
    source = tmp_path / "boxes.y4m"
    source.write_bytes(y4m(frames, b"YUV4MPEG2 W64 H64 F25:1 C420jpeg\n"))
    return load_clip(source, tmp_path, ClipSettings(()))


def run_files(clip, *flags):
    """The exit status and the results."""
    folder = clip.y4m.parent
    places = ["--work", folder, "-o", folder / "out.json", "--anchor-cache", folder / "cache.json"]
    status = files.main(list(map(str, [clip.y4m, *places, "--jobs=1", *flags])))
    return status, json.loads((folder / "out.json").read_text())


def write_curves(clip, **more):
    path = clip.y4m.with_name("curves.json")
    points = [{"kbps": kbps, "psnr": psnr} for kbps, psnr in CURVE]
    path.write_text(json.dumps({FILE_ANCHOR.title: {clip.name: points}} | more))
    return path


def curve(clip, preset, scale=1, gain_db=0, **more):
    encoder, number = preset
    fixed = {"clip": clip, "encoder": encoder, "preset": number, "faults": []}
    return [
        fixed | {"level": level, "kbps": kbps * scale, "psnr": psnr + gain_db} | more
        for level, (kbps, psnr) in zip(LEVELS, CURVE, strict=True)
    ]


def record_of(points):
    switches = dict.fromkeys(["settings", "verified", "vmaf_stride"], False)
    return switches | {"benchmark": "files", "anchor_preset": 1, "points": points}


def columns(text, title):
    """Each column of the table under a heading, without its header."""
    table = text.split(f"### {title}")[1].split("\n\n")[1]
    rows = [line.strip("| ").split(" | ")[1:] for line in table.splitlines()[2:]]
    return list(map(list, zip(*rows, strict=True)))


def test_the_shortfall_is_that_of_the_worst_twentieth(clip):
    run = Run(0, squared_errors=[100] * 19 + [700] + [100] * 19 + [500])
    assert run.shortfall_db(clip) == pytest.approx(10 * math.log10(600 / 125))
    assert Run(0, squared_errors=[100, 300]).shortfall_db(clip) == pytest.approx(1.7609, abs=1e-4)


def test_the_tables_give_each_clip_the_mean_and_the_worst():
    points = curve("a", FILE_ANCHOR.preset, shortfall_db=2) + curve("b", FILE_ANCHOR.preset)
    points += curve("a", OURS, 0.8, shortfall_db=1) + curve("b", OURS, 1.1, shortfall_db=4)
    points += curve("a", PEERS["x264"].preset, 1.5)
    text = tables.files(record_of(points))
    assert columns(text, "BD-rate by PSNR") == [
        ["-20.0%", "+10.0%", "-5.0%", "+10.0%"],
        ["+50.0%", "n/a", "n/a", "n/a"],
    ]
    assert columns(text, "PSNR of the worst") == [
        ["1.00", "4.00", "2.50", "4.00"],
        ["2.00", "n/a", "n/a", "n/a"],
    ]


def test_the_worst_difference_of_psnr_is_the_farthest_either_way():
    points = curve("a", FILE_ANCHOR.preset) + curve("b", FILE_ANCHOR.preset)
    points += curve("a", OURS, gain_db=0.5) + curve("b", OURS, gain_db=-1, faults=["wrong"])
    text = tables.files(record_of(points))
    assert columns(text, "PSNR above") == [["+0.50", "-1.00 †", "-0.25 †", "-1.00 †"]]
    assert "- b, vp9gpu 9, level 24: wrong" in text


def test_the_bundled_curves_cover_every_known_clip_and_no_namesake(clip):
    shapes, recorded = json.loads(BUNDLED.read_text())["clips"], RecordedCurves(BUNDLED)
    for name in KNOWN_CLIPS:
        namesake = replace(clip, name=name)
        width, height, length = shapes[namesake.short_name]
        known = replace(namesake, width=width, height=height, length=length)
        for peer in PEERS.values():
            rates = [point["kbps"] for point in recorded.get(peer.title, known)]
            assert rates == sorted(rates, reverse=True)
            assert recorded.get(peer.title, known.with_length(length + 1)) is None


@pytest.mark.parametrize("text", ["", "[]", '{"x264": []}', '{"x264": {"a": [{"kbps": 1}]}}'])
def test_a_broken_file_of_curves_is_refused(clip, text, capsys):
    (path := clip.y4m.with_name("curves.json")).write_text(text)
    with pytest.raises(SystemExit, match="2"):
        run_files(clip, "--curves", path)
    assert f"error: {path}: " in capsys.readouterr().err


@pytest.mark.parametrize("name", [pytest.param("vpxenc", marks=needs("vpxenc")), "SVT-AV1", "x264"])
def test_a_peers_frames_are_scored_in_the_order_shown(clip, name):
    fine, coarse = (run_peer(PEERS[name], clip, level) for level in (LEVELS[0], LEVELS[-1]))
    assert len(fine.squared_errors) == FRAMES
    assert min(fine.frame_psnr(clip)) > 30, "a neighbouring frame gives under 25 dB"
    assert sum(fine.sizes) > sum(coarse.sizes) and fine.psnr(clip) > coarse.psnr(clip)


def test_a_run_is_scored_against_recorded_curves(clip):
    status, record = run_files(clip, "--presets=9", "--verify", "--curves", write_curves(clip))
    curves = Curves(record)
    assert (status, curves.presets) == (0, [OURS, FILE_ANCHOR.preset])
    assert curves.curve(clip.name, FILE_ANCHOR.preset) == CURVE
    points = curves.points(clip.name, OURS)
    assert [point["level"] for point in points] == list(LEVELS)
    assert [point["psnr"] for point in points] == sorted({p["psnr"] for p in points}, reverse=True)
    for point in points:
        assert point["kbps"] == pytest.approx(sum(point["frame_bytes"]) * 8 * 25 / FRAMES / 1000)


def test_a_run_that_fails_is_reported(clip, capsys):
    status, _ = run_files(clip, "--presets=9", "--set=min_q=64", "--curves", write_curves(clip))
    assert status == 1
    assert "level 51: ConfigError: min_q is 64" in capsys.readouterr().out


@needs("vpxenc")
def test_missing_curves_are_made_once_and_can_be_saved(clip, monkeypatch):
    saved = clip.y4m.with_name("saved.json")
    flags = ["--vmaf", "--presets", "--run", "x264"]
    made = Curves(run_files(clip, *flags, "--save-curves", saved)[1])
    assert made.presets == [FILE_ANCHOR.preset, PEERS["x264"].preset]

    monkeypatch.setattr(files, "run_peer", None)
    for again in (flags, ["--presets", "--curves", saved]):
        status, record = run_files(clip, *again)
        assert status == 0
        for preset in made.presets:
            for figure in ("kbps", "psnr", "vmaf", "shortfall_db"):
                found = Curves(record).mean(clip.name, preset, figure)
                assert found == pytest.approx(made.mean(clip.name, preset, figure), abs=1e-3)


def test_verifying_finds_a_wrong_reconstruction_and_a_missing_packet(clip, monkeypatch):
    encode = files.vp9gpu.encode

    def faulty(*arguments, on_packet, **settings):
        def spoil(packet):
            planes = tuple(plane.copy() for plane in packet.reconstruction)
            planes[1][2, 3] ^= packet.frame_number == 4
            on_packet(replace(packet, reconstruction=planes))

        encode(*arguments, on_packet=spoil, limit=FRAMES - 1, **settings)

    monkeypatch.setattr(files.vp9gpu, "encode", faulty)
    run = files.run_vp9gpu(files.Job(clip, OURS, LEVELS[0]), {"reconstruction": True}, 0)
    assert run.faults == [
        "vp9 differs at frame 4, plane U, row 2, column 3",
        "7 packets for 8 frames",
    ]


@needs("vpxenc")
def test_what_is_timed_is_what_is_scored(clip, monkeypatch, tmp_path):
    """Each command runs once here, and no time is judged."""

    def run_once(command, timed, pairs, frames=None):
        assert not command.has_rate
        output = tmp_path / "out.ivf"
        command.time(timed.file(), FRAMES, output)
        return {"bytes": sum(measure_file(clip, output).sizes)}

    monkeypatch.chdir(ROOT)
    monkeypatch.setattr(command_timing, "throughput", run_once)
    flags = f"--parts file --presets 9 --frames 16 --work {tmp_path} -o {tmp_path}/speed.json"
    monkeypatch.setattr(sys, "argv", ["speed", str(clip.y4m), *flags.split()])
    assert speed.main() == 0
    rows = json.loads((tmp_path / "speed.json").read_text())["rows"]
    timed = {row["encoder"]: row["figures"]["bytes"] for row in rows}
    scored = files.run_vp9gpu(files.Job(clip, OURS, TIMING_LEVEL), {}, 0)
    assert timed.pop("vp9gpu") == sum(scored.sizes)
    expected = {name: sum(run_peer(p, clip, TIMING_LEVEL).sizes) for name, p in PEERS.items()}
    assert timed == pytest.approx(expected, rel=0.05), "threads change the bytes a little"


def test_the_plot_pairs_each_encoders_speed_on_files_with_its_bd_rate(tmp_path, monkeypatch):
    x264, anchor = PEERS["x264"].preset, FILE_ANCHOR.preset
    points = curve("a", anchor) + curve("a", OURS, 0.8) + curve("a", x264, 1.5)
    rows = [
        {"part": part, "clip": "a", "encoder": e, "preset": p, "figures": {"frames/s": rate}}
        for part, (e, p), rate in [
            *(("file", *timing) for timing in ((anchor, 5), (OURS, 900), (x264, 100))),
            ("throughput", OURS, 1500),
        ]
    ]
    draw, drawn = report.plots.speed_against_bd_rate, {}
    monkeypatch.setattr(
        report.plots, "speed_against_bd_rate", lambda at, path: (drawn.update(at), draw(at, path))
    )
    report.plot([record_of(points), {"rows": rows}], tmp_path)
    expected = {anchor: (5, 0), OURS: (900, -20), x264: (100, 50)}
    assert drawn == {preset: pytest.approx(point) for preset, point in expected.items()}
    for name in ("file-rate-distortion.png", "file-speed-bd-rate.png"):
        assert (tmp_path / name).read_bytes().startswith(b"\x89PNG")


def test_tensors_are_timed_beside_the_file_and_compared_with_their_copies(clip):
    pytest.importorskip("torch")
    figures = api_timing.tensors(clip, Config(width=SIZE, height=SIZE, speed=9))
    assert "fault" not in figures
    sources = ("y4m", "float32", "bfloat16", "float32 in a list", "float32 one by one")
    assert {name for name in figures if name.endswith("frames/s")} == {
        f"{source}, frames/s" for source in sources
    }


@pytest.mark.parametrize(("part", "preset"), [("live", 5), ("look-ahead", 1)])
def test_a_slow_preset_is_timed_as_itself_with_look_ahead(clip, monkeypatch, part, preset):
    monkeypatch.setitem(speed.API_PARTS, part, lambda _, config: config.speed)
    assert speed._measure_api(part, replace(clip, rates_kbps=(100,)), {"speed": 1}) == preset
