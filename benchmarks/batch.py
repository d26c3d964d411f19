"""Measures batches: many jobs against vpxenc on every core, and what chunks cost.

    python -m benchmarks.batch skate_720p.mp4 ducks_720p.mp4 --presets 9 7

throughput: whole commands, start-up included, on jobs that are links to the clips in turn.
chunks: BD-rate against one piece with the same key-frame spacing, and PSNR around the joins.
"""

import argparse
import itertools
import math
import pickle
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path
from statistics import fmean
from typing import Any

import vp9gpu
from benchmarks import results, tables
from benchmarks.anchor import ANCHOR_PRESET, CORES, vpxenc_flags
from benchmarks.bd_rate import bd_rate
from benchmarks.clips import Clip
from benchmarks.encoding import device_name
from benchmarks.options import clip_parser, device_settings, load_clips, positive
from benchmarks.quality import Run, measure, read_frames
from benchmarks.results import Record
from benchmarks.yardstick import (
    BUFFER_INITIAL_MS,
    buffer_levels_ms,
    rate_kbps,
    yardstick_config,
    yardstick_flags,
)

PARTS = ("throughput", "chunks")
MODES = ("vbr", "cbr")
JOIN_FRAMES = 10  # on each side of a join


def main(arguments: Sequence[str] | None = None) -> None:
    parser = clip_parser(__doc__, "batch.json")
    add = parser.add_argument
    add("--parts", nargs="+", choices=PARTS, default=PARTS)
    add("--jobs", nargs="+", type=positive, default=[200], metavar="N")
    add("--streams", nargs="+", type=positive, default=[4], metavar="N", help="in each process")
    add("--processes", nargs="+", type=positive, default=[1], metavar="N", help="share the jobs")
    add("--anchor-jobs", type=int, metavar="N", help="for vpxenc (the most --jobs; 0 for none)")
    add("--chunk-seconds", type=float, default=5, metavar="S")
    add("--chunks", type=positive, default=3, metavar="N", help="clips are looped to this length")
    add("--modes", nargs="+", choices=MODES, default=MODES, help="the defaults, or the yardstick")
    args = parser.parse_args(arguments)
    if args.chunks < 2:
        parser.error("--chunks must be at least 2")
    clips = load_clips(parser, args)
    record: Record = {"device": device_name(device_settings(args)), "cores": CORES, "rows": []}
    measures = {"throughput": throughput_rows, "chunks": chunk_rows}
    for part in args.parts:
        for row in measures[part](clips, args):
            record["rows"].append({"part": part, **row})
            results.save(args.output, record)
            print(row, file=sys.stderr, flush=True)
    print(tables.figures(record))


def throughput_rows(clips: list[Clip], args: argparse.Namespace) -> Iterator[Record]:
    name = " + ".join(clip.name for clip in clips)
    anchor: Record = {}
    if count := max(args.jobs) if args.anchor_jobs is None else args.anchor_jobs:
        anchor = _timed(clips, count, _run_vpxenc)
        yield {"clip": name, "encoder": "vpxenc", "preset": ANCHOR_PRESET, "figures": anchor}
    for preset in args.presets:
        flags = yardstick_flags(clips[0].timing_kbps, preset)
        flags += [f"--device={args.device}"] * bool(args.device) + ["--gpu"] * args.gpu
        with tempfile.TemporaryDirectory() as folder:  # Fills the driver's cache of kernels.
            command = [sys.executable, "-m", "vp9gpu", "-q", *flags, "--limit=8", str(clips[0].y4m)]
            subprocess.run([*command, "-o", f"{folder}/out.ivf"], check=True)
        for count, processes, streams in itertools.product(args.jobs, args.processes, args.streams):
            encoder = _Vp9gpu(preset, processes, streams, device_settings(args))
            figures = _timed(clips, count, encoder) | {"processes": processes, "streams": streams}
            if anchor:
                figures["times vpxenc"] = figures["frames/s"] / anchor["frames/s"]
            yield {"clip": name, "encoder": "vp9gpu", "preset": preset, "figures": figures}


Links = list[tuple[Clip, Path]]


def _timed(clips: list[Clip], count: int, encode: Callable[[Links], None]) -> Record:
    """`encode` writes each link's output beside it, as IVF."""
    with tempfile.TemporaryDirectory() as folder:
        links = [(clips[n % len(clips)], Path(folder, f"{n}.y4m")) for n in range(count)]
        for clip, link in links:
            link.symlink_to(clip.file().resolve())
        start, start_cpu = time.perf_counter(), _children_cpu_s()
        encode(links)
        seconds, cpu_s = time.perf_counter() - start, _children_cpu_s() - start_cpu
        frames = sum(clip.length for clip, _ in links)
        figures: Record = {"jobs": count, "seconds": seconds, "frames/s": frames / seconds}
        figures["busy cores"] = cpu_s / seconds
        for clip, link in links[: len(clips)]:
            output = link.with_suffix(".ivf")
            if len({p.with_suffix(".ivf").read_bytes() for c, p in links if c is clip}) > 1:
                raise RuntimeError(f"the outputs of {clip.name} differ from each other")
            sizes = [len(frame.data) for frame in read_frames(output)]
            if len(sizes) != clip.length:
                raise RuntimeError(f"{clip.name} has {len(sizes)} of {clip.length} frames")
            figures[f"{clip.name}, kbit/s"] = rate_kbps(sizes, clip.fps)
        return figures


def _children_cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _run_vpxenc(links: Links) -> None:
    def run(clip: Clip, link: Path) -> None:
        command = ["vpxenc", "--quiet", "--disable-warning-prompt", "--threads=1"]
        command += vpxenc_flags(clip, clip.timing_kbps)
        subprocess.run([*command, link, "-o", link.with_suffix(".ivf")], check=True)

    with ThreadPoolExecutor(CORES) as pool:
        list(pool.map(run, *zip(*links, strict=True)))


class _Vp9gpu:
    """Runs `encode_many` in fresh interpreters. The command would give all jobs one rate."""

    _PROGRAM = (
        "import pickle, sys, vp9gpu; jobs, streams = pickle.load(sys.stdin.buffer);"
        "results = vp9gpu.encode_many(jobs, streams=streams);"
        "sys.exit(next((result.error for result in results if result.error), 0))"
    )

    def __init__(self, preset: int, processes: int, streams: int, device: dict[str, Any]) -> None:
        self._settings = device | {"speed": preset}
        self._processes = processes
        self._streams = streams

    def __call__(self, links: Links) -> None:
        jobs = [
            vp9gpu.BatchJob(
                link, link.with_suffix(".ivf"), _yardstick(clip, clip.timing_kbps) | self._settings
            )
            for clip, link in links
        ]
        share = math.ceil(len(jobs) / self._processes)
        with ThreadPoolExecutor(self._processes) as pool:
            list(pool.map(self._run, (jobs[n : n + share] for n in range(0, len(jobs), share))))

    def _run(self, jobs: list[vp9gpu.BatchJob]) -> None:
        work = pickle.dumps((jobs, self._streams))
        subprocess.run([sys.executable, "-c", self._PROGRAM], input=work, check=True)


def _yardstick(clip: Clip, kbps: int) -> dict[str, Any]:
    """The keywords of `encode` in which the yardstick differs from the defaults."""
    defaults = asdict(vp9gpu.Config(width=clip.width, height=clip.height, fps=clip.fps))
    return {k: v for k, v in asdict(yardstick_config(clip, kbps)).items() if v != defaults[k]}


def chunk_rows(clips: list[Clip], args: argparse.Namespace) -> Iterator[Record]:
    for short, preset, mode in itertools.product(clips, args.presets, args.modes):
        length = max(round(args.chunk_seconds * short.fps), 1)
        clip = short.with_length(args.chunks * length)
        settings = device_settings(args) | {"speed": preset, "keyframe_max_distance": length}
        settings["lookahead"] = 0
        whole, chunked = (
            _curve(clip, mode, settings, seconds) for seconds in (None, args.chunk_seconds)
        )
        figures = {"mode": mode} | chunk_figures(clip, length, whole, chunked)
        if mode == "cbr":
            for label, runs in (("one piece", whole), ("chunks", chunked)):
                figures[f"lowest buffer, {label}, ms"] = min(
                    min(buffer_levels_ms(run.sizes, run.target_kbps, clip.fps, BUFFER_INITIAL_MS))
                    for run in runs
                )
        yield {"clip": clip.name, "encoder": "vp9gpu", "preset": preset, "figures": figures}


def _curve(clip: Clip, mode: str, settings: dict[str, Any], seconds: float | None) -> list[Run]:
    with tempfile.TemporaryDirectory() as folder:
        jobs = [
            vp9gpu.BatchJob(
                clip.file(),
                Path(folder, f"{kbps}.ivf"),
                (_yardstick(clip, kbps) if mode == "cbr" else {"bitrate_kbps": kbps}) | settings,
            )
            for kbps in clip.rates_kbps
        ]
        done = vp9gpu.encode_many(jobs, chunk_seconds=seconds)
        if error := next((result.error for result in done if result.error), None):
            raise RuntimeError(error)
        streams = [read_frames(Path(result.destination)) for result in done]
        with ThreadPoolExecutor(CORES) as pool:
            return list(pool.map(measure, itertools.repeat(clip), clip.rates_kbps, streams))


def chunk_figures(clip: Clip, length: int, whole: list[Run], chunked: list[Run]) -> Record:
    """Gains in PSNR are over the same frames of one piece, averaged over joins and rates."""
    pairs = list(zip(whole, chunked, strict=True))
    side = min(JOIN_FRAMES, length)

    def gains(start: int, end: int) -> list[float]:
        return [
            10 * math.log10(_error(a, key + start, key + end) / _error(b, key + start, key + end))
            for a, b in pairs
            for key in range(length, clip.length, length)
        ]

    curves = (
        [(rate_kbps(r.sizes, clip.fps), r.psnr(clip)) for r in runs] for runs in (whole, chunked)
    )
    return {
        "BD-rate, %": bd_rate(*curves),
        "size, %": fmean(100 * (sum(b.sizes) / sum(a.sizes) - 1) for a, b in pairs),
        "before joins, dB": fmean(gains(-side, 0)),
        "key frames, dB": fmean(gains(0, 1)),
        "after joins, dB": fmean(gains(0, side)),
        "after the worst join, dB": min(gains(0, side)),
    }


def _error(run: Run, start: int, end: int) -> int:
    return max(sum(run.squared_errors[start:end]), 1)


if __name__ == "__main__":
    main()
