"""Times the Python interface. Each function takes a clip and its Config and returns figures."""

from __future__ import annotations

import importlib
import io
import itertools
import re
import subprocess
import tempfile
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from numpy.typing import NDArray

import vp9gpu
from benchmarks.clips import Clip, video_frame
from benchmarks.encoding import MAX_DELAY, encode_frames, packets
from benchmarks.file_yardstick import TIMING_LEVEL, file_settings
from benchmarks.results import Record
from benchmarks.yardstick import yardstick_settings
from vp9gpu._session.settings import LOOKAHEAD_MAX_DELAY

WARM_UP_FRAMES = 10
STREAMS = 8
KEY_FRAME_SPACING = 50
HELD_FRAMES = 16  # where frames must be converted or copied first, this many are played in a loop
WRITER_SETTINGS = ("fps", "bitrate_kbps", "speed", "device", "require_gpu")
FILE_QUALITY: dict[str, Any] = {"crf": TIMING_LEVEL, "bitrate_kbps": None}


def numpy_frames(clip: Clip, config: vp9gpu.Config) -> Record:
    return _side_by_side(clip, config, 1)


def eight_encoders(clip: Clip, config: vp9gpu.Config) -> Record:
    return _side_by_side(clip, config, STREAMS)


def latency(clip: Clip, config: vp9gpu.Config) -> Record:
    """From `encode` to that frame's packet, with frames arriving at the clip's rate."""
    inter_ms: list[float] = []
    key_ms: list[float] = []
    frames = list(clip.frames(in_memory=True))
    with vp9gpu.Encoder(config) as encoder:
        _warm_up(encoder, clip)
        start, start_cpu = time.perf_counter(), time.process_time()
        for number, frame in enumerate(frames):
            time.sleep(max(0.0, start + number / clip.fps - time.perf_counter()))
            called = time.perf_counter()
            (packet,) = encoder.encode(frame, keyframe=number % KEY_FRAME_SPACING == 0)
            elapsed_ms = 1000 * (time.perf_counter() - called)
            (key_ms if packet.is_keyframe else inter_ms).append(elapsed_ms)
        cores = (time.process_time() - start_cpu) / (time.perf_counter() - start)
    return {
        "median, ms": median(inter_ms),
        "99th percentile, ms": float(np.percentile(inter_ms, 99)),
        "key frame median, ms": median(key_ms),
        "slowest key frame, ms": max(key_ms),
        "cores busy": cores,
        "frames": clip.length,
    }


def rgb_writer(clip: Clip, config: vp9gpu.Config) -> Record:
    """RGB arrays to a WebM file, with closing the file included."""
    held = clip.with_length(HELD_FRAMES).frames()
    images = [video_frame(planes).to_ndarray(format="rgb24") for planes in held]
    loop = itertools.cycle(images + images[-2:0:-1])
    settings = {name: getattr(config, name) for name in WRITER_SETTINGS}
    with tempfile.TemporaryDirectory() as folder:
        with vp9gpu.Writer(Path(folder) / "out.webm", lookahead=0, **settings) as writer:
            for image in itertools.islice(loop, WARM_UP_FRAMES):
                writer.write(image)
            start = time.perf_counter()
            for image in itertools.islice(loop, clip.length):
                writer.write(image)
        return {"frames/s": clip.length / (time.perf_counter() - start), "frames": clip.length}


def tensors(clip: Clip, config: vp9gpu.Config) -> Record:
    """Float tensors of PyTorch through `write_video`, beside the y4m file through `encode`.

    The whole video lies on a CUDA card if there is one. Opening and closing count in both.
    """
    torch = importlib.import_module("torch")
    held = clip.with_length(min(clip.stored_frames, clip.length)).frames()
    images = np.array([video_frame(planes).to_ndarray(format="rgb24") for planes in held])
    loop = itertools.cycle([*range(len(images)), *range(len(images) - 2, 0, -1)])
    order = list(itertools.islice(loop, clip.length))
    place = "cuda" if torch.cuda.is_available() else "cpu"
    video = torch.from_numpy(images).to(place).permute(0, 3, 1, 2).contiguous().div(255)[order]
    settings: dict[str, Any] = {name: getattr(config, name) for name in WRITER_SETTINGS}
    settings["container"] = "ivf"

    def write(frames: Any, count: int) -> bytes:
        vp9gpu.write_video(file := io.BytesIO(), frames[:count], **settings)
        return file.getvalue()

    figures: Record = {"tensors on": place, "frames": clip.length}
    write(video, WARM_UP_FRAMES)
    source, start = clip.file(), time.perf_counter()
    vp9gpu.encode(source, io.BytesIO(), **settings)
    figures["y4m, frames/s"] = clip.length / (time.perf_counter() - start)
    for name in ("float32", "bfloat16"):
        own = video.to(getattr(torch, name))
        if write(own, WARM_UP_FRAMES) != write(own[:WARM_UP_FRAMES].cpu(), WARM_UP_FRAMES):
            figures["fault"] = f"{name} gives other bytes than its copy on the host"
        start = time.perf_counter()
        write(own, clip.length)
        figures[f"{name}, frames/s"] = clip.length / (time.perf_counter() - start)
    for name, frames in (("in a list", list(video)), ("one by one", iter(video))):
        start = time.perf_counter()
        vp9gpu.write_video(io.BytesIO(), frames, **settings)
        figures[f"float32 {name}, frames/s"] = clip.length / (time.perf_counter() - start)
    return figures


def live_file(clip: Clip, config: vp9gpu.Config) -> Record:
    """The y4m file through `encode`, with the live yardstick's settings."""
    return _file_rate(clip, config, yardstick_settings(clip.timing_kbps) | {"speed": config.speed})


def look_ahead(clip: Clip, config: vp9gpu.Config) -> Record:
    """The same with the file yardstick's."""
    return _file_rate(clip, config, file_settings(TIMING_LEVEL, config.speed))


def _file_rate(clip: Clip, config: vp9gpu.Config, settings: dict[str, Any]) -> Record:
    times: list[float] = []
    settings |= {"container": "ivf", "device": config.device, "require_gpu": config.require_gpu}
    vp9gpu.encode(
        clip.file(), io.BytesIO(), on_packet=lambda _: times.append(time.perf_counter()), **settings
    )
    return {"frames/s": _steady_rate(times), "frames": clip.length}


def pixel_formats(clip: Clip, config: vp9gpu.Config) -> Record:
    """Planes in each format through `Encoder`, live and with look-ahead."""
    held = list(clip.with_length(HELD_FRAMES).frames(in_memory=True))
    full = [(y, *(_doubled(plane, y.shape) for plane in chroma)) for y, *chroma in held]
    formats: dict[str, tuple[list[Any], dict[str, Any]]] = {
        "8-bit 4:2:0": (held, {}),
        "10-bit": (_ten_bit(held), {"bit_depth": 10}),
        "4:4:4": (full, {"chroma": "444"}),
    }
    same = {name: getattr(config, name) for name in ("width", "height", *WRITER_SETTINGS)}
    modes = {"live": config, "look-ahead": vp9gpu.Config(**same | FILE_QUALITY)}
    return {
        f"{name}, {mode}, frames/s": _rate_in_a_loop(frames, clip.length, replace(own, **settings))
        for mode, own in modes.items()
        for name, (frames, settings) in formats.items()
    }


def tone_mapping(clip: Clip, config: vp9gpu.Config) -> Record:
    """The clip doubled in size, in 10 bits and taken for PQ, coded live in 8 bits. The plain run
    gets the pictures that tone mapping makes of it, also in 10 bits."""
    held = clip.with_length(HELD_FRAMES).frames()
    frames = _ten_bit([[_doubled(p, (2 * len(p), 2 * len(p.T))) for p in each] for each in held])
    size: dict[str, Any] = {"width": 2 * clip.width, "height": 2 * clip.height}
    plain = replace(config, **size, bitrate_kbps=4 * clip.timing_kbps, input_bit_depth=10)
    mapped = replace(plain, input_transfer="pq")
    finest = replace(mapped, min_q=1, max_q=1, reconstruction=True)
    pictures = _ten_bit([packet.reconstruction for packet in encode_frames(finest, frames)])
    return {
        "plain, frames/s": _rate_in_a_loop(pictures, clip.length, plain),
        "tone-mapped, frames/s": _rate_in_a_loop(frames, clip.length, mapped),
    }


def stages(clip: Clip, config: vp9gpu.Config) -> Record:
    """One frame at a time, so that a stage's time is not stretched by another frame's work."""
    with vp9gpu.Encoder(replace(config, profile_stages=True)) as encoder:
        deque(packets(encoder, clip.frames()), 0)
        return {f"{stage}, ms": ms for stage, ms in encoder.stage_times().items()}


def memory(clip: Clip, config: vp9gpu.Config) -> Record:
    """The whole process after a tenth of the frames and after all. It needs a fresh process."""
    held = [(y.copy(), u.copy(), v.copy()) for y, u, v in clip.with_length(HELD_FRAMES).frames()]
    loop = itertools.cycle(held + held[-2:0:-1])
    tenth = clip.length // 10
    with vp9gpu.Encoder(replace(config, max_delay=MAX_DELAY)) as encoder:
        deque(packets(encoder, itertools.islice(loop, tenth)), 0)
        early = _status_mb("VmRSS")
        deque(packets(encoder, itertools.islice(loop, clip.length - tenth)), 0)
        return {
            f"after {tenth} frames, MB": early,
            f"after {clip.length} frames, MB": _status_mb("VmRSS"),
            "peak, MB": _status_mb("VmHWM"),
            "of which source frames, MB": HELD_FRAMES * clip.frame_bytes / 1e6,
        }


def card_memory(clip: Clip, config: vp9gpu.Config) -> Record:
    """What a stream adds to a context that has run. Nothing else may be using the first card."""
    same = {name: getattr(config, name) for name in WRITER_SETTINGS} | FILE_QUALITY

    def used_mb(frames: list[Any], count: int) -> float:
        height, width = frames[0][0].shape
        own = vp9gpu.Config(width=width, height=height, max_delay=LOOKAHEAD_MAX_DELAY, **same)
        with vp9gpu.Encoder(own) as encoder:
            deque(packets(encoder, itertools.islice(itertools.cycle(frames), count)), 0)
            return _card_mb()

    held = list(clip.with_length(min(2 * clip.stored_frames - 2, clip.length)).frames())
    used_mb([(y[:64, :64], u[:32, :32], v[:32, :32]) for y, u, v in held], WARM_UP_FRAMES)
    idle = _card_mb()
    doubled = [tuple(_doubled(p, (2 * len(p), 2 * len(p.T))) for p in each) for each in held[:2]]
    return {
        "MB": used_mb(held, clip.length) - idle,
        "doubled, MB": used_mb(doubled, clip.length // 2) - idle,
        "after closing, MB": _card_mb() - idle,
    }


def _card_mb() -> float:
    query = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    return int(subprocess.check_output(query).split()[0]) * 2**20 / 1e6


def _side_by_side(clip: Clip, config: vp9gpu.Config, streams: int) -> Record:
    frames = list(clip.frames(in_memory=True))

    def encode(encoder: vp9gpu.Encoder) -> int:
        return sum(1 for _ in packets(encoder, frames))

    with ExitStack() as stack, ThreadPoolExecutor(streams) as pool:
        pipelined = replace(config, max_delay=MAX_DELAY)
        encoders = [stack.enter_context(vp9gpu.Encoder(pipelined)) for _ in range(streams)]
        for encoder in encoders:
            _warm_up(encoder, clip)
        start, start_cpu = time.perf_counter(), time.process_time()
        count = sum(pool.map(encode, encoders))
        return {
            "frames/s": count / (time.perf_counter() - start),
            "host CPU, ms a frame": 1000 * (time.process_time() - start_cpu) / count,
            "frames": count,
        }


def _rate_in_a_loop(frames: list[Any], count: int, config: vp9gpu.Config) -> float:
    loop = itertools.islice(itertools.cycle(frames + frames[-2:0:-1]), count)
    with vp9gpu.Encoder(replace(config, max_delay=MAX_DELAY)) as encoder:
        return _steady_rate([time.perf_counter() for _ in packets(encoder, loop)])


def _steady_rate(times: list[float]) -> float:
    """Packets a second, but for the first and the last sixth, where the pipeline is not full."""
    edge = len(times) // 6
    middle = times[edge : len(times) - edge]
    return (len(middle) - 1) / (middle[-1] - middle[0])


def _doubled(plane: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    return plane.repeat(2, 0).repeat(2, 1)[: shape[0], : shape[1]]


def _ten_bit(frames: list[Any]) -> list[Any]:
    return [tuple(plane.astype(np.uint16) << 2 for plane in frame) for frame in frames]


def _warm_up(encoder: vp9gpu.Encoder, clip: Clip) -> None:
    """Plays the clip's start backwards, so that the timed frames follow without a cut."""
    frames = list(clip.with_length(WARM_UP_FRAMES + 1).frames())
    deque(packets(encoder, frames[:0:-1]), 0)


def _status_mb(field: str) -> float:
    (kib,) = re.findall(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    return int(kib) * 1024 / 1e6
