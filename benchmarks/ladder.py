"""The time of a ladder against that of its top rendition alone, from a compressed file to DASH."""

import argparse
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import av

import vp9gpu
from benchmarks import options, results
from benchmarks.results import Record


def time_run(clip: Path, heights: list[int], settings: dict[str, Any]) -> Record:
    """The whole call, with opening and muxing."""
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        summary = vp9gpu.encode(clip, Path(folder, "ladder.mpd"), ladder=heights, **settings)
        seconds = time.perf_counter() - started
    return {
        "seconds": seconds,
        "frames": summary.frames,
        "device": summary.device.name,
        "heights": [each.config.height for each in summary.renditions],
        "kbps": [each.bitrate_kbps for each in summary.renditions],
    }


def compare(clip: Path, heights: list[int], settings: dict[str, Any], laps: int) -> Record:
    """The two take turns, after a run that compiles the kernels."""
    time_run(clip, heights, settings)
    choices = ([max(heights)], heights)
    runs = [[time_run(clip, each, settings) for each in choices] for _ in range(laps)]
    top, ladder = (statistics.median(lap[n]["seconds"] for lap in runs) for n in range(2))
    times = {"top_seconds": top, "seconds": ladder, "ratio": ladder / top}
    return runs[0][1] | times | {"clip": clip.stem, "preset": settings["speed"]}


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("clips", nargs="+", type=Path, metavar="CLIP", help="any video that FFmpeg reads")
    add("-o", "--output", type=Path, default=Path(".bench/ladder.json"))
    add("--heights", nargs="+", type=options.positive, default=[1080, 720, 360], metavar="N")
    add("--presets", nargs="+", type=int, default=[options.DEFAULT_PRESET], metavar="N")
    add("--repeat", type=options.positive, default=1, help="play each clip so many times over")
    add("--laps", type=options.positive, default=3)
    add("--device", help="index or part of the name")
    add("--gpu", action="store_true", help="fail unless a GPU is used")
    args = parser.parse_args(arguments)
    points: list[Record] = []
    print("| Clip | Preset | Frames | Heights | Top alone, s | Ladder, s | Ratio |")
    print("| --- | --- | --- | --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as folder:
        for source in args.clips:
            clip = repeated(source, args.repeat, Path(folder))
            for preset in args.presets:
                settings = options.device_settings(args) | {"speed": preset}
                points.append(point := compare(clip, args.heights, settings, args.laps))
                results.save(args.output, {"benchmark": "ladder", "points": points})
                print(
                    "| {clip} | {preset} | {frames} | {heights} | {top_seconds:.2f} "
                    "| {seconds:.2f} | {ratio:.2f} |".format(**point),
                    flush=True,
                )
    return 0


def repeated(source: Path, times: int, folder: Path) -> Path:
    """The video's packets again and again, so that opening weighs less and decoding the same."""
    if times == 1:
        return source
    path, end = folder / f"{source.stem}.mkv", 0
    with av.open(path, "w") as output:
        for _ in range(times):
            with av.open(source) as container:
                video, offset = container.streams.video[0], end
                if not output.streams:
                    copy = output.add_stream_from_template(video)
                for packet in container.demux(video):
                    if not packet.size:
                        continue
                    if packet.pts is None or packet.dts is None:
                        raise SystemExit(f"{source} has no timestamps, so it cannot be repeated")
                    packet.pts, packet.dts = packet.pts + offset, packet.dts + offset
                    end = max(end, packet.pts + (packet.duration or 1))
                    packet.stream = copy
                    output.mux_one(packet)
    return path


if __name__ == "__main__":
    sys.exit(main())
