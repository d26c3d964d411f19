"""BD-rate against vpxenc's real-time mode. Exits with 1 if a run fails or does not count."""

import argparse
import sys
from collections.abc import Iterator
from concurrent.futures import Executor, Future, as_completed
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from benchmarks import options, results, tables
from benchmarks.anchor import (
    ANCHOR_PRESET,
    AnchorCache,
    run_vpxenc,
    vpxenc_flags,
    vpxenc_version,
)
from benchmarks.clips import Clip
from benchmarks.encoding import MAX_DELAY, describe, device_name, encode_frames, worker_pool
from benchmarks.quality import CodedFrame, Run, measure
from benchmarks.yardstick import (
    broken_conditions,
    buffer_levels_ms,
    largest_key_frame,
    look_ahead_faults,
    rate_kbps,
    yardstick_config,
)

# On still content the first frame decides a short clip, so these are also scored without it.
LENGTHENED_CLIPS = ("talk_1080p", "screen_1080p")
LENGTHENED_FRAMES = 450
LENGTHENED_FIRST_SCORED = 150


@dataclass(frozen=True)
class Job:
    """One point of one curve."""

    clip: Clip
    first_scored: int
    kbps: int
    encoder: str
    preset: int

    @property
    def is_extra(self) -> bool:
        """Another of vpxenc's presets, which is only scored by PSNR at the clip's own length."""
        return self.encoder == "vpxenc" and self.preset != ANCHOR_PRESET


def run_vp9gpu(job: Job, settings: dict[str, Any], vmaf_stride: int, limit: int) -> Run:
    """Also encodes the first `limit` frames on their own, to show that nothing looks ahead."""
    config = yardstick_config(job.clip, job.kbps, **{"speed": job.preset, **settings})
    payloads = []

    def stream() -> Iterator[CodedFrame]:
        for packet in encode_frames(replace(config, max_delay=MAX_DELAY), job.clip.frames()):
            payloads.append(packet.data)
            yield CodedFrame(packet.data, packet.reconstruction)

    run = measure(job.clip, job.kbps, stream(), vmaf_stride)
    if limit:
        head = job.clip.with_length(min(limit, job.clip.length - 1))
        cut_short = encode_frames(replace(config, reconstruction=False), head.frames())
        run.faults += look_ahead_faults(payloads, [packet.data for packet in cut_short])
    return run


def score(job: Job, run: Run, anchor: Run) -> results.Record:
    clip = job.clip
    return {
        "kbps": rate_kbps(run.sizes[job.first_scored :], clip.fps),
        "psnr": run.psnr(clip, job.first_scored),
        "vmaf": run.vmaf(),
        "lowest_buffer_ms": min(buffer_levels_ms(run.sizes, job.kbps, clip.fps)),
        "key_frame_in_mean_frames": largest_key_frame(run, clip.fps),
        "faults": broken_conditions(clip, run, anchor),
    }


def plan(clips: list[Clip], args: argparse.Namespace) -> list[Job]:
    """Anchors first, since the others are judged by them; then the longest jobs first."""
    spans = [(clip, 0) for clip in clips]
    if args.lengthened:
        longer = [c.with_length(LENGTHENED_FRAMES) for c in clips if c.name in LENGTHENED_CLIPS]
        spans += [(clip, LENGTHENED_FIRST_SCORED) for clip in longer]
    spans.sort(key=lambda span: -span[0].frame_bytes * span[0].length)
    curves = [("vpxenc", preset) for preset in [ANCHOR_PRESET, *args.vpxenc_presets]]
    curves += [("vp9gpu", preset) for preset in args.presets]
    jobs = [
        Job(clip, first_scored, kbps, encoder, preset)
        for clip, first_scored in spans
        for encoder, preset in dict.fromkeys(curves)
        for kbps in clip.rates_kbps
    ]
    jobs = [job for job in jobs if not (job.is_extra and job.first_scored)]
    return sorted(jobs, key=lambda job: job != _anchor_of(job))


def run_jobs(pool: Executor, jobs: list[Job], args: argparse.Namespace) -> Iterator[results.Record]:
    """Yields each job's point as it is finished."""
    cache = AnchorCache(args.anchor_cache)
    settings = options.device_settings(args) | dict(args.set)
    settings.update(error_resilient=args.error_resilient, reconstruction=args.verify)

    def flags(job: Job) -> list[str]:
        return vpxenc_flags(job.clip, job.kbps, job.preset, args.error_resilient)

    futures: dict[Job, Future[Run]] = {}
    uncached = set()
    for job in jobs:
        stride = 0 if job.is_extra or job.first_scored else args.vmaf
        if job.encoder == "vp9gpu":
            futures[job] = pool.submit(run_vp9gpu, job, settings, stride, args.look_ahead_limit)
        elif cached := cache.get(job.clip, flags(job), stride):
            futures[job] = Future()
            futures[job].set_result(cached if stride else replace(cached, vmaf_stride=0))
        else:
            job.clip.file()  # written once here, not by every worker
            futures[job] = pool.submit(run_vpxenc, job.clip, job.kbps, flags(job), stride)
            uncached.add(job)

    job_of = {future: job for job, future in futures.items()}
    for future in as_completed(job_of):
        job = job_of[future]
        point = {
            "clip": job.clip.name,
            "frames": job.clip.length,
            "first_scored": job.first_scored,
            "encoder": job.encoder,
            "preset": job.preset,
            "target_kbps": job.kbps,
        }
        try:
            if job in uncached:
                cache.put(job.clip, flags(job), future.result())
            point |= score(job, future.result(), futures[_anchor_of(job)].result())
        except Exception as error:
            point["faults"] = [describe(error)]
        yield point


def main() -> int:
    parser = options.clip_parser(__doc__, ".bench/compression.json")
    add = parser.add_argument
    add("--anchor-cache", type=Path, default=Path(".bench/anchor.json"), metavar="FILE")
    add("--vpxenc-presets", nargs="+", type=int, default=[], metavar="N", help="more curves")
    add("--verify", action="store_true", help="compare both decoders with the reconstruction")
    add("--vmaf", nargs="?", type=options.positive, const=5, default=0, metavar="STRIDE")
    add("--error-resilient", action="store_true", help="on both encoders")
    add("--lengthened", action="store_true", help="also talk and screen, the last 300 of 450")
    add("--look-ahead-limit", type=int, default=10, metavar="FRAMES", help="0 skips that check")
    options.add_job_options(parser)
    args = parser.parse_args()
    jobs = plan(options.load_clips(parser, args), args)

    record: results.Record = {
        "benchmark": "compression",
        "vpxenc": vpxenc_version(),
        "anchor_preset": ANCHOR_PRESET,
        "error_resilient": args.error_resilient,
        "settings": dict(args.set),
        "verified": args.verify,
        "vmaf_stride": args.vmaf,
        "points": [],
    }
    with worker_pool(args.jobs) as pool:
        if args.presets:
            # Alone and first, so that the workers find the kernels compiled.
            record["device"] = pool.submit(device_name, options.device_settings(args)).result()
        for point in run_jobs(pool, jobs, args):
            record["points"].append(point)
            results.save(args.output, record)
    print(tables.compression(record))
    return any(p["faults"] for p in record["points"] if p["encoder"] == "vp9gpu" or "kbps" not in p)


def _anchor_of(job: Job) -> Job:
    return replace(job, encoder="vpxenc", preset=ANCHOR_PRESET)


if __name__ == "__main__":
    sys.exit(main())
