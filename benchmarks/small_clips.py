"""Measures many small clips and many streams, where the host's time for a frame is the limit.

    python -m benchmarks.small_clips street_1080p.264 --gpu

batch: vp9gpu-batch on links to crops of the clip, less its time for a few of the jobs, against
    x264 veryfast with one job on each core.
writers: the same crops as RGB arrays, through a Writer for each clip on several threads.
keys: one Writer at the last size, with a key frame every second frame.
live: many Encoders at 30 frames/s, and the share of their packets that come within a frame time.
"""

import argparse
import itertools
import random
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np

import vp9gpu
from benchmarks import results, tables
from benchmarks.anchor import CORES
from benchmarks.clips import Clip, Plane, video_frame
from benchmarks.encoding import device_name, worker_pool
from benchmarks.options import clip_parser, device_settings, load_clips, positive
from benchmarks.results import Record
from benchmarks.yardstick import yardstick_config

CROPS = 8
MIXED_SHARE = 0.25
X264 = {"preset": "veryfast", "crf": "23"}
LIVE_FPS = 30
LIVE_BITS_A_SAMPLE = 0.07  # about 2 Mbit/s at 720p
LIVE_HELD_FRAMES = 60
WARM_UP_FRAMES = 10


def size(text: str) -> tuple[int, int]:
    width, height = map(positive, text.split("x"))
    return width, height


def main(arguments: Sequence[str] | None = None) -> None:
    parts = {"batch": batch_rows, "writers": writer_rows, "keys": key_rows, "live": live_rows}
    parser = clip_parser(__doc__, "small-clips.json", has_rates=False)
    add = parser.add_argument
    add("--parts", nargs="+", choices=list(parts), default=list(parts))
    add("--sizes", nargs="+", type=size, default=[(256, 256), (640, 480)], metavar="WxH")
    add("--frames", type=positive, default=100, metavar="N", help="of each small clip")
    add("--jobs", type=positive, default=336, metavar="N", help="of the batch")
    add("--few-jobs", type=positive, default=16, metavar="N", help="whose time is taken off")
    add("--streams", nargs="+", type=positive, default=[None], metavar="N", help="of the batch")
    add("--processes", nargs="+", type=positive, default=[None], metavar="N", help="of the batch")
    add("--h264", action="store_true", help="the batch's inputs are MP4 files, and not y4m")
    add("--mixed", action="store_true", help="the batch's sides vary by a quarter either way")
    add("--no-x264", action="store_true")
    add("--threads", type=positive, default=8, metavar="N", help="that have a Writer")
    add("--writers", type=positive, default=64, metavar="N", help="clips that those write in all")
    add("--key-frames", type=positive, default=1000, metavar="N", help="frames of the part `keys`")
    add("--encoders", type=positive, default=64, metavar="N")
    add("--live-size", type=size, default=(1280, 720), metavar="WxH")
    add("--seconds", type=float, default=10, metavar="S", help="of each live stream")
    args = parser.parse_args(arguments)
    if args.jobs <= args.few_jobs:
        parser.error("--jobs must be more than --few-jobs")
    clips = load_clips(parser, args, needs_rates=False)
    for clip, (width, height) in itertools.product(clips, args.sizes):
        if width > clip.width or height > clip.height:
            parser.error(f"{clip.name} is too small for crops of {width}x{height}")
    record: Record = {"device": device_name(device_settings(args)), "cores": CORES, "rows": []}
    for part, clip in itertools.product(args.parts, clips):
        for row in parts[part](clip, args):
            record["rows"].append({"part": part, "clip": clip.name, "encoder": "vp9gpu", **row})
            results.save(args.output, record)
            print(record["rows"][-1], file=sys.stderr, flush=True)
    print(tables.figures(record))


def crops(clip: Clip, width: int, height: int, frames: int) -> list[Clip]:
    whole = clip.with_length(frames)
    return [whole.cropped(*_corner(clip, width, height, n), width, height) for n in range(CROPS)]


def mixed_crops(clip: Clip, width: int, height: int, frames: int, count: int) -> list[Clip]:
    """Their sizes are drawn at random, the same in every run."""
    draw = random.Random(0)

    def side(usual: int, most: int) -> int:
        return min(max(round(usual * draw.uniform(1 - MIXED_SHARE, 1 + MIXED_SHARE)), 2), most) & ~1

    sizes = [(side(width, clip.width), side(height, clip.height)) for _ in range(count)]
    whole = clip.with_length(frames)
    return [whole.cropped(*_corner(clip, *own, n % CROPS), *own) for n, own in enumerate(sizes)]


def _corner(clip: Clip, width: int, height: int, number: int) -> tuple[int, int]:
    """Crops lie evenly along the picture's diagonal."""
    spare_x, spare_y, last = clip.width - width, clip.height - height, CROPS - 1
    return spare_x * number // last & ~1, spare_y * number // last & ~1


def batch_rows(clip: Clip, args: argparse.Namespace) -> Iterator[Record]:
    for width, height in args.sizes:
        shape = clip, width, height, args.frames
        clips = mixed_crops(*shape, args.jobs) if args.mixed else crops(*shape)
        with tempfile.TemporaryDirectory() as folder:
            links = _links(clips, Path(folder), args)
            name = f"{'about ' * args.mixed}{width}x{height}"
            shown: Record = {"size": name, "input": links[0].suffix[1:]}
            peer = 0.0 if args.no_x264 else args.jobs * args.frames / _x264_seconds(links)
            if peer:
                figures: Record = shown | {"frames/s": peer}
                yield {"encoder": "x264", "preset": X264["preset"], "figures": figures}
            for preset, streams, count in itertools.product(
                args.presets, args.streams, args.processes
            ):
                flags = [f"--cpu-used={preset}"] + [f"--streams={streams}"] * bool(streams)
                flags += [f"--processes={count}"] * bool(count)
                flags += [f"--device={args.device}"] * bool(args.device) + ["--gpu"] * args.gpu
                counts = (1, args.few_jobs, args.jobs)  # The first fills the cache of kernels.
                _, few, many = (_batch_seconds(links[:jobs], flags) for jobs in counts)
                frames = (args.jobs - args.few_jobs) * args.frames
                seconds, cpu_seconds = many - few
                figures = shown | {"frames/s": frames / seconds, "streams": streams or "default"}
                figures["processes"] = count or "default"
                figures["host CPU a frame, ms"] = 1000 * cpu_seconds / frames
                if peer:
                    figures["times x264"] = figures["frames/s"] / peer
                yield {"preset": preset, "figures": figures}


def _links(clips: list[Clip], folder: Path, args: argparse.Namespace) -> list[Path]:
    """One for each job, to the clips in turn."""
    files = [clip.y4m.resolve() for clip in clips]
    if args.h264:
        coded = [folder / f"clip-{number}.mp4" for number in range(len(files))]
        for source, destination in zip(files, coded, strict=True):
            _x264(source, destination)
        files = coded
    links = [folder / f"{number}{files[0].suffix}" for number in range(args.jobs)]
    for link, file in zip(links, itertools.cycle(files)):
        link.symlink_to(file)
    return links


def _batch_seconds(inputs: list[Path], flags: list[str]) -> Any:
    """On the clock, and of CPU time."""

    def now() -> Any:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return np.array([time.perf_counter(), usage.ru_utime + usage.ru_stime])

    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "vp9gpu._cli.batch", "-q", *flags, f"--out-dir={folder}"]
        start = now()
        subprocess.run([*command, *inputs], check=True)
        return now() - start


def _x264_seconds(inputs: list[Path]) -> float:
    """Without the start of the workers."""
    with worker_pool(CORES) as pool:
        list(pool.map(_x264, inputs[: 2 * CORES]))
        start = time.perf_counter()
        list(pool.map(_x264, inputs))
        return time.perf_counter() - start


def _x264(path: Path, destination: Path | None = None) -> None:
    destination = destination or path.with_suffix(".x264.mp4")
    with av.open(str(path)) as source, av.open(str(destination), "w") as output:
        video = source.streams.video[0]
        stream = output.add_stream("libx264", video.guessed_rate, X264)
        decoder, encoder = video.codec_context, stream.codec_context
        encoder.width, encoder.height, encoder.pix_fmt = decoder.width, decoder.height, "yuv420p"
        decoder.thread_count = encoder.thread_count = 1
        for frame in source.decode(video):
            frame.pict_type = av.video.frame.PictureType.NONE  # Or each would be a key frame.
            output.mux(stream.encode(frame))
        output.mux(stream.encode(None))


def _rgb(clip: Clip) -> list[Plane]:
    frames = map(video_frame, clip.frames())
    return [np.ascontiguousarray(frame.to_ndarray(format="rgb24"), np.uint8) for frame in frames]


def _writer_rate(clips: Sequence[Sequence[Plane]], threads: int, settings: Record) -> float:
    """In frames a second, with opening and closing, after a run that compiles the kernels."""

    def write(number: int, images: Sequence[Plane]) -> None:
        with vp9gpu.Writer(Path(folder, f"{number}.webm"), **settings) as writer:
            for image in images:
                writer.write(image)

    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(threads) as pool:
        write(0, clips[0][:WARM_UP_FRAMES])
        start = time.perf_counter()
        list(pool.map(write, itertools.count(1), clips))
        return sum(map(len, clips)) / (time.perf_counter() - start)


def writer_rows(clip: Clip, args: argparse.Namespace) -> Iterator[Record]:
    for width, height in args.sizes:
        images = [_rgb(crop) for crop in crops(clip, width, height, args.frames)]
        clips = [images[number % CROPS] for number in range(args.writers)]
        for preset in args.presets:
            settings = device_settings(args) | {"fps": clip.fps, "speed": preset}
            figures: Record = {"size": f"{width}x{height}", "threads": args.threads}
            figures["frames/s"] = _writer_rate(clips, args.threads, settings)
            yield {"preset": preset, "figures": figures}


def key_rows(clip: Clip, args: argparse.Namespace) -> Iterator[Record]:
    width, height = args.sizes[-1]
    held = _rgb(crops(clip, width, height, args.frames)[CROPS // 2])
    images = list(itertools.islice(itertools.cycle(held + held[-2:0:-1]), args.key_frames))
    for preset in args.presets:
        settings = device_settings(args) | {"fps": clip.fps, "speed": preset}
        rate = _writer_rate([images], 1, settings | {"keyframe_max_distance": 2})
        yield {"preset": preset, "figures": {"size": f"{width}x{height}", "frames/s": rate}}


def live_rows(clip: Clip, args: argparse.Namespace) -> Iterator[Record]:
    width, height = args.live_size
    scaled = clip.scaled(width, height)
    held = list(scaled.with_length(LIVE_HELD_FRAMES).frames(in_memory=True))
    kbps = max(round(LIVE_BITS_A_SAMPLE * width * height * LIVE_FPS / 1000), 1)
    for preset in args.presets:
        settings = device_settings(args) | {"fps": Fraction(LIVE_FPS), "speed": preset}
        config = yardstick_config(scaled, kbps, **settings)
        count = max(round(args.seconds * LIVE_FPS), 1)
        delays = np.array(_live_delays(config, held + held[-2:0:-1], args.encoders, count))
        figures = {
            "size": f"{width}x{height}",
            "encoders": args.encoders,
            "within a frame time, %": 100 * float(np.mean(delays <= 1 / LIVE_FPS)),
            "median, ms": 1000 * float(np.median(delays)),
            "99th percentile, ms": 1000 * float(np.percentile(delays, 99)),
            "frames/s": delays.size / ((count - 1) / LIVE_FPS + float(delays[:, -1].max())),
        }
        yield {"preset": preset, "figures": figures}


def _live_delays(
    config: vp9gpu.Config, loop: Sequence[object], streams: int, count: int
) -> list[list[float]]:
    """[stream][frame], in seconds from when a frame is due, so that falling behind counts. The
    streams' clocks are spread over a frame time."""

    def warm_up(number: int, encoder: vp9gpu.Encoder) -> None:
        for index in range(WARM_UP_FRAMES):
            encoder.encode(loop[(number + index) % len(loop)])

    def run(number: int, encoder: vp9gpu.Encoder) -> list[float]:
        delays = []
        for index in range(count):
            due = start + (index + number / streams) / LIVE_FPS
            time.sleep(max(due - time.perf_counter(), 0))
            encoder.encode(loop[(number + WARM_UP_FRAMES + index) % len(loop)])
            delays.append(time.perf_counter() - due)
        return delays

    with ExitStack() as stack, ThreadPoolExecutor(streams) as pool:
        encoders = [stack.enter_context(vp9gpu.Encoder(config)) for _ in range(streams)]
        list(pool.map(warm_up, range(streams), encoders))
        start = time.perf_counter() + 1 / LIVE_FPS
        return list(pool.map(run, range(streams), encoders))


if __name__ == "__main__":
    main()
