"""Speed, latency and host resources. Exits with 1 if a part fails; the others still run.

Through the command:
  throughput  frames a second and host CPU time, for every preset and for vpxenc
  file        the same with the file yardstick's flags, and for vpxenc, SVT-AV1 and x264
  2160p       the clip scaled to 3840x2160, over a quarter of the frames
  portable    with the portable twins of the vendor instructions forced
  pipe        from a pipe, beside merely reading that pipe
  start-up    the whole command for one frame
Through the Python interface:
  stages      time per stage, for every preset
  numpy       NumPy frames through Encoder, with max_delay
  eight       eight encoders in one process, over a quarter of the frames each
  writer      RGB frames through Writer
  tensors     float tensors through write_video, with look-ahead; it needs PyTorch
  live        the y4m file through encode(), for every preset
  look-ahead  the same with the file yardstick's settings
  formats     10 bits and 4:4:4 beside 8-bit 4:2:0, in both modes
  tone-map    HDR to 8 bits at twice the width and height, over a quarter of the frames
  latency     from encode() to the packet, fed at the frame rate
  memory      host memory and its growth
  card        an NVIDIA card's memory with look-ahead, also at twice the width and height

Every part takes every clip, and unless said otherwise the first preset.
"""

import argparse
import signal
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from functools import cache, partial
from typing import Any, NamedTuple, TypeVar

from benchmarks import api_timing, command_timing, options, results, tables
from benchmarks.anchor import ANCHOR_PRESET, CORES, vpxenc_command, vpxenc_flags, vpxenc_version
from benchmarks.clips import Clip
from benchmarks.command_timing import Command
from benchmarks.encoding import describe, device_name, worker_pool
from benchmarks.file_yardstick import TIMING_LEVEL, file_flags
from benchmarks.peers import FILE_ANCHOR, PEERS, Peer
from benchmarks.yardstick import yardstick_config, yardstick_flags

T = TypeVar("T")

COMMAND_PARTS = ("throughput", "file", "2160p", "portable", "pipe", "start-up")
API_PARTS = {
    "stages": api_timing.stages,
    "numpy": api_timing.numpy_frames,
    "eight": api_timing.eight_encoders,
    "writer": api_timing.rgb_writer,
    "tensors": api_timing.tensors,
    "live": api_timing.live_file,
    "look-ahead": api_timing.look_ahead,
    "formats": api_timing.pixel_formats,
    "tone-map": api_timing.tone_mapping,
    "latency": api_timing.latency,
    "memory": api_timing.memory,
    "card": api_timing.card_memory,
}
PARTS = (*COMMAND_PARTS, *API_PARTS)
VPXENC_FRAME_SHARE = 5  # vpxenc is slow and steady enough to be timed on a fifth of the frames
FILE_ANCHOR_FRAME_SHARE = 15


class Measurement(NamedTuple):
    part: str
    clip: str
    encoder: str
    preset: int | str
    run: Callable[[], results.Record]


class Worker:
    """One process for all that uses the interface, replaced when it crashes or hangs."""

    def __init__(self, timeout_s: int) -> None:
        self._timeout_s = timeout_s
        self._pool = worker_pool(1)

    def call(self, function: Callable[[], T], fresh: bool = False) -> T:
        if fresh:
            self.close()
        try:
            return self._pool.submit(_call_or_die, function, self._timeout_s).result()
        except Exception:
            self.close()
            raise

    def close(self) -> None:
        """Ends the process. The next call starts another."""
        self._pool.shutdown()
        self._pool = worker_pool(1)


def command_measurements(clips: list[Clip], args: argparse.Namespace) -> Iterator[Measurement]:
    def ours(part: str, source: Future[Clip], preset: int) -> results.Record:
        clip = source.result()
        argv = [sys.executable, "-m", "vp9gpu", "--quiet"]
        is_live = part != "file"
        argv += (
            yardstick_flags(clip.timing_kbps, preset)
            if is_live
            else file_flags(TIMING_LEVEL, preset)
        )
        argv += [f"--device={args.device}"] * bool(args.device) + ["--gpu"] * args.gpu
        environment = {"VP9GPU_PORTABLE": "1"} if part == "portable" else {}
        timers = {"pipe": command_timing.from_pipe, "start-up": command_timing.start_up}
        timer = timers.get(part, command_timing.throughput)
        return timer(Command(argv, args.timeout, environment, is_live), clip, args.pairs)

    def theirs(source: Future[Clip], preset: int) -> results.Record:
        clip = source.result()
        command = Command(
            vpxenc_command(vpxenc_flags(clip, clip.timing_kbps, preset)), args.timeout
        )
        frames = args.frames // VPXENC_FRAME_SHARE
        return command_timing.throughput(command, clip, pairs=1, frames=frames)

    def of_peer(source: Future[Clip], peer: Peer) -> results.Record:
        command = Command(peer.command(TIMING_LEVEL), args.timeout, has_rate=False)
        share = FILE_ANCHOR_FRAME_SHARE if peer is FILE_ANCHOR else 1
        frames = max(args.frames // share, 2)
        return command_timing.throughput(command, source.result(), pairs=1, frames=frames)

    # The inputs are written side by side, and all are complete before anything is timed.
    with ThreadPoolExecutor() as pool:
        inputs = cache(lambda *which: pool.submit(_write_input, *which))
        for part in (part for part in COMMAND_PARTS if part in args.parts):
            count = None if part in ("throughput", "file") else 1
            frames = {"2160p": args.frames // 4, "start-up": 1}.get(part, args.frames)
            for clip in clips:
                source = inputs(clip, frames, part == "2160p")
                for preset in args.presets[:count]:
                    run = partial(ours, part, source, preset)
                    yield Measurement(part, clip.name, "vp9gpu", preset, run)
                for preset in args.vpxenc_presets if part == "throughput" else ():
                    run = partial(theirs, source, preset)
                    yield Measurement(part, clip.name, "vpxenc", preset, run)
                for name in args.peers if part == "file" else ():
                    run = partial(of_peer, source, PEERS[name])
                    yield Measurement(part, clip.name, *PEERS[name].preset, run)


def api_measurements(
    clips: list[Clip], args: argparse.Namespace, worker: Worker
) -> Iterator[Measurement]:
    lengths = {
        "eight": args.frames // 4,
        "tone-map": args.frames // 4,
        "latency": args.latency_frames,
        "memory": args.memory_frames,
    }
    for part in (part for part in API_PARTS if part in args.parts):
        count = None if part in ("stages", "live", "look-ahead", "card") else 1
        for clip in clips:
            length = min(clip.length, args.frames) if part == "stages" else args.frames
            timed = clip.with_length(lengths.get(part, length))
            for preset in args.presets[:count]:
                settings = options.device_settings(args) | {"speed": preset}
                job = partial(_measure_api, part, timed, settings)
                run = partial(worker.call, job, fresh=part == "memory")
                yield Measurement(part, clip.name, "vp9gpu", preset, run)


def main() -> int:
    parser = options.clip_parser(__doc__, ".bench/speed.json")
    add = parser.add_argument
    add("--parts", nargs="+", choices=PARTS, default=["throughput"], metavar="PART")
    add("--vpxenc-presets", nargs="*", type=int, default=[ANCHOR_PRESET], metavar="N")
    add("--peers", nargs="*", choices=PEERS, default=list(PEERS), help="for the part 'file'")
    add("--frames", type=options.positive, default=1800, help="of the long run; default 1800")
    add("--pairs", type=options.positive, default=3, help="of a short and a long run; default 3")
    add("--latency-frames", type=options.positive, default=300, metavar="N")
    add("--memory-frames", type=options.positive, default=30000, metavar="N")
    add("--timeout", type=options.positive, default=300, metavar="S", help="for any one run")
    args = parser.parse_args()
    clips = options.load_clips(parser, args, needs_rates=set(args.parts) != {"file"})

    record: results.Record = {"benchmark": "speed", "cores": CORES, "rows": []}
    if "throughput" in args.parts and args.vpxenc_presets:
        record["vpxenc"] = vpxenc_version()
    if "file" in args.parts:
        if FILE_ANCHOR.preset.encoder in args.peers:
            options.require_vpxenc(parser)
        record["peers"] = {name: PEERS[name].version() for name in args.peers}
    with closing(Worker(args.timeout)) as worker:
        if args.presets:
            record["device"] = worker.call(partial(device_name, options.device_settings(args)))
            if set(args.parts) & set(COMMAND_PARTS):
                worker.close()  # an open context would shorten the commands' start-up
        for each in [*command_measurements(clips, args), *api_measurements(clips, args, worker)]:
            row = each._asdict()
            try:
                row["figures"] = row.pop("run")()
            except Exception as error:
                row["figures"] = {"fault": describe(error)}
            record["rows"].append(row)
            results.save(args.output, record)
            summary = (f"{name}: {tables.figure(value)}" for name, value in row["figures"].items())
            print(*each[:4], "; ".join(summary), file=sys.stderr, flush=True)
    print(tables.figures(record))
    return any("fault" in row["figures"] for row in record["rows"])


def _write_input(clip: Clip, frames: int, in_2160p: bool) -> Clip:
    clip = (clip.scaled(3840, 2160) if in_2160p else clip).with_length(frames)
    clip.file()
    return clip


def _measure_api(part: str, clip: Clip, settings: dict[str, Any]) -> results.Record:
    if part in ("look-ahead", "card"):  # A live config has no preset under 5.
        settings = settings | {"lookahead": 1}
    return API_PARTS[part](clip, yardstick_config(clip, clip.timing_kbps, **settings))


def _call_or_die(function: Callable[[], T], timeout_s: int) -> T:
    signal.alarm(timeout_s)  # its default action also ends a process that is stuck in a driver
    try:
        return function()
    finally:
        signal.alarm(0)


if __name__ == "__main__":
    sys.exit(main())
