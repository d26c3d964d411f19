"""BD-rate in other pixel formats, live and with look-ahead, each against vpxenc in that format.

The settings are those of the two yardsticks. The clips are converted from 8-bit 4:2:0, so only
--shrink gives them detail that such a format could not hold.
"""

import argparse
import itertools
import math
import statistics
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import av
import numpy as np
from numpy.typing import NDArray

import vp9gpu
from benchmarks import options, results, tables
from benchmarks.anchor import vpxenc_command, vpxenc_flags, vpxenc_version
from benchmarks.bd_rate import bd_rate
from benchmarks.clips import FRAME_MARK, Clip, video_frame
from benchmarks.encoding import MAX_DELAY, device_name, worker_pool
from benchmarks.file_yardstick import KEYFRAME_MAX_DISTANCE, LEVELS
from benchmarks.peers import FILE_ANCHOR
from benchmarks.quality import read_frames
from benchmarks.yardstick import rate_kbps, yardstick_config
from vp9gpu._vp9.pixel_format import PIXEL_FORMATS, PixelFormat

FORMATS = {
    each.chroma + ("" if each.bit_depth == 8 else f"p{each.bit_depth}"): each
    for each in PIXEL_FORMATS
    if each.chroma != "440"  # y4m has no name for it
}
MODES = ("live", "file")
Point = tuple[float, float]


@dataclass(frozen=True)
class Source:
    """A clip in one format."""

    clip: Clip
    name: str
    shrink: int

    @property
    def pixel_format(self) -> PixelFormat:
        return FORMATS[self.name]

    @property
    def size(self) -> tuple[int, int]:
        return self.clip.width // self.shrink, self.clip.height // self.shrink

    def settings(self, mode: str) -> tuple[int, ...]:
        """The four rates, or levels."""
        rates = tuple(kbps // self.shrink**2 for kbps in self.clip.rates_kbps)
        return rates if mode == "live" else LEVELS

    def frames(self) -> Iterator[list[NDArray[Any]]]:
        depth = self.pixel_format.bit_depth
        name = f"yuv{self.pixel_format.chroma}p" + ("" if depth == 8 else f"{depth}le")
        for planes in self.clip.frames():
            frame = video_frame(planes).reformat(*self.size, name, interpolation="BICUBIC")
            yield self.planes_of(frame)

    def planes_of(self, frame: av.VideoFrame) -> list[NDArray[Any]]:
        dtype = self.pixel_format.dtype
        return [
            np.frombuffer(cast(bytes, plane), dtype).reshape(plane.height, -1)[:, : plane.width]
            for plane in frame.planes
        ]

    def point(self, packets: list[bytes]) -> Point:
        """The rate, and the PSNR of what FFmpeg's decoder shows."""
        decoder = av.CodecContext.create("vp9", "r")
        decoded = (frame for data in packets for frame in decoder.decode(av.Packet(data)))
        error = samples = 0
        for frame, planes in zip(decoded, self.frames(), strict=True):
            for found, wanted in zip(self.planes_of(frame), planes, strict=True):
                error += int(np.square(found.astype(np.int32) - wanted).sum())
                samples += wanted.size
        psnr = 10 * math.log10(self.pixel_format.max_sample**2 * samples / error)
        return rate_kbps([len(data) for data in packets], self.clip.fps), psnr


def run_vpxenc(source: Source, mode: str, setting: int) -> Point:
    clip, own = source.clip, source.pixel_format
    if mode == "live":
        command = vpxenc_command(vpxenc_flags(clip, setting))
    else:
        command = FILE_ANCHOR.command(setting, threads=1)
    command += [f"--profile={own.profile}", f"--bit-depth={own.bit_depth}"]
    (width, height), rate = source.size, f"{clip.fps.numerator}:{clip.fps.denominator}"
    with tempfile.TemporaryDirectory() as folder:
        y4m, output = Path(folder) / "in.y4m", Path(folder) / "out.ivf"
        with y4m.open("wb") as file:
            file.write(f"YUV4MPEG2 W{width} H{height} F{rate} Ip C{source.name}\n".encode())
            for planes in source.frames():
                file.writelines([FRAME_MARK, *(plane.tobytes() for plane in planes)])
        subprocess.run([*command, y4m, "-o", output], check=True)
        return source.point([frame.data for frame in read_frames(output)])


def run_vp9gpu(source: Source, mode: str, setting: int, fields: dict[str, Any]) -> Point:
    (width, height), depth = source.size, source.pixel_format.bit_depth
    fields = fields | {"width": width, "height": height, "chroma": source.pixel_format.chroma}
    fields |= {"bit_depth": depth, "input_bit_depth": depth}
    if mode == "live":
        config = yardstick_config(source.clip, setting, max_delay=MAX_DELAY, **fields)
    else:
        fields |= {"fps": source.clip.fps, "keyframe_max_distance": KEYFRAME_MAX_DISTANCE}
        config = vp9gpu.Config(crf=setting, **fields)
    with vp9gpu.Encoder(config) as encoder:
        packets = [packet for planes in source.frames() for packet in encoder.encode(planes)]
        return source.point([packet.data for packet in packets + encoder.flush()])


def _parser() -> argparse.ArgumentParser:
    parser = options.clip_parser(__doc__, ".bench/formats.json")
    add = parser.add_argument
    add("--formats", nargs="+", choices=FORMATS, default=["420", "420p10", "444"], metavar="NAME")
    add("--modes", nargs="+", choices=MODES, default=MODES)
    add("--frames", type=options.positive, help="only so many of each clip")
    add("--shrink", type=options.positive, default=1, help="divides width and height")
    add("--anchor-cache", type=Path, default=Path(".bench/format-anchor.json"), metavar="FILE")
    options.add_job_options(parser)
    return parser


def main(arguments: list[str] | None = None) -> None:
    parser = _parser()
    args = parser.parse_args(arguments)
    options.require_vpxenc(parser)
    clips = options.load_clips(parser, args, needs_rates="live" in args.modes)
    clips = [clip.with_length(min(args.frames or clip.length, clip.length)) for clip in clips]
    anchor = results.load(args.anchor_cache) if args.anchor_cache.exists() else {}
    fields = options.device_settings(args) | dict(args.set)
    rows = list(itertools.product(args.modes, args.presets, args.formats))

    def keys(mode: str, source: Source) -> dict[str, int]:
        clip = source.clip
        parts = (vpxenc_version(), clip.name, clip.fingerprint(), clip.length, source.size)
        return {f"{parts} {source.name} {mode} {each}": each for each in source.settings(mode)}

    with worker_pool(args.jobs) as pool:
        record: dict[str, Any] = {"device": pool.submit(device_name, fields).result(), "curves": []}
        missing = {}
        for mode, name, clip in itertools.product(args.modes, args.formats, clips):
            source = Source(clip, name, args.shrink)
            for key, setting in keys(mode, source).items():
                if key not in anchor:
                    missing[key] = pool.submit(run_vpxenc, source, mode, setting)
        anchor |= {key: future.result() for key, future in missing.items()}
        results.save(args.anchor_cache, anchor)
        runs = {}
        for (mode, preset, name), clip in itertools.product(rows, clips):
            source, own = Source(clip, name, args.shrink), fields | {"speed": preset}
            runs[mode, preset, source] = [
                pool.submit(run_vp9gpu, source, mode, each, own) for each in source.settings(mode)
            ]
        for (mode, preset, source), futures in runs.items():
            points = [future.result() for future in futures]
            theirs = [anchor[key] for key in keys(mode, source)]
            record["curves"].append(
                {"mode": mode, "preset": preset, "format": source.name, "clip": source.clip.name}
                | {"points": points, "anchor": theirs, "bd_rate": bd_rate(theirs, points)}
            )
    results.save(args.output, record)

    figures = np.reshape([curve["bd_rate"] for curve in record["curves"]], (len(rows), len(clips)))
    lines = (
        [*row, *(f"{each:+.1f}%" for each in (*own, statistics.mean(own)))]
        for row, own in zip(rows, figures.tolist(), strict=True)
    )
    names = [clip.short_name for clip in clips]
    print(tables.markdown(["Mode", "Preset", "Format", *names, "Mean"], lines))


if __name__ == "__main__":
    main()
