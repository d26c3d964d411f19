"""Decodes a stream with independent decoders and measures it against its source."""

import contextlib
import gc
import json
import math
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple, cast

import av
import av.filter
import numpy as np

from benchmarks.clips import Clip, Plane, Planes, planes_of, video_frame

DECODERS = ("vp9", "libvpx-vp9")
WORST_SHARE = 20  # one frame in so many counts among the worst


class CodedFrame(NamedTuple):
    data: bytes
    reconstruction: Planes | None = None


@dataclass
class Run:
    """One clip coded at one rate or level, frame by frame."""

    target_kbps: int  # 0 at constant quality
    sizes: list[int] = field(default_factory=list)  # bytes
    squared_errors: list[int] = field(default_factory=list)  # over all three planes
    key_frames: list[int] = field(default_factory=list)
    vmaf_stride: int = 0  # 0: VMAF was not measured
    vmaf_scores: list[float] = field(default_factory=list)  # of frames 0, stride, 2 * stride...
    faults: list[str] = field(default_factory=list)  # those that sizes alone do not show

    def psnr(self, clip: Clip, first_frame: int = 0) -> float:
        return _psnr(clip, self.squared_errors[first_frame:])

    def frame_psnr(self, clip: Clip) -> list[float]:
        return [_psnr(clip, [error]) for error in self.squared_errors]

    def shortfall_db(self, clip: Clip) -> float:
        """How far the PSNR of the worst twentieth of the frames lies under the whole clip's."""
        count = math.ceil(len(self.squared_errors) / WORST_SHARE)
        return self.psnr(clip) - _psnr(clip, sorted(self.squared_errors)[-count:])

    def vmaf(self) -> float | None:
        return float(np.mean(self.vmaf_scores)) if self.vmaf_stride else None


def measure(clip: Clip, kbps: int, stream: Iterable[CodedFrame], vmaf_stride: int = 0) -> Run:
    """Frames that carry a reconstruction are also compared with both decoders' output."""
    run = Run(kbps, vmaf_stride=vmaf_stride)
    return _score(clip, _decode(clip, stream, run), run)


def measure_file(clip: Clip, path: Path, vmaf_stride: int = 0) -> Run:
    """For any codec, whose decoder may reorder frames. Sizes are in coding order."""
    sizes = [len(frame.data) for frame in read_frames(path)]
    with av.open(str(path)) as container:
        pairs = zip(map(planes_of, container.decode(video=0)), clip.frames(), strict=True)
        return _score(clip, pairs, Run(0, sizes, vmaf_stride=vmaf_stride))


def read_frames(path: Path) -> Iterator[CodedFrame]:
    with av.open(str(path)) as container:
        yield from (CodedFrame(bytes(packet)) for packet in container.demux() if packet.size)


def squared_error(a: Plane, b: Plane) -> int:
    # A difference that wraps in 16 bits still has the right square, and a row's sum fits 32.
    difference = np.subtract(a, b, dtype=np.uint16)
    difference *= difference
    return int(difference.sum(axis=1, dtype=np.uint32).sum(dtype=np.uint64))


def _psnr(clip: Clip, errors: list[int]) -> float:
    return 10 * math.log10(255**2 * clip.frame_bytes * len(errors) / max(sum(errors), 1))


def _score(clip: Clip, pairs: Iterable[tuple[Planes, Planes]], run: Run) -> Run:
    """Fills in the errors of each decoded picture against its source."""

    def noted() -> Iterator[tuple[Planes, Planes]]:
        for decoded, source in pairs:
            run.squared_errors.append(sum(map(squared_error, decoded, source)))
            yield decoded, source

    if run.vmaf_stride:
        run.vmaf_scores = _vmaf_scores(clip, noted(), run.vmaf_stride)
    else:
        for _ in noted():
            pass
    return run


def _decode(clip: Clip, stream: Iterable[CodedFrame], run: Run) -> Iterator[tuple[Planes, Planes]]:
    """Yields each decoded picture with its source, and notes sizes and faults in `run`."""
    decoders = [cast(av.VideoCodecContext, av.CodecContext.create(name, "r")) for name in DECODERS]
    for decoder in decoders:
        decoder.thread_count = 1  # frame threads would hold pictures back
    for number, (coded, source) in enumerate(zip(stream, clip.frames(), strict=False)):
        pictures = []
        for decoder in decoders if coded.reconstruction else decoders[:1]:
            (picture,) = decoder.decode(av.Packet(coded.data))
            pictures.append(picture)
            if coded.reconstruction and not run.faults:
                where = _first_difference(planes_of(picture), coded.reconstruction)
                if where:
                    run.faults.append(f"{decoder.name} differs at frame {number}, {where}")
        run.sizes.append(len(coded.data))
        if pictures[0].key_frame:
            run.key_frames.append(number)
        yield planes_of(pictures[0]), source


def _first_difference(decoded: Planes, reconstruction: Planes) -> str | None:
    for name, a, b in zip("YUV", decoded, reconstruction, strict=True):
        if not np.array_equal(a, b):
            row, column = np.argwhere(a != b)[0]
            return f"plane {name}, row {row}, column {column}"
    return None


def _vmaf_scores(clip: Clip, pairs: Iterable[tuple[Planes, Planes]], stride: int) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder) / "vmaf.json"
        _run_vmaf_filter(clip, pairs, stride, log)
        gc.collect()  # the filter writes its log when the graph, a reference cycle, is freed
        return [frame["metrics"]["vmaf"] for frame in json.loads(log.read_text())["frames"]]


def _run_vmaf_filter(
    clip: Clip, pairs: Iterable[tuple[Planes, Planes]], stride: int, log: Path
) -> None:
    """The filter gets every frame, whatever the stride: its motion feature compares neighbours."""
    time_base = Fraction(1, 25)
    graph = av.filter.Graph()
    vmaf = graph.add("libvmaf", log_path=str(log), log_fmt="json", n_subsample=str(stride))
    inputs = [
        graph.add_buffer(
            width=clip.width, height=clip.height, format="yuv420p", time_base=time_base
        )
        for _ in ("decoded", "source")
    ]
    for index, buffer in enumerate(inputs):
        buffer.link_to(vmaf, 0, index)
    vmaf.link_to(graph.add("buffersink"))
    graph.configure()

    def drain() -> None:
        with contextlib.suppress(BlockingIOError, EOFError):
            while True:
                graph.pull()

    for number, pair in enumerate(pairs):
        for buffer, planes in zip(inputs, pair, strict=True):
            frame = video_frame(planes)
            frame.pts, frame.time_base = number, time_base
            buffer.push(frame)
        drain()
    for buffer in inputs:
        buffer.push(None)
    drain()
