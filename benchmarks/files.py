"""BD-rate at constant quality against two-pass vpxenc. Exits with 1 if a run fails.

The other encoders' curves come from --curves. vpxenc is run on a clip that is not there.
"""

import argparse
import os
import sys
from collections.abc import Iterator
from concurrent.futures import Executor, as_completed
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import vp9gpu
from benchmarks import options, results, tables
from benchmarks.anchor import AnchorCache
from benchmarks.clips import Clip
from benchmarks.curves import Curves, Preset
from benchmarks.encoding import describe, device_name, worker_pool
from benchmarks.file_yardstick import LEVELS, VMAF_STRIDE, file_settings
from benchmarks.peers import FILE_ANCHOR, PEERS, run_peer
from benchmarks.quality import CodedFrame, Run, measure
from benchmarks.recorded import BUNDLED, RecordedCurves
from benchmarks.results import Record
from benchmarks.yardstick import rate_kbps


@dataclass(frozen=True)
class Job:
    """One point of one curve."""

    clip: Clip
    preset: Preset
    level: int

    def point(self, figures: Record) -> Record:
        place = {"clip": self.clip.short_name, "frames": self.clip.length, "level": self.level}
        encoder, preset = self.preset
        return place | {"encoder": encoder, "preset": preset, "faults": []} | figures


def run_vp9gpu(job: Job, settings: dict[str, Any], vmaf_stride: int) -> Run:
    stream: list[CodedFrame] = []
    with open(os.devnull, "wb") as nowhere:
        vp9gpu.encode(
            job.clip.file(),
            nowhere,
            on_packet=lambda packet: stream.append(CodedFrame(packet.data, packet.reconstruction)),
            **file_settings(job.level, job.preset.cpu_used) | settings,
        )
    run = measure(job.clip, 0, stream, vmaf_stride)
    if len(stream) != job.clip.length:
        run.faults.append(f"{len(stream)} packets for {job.clip.length} frames")
    return run


def score(clip: Clip, run: Run) -> Record:
    return {
        "kbps": rate_kbps(run.sizes, clip.fps),
        "psnr": run.psnr(clip),
        "vmaf": run.vmaf(),
        "shortfall_db": run.shortfall_db(clip),
        "frame_bytes": run.sizes,
        "frame_psnr": [round(db, 2) for db in run.frame_psnr(clip)],
        "faults": run.faults,
    }


def plan(
    clips: list[Clip], recorded: RecordedCurves, args: argparse.Namespace
) -> tuple[list[Job], list[Record]]:
    """The jobs, with the longest first, and the points that need none."""
    jobs: list[Job] = []
    points: list[Record] = []
    for name, peer in PEERS.items():
        for clip in clips:
            own = [Job(clip, peer.preset, level) for level in LEVELS]
            curve = None if name in args.run else recorded.get(peer.title, clip)
            if curve:
                points += map(Job.point, own, curve)
            elif name in args.run or peer is FILE_ANCHOR:
                jobs += own
    for preset in dict.fromkeys(args.presets):
        jobs += [Job(clip, Preset("vp9gpu", preset), level) for clip in clips for level in LEVELS]
    jobs.sort(key=lambda j: (j.preset != FILE_ANCHOR.preset, -j.clip.frame_bytes * j.clip.length))
    return jobs, points


def run_jobs(pool: Executor, jobs: list[Job], args: argparse.Namespace) -> Iterator[Record]:
    """Yields each job's point as it is finished."""
    cache, stride = AnchorCache(args.anchor_cache), VMAF_STRIDE * args.vmaf
    settings = options.device_settings(args) | dict(args.set) | {"reconstruction": args.verify}
    job_of = {}
    for job in jobs:
        peer = PEERS.get(job.preset.encoder)
        if peer is None:
            job_of[pool.submit(run_vp9gpu, job, settings, stride)] = job
        elif cached := cache.get(job.clip, peer.flags(job.level), stride, peer.version()):
            yield job.point(score(job.clip, cached))
        else:
            job_of[pool.submit(run_peer, peer, job.clip, job.level, stride)] = job
    for future in as_completed(job_of):
        job = job_of[future]
        try:
            run = future.result()
            if peer := PEERS.get(job.preset.encoder):
                cache.put(job.clip, peer.flags(job.level), run, peer.version())
            figures = score(job.clip, run)
        except Exception as error:
            figures = {"faults": [describe(error)]}
        yield job.point(figures)


def main(arguments: list[str] | None = None) -> int:
    parser = options.clip_parser(__doc__, ".bench/files.json", has_rates=False)
    add = parser.add_argument
    add("--curves", type=Path, default=BUNDLED, metavar="FILE", help="other encoders' curves")
    add("--run", nargs="+", choices=PEERS, default=[], help="run these, though they are recorded")
    add("--save-curves", type=Path, metavar="FILE", help="--curves, with those that were run")
    add("--anchor-cache", type=Path, default=Path(".bench/file-anchor.json"), metavar="FILE")
    add("--verify", action="store_true", help="compare both decoders with the reconstruction")
    add("--vmaf", action="store_true", help=f"also by VMAF, of one frame in {VMAF_STRIDE}")
    options.add_job_options(parser)
    args = parser.parse_args(arguments)
    try:
        recorded = RecordedCurves(args.curves)
    except (OSError, ValueError) as error:
        parser.error(f"{args.curves}: {error}")
    clips = options.load_clips(parser, args, needs_rates=False)
    jobs, points = plan(clips, recorded, args)
    if any(job.preset == FILE_ANCHOR.preset for job in jobs):
        options.require_vpxenc(parser)

    record: Record = {
        "benchmark": "files",
        "anchor_preset": FILE_ANCHOR.preset.cpu_used,
        "settings": dict(args.set),
        "verified": args.verify,
        "vmaf_stride": VMAF_STRIDE * args.vmaf,
        "points": points,
    }
    with worker_pool(args.jobs) as pool:
        if args.presets:
            # Alone and first, so that the workers find the kernels compiled.
            record["device"] = pool.submit(device_name, options.device_settings(args)).result()
        results.save(args.output, record)
        for point in run_jobs(pool, jobs, args):
            points.append(point)
            results.save(args.output, record)
    if args.save_curves:
        _save_curves(recorded, Curves(record), clips, args.save_curves)
    print(tables.files(record))
    return any(point["faults"] for point in points)


def _save_curves(recorded: RecordedCurves, curves: Curves, clips: list[Clip], path: Path) -> None:
    for peer in PEERS.values():
        for clip in clips:
            points = curves.points(clip.short_name, peer.preset)
            if points and curves.counts(clip.short_name, peer.preset):
                recorded.put(peer.title, clip, points)
    recorded.save(path)


if __name__ == "__main__":
    sys.exit(main())
