"""Times whole encoder commands, reading and writing included."""

import os
import resource
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import IO, NamedTuple

import av

from benchmarks.clips import Clip
from benchmarks.quality import read_frames
from benchmarks.results import Record
from benchmarks.yardstick import rate_faults, rate_kbps

SHORT_RUN_SHARE = 6  # the short run of a pair has this many times fewer frames
WARM_UP_FRAMES = 10
PIPE_BYTES = 1 << 20


class Timing(NamedTuple):
    wall_s: float
    cpu_s: float


@dataclass(frozen=True)
class Command:
    """An encoder and its flags, without input, output or limit."""

    argv: list[str]
    timeout_s: float
    environment: dict[str, str] = field(default_factory=dict)
    has_rate: bool = True
    """Whether its output must hit the clip's `timing_kbps`."""

    def time(self, source: Path, frames: int, output: Path, piped: bool = False) -> Timing:
        argv = [*self.argv, f"--limit={frames}", "-" if piped else str(source), "-o", str(output)]
        with ExitStack() as stack:
            stdin = stack.enter_context(_pipe_from(source)) if piped else subprocess.DEVNULL
            start = _clocks()
            done = subprocess.run(
                argv,
                stdin=stdin,
                capture_output=True,
                text=True,
                env=os.environ | self.environment,
                timeout=self.timeout_s,
            )
            end = _clocks()
        if done.returncode:
            raise RuntimeError(f"exit status {done.returncode}: {done.stderr[-400:]}")
        return Timing(end.wall_s - start.wall_s, end.cpu_s - start.cpu_s)


def throughput(
    command: Command, clip: Clip, pairs: int, piped: bool = False, frames: int | None = None
) -> Record:
    """From the difference between a long and a short run, in which start-up cancels.

    The long run takes the whole clip, or its first `frames`.
    """
    source = clip.file()
    clip = clip.with_length(frames or clip.length)
    short = max(clip.length // SHORT_RUN_SHARE, 1)
    rates, cpu_ms = [], []
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "out.ivf"
        command.time(source, min(WARM_UP_FRAMES, short), output)
        for _ in range(pairs):
            first, second = (command.time(source, n, output, piped) for n in (short, clip.length))
            if second.wall_s <= first.wall_s:
                raise RuntimeError(f"{clip.length} frames are too few to time")
            rates.append((clip.length - short) / (second.wall_s - first.wall_s))
            cpu_ms.append(1000 * (second.cpu_s - first.cpu_s) / (clip.length - short))
        kbps = _decodable_rate_kbps(output, clip)
    figures: Record = {
        "frames/s": median(rates),
        "host CPU, ms a frame": median(cpu_ms),
        "kbit/s": kbps,
        "frames": clip.length,
        "pairs": pairs,
    }
    if command.has_rate and (faults := rate_faults(kbps, clip.timing_kbps)):
        figures["fault"] = faults[0]
    return figures


def from_pipe(command: Command, clip: Clip, pairs: int) -> Record:
    """The pipe's own rate varies, so it is timed as often, before and after."""
    rates = [_reading_rate(clip) for _ in range(pairs // 2)]
    figures = throughput(command, clip, pairs, piped=True)
    rates += [_reading_rate(clip) for _ in range(pairs - len(rates))]
    return figures | {"merely reading, frames/s": median(rates)}


def _reading_rate(clip: Clip) -> float:
    buffer = bytearray(clip.frame_bytes)
    with _pipe_from(clip.file()) as pipe:
        start = time.perf_counter()
        while os.readv(pipe.fileno(), [buffer]):
            pass
        return clip.length / (time.perf_counter() - start)


def start_up(command: Command, clip: Clip, runs: int) -> Record:
    with tempfile.TemporaryDirectory() as folder:
        _, *warm = (command.time(clip.y4m, 1, Path(folder) / "out.ivf") for _ in range(1 + runs))
    return {"one frame, s": median(timing.wall_s for timing in warm)}


def _decodable_rate_kbps(output: Path, clip: Clip) -> float:
    with av.open(str(output)) as container:
        container.streams.video[0].codec_context.thread_type = "AUTO"
        decoded = sum(1 for _ in container.decode(video=0))
    if decoded != clip.length:
        raise RuntimeError(f"{decoded} of {clip.length} frames decode")
    return rate_kbps([len(frame.data) for frame in read_frames(output)], clip.fps)


@contextmanager
def _pipe_from(source: Path) -> Iterator[IO[bytes]]:
    with subprocess.Popen(["cat", source], stdout=subprocess.PIPE, pipesize=PIPE_BYTES) as cat:
        assert cat.stdout
        yield cat.stdout


def _clocks() -> Timing:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return Timing(time.perf_counter(), children.ru_utime + children.ru_stime)
